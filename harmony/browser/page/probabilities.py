"""Sets the model's logprobs on a reply's text, and begins a reply again from one of its tokens."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

from harmony.browser.page.session import Json
from harmony.encoding import HarmonyEncoding
from harmony.events import Logprob, Tokens
from harmony.tokens import FIRST_SPECIAL, MESSAGE, SPELLINGS

ALTERNATIVES = 5
_BODY = SPELLINGS[MESSAGE].encode()
# How far the text may run on past what was scored, as where a server has dropped a space.
_SLACK_BYTES = 16


class Scores:
    def __init__(self, encoding: HarmonyEncoding) -> None:
        self._encoding = encoding
        # Each with the index of its token, or of its batch if it is not aligned with ours.
        self._entries: list[tuple[int, bool, Logprob]] = []

    def add(self, event: Tokens) -> None:
        while not event.are_sampled and self._entries and self._entries[-1][0] >= event.start:
            self._entries.pop()  # The loop has gone back.
        if event.unaligned_logprobs:
            self._entries += [(event.start, False, entry) for entry in event.unaligned_logprobs]
        else:
            self._entries += [(at, True, e) for at, e in enumerate(event.logprobs, event.start)]

    def pieces(self, tokens: Sequence[int]) -> list[Json]:
        """The whole reply. See `Scored` in web/src/page/run/history.ts."""
        spelt = [self._encoding.decode_bytes([token]) for token in tokens]
        data, done = b"".join(spelt), 0
        pieces: list[Json] = []
        for start, end, entry in self._placed(data, [0, *accumulate(map(len, spelt))]):
            if start > done:
                pieces.append({"text": _text(data[done:start])})
            top = [
                {"text": _text(other.token), "hex": other.token.hex(), "chance": _chance(other)}
                for other in entry.top
            ]
            scored = {"at": start, "chance": _chance(entry), "top": top}
            pieces.append({"text": _text(data[start:end]), "score": scored})
            done = end
        return pieces + [{"text": _text(data[done:])}] * (done < len(data))

    def _placed(self, data: bytes, offsets: list[int]) -> Iterator[tuple[int, int, Logprob]]:
        at = 0
        for index, is_aligned, entry in self._entries:
            start = offsets[index]
            if not is_aligned:  # No token comes before its batch, whatever was not found earlier.
                start = _find(data, entry.token, max(at, start))
            if start >= at:
                at = offsets[index + 1] if is_aligned else start + len(entry.token)
                yield start, at, entry


def _find(data: bytes, token: bytes, at: int) -> int:
    if not token:
        return -1
    if data.startswith(b"<|", at) and not data.startswith(token, at):
        # A header that was written for the model.
        at = data.find(_BODY, at) + len(_BODY) if _BODY in data[at:] else len(data)
    return data.find(token, at, at + len(token) + _SLACK_BYTES)


def opening_of(encoding: HarmonyEncoding, tokens: list[int], at: int, chosen: bytes) -> list[int]:
    """The reply's own tokens for its first `at` bytes, and then those of the chosen text."""
    spelt = [encoding.decode_bytes([token]) for token in tokens]
    offsets = [0, *accumulate(map(len, spelt))]
    whole = bisect_right(offsets, at) - 1
    rest = b"".join(spelt[whole : whole + 1])[: at - offsets[whole]] + chosen
    if (token := _token_of(encoding, rest)) is not None:
        return [*tokens[:whole], token]
    return tokens[:whole] + encoding.encode(rest.decode(errors="replace"), allowed_special="all")


def _token_of(encoding: HarmonyEncoding, data: bytes) -> int | None:
    """Part of a character has no text to encode, so it is looked for."""
    try:
        data.decode()
    except UnicodeDecodeError:
        return next((t for t in range(FIRST_SPECIAL) if encoding.decode_bytes([t]) == data), None)
    return None


def _text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")


def _chance(entry: Logprob) -> float:
    return float(f"{math.exp(min(entry.logprob, 0)):.4g}")
