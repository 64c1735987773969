"""SGLang, through its own `/generate` route."""

from __future__ import annotations

import json
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from itertools import zip_longest
from typing import Any

from harmony.events import Logprob
from harmony.inference.backend import Job, Step
from harmony.inference.errors import EngineError
from harmony.inference.servers.server import RemoteBackend
from harmony.nesting import Json
from harmony.tokens import END_OF_TEXT, VOCABULARY_SIZE
from harmony.wire.logprobs import score


class SglangBackend(RemoteBackend):
    server_name = "SGLang"
    vocabulary_size = VOCABULARY_SIZE - 1

    async def generate(self, job: Job) -> AsyncGenerator[Step, None]:
        body = {
            "input_ids": list(job.prompt),
            "sampling_params": self._settings(job),
            "stream": True,
        }
        if job.logprobs is not None:
            body |= {"return_logprob": True, "top_logprobs_num": job.logprobs}
        count = 0
        async with aclosing(self._stream("/generate", body, len(job.prompt))) as events:
            async for event in events:
                with self.server.reading():
                    facts = event["meta_info"]
                    # An event holds all the ids so far or only the new ones, as the server is set.
                    new, count = facts["completion_tokens"] - count, facts["completion_tokens"]
                    tokens = event["output_ids"][-new:] if new else []
                    finish = facts.get("finish_reason") or {}
                if finish.get("type") == "abort":
                    raise EngineError(f"SGLang gave up on the request: {finish.get('message')}")
                step = Step(
                    tokens,
                    "",
                    None,
                    new,
                    facts.get("cached_tokens") or 0,
                    self._logprobs(facts, new),
                )
                step = step.cut_at(job.stop_tokens)
                if finish.get("type") == "stop" and step.stop_token is None:
                    matched = finish.get("matched")
                    step = step._replace(
                        stop_token=matched if type(matched) is int else END_OF_TEXT
                    )
                yield step
                if finish or step.stop_token is not None:
                    return

    def _logprobs(self, facts: Json, new: int) -> list[Logprob]:
        def read(entry: list[Any], top: Any = None) -> Logprob:
            return score(self._encoding.decode_bytes([entry[1]]), entry[0], map(read, top or ()))

        own, tops = (facts.get(f"output_{name}_logprobs") or [] for name in ("token", "top"))
        return [read(*row) for row in zip_longest(own[-new:], tops[-new:])] if new else []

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
