"""The two interfaces through which the loop reaches a model: completion, and chat."""

from __future__ import annotations

import secrets
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeVar

from harmony.encoding import HarmonyEncoding
from harmony.events import DEFAULT_MODEL, Logprob, Progress
from harmony.inference.errors import prompt_too_long
from harmony.inference.request import Defaults
from harmony.inference.sampling import NEUTRAL, Sampling
from harmony.inference.template import ChatTemplate
from harmony.inference.threads import in_thread
from harmony.nesting import Json
from harmony.schema.keywords import Schema
from harmony.tokens import CALL, END_OF_TEXT, RETURN, VOCABULARY_SIZE
from harmony.wire.chat.reply import ChatReply

T = TypeVar("T")

HARMONY_STOP_TOKENS = frozenset({RETURN, CALL, END_OF_TEXT})
DEFAULT_CONTEXT_LENGTH = 131_072
# The repetition penalty looks this many tokens back, as llama.cpp's does.
PENALTY_WINDOW = 64
# Below this, dividing by the temperature overflows; the result would be the likeliest token.
_COLDEST = 1e-4
_COUNTING_STEP = 32_768
# Of ordinary text. A longer text is worth counting before it is rendered.
_CHARACTERS_PER_TOKEN_AT_MOST = 8
_SHORTEN = "That includes the reply. Shorten the conversation."


class FullSampling(NamedTuple):
    """A job's sampling, with nothing left open."""

    temperature: float
    top_p: float
    top_k: int
    repetition_penalty: float
    min_p: float
    frequency_penalty: float
    presence_penalty: float
    seed: int


@dataclass(frozen=True)
class Job:
    """One run of a model.

    With a `schema` it should write one JSON value, and with `choices` one of those texts, and then
    stop. A backend that cannot enforce them runs freely: the caller checks the result.
    """

    prompt: Sequence[int]
    sampling: Sampling
    max_tokens: int
    stop_tokens: frozenset[int] = frozenset()
    schema: Schema | None = None
    choices: Sequence[str] = ()
    # Where in the prompt the reply begins: the presence and frequency penalties count from there.
    reply_start: int = 0
    # How many of the likeliest tokens to give with each one's logprob. None asks for no logprobs.
    logprobs: int | None = None

    @cached_property
    def settings(self) -> FullSampling:
        values = NEUTRAL | {"seed": secrets.randbits(62)}
        given = self.sampling.to_dict()
        settings = FullSampling(**{name: given.get(name, value) for name, value in values.items()})
        if settings.temperature < _COLDEST or settings.top_p < 1e-6:
            settings = settings._replace(temperature=0, top_p=1)
        return settings._replace(
            top_k=min(settings.top_k, VOCABULARY_SIZE - 1), seed=settings.seed % 2**62
        )


class Step(NamedTuple):
    """What a model has written since its last step."""

    tokens: Sequence[int]
    # The text of `tokens`, from a backend that has a `template`.
    text: str = ""
    # The token after `tokens` that ended the job. A job that reaches its limit has none.
    stop_token: int | None = None
    # How many tokens the model wrote, the stop token included.
    generated: int = 1
    # How much of the prompt was already in the KV cache.
    cached: int = 0
    # If they were asked for: one for each token that the model wrote, the stop token included.
    logprobs: Sequence[Logprob] = ()
    # False if the ids were made again from the text.
    are_exact: bool = True
    # A step that comes while the prompt is being read has this, and no tokens.
    progress: Progress | None = None

    def cut_at(self, stop_tokens: frozenset[int]) -> Step:
        """This step up to its first stop token, for a server that does not know them all."""
        for index, token in enumerate(self.tokens):
            if token in stop_tokens:
                surplus = len(self.tokens) - index - 1
                return self._replace(
                    tokens=self.tokens[:index],
                    text="",
                    stop_token=token,
                    generated=max(self.generated - surplus, 0),
                    logprobs=self.logprobs[: index + 1],
                )
        return self


class ChatJob(NamedTuple):
    """One request to a server that takes messages."""

    messages: Sequence[Json]
    sampling: Sampling
    # Our estimate of the prompt that the server will render.
    prompt_tokens: int = 0
    # Each with a `name`, a `description`, and perhaps `parameters` and `strict`.
    functions: Sequence[Json] = ()
    must_call: bool = False
    # With a `name`, a `schema`, and perhaps `strict`.
    answer_format: Json | None = None
    reasoning_effort: str | None = None
    continues_last_message: bool = False
    logprobs: int | None = None


