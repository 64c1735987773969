"""The routes that run a turn: each reads a body, runs the loop, and writes its events."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import replace

from starlette.responses import Response

from harmony.defaults import NO_DATE
from harmony.encoding import HarmonyEncoding
from harmony.events import Event, Finish, Notice, Tokens
from harmony.inference.backend import Backend
from harmony.inference.formats import format_for
from harmony.inference.generate import generate
from harmony.inference.raw import continue_prompt
from harmony.inference.request import Request
from harmony.inference.sampling import Sampling
from harmony.inference.stopwatch import Stopwatch
from harmony.nesting import Json
from harmony.protocols import anthropic, chat, responses
from harmony.protocols import fields as f
from harmony.protocols.writer import Writer
from harmony.worker.api.endpoint import DONE, EVENT_STREAM, Stream, error_event, server_events
from harmony.worker.api.errors import ApiError, dump, json_response
from harmony.worker.api.metrics import Metrics
from harmony.worker.store import Store

KEEP_ALIVE_SECONDS = 15

TOKEN_FIELDS = f.Fields(
    {
        "model": f.MODEL,
        "prompt": f.list_of({"type": "integer"}) | {"description": "Harmony token ids."},
        **{name: schema for name, schema in f.SAMPLING.items() if name != "reasoning_budget"},
    },
    required=["prompt"],
    neutral={"logit_bias": {}, "logprobs": False, "top_logprobs": 0, "n": 1},
)


class Language:
    def __init__(self, backend: Backend, encoding: HarmonyEncoding) -> None:
        self.backend = backend
        self.encoding = encoding
        self.store = Store()
        self.metrics = Metrics()

    def describe(self) -> Json:
        """The model's entry in `/v1/models`: all that `harmony.connect` needs to know."""
        backend = self.backend
        return {
            "id": backend.model_name,
            "kind": "language",
            "harmony": backend.speaks_harmony,
            "engine": backend.kind,
            "context_length": backend.context_length,
            "takes": backend.takes,
            "logprobs": backend.gives_logprobs,
            "enforces_schemas": backend.enforces({"not": {}}),
            "stop_tokens": sorted(backend.stop_tokens),
            "default_prompt": backend.defaults.instructions,
            "date": None if backend.defaults.date == NO_DATE else backend.defaults.date,
            "encoding": {"dialect": self.encoding.dialect, "schemas": self.encoding.schemas},
        }

    async def chat(self, body: Json) -> Response | Stream:
        request = await self._read(chat.read, body)
        writer = chat.write(body, self.backend.model_name)
        records = self._run(request, writer, int(body.get("n", 1)))
        if not body.get("stream"):
            return await _whole(records, writer)
        return Stream(_as_events(records, named=False), EVENT_STREAM, error_event)

    async def responses(self, body: Json) -> Response | Stream:
        responses.FIELDS.check({"input": []} | body if "previous_response_id" in body else body)
        history = self.store.whole_input(body)
        request = await self._read(responses.read, body | {"input": history})
        writer = responses.write(body, self.backend.model_name)

        def keep() -> None:
            if body.get("store", True):
                self.store.keep_response(writer.result(), history)

        def fail(error: ApiError) -> bytes:
            return server_events(writer.fail(str(error)), named=True)

        records = self._run(request, writer, on_finish=keep)
        if not body.get("stream"):
            return await _whole(records, writer)
        return Stream(_as_events(records, named=True), EVENT_STREAM, fail)

    async def messages(self, body: Json) -> Response | Stream:
        request = await self._read(anthropic.read, body)
        writer = anthropic.write(body, self.backend.model_name)
        records = self._run(request, writer)
        if not body.get("stream"):
            return await _whole(records, writer)
        return Stream(
            _as_events(records, named=True),
            EVENT_STREAM,
            lambda error: server_events([error.to_dict(for_anthropic=True)], named=True),
        )

    async def count_tokens(self, body: Json) -> Response:
        request = await self._read(anthropic.read, body)
        return json_response({"input_tokens": await format_for(request, self.backend).count()})

    async def raw_tokens(self, body: Json) -> Stream:
        TOKEN_FIELDS.check(body)
        items = continue_prompt(body["prompt"], f.read_sampling(body), self.backend, self.encoding)

        async def lines() -> AsyncGenerator[bytes, None]:
            stopwatch = Stopwatch()
            async with aclosing(items):
                async for item in items:
                    self._count(
                        item if isinstance(item, Finish) else Tokens(0, item, True), stopwatch
                    )
                    if isinstance(item, Finish):
                        usage = item.usage._asdict() if item.usage else {}
                        usage.pop("reasoning_tokens", None)
                        yield _line({"finish_reason": item.reason, "usage": usage})
                    else:
                        yield _line({"tokens": item})

        return Stream(lines(), "application/x-ndjson", lambda error: _line(error.to_dict()))

    async def _read(self, read: Callable[..., Request], body: Json) -> Request:
        if body.get("return_token_ids") and self.backend.format != "harmony":
            raise f.unsupported("return_token_ids", " for a model that is not given Harmony")
        return await asyncio.to_thread(read, body, self.encoding, self.store.call)

    async def _run(
        self,
        request: Request,
        writer: Writer,
        choices: int = 1,
        on_finish: Callable[[], None] | None = None,
    ) -> AsyncGenerator[list[Json], None]:
        last_sent = time.monotonic()
        for choice in range(choices):
            stopwatch = Stopwatch()
            turn = replace(request, sampling=for_choice(request.sampling, choice))
            async with aclosing(generate(turn, self.backend)) as events:
                async for event in events:
                    records = writer.write(event)
                    self._count(event, stopwatch)
                    if isinstance(event, Finish):
                        for call_id, reply in writer.calls().items():
                            self.store.keep_call(call_id, reply)
                        if on_finish:
                            on_finish()
                    if records or time.monotonic() - last_sent > KEEP_ALIVE_SECONDS:
                        last_sent = time.monotonic()
                        yield records or writer.keep_alive()

    def _count(self, event: Event, stopwatch: Stopwatch) -> None:
        if isinstance(event, Tokens) and event.are_sampled:
            stopwatch.count(len(event.tokens))
        elif isinstance(event, Notice) and event.is_repair:
            self.metrics.repairs.labels(event.code).inc()
        elif isinstance(event, Finish) and event.usage:
            self.metrics.count_turn(event.usage, stopwatch)


def for_choice(sampling: Sampling, choice: int) -> Sampling:
    """Each of the `n` choices needs a seed of its own."""
    if sampling.seed is None or not choice:
        return sampling
    return replace(sampling, seed=(sampling.seed + choice * 1_000_003) % 2**62)


async def _whole(records: AsyncGenerator[list[Json], None], writer: Writer) -> Response:
    async with aclosing(records):
        async for _ in records:
            pass
    return json_response(writer.result())


async def _as_events(
    records: AsyncGenerator[list[Json], None], *, named: bool
) -> AsyncGenerator[bytes, None]:
    async with aclosing(records):
        async for batch in records:
            yield server_events(batch, named=named)
    if not named:
        yield DONE


def _line(record: Json) -> bytes:
    return dump(record).encode() + b"\n"
