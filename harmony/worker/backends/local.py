"""Runs a network of this process on a thread of its own."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, closing
from functools import cached_property
from typing import Any

from llguidance import LLTokenizer

from harmony.encoding import HarmonyEncoding
from harmony.errors import HarmonyError, InputError
from harmony.inference import Sampling
from harmony.inference.backends.base import (
    DEFAULT_CONTEXT_LENGTH,
    HARMONY_STOP_TOKENS,
    Backend,
    Job,
    Step,
)
from harmony.inference.backends.logprobs import score
from harmony.inference.events import Logprob
from harmony.inference.threads import iterate_in_thread
from harmony.json_schema import Schema
from harmony.worker import capacity
from harmony.worker.backends.caches import Caches
from harmony.worker.backends.checkpoint import Checkpoint
from harmony.worker.backends.grammar import Grammar, compile_schema, harmony_tokenizer
from harmony.worker.backends.hf_template import HfTemplate, load_template
from harmony.worker.backends.network import Network
from harmony.worker.errors import ModelError


class LocalBackend(Backend):
    template: HfTemplate | None
    gives_logprobs = True

    def __init__(
        self,
        kind: str,
        load: Callable[[Checkpoint], Network],
        checkpoint: Checkpoint,
        encoding: HarmonyEncoding,
        parallel: int | None = None,
    ) -> None:
        # Jobs take turns, a token at a time: more of them shorten the wait, not the work.
        self.concurrency = parallel or 1
        self.kind = kind
        self.model_name = checkpoint.name
        self._encoding = encoding
        # MLX ties its arrays to the thread that made them, so this one does the loading too.
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="engine")
        self._closed = False
        try:
            self._thread.submit(self._load, load, checkpoint).result()
        except HarmonyError:
            self.close()
            raise
        except Exception as error:
            self.close()
            raise ModelError(
                f"The {kind} engine could not load {checkpoint.name}: "
                f"{type(error).__name__}: {error}"
            ) from error

    def _load(self, load: Callable[[Checkpoint], Network], checkpoint: Checkpoint) -> None:
        self._network = load(checkpoint)
        config = checkpoint.config | checkpoint.config.get("text_config", {})
        self.vocabulary_size = self._network.vocabulary_size
        self.context_length = (
            config.get("max_position_embeddings")
            or config.get("n_positions")
            or DEFAULT_CONTEXT_LENGTH
        )
        self.template = load_template(checkpoint, self.vocabulary_size)
        ends = checkpoint.generation.get("eos_token_id", config.get("eos_token_id"))
        self.stop_tokens = frozenset([ends] if isinstance(ends, int) else ends or ())
        self.stop_tokens |= self.template.stop_tokens if self.template else HARMONY_STOP_TOKENS
        self.sampling = _default_sampling(checkpoint.generation)
        # One step reads every weight and shows a fault now, not in the first request.
        warm_up = Job([0], Sampling(temperature=0), 1)
        self._caches = Caches(self._network, capacity.cache_budget())
        list(self._run(warm_up))

    async def generate(self, job: Job) -> AsyncGenerator[Step, None]:
        self._check_open()
        steps = iterate_in_thread(lambda _: self._run(job), self._thread, takes_turns=True)
        async with aclosing(steps):
            async for step in steps:
                if step:
                    yield step

    def enforces(self, schema: Schema) -> bool:
        return True

    def check_schema(self, schema: Schema) -> None:
        compile_schema(schema)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            for name in ("_network", "_caches"):
                self._thread.submit(vars(self).pop, name, None)
            self._thread.shutdown(wait=False)

    def _run(self, job: Job) -> Generator[Step | None, None, None]:
        grammar, stop_tokens = None, job.stop_tokens
        if job.schema is not None or job.choices:
            grammar = Grammar(self._grammar_tokenizer, job)
            stop_tokens = frozenset(grammar.end_tokens)
        decode = self.template.decoder(job.prompt) if self.template else lambda token: ""
        with self._caches.lend(job.prompt) as network:
            cached, left = network.rewind_for(job.prompt), job.max_tokens
            with closing(network.generate(job, grammar)) as tokens:
                for token in tokens:
                    self._check_open()
                    if token is None:
                        yield None
                        continue
                    logprobs = [] if job.logprobs is None else [self._logprob(network)]
                    if token in stop_tokens:
                        last = Step((), stop_token=token, cached=cached, logprobs=logprobs)
                        break
                    last = Step((token,), decode(token), cached=cached, logprobs=logprobs)
                    if not (left := left - 1):
                        break
                    yield last
        yield last  # The cache is free by now, for the job that follows from this one.

    def _logprob(self, network: Network) -> Logprob:
        spell = self.template.spell if self.template else self._encoding.decode_bytes
        own, *top = (score(spell([token]), value) for token, value in network.logprobs)
        return score(own.token, own.logprob, top)

    def _check_open(self) -> None:
        if self._closed:
            raise HarmonyError("The model has been closed.")

    @cached_property
    def _grammar_tokenizer(self) -> LLTokenizer:
        if self.template:
            return self.template.grammar_tokenizer(self.vocabulary_size, sorted(self.stop_tokens))
        return harmony_tokenizer(self._encoding, self.vocabulary_size)


def _default_sampling(generation: dict[str, Any]) -> Sampling:
    names = ("temperature", "top_p", "top_k", "min_p", "repetition_penalty")
    try:
        return Sampling.from_dict({name: generation.get(name) for name in names})
    except InputError as error:
        raise ModelError(f"generation_config.json: {error}") from error
