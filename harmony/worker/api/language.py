"""The routes that run a turn: each reads a body, runs the loop, and writes its events."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing
from dataclasses import replace
from functools import partial

from starlette.datastructures import Headers
from starlette.responses import Response

from harmony.defaults import for_model, resolve_date
from harmony.encoding import HarmonyEncoding
from harmony.events import Finish
from harmony.inference.backend import Backend
from harmony.inference.formats import format_for
from harmony.inference.generate import generate
from harmony.inference.request import Request
from harmony.inference.sampled import sampled_replies
from harmony.inference.sampling import Sampling
from harmony.inference.threads import in_thread
from harmony.nesting import Json
from harmony.protocols import anthropic, chat, responses
from harmony.protocols.fields import unsupported
from harmony.protocols.recall import KeptCall, Recall, fingerprint
from harmony.wire.anthropic.writer import MessagesStream
from harmony.wire.chat.writer import ChatStream
from harmony.wire.errors import CONTEXT_EXCEEDED
from harmony.wire.responses.writer import ResponsesStream
from harmony.wire.writer import Writer
from harmony.worker.api.bodies import check_expansion
from harmony.worker.api.errors import BUSY_STATUSES, ApiError, json_response
from harmony.worker.api.records import RequestRecord
from harmony.worker.api.streaming import (
    DONE,
    EVENT_STREAM,
    Stream,
    error_event,
    named_events,
    unnamed_events,
)
from harmony.worker.store import Store, refers_to_store

# What to send for each of a turn's events that says something.
Records = AsyncGenerator[list[Json], None]

# An engine that enforces this schema, which nothing fits, enforces any.
_HARDEST_SCHEMA: Json = {"not": {}}


class LanguageRoutes:
    def __init__(self, backend: Backend, encoding: HarmonyEncoding) -> None:
        self.backend = backend
        self.encoding = encoding
        self.store = Store()

    def describe(self) -> Json:
        """The model's entry in `/v1/models`: all that `harmony.connect` needs to know."""
        backend = self.backend
        capabilities = backend.capabilities
        return {
            "id": backend.model_name,
            "kind": "language",
            "harmony": capabilities.speaks_harmony,
            "engine": capabilities.engine,
            "context_length": capabilities.context_length,
            "takes": capabilities.takes,
            "logprobs": capabilities.gives_logprobs,
            "enforces_schemas": backend.enforces(_HARDEST_SCHEMA),
            "stop_tokens": sorted(capabilities.stop_tokens),
            "default_prompt": backend.defaults.instructions,
            "date": backend.defaults.date,
            "encoding": {"dialect": self.encoding.dialect, "schemas": self.encoding.schemas},
        }

    async def chat(self, record: RequestRecord) -> Response | Stream:
        body = record.body
        request = await self._read(chat.read, body)
        writer = ChatStream(self.backend.model_name, request=body)
        records = self._run(record, request, writer, choices=int(body.get("n", 1)))
        if not body.get("stream"):
            return await _whole_reply(records, writer)
        return Stream(
            _encoded(records, unnamed_events, last=DONE),
            EVENT_STREAM,
            ending=error_event,
            keep_alive=lambda: unnamed_events(writer.keep_alive()),
        )

    async def responses(self, record: RequestRecord) -> Response | Stream:
        body = record.body
        if "previous_response_id" in body:
            body = {"input": []} | body
        responses.FIELDS.check(body)
        history = self.store.whole_input(body)
        if refers_to_store(body):
            await in_thread(check_expansion, history)
            record.whole_input = history
        request = await self._read(responses.read, body | {"input": history})
        writer = ResponsesStream(self.backend.model_name, request=body)

        def store_response() -> None:
            if body.get("store", True):
                self.store.keep_response(writer.result(), history)

        records = self._run(record, request, writer, on_finish=store_response)
        if not body.get("stream"):
            return await _whole_reply(records, writer)
        return Stream(
            _encoded(records, named_events),
            EVENT_STREAM,
            ending=partial(_failed_response, writer),
            keep_alive=lambda: named_events(writer.keep_alive()),
            needs_ending=_needs_failed_response,
        )

    async def messages(self, record: RequestRecord) -> Response | Stream:
        body = record.body
        request = await self._read(anthropic.read, body)
        writer = MessagesStream(self.backend.model_name, request=body)
        records = self._run(record, request, writer)
        if not body.get("stream"):
            return await _whole_reply(records, writer)
        return Stream(
            _encoded(records, named_events),
            EVENT_STREAM,
            ending=lambda error: named_events([error.for_anthropic()]),
            keep_alive=lambda: named_events(writer.keep_alive()),
        )

    async def count_tokens(self, record: RequestRecord) -> Response:
        prompt_format = format_for(await self._read(anthropic.read, record.body), self.backend)
        await prompt_format.render()
        reply = {"input_tokens": prompt_format.prompt_tokens}
        record.reply = lambda: reply
        return json_response(reply)

    def settings_for(self, sampling: Sampling) -> Json:
        """For the log: all that a prompt and its reply depend on, beside the request."""
        backend = self.backend
        encoding = for_model(self.encoding)
        return {
            "model": backend.model_name,
            "harmony": backend.capabilities.speaks_harmony,
            "takes": backend.capabilities.takes,
            "dialect": encoding.dialect,
            "schemas": encoding.schemas,
            "date": resolve_date(backend.defaults.date),
            "default_prompt": backend.defaults.instructions,
            "sampling": sampling.over(backend.defaults.sampling).to_dict(),
        }

    async def _read(
        self, read: Callable[[Json, HarmonyEncoding, Recall], Request], body: Json
    ) -> Request:
        if body.get("return_token_ids") and not self.backend.capabilities.takes_harmony:
            raise unsupported("return_token_ids", " for a model that is not given Harmony")
        call_ids: list[str] = []

        def recall(call_id: str) -> KeptCall | None:
            call_ids.append(call_id)
            return self.store.call(call_id)

        request = await in_thread(read, body, self.encoding, recall)
        for call_id in call_ids:
            self.store.mark_in_use(call_id)
        return request

    async def _run(
        self,
        record: RequestRecord,
        request: Request,
        writer: Writer,
        choices: int = 1,
        on_finish: Callable[[], None] | None = None,
    ) -> Records:
        record.settings = self.settings_for(request.sampling)
        record.turns = writer.turns
        for choice in range(choices):
            turn_request = replace(request, sampling=sampling_for_choice(request.sampling, choice))
            async with aclosing(generate(turn_request, self.backend)) as events:
                async for event in events:
                    records = writer.write(event)
                    # The client may send its next request as soon as it has the last record.
                    if isinstance(event, Finish):
                        record.is_answered = choice == choices - 1
                        self._keep_calls(request, writer)
                        if on_finish:
                            on_finish()
                    if not records:
                        continue
                    if record.is_answered or record.body.get("stream"):
                        record.reply = writer.result
                    yield records

    def _keep_calls(self, request: Request, writer: Writer) -> None:
        if not writer.call_ids:
            return
        conversation = fingerprint(request.conversation)
        for call_id, reply in zip(writer.call_ids, sampled_replies(writer.turn), strict=True):
            self.store.keep_call(call_id, KeptCall(reply, conversation, writer.shown.token_ids))


