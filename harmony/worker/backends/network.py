"""A neural network in this process, and the reuse of its KV cache between prompts."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import closing
from itertools import chain
from typing import Any, NamedTuple

from harmony.inference.backends.base import Job
from harmony.worker.backends.grammar import Grammar

PROMPT_CHECKPOINTS = 16
REPLY_CHECKPOINT_INTERVAL = 64


class _Checkpoint(NamedTuple):
    length: int
    layers: dict[int, Any]


class Network(ABC):
    """Keeps the cache of the last prompt and reply, and rewinds it to what the next one shares.

    A layer of full attention is rewound by cutting its end off. A sliding window, as in every
    other layer of gpt-oss, has forgotten what it would need; so copies of those small layers are
    kept as checkpoints, and the cache goes back to the last checkpoint inside the shared prefix.
    """

    # Other jobs run, and a cancelled one is noticed, between two chunks of a prompt.
    chunk_size: int
    vocabulary_size: int
    _model: Any
    # If the job asks: the last token's id and logprob, then the likeliest ones. They are the
    # model's own, before any penalty, grammar or temperature.
    logprobs: Sequence[tuple[int, float]] = ()

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.tokens: list[int] = []  # Exactly what the cache holds.
        self._layers = self._new_cache()
        self._windows = [at for at, layer in enumerate(self._layers) if not self._can_cut(layer)]
        self._in_prompts: deque[_Checkpoint] = deque(maxlen=PROMPT_CHECKPOINTS)
        self._in_replies: deque[_Checkpoint] = deque(maxlen=2)

    def copy(self) -> Network:
        """Another cache with the same tokens, on the same weights."""
        return copy.deepcopy(self, {id(self._model): self._model})

    @property
    def cache_bytes(self) -> int:
        saved = (point.layers.values() for point in (*self._in_prompts, *self._in_replies))
        arrays = (value for layer in chain(self._layers, *saved) for value in vars(layer).values())
        return sum(getattr(array, "nbytes", 0) for array in arrays)

    def shared_length(self, prompt: Sequence[int]) -> int:
        # The last token is always run again: its logits are not cached.
        limit = min(len(self.tokens), len(prompt) - 1)
        return next((at for at in range(limit) if self.tokens[at] != prompt[at]), limit)

    def rewind_for(self, prompt: Sequence[int]) -> int:
        """Drop what the prompt does not begin with, and say how many tokens are left."""
        length = self.shared_length(prompt)
        if length == len(self.tokens):
            return length
        if self._windows:
            for checkpoints in (self._in_prompts, self._in_replies):
                while checkpoints and checkpoints[-1].length > length:
                    checkpoints.pop()
            kept = [_Checkpoint(0, {}), *self._in_prompts, *self._in_replies]
            length, copies = max(kept, key=lambda checkpoint: checkpoint.length)
            for at, layer in copies.items():
                self._layers[at] = copy.deepcopy(layer)
        if length == 0:
            self.reset()
            return 0
        for at, layer in enumerate(self._layers):
            if at not in self._windows:
                self._cut(layer, len(self.tokens) - length)
        del self.tokens[length:]
        return length

    def generate(self, job: Job, grammar: Grammar | None) -> Generator[int | None, None, None]:
        """Yield None after each chunk of the prompt, and then tokens without end.

        `rewind_for(job.prompt)` comes first.
        """
        # Checkpoints stand one token short of the prompt's end, so that it can be asked again.
        tail = 1 if self._windows else self.chunk_size
        while (left := len(job.prompt) - len(self.tokens)) > tail:
            chunk = job.prompt[len(self.tokens) :][: min(self.chunk_size, left - 1)]
            self._feed(chunk)
            self._checkpoint(self._in_prompts)
            yield None
        with closing(self._sample(job, grammar)) as tokens:
            for count, token in enumerate(tokens, 1):
                yield token
                if count % REPLY_CHECKPOINT_INTERVAL == 0:
                    self._checkpoint(self._in_replies)

    def _checkpoint(self, checkpoints: deque[_Checkpoint]) -> None:
        if not self._windows:
            return
        if len(checkpoints) == PROMPT_CHECKPOINTS:
            # Thin out where they stand closest, so that a long prompt keeps some early ones.
            inner = range(1, len(checkpoints) - 1)
            del checkpoints[min(inner, key=lambda i: checkpoints[i + 1][0] - checkpoints[i - 1][0])]
        copies = {at: copy.deepcopy(self._layers[at]) for at in self._windows}
        checkpoints.append(_Checkpoint(len(self.tokens), copies))

    @abstractmethod
    def _new_cache(self) -> list[Any]:
        """Start an empty cache and give the very list that holds its layers."""

    @abstractmethod
    def _can_cut(self, layer: Any) -> bool: ...

    @abstractmethod
    def _cut(self, layer: Any, count: int) -> None:
        """Remove the last `count` tokens."""

    @abstractmethod
    def _feed(self, tokens: Sequence[int]) -> object:
        """Add tokens to the cache and to `self.tokens`."""

    @abstractmethod
    def _sample(self, job: Job, grammar: Grammar | None) -> Generator[int, None, None]:
        """Feed the rest of the prompt and yield tokens, with `self.tokens` true at each yield."""
