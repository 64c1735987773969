"""`/v1/completions`: with token ids, as vLLM and our worker take it, or with text, as any does."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from contextlib import aclosing

from harmony.inference.backend import Job, Step
from harmony.inference.errors import EngineError
from harmony.inference.sampling import NEUTRAL
from harmony.inference.servers.server import RemoteBackend
from harmony.inference.servers.text import Piece, TextBackend
from harmony.nesting import Json
from harmony.schema.keywords import Schema
from harmony.tokens import END_OF_TEXT, VOCABULARY_SIZE
from harmony.wire.logprobs import from_columns

ROUTE = "/v1/completions"
_NOT_OPENAIS = ("top_k", "repetition_penalty", "min_p")


class TokenCompletions(RemoteBackend):
    vocabulary_size = VOCABULARY_SIZE - 1

    async def generate(self, job: Job) -> AsyncGenerator[Step, None]:
        async with aclosing(self._stream(ROUTE, self._body(job), len(job.prompt))) as events:
            async for event in events:
                for choice in event.get("choices") or ():
                    tokens = choice.get("token_ids") or ()
                    if choice.get("text") and choice.get("token_ids") is None:
                        raise EngineError(
                            f"The server at {self.server.url} sends no token ids. "
                            "vLLM has them from version 0.10.2."
                        )
                    details = (event.get("usage") or {}).get("prompt_tokens_details") or {}
                    logprobs = from_columns(choice.get("logprobs"), job.logprobs, self._encoding)
                    cached = details.get("cached_tokens") or 0
                    step = Step(tokens, "", None, len(tokens), cached, logprobs)
                    step, reason = step.cut_at(job.stop_tokens), choice.get("finish_reason")
                    if reason == "stop" and step.stop_token is None:
                        named = choice.get("stop_reason")
                        step = step._replace(
                            stop_token=named if type(named) is int else END_OF_TEXT
                        )
                    yield step
                    if step.stop_token is not None or reason == "length":
                        return

    def _body(self, job: Job) -> Json:
        body: Json = {
            "model": self.remote_name,
            "prompt": list(job.prompt),
            "max_tokens": job.max_tokens,
            "stream": True,
            "return_token_ids": True,
            "stop_token_ids": sorted(job.stop_tokens),
            **self._settings(job),
        }
        if job.schema is not None:
            shape = {"name": "body", "schema": job.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": shape}
        if job.logprobs is not None:
            body |= {"logprobs": job.logprobs, "return_tokens_as_token_ids": True}
        if job.choices:
            body["structured_outputs"] = {"choice": list(job.choices)}
        return body

    def _settings(self, job: Job) -> Json:
        rare = ("min_p", "frequency_penalty", "presence_penalty")
        return {
            name: value
            for name, value in job.settings._asdict().items()
            if value or name not in rare
        }


class WorkerCompletions(TokenCompletions):
    """Our own worker. Its model's files say how to sample, and it tells what it enforces."""

    server_name = "harmony serve"
    is_exact = False

    def enforces(self, schema: Schema) -> bool:
        return self.is_exact

    def _settings(self, job: Job) -> Json:
        return {k: v for k, v in job.sampling.to_dict().items() if k in (*NEUTRAL, "seed")}


class TextCompletions(TextBackend):
    async def _complete(self, prompt: str, limit: int, job: Job) -> AsyncGenerator[Piece, None]:
        body = {
            "model": self.remote_name,
            "prompt": prompt,
            "max_tokens": limit,
            "stream": True,
            **self.extra_fields,
            **standard_settings(job.sampling.to_dict()),
            **({} if job.logprobs is None else {"logprobs": job.logprobs}),
        }
        async with aclosing(self._stream(ROUTE, body, len(job.prompt))) as events:
            async for event in events:
                for choice in event.get("choices") or ():
                    reason = choice.get("finish_reason")
                    reason = reason and ("length" if reason == "length" else "stop")
                    total = (event.get("usage") or {}).get("completion_tokens") if reason else None
                    logprobs = from_columns(choice.get("logprobs"), job.logprobs, self._encoding)
                    yield Piece(choice.get("text") or "", reason, total, logprobs)

    # Not OpenAI's, so a server may refuse it; without it, many drop the control tokens.
    extra_fields: Json = {"skip_special_tokens": False}  # noqa: RUF012


def standard_settings(given: Json) -> Json:
    """OpenAI's settings, and others only where they change something: a server may refuse them."""
    return {
        name: value
        for name, value in given.items()
        if name in (*NEUTRAL, "seed") and not (name in _NOT_OPENAIS and value == NEUTRAL[name])
    }
