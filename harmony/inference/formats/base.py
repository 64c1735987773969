"""What all formats share: what a turn asks of them, and the count of tokens over its runs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Sequence
from dataclasses import replace
from typing import NamedTuple

from harmony.calls import Tool
from harmony.chat import Message
from harmony.errors import InputError
from harmony.events import Logprob, Notice, Progress, Usage
from harmony.inference.backend import Backend
from harmony.inference.reply import ReplyEncoder
from harmony.inference.request import ANY_OBJECT, Request, text_of
from harmony.inference.sampling import NEUTRAL, Sampling
from harmony.inference.threads import in_thread
from harmony.schema.checkable import find_unchecked
from harmony.schema.keywords import Schema


class Batch(NamedTuple):
    """More of the reply, in Harmony tokens.

    `<|endoftext|>` closes the open message with whichever stop token its header calls for.
    """

    tokens: Sequence[int]
    # Whether these are the very ids that the model sampled.
    are_exact: bool = False
    logprobs: Sequence[Logprob] = ()

    @property
    def is_aligned(self) -> bool:
        """Tokens that were made again from text may be more or fewer than the model's own."""
        return len(self.logprobs) == len(self.tokens)

    def logprobs_by_token(self) -> list[Sequence[Logprob]]:
        """Logprobs that are not aligned all go with the last token."""
        if self.is_aligned:
            return [[logprob] for logprob in self.logprobs]
        by_token: list[Sequence[Logprob]] = [()] * len(self.tokens)
        if by_token:
            by_token[-1] = self.logprobs
        return by_token


class Constraint(NamedTuple):
    """The schema that a body is held to while it is sampled."""

    schema: Schema
    # Whether any object will do if the backend cannot enforce the schema.
    is_loose: bool = False


class Continuation(NamedTuple):
    """The point of a turn from which the model is to go on."""

    # The reply so far.
    tokens: Sequence[int] = ()
    # That of the open message: one that is prefilled, or that the loop has begun for the model.
    header: Message | None = None
    constraint: Constraint | None = None
    pauses_after_header: bool = False
    # What the reply has said to the user so far.
    answer: str = ""
    # What the model has been told of its slips. For one that takes Harmony, they are in `tokens`.
    hints: Sequence[str] = ()
    is_retry: bool = False


def loose_constraint(tool: Tool) -> Constraint | None:
    """For arguments that are sampled again, although their tool is not strict."""
    if not tool.takes_json:
        return None
    # The schema has not been vetted, as a strict one has, and an engine must not choke on it.
    if not tool.parameters or find_unchecked(tool.parameters):
        return Constraint(ANY_OBJECT, is_loose=True)
    return Constraint(tool.parameters | ANY_OBJECT, is_loose=True)


class Format(ABC):
    """One turn's traffic with a backend."""

    def __init__(self, request: Request, backend: Backend) -> None:
        self.request = request
        self.backend = backend
        self.sampling = request.sampling.over(backend.defaults.sampling)
        self.encoder = ReplyEncoder(request.encoding)
        # In the model's own tokens. Empty if a server renders it.
        self.prompt: list[int] = []
        # The text of the prompt, if its tokens are not Harmony's.
        self.prompt_text: str | None = None
        # The Harmony tokens with which the reply begins.
        self.opening: list[int] = []
        self.prompt_tokens = 0
        self.completion_tokens = 0
        self.cached_tokens = 0
        # Whether the last run reached a limit.
        self.was_cut = False

    async def prepare(self) -> None:
        """Render the prompt, and refuse a request that cannot be run."""
        if self.request.logprobs is not None and not self.backend.capabilities.gives_logprobs:
            raise InputError(f"{self.backend.model_name} gives no logprobs here.", field="logprobs")
        for subject, schema in self._binding_schemas().items():
            await in_thread(check_binding_schema, self.backend, schema, subject)
        await self.backend.check_length(text_of(self.request.conversation), self.request.encoding)
        await self.render()
        self.backend.check_room(self.prompt_tokens)

    @abstractmethod
    async def render(self) -> None:
        """Set `prompt`, `opening` and `prompt_tokens`."""

    @abstractmethod
    def sample(self, continuation: Continuation) -> AsyncGenerator[Batch | Progress, None]:
        """Go on to the end of the turn, to a limit, or to a pause after the next header."""

    @abstractmethod
    async def choose(self, continuation: Continuation, tools: Sequence[Tool]) -> str:
        """The name that the model writes when it must call one of these tools."""

    @property
    def is_out_of_tokens(self) -> bool:
        return self.was_cut or self._has_reached_own_limit

    @property
    def is_context_full(self) -> bool:
        """Whether the last run was cut by the context, and not by the request's `max_tokens`."""
        return self.was_cut and not self._has_reached_own_limit

    def usage(self, reasoning_tokens: int) -> Usage:
        reasoning_tokens = min(reasoning_tokens, self.completion_tokens)
        return Usage(
            self.prompt_tokens, self.completion_tokens, reasoning_tokens, self.cached_tokens
        )

    def warnings(self) -> list[Notice]:
        """How the turn differed from what was asked. Some of that is known only at its end."""
        return [
            Notice("unsupported-setting", f"{name} has no effect on this backend.", is_repair=False)
            for name, value in self.request.sampling.to_dict().items()
            if name in self.backend.capabilities.ignored_settings and value != NEUTRAL.get(name)
        ]

    @property
    def _has_reached_own_limit(self) -> bool:
        limit = self.sampling.max_tokens
        return limit is not None and self.completion_tokens >= limit

    def _binding_schemas(self) -> dict[str, Schema]:
        """The schemas that the client is promised a fit with, by what they belong to."""
        schemas = {"The response format": self.request.answer_schema}
        for tool in self.request.callable_tools:
            schemas[f'The strict tool "{tool.name}"'] = self.request.strict_schema(tool)
        return {subject: schema for subject, schema in schemas.items() if schema is not None}

    def _next_sampling(self) -> Sampling:
        """What is left of the token limit, and a seed that draws fresh numbers in each run."""
        sampling = self.sampling
        spent = self.completion_tokens
        if sampling.max_tokens is not None:
            sampling = replace(sampling, max_tokens=sampling.max_tokens - spent)
        if sampling.seed is not None and spent:
            sampling = replace(sampling, seed=(sampling.seed + spent) % 2**62)
        return sampling


def check_binding_schema(backend: Backend, schema: Schema, subject: str) -> None:
    """Refuse a schema that we could not check a reply against, or that the engine cannot take."""
    reason = find_unchecked(schema)
    if reason:
        raise InputError(f"{subject} has a schema that cannot be checked: {reason}.")
    backend.check_schema(schema)
