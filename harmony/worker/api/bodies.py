"""Reads the body of a request, and makes sure that it is a JSON object."""

from __future__ import annotations

import asyncio
import json
import math
from collections.abc import Iterable
from typing import Any, NoReturn

from starlette.requests import Request

from harmony.nesting import Json, load_json, outside_strings
from harmony.worker.api.errors import ApiError

MAX_TEXT_BYTES = 8 << 20
MAX_SPEECH_BYTES = 32 << 20  # A clip comes inline.
# Strings, numbers, lists and objects. A prompt of token ids that fills the context has 131,072.
MAX_VALUES = 150_000
# What all the bodies that are still arriving may hold together.
MAX_UPLOAD_BYTES = 64 << 20
BODY_SECONDS = 120


class Uploads:
    """Reads bodies. When they hold too much, the one that has been silent longest is refused."""

    def __init__(self) -> None:
        # The bytes that each reader holds. The one that last received some comes last.
        self._sizes: dict[asyncio.Task[Any], int] = {}

    async def read(self, request: Request, max_bytes: int) -> bytes:
        if int(request.headers.get("content-length", 0)) > max_bytes:
            raise _too_large(f"{max_bytes:,} bytes")
        # In pieces, since buffers that grow and are dropped leave the heap full of holes.
        pieces: list[bytes] = []
        try:
            await self._wait_for(asyncio.ensure_future(self._collect(request, pieces, max_bytes)))
            return b"".join(pieces)
        finally:
            pieces.clear()  # An error's traceback would hold them until the next collection.

    async def _wait_for(self, reader: asyncio.Task[None]) -> None:
        try:
            finished, _ = await asyncio.wait([reader], timeout=BODY_SECONDS)
        finally:
            reader.cancel()
            self._sizes.pop(reader, None)
        if not finished:
            raise ApiError(408, "request_timeout", "The request's body never arrived.")
        if reader.cancelled():
            message = "Too many large requests are arriving at once. Try again shortly."
            raise ApiError(429, "too_many_uploads", message)
        reader.result()

    async def _collect(self, request: Request, pieces: list[bytes], max_bytes: int) -> None:
        reader = asyncio.current_task()
        assert reader
        size = 0
        async for piece in request.stream():
            pieces.append(piece)
            size += len(piece)
            if size > max_bytes:
                raise _too_large(f"{max_bytes:,} bytes")
            self._sizes.pop(reader, None)
            self._sizes[reader] = size
            self._make_room()

    def _make_room(self) -> None:
        while sum(self._sizes.values()) > MAX_UPLOAD_BYTES:
            silent_longest = next(iter(self._sizes))
            del self._sizes[silent_longest]
            silent_longest.cancel()


def is_large(body: bytes) -> bool:
    """Whether reading it may take long enough for other requests to notice."""
    return len(body) > MAX_TEXT_BYTES // 8 or body.count(b"{") > MAX_VALUES // 30


def check_expansion(items: Iterable[object]) -> None:
    """Hold a request to the limits of a body, once the items that it refers to are in it."""
    size = 0
    values = 0
    for item in items:
        text = json.dumps(item, ensure_ascii=False, separators=(",", ":"))
        size += len(text)
        values += _count_values(text)
        if size > MAX_TEXT_BYTES:
            raise _too_large(f"{MAX_TEXT_BYTES:,} bytes, counting what it refers to")
        if values > MAX_VALUES:
            raise _too_large(f"{MAX_VALUES:,} JSON values, counting what it refers to")


def parse_body(body: bytes) -> Json:
    """A JSON object without its null fields, which OpenAI's API takes for absent ones."""
    try:
        text = body.decode(json.detect_encoding(body))
        # Most bodies are far below the limit even with the commas in their text.
        if _count_marks(text) > MAX_VALUES and _count_values(text) > MAX_VALUES:
            raise _too_large(f"{MAX_VALUES:,} JSON values")
        value = load_json(text, parse_constant=_not_json)
    except ValueError as error:
        raise _bad_body(f"cannot be read as JSON: {error}") from error
    if not isinstance(value, dict):
        raise _bad_body("must be a JSON object")
    return {name: item for name, item in _cleaned(value).items() if item is not None}


def _count_values(text: str) -> int:
    """Near enough, and without building them: each value follows a comma or opens its container."""
    return _count_marks(outside_strings(text))


def _count_marks(text: str) -> int:
    return 1 + sum(map(text.count, ",[{"))


def _cleaned(value: Any) -> Any:
    """Half a surrogate pair, as left by a JavaScript client that cuts text, becomes U+FFFD."""
    if isinstance(value, str) and not value.isascii():
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, dict):
        return {_cleaned(key): _cleaned(item) for key, item in value.items()}
    if isinstance(value, list):
        # A prompt may be a long list of ids, and a call for each would be slow.
        return [item if type(item) is int else _cleaned(item) for item in value]
    if isinstance(value, float) and math.isinf(value):
        raise _bad_body("holds a number that is too large")
    return value


def _not_json(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def _bad_body(fault: str) -> ApiError:
    return ApiError(400, "invalid_json", f"The request's body {fault}.")


def _too_large(limit: str) -> ApiError:
    return ApiError(413, "request_too_large", f"The request is over the limit of {limit}.")
