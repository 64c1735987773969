"""Tells a server that is stuck from one that is only slow.

A server is silent while it loads a model, reads a long prompt or serves someone else. So a request
fails only when the server no longer answers a question that costs nothing, or when it has made no
progress for far longer than its prompt can explain.
"""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass
from typing import TypeVar

from harmony.errors import InputError
from harmony.inference.errors import EngineError

T = TypeVar("T")

TIMEOUT_VARIABLE = "HARMONY_REMOTE_TIMEOUT"
DEFAULT_TIMEOUT_SECONDS = 120
PING_SECONDS = 10

# The time that is allowed for each token of a prompt follows the server's speed, between these.
MIN_SECONDS_PER_TOKEN = 0.1
MAX_SECONDS_PER_TOKEN = 3
# Reading slows down as a prompt grows, so a long one gets this many times the speed seen so far.
_SLOWDOWN = 3
# In a shorter prompt, the time is mostly the fixed cost of a request, and so has room to spare.
_LONG_PROMPT_TOKENS = 16


@dataclass(eq=False)
class _Wait:
    """One open request."""

    prompt_tokens: int
    started: float
    last_progress: float
    has_progressed: bool = False


class StallWatch:
    """Watches all the requests to one server. `ping` raises `EngineError` if it does not answer."""

    def __init__(self, url: str, ping: Callable[[], Awaitable[None]]) -> None:
        self._url = url
        self._ping = ping
        self._waits: list[_Wait] = []
        self._seconds_per_token = MIN_SECONDS_PER_TOKEN
        try:
            self.timeout = float(os.environ.get(TIMEOUT_VARIABLE) or DEFAULT_TIMEOUT_SECONDS)
        except ValueError:
            raise InputError(f"{TIMEOUT_VARIABLE} must be a number of seconds.") from None

    async def watch(
        self,
        items: AsyncGenerator[T, None],
        is_progress: Callable[[T], bool],
        timeout: float,
        prompt_tokens: int = 0,
    ) -> AsyncGenerator[T, None]:
        """Yield the items, or raise `EngineError` once the server has stalled."""
        now = time.monotonic()
        wait = _Wait(prompt_tokens, started=now, last_progress=now)
        # An item in a tuple, an error, or None at the end.
        arrivals: asyncio.Queue[tuple[T] | Exception | None] = asyncio.Queue()

        async def read() -> None:
            try:
                async with aclosing(items):
                    async for item in items:
                        if is_progress(item):
                            self._note_progress(wait)
                        arrivals.put_nowait((item,))
            except Exception as error:
                arrivals.put_nowait(error)
            else:
                arrivals.put_nowait(None)

        async def guard() -> None:
            arrivals.put_nowait(await self._until_stalled(wait, timeout))

        self._waits.append(wait)
        tasks = [asyncio.ensure_future(read()), asyncio.ensure_future(guard())]
        try:
            while (arrival := await arrivals.get()) is not None:
                if isinstance(arrival, Exception):
                    raise arrival
                yield arrival[0]
        finally:
            self._leave(wait)
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    def note_speed(self, prompt_tokens: int, seconds: float) -> None:
        speed = seconds / prompt_tokens
        if prompt_tokens >= _LONG_PROMPT_TOKENS:
            speed *= _SLOWDOWN
        slowest = max(self._seconds_per_token, speed)
        self._seconds_per_token = min(slowest, MAX_SECONDS_PER_TOKEN)

    def _note_progress(self, wait: _Wait) -> None:
        wait.last_progress = time.monotonic()
        if wait.prompt_tokens and not wait.has_progressed:
            self.note_speed(wait.prompt_tokens, wait.last_progress - wait.started)
        wait.has_progressed = True

    def _leave(self, wait: _Wait) -> None:
        """The requests that were queued behind this one have their time from now on."""
        position = self._waits.index(wait)
        del self._waits[position]
        for later in self._waits[position:]:
            later.last_progress = max(later.last_progress, wait.last_progress)

    async def _until_stalled(self, wait: _Wait, timeout: float) -> EngineError:
        while True:
            await asyncio.sleep(min(timeout, PING_SECONDS))
            silence = self._silence_of(wait)
            if silence >= self._allowance(wait, timeout):
                break
            if silence >= PING_SECONDS and not await self._is_alive(wait):
                silence = self._silence_of(wait)
                break
        return EngineError(
            f"The model's server at {self._url} has been silent for {silence:.0f} s.",
            "stalled",
            remedy=f"Restart it, or, if it is only slow, set {TIMEOUT_VARIABLE} to more seconds.",
        )

    def _silence_of(self, wait: _Wait) -> float:
        """A request may be in the server's queue, so the progress of those before it counts too."""
        ahead = self._waits[: self._waits.index(wait) + 1]
        return time.monotonic() - max(other.last_progress for other in ahead)

    def _allowance(self, wait: _Wait, timeout: float) -> float:
        if not wait.prompt_tokens:
            return timeout
        # An engine that batches reads any request's prompt at the cost of all the others.
        prompt_tokens = sum(other.prompt_tokens for other in self._waits)
        return timeout + prompt_tokens * self._seconds_per_token

    async def _is_alive(self, wait: _Wait) -> bool:
        before = wait.last_progress
        try:
            await self._ping()
        except EngineError:
            return wait.last_progress > before
        return True
