"""The base of every language model: a conversation in, the parser's events out."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any, NamedTuple

from harmony.chat import Conversation
from harmony.encoding import HarmonyEncoding
from harmony.inference.backend import Backend, Capabilities, CompletionBackend, Job, Step
from harmony.inference.generate import generate
from harmony.inference.parser_events import ParserEvents
from harmony.inference.request import Request
from harmony.inference.sampling import Sampling
from harmony.loading import load_harmony_encoding_async
from harmony.parse import StreamEvent


class OpenModel(NamedTuple):
    """What `generate(request, backend)` needs: the backend, and the encoding for the request."""

    backend: Backend
    encoding: HarmonyEncoding


class StreamingModel(ABC):
    """A model that can take a turn, wherever it runs.

    `encoding` renders the prompts. Without one, the default is loaded on first use.
    """

    def __init__(self, encoding: HarmonyEncoding | None = None) -> None:
        self._encoding = encoding

    @abstractmethod
    async def open(self) -> OpenModel:
        """Make the model ready for the loop. For a server, this finds out what kind it is."""

    async def stream(
        self, conversation: Conversation, *, prefill: bool = False, **sampling: Any
    ) -> AsyncGenerator[StreamEvent, None]:
        """Yield the events of the assistant's next turn. Leaving the loop stops the model.

        With `prefill`, the model continues the last message, and the events cover all of it.
        The other arguments are the fields of `Sampling`.
        """
        settings = Sampling.from_dict(sampling)
        backend, encoding = await self.open()
        request = Request(conversation, encoding, settings, prefill)
        adapter = ParserEvents()
        async with aclosing(generate(request, backend)) as events:
            async for event in events:
                if converted := adapter.convert(event):
                    yield converted

    async def _load_encoding(self) -> HarmonyEncoding:
        if self._encoding is None:
            self._encoding = await load_harmony_encoding_async()
        return self._encoding


class LanguageModel(StreamingModel):
    """A model of your own. A subclass gives `generate_tokens`, and we render and repair."""

    @abstractmethod
    def generate_tokens(
        self, prompt: Sequence[int], sampling: Sampling
    ) -> AsyncGenerator[Sequence[int], None]:
        """Yield the reply's token ids in batches, the closing `<|return|>` or `<|call|>` included.

        Closing the generator stops the model. `sampling.stop` is left to the caller.
        """

    async def open(self) -> OpenModel:
        return OpenModel(_SubclassBackend(self), await self._load_encoding())


class _SubclassBackend(CompletionBackend):
    # Nothing is known of the model, so only the format's own limit applies.
    capabilities = Capabilities(context_length=HarmonyEncoding.n_ctx)

    def __init__(self, model: LanguageModel) -> None:
        self._model = model

    async def generate(self, job: Job) -> AsyncGenerator[Step, None]:
        async with aclosing(self._model.generate_tokens(list(job.prompt), job.sampling)) as batches:
            async for tokens in batches:
                step = Step(tokens, generated=len(tokens)).cut_at(job.stop_tokens)
                yield step
                if step.stop_token is not None:
                    return
