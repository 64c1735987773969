"""llama.cpp's `llama-server`, through its own `/completion` route."""

from __future__ import annotations

import asyncio
import json
import re
import sys
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace
from pathlib import PurePath
from typing import Any
from urllib.parse import quote

from harmony.encoding import HarmonyEncoding
from harmony.errors import InputError
from harmony.events import Progress
from harmony.inference.backend import PENALTY_WINDOW, Job, Step
from harmony.inference.errors import EngineError
from harmony.inference.sampling import Sampling
from harmony.inference.servers.llama_grammar import for_llama, is_enforced
from harmony.inference.servers.remote import RemoteCompletions
from harmony.inference.servers.server import ModelServer
from harmony.inference.servers.token_pool import TokenPool
from harmony.inference.template import Chat, ChatTemplate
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
# When its slots together overflow the cache that they share, it fails all of them with this.
_CACHE_FULL = "Context size has been exceeded"
_MAX_OVERFLOWS = 3
# The server may be this many tokens ahead of what we have read.
_RUN_AHEAD = 128
# Enough to show how fast it reads, and so how long a real prompt may take.
_PROBE_TOKENS = 16


class LlamaBackend(RemoteCompletions):
    server_name = "llama-server"

    def __init__(self, server: ModelServer, model_name: str, encoding: HarmonyEncoding) -> None:
        super().__init__(server, model_name, encoding)
        self.model_name = PurePath(model_name).name.removesuffix(".gguf")
        # It does not tell whether its slots share their context, until that overflows.
        self._pool = TokenPool(sys.maxsize)

    def share_context(self) -> None:
        """Admit jobs only as they fit one context together."""
        self._pool.capacity = self.capabilities.context_limit

    async def inspect(self) -> None:
        """Ask the server for its context and its slots, and whether the model speaks Harmony."""
        # In router mode, this question loads the model; only then does the list describe it.
        properties = await self.server.call(f"/props?model={quote(self.remote_name)}")
        models = (await self.server.call("/v1/models"))["data"]
        model = next((entry for entry in models if entry["id"] == self.remote_name), models[0])
        self.declare(
            context_length=properties["default_generation_settings"]["n_ctx"],
            vocabulary_size=model["meta"]["n_vocab"],
            concurrency=properties.get("total_slots", 1),
        )
        if not await self._has_harmony_tokens():
            template = _ServerTemplate(self)
            # The server strips the start-of-text token from its template; encoding adds it.
            start = await self.call("/tokenize", content="", add_special=True)
            template.first_tokens = start["tokens"]
            self.use_template(template)
            self.declare(stop_tokens=frozenset())  # The server knows the model's own.

    async def _has_harmony_tokens(self) -> bool:
        if self.capabilities.vocabulary_size <= CHANNEL:
            return False
        spelt = await self.call("/detokenize", tokens=[CHANNEL])
        return bool(spelt["content"] == SPELLINGS[CHANNEL])

    async def call(self, route: str, **fields: object) -> Json:
        await self._revive()
        return await self.server.call(route, {"model": self.remote_name, **fields})

    def enforces(self, schema: Schema) -> bool:
        return is_enforced(schema)

    def probe(self) -> AsyncGenerator[Any, None]:
        prompt = [0 if self.template else START] * _PROBE_TOKENS
        return self.generate(Job(prompt, Sampling(temperature=0), max_tokens=1))

    async def generate(self, job: Job) -> AsyncGenerator[Step, None]:
        """A request may end early, for want of room or at broken UTF-8. The next one carries on."""
        overflows = 0
        prompt_length = len(job.prompt)
        while job.max_tokens > 0:
            tokens: list[int] = []
            count = 0
            try:
                async with aclosing(self._run_in_pool(job)) as steps:
                    async for step in steps:
                        step = step.cut_at(job.stop_tokens)
                        if len(job.prompt) > prompt_length:  # It found only its own work cached.
                            step = step._replace(cached=0)
                        yield step
                        if step.stop_token is not None:
                            return
                        tokens += step.tokens
                        count += step.generated
            except EngineError as error:
                overflows += 1
                can_go_on = overflows <= _MAX_OVERFLOWS and not (count and _has_grammar(job))
                if _CACHE_FULL not in str(error) or not can_go_on:
                    raise
                self.share_context()
                await asyncio.sleep(overflows / 2)  # It frees a cancelled job's room within 1 s.
            else:
                if _has_grammar(job) or count == 0:
                    return
            job = replace(
                job,
                prompt=[*job.prompt, *tokens],
                max_tokens=job.max_tokens - count,
                sampling=replace(job.sampling, seed=job.settings.seed + count),
            )

    async def _run_in_pool(self, job: Job) -> AsyncGenerator[Step, None]:
        """One request, once there is room. It ends early if its reply outgrows the room.

        Most replies are far shorter than their limit, so room is claimed a share at a time.
        """
        capabilities = self.capabilities
        share = max(capabilities.context_limit // (2 * capabilities.concurrency), 2 * _RUN_AHEAD)
        length = len(job.prompt)
        longest = min(length + job.max_tokens, self._pool.capacity)
        async with (
            self._pool.claim(min(length + share, longest)) as claim,
            aclosing(self._run(job)) as steps,
        ):
            async for step in steps:
                yield step
                length += step.generated
                if claim.tokens < min(length + _RUN_AHEAD, longest):
                    fits = self._pool.grow(claim, min(length + share, longest))
                    # A grammar cannot be taken up in its middle, so there the others give way.
                    if not fits and not _has_grammar(job):
                        return

    async def _run(self, job: Job) -> AsyncGenerator[Step, None]:
        """One request. If the server gives up on broken UTF-8, its error has the text's rest."""
        await self._revive()
        texts: list[str] = []
        cached = 0
        try:
            async with aclosing(self._read_steps(job)) as steps:
                async for step in steps:
                    texts.append(step.text)
                    cached = step.cached
                    yield step
        except EngineError as error:
            broken = _BROKEN_TEXT.search(str(error))
            if not broken:
                raise
            text = broken[1].removeprefix("".join(texts))
            controls = [token for spelling, token in _CONTROLS.items() if text.endswith(spelling)]
            tokens = await self._recover_ids(text, controls)
            yield Step(tokens, text, cached=cached, are_exact=False)

    async def _read_steps(self, job: Job) -> AsyncGenerator[Step, None]:
        written = 0
        cached = 0
        # A token with no text may be the one that ends the job, which only the next event tells.
        held: Step | None = None
        events = self._stream("/completion", self._request(job), len(job.prompt))
        async with aclosing(events):
            async for event in events:
                if progress := event.get("prompt_progress"):
                    cached = progress["cache"]
                    if progress["processed"] > cached:
                        read_tokens = progress["processed"] - cached
                        self.server.note_speed(read_tokens, progress["time_ms"] / 1000)
                    read = Progress(progress["processed"], progress["total"])
                    yield Step((), generated=0, cached=cached, progress=read)
                    continue
                generated = event["tokens_predicted"] - written
                written += generated
                cached = event.get("timings", {}).get("cache_n", cached)
                if event["stop"] and event["stop_type"] == "eos":
                    yield _as_last(held or Step((), generated=generated, cached=cached))
                    return

                if held:
                    yield held
                    held = None
                step = await self._step_of(event, job, generated, cached)
                if step.tokens and not step.text:
                    held = step
                else:
                    yield step
                if event["stop"]:
                    return

    async def _step_of(self, event: Json, job: Job, generated: int, cached: int) -> Step:
        tokens = event["tokens"]
        text = event["content"]
        # Ids that end inside a character are left out of the stream; their text is not.
        are_exact = generated == len(tokens)
        if not are_exact:
            tokens = await self._recover_ids(text, tokens)
        logprobs = from_entries(event.get("completion_probabilities"), job.logprobs)
        return Step(tokens, text, None, generated, cached, logprobs, are_exact)

    async def _recover_ids(self, text: str, last: Sequence[int]) -> list[int]:
        """Ids for text that came without its own. A control token at the end of `last` is real."""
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
            "return_progress": True,
            "timings_per_token": True,  # For `cache_n`; we hang up before the last event.
            # Temperature does not change which tokens `top_k` keeps, and is cheaper on those few.
            "samplers": ["penalties", "top_k", "temperature", "top_p", "min_p"],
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


def _has_grammar(job: Job) -> bool:
    return job.schema is not None or bool(job.choices)


def _as_last(step: Step) -> Step:
    """The step with its last token as the stop token."""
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
        read = await self._call("/tokenize", content=text, parse_special=True, with_pieces=True)
        plain = await self._call("/tokenize", content=text, parse_special=False, with_pieces=True)
        ordinary = {token["id"] for token in plain["tokens"]}
        pieces = (token["piece"] for token in read["tokens"] if token["id"] not in ordinary)
        return {piece for piece in pieces if isinstance(piece, str) and len(piece) > 1}
