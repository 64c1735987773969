"""A transformers.js model, behind the bridge, as a backend."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from contextlib import aclosing

from harmony.browser.bridge import Bridge, BridgeError
from harmony.encoding import HarmonyEncoding
from harmony.errors import InputError
from harmony.events import Logprob, Progress
from harmony.inference.backend import Capabilities, CompletionBackend, Job, Step
from harmony.inference.template import Chat, ChatTemplate
from harmony.tokens import RETURN
from harmony.wire.logprobs import score


class BridgeBackend(CompletionBackend):
    def __init__(
        self,
        bridge: Bridge,
        name: str,
        context_length: int | None,
        harmony: bool,
        encoding: HarmonyEncoding,
    ) -> None:
        self._bridge = bridge
        self._encoding = encoding
        self.model_name = name
        self.capabilities = Capabilities(
            engine="browser",
            context_length=context_length,
            gives_logprobs=True,
            ignored_settings=frozenset({"min_p", "frequency_penalty", "presence_penalty"}),
        )
        if not harmony:
            self.use_template(_BridgeTemplate(bridge))

    def close(self) -> None:
        self._bridge.close()

    async def generate(self, job: Job) -> AsyncGenerator[Step, None]:
        settings = {**job.sampling.to_dict(), "max_tokens": job.max_tokens}
        task = {"prompt": list(job.prompt), "sampling": settings, "logprobs": job.logprobs}
        if not self.template:
            task["stop_tokens"] = sorted(job.stop_tokens)
        async with aclosing(self._bridge.stream("generate", task)) as replies:
            async for kind, payload in replies:
                if kind == "event" and "read" in payload:
                    yield Step((), generated=0, progress=Progress(payload["read"], len(job.prompt)))
                elif kind == "event":
                    tokens = payload["tokens"]
                    logprobs = list(map(self._logprob, payload["logprobs"]))
                    step = Step(tokens, payload["text"], generated=len(tokens), logprobs=logprobs)
                    yield step if self.template else step.cut_at(job.stop_tokens)
                elif self.template and payload < job.max_tokens:
                    yield Step((), stop_token=RETURN, generated=0)

    def _logprob(self, scores: list[tuple[int | str, float | None]]) -> Logprob:
        """The bridge spells a model's own tokens, and leaves Harmony's to us."""
        spell = self._encoding.decode_bytes
        own, *top = (
            score(token.encode() if isinstance(token, str) else spell([token]), logprob)
            for token, logprob in scores
        )
        return score(own.token, own.logprob, top)


class _BridgeTemplate(ChatTemplate):
    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge

    async def apply(self, chat: Chat) -> str:
        try:
            return str(await self._bridge.call("apply_template", {"messages": chat}))
        except BridgeError as error:
            raise InputError(f"The model's chat template refuses the messages: {error}") from error

    async def encode(self, text: str) -> list[int]:
        return list(await self._bridge.call("encode", {"text": text}))

    async def control_spellings(self, text: str) -> set[str]:
        return {found for found in await self._bridge.call("control_tokens", {}) if found in text}