@dataclass(frozen=True)
class Capabilities:
    """What a backend can do."""

    # Where it runs: "mlx", "cpu", "remote" or "browser".
    engine: str = "remote"
    takes: Literal["tokens", "text", "messages"] = "tokens"
    # Whether the model was trained on Harmony, whoever renders its prompt.
    speaks_harmony: bool = True
    # None if its server does not tell.
    context_length: int | None = None
    vocabulary_size: int = VOCABULARY_SIZE
    stop_tokens: frozenset[int] = HARMONY_STOP_TOKENS
    gives_logprobs: bool = False
    can_prefill: bool = True
    # The sampling settings that it cannot apply.
    ignored_settings: frozenset[str] = frozenset()
    # How many jobs it can run at a time.
    concurrency: int = 1

    @property
    def takes_harmony(self) -> bool:
        """Whether we render its prompt as Harmony, and so can write part of its reply."""
        return self.speaks_harmony and self.takes != "messages"

    @property
    def context_limit(self) -> int:
        """The most tokens that we would send it. A server may well hold fewer."""
        return self.context_length or DEFAULT_CONTEXT_LENGTH


class Backend:
    """A model, wherever it runs. Each is either a `CompletionBackend` or a `ChatBackend`."""

    model_name = DEFAULT_MODEL
    capabilities = Capabilities()
    defaults = Defaults()
    # Makes turns wait while the backend is busy.
    scheduler: Callable[[Any], Any] | None = None

    def declare(self, **capabilities: Any) -> None:
        """Record what has been found out about the model or its server."""
        self.capabilities = replace(self.capabilities, **capabilities)

    def enforces(self, schema: Schema) -> bool:
        """Whether what is written under this schema is sure to fit it."""
        return False

    def check_schema(self, schema: Schema) -> None:
        """Raise `InputError` if it is already known that the schema cannot be enforced."""

    async def check_health(self) -> None:
        """Raise `EngineError` unless the model can answer."""

    def close(self) -> None:
        """Give back the memory and the processes."""

    def schedule(self, turn: AsyncGenerator[T, None]) -> AsyncGenerator[T, None]:
        """Yield what `turn` yields, once the backend has room for it."""
        return self.scheduler(turn) if self.scheduler else turn

    async def encode(self, text: str, encoding: HarmonyEncoding) -> list[int]:
        """Raw text in the model's own tokens, control tokens included."""
        return await in_thread(lambda: encoding.encode(text, allowed_special="all"))

    async def check_length(self, text: str, encoding: HarmonyEncoding) -> None:
        """Refuse a huge text as soon as it is clearly too long: the rest could take a minute."""
        limit = self.capabilities.context_limit
        if len(text) <= _CHARACTERS_PER_TOKEN_AT_MOST * limit:
            return
        count = 0
        for start in range(0, len(text), _COUNTING_STEP):
            count += len(await self.encode(text[start : start + _COUNTING_STEP], encoding))
            if count > 1.1 * limit:
                raise prompt_too_long(count, limit, f"We stopped counting there. {_SHORTEN}")

    def check_room(self, prompt_tokens: int) -> None:
        """Raise `ContextError` if a prompt leaves no room for a reply."""
        limit = self.capabilities.context_limit
        if prompt_tokens >= limit:
            raise prompt_too_long(prompt_tokens, limit, _SHORTEN)


class CompletionBackend(Backend, ABC):
    """A model that continues a prompt of tokens."""

    # Renders the prompt of a model that does not speak Harmony.
    template: ChatTemplate | None = None

    @abstractmethod
    def generate(self, job: Job) -> AsyncGenerator[Step, None]:
        """Closing the generator cancels the job."""

    def use_template(self, template: ChatTemplate) -> None:
        self.template = template
        self.declare(speaks_harmony=False)

    def job(self, prompt: Sequence[int], sampling: Sampling, **options: Any) -> Job:
        """A job that fits the context. `options` are the other fields of `Job`."""
        room = self.capabilities.context_limit - len(prompt)
        options.setdefault("stop_tokens", self.capabilities.stop_tokens)
        options.setdefault("reply_start", len(prompt))
        return Job(tuple(prompt), sampling, min(sampling.max_tokens or room, room), **options)

    def changes_to(self, prompt: Sequence[int]) -> str | None:
        """How the prompt that the model gets differs from this one, if it does."""
        return None

    async def encode(self, text: str, encoding: HarmonyEncoding) -> list[int]:
        if self.template:
            return await self.template.encode(text)
        return await super().encode(text, encoding)


class ChatBackend(Backend, ABC):
    """A server that takes only messages, and so renders the prompt and reads the output itself."""

    @abstractmethod
    def chat(self, job: ChatJob) -> AsyncGenerator[ChatReply, None]:
        """The reply in pieces. Only the last has the calls, the finish reason and the usage."""
