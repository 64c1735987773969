"""The routes that continue a raw prompt, with no loop around it: nothing is checked or repaired.

`/v1/completions` gives text with its token ids, as vLLM does. `/v1/harmony/generate` gives ids.
"""

from __future__ import annotations

import codecs
import secrets
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from itertools import groupby
from typing import Any

from starlette.responses import Response

from harmony.encoding import HarmonyEncoding
from harmony.errors import InputError
from harmony.events import Admitted, Finish, Start, Tokens, Usage
from harmony.inference.backend import CompletionBackend, Job, Step
from harmony.inference.errors import ContentFilterError
from harmony.inference.formats.base import check_binding_schema
from harmony.inference.raw import check_prompt, continue_prompt
from harmony.inference.stops import StopScanner
from harmony.inference.threads import in_thread
from harmony.nesting import Json
from harmony.protocols import fields as f
from harmony.protocols.request import read_sampling
from harmony.result import TurnResult
from harmony.schema.keywords import Schema
from harmony.wire.chat.writer import completion_usage
from harmony.wire.logprobs import to_columns
from harmony.wire.requests.declarations import Declarations
from harmony.wire.requests.node import Node
from harmony.worker.api.errors import dump, json_response
from harmony.worker.api.language import LanguageRoutes, sampling_for_choice
from harmony.worker.api.records import RequestRecord
from harmony.worker.api.streaming import (
    DONE,
    EVENT_STREAM,
    JSON_LINES,
    Stream,
    error_event,
    unnamed_events,
)

_IDS = f.list_of({"type": "integer"})
TOKEN_FIELDS = f.Fields(
    {
        "model": f.MODEL,
        "prompt": _IDS | {"description": "Harmony token ids."},
        **{name: schema for name, schema in f.SAMPLING.items() if name != "reasoning_budget"},
    },
    required=["prompt"],
    neutral={"logit_bias": {}, "logprobs": False, "top_logprobs": 0, "n": 1},
)
FIELDS = f.Fields(
    {
        **TOKEN_FIELDS.schemas,
        "prompt": _IDS | {"type": ["string", "array"]},
        "stop": f.STOP,
        "stop_token_ids": _IDS | {"maxItems": 64},
        "response_format": f.FORMAT,
        "structured_outputs": f.shaped("choice", choice=f.list_of(f.TEXT)),
        "n": f.CHOICES,
        "logprobs": f.TOP_LOGPROBS,
        "stream": f.FLAG,
        "stream_options": f.OBJECT,
    },
    required=["prompt"],
    harmless=f.HARMLESS | {"return_tokens_as_token_ids"},
    neutral={
        "logit_bias": {},
        "top_logprobs": 0,
        "best_of": 1,
        "echo": False,
        "suffix": "",
        "return_token_ids": True,
        "skip_special_tokens": False,
    },
)


async def raw_tokens(language: LanguageRoutes, record: RequestRecord) -> Stream:
    body = record.body
    TOKEN_FIELDS.check(body)
    sampling = read_sampling(body)
    events = continue_prompt(body["prompt"], sampling, language.backend, language.encoding)
    turn = TurnResult()
    record.settings = language.settings_for(sampling)
    record.turns = [turn]

    async def lines() -> AsyncGenerator[bytes, None]:
        async with aclosing(events):
            async for event in events:
                turn.add(event)
                if isinstance(event, Admitted):  # By now the prompt is known to be ids.
                    turn.add(
                        Start(language.backend.model_name, body["prompt"], len(body["prompt"]))
                    )
                elif isinstance(event, Tokens):
                    yield _line({"tokens": event.tokens})
                else:
                    usage = turn.usage._asdict()
                    del usage["reasoning_tokens"]  # Nothing is parsed here.
                    record.is_answered = True
                    yield _line({"finish_reason": event.reason, "usage": usage})

    return Stream(
        lines(),
        JSON_LINES,
        ending=lambda error: _line(error.for_openai()),
        keep_alive=lambda: _line({"tokens": []}),
    )


