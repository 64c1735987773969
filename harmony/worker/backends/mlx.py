"""Safetensors on Apple's MLX, through mlx-lm."""

from __future__ import annotations

import math
import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from typing import Any

import mlx.core as mx
from mlx_lm.generate import generate_step, generation_stream
from mlx_lm.models.cache import KVCache, make_prompt_cache
from mlx_lm.sample_utils import apply_top_p, make_repetition_penalty

from harmony.inference.backends.base import PENALTY_WINDOW, Job, Settings
from harmony.worker.backends.checkpoint import Checkpoint
from harmony.worker.backends.grammar import Grammar
from harmony.worker.backends.mlx_loading import load_mlx_model
from harmony.worker.backends.network import Network

_STREAMS: list[Any] = [generation_stream]
_this_thread = threading.local()


class _StreamCleaner:
    """Frees MLX's state when its thread ends.

    Left to MLX, that happens after the thread is joined, and aborts a Python that is exiting.
    """

    def __del__(self) -> None:
        mx.synchronize(_STREAMS[0])
        mx.clear_streams()


class MlxNetwork(Network):
    chunk_size = 1024 if mx.metal.is_available() else 64

    def __init__(self, checkpoint: Checkpoint) -> None:
        if threading.current_thread() is not threading.main_thread():
            _this_thread.cleaner = _StreamCleaner()
        if mx.metal.is_available():  # Or macOS may page the weights out between two tokens.
            mx.set_wired_limit(int(mx.device_info()["max_recommended_working_set_size"]))
        self._model = load_mlx_model(checkpoint)
        self.vocabulary_size = self._model(mx.array([[0]])).shape[-1]
        super().__init__()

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
        self.tokens += tokens

    def _sample(self, job: Job, grammar: Grammar | None) -> Generator[int, None, None]:
        pending = list(job.prompt[len(self.tokens) :])
        raw: deque[mx.array] = deque()

        def remember(_: mx.array, logits: mx.array) -> mx.array:
            raw.append(logits[0].astype(mx.float32) + 0)
            return logits

        steps: Any = generate_step(
            mx.array(pending),
            self._model,
            max_tokens=-1,
            sampler=_sampler(job.settings),
            logits_processors=[
                *[remember] * (job.logprobs is not None),
                _processor(job, len(pending), grammar),
            ],
            prompt_cache=self._layers,
        )
        self.tokens += pending
        for token, _ in steps:
            self.tokens.append(token)  # mlx-lm works one step ahead: it has fed this token.
            if raw:
                scores = (logits := raw.popleft()) - mx.logsumexp(logits)
                count = job.logprobs or 0
                best: Any = mx.argpartition(-scores, count)[:count].tolist()
                self.logprobs = [(at, float(scores[at])) for at in (token, *best)]
            yield token


def _processor(
    job: Job, pending: int, grammar: Grammar | None
) -> Callable[[mx.array, mx.array], mx.array]:
    settings = job.settings
    written = mx.array(list(job.prompt[job.reply_start :]), mx.int32)
    penalise = make_repetition_penalty(settings.repetition_penalty, PENALTY_WINDOW)
    prompt_end = mx.array(list(job.prompt[-PENALTY_WINDOW:]))

    def process(fed: mx.array, logits: mx.array) -> mx.array:
        logits = logits.astype(mx.float32)
        if settings.repetition_penalty != 1:
            logits = penalise(mx.concatenate([prompt_end, fed[pending:]]), logits)
        if settings.frequency_penalty or settings.presence_penalty:
            used = mx.concatenate([written, fed[pending:].astype(mx.int32)])
            counts = mx.zeros(logits.shape[-1]).at[used].add(1)
            logits -= counts * settings.frequency_penalty + (counts > 0) * settings.presence_penalty
        if grammar:
            if fed.size > pending:
                grammar.accept(int(fed[-1]))
            allowed: Any = grammar.allowed(logits.shape[-1])
            logits = mx.where(mx.array(allowed), logits, -mx.inf)
        return logits

    return process


def _sampler(settings: Settings) -> Callable[[mx.array], mx.array] | None:
    """mlx-lm's own sampler draws from a global seed, and cuts before it applies the temperature."""
    key = mx.random.key(settings.seed)

    def sample(logprobs: mx.array) -> mx.array:
        nonlocal key
        scores = logprobs / settings.temperature
        if 0 < settings.top_k < scores.shape[-1]:
            scores = mx.where(scores < mx.topk(scores, settings.top_k).min(), -mx.inf, scores)
        if settings.top_p < 1:
            scores = apply_top_p(scores - mx.logsumexp(scores), settings.top_p)
        if settings.min_p:
            scores = mx.where(scores < scores.max() + math.log(settings.min_p), -mx.inf, scores)
        key, now = mx.random.split(key)
        return mx.random.categorical(scores, key=now)

    return sample if settings.temperature else None
