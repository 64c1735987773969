"""Runs batches on this machine's cores or on a Ray cluster, in order, a bounded number at once."""

import gc
import logging
import multiprocessing
import os
import pickle
import signal
import threading
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from itertools import chain, islice

from harmony.dataset.batches import BatchEncoder, Encoded
from harmony.errors import HarmonyError, MissingExtraError
from harmony.files import Row

ENGINES = ("local", "ray")

# Fewer batches than this are done before other processes would have started.
_WORTH_PROCESSES = 4
_OBJECTS_BETWEEN_COLLECTIONS = 20_000
_RAY_BATCHES_A_CORE = 32


def all_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_locally(
    encode: BatchEncoder, batches: Iterator[list[Row]], workers: int
) -> Generator[Encoded, None, None]:
    _collect_less_often()
    first = list(islice(batches, _WORTH_PROCESSES))
    if workers == 1 or len(first) < _WORTH_PROCESSES:
        yield from map(encode, chain(first, batches))
        return
    # Forking is unsafe here: the progress bar has a thread.
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker)
    running: deque[Future[Encoded]] = deque()
    try:
        for batch in chain(first, batches):
            running.append(pool.submit(encode, batch))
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


def run_on_ray(
    encode: BatchEncoder, batches: Iterator[list[Row]]
) -> Generator[Encoded, None, None]:
    """Rows travel through Ray's object store, so the cluster needs no shared disk."""
    try:
        import ray.data
    except ImportError:
        raise MissingExtraError("--engine ray", "ray") from None

    if not ray.is_initialized():  # This joins the cluster at RAY_ADDRESS, or starts a local one.
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        ray.init(include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR)
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    context = ray.data.DataContext.get_current()
    context.execution_options.preserve_order = True
    context.enable_progress_bars = False
    window_size = _RAY_BATCHES_A_CORE * max(1, int(ray.cluster_resources().get("CPU", 1)))

    def encode_item(item: dict[str, bytes]) -> dict[str, bytes]:
        return {"encoded": pickle.dumps(encode(pickle.loads(item["rows"])))}

    while window := [{"rows": pickle.dumps(batch)} for batch in islice(batches, window_size)]:
        dataset = ray.data.from_items(window, override_num_blocks=len(window))
        for item in dataset.map(encode_item).iter_rows():
            yield pickle.loads(item["encoded"])


def _collect_less_often() -> None:
    """Each of Python's full collections walks the vocabulary and every list of ids in hand."""
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)


def _start_worker() -> None:
    _collect_less_often()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
