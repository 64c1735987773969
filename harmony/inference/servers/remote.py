"""What the backends of all kinds of server share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from harmony.encoding import HarmonyEncoding
from harmony.inference.backend import Backend, Capabilities, CompletionBackend, Job
from harmony.inference.errors import (
    BadRequestError,
    ContentFilterError,
    ContextError,
    EngineError,
    RejectedOutputError,
    prompt_too_long,
)
from harmony.inference.sampling import NEUTRAL, Sampling
from harmony.inference.servers.server import ModelServer
from harmony.nesting import Json
from harmony.tokens import START
from harmony.wire.endings import ending_of

# Settings that OpenAI's API lacks, and so a server may refuse.
_NOT_OPENAIS = ("top_k", "repetition_penalty", "min_p")


class RemoteBackend(Backend, ABC):
    # The program that serves the model, such as "Ollama", if it is known.
    server_name: str | None = None
    # A server batches its jobs, or has a queue of its own.
    capabilities = Capabilities(gives_logprobs=True, concurrency=64)

    def __init__(self, server: ModelServer, model_name: str, encoding: HarmonyEncoding) -> None:
        self.server = server
        self.model_name = model_name
        # The name by which the server knows the model.
        self.remote_name = model_name
        # The model that its latest reply named. A router may answer with another.
        self.answered_as: str | None = None
        # The dialect and schema mode in which the server would render prompts itself.
        self.encoding_options: dict[str, str] = {}
        self._encoding = encoding
        self._is_known_to_work = False

    async def check_health(self) -> None:
        """A server may list its models and yet be unable to run one, so it must write a token."""
        if self._is_known_to_work:
            await self.server.ping()
            return
        async with aclosing(self.probe()) as pieces:
            async for _ in pieces:
                pass

    @abstractmethod
    def probe(self) -> AsyncGenerator[Any, None]:
        """The smallest job that there is."""

    async def _stream(
        self, route: str, body: Json, prompt_tokens: int
    ) -> AsyncGenerator[Json, None]:
        """A reply's records. The caller leaves at the last, so their running out is an error."""
        try:
            async with aclosing(self.server.stream(route, body, prompt_tokens)) as records:
                async for record in records:
                    self._is_known_to_work = True
                    if isinstance(record.get("model"), str):
                        self.answered_as = record["model"]
                    yield record
        except ContextError as error:
            raise self._too_long(error, prompt_tokens) from error
        except (BadRequestError, RejectedOutputError):
            raise
        except EngineError as error:
            # A server that is only busy must not be sent a probe for each health check.
            if error.status != 429:
                self._is_known_to_work = False
            raise
        raise self.server.cut_off()

    def _too_long(self, error: ContextError, prompt_tokens: int) -> ContextError:
        """Learn the context from a server's refusal, and put that in the words that agents know."""
        if error.context_length:
            self.declare(context_length=error.context_length)
        known_length = self.capabilities.context_length
        if not error.context_length and known_length and prompt_tokens < known_length:
            known_length = None  # What the server listed was wrong.
        return prompt_too_long(prompt_tokens, known_length, f"The server said: {error}")

    def _has_stopped(self, finish_reason: object) -> bool:
        """Whether the model ended the reply, and did not reach a limit. A failure is raised."""
        ending = ending_of(finish_reason)
        if ending == "error":
            raise self.server.gave_up(finish_reason)
        if ending == "content_filter":
            raise ContentFilterError
        return ending == "stop"


class RemoteCompletions(RemoteBackend, CompletionBackend, ABC):
    """A server that continues a prompt."""

    def probe(self) -> AsyncGenerator[Any, None]:
        any_token = 0 if self.template else START
        return self.generate(Job([any_token], Sampling(temperature=0), max_tokens=1))


def openai_settings(sampling: Sampling) -> Json:
    """OpenAI's settings, and the others only where they change something."""
    settings: Json = {}
    for name, value in sampling.to_dict().items():
        is_for_the_server = name in NEUTRAL or name == "seed"
        if is_for_the_server and not (name in _NOT_OPENAIS and value == NEUTRAL[name]):
            settings[name] = value
    return settings
