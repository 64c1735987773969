"""Sets the model's logprobs on a reply's text, and begins a reply again from one of its tokens."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple, TypedDict

from harmony.encoding import HarmonyEncoding
from harmony.events import Logprob, Tokens
from harmony.tokens import FIRST_SPECIAL, MESSAGE, SPELLINGS

ALTERNATIVES = 5

_END_OF_HEADER = SPELLINGS[MESSAGE].encode()
# How far the text may run on past what was scored, as where a server has dropped a space.
_SLACK_BYTES = 16


class Alternative(TypedDict):
    """A token that the model might have written. `hex` is its bytes."""

    text: str
    hex: str
    chance: float


class TokenScore(TypedDict):
    """`at` is how many bytes of the reply come before the token."""

    at: int
    chance: float
    top: list[Alternative]


class _PieceText(TypedDict):
    text: str


class ScoredPiece(_PieceText, total=False):
    """A piece of a reply. Text that was written for the model has no score."""

    score: TokenScore


class _ReceivedLogprob(NamedTuple):
    logprob: Logprob
    # Whether it is that of one of our own tokens. Another vocabulary's must be found in the text.
    is_aligned: bool
    # The index of that token, or else of the first in the batch that it came with.
    token_index: int


class Scores:
    """Gathers the logprobs of a reply as its tokens come."""

    def __init__(self, encoding: HarmonyEncoding) -> None:
        self._encoding = encoding
        self._received: list[_ReceivedLogprob] = []

    def add(self, event: Tokens) -> None:
        if not event.are_sampled:
            # The loop has gone back, and what followed is no longer part of the reply.
            while self._received and self._received[-1].token_index >= event.start:
                self._received.pop()
        if event.unaligned_logprobs:
            for logprob in event.unaligned_logprobs:
                self._received.append(_ReceivedLogprob(logprob, False, event.start))
        else:
            for index, logprob in enumerate(event.logprobs, event.start):
                self._received.append(_ReceivedLogprob(logprob, True, index))

    def pieces(self, tokens: Sequence[int]) -> list[ScoredPiece]:
        """The whole reply, cut where its scored tokens start and end."""
        data, offsets = _bytes_and_offsets(self._encoding, tokens)
        pieces: list[ScoredPiece] = []
        done = 0
        for start, end, logprob in self._place_in(data, offsets):
            if start > done:
                pieces.append({"text": _as_text(data[done:start])})
            pieces.append({"text": _as_text(data[start:end]), "score": _to_score(logprob, start)})
            done = end
        if done < len(data):
            pieces.append({"text": _as_text(data[done:])})
        return pieces

    def _place_in(self, data: bytes, offsets: list[int]) -> Iterator[tuple[int, int, Logprob]]:
        """Each logprob whose token is found, with the start and end of its bytes."""
        done = 0
        for logprob, is_aligned, index in self._received:
            if is_aligned:
                start = offsets[index]
                end = offsets[index + 1]
            else:
                # No token comes before its batch, whatever was not found earlier.
                start = _find_token(data, logprob.token, max(done, offsets[index]))
                end = start + len(logprob.token)
            if start >= done:
                yield start, end, logprob
                done = end


def opening_of(encoding: HarmonyEncoding, tokens: list[int], at: int, chosen: bytes) -> list[int]:
    """A reply's own tokens for its first `at` bytes, and then those of the chosen bytes."""
    data, offsets = _bytes_and_offsets(encoding, tokens)
    # Another vocabulary's token can start in the middle of one of ours.
    whole_count = bisect_right(offsets, at) - 1
    rest = data[offsets[whole_count] : at] + chosen
    return tokens[:whole_count] + _encode_bytes(encoding, rest)


def _bytes_and_offsets(encoding: HarmonyEncoding, tokens: Sequence[int]) -> tuple[bytes, list[int]]:
    """The tokens' bytes, and where in those each token starts and the last one ends."""
    spellings = [encoding.decode_bytes([token]) for token in tokens]
    return b"".join(spellings), [0, *accumulate(map(len, spellings))]


def _find_token(data: bytes, token: bytes, at: int) -> int:
    """Where a token's bytes are, at `at` or just after. -1 if they are not."""
    if not token:
        return -1
    if data.startswith(b"<|", at) and not data.startswith(token, at):
        # A header that was written for the model stands here.
        header_end = data.find(_END_OF_HEADER, at)
        if header_end < 0:
            return -1
        at = header_end + len(_END_OF_HEADER)
    return data.find(token, at, at + len(token) + _SLACK_BYTES)


def _encode_bytes(encoding: HarmonyEncoding, data: bytes) -> list[int]:
    try:
        text = data.decode()
    except UnicodeDecodeError:
        # Part of a character has no text to encode, so its token is looked for.
        for token in range(FIRST_SPECIAL):
            if encoding.decode_bytes([token]) == data:
                return [token]
        text = data.decode(errors="replace")
    return encoding.encode(text, allowed_special="all")


def _to_score(logprob: Logprob, at: int) -> TokenScore:
    top = [
        Alternative(text=_as_text(other.token), hex=other.token.hex(), chance=_chance_of(other))
        for other in logprob.top
    ]
    return {"at": at, "chance": _chance_of(logprob), "top": top}


def _as_text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")


def _chance_of(logprob: Logprob) -> float:
    """To four digits, which keeps a stored run small."""
    chance = math.exp(min(logprob.logprob, 0))
    return float(f"{chance:.4g}")
