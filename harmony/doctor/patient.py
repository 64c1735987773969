"""A server's own chat API, and what can be seen of the prompts that it renders."""

from __future__ import annotations

from contextlib import aclosing, suppress
from typing import NamedTuple

from harmony.encoding import HarmonyEncoding
from harmony.inference.errors import EngineError
from harmony.inference.sampling import Sampling
from harmony.inference.servers.chat import ChatBackend, Delta, read_delta
from harmony.inference.servers.server import RemoteBackend
from harmony.nesting import Json
from harmony.openai import from_openai

ROUTE = "/v1/chat/completions"
MAX_TOKENS = 600


class Answer(NamedTuple):
    reasoning: str
    content: str
    calls: list[Delta]
    finish_reason: str
    prompt_tokens: int | None = None


class Patient:
    def __init__(self, backend: RemoteBackend, encoding: HarmonyEncoding) -> None:
        self.backend, self.encoding = backend, encoding.with_options(schemas="full")
        self.answers: list[Answer] = []

    async def ask(self, request: Json) -> Answer:
        reply = await self._post(ROUTE, request)
        with self.backend.server.reading():
            choice = reply["choices"][0]
            deltas = [
                *read_delta(choice["message"]),
                Delta("end", choice.get("finish_reason") or ""),
            ]
            return self._keep(deltas, (reply.get("usage") or {}).get("prompt_tokens"))

    async def stream(self, request: Json) -> Answer:
        chat = ChatBackend(self.backend.server, self.backend.remote_name, self.encoding)
        settings = Sampling(max_tokens=MAX_TOKENS, temperature=0)
        async with aclosing(chat.chat({"reasoning_effort": "low", **request}, settings)) as deltas:
            return self._keep([delta async for delta in deltas], None)

    async def count(self, request: Json) -> int | None:
        # llama-server can fail a reply that is cut in its header, so it is not asked for one.
        if self.backend.server_name == "llama-server" and (prompt := await self.prompt(request)):
            return len((await self._post("/tokenize", {"content": prompt}))["tokens"])
        return (await self.ask(request | {"max_tokens": 1})).prompt_tokens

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
        settings = {"temperature": 0, "max_tokens": MAX_TOKENS, "reasoning_effort": "low"}
        body = {"model": self.backend.remote_name, **settings, **request}
        return await self.backend.server.call(route, body)

    def _keep(self, deltas: list[Delta], prompt_tokens: int | None) -> Answer:
        calls: dict[int, Delta] = {}
        for delta in (delta for delta in deltas if delta.channel == "call"):
            calls[delta.call] = calls.get(delta.call, Delta("call")).joined(delta)
        reasoning, content, reason = (
            "".join(delta.text for delta in deltas if delta.channel == channel)
            for channel in ("analysis", "final", "end")
        )
        self.answers.append(Answer(reasoning, content, [*calls.values()], reason, prompt_tokens))
        return self.answers[-1]
