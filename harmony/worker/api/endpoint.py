"""The life of a request that makes a model work: its body, the queue, and how it ends."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from harmony.inference.threads import in_thread, work_executor
from harmony.worker.api.bodies import Uploads, is_large, parse_body
from harmony.worker.api.connections import Connections
from harmony.worker.api.errors import ApiError
from harmony.worker.api.records import RequestRecord
from harmony.worker.api.streaming import Exchange, Stream

T = TypeVar("T")
Handler = Callable[[RequestRecord], Awaitable[Response | Stream]]


class Queue:
    """The requests that run or wait, and the room that they share."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.count = 0
        self.closing = asyncio.Event()
        self.connections = Connections()
        self.uploads = Uploads()
        # Large requests are read one at a time, so that they cannot take all the threads.
        self.thread_for_large = ThreadPoolExecutor(1, thread_name_prefix="large")

    @contextmanager
    def place(self, scope: Scope) -> Iterator[None]:
        if self.count >= self.size and not self.connections.drop_one_that_does_not_read():
            raise ApiError(429, "queue_full", "The worker's queue is full. Try again shortly.")
        self.count += 1
        try:
            with self.connections.serving(scope):
                yield
        finally:
            self.count -= 1


class Endpoint:
    """The ASGI application of one route. Its body may have `max_bytes`."""

    def __init__(self, handle: Handler, queue: Queue, max_bytes: int) -> None:
        self._handle = handle
        self._queue = queue
        self._max_bytes = max_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = Exchange(scope, receive, send)
        record = RequestRecord.of(scope)
        try:
            upload = self._queue.uploads.read(Request(scope, receive), self._max_bytes)
            body = await self._unless_stopped(upload)
            record.raw_body = body
            with self._queue.place(scope):
                # After the body, all that `receive` can bring is that the client has left.
                await self._unless_stopped(self._answer(exchange, record, body), receive())
        except ClientDisconnect:
            pass
        except Exception as error:
            await exchange.fail(ApiError.from_exception(error))

    async def _answer(self, exchange: Exchange, record: RequestRecord, body: bytes) -> None:
        if is_large(body):
            work_executor.set(self._queue.thread_for_large)
        record.body = await in_thread(parse_body, body)
        reply = await self._handle(record)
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