async def completions(language: LanguageRoutes, record: RequestRecord) -> Response | Stream:
    body = record.body
    FIELDS.check(body)
    backend = language.backend
    if not isinstance(backend, CompletionBackend):
        problem = f"{backend.model_name} takes only messages, so it cannot continue a prompt."
        raise InputError(problem)
    jobs = await _read_jobs(language, backend, body)
    head = {
        "id": f"cmpl-{secrets.token_hex(12)}",
        "object": "text_completion",
        "created": int(time.time()),
        "model": backend.model_name,
    }
    record.settings = language.settings_for(jobs[0].sampling)
    completion = _Completion(backend, language.encoding, record, jobs)
    chunks = backend.schedule(completion.chunks())
    received: list[Json] = []
    if not body.get("stream"):
        async with aclosing(chunks):
            received += [chunk async for chunk in chunks]
        reply = head | _whole_completion(received)
        record.reply = lambda: reply
        return json_response(reply)

    async def events() -> AsyncGenerator[bytes, None]:
        async with aclosing(chunks):
            async for chunk in chunks:
                received.append(chunk)
                record.reply = lambda: head | _whole_completion(received)
                record.is_answered = (
                    "usage" in chunk and chunk["choices"][0]["index"] == len(jobs) - 1
                )
                yield unnamed_events([head | chunk])
        if body.get("stream_options", {}).get("include_usage"):
            yield unnamed_events([head | chunk | {"choices": []}])
        yield DONE

    return Stream(
        events(),
        EVENT_STREAM,
        ending=error_event,
        keep_alive=lambda: unnamed_events([head | {"choices": [_choice(0)]}]),
    )


async def _read_jobs(language: LanguageRoutes, backend: CompletionBackend, body: Json) -> list[Job]:
    """One for each of the `n` choices."""
    prompt = await _read_prompt(language, backend, body["prompt"])
    stop_tokens = body.get("stop_token_ids", ())
    if not all(type(token) is int for token in stop_tokens):
        raise InputError("stop_token_ids must hold token ids.", field="stop_token_ids")
    if "logprobs" in body and not backend.capabilities.gives_logprobs:
        raise f.unsupported("logprobs", " on this model")

    choices = Node(body).get("structured_outputs").get("choice").items()
    options: Json = {
        "schema": await _read_schema(backend, body),
        "choices": [text.text() for text in choices],
        "stop_tokens": backend.capabilities.stop_tokens.union(stop_tokens),
        "logprobs": int(body["logprobs"]) if "logprobs" in body else None,
    }
    sampling = read_sampling(body).over(backend.defaults.sampling)
    return [
        backend.job(prompt, sampling_for_choice(sampling, choice), **options)
        for choice in range(int(body.get("n", 1)))
    ]


async def _read_prompt(
    language: LanguageRoutes, backend: CompletionBackend, prompt: str | list[Any]
) -> list[int]:
    if len(prompt) == 1 and isinstance(prompt[0], str | list):  # A batch of one.
        prompt = prompt[0]
    if isinstance(prompt, str):
        await backend.check_length(prompt, language.encoding)
        first_tokens = backend.template.first_tokens if backend.template else ()
        prompt = [*first_tokens, *await backend.encode(prompt, language.encoding)]
    check_prompt(prompt, backend.capabilities.vocabulary_size)
    backend.check_room(len(prompt))
    return prompt


async def _read_schema(backend: CompletionBackend, body: Json) -> Schema | None:
    declared = Declarations()
    declared.set_format(Node(body).get("response_format"))
    if not declared.developer.response_formats:
        return None
    schema = declared.developer.response_formats[0].json_schema
    await in_thread(check_binding_schema, backend, schema, "The response format")
    return schema


