"""Sends the log to the worker's own page, as it grows."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import AsyncGenerator
from contextlib import suppress
from pathlib import Path

from starlette.datastructures import Headers
from starlette.responses import Response, StreamingResponse

from harmony.worker.api.errors import ApiError
from harmony.worker.api.streaming import JSON_LINES, KEEP_ALIVE_SECONDS

# A page is first sent this much of the log's end.
RECENT_BYTES = 32 << 20
_PIECE_BYTES = 1 << 20
_POLL_SECONDS = 0.2


def traffic_response(path: Path, headers: Headers, closing: asyncio.Event) -> Response:
    """The log holds every client's text, so not even an allowed origin may read it."""
    host = headers.get("host", "")
    is_own_origin = headers.get("origin") in (None, f"http://{host}", f"https://{host}")
    if not is_own_origin or headers.get("sec-fetch-site", "same-origin") != "same-origin":
        raise ApiError(403, "origin_not_allowed", "Only the worker's own page may see its traffic.")
    return StreamingResponse(
        _follow(LogFollower(path), closing),
        media_type=JSON_LINES,
        headers={"Cache-Control": "no-store"},
    )


class LogFollower:
    """Reads whole lines as `tail -F` does: a file that was moved or emptied is begun again."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._inode: int | None = None
        self._offset = 0

    def read(self) -> bytes:
        """The next lines, or nothing if there are none yet."""
        with suppress(OSError), self._path.open("rb") as file:
            status = os.fstat(file.fileno())
            if self._inode is None and status.st_size > RECENT_BYTES:
                file.seek(status.st_size - RECENT_BYTES)
                file.readline()
                self._offset = file.tell()
            elif self._inode != status.st_ino or status.st_size < self._offset:
                self._offset = 0
            self._inode = status.st_ino

            file.seek(self._offset)
            piece = file.read(_PIECE_BYTES) + file.readline()
            lines = piece[: piece.rfind(b"\n") + 1]
            self._offset += len(lines)
            return lines
        return b""


async def _follow(follower: LogFollower, closing: asyncio.Event) -> AsyncGenerator[bytes, None]:
    """An empty line says that the page has all there is. It also keeps the connection alive."""
    next_empty_line = 0.0
    while not closing.is_set():
        lines = await asyncio.to_thread(follower.read)
        if lines:
            yield lines
            continue
        if time.monotonic() >= next_empty_line:
            next_empty_line = time.monotonic() + KEEP_ALIVE_SECONDS
            yield b"\n"
        await asyncio.sleep(_POLL_SECONDS)
