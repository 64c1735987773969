"""`/v1/completions`: with token ids, as vLLM and our worker take it, or with text, as any does."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

from harmony.events import Progress
from harmony.inference.backend import Job, Step
from harmony.inference.errors import EngineError
from harmony.inference.sampling import NEUTRAL
from harmony.inference.servers.remote import RemoteCompletions, openai_settings
from harmony.inference.servers.text import TextBackend, TextPiece
from harmony.nesting import Json
from harmony.schema.keywords import Schema
from harmony.tokens import END_OF_TEXT, VOCABULARY_SIZE
from harmony.wire.chat.reply import read_usage
from harmony.wire.logprobs import from_columns

ROUTE = "/v1/completions"
WORKER_NAME = "harmony serve"


class TokenCompletions(RemoteCompletions):
    # The model's embedding lacks the last of the tokenizer's ids.
    capabilities = replace(RemoteCompletions.capabilities, vocabulary_size=VOCABULARY_SIZE - 1)

    async def generate(self, job: Job) -> AsyncGenerator[Step, None]:
        async with aclosing(self._stream(ROUTE, self._body(job), len(job.prompt))) as records:
            async for record in records:
                with self.server.reading():
                    choice = (record.get("choices") or [{}])[0]
                    step = self._step_of(record, choice, job)
                if step.tokens or step.stop_token is not None or step.progress or step.cached:
                    yield step
                if step.stop_token is not None:
                    return
                if choice.get("finish_reason"):
                    if self._has_stopped(choice["finish_reason"]):
                        yield Step((), stop_token=_withheld_stop_token(choice), generated=0)
                    return

    def _step_of(self, record: Json, choice: Json, job: Job) -> Step:
        if choice.get("text") and choice.get("token_ids") is None:
            raise EngineError(
                f"The server at {self.server.url} sends no token ids. "
                "vLLM has them from version 0.10.2."
            )
        tokens = choice.get("token_ids") or ()
        usage = read_usage(record.get("usage"))
        progress = record.get("prompt_progress")
        step = Step(
            tokens,
            generated=len(tokens),
            cached=usage.cached_tokens if usage else 0,
            logprobs=from_columns(choice.get("logprobs"), job.logprobs, self._encoding),
            progress=Progress(progress["processed"], progress["total"]) if progress else None,
        )
        return step.cut_at(job.stop_tokens)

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
        """All are sent, or vLLM would take the model's defaults; the rare ones only if in use."""
        settings = job.settings._asdict()
        for name in ("min_p", "frequency_penalty", "presence_penalty"):
            if not settings[name]:
                del settings[name]
        return settings


class WorkerCompletions(TokenCompletions):
    """Our own worker. Its model's files say how to sample, and it tells what it enforces."""

    server_name = WORKER_NAME
    enforces_every_schema = False

    def enforces(self, schema: Schema) -> bool:
        return self.enforces_every_schema

    def _settings(self, job: Job) -> Json:
        given = job.sampling.to_dict()
        return {name: value for name, value in given.items() if name in NEUTRAL or name == "seed"}


class TextCompletions(TextBackend):
    # `skip_special_tokens` is not OpenAI's, so a server may refuse it. Without it, many drop the
    # control tokens.
    asks_for_control_tokens = True

    async def _complete(self, prompt: str, limit: int, job: Job) -> AsyncGenerator[TextPiece, None]:
        body = {
            "model": self.remote_name,
            "prompt": prompt,
            "max_tokens": limit,
            "stream": True,
            **openai_settings(job.sampling),
        }
        if self.asks_for_control_tokens:
            body["skip_special_tokens"] = False
        if job.logprobs is not None:
            body["logprobs"] = job.logprobs

        async with aclosing(self._stream(ROUTE, body, len(job.prompt))) as records:
            async for record in records:
                with self.server.reading():
                    choice = (record.get("choices") or [{}])[0]
                    reason = choice.get("finish_reason")
                    usage = read_usage(record.get("usage")) if reason else None
                    logprobs = from_columns(choice.get("logprobs"), job.logprobs, self._encoding)
                total = usage.completion_tokens if usage else None
                yield TextPiece(choice.get("text") or "", reason, total or None, logprobs)


def _withheld_stop_token(choice: Json) -> int:
    """vLLM names the token at which it stopped, unless that is the model's own end of text."""
    named = choice.get("stop_reason")
    return named if type(named) is int else END_OF_TEXT