def sampling_for_choice(sampling: Sampling, choice: int) -> Sampling:
    """Each of the `n` choices needs a seed of its own."""
    if sampling.seed is None or choice == 0:
        return sampling
    return replace(sampling, seed=(sampling.seed + choice * 1_000_003) % 2**62)


async def _whole_reply(records: Records, writer: Writer) -> Response:
    async with aclosing(records):
        async for _ in records:
            pass
    return json_response(writer.result())


async def _encoded(
    records: Records, encode: Callable[[Iterable[Json]], bytes], last: bytes = b""
) -> AsyncGenerator[bytes, None]:
    async with aclosing(records):
        async for batch in records:
            yield encode(batch)
    if last:
        yield last


def _needs_failed_response(error: ApiError, headers: Headers) -> bool:
    """Whether an error that comes before any output must still be told as `response.failed`.

    OpenAI reports an over-long prompt that way, and older releases of Codex know no other. Codex,
    which names itself in `originator`, also gives up on a 429, where other clients wait.
    """
    is_codex = "originator" in headers or "codex" in headers.get("user-agent", "").lower()
    return error.code == CONTEXT_EXCEEDED or (is_codex and error.status in BUSY_STATUSES)


def _failed_response(writer: ResponsesStream, error: ApiError) -> bytes:
    code = error.code
    message = str(error)
    if error.status in BUSY_STATUSES and code != "shutting_down":
        # Codex takes the delay from the first such words, and only under this code.
        code = "rate_limit_exceeded"
        message = f"Please try again in {error.retry_seconds}s. {message}"
    records = [*writer.opening(), writer.error_event(message, code), *writer.fail(message, code)]
    return named_events(records)
