"""The base of every language model: a conversation in, the parser's events out."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any

from harmony.chat import Conversation
from harmony.encoding import HarmonyEncoding
from harmony.events import Finish
from harmony.inference.backend import Backend, Job, Step
from harmony.inference.generate import generate
from harmony.inference.parser_events import ParserEvents
from harmony.inference.raw import continue_prompt
from harmony.inference.request import Request
from harmony.inference.sampling import Sampling
from harmony.loading import load_harmony_encoding_async
from harmony.parse import StreamEvent


class LanguageModel(ABC):
    """A subclass gives `generate_tokens`; rendering, parsing and repairs happen here.

    `encoding` renders the prompts. Without one, the default is loaded on first use.
    """

    def __init__(self, encoding: HarmonyEncoding | None = None) -> None:
        self._encoding = encoding

    @abstractmethod
    def generate_tokens(
        self, prompt: Sequence[int], sampling: Sampling
    ) -> AsyncGenerator[Sequence[int], None]:
        """Yield the reply's token ids in batches, the closing `<|return|>` or `<|call|>` included.

        Closing the generator stops the model. `sampling.stop` is left to the caller.
        """

    async def stream(
        self, conversation: Conversation, *, prefill: bool = False, **sampling: Any
    ) -> AsyncGenerator[StreamEvent, None]:
        """Yield the events of the assistant's next turn. Leaving the loop stops the model.

        With `prefill`, the model continues the last message, and the events cover all of it.
        The other arguments are the fields of `Sampling`.
        """
        settings, adapter = Sampling.from_dict(sampling), ParserEvents()
        backend, encoding = await self._open()
        # A subclass may tell its model of tools in a way of its own.
        is_own = isinstance(backend, _OwnTokens)
        request = Request(conversation, encoding, settings, prefill, may_call_anything=is_own)
        async with aclosing(generate(request, backend)) as events:
            async for event in events:
                for converted in adapter.convert([event]):
                    yield converted

    async def _open(self) -> tuple[Backend, HarmonyEncoding]:
        return _OwnTokens(self), await self._load_encoding()

    async def _load_encoding(self) -> HarmonyEncoding:
        self._encoding = self._encoding or await load_harmony_encoding_async()
        return self._encoding


class BackendModel(LanguageModel):
    """A model of ours. A subclass gives `_open`."""

    @abstractmethod
    async def _open(self) -> tuple[Backend, HarmonyEncoding]: ...

    async def generate_tokens(
        self, prompt: Sequence[int], sampling: Sampling
    ) -> AsyncGenerator[Sequence[int], None]:
        async with aclosing(continue_prompt(prompt, sampling, *await self._open())) as items:
            async for item in items:
                if not isinstance(item, Finish):
                    yield item


class _OwnTokens(Backend):
    context_length = HarmonyEncoding.n_ctx

    def __init__(self, model: LanguageModel) -> None:
        self._model = model

    async def generate(self, job: Job) -> AsyncGenerator[Step, None]:
        async with aclosing(self._model.generate_tokens(list(job.prompt), job.sampling)) as batches:
            async for tokens in batches:
                yield (step := Step(tokens, generated=len(tokens)).cut_at(job.stop_tokens))
                if step.stop_token is not None:
                    return
