"""SGLang, through its own `/generate` route."""

from __future__ import annotations

import json
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from harmony.events import Logprob
from harmony.inference.backend import Job, Step
from harmony.inference.errors import EngineError
from harmony.inference.servers.remote import RemoteCompletions
from harmony.nesting import Json
from harmony.tokens import END_OF_TEXT, VOCABULARY_SIZE
from harmony.wire.logprobs import score


class SglangBackend(RemoteCompletions):
    server_name = "SGLang"
    # The model's embedding lacks the last of the tokenizer's ids.
    capabilities = replace(RemoteCompletions.capabilities, vocabulary_size=VOCABULARY_SIZE - 1)

    async def generate(self, job: Job) -> AsyncGenerator[Step, None]:
        body = {
            "input_ids": list(job.prompt),
            "sampling_params": self._settings(job),
            "stream": True,
        }
        if job.logprobs is not None:
            body |= {"return_logprob": True, "top_logprobs_num": job.logprobs}

        written = 0
        async with aclosing(self._stream("/generate", body, len(job.prompt))) as events:
            async for event in events:
                with self.server.reading():
                    step = self._step_of(event, written)
                    finish = event["meta_info"].get("finish_reason") or {}
                if finish.get("type") == "abort":
                    raise EngineError(f"SGLang gave up on the request: {finish.get('message')}")
                written += step.generated
                step = step.cut_at(job.stop_tokens)
                if finish and step.stop_token is None and self._has_stopped(finish.get("type")):
                    matched = finish.get("matched")
                    step = step._replace(
                        stop_token=matched if type(matched) is int else END_OF_TEXT
                    )
                yield step
                if finish or step.stop_token is not None:
                    return

    def _step_of(self, event: Json, written_before: int) -> Step:
        """An event holds all the ids so far or only the new ones, as the server is set."""
        facts = event["meta_info"]
        cached = facts.get("cached_tokens") or 0
        count = facts["completion_tokens"] - written_before
        if not count:
            return Step((), generated=0, cached=cached)
        chosen = (facts.get("output_token_logprobs") or [])[-count:]
        likeliest = (facts.get("output_top_logprobs") or [])[-count:]
        logprobs = [self._logprob(entry, top) for entry, top in zip_longest(chosen, likeliest)]
        return Step(event["output_ids"][-count:], generated=count, cached=cached, logprobs=logprobs)

    def _logprob(self, entry: list[Any], top: list[Any] | None = None) -> Logprob:
        logprob, token = entry[:2]
        return score(self._encoding.decode_bytes([token]), logprob, map(self._logprob, top or ()))

    def _settings(self, job: Job) -> Json:
        settings = job.settings._asdict()
        settings |= {
            # It refuses a limit that its KV cache could not hold, as the context may be.
            "max_new_tokens": job.sampling.max_tokens and job.max_tokens,
            "top_k": settings["top_k"] or -1,
            "stop_token_ids": sorted(job.stop_tokens),
        }
        del settings["seed"]
        if job.sampling.seed is not None:
            settings["sampling_seed"] = job.settings.seed
        if job.schema is not None:
            settings["json_schema"] = json.dumps(job.schema)
        if job.choices:
            settings["regex"] = "|".join(
                re.escape(text).replace("\\ ", " ") for text in job.choices
            )
        return settings