class _Completion:
    """Runs the choices of one request, one after another."""

    def __init__(
        self,
        backend: CompletionBackend,
        encoding: HarmonyEncoding,
        record: RequestRecord,
        jobs: list[Job],
    ) -> None:
        self._backend = backend
        self._encoding = encoding
        self._record = record
        self._jobs = jobs
        self._turn = self._begin_turn()

    async def chunks(self) -> AsyncGenerator[Json, None]:
        """The last chunk of each choice has its finish reason, and the usage so far."""
        for index, job in enumerate(self._jobs):
            if index:
                self._turn = self._begin_turn()
            self._turn.add(Admitted())
            async with aclosing(self._choice_chunks(index, job)) as chunks:
                async for chunk in chunks:
                    yield chunk

    def _begin_turn(self) -> TurnResult:
        """Only Harmony's tokens are kept, since no others could be spelt in the log."""
        prompt = self._jobs[0].prompt
        turn = TurnResult()
        turn.add(
            Start(self._backend.model_name, () if self._backend.template else prompt, len(prompt))
        )
        self._record.turns.append(turn)
        return turn

    async def _choice_chunks(self, index: int, job: Job) -> AsyncGenerator[Json, None]:
        scanner = StopScanner(job.sampling.stop)
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        last = _choice(index) | {"finish_reason": "length"}
        generated = 0
        cached = 0
        try:
            async with aclosing(self._backend.generate(job)) as steps:
                async for step in steps:
                    if step.progress:  # In llama-server's shape.
                        self._turn.add(step.progress)
                        progress = {"processed": step.progress.done, "total": step.progress.total}
                        yield {"choices": [_choice(index)], "prompt_progress": progress}
                        continue
                    if step.cached:
                        cached = min(step.cached, len(job.prompt))
                    generated += step.generated
                    choice = _choice(index) | self._content_of(step, job, decoder)
                    choice["text"] = scanner.feed(choice["text"])
                    if scanner.found or step.stop_token is not None:
                        last = choice | {"finish_reason": "stop"}
                        break
                    yield {"choices": [choice]}
        except ContentFilterError:
            last["finish_reason"] = "content_filter"
        last["text"] += scanner.feed(decoder.decode(b"", final=True)) + scanner.flush()
        usage = Usage(len(job.prompt), generated, cached_tokens=cached)
        self._turn.add(Finish(last["finish_reason"], usage))
        yield {"choices": [last], "usage": completion_usage(self._record.usage or usage)}

    def _content_of(self, step: Step, job: Job, decoder: codecs.IncrementalDecoder) -> Json:
        tokens = list(step.tokens)
        if step.stop_token is not None:
            tokens.append(step.stop_token)
        text = step.text
        if self._backend.template is None:  # The control tokens are what a caller parses.
            text = decoder.decode(self._encoding.decode_bytes(tokens))
            self._turn.add(Tokens(len(self._turn.tokens), tokens, are_sampled=True))
        else:
            self._turn.stopwatch.count(len(tokens))
        logprobs = None if job.logprobs is None else to_columns(step.logprobs)
        return {"text": text, "token_ids": tokens, "logprobs": logprobs}


def _choice(index: int) -> Json:
    """One that says nothing."""
    return {"index": index, "text": "", "token_ids": [], "logprobs": None, "finish_reason": None}


def _whole_completion(received: list[Json]) -> Json:
    pieces = (chunk["choices"][0] for chunk in received)
    choices = [_joined(list(group)) for _, group in groupby(pieces, lambda piece: piece["index"])]
    return {"choices": choices, "usage": received[-1].get("usage")}


def _joined(pieces: list[Json]) -> Json:
    """One choice, from the pieces in which it would have been streamed."""
    logprobs: Json = {}
    for piece in pieces:
        for column, values in (piece["logprobs"] or {}).items():
            logprobs.setdefault(column, []).extend(values)
    return pieces[-1] | {
        "text": "".join(piece["text"] for piece in pieces),
        "token_ids": [token for piece in pieces for token in piece["token_ids"]],
        "logprobs": logprobs or None,
    }


def _line(record: Json) -> bytes:
    return dump(record).encode() + b"\n"
