"""Ollama, through `/api/generate` with `raw`, which passes by its template and its parser."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from contextlib import aclosing

from harmony.inference.backend import PENALTY_WINDOW, Job
from harmony.inference.servers.text import Piece, TextBackend
from harmony.wire.logprobs import from_entries

SMALLEST_CONTEXT = 8192
# Ollama's tokenizer may count a little more than ours.
_MARGIN = 1.1
_ROOM_FOR_A_REPLY = 2048


class OllamaBackend(TextBackend):
    server_name = "Ollama"
    _num_ctx = SMALLEST_CONTEXT

    def _limit(self, used: int, wanted: int) -> int:
        """Past `num_ctx`, Ollama cuts the prompt. Each new value reloads the model and takes more
        memory, so it doubles when a prompt or its reply needs that, and never shrinks."""
        used = int(used * _MARGIN)
        while self._num_ctx < used + min(wanted, _ROOM_FOR_A_REPLY):
            self._num_ctx *= 2
        return wanted if self._num_ctx >= self.context_length else min(wanted, self._num_ctx - used)

    async def _complete(self, prompt: str, limit: int, job: Job) -> AsyncGenerator[Piece, None]:
        size = min(self._num_ctx, self.context_length)
        body = {
            "model": self.remote_name,
            "prompt": prompt,
            "raw": True,
            "stream": True,
            "truncate": False,
            "shift": False,
            "options": {"num_ctx": size, "num_predict": limit, **_options(job)},
        }
        if job.schema is not None:
            body["format"] = job.schema
        if job.logprobs is not None:
            body |= {"logprobs": True, "top_logprobs": job.logprobs}
        async with aclosing(self._stream("/api/generate", body, len(job.prompt))) as events:
            async for event in events:
                reason = "length" if event.get("done_reason") == "length" else "stop"
                yield Piece(
                    event.get("response") or "",
                    reason if event.get("done") else None,
                    event.get("eval_count"),
                    from_entries(event.get("logprobs")),
                )


def _options(job: Job) -> dict[str, object]:
    options = job.settings._asdict()
    options["repeat_penalty"] = options.pop("repetition_penalty")
    # A Modelfile's stop strings would end the turn after the reasoning.
    return options | {"repeat_last_n": PENALTY_WINDOW, "seed": options["seed"] % 2**31, "stop": []}
