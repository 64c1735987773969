"""Continuous batching: jobs join and leave between two tokens, and share each forward pass."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator

from harmony.inference.backend import Job
from harmony.worker.engines.caches import Caches
from harmony.worker.engines.grammar import Grammar
from harmony.worker.engines.network import Network, Sampler, SharedPass

# Where caches are padded, the longest of a batch may be twice another's and this much more.
_FREE_PADDING = 512


class RunningJob(ABC):
    """A job on its way through the engine. Only `cancelled` is for other threads."""

    network: Network
    sampler: Sampler | None = None

    def __init__(self, job: Job) -> None:
        self.job = job
        self.cancelled = threading.Event()
        self.grammar: Grammar | None = None
        self.cached = 0

    @abstractmethod
    def begin(self) -> None: ...

    @abstractmethod
    def report(self, read_tokens: int) -> None:
        """This much of the prompt is in the cache, and more is to be read."""

    @abstractmethod
    def take(self, token: int) -> bool:
        """Whether the job goes on after this token."""

    @abstractmethod
    def end(self, error: BaseException | None) -> None:
        """Called once, when the cache is free for the job that follows from this one."""


class Batcher:
    """Only the engine's thread may use it."""

    def __init__(self, caches: Caches) -> None:
        self._caches = caches
        self.runs: list[RunningJob] = []
        self._batches: dict[SharedPass, list[RunningJob]] = {}

    def add(self, run: RunningJob) -> None:
        try:
            # A client that gave up may be sending its prompt again, and must find that cache free.
            self._remove_cancelled()
        except BaseException as error:
            self.fail(error)
        try:
            run.begin()
            run.network = self._caches.take(run.job.prompt)
            run.cached = run.network.rewind_for(run.job.prompt)
        except Exception as error:
            run.end(error)
        else:
            self.runs.append(run)
            run.report(run.cached)

    def advance(self) -> None:
        """Gives each job a chunk of its prompt, or a token."""
        try:
            self._remove_cancelled()
            for run in [run for run in self.runs if run.sampler is None]:
                self._prefill(run)
            self._regroup()
            for batch, runs in list(self._batches.items()):
                self._step(batch, runs)
        except BaseException as error:  # While caches were being moved, so none can be trusted.
            self.fail(error)

    def fail(self, error: BaseException) -> None:
        runs = self.runs
        self.runs = []
        self._batches = {}
        for run in runs:
            _end(run, error)

    def _prefill(self, run: RunningJob) -> None:
        try:
            if run.network.feed_chunk(run.job.prompt):
                run.report(len(run.network.tokens))
            else:
                run.sampler = run.network.sampler(run.job, run.grammar)
        except Exception as error:
            self._remove({run: error})

    def _regroup(self) -> None:
        batched = {run for runs in self._batches.values() for run in runs}
        ready = [run for run in self.runs if run.sampler]
        if len(ready) == len(batched):
            return
        groups = list(_groups(ready))
        for batch, runs in list(self._batches.items()):
            if set(runs) not in map(set, groups):
                self._unpack(batch)
        kept = [set(runs) for runs in self._batches.values()]
        for runs in groups:
            if set(runs) not in kept:
                self._batches[SharedPass([run.sampler for run in runs if run.sampler])] = runs

    def _step(self, batch: SharedPass, runs: list[RunningJob]) -> None:
        try:
            outcomes = batch.step()
        except Exception as error:  # Some layers may now hold a token that the others lack.
            del self._batches[batch]
            self._remove(dict.fromkeys(runs, error))
            return
        ended: dict[RunningJob, Exception | None] = {}
        for run, outcome in zip(runs, outcomes, strict=True):
            if isinstance(outcome, Exception):
                ended[run] = outcome
            elif outcome is not None and not run.take(outcome):
                ended[run] = None
        self._remove(ended)

    def _unpack(self, batch: SharedPass) -> None:
        del self._batches[batch]
        batch.unpack()

    def _remove_cancelled(self) -> None:
        self._remove({run: None for run in self.runs if run.cancelled.is_set()})

    def _remove(self, ended: dict[RunningJob, Exception | None]) -> None:
        for batch, runs in list(self._batches.items()):
            if not ended.keys().isdisjoint(runs):
                self._unpack(batch)
        for run, error in ended.items():
            if error is None:
                self._caches.keep(run.network, run.job.prompt)
            self.runs.remove(run)
            _end(run, error)


def _end(run: RunningJob, error: BaseException | None) -> None:
    del run.network  # Its reader may outlive the model, and must not hold the weights.
    run.sampler = None
    run.end(error)


def _groups(runs: list[RunningJob]) -> Iterator[list[RunningJob]]:
    group: list[RunningJob] = []
    for run in sorted(runs, key=lambda run: -len(run.network.tokens)):
        if group and not _may_share(group[0].network, run.network):
            yield group
            group = []
        group.append(run)
    if group:
        yield group


def _may_share(longest: Network, other: Network) -> bool:
    is_wasteful = other.pads and len(longest.tokens) > 2 * len(other.tokens) + _FREE_PADDING
    return other.can_batch and not is_wasteful
