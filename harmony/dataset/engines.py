"""Runs batches on this machine's cores, in order, a bounded number at once."""

import gc
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from importlib.util import find_spec
from itertools import chain, islice
from typing import Any, TypeVar

from harmony.errors import HarmonyError
from harmony.files import Row

ENGINES = ("local", "ray")

# Fewer batches than this are done before other processes would have started.
_WORTH_PROCESSES = 4
_OBJECTS_BETWEEN_COLLECTIONS = 20_000

T = TypeVar("T")
# In a worker process, what it does with each batch.
_work: Callable[[list[Row]], Any]


def all_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def bulk_tokenizer() -> str | None:
    """A dataset always repays setting tiktoken up, so no process need wait to find that out."""
    if find_spec("tiktoken") and not os.environ.get("HARMONY_TOKENIZER"):
        return "tiktoken"
    return None


def run_locally(
    work: Callable[[list[Row]], T], batches: Iterator[list[Row]], workers: int
) -> Generator[T, None, None]:
    """Each process is sent `work` once, so what that remembers serves all its batches."""
    _collect_less_often()
    first = list(islice(batches, _WORTH_PROCESSES))
    if workers == 1 or len(first) < _WORTH_PROCESSES:
        yield from map(work, chain(first, batches))
        return
    # Forking is unsafe here: the progress bar has a thread.
    pool = ProcessPoolExecutor(
        workers, multiprocessing.get_context("spawn"), _start_worker, (work,)
    )
    running: deque[Future[T]] = deque()
    try:
        for batch in chain(first, batches):
            running.append(pool.submit(_work_on, batch))
            if len(running) > 2 * workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    except BrokenProcessPool:
        raise HarmonyError(
            "A worker process died, perhaps for lack of memory. Try fewer with --workers."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _collect_less_often() -> None:
    """Each of Python's full collections walks the vocabulary and every list of ids in hand."""
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)


def _work_on(batch: list[Row]) -> Any:
    return _work(batch)


def _start_worker(work: Callable[[list[Row]], Any]) -> None:
    global _work
    _work = work
    _collect_less_often()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
