"""A server's own chat API, and what can be seen of the prompts that it renders."""

from __future__ import annotations

from contextlib import aclosing

from harmony.chat import Conversation
from harmony.defaults import for_model
from harmony.encoding import HarmonyEncoding
from harmony.errors import HarmonyError
from harmony.inference.errors import BadRequestError, EngineError
from harmony.inference.request import with_instructions
from harmony.inference.retries import with_retries
from harmony.inference.servers.chat import ROUTE
from harmony.inference.servers.remote import RemoteBackend
from harmony.nesting import Json
from harmony.openai import from_openai
from harmony.wire.chat.reply import ChatReply, read_chat_reply
from harmony.wire.endings import ending_of
from harmony.wire.streams import merge_chunks

MAX_TOKENS = 600
GREETING: Json = {"messages": [{"role": "user", "content": "Hello!"}]}


def is_busy(error: EngineError) -> bool:
    return error.status in (429, 503)


class ServerUnderTest:
    """Sends requests as any client would, with nothing rendered or repaired. `start` comes first.

    A request is the body of Chat Completions, without the model and the sampling settings.
    """

    def __init__(self, backend: RemoteBackend, encoding: HarmonyEncoding) -> None:
        self.backend = backend
        self.encoding = for_model(encoding)
        self.greeting_reply = ChatReply()
        # Every reply so far.
        self.replies: list[ChatReply] = []
        self.shows_prompt = False
        # False once its counts of tokens are known to be missing or wrong.
        self.has_true_counts = True
        self._settings: Json = {
            "model": backend.remote_name,
            "temperature": 0,
            "max_tokens": MAX_TOKENS,
            "reasoning_effort": "low",
        }

    async def start(self) -> None:
        """Raise `EngineError` if it cannot answer a greeting, and see if it shows its prompt."""
        try:
            self.greeting_reply = await self.ask(GREETING)
        except BadRequestError:
            # To refuse the effort is one fault, and must not fail the other probes.
            del self._settings["reasoning_effort"]
            self.greeting_reply = await self.ask(GREETING)
        self.shows_prompt = await self._can_show_prompt()

    async def ask(self, request: Json) -> ChatReply:
        return self._read(await self._post(ROUTE, request))

    async def ask_for_stream(self, request: Json) -> ChatReply:
        """The reply that the chunks of a stream amount to."""
        body = {**self._settings, **request, "stream": True}

        async def read_stream() -> list[Json]:
            async with aclosing(self.backend.server.stream(ROUTE, body)) as chunks:
                return [chunk async for chunk in chunks]

        return self._read(merge_chunks(await with_retries(read_stream, is_busy)))

    async def prompt_length(self, request: Json) -> int | None:
        """The server's count of the prompt's tokens. None if it gives none that can be believed.

        It is 0 if the reply has usage, but no whole number above zero for the prompt.
        """
        if not self.has_true_counts:
            return None
        # llama-server can fail a reply that is cut in its header, so it is not asked for one.
        if self.backend.server_name == "llama-server" and self.shows_prompt:
            tokenized = await self._post("/tokenize", {"content": await self.prompt(request)})
            with self.backend.server.reading():
                return len(tokenized["tokens"])
        reply = await self.ask({**request, "max_tokens": 1})
        return reply.usage.prompt_tokens if reply.usage else None

    async def prompt(self, request: Json) -> str:
        """The prompt that the server renders. Only for one that `shows_prompt`."""
        request = {**request, "max_tokens": 1}
        with self.backend.server.reading():
            if self.backend.server_name == "llama-server":
                shown = await self._post("/apply-template", request)
                return str(shown["prompt"])
            if self.backend.server_name == "Ollama":
                shown = await self._post(ROUTE, {**request, "_debug_render_only": True})
                return str(shown["_debug_info"]["rendered_template"])
            # vLLM's field, which our worker and some providers have too.
            shown = await self._post(ROUTE, {**request, "return_token_ids": True})
            return self.encoding.decode(shown["prompt_token_ids"])

    async def reaches_prompt(self, text: str, request: Json, without: Json) -> bool | None:
        """Whether the model is given a text that `request` has and the request `without` lacks.

        None if the server shows neither its prompt nor its length.
        """
        if self.shows_prompt:
            return text in await self.prompt(request)
        longer = await self.prompt_length(request)
        shorter = await self.prompt_length(without)
        if not longer or not shorter:
            return None
        return longer - shorter > len(self.encoding.encode(text)) / 2

    def conversation(self, request: Json) -> Conversation:
        """What the server should render, for a request that has no instructions of its own."""
        conversation = from_openai(request)
        default_instructions = self.backend.defaults.instructions  # A worker's --default-prompt.
        if default_instructions:
            return with_instructions(conversation, default_instructions)
        return conversation

    async def _can_show_prompt(self) -> bool:
        try:
            return bool(await self.prompt(GREETING))
        except EngineError as error:
            if error.status is None or is_busy(error):
                raise
            return False
        except HarmonyError:  # Its ids are not of this vocabulary.
            return False

    async def _post(self, route: str, request: Json) -> Json:
        body = {**self._settings, **request}
        return await with_retries(lambda: self.backend.server.call(route, body), is_busy)

    def _read(self, record: Json) -> ChatReply:
        with self.backend.server.reading():
            reply = read_chat_reply(record)
        if not record.get("choices"):
            raise self.backend.server.unknown_kind(200)
        if reply.finish_reason and ending_of(reply.finish_reason) == "error":
            raise self.backend.server.gave_up(reply.finish_reason)
        self.replies.append(reply)
        return reply
