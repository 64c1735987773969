"""The life of a request that makes a model work: its body, the queue, and how it ends."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from harmony.nesting import Json
from harmony.worker.api.bodies import parse_body, read_body
from harmony.worker.api.errors import ApiError
from harmony.worker.api.streaming import Exchange, Stream

T = TypeVar("T")
Handler = Callable[[Json], Awaitable[Response | Stream]]


class Queue:
    """Counts the requests that run or wait."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.count = 0
        self.closing = asyncio.Event()


class Endpoint:
    """The ASGI application of one route. `handle` gets the body, which may have `max_bytes`."""

    def __init__(self, handle: Handler, queue: Queue, max_bytes: int) -> None:
        self._handle = handle
        self._queue = queue
        self._max_bytes = max_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = Exchange(scope, receive, send)
        try:
            body = await self._unless_stopped(read_body(Request(scope, receive), self._max_bytes))
            if self._queue.count >= self._queue.size:
                raise ApiError(429, "queue_full", "The worker's queue is full. Try again shortly.")
            self._queue.count += 1
            try:
                # After the body, all that `receive` can bring is that the client has left.
                await self._unless_stopped(self._answer(exchange, body), receive())
            finally:
                self._queue.count -= 1
        except ClientDisconnect:
            pass
        except Exception as error:
            await exchange.fail(ApiError.from_exception(error))

    async def _answer(self, exchange: Exchange, body: bytearray) -> None:
        reply = await self._handle(await asyncio.to_thread(parse_body, body))
        if isinstance(reply, Stream):
            await exchange.stream(reply)
        else:
            await reply(*exchange.asgi)

    async def _unless_stopped(
        self, work: Awaitable[T], client_leaving: Awaitable[object] | None = None
    ) -> T:
        """The work's result. It is cancelled if the worker closes or the client leaves first."""
        task = asyncio.ensure_future(work)
        tasks: list[asyncio.Future[Any]] = [task, asyncio.ensure_future(self._queue.closing.wait())]
        if client_leaving:
            tasks.append(asyncio.ensure_future(client_leaving))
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
