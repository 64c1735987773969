"""Shares one KV cache among jobs, by the tokens that each needs. Those that do not fit wait."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from itertools import count


@dataclass(eq=False)
class Claim:
    tokens: int
    # Its place in the order of arrival.
    number: int
    is_granted: asyncio.Event = field(default_factory=asyncio.Event)


class TokenPool:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._numbers = count()
        self._running: list[Claim] = []
        self._waiting: list[Claim] = []

    @asynccontextmanager
    async def claim(self, tokens: int) -> AsyncIterator[Claim]:
        claim = Claim(min(tokens, self.capacity), next(self._numbers))
        self._waiting.append(claim)
        try:
            self._admit()
            await claim.is_granted.wait()
            yield claim
        finally:
            (self._running if claim.is_granted.is_set() else self._waiting).remove(claim)
            self._admit()

    def grow(self, claim: Claim, tokens: int) -> bool:
        """Raise a running claim, and say whether all that run still fit."""
        claim.tokens = min(tokens, self.capacity)
        return self._free() >= 0

    def _admit(self) -> None:
        for claim in list(self._waiting):
            if claim.tokens <= self._free() and self._leaves_room_for_first(claim):
                self._waiting.remove(claim)
                self._running.append(claim)
                claim.is_granted.set()

    def _free(self) -> int:
        return self.capacity - sum(claim.tokens for claim in self._running)

    def _leaves_room_for_first(self, claim: Claim) -> bool:
        """A small job may pass one that waits, but only if that one need not wait for it too."""
        first = self._waiting[0]
        if claim is first:
            return True
        passed = sum(other.tokens for other in self._running if other.number > first.number)
        return first.tokens + passed + claim.tokens <= self.capacity
