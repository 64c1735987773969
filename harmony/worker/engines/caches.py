"""The KV caches of recent conversations, within a budget of memory."""

from __future__ import annotations

from collections.abc import Sequence

from harmony.worker.engines.network import Network

MAX_CACHES = 16
# A conversation's next prompt may differ from its last in the tokens that open the reply.
_OPENING_TOKENS = 4


class Caches:
    """Each is a `Network` on the same weights. Only the engine's thread may use them."""

    def __init__(self, network: Network, budget: int) -> None:
        self._blank = network
        self._budget = budget
        # With the length of its last prompt; the one used longest ago comes first.
        self._idle: dict[Network, int] = {}

    def take(self, prompt: Sequence[int]) -> Network:
        """The cache that shares the most with the prompt, or a copy of it if it is another's."""
        shared = {network: network.shared_length(prompt) for network in self._idle}
        best = max(reversed(shared), key=shared.__getitem__, default=None)
        if best is None or not shared[best]:
            network = self._blank.copy()
        elif shared[best] >= self._idle[best] - _OPENING_TOKENS or self._is_full_with(best):
            network = best
            del self._idle[network]
        else:
            network = best.copy()
        self._evict(keep=0)
        return network

    def keep(self, network: Network, prompt: Sequence[int]) -> None:
        self._idle[network] = min(len(prompt), len(network.tokens))  # It may not have read it all.
        self._evict(keep=1)

    def _is_full_with(self, network: Network) -> bool:
        return 2 * network.cache_bytes > self._budget

    def _evict(self, keep: int) -> None:
        while len(self._idle) > keep and (
            len(self._idle) > MAX_CACHES or sum(n.cache_bytes for n in self._idle) > self._budget
        ):
            del self._idle[next(iter(self._idle))]
