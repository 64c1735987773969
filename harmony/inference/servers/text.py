"""Harmony over a server that takes and gives only text."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from harmony.events import Logprob
from harmony.inference.backend import Job, Step
from harmony.inference.servers.remote import RemoteCompletions
from harmony.inference.threads import in_thread
from harmony.tokens import END_OF_TEXT, FIRST_SPECIAL
from harmony.wire.raw_text import SpeltTokenReader

# Servers refuse a request for more tokens than they allow at once, so a reply comes in instalments.
MAX_INSTALMENT = 4096

# Wider than our own control tokens: the server's tokenizer may know others.
_LIKE_A_CONTROL_TOKEN = re.compile(r"<\|(?=\w{1,20}\|>)")
_ZERO_WIDTH_SPACE = "\u200b"


class TextPiece(NamedTuple):
    text: str
    # On the last piece, in the server's own word.
    finish_reason: str | None = None
    # How many tokens the server has written for this request, where it says.
    total: int | None = None
    logprobs: Sequence[Logprob] = ()


class TextBackend(RemoteCompletions):
    capabilities = replace(RemoteCompletions.capabilities, takes="text")

    @abstractmethod
    def _complete(self, prompt: str, limit: int, job: Job) -> AsyncGenerator[TextPiece, None]:
        """One request to the server, for up to `limit` tokens."""

    def _instalment(self, used: int, wanted: int) -> int:
        """How many tokens to ask for, when the context already holds `used`."""
        return min(wanted, MAX_INSTALMENT)

    async def generate(self, job: Job) -> AsyncGenerator[Step, None]:
        prompt, _ = await in_thread(self._spell, job.prompt)
        texts = [prompt]
        reader = SpeltTokenReader(self._encoding)
        left = job.max_tokens
        while left > 0:
            limit = self._instalment(len(job.prompt) + job.max_tokens - left, left)
            written = 0
            async with aclosing(self._complete("".join(texts), limit, job)) as pieces:
                async for piece in pieces:
                    texts.append(piece.text)
                    step = _step_of(piece, reader, written)
                    written += step.generated
                    step = step.cut_at(job.stop_tokens)
                    yield step
                    if step.stop_token is not None:
                        return
                    if piece.finish_reason:
                        break
            if self._has_stopped(piece.finish_reason):
                yield Step((), stop_token=END_OF_TEXT, generated=0)  # The real one is withheld.
                return
            # A grammar would begin anew, and a server that stopped early has no more room.
            if job.schema is not None or written < 0.9 * limit:
                return
            left -= limit

    def changes_to(self, prompt: Sequence[int]) -> str | None:
        _, count = self._spell(prompt)
        if not count:
            return None
        return (
            f"The conversation's text spells a control token ({count} in all). This server takes "
            "only text, so a zero-width space was put inside each, to keep it text."
        )

    def _spell(self, tokens: Sequence[int]) -> tuple[str, int]:
        """The prompt as text, and how many spellings of control tokens had to be broken."""
        pieces: list[str] = []
        broken = 0
        for is_control, run in groupby(tokens, FIRST_SPECIAL.__le__):
            text = self._encoding.decode(run)
            if not is_control:
                text, count = _LIKE_A_CONTROL_TOKEN.subn(f"<|{_ZERO_WIDTH_SPACE}", text)
                broken += count
            pieces.append(text)
        return "".join(pieces), broken


def _step_of(piece: TextPiece, reader: SpeltTokenReader, written_before: int) -> Step:
    tokens = reader.read(piece.text)
    if piece.finish_reason:
        tokens += reader.flush()
    # Our count of the text's tokens is a guess, which the server's total puts right.
    generated = len(tokens) if piece.total is None else piece.total - written_before
    return Step(tokens, generated=generated, logprobs=piece.logprobs)
