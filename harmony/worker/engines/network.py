"""A neural network in this process, and the reuse of its KV cache, and passes that take several."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

from harmony.inference.backend import Job
from harmony.worker.engines.grammar import Grammar

PROMPT_CHECKPOINTS = 16
REPLY_CHECKPOINT_INTERVAL = 64


class _SavedWindows(NamedTuple):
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
    # Whether the pass that gives the first token may also take the last chunk of the prompt.
    samples_from_chunk = False
    # Whether this model's jobs can share a pass, and whether that pads each cache to the longest.
    can_batch: bool
    pads: bool

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.tokens: list[int] = []  # Exactly what the cache holds.
        self._layers = self._new_cache()
        self._windows = [at for at, layer in enumerate(self._layers) if not self._can_cut(layer)]
        self._in_prompts: deque[_SavedWindows] = deque(maxlen=PROMPT_CHECKPOINTS)
        self._in_replies: deque[_SavedWindows] = deque(maxlen=2)

    def copy(self) -> Network:
        """Another cache with the same tokens, on the same weights."""
        return copy.deepcopy(self, {id(self._model): self._model})

    @property
    def cache_bytes(self) -> int:
        saved = (point.layers.values() for point in (*self._in_prompts, *self._in_replies))
        arrays = (value for layer in chain(self._layers, *saved) for value in vars(layer).values())
        return sum(getattr(array, "nbytes", 0) for array in arrays)

    @property
    def bytes_per_token(self) -> int:
        """Of the layers that grow with a conversation, once they hold something."""
        grown = (layer for at, layer in enumerate(self._layers) if at not in self._windows)
        return sum(a.nbytes // a.shape[-2] for layer in grown for a in (layer.keys, layer.values))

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
            kept = [_SavedWindows(0, {}), *self._in_prompts, *self._in_replies]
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

    def feed_chunk(self, prompt: Sequence[int]) -> bool:
        """Whether there was more of the prompt to add before sampling. `rewind_for` comes first."""
        # Checkpoints stand one token short of the prompt's end, so that it can be asked again.
        tail = self.chunk_size if self.samples_from_chunk and not self._windows else 1
        start = len(self.tokens)
        left = len(prompt) - start
        if left > tail:
            chunk = prompt[start : start + min(self.chunk_size, left - 1)]
            self._feed(chunk)
            self.tokens += chunk
            self._checkpoint(self._in_prompts)
        return len(prompt) - len(self.tokens) > tail

    def _checkpoint(self, checkpoints: deque[_SavedWindows]) -> None:
        if not self._windows:
            return
        if len(checkpoints) == PROMPT_CHECKPOINTS:
            # Thin out where they stand closest, so that a long prompt keeps some early ones.
            inner = range(1, len(checkpoints) - 1)
            del checkpoints[min(inner, key=lambda i: checkpoints[i + 1][0] - checkpoints[i - 1][0])]
        copies = {at: copy.deepcopy(self._layers[at]) for at in self._windows}
        checkpoints.append(_SavedWindows(len(self.tokens), copies))

    @abstractmethod
    def sampler(self, job: Job, grammar: Grammar | None) -> Sampler: ...

    @abstractmethod
    def _new_cache(self) -> list[Any]: ...

    @abstractmethod
    def _can_cut(self, layer: Any) -> bool: ...

    @abstractmethod
    def _cut(self, layer: Any, count: int) -> None:
        """Remove the last `count` tokens."""

    @abstractmethod
    def _feed(self, tokens: Sequence[int]) -> object:
        """Add tokens to the cache."""

    @abstractmethod
    def _forward(self, layers: list[Any], inputs: list[Any], lengths: list[int]) -> Any:
        """Add each row's input to `layers`, which hold `lengths` tokens, and give its logits."""

    @abstractmethod
    def _stack(self, layers: list[Any]) -> Any:
        """One layer of several caches in the form that `_forward` takes for them all."""

    @abstractmethod
    def _unstack(self, layer: Any, row: int) -> Any: ...


class Sampler(ABC):
    """Chooses the tokens of one reply."""

    # What the next pass takes, in the engine's own form.
    input: Any
    # If the job asks: the last token's id and logprob, then the likeliest ones. They are the
    # model's own, before any penalty, grammar or temperature.
    logprobs: Sequence[tuple[int, float]] = ()

    def __init__(self, network: Network, job: Job, grammar: Grammar | None) -> None:
        self.network = network
        self._job = job
        self._grammar = grammar

    @abstractmethod
    def advance(self, logits: Any) -> int | None:
        """Add `input` to the network's `tokens`, and give the next token if one is known yet."""


class SharedPass:
    """Replies that share each pass. Their networks have no layers until `unpack`."""

    def __init__(self, samplers: list[Sampler]) -> None:
        self._samplers = samplers
        self._networks = [sampler.network for sampler in samplers]
        self._lead = self._networks[0]
        self._is_stacked = len(samplers) > 1
        self._layers = [] if self._is_stacked else self._lead._layers
        if self._is_stacked:
            for at in range(len(self._lead._layers)):
                self._layers.append(self._lead._stack([n._layers[at] for n in self._networks]))
                for network in self._networks:  # So that memory never holds a whole cache twice.
                    network._layers[at] = None

    def step(self) -> list[int | Exception | None]:
        """Each reply's next token, or a fault that is that reply's alone."""
        inputs = [sampler.input for sampler in self._samplers]
        logits = self._lead._forward(self._layers, inputs, [len(n.tokens) for n in self._networks])
        outcomes: list[int | Exception | None] = []
        for row, (sampler, network) in enumerate(zip(self._samplers, self._networks, strict=True)):
            try:
                outcomes.append(sampler.advance(logits[row]))
            except Exception as error:
                outcomes.append(error)
            if network._windows and len(network.tokens) % REPLY_CHECKPOINT_INTERVAL == 0:
                for at in network._windows:
                    self._hand_back(at, row)
                network._checkpoint(network._in_replies)
        return outcomes

    def unpack(self) -> None:
        for at in range(len(self._layers) if self._is_stacked else 0):
            for row in range(len(self._networks)):
                self._hand_back(at, row)
            self._layers[at] = None

    def _hand_back(self, at: int, row: int) -> None:
        if self._is_stacked:
            network = self._networks[row]
            network._layers[at] = network._unstack(self._layers[at], row)
