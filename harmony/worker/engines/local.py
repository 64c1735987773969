"""Runs a network of this process on a thread of its own."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from typing import Any

from llguidance import LLTokenizer

from harmony.encoding import HarmonyEncoding
from harmony.errors import HarmonyError, InputError
from harmony.events import Logprob, Progress
from harmony.inference import Sampling
from harmony.inference.backend import (
    DEFAULT_CONTEXT_LENGTH,
    HARMONY_STOP_TOKENS,
    Capabilities,
    CompletionBackend,
    Job,
    Step,
)
from harmony.inference.request import Defaults
from harmony.schema.keywords import Schema
from harmony.wire.logprobs import score
from harmony.worker import capacity
from harmony.worker.engines.batcher import Batcher, RunningJob
from harmony.worker.engines.caches import Caches
from harmony.worker.engines.checkpoint import Checkpoint
from harmony.worker.engines.grammar import Grammar, compile_schema, harmony_tokenizer
from harmony.worker.engines.hf_template import HfTemplate, load_template
from harmony.worker.engines.network import Network, SharedPass
from harmony.worker.errors import ModelError

_CLOSED = "The model has been closed."


class LocalBackend(CompletionBackend):
    template: HfTemplate | None

    def __init__(
        self,
        kind: str,
        load: Callable[[Checkpoint], Network],
        checkpoint: Checkpoint,
        encoding: HarmonyEncoding,
    ) -> None:
        self.capabilities = Capabilities(engine=kind, gives_logprobs=True)
        self.model_name = checkpoint.name
        self._encoding = encoding
        # MLX ties its arrays to the thread that made them, so this one does the loading too.
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="engine")
        self._closed = False
        self._is_running = False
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
        vocabulary_size = self._network.vocabulary_size
        context_length = (
            config.get("max_position_embeddings")
            or config.get("n_positions")
            or DEFAULT_CONTEXT_LENGTH
        )
        template = load_template(checkpoint, vocabulary_size)
        if template:
            self.use_template(template)
        ends = checkpoint.generation.get("eos_token_id", config.get("eos_token_id"))
        stop_tokens = frozenset([ends] if isinstance(ends, int) else ends or ())
        stop_tokens |= template.stop_tokens if template else HARMONY_STOP_TOKENS
        self.defaults = Defaults(sampling=_default_sampling(checkpoint.generation))
        # One step reads every weight and shows a fault now, not in the first request.
        network = self._network.copy()
        SharedPass([network.sampler(Job([0], Sampling(temperature=0), 1), None)]).step()
        room = capacity.room_beside_loaded_model()
        context_length = capacity.context_for(room, network.bytes_per_token, context_length)
        self._batcher = Batcher(Caches(self._network, capacity.cache_budget()))
        self.declare(
            vocabulary_size=vocabulary_size,
            context_length=context_length,
            stop_tokens=stop_tokens,
            concurrency=capacity.slots_for(network.bytes_per_token, context_length),
        )

    async def generate(self, job: Job) -> AsyncGenerator[Step, None]:
        self._check_open()
        run = _LocalJob(self, job)
        self._thread.submit(self._add, run)
        try:
            while (step := await run.steps.get()) is not None:
                if isinstance(step, BaseException):
                    raise step
                yield step
        finally:
            run.cancelled.set()

    def _add(self, run: RunningJob) -> None:
        if self._closed:
            run.end(HarmonyError(_CLOSED))
            return
        self._batcher.add(run)
        if not self._is_running:
            self._advance()

    def _advance(self) -> None:
        """Each round goes to the back of the thread's queue, behind the jobs that have come."""
        if self._closed:
            return
        self._batcher.advance()
        self._is_running = bool(self._batcher.runs)
        if self._is_running:
            with suppress(RuntimeError):  # The model was closed meanwhile, or Python is ending.
                self._thread.submit(self._advance)

    def enforces(self, schema: Schema) -> bool:
        return True

    def check_schema(self, schema: Schema) -> None:
        compile_schema(schema)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._thread.submit(self._release)
            self._thread.shutdown(wait=False)

    def _release(self) -> None:
        if batcher := vars(self).pop("_batcher", None):
            batcher.fail(HarmonyError(_CLOSED))
        vars(self).pop("_network", None)

    def _check_open(self) -> None:
        if self._closed:
            raise HarmonyError(_CLOSED)

    @cached_property
    def _grammar_tokenizer(self) -> LLTokenizer:
        size = self.capabilities.vocabulary_size
        if self.template:
            return self.template.grammar_tokenizer(size, sorted(self.capabilities.stop_tokens))
        return harmony_tokenizer(self._encoding, size)


class _LocalJob(RunningJob):
    """Turns a job's tokens into steps, and hands them to the event loop that asked."""

    def __init__(self, backend: LocalBackend, job: Job) -> None:
        super().__init__(job)
        self.steps: asyncio.Queue[Step | BaseException | None] = asyncio.Queue()
        self._loop = asyncio.get_running_loop()
        self._backend = backend
        self._left = job.max_tokens
        self._last: Step | None = None

    def begin(self) -> None:
        job = self.job
        template = self._backend.template
        self._stop_tokens = job.stop_tokens
        if job.schema is not None or job.choices:
            self.grammar = Grammar(self._backend._grammar_tokenizer, job)
            self._stop_tokens = frozenset(self.grammar.end_tokens)
        self._decode = template.decoder(job.prompt) if template else lambda token: ""

    def report(self, read_tokens: int) -> None:
        progress = Progress(read_tokens, len(self.job.prompt))
        self._send(Step((), generated=0, cached=self.cached, progress=progress))

    def take(self, token: int) -> bool:
        logprobs = [] if self.job.logprobs is None else [self._logprob()]
        if token in self._stop_tokens:
            self._last = Step((), stop_token=token, cached=self.cached, logprobs=logprobs)
            return False
        step = Step((token,), self._decode(token), cached=self.cached, logprobs=logprobs)
        self._left -= 1
        if self._left:
            self._send(step)
        else:
            self._last = step
        return bool(self._left)

    def end(self, error: BaseException | None) -> None:
        self._send(error or self._last)
        self._send(None)

    def _logprob(self) -> Logprob:
        template = self._backend.template
        spell = template.spell if template else self._backend._encoding.decode_bytes
        assert self.sampler
        own, *top = (score(spell([token]), value) for token, value in self.sampler.logprobs)
        return score(own.token, own.logprob, top)

    def _send(self, item: Step | BaseException | None) -> None:
        try:
            self._loop.call_soon_threadsafe(self.steps.put_nowait, item)
        except RuntimeError:  # The loop has closed.
            self.cancelled.set()


def _default_sampling(generation: dict[str, Any]) -> Sampling:
    names = ("temperature", "top_p", "top_k", "min_p", "repetition_penalty")
    try:
        return Sampling.from_dict({name: generation.get(name) for name in names})
    except InputError as error:
        raise ModelError(f"generation_config.json: {error}") from error
