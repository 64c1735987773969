"""A server's own chat API, and what can be seen of the prompts that it renders."""

from __future__ import annotations

from contextlib import aclosing, suppress

from harmony.encoding import HarmonyEncoding
from harmony.inference.errors import EngineError
from harmony.inference.servers.remote import RemoteBackend
from harmony.nesting import Json
from harmony.openai import from_openai
from harmony.wire.chat.reply import ChatReply, read_chat_reply
from harmony.wire.streams import merge_chunks

ROUTE = "/v1/chat/completions"
MAX_TOKENS = 600


class Patient:
    def __init__(self, backend: RemoteBackend, encoding: HarmonyEncoding) -> None:
        self.backend, self.encoding = backend, encoding.with_options(schemas="full")
        self.answers: list[ChatReply] = []

    async def ask(self, request: Json) -> ChatReply:
        reply = await self._post(ROUTE, request)
        with self.backend.server.reading():
            self.answers.append(read_chat_reply(reply))
        return self.answers[-1]

    async def stream(self, request: Json) -> ChatReply:
        records = self.backend.server.stream(ROUTE, self._body(request) | {"stream": True})
        async with aclosing(records):
            chunks = [record async for record in records]
        with self.backend.server.reading():
            self.answers.append(read_chat_reply(merge_chunks(chunks)))
        return self.answers[-1]

    async def count(self, request: Json) -> int | None:
        # llama-server can fail a reply that is cut in its header, so it is not asked for one.
        if self.backend.server_name == "llama-server" and (prompt := await self.prompt(request)):
            return len((await self._post("/tokenize", {"content": prompt}))["tokens"])
        usage = (await self.ask(request | {"max_tokens": 1})).usage
        return usage.prompt_tokens if usage else None

    async def prompt(self, request: Json) -> str | None:
        """The prompt that the server renders, where it has a way to show it."""
        name, request = self.backend.server_name, request | {"max_tokens": 1}
        with suppress(EngineError, LookupError, TypeError):
            if name == "llama-server":
                return str((await self._post("/apply-template", request))["prompt"])
            if name == "Ollama":
                shown = await self._post(ROUTE, request | {"_debug_render_only": True})
                return str(shown["_debug_info"]["rendered_template"])
            if name in ("vLLM", "harmony serve"):
                shown = await self._post(ROUTE, request | {"return_token_ids": True})
                return self.encoding.decode(shown["prompt_token_ids"])
        return None

    async def reaches_prompt(self, text: str, request: Json, without: Json) -> bool | None:
        """Whether the text, which `request` has and `without` lacks, is given to the model."""
        if (prompt := await self.prompt(request)) is not None:
            return text in prompt
        more, fewer = await self.count(request), await self.count(without)
        if not more or not fewer:
            return None
        return more - fewer > len(self.encoding.encode(text)) / 2

    def our_count(self, request: Json) -> int:
        return len(self.encoding.render_prompt(from_openai(request)).tokens)

    async def _post(self, route: str, request: Json) -> Json:
        return await self.backend.server.call(route, self._body(request))

    def _body(self, request: Json) -> Json:
        settings = {"temperature": 0, "max_tokens": MAX_TOKENS, "reasoning_effort": "low"}
        return {"model": self.backend.remote_name, **settings, **request}
