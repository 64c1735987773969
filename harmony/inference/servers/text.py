"""Harmony over a server that takes and gives only text."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from itertools import groupby
from typing import NamedTuple

from harmony.encoding import HarmonyEncoding
from harmony.events import Logprob
from harmony.inference.backend import Job, Step
from harmony.inference.servers.server import RemoteBackend
from harmony.inference.threads import in_thread
from harmony.tokens import END_OF_TEXT, FIRST_SPECIAL

MAX_INSTALMENT = 4096

# Wider than our own control tokens: the server's tokenizer may know others.
_LIKE_A_CONTROL_TOKEN = re.compile(r"<\|(?=\w{1,20}\|>)")
_UNFINISHED = re.compile(r"<(\|\w{0,20}\|?)?\Z")
_ZERO_WIDTH_SPACE = "\u200b"


class Piece(NamedTuple):
    text: str
    # "stop" or "length", on the last piece.
    finish_reason: str | None = None
    # How many tokens the server has written for this request, where it says.
    total: int | None = None
    logprobs: Sequence[Logprob] = ()


class TextReader:
    """Tokens from text that comes in pieces, with its control tokens spelt out."""

    def __init__(self, encoding: HarmonyEncoding) -> None:
        self._encoding = encoding
        self._pending = ""

    def read(self, piece: str) -> list[int]:
        text = self._pending + piece
        end = found.start() if (found := _UNFINISHED.search(text)) else len(text)
        self._pending = text[end:]
        return self._encoding.encode(text[:end], allowed_special="all")

    def flush(self) -> list[int]:
        rest, self._pending = self._pending, ""
        return self._encoding.encode(rest)


class TextBackend(RemoteBackend):
    takes = "text"

    @abstractmethod
    def _complete(self, prompt: str, limit: int, job: Job) -> AsyncGenerator[Piece, None]: ...

    def _limit(self, used: int, wanted: int) -> int:
        """How many tokens to ask for after `used`. Servers refuse more than they allow at once."""
        return min(wanted, MAX_INSTALMENT)

    async def generate(self, job: Job) -> AsyncGenerator[Step, None]:
        reader, left = TextReader(self._encoding), job.max_tokens
        texts = [(await in_thread(self._spell, job.prompt))[0]]
        while left > 0:
            limit, count = self._limit(len(job.prompt) + job.max_tokens - left, left), 0
            async with aclosing(self._complete("".join(texts), limit, job)) as pieces:
                async for piece in pieces:
                    texts.append(piece.text)
                    tokens = reader.read(piece.text)
                    tokens += reader.flush() if piece.finish_reason else []
                    generated = len(tokens) if piece.total is None else piece.total - count
                    count += generated
                    step = Step(tokens, generated=generated, logprobs=piece.logprobs)
                    step = step.cut_at(job.stop_tokens)
                    if step.stop_token is None and piece.finish_reason == "stop":
                        step = step._replace(stop_token=END_OF_TEXT)  # The real one is withheld.
                    yield step
                    if step.stop_token is not None:
                        return
                    if piece.finish_reason:
                        break
            # A grammar would begin anew, and a server that stopped early has no more room.
            if job.schema is not None or count < 0.9 * limit:
                return
            left -= limit

    def changes_to(self, prompt: Sequence[int]) -> str | None:
        if not (count := self._spell(prompt)[1]):
            return None
        return (
            f"The conversation's text spells a control token ({count} in all). This server takes "
            "only text, so a zero-width space was put inside each, to keep it text."
        )

    def _spell(self, tokens: Sequence[int]) -> tuple[str, int]:
        """The prompt as text, and how many spellings of control tokens had to be broken."""
        pieces, count = [], 0
        for is_control, run in groupby(tokens, FIRST_SPECIAL.__le__):
            text = self._encoding.decode(run)
            if not is_control:
                text, found = _LIKE_A_CONTROL_TOKEN.subn(f"<|{_ZERO_WIDTH_SPACE}", text)
                count += found
            pieces.append(text)
        return "".join(pieces), count
