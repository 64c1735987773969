"""Gives turns the engine in the order in which they came."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import TypeVar

T = TypeVar("T")


class Slots:
    def __init__(self, count: int) -> None:
        self._count = count
        self._loop: asyncio.AbstractEventLoop | None = None

    async def run(self, turn: AsyncGenerator[T, None]) -> AsyncGenerator[T, None]:
        """Yield what `turn` yields. It runs ahead of the reader, so a slow one holds up nobody."""
        loop = asyncio.get_running_loop()
        if self._loop is not loop:
            # A program may use one model in several `asyncio.run`s; a semaphore serves only one.
            self._loop = loop
            self._free = asyncio.Semaphore(self._count)
        queue: asyncio.Queue[tuple[T] | None] = asyncio.Queue()

        async def run_ahead(free: asyncio.Semaphore) -> None:
            async with free, aclosing(turn):
                async for item in turn:
                    queue.put_nowait((item,))
                    await asyncio.sleep(0)  # Or a flood of tokens would hold up all others.

        task = asyncio.create_task(run_ahead(self._free))
        task.add_done_callback(lambda _: queue.put_nowait(None))
        try:
            while received := await queue.get():
                yield received[0]
            task.result()
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
