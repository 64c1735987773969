"""Between async code and code that blocks."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any, TypeVar

from harmony.host import IN_BROWSER

T = TypeVar("T")

# Where `in_thread` runs the current task's work, if not on the event loop's own threads.
work_executor: ContextVar[Executor | None] = ContextVar("work_executor", default=None)


async def in_thread(work: Callable[..., T], *arguments: Any) -> T:
    """Keeps long work off the event loop. A browser has no threads, and one client."""
    if IN_BROWSER:
        return work(*arguments)
    return await asyncio.get_running_loop().run_in_executor(work_executor.get(), work, *arguments)


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    """The result of a coroutine, even where a loop already runs, as in a notebook."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, work).result()
    return asyncio.run(work)


async def iterate_in_thread(
    produce: Callable[[threading.Event], Generator[T, None, None]],
    executor: Executor | None = None,
) -> AsyncGenerator[T, None]:
    """Run `produce(cancelled)` on the executor, or on a new thread, and yield what it yields.

    The producer never waits for the reader. When the reader leaves, `cancelled` is set and the
    producer is closed at its next yield.
    """
    loop = asyncio.get_running_loop()
    queue: asyncio.Queue[tuple[T] | BaseException | None] = asyncio.Queue()
    cancelled = threading.Event()

    def send(item: tuple[T] | BaseException | None) -> None:
        try:
            loop.call_soon_threadsafe(queue.put_nowait, item)
        except RuntimeError:  # The loop has closed.
            cancelled.set()

    items = produce(cancelled)

    def run() -> None:
        try:
            while not cancelled.is_set():
                send((next(items),))
            items.close()
        except StopIteration:
            send(None)
        except BaseException as error:
            send(error)

    if executor is None:
        threading.Thread(target=run, daemon=True).start()
    else:
        executor.submit(run)
    try:
        while (received := await queue.get()) is not None:
            if isinstance(received, BaseException):
                raise received
            yield received[0]
    finally:
        cancelled.set()
