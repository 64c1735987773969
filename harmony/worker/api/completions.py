"""The routes that continue a raw prompt, with no loop around it: nothing is checked or repaired.

`/v1/completions` gives text with its token ids, as vLLM does. `/v1/harmony/generate` gives ids.
"""

from __future__ import annotations

import asyncio
import codecs
import secrets
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from itertools import groupby
from typing import Any

from starlette.responses import Response

from harmony.errors import InputError
from harmony.events import Finish, Usage
from harmony.inference.backend import CompletionBackend, Job, Step
from harmony.inference.errors import ContentFilterError
from harmony.inference.formats.base import check_binding_schema
from harmony.inference.raw import check_prompt, continue_prompt
from harmony.inference.stops import StopScanner
from harmony.nesting import Json
from harmony.protocols import fields as f
from harmony.protocols.request import read_sampling
from harmony.result import Stopwatch
from harmony.schema.keywords import Schema
from harmony.wire.chat.writer import completion_usage
from harmony.wire.logprobs import to_columns
from harmony.wire.requests.declarations import Declarations
from harmony.wire.requests.node import Node
from harmony.worker.api.errors import dump, json_response
from harmony.worker.api.language import LanguageRoutes, sampling_for_choice
from harmony.worker.api.streaming import DONE, EVENT_STREAM, Stream, error_event, unnamed_events

JSON_LINES = "application/x-ndjson"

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


async def raw_tokens(language: LanguageRoutes, body: Json) -> Stream:
    TOKEN_FIELDS.check(body)
    sampling = read_sampling(body)
    items = continue_prompt(body["prompt"], sampling, language.backend, language.encoding)

    async def lines() -> AsyncGenerator[bytes, None]:
        stopwatch = Stopwatch()
        async with aclosing(items):
            async for item in items:
                if not isinstance(item, Finish):
                    stopwatch.count(len(item))
                    yield _line({"tokens": item})
                    continue
                assert item.usage
                language.metrics.count_turn(item.usage, stopwatch)
                usage = item.usage._asdict()
                del usage["reasoning_tokens"]  # Nothing is parsed here.
                yield _line({"finish_reason": item.reason, "usage": usage})

    return Stream(
        lines(),
        JSON_LINES,
        ending=lambda error: _line(error.for_openai()),
        keep_alive=lambda: _line({"tokens": []}),
    )


async def completions(language: LanguageRoutes, body: Json) -> Response | Stream:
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
    chunks = backend.schedule(_Completion(language, backend).chunks(jobs))
    if not body.get("stream"):
        return json_response(head | await _whole_completion(chunks))

    async def events() -> AsyncGenerator[bytes, None]:
        async with aclosing(chunks):
            async for chunk in chunks:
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
    await asyncio.to_thread(check_binding_schema, backend, schema, "The response format")
    return schema


class _Completion:
    """Runs the choices of one request, one after another."""

    def __init__(self, language: LanguageRoutes, backend: CompletionBackend) -> None:
        self._language = language
        self._backend = backend
        self._stopwatch = Stopwatch()
        self._cached: int | None = None

    async def chunks(self, jobs: list[Job]) -> AsyncGenerator[Json, None]:
        """The last chunk of each choice has its finish reason, and the usage so far."""
        for index, job in enumerate(jobs):
            async with aclosing(self._choice_chunks(index, job)) as chunks:
                async for chunk in chunks:
                    yield chunk
        self._language.metrics.count_turn(self._usage(jobs[0]), self._stopwatch)

    async def _choice_chunks(self, index: int, job: Job) -> AsyncGenerator[Json, None]:
        scanner = StopScanner(job.sampling.stop)
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        last = _choice(index) | {"finish_reason": "length"}
        try:
            async with aclosing(self._backend.generate(job)) as steps:
                async for step in steps:
                    if step.progress:  # In llama-server's shape.
                        progress = {"processed": step.progress.done, "total": step.progress.total}
                        yield {"choices": [_choice(index)], "prompt_progress": progress}
                        continue
                    self._count(step, job)
                    choice = _choice(index) | self._content_of(step, job, decoder)
                    choice["text"] = scanner.feed(choice["text"])
                    if scanner.found or step.stop_token is not None:
                        last = choice | {"finish_reason": "stop"}
                        break
                    yield {"choices": [choice]}
        except ContentFilterError:
            last["finish_reason"] = "content_filter"
        last["text"] += scanner.feed(decoder.decode(b"", final=True)) + scanner.flush()
        yield {"choices": [last], "usage": completion_usage(self._usage(job))}

    def _content_of(self, step: Step, job: Job, decoder: codecs.IncrementalDecoder) -> Json:
        tokens = list(step.tokens)
        if step.stop_token is not None:
            tokens.append(step.stop_token)
        text = step.text
        if self._backend.template is None:  # The control tokens are what a caller parses.
            text = decoder.decode(self._language.encoding.decode_bytes(tokens))
        logprobs = None if job.logprobs is None else to_columns(step.logprobs)
        return {"text": text, "token_ids": tokens, "logprobs": logprobs}

    def _count(self, step: Step, job: Job) -> None:
        self._stopwatch.count(step.generated)
        if self._cached is None:
            self._cached = min(step.cached, len(job.prompt))

    def _usage(self, job: Job) -> Usage:
        return Usage(len(job.prompt), self._stopwatch.tokens, cached_tokens=self._cached or 0)


def _choice(index: int) -> Json:
    """One that says nothing."""
    return {"index": index, "text": "", "token_ids": [], "logprobs": None, "finish_reason": None}


async def _whole_completion(chunks: AsyncGenerator[Json, None]) -> Json:
    async with aclosing(chunks):
        received = [chunk async for chunk in chunks]
    pieces = (chunk["choices"][0] for chunk in received)
    choices = [_joined(list(group)) for _, group in groupby(pieces, lambda piece: piece["index"])]
    return {"choices": choices, "usage": received[-1]["usage"]}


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
