"""What all formats share: the reply so far, and the count of tokens over a turn's runs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

from harmony.chat import Conversation, Message, Role
from harmony.encoding import HarmonyEncoding
from harmony.errors import InputError
from harmony.events import Kind, Logprob, Notice, Usage
from harmony.inference.backend import Backend, Job, Step
from harmony.inference.request import ANY_OBJECT, Request, Tool, text_of
from harmony.inference.sampling import NEUTRAL, Sampling
from harmony.inference.threads import in_thread
from harmony.schema.keywords import Schema
from harmony.tokens import CHANNEL, END, FIRST_SPECIAL, MESSAGE, START
from harmony.wire.requests.history import JSON_CONTENT

MAX_NAME_TOKENS = 48


class Batch(NamedTuple):
    """More of the reply, in Harmony tokens."""

    tokens: Sequence[int]
    # Whether these are the very ids that the model sampled.
    are_exact: bool = False
    logprobs: Sequence[Logprob] = ()


class Constraint(NamedTuple):
    schema: Schema
    # Whether any object will do if the backend cannot enforce the schema.
    is_loose: bool = False


def loose_constraint(tool: Tool) -> Constraint | None:
    is_object = bool(tool.parameters) and "properties" in (tool.parameters or ())
    schema = {**(tool.parameters or {}), **ANY_OBJECT} if is_object else ANY_OBJECT
    return Constraint(schema, is_loose=True) if tool.takes_json else None


def header_for(tool: Tool | None) -> Message:
    """The header of a call to the tool, or of the answer."""
    message = Message.from_role_and_content(Role.ASSISTANT, "")
    if tool is None:
        return message.with_channel("final")
    message.recipient = tool.recipient
    message.content_type = JSON_CONTENT if tool.takes_json else "code" if tool.is_built_in else None
    return message.with_channel("analysis" if tool.is_built_in else "commentary")


class Reply:
    """The reply so far, in Harmony tokens from after the prompt's `<|start|>assistant`."""

    def __init__(self, encoding: HarmonyEncoding, is_native: bool = True) -> None:
        self._encoding = encoding
        # Whether the tokens are the model's own, so that it can be paused after a header.
        self.is_native = is_native
        self.start = encoding.render_conversation_for_completion(Conversation(), Role.ASSISTANT)
        self.tokens: list[int] = []
        self.kept: list[tuple[Kind, Message]] = []
        # The header of the message that is being written.
        self.open: Message | None = None

    @property
    def said(self) -> str:
        return "".join(message.text for kind, message in self.kept if kind == "answer")

    def keep(self, kind: Kind, message: Message) -> None:
        self.kept.append((kind, message))

    def encode(self, text: str) -> list[int]:
        return self._encoding.encode(text, disallowed_special=())

    def header(self, message: Message) -> list[int]:
        """In the order in which the model writes it: the channel, and then the recipient."""
        words = [message.channel, message.recipient and f"to={message.recipient}"]
        tokens = [CHANNEL, *self.encode(" ".join(filter(None, words)))]
        if message.content_type:
            tokens += self._encoding.encode(f" {message.content_type}", allowed_special="all")
        return [*tokens, MESSAGE]

    def rewind(self) -> int:
        """Leave only the kept messages, well formed, and say how many tokens have not changed."""
        wanted: list[int] = []
        for kind, message in self.kept:
            channel = "analysis" if kind == "reasoning" else "commentary"
            wanted += self.header(header_for(None).with_channel(channel))
            wanted += [*self.encode(message.text), END, *self.start]
        # Text can be cut into tokens in several ways. The model's way stands, and stays cached.
        same = replaced = 0
        for theirs, ours in zip(_runs(self.tokens), _runs(wanted), strict=False):
            if self._encoding.decode_bytes(theirs) != self._encoding.decode_bytes(ours):
                break
            same, replaced = same + len(theirs), replaced + len(ours)
        self.tokens[same:] = wanted[replaced:]
        self.open = None
        return same

    def render_prompt(self, conversation: Conversation, prefill: bool) -> list[int]:
        """The prompt up to this reply. A prefilled message becomes the start of the reply."""
        if not prefill:
            return self._encoding.render_conversation_for_completion(conversation, Role.ASSISTANT)
        prompt = self._encoding.render_conversation_for_prefill(conversation)
        at = len(prompt) - 1 - prompt[::-1].index(START) + len(self.start)
        self.tokens, self.open = prompt[at:], conversation.messages[-1]
        return prompt[:at]


def _runs(tokens: Sequence[int]) -> list[list[int]]:
    """Each control token alone, and the text between them in one piece."""
    places = groupby(enumerate(tokens), lambda item: item[0] if item[1] >= FIRST_SPECIAL else None)
    return [[token for _, token in run] for _, run in places]


