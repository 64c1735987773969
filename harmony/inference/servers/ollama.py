"""Ollama, through `/api/generate` with `raw`, which passes by its template and its parser."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from contextlib import aclosing

from harmony.inference.backend import PENALTY_WINDOW, Job
from harmony.inference.servers.text import TextBackend, TextPiece
from harmony.wire.logprobs import from_entries

SMALLEST_CONTEXT = 8192
# Ollama's tokenizer may count a little more than ours.
_MARGIN = 1.1
_ROOM_FOR_A_REPLY = 2048


class OllamaBackend(TextBackend):
    server_name = "Ollama"
    _num_ctx = SMALLEST_CONTEXT

    def _instalment(self, used: int, wanted: int) -> int:
        """Grow `num_ctx` as far as is needed, since Ollama cuts a prompt that is longer.

        Each new value reloads the model and takes more memory, so it doubles and never shrinks.
        """
        used = int(used * _MARGIN)
        while self._num_ctx < used + min(wanted, _ROOM_FOR_A_REPLY):
            self._num_ctx *= 2
        if self._num_ctx >= self.capabilities.context_limit:
            return wanted
        return min(wanted, self._num_ctx - used)

    async def _complete(self, prompt: str, limit: int, job: Job) -> AsyncGenerator[TextPiece, None]:
        size = min(self._num_ctx, self.capabilities.context_limit)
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
                with self.server.reading():
                    reason = (event.get("done_reason") or "stop") if event.get("done") else None
                    logprobs = from_entries(event.get("logprobs"))
                yield TextPiece(
                    event.get("response") or "", reason, event.get("eval_count"), logprobs
                )


def _options(job: Job) -> dict[str, object]:
    options = job.settings._asdict()
    options["repeat_penalty"] = options.pop("repetition_penalty")
    # A Modelfile's stop strings would end the turn after the reasoning.
    return options | {"repeat_last_n": PENALTY_WINDOW, "seed": options["seed"] % 2**31, "stop": []}
