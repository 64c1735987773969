"""Sends a reply in pieces, and keeps its client waiting while there is nothing to send."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.types import Receive, Scope, Send

from harmony.nesting import Json
from harmony.worker.api.errors import ApiError, dump
from harmony.worker.api.records import RequestRecord, refuse

# The longest silence that a streaming client meets, before the headers and after them.
KEEP_ALIVE_SECONDS = 8

EVENT_STREAM = "text/event-stream"
JSON_LINES = "application/x-ndjson"
DONE = b"data: [DONE]\n\n"


@dataclass(frozen=True)
class Stream:
    """A body in pieces. Its status goes out with the first, so an early error keeps its own."""

    pieces: AsyncGenerator[bytes, None]
    media_type: str
    # The last piece after a late error. Without one, the connection is cut.
    ending: Callable[[ApiError], bytes] | None = None
    # A piece that says nothing. Without one, the client waits in silence.
    keep_alive: Callable[[], bytes] | None = None
    # Whether a client, by its request's headers, understands an early error only as the `ending`.
    needs_ending: Callable[[ApiError, Headers], bool] | None = None


class Exchange:
    """The sending side of one request."""

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.asgi = (scope, receive, send)
        self._scope = scope
        self._send = send
        self._stream: Stream | None = None
        self._has_sent_headers = False
        self._last_sent = time.monotonic()
        # The stream and its keep-alives are two tasks, and their pieces must stay in order.
        self._sending = asyncio.Lock()

    async def stream(self, stream: Stream) -> None:
        self._stream = stream
        keeping_alive = asyncio.ensure_future(self._keep_alive(stream))
        try:
            async with aclosing(stream.pieces) as pieces:
                async for piece in pieces:
                    await self._send_piece(stream, piece)
        finally:
            keeping_alive.cancel()
        await self._send_piece(stream, b"", is_last=True)

    async def fail(self, error: ApiError) -> None:
        """Tell of an error by the status if that has not gone out, and otherwise in the stream."""
        stream = self._stream
        if stream is None or not (self._has_sent_headers or self._needs_ending(stream, error)):
            await refuse(error, *self.asgi)
            return
        RequestRecord.of(self._scope).error = error
        if stream.ending:
            await self._send_piece(stream, stream.ending(error), is_last=True)

    def _needs_ending(self, stream: Stream, error: ApiError) -> bool:
        return bool(stream.needs_ending and stream.needs_ending(error, Headers(scope=self._scope)))

    async def _keep_alive(self, stream: Stream) -> None:
        while stream.keep_alive:
            silence = time.monotonic() - self._last_sent
            if silence < KEEP_ALIVE_SECONDS:
                await asyncio.sleep(KEEP_ALIVE_SECONDS - silence)
            else:
                await self._send_piece(stream, stream.keep_alive())

    async def _send_piece(self, stream: Stream, piece: bytes, is_last: bool = False) -> None:
        async with self._sending:
            if not self._has_sent_headers:
                headers = [
                    (b"content-type", stream.media_type.encode()),
                    (b"cache-control", b"no-store"),
                ]
                await self._send({"type": "http.response.start", "status": 200, "headers": headers})
                self._has_sent_headers = True
            await self._send(
                {"type": "http.response.body", "body": piece, "more_body": not is_last}
            )
            self._last_sent = time.monotonic()


def unnamed_events(records: Iterable[Json]) -> bytes:
    """Server-sent events as Chat Completions has them."""
    return "".join(f"data: {dump(record)}\n\n" for record in records).encode()


def named_events(records: Iterable[Json]) -> bytes:
    """Server-sent events as Responses and Messages have them, each named for its type."""
    events = (f"event: {record['type']}\ndata: {dump(record)}\n\n" for record in records)
    return "".join(events).encode()


def error_event(error: ApiError) -> bytes:
    """The `ending` of a stream of unnamed events."""
    return unnamed_events([error.for_openai()])
