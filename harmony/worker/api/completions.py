"""`/v1/completions`: a raw prompt in, and raw text out with its token ids, as vLLM gives them."""

from __future__ import annotations

import asyncio
import codecs
import secrets
import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from itertools import groupby

from starlette.responses import Response

from harmony.errors import InputError
from harmony.events import Logprob, Usage
from harmony.inference.backend import Job
from harmony.inference.raw import check_prompt
from harmony.inference.stops import StopScanner
from harmony.inference.stopwatch import Stopwatch
from harmony.nesting import Json
from harmony.protocols import fields as f
from harmony.protocols.chat import chat_usage
from harmony.wire.requests.declarations import Declarations
from harmony.wire.requests.node import Node
from harmony.worker.api.endpoint import DONE, EVENT_STREAM, Stream, error_event, server_events
from harmony.worker.api.errors import json_response
from harmony.worker.api.language import TOKEN_FIELDS, Language, for_choice

_IDS = f.list_of({"type": "integer"})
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


async def completions(language: Language, body: Json) -> Response | Stream:
    FIELDS.check(body)
    jobs = await _read(language, body)
    head = {
        "id": f"cmpl-{secrets.token_hex(12)}",
        "object": "text_completion",
        "created": int(time.time()),
        "model": language.backend.model_name,
    }
    chunks = language.backend.schedule(_chunks(language, jobs, Stopwatch()))
    if not body.get("stream"):
        async with aclosing(chunks):
            parts = [chunk async for chunk in chunks]
        pieces = (part["choices"][0] for part in parts)
        choices = [_joined(list(group)) for _, group in groupby(pieces, lambda c: c["index"])]
        return json_response({**head, "choices": choices, "usage": parts[-1]["usage"]})

    async def events() -> AsyncGenerator[bytes, None]:
        async with aclosing(chunks):
            async for chunk in chunks:
                yield server_events([head | chunk])
        if body.get("stream_options", {}).get("include_usage"):
            yield server_events([head | chunk | {"choices": []}])
        yield DONE

    return Stream(events(), EVENT_STREAM, error_event)


async def _read(language: Language, body: Json) -> list[Job]:
    backend, request, prompt = language.backend, Node(body), body["prompt"]
    if isinstance(prompt, list) and len(prompt) == 1 and isinstance(prompt[0], str | list):
        prompt = prompt[0]
    if isinstance(prompt, str):
        await backend.check_length(prompt, language.encoding)
        first = backend.template.first_tokens if backend.template else ()
        prompt = [*first, *await backend.encode(prompt, language.encoding)]
    check_prompt(prompt, backend.vocabulary_size)
    backend.check_room(len(prompt))
    declared = Declarations()
    declared.set_format(request.get("response_format"))
    schema = next((shape.json_schema for shape in declared.developer.response_formats or ()), None)
    if schema is not None:
        await asyncio.to_thread(backend.check_schema, schema)
    stop_tokens = body.get("stop_token_ids", ())
    if not all(type(token) is int for token in stop_tokens):
        raise InputError("stop_token_ids must hold token ids.", field="stop_token_ids")
    choices = [text.text() for text in request.get("structured_outputs").get("choice").items()]
    sampling = f.read_sampling(body).over(backend.sampling)
    options: Json = {
        "schema": schema,
        "choices": choices,
        "stop_tokens": backend.stop_tokens | {*stop_tokens},
    }
    if "logprobs" in body:
        if not backend.gives_logprobs:
            raise f.unsupported("logprobs", " on this model")
        options["logprobs"] = int(body["logprobs"])
    count = int(body.get("n", 1))
    return [backend.job(prompt, for_choice(sampling, at), **options) for at in range(count)]


async def _chunks(
    language: Language, jobs: list[Job], stopwatch: Stopwatch
) -> AsyncGenerator[Json, None]:
    """The last chunk of each choice has its finish reason, and the usage so far."""
    backend, count, cached = language.backend, 0, None
    for index, job in enumerate(jobs):
        scanner = StopScanner(job.sampling.stop)
        characters = codecs.getincrementaldecoder("utf-8")("replace")
        last = _choice(index, "", [], "length")
        async with aclosing(backend.generate(job)) as steps:
            async for step in steps:
                count += step.generated
                stopwatch.count(step.generated)
                cached = min(step.cached, len(job.prompt)) if cached is None else cached
                tokens = [*step.tokens, *([] if step.stop_token is None else [step.stop_token])]
                text = step.text
                if backend.template is None:  # The control tokens are what a caller parses.
                    text = characters.decode(language.encoding.decode_bytes(tokens))
                choice = _choice(index, scanner.feed(text), tokens)
                if job.logprobs is not None:
                    choice["logprobs"] = _columns(step.logprobs)
                if scanner.found or step.stop_token is not None:
                    last = choice | {"finish_reason": "stop"}
                    break
                yield {"choices": [choice]}
        last["text"] += scanner.feed(characters.decode(b"", final=True)) + scanner.flush()
        counts = Usage(len(job.prompt), count, 0, cached or 0)
        if job is jobs[-1]:
            language.metrics.count_turn(counts, stopwatch)
        usage = chat_usage(counts)
        del usage["completion_tokens_details"]
        yield {"choices": [last], "usage": usage}


def _choice(index: int, text: str, tokens: list[int], finish_reason: str | None = None) -> Json:
    return {
        "index": index,
        "text": text,
        "token_ids": tokens,
        "logprobs": None,
        "finish_reason": finish_reason,
    }


def _columns(logprobs: Sequence[Logprob]) -> Json:
    def name(token: bytes) -> str:
        """As OpenAI writes a token that is part of a character."""
        text = token.decode(errors="replace")
        return text if text.encode() == token else "bytes:" + "".join(f"\\x{b:02x}" for b in token)

    return {
        "tokens": [name(found.token) for found in logprobs],
        "token_logprobs": [found.logprob for found in logprobs],
        "top_logprobs": [{name(o.token): o.logprob for o in found.top} for found in logprobs],
    }


def _joined(pieces: list[Json]) -> Json:
    text = "".join(piece["text"] for piece in pieces)
    columns = [piece["logprobs"] for piece in pieces if piece["logprobs"]]
    logprobs = {key: [v for part in columns for v in part[key]] for key in next(iter(columns), ())}
    tokens = [token for piece in pieces for token in piece["token_ids"]]
    return pieces[-1] | {"text": text, "token_ids": tokens, "logprobs": logprobs or None}
