"""Tokens as the page draws them: each one's text, and which are control tokens or fragments."""

from __future__ import annotations

import codecs
from collections.abc import Sequence
from typing import TypedDict

from harmony.encoding import HarmonyEncoding
from harmony.tokens import FIRST_SPECIAL

# The text of each token met so far that is whole characters. The vocabulary bounds its size.
_known_texts: dict[int, str] = {}


class DecodedTokens(TypedDict):
    """`pieces` has each token's text, and `controls` those of the ids that are control tokens.

    `fragments` has the bytes, in hex, of each id that is not whole characters.
    """

    ids: list[int]
    pieces: list[str]
    controls: list[int]
    fragments: dict[int, str]


class TokenDecoder:
    """Decodes a run of tokens, given whole or in batches.

    A character that spans tokens goes to the one that completes it, so the pieces join to the text.
    """

    def __init__(self, encoding: HarmonyEncoding) -> None:
        self._encoding = encoding
        self._utf8 = codecs.getincrementaldecoder("utf-8")("replace")

    def decode(self, tokens: Sequence[int], *, final: bool = True) -> DecodedTokens:
        """Unless this batch is `final`, half a character at its end waits for the next."""
        distinct = set(tokens)
        fragments = self._look_up(distinct)
        waiting_bytes, _ = self._utf8.getstate()
        if fragments or waiting_bytes:
            pieces = self._decode_bytewise(tokens, fragments, final)
        else:
            # The usual case. `map` keeps a whole context's tokens out of Python's own loop.
            pieces = list(map(_known_texts.__getitem__, tokens))
        return {
            "ids": list(tokens),
            "pieces": pieces,
            "controls": [token for token in distinct if token >= FIRST_SPECIAL],
            "fragments": {token: data.hex(" ") for token, data in fragments.items()},
        }

    def _look_up(self, tokens: set[int]) -> dict[int, bytes]:
        """Note the text of each new token, and return the bytes of those that have none."""
        fragments = {}
        for token in tokens.difference(_known_texts):
            data = self._encoding.decode_bytes([token])
            try:
                _known_texts[token] = data.decode()
            except UnicodeDecodeError:
                fragments[token] = data
        return fragments

    def _decode_bytewise(
        self, tokens: Sequence[int], fragments: dict[int, bytes], final: bool
    ) -> list[str]:
        pieces = []
        for token in tokens:
            data = fragments.get(token) or _known_texts[token].encode()
            pieces.append(self._utf8.decode(data))
        if final and pieces:
            pieces[-1] += self._utf8.decode(b"", final=True)
        return pieces
