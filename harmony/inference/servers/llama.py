"""llama.cpp's `llama-server`, through its own `/completion` route."""

from __future__ import annotations

import json
import re
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace
from pathlib import PurePath
from urllib.parse import quote

from harmony.encoding import HarmonyEncoding
from harmony.errors import InputError
from harmony.inference.backend import PENALTY_WINDOW, Chat, ChatTemplate, Job, Step
from harmony.inference.errors import EngineError
from harmony.inference.servers.llama_grammar import for_llama, is_enforced
from harmony.inference.servers.server import RemoteBackend, Server
from harmony.nesting import Json
from harmony.schema.keywords import Schema
from harmony.tokens import (
    CALL,
    CHANNEL,
    CONSTRAIN,
    END,
    END_OF_TEXT,
    MESSAGE,
    RETURN,
    SPELLINGS,
    START,
)
from harmony.wire.logprobs import from_entries

_CONTROLS = {
    SPELLINGS[token]: token
    for token in (START, CHANNEL, CONSTRAIN, MESSAGE, END, RETURN, CALL, END_OF_TEXT)
}
_BROKEN_TEXT = re.compile(r"Failed to parse input at pos \d+: (.*)", re.DOTALL)


class LlamaBackend(RemoteBackend):
    server_name = "llama-server"

    def __init__(self, server: Server, model_name: str, encoding: HarmonyEncoding) -> None:
        super().__init__(server, model_name, encoding)
        self.model_name = PurePath(model_name).name.removesuffix(".gguf")

    async def inspect(self) -> None:
        # In router mode, this question loads the model; only then does the list describe it.
        properties = await self.server.call(f"/props?model={quote(self.remote_name)}")
        models = (await self.server.call("/v1/models"))["data"]
        model = next((entry for entry in models if entry["id"] == self.remote_name), models[0])
        self.context_length = properties["default_generation_settings"]["n_ctx"]
        self.vocabulary_size = model["meta"]["n_vocab"]
        self.concurrency = properties.get("total_slots", 1)
        if self.vocabulary_size <= CHANNEL or (
            (await self.call("/detokenize", tokens=[CHANNEL]))["content"] != SPELLINGS[CHANNEL]
        ):
            self.template, self.stop_tokens = _ServerTemplate(self), frozenset()
            # The server strips the start-of-text token from its template; encoding adds it.
            start = await self.call("/tokenize", content="", add_special=True)
            self.template.first_tokens = start["tokens"]

    async def call(self, route: str, **fields: object) -> Json:
        await self._revive()
        return await self.server.call(route, {"model": self.remote_name, **fields})

    def enforces(self, schema: Schema) -> bool:
        return is_enforced(schema)

    async def generate(self, job: Job) -> AsyncGenerator[Step, None]:
        while job.max_tokens > 0:
            tokens: list[int] = []
            count = 0
            async with aclosing(self._run(job)) as steps:
                async for step in steps:
                    step = step.cut_at(job.stop_tokens)
                    yield step
                    if step.stop_token is not None:
                        return
                    tokens += step.tokens
                    count += step.generated
            # Unless the limit is reached, the server gave up on broken UTF-8: carry on from there.
            if job.schema is not None or job.choices or count == 0:
                return
            job = replace(
                job,
                prompt=[*job.prompt, *tokens],
                max_tokens=job.max_tokens - count,
                sampling=replace(job.sampling, seed=job.settings.seed + 1),
            )

    async def _run(self, job: Job) -> AsyncGenerator[Step, None]:
        await self._revive()
        count = cached = 0
        texts: list[str] = []
        # A token with no text may be the one that ends the job, which only the next event tells.
        held: Step | None = None
        try:
            events = self._stream("/completion", self._request(job), len(job.prompt))
            async with aclosing(events):
                async for event in events:
                    generated = event["tokens_predicted"] - count
                    count += generated
                    cached = event.get("timings", {}).get("cache_n", cached)
                    if event["stop"] and event["stop_type"] == "eos":
                        yield _as_last(held or Step((), generated=generated, cached=cached))
                        return
                    if held:
                        yield held
                    tokens, text = event["tokens"], event["content"]
                    if not (are_exact := generated == len(tokens)):
                        # Ids that end inside a character are left out of the stream; text is not.
                        tokens = await self._recover_ids(text, tokens)
                    texts.append(text)
                    logprobs = from_entries(event.get("completion_probabilities"), job.logprobs)
                    step = Step(tokens, text, None, generated, cached, logprobs, are_exact)
                    held = step if tokens and not text else None
                    if not held:
                        yield step
                    if event["stop"]:
                        return
        except EngineError as error:
            if not (broken := _BROKEN_TEXT.search(str(error))):
                raise
            whole, seen = broken[1], "".join(texts)
            text = whole[len(seen) :] if whole.startswith(seen) else whole
            controls = [id_ for spelling, id_ in _CONTROLS.items() if text.endswith(spelling)]
            yield Step(
                await self._recover_ids(text, controls), text, cached=cached, are_exact=False
            )

    async def _recover_ids(self, text: str, last: Sequence[int]) -> list[int]:
        if self.template:
            return await self.template.encode(text) if text else []
        controls = [token for token in last[-1:] if token in SPELLINGS]
        text = text.removesuffix(SPELLINGS[controls[0]]) if controls else text
        return self._encoding.encode(text, disallowed_special=()) + controls

    def _request(self, job: Job) -> Json:
        settings = job.settings._asdict()
        settings["repeat_penalty"] = settings.pop("repetition_penalty")
        request: Json = {
            **settings,
            "model": self.remote_name,
            "prompt": list(job.prompt),
            "n_predict": job.max_tokens,
            "stream": True,
            "return_tokens": True,
            "cache_prompt": True,
            "timings_per_token": True,  # For `cache_n`; we hang up before the last event.
            "samplers": ["penalties", "temperature", "top_k", "top_p", "min_p"],
            "top_k": settings["top_k"] if settings["temperature"] else 1,
            "repeat_last_n": PENALTY_WINDOW,
            "seed": settings["seed"] % 0xFFFFFFFF,  # That value itself asks for a random seed.
        }
        if not self.template:
            # Spelt out, a control token is not lost after an unfinished character.
            request["preserved_tokens"] = list(_CONTROLS)
        if job.schema is not None:
            request["json_schema"] = for_llama(job.schema)
        if job.logprobs is not None:
            request["n_probs"] = max(job.logprobs, 1)
        if job.choices:
            texts = (json.dumps(choice, ensure_ascii=False) for choice in job.choices)
            request["grammar"] = f"root ::= {' | '.join(texts)}"
        return request

    async def _revive(self) -> None:
        """A server that we started ourselves is started again if it has died."""


def _as_last(step: Step) -> Step:
    return step._replace(tokens=step.tokens[:-1], stop_token=(step.tokens or [RETURN])[-1])


class _ServerTemplate(ChatTemplate):
    def __init__(self, backend: LlamaBackend) -> None:
        self._call = backend.call

    async def apply(self, chat: Chat) -> str:
        try:
            return str((await self._call("/apply-template", messages=chat))["prompt"])
        except EngineError as error:
            if error.status != 500:
                raise
            raise InputError(f"The model's chat template refuses the messages. {error}") from error

    async def encode(self, text: str) -> list[int]:
        return list((await self._call("/tokenize", content=text))["tokens"])

    async def control_spellings(self, text: str) -> set[str]:
        read, plain = [
            await self._call("/tokenize", content=text, parse_special=special, with_pieces=True)
            for special in (True, False)
        ]
        ordinary = {token["id"] for token in plain["tokens"]}
        pieces = (token["piece"] for token in read["tokens"] if token["id"] not in ordinary)
        return {piece for piece in pieces if isinstance(piece, str) and len(piece) > 1}
