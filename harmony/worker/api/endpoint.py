"""The life of a request that makes a model work: its body, the queue, and how it ends."""

from __future__ import annotations

import asyncio
import math
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, NoReturn

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from harmony.nesting import Json, load_json
from harmony.worker.api.errors import ApiError, dump

BODY_SECONDS = 120

EVENT_STREAM = "text/event-stream"
DONE = b"data: [DONE]\n\n"


@dataclass(frozen=True)
class Stream:
    """A body in pieces. Its status goes out with the first, so an early error keeps its own."""

    pieces: AsyncGenerator[bytes, None]
    media_type: str
    # The last piece after a late error. Without one, the connection is cut.
    ending: Callable[[ApiError], bytes] | None = None


Handler = Callable[[Json], Awaitable[Response | Stream]]


class Queue:
    """Counts the requests that run or wait."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.count = 0
        self.closing = asyncio.Event()


class Endpoint:
    def __init__(self, handle: Handler, queue: Queue, max_bytes: int) -> None:
        self._handle = handle
        self._queue = queue
        self._max_bytes = max_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = _Exchange(scope, receive, send)
        try:
            body = await self._unless_stopped(self._read(Request(scope, receive)), None)
            if self._queue.count >= self._queue.size:
                raise ApiError(429, "queue_full", "The worker's queue is full. Try again shortly.")
            self._queue.count += 1
            try:
                await self._unless_stopped(exchange.answer(self._handle, body), receive)
            finally:
                self._queue.count -= 1
        except ClientDisconnect:
            pass
        except Exception as error:
            await exchange.fail(ApiError.from_exception(error))

    async def _unless_stopped(self, work: Awaitable[Any], receive: Receive | None) -> Any:
        """Cancel the work when the worker closes or, given `receive`, when the client leaves."""
        task = asyncio.ensure_future(work)
        tasks = [task, asyncio.ensure_future(self._queue.closing.wait())]
        if receive:
            tasks.append(asyncio.ensure_future(receive()))  # After the body comes only the goodbye.
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for pending in tasks:
                pending.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        if not task.cancelled():
            return task.result()
        if self._queue.closing.is_set():
            raise ApiError(503, "shutting_down", "The worker is shutting down. Start it again.")
        raise ClientDisconnect

    async def _read(self, request: Request) -> bytearray:
        limit = f"The request is over the limit of {self._max_bytes:,} bytes."
        if int(request.headers.get("content-length", 0)) > self._max_bytes:
            raise ApiError(413, "request_too_large", limit)
        body = bytearray()

        async def collect() -> None:
            async for piece in request.stream():
                body.extend(piece)
                if len(body) > self._max_bytes:
                    raise ApiError(413, "request_too_large", limit)

        try:
            await asyncio.wait_for(collect(), BODY_SECONDS)
        except asyncio.TimeoutError:
            raise ApiError(408, "request_timeout", "The request's body never arrived.") from None
        return body


class _Exchange:
    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._asgi = (scope, receive, send)
        self._send = send
        self._started: Stream | None = None

    async def answer(self, handle: Handler, body: bytearray) -> None:
        result = await handle(await asyncio.to_thread(parse_body, body))
        if isinstance(result, Response):
            return await result(*self._asgi)
        async with aclosing(result.pieces) as pieces:
            first = await anext(pieces, b"")
            headers = [
                (b"content-type", result.media_type.encode()),
                (b"cache-control", b"no-store"),
            ]
            await self._send({"type": "http.response.start", "status": 200, "headers": headers})
            self._started = result
            await self._send_piece(first)
            async for piece in pieces:
                await self._send_piece(piece)
        return await self._send_piece(b"", more=False)

    async def fail(self, error: ApiError) -> None:
        if self._started is None:
            await error.response(self._asgi[0]["path"])(*self._asgi)
        elif self._started.ending:
            await self._send_piece(self._started.ending(error), more=False)

    async def _send_piece(self, piece: bytes, more: bool = True) -> None:
        await self._send({"type": "http.response.body", "body": piece, "more_body": more})


def parse_body(body: bytes | bytearray) -> Json:
    """A JSON object without its null fields, which OpenAI's API takes for absent ones."""
    try:
        value = load_json(body, parse_constant=_not_json)
    except ValueError as error:
        raise _bad_body(f"cannot be read as JSON: {error}") from error
    if not isinstance(value, dict):
        raise _bad_body("must be a JSON object")
    return {name: item for name, item in _cleaned(value).items() if item is not None}


def _cleaned(value: Any) -> Any:
    """Half a surrogate pair, as left by a JavaScript client that cuts text, becomes U+FFFD."""
    if isinstance(value, str) and not value.isascii():
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, dict):
        return {_cleaned(key): _cleaned(item) for key, item in value.items()}
    if isinstance(value, list):
        return [item if type(item) is int else _cleaned(item) for item in value]
    if isinstance(value, float) and math.isinf(value):
        raise _bad_body("holds a number that is too large")
    return value


def _not_json(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def _bad_body(fault: str) -> ApiError:
    return ApiError(400, "invalid_json", f"The request's body {fault}.")


def server_events(events: Iterable[Json], *, named: bool = False) -> bytes:
    lines = (
        (f"event: {event['type']}\n" if named else "") + f"data: {dump(event)}\n\n"
        for event in events
    )
    return "".join(lines).encode()


def error_event(error: ApiError) -> bytes:
    return server_events([error.to_dict()])
