"""Safetensors on Apple's MLX, through mlx-lm.

Jobs share a pass through the batched caches of mlx-lm's `BatchGenerator`. The generator itself
would end a whole batch at one grammar's fault, and would copy a lone job's cache in and out.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Sequence
from typing import Any

import mlx.core as mx
from mlx_lm.generate import generation_stream
from mlx_lm.models.cache import KVCache, RotatingKVCache, make_prompt_cache
from mlx_lm.sample_utils import apply_top_p, make_repetition_penalty

from harmony.inference.backend import PENALTY_WINDOW, Job
from harmony.worker.engines.checkpoint import Checkpoint
from harmony.worker.engines.grammar import Grammar
from harmony.worker.engines.mlx_loading import load_mlx_model
from harmony.worker.engines.network import Network, Sampler

_STREAMS: list[Any] = [generation_stream]
_PASSES_BETWEEN_CLEARING = 256
_this_thread = threading.local()
_start_evaluating: Any = mx.async_eval  # It has no annotations.


class _StreamCleaner:
    """Frees MLX's state when its thread ends.

    Left to MLX, that happens after the thread is joined, and aborts a Python that is exiting.
    """

    def __del__(self) -> None:
        mx.synchronize(_STREAMS[0])
        mx.clear_streams()


class MlxNetwork(Network):
    chunk_size = 1024 if mx.metal.is_available() else 64
    pads = True

    def __init__(self, checkpoint: Checkpoint) -> None:
        if threading.current_thread() is not threading.main_thread():
            _this_thread.cleaner = _StreamCleaner()
        if mx.metal.is_available():  # Or macOS may page the weights out between two tokens.
            mx.set_wired_limit(int(mx.device_info()["max_recommended_working_set_size"]))
        self._model = load_mlx_model(checkpoint)
        self.vocabulary_size = self._model(mx.array([[0]])).shape[-1]
        super().__init__()
        self.can_batch = all(
            type(layer) is KVCache or (type(layer) is RotatingKVCache and not layer.keep)
            for layer in self._layers
        )

    def sampler(self, job: Job, grammar: Grammar | None) -> Sampler:
        return _MlxSampler(self, job, grammar)

    def _new_cache(self) -> list[Any]:
        return list(make_prompt_cache(self._model))

    def _can_cut(self, layer: Any) -> bool:
        return type(layer) is KVCache

    def _cut(self, layer: Any, count: int) -> None:
        layer.trim(count)

    def _feed(self, tokens: Sequence[int]) -> None:
        with mx.stream(generation_stream):
            self._model(mx.array([list(tokens)]), cache=self._layers)
            mx.eval([layer.state for layer in self._layers])
        mx.clear_cache()

    def _forward(self, layers: list[Any], inputs: list[Any], lengths: list[int]) -> mx.array:
        if lengths[0] % _PASSES_BETWEEN_CLEARING == 0:
            mx.clear_cache()
        with mx.stream(generation_stream):
            logits: mx.array = self._model(mx.stack(inputs)[:, None], cache=layers)[:, -1]
            _start_evaluating(logits)
        return logits

    def _stack(self, layers: list[Any]) -> Any:
        stacked = layers[0].merge(layers)
        mx.eval(stacked.keys, stacked.values)
        return stacked

    def _unstack(self, layer: Any, row: int) -> Any:
        own = layer.extract(row)
        mx.eval(own.keys, own.values)  # Or it would keep the whole batch alive.
        return own


class _MlxSampler(Sampler):
    """Works one step ahead: a token is read only once the pass that takes it is under way."""

    def __init__(self, network: Network, job: Job, grammar: Grammar | None) -> None:
        super().__init__(network, job, grammar)
        self.input = mx.array(job.prompt[-1], mx.uint32)
        self._key = mx.random.key(job.settings.seed)
        self._penalise = make_repetition_penalty(job.settings.repetition_penalty, PENALTY_WINDOW)
        self._last_logits: mx.array | None = None

    def advance(self, logits: mx.array) -> int | None:
        token = int(self.input)
        last = self._last_logits
        self.network.tokens.append(token)
        if last is not None and self._grammar:
            self._grammar.accept(token)
        with mx.stream(generation_stream):
            if last is not None and (count := self._job.logprobs) is not None:
                scores = last - mx.logsumexp(last)
                best: Any = mx.argpartition(-scores, count)[:count].tolist()
                self.logprobs = [(at, float(scores[at])) for at in (token, *best)]
            self._last_logits = logits.astype(mx.float32)
            self.input = self._draw(self._constrain(self._last_logits))
            _start_evaluating(self.input)
        return None if last is None else token

    def _constrain(self, logits: mx.array) -> mx.array:
        settings = self._job.settings
        tokens = self.network.tokens
        if settings.repetition_penalty != 1:
            logits = self._penalise(mx.array(tokens[-PENALTY_WINDOW:]), logits[None])[0]
        if settings.frequency_penalty or settings.presence_penalty:
            used = mx.array(tokens[self._job.reply_start :], mx.int32)
            counts = mx.zeros(logits.size).at[used].add(1)
            penalty = counts * settings.frequency_penalty + (counts > 0) * settings.presence_penalty
            logits = logits - penalty
        if self._grammar:
            allowed: Any = self._grammar.allowed(logits.size)
            logits = mx.where(mx.array(allowed), logits, -mx.inf)
        return logits

    def _draw(self, logits: mx.array) -> mx.array:
        """mlx-lm's own sampler draws from a global seed, and cuts before the temperature."""
        settings = self._job.settings
        if not settings.temperature:
            return mx.argmax(logits)
        scores = (logits - mx.logsumexp(logits))[None] / settings.temperature
        if 0 < settings.top_k < scores.shape[-1]:
            scores = mx.where(scores < mx.topk(scores, settings.top_k).min(), -mx.inf, scores)
        if settings.top_p < 1:
            scores = apply_top_p(scores - mx.logsumexp(scores), settings.top_p)
        if settings.min_p:
            scores = mx.where(scores < scores.max() + math.log(settings.min_p), -mx.inf, scores)
        self._key, now = mx.random.split(self._key)
        return mx.random.categorical(scores, key=now)[0]
