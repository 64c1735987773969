"""The one interface of every backend."""

from __future__ import annotations

import secrets
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from harmony.encoding import HarmonyEncoding
from harmony.errors import InputError
from harmony.events import Logprob
from harmony.inference.errors import ContextError, EngineError
from harmony.inference.request import Defaults
from harmony.inference.sampling import NEUTRAL, Sampling
from harmony.inference.threads import in_thread
from harmony.schema.keywords import Schema
from harmony.tokens import CALL, END_OF_TEXT, RETURN, VOCABULARY_SIZE

T = TypeVar("T")
Chat = list[dict[str, str]]

HARMONY_STOP_TOKENS = frozenset({RETURN, CALL, END_OF_TEXT})
DEFAULT_CONTEXT_LENGTH = 131_072
# The repetition penalty looks this many tokens back, as llama.cpp's does.
PENALTY_WINDOW = 64
# Below this, dividing by the temperature overflows; the result would be the likeliest token.
_COLDEST = 1e-4
_COUNTING_STEP = 32_768


class Settings(NamedTuple):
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
    def settings(self) -> Settings:
        given = {name: value for name, value in vars(self.sampling).items() if value is not None}
        values = {name: given.get(name, neutral) for name, neutral in NEUTRAL.items()}
        if values["temperature"] < _COLDEST or values["top_p"] < 1e-6:
            values |= {"temperature": 0, "top_p": 1}
        values["top_k"] = min(values["top_k"], VOCABULARY_SIZE - 1)
        return Settings(**values, seed=given.get("seed", secrets.randbits(62)) % 2**62)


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

    def cut_at(self, stop_tokens: frozenset[int]) -> Step:
        """This step up to its first stop token, for a server that does not know them all."""
        for at, token in enumerate(self.tokens):
            if token in stop_tokens:
                generated = max(self.generated - (len(self.tokens) - at - 1), 0)
                step = self._replace(tokens=self.tokens[:at], text="", stop_token=token)
                return step._replace(generated=generated, logprobs=self.logprobs[: at + 1])
        return self


class ChatTemplate(ABC):
    """The tokenizer and chat template of a model that does not speak Harmony."""

    # What goes before the text that `apply` gives.
    first_tokens: Sequence[int] = ()

    async def render(self, chat: Chat, opening: str) -> list[int]:
        """The prompt for the assistant's next turn, and then the `opening` of that turn."""
        # Text that spells a control token is cut by a mark, and the halves are encoded apart.
        mark = secrets.token_hex()
        texts = [opening, *(message["content"] for message in chat)]
        spellings = await self.control_spellings("\n".join(texts))

        def guard(text: str) -> str:
            for spelling in spellings:
                text = text.replace(spelling, spelling[0] + mark + spelling[1:])
            return text

        chat = [{**message, "content": guard(message["content"])} for message in chat]
        try:
            text = await self.apply(chat)
        except InputError:
            if not chat or chat[0]["role"] != "system":
                raise
            # Gemma's template, for one, has no system role.
            text = await self.apply(merge_roles([{**chat[0], "role": "user"}, *chat[1:]]))
        pieces = (text + guard(opening)).split(mark)
        encoded = {piece: await self.encode(piece) for piece in set(pieces)}
        return [*self.first_tokens, *(token for piece in pieces for token in encoded[piece])]

    @abstractmethod
    async def apply(self, chat: Chat) -> str:
        """The text of the prompt. A template that objects is an `InputError`."""

    @abstractmethod
    async def encode(self, text: str) -> list[int]:
        """The ids of the text, where the spelling of a control token is that token."""

    @abstractmethod
    async def control_spellings(self, text: str) -> set[str]:
        """The pieces of the text that `encode` would read as control tokens."""


def merge_roles(chat: Chat) -> Chat:
    """Many templates insist that the roles take turns."""
    groups: list[tuple[str, list[str]]] = []
    for message in chat:
        if not groups or groups[-1][0] != message["role"]:
            groups.append((message["role"], []))
        groups[-1][1].append(message["content"])
    return [{"role": role, "content": "\n\n".join(texts)} for role, texts in groups]


class Backend(ABC):
    """A model, wherever it runs. Its attributes say what it can do."""

    # Where it runs: "mlx", "cpu", "remote" or "browser".
    kind = "remote"
    # What it is sent: "tokens", "text" or "messages".
    takes = "tokens"
    model_name = "gpt-oss"
    context_length = DEFAULT_CONTEXT_LENGTH
    vocabulary_size = VOCABULARY_SIZE
    # None for a model that speaks Harmony.
    template: ChatTemplate | None = None
    stop_tokens = HARMONY_STOP_TOKENS
    # How the model's own files say to sample, and the settings that it cannot apply.
    sampling = Sampling()
    ignored_settings: frozenset[str] = frozenset()
    gives_logprobs = False
    defaults = Defaults()
    # How many jobs it can run at a time, and what makes the turns beyond those wait.
    concurrency = 1
    scheduler: Callable[[Any], Any] | None = None

    @property
    def format(self) -> str:
        return "template" if self.template else "harmony"

    @property
    def speaks_harmony(self) -> bool:
        return self.template is None

    @abstractmethod
    def generate(self, job: Job) -> AsyncGenerator[Step, None]:
        """Closing the generator cancels the job."""

    def enforces(self, schema: Schema) -> bool:
        """Whether what a job writes under this schema is sure to fit it."""
        return False

    def check_schema(self, schema: Schema) -> None:  # noqa: B027
        """Raise `InputError` if it is already known that the schema cannot be enforced."""

    def changes_to(self, prompt: Sequence[int]) -> str | None:
        """How the prompt that the model gets differs from this one, if it does."""
        return None

    async def check_health(self) -> None:  # noqa: B027
        """Raise `EngineError` unless the model can answer."""

    def close(self) -> None:  # noqa: B027
        """Give back the memory and the processes."""

    def schedule(self, turn: AsyncGenerator[T, None]) -> AsyncGenerator[T, None]:
        return self.scheduler(turn) if self.scheduler else turn

    def job(self, prompt: Sequence[int], sampling: Sampling, **options: Any) -> Job:
        room = self.context_length - len(prompt)
        options = {"stop_tokens": self.stop_tokens, "reply_start": len(prompt), **options}
        return Job(tuple(prompt), sampling, min(sampling.max_tokens or room, room), **options)

    async def encode(self, text: str, encoding: HarmonyEncoding) -> list[int]:
        """Raw text in the model's own tokens, control tokens included."""
        if self.template:
            return await self.template.encode(text)
        return await in_thread(lambda: encoding.encode(text, allowed_special="all"))

    async def check_length(self, text: str, encoding: HarmonyEncoding) -> None:
        """Count a huge text only until it is clearly too long: the rest could take a minute."""
        if len(text) > 8 * self.context_length:
            count = 0
            for start in range(0, len(text), _COUNTING_STEP):
                count += len(await self.encode(text[start : start + _COUNTING_STEP], encoding))
                if count > 1.1 * self.context_length:
                    raise self._too_long(f"more than {self.context_length:,}")

    def check_room(self, prompt_tokens: int) -> None:
        if prompt_tokens >= self.context_length:
            raise self._too_long(f"{prompt_tokens:,}")

    def broke_schema(self, fault: str) -> EngineError:
        message = f"{self.model_name} did not keep its answer to the response format: {fault}."
        return EngineError(message, "unusable_reply")

    def _too_long(self, count: str) -> ContextError:
        return ContextError(
            f"The prompt has {count} tokens, and {self.model_name} holds "
            f"{self.context_length:,}, the reply included. Shorten the conversation."
        )