class Format(ABC):
    """One turn's traffic with a backend."""

    def __init__(self, request: Request, backend: Backend) -> None:
        self.request, self.backend = request, backend
        self.reply = Reply(request.encoding, is_native=backend.format == "harmony")
        self.sampling = request.sampling.over(backend.sampling)
        self.prompt: list[int] = []
        self.prompt_tokens = self.completion_tokens = self.cached_tokens = 0
        # Whether the last run reached a limit.
        self.was_cut = False
        self.notices = [
            Notice("unsupported-setting", f"{name} has no effect on this backend.", is_repair=False)
            for name, value in request.sampling.to_dict().items()
            if name in backend.ignored_settings and value != NEUTRAL.get(name)
        ]

    async def prepare(self) -> None:
        """Render the prompt, and refuse a request that cannot be run."""
        request = self.request
        if request.logprobs is not None and not self.backend.gives_logprobs:
            raise InputError(f"{self.backend.model_name} gives no logprobs here.", field="logprobs")
        for schema in (request.answer_schema, *map(request.strict_schema, request.callable)):
            if schema is not None:
                await in_thread(self.backend.check_schema, schema)
        await self.backend.check_length(text_of(request.conversation), request.encoding)
        self.backend.check_room(await self.count())

    async def count(self) -> int:
        """The prompt's tokens. Where a server renders it, this is our estimate."""
        self.prompt = await self._render()
        self.prompt_tokens = len(self.prompt) + (len(self.reply.tokens) * self.reply.is_native)
        return self.prompt_tokens

    @abstractmethod
    async def _render(self) -> list[int]: ...

    @abstractmethod
    def sample(self, constraint: Constraint | None, pauses: bool) -> AsyncGenerator[Batch, None]:
        """Continue `reply` to the end of the turn or a limit; with `pauses`, to the next header."""

    @abstractmethod
    async def choose(self, tools: Sequence[Tool]) -> str:
        """The name that the model writes when it must call one of these after `reply`."""

    @property
    def is_spent(self) -> bool:
        limit = self.sampling.max_tokens
        return self.was_cut or (limit is not None and self.completion_tokens >= limit)

    def usage(self, reasoning_tokens: int) -> Usage:
        reasoning = min(reasoning_tokens, self.completion_tokens)
        return Usage(self.prompt_tokens, self.completion_tokens, reasoning, self.cached_tokens)

    def _next_sampling(self) -> Sampling:
        """What is left of the token limit, and a seed that draws fresh numbers in each run."""
        limit, seed, spent = self.sampling.max_tokens, self.sampling.seed, self.completion_tokens
        return replace(
            self.sampling,
            max_tokens=limit and limit - spent,
            seed=(seed + spent) % 2**62 if seed is not None and spent else seed,
        )

    async def _run(
        self, context: Sequence[int], constraint: Constraint | None = None, **options: Any
    ) -> AsyncGenerator[Step, None]:
        """One job of the backend."""
        self.was_cut = self.is_spent or len(context) >= self.backend.context_length
        if self.was_cut:
            return
        before = self.completion_tokens
        options["stop_tokens"] = self.backend.stop_tokens.union(options.get("stop_tokens", ()))
        options.setdefault("logprobs", self.request.logprobs)
        job = self.backend.job(
            context, self._next_sampling(), reply_start=self.prompt_tokens, **options
        )
        has_stopped = False
        try:
            async with aclosing(self.backend.generate(_bound(job, constraint))) as steps:
                async for step in steps:
                    if self.completion_tokens == 0:
                        self.cached_tokens = min(step.cached, self.prompt_tokens)
                    self.completion_tokens += step.generated
                    has_stopped = step.stop_token is not None
                    yield step
        except InputError:
            is_loose = constraint and constraint.is_loose and constraint.schema != ANY_OBJECT
            if not is_loose or self.completion_tokens > before:
                raise
            async with aclosing(self._run(context, Constraint(ANY_OBJECT), **options)) as steps:
                async for step in steps:
                    yield step
        else:
            self.was_cut = not has_stopped

    async def _look_ahead(self, context: Sequence[int], limit: int, **options: Any) -> Step:
        """What the model would write next, which does not become part of the reply."""
        tokens: list[int] = []
        text, end = "", self.completion_tokens + limit
        async with aclosing(self._run(context, logprobs=None, **options)) as steps:
            async for step in steps:
                tokens += step.tokens
                text += step.text
                if self.completion_tokens >= end:
                    break
        return Step(tokens, text)


class TranslatedFormat(Format):
    """The model's text is put into Harmony tokens for it, so it cannot be paused at a header."""

    # Those of the model's own tokens, whose text is about to be yielded.
    _logprobs: tuple[Logprob, ...] = ()

    async def sample(
        self, constraint: Constraint | None, pauses: bool
    ) -> AsyncGenerator[Batch, None]:
        async with aclosing(self._translate()) as batches:
            async for tokens in batches:
                logprobs, self._logprobs = self._logprobs, ()
                yield Batch(tokens, logprobs=logprobs)

    @abstractmethod
    def _translate(self) -> AsyncGenerator[Sequence[int], None]: ...


def _bound(job: Job, constraint: Constraint | None) -> Job:
    return replace(job, schema=constraint.schema) if constraint else job
