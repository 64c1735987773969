"""Harmony that travels as text, with its control tokens spelt out or stripped."""

from __future__ import annotations

import re

from harmony.encoding import HarmonyEncoding

_UNFINISHED_TOKEN = re.compile(r"<(\|\w{0,20}\|?)?\Z")

# How output begins that a server has passed on without parsing it.
_SPELT_OPENINGS = ("<|channel|>", "<|start|>")
_STRIPPED_REASONING = "analysis"
_STRIPPED_REPLIES = ("assistantfinal", "assistantcommentary", "assistantanalysis", "assistant to=")
_STRIPPED_OPENINGS = (*_STRIPPED_REPLIES, "commentary to=")


class SpeltTokenReader:
    """Tokens from text that comes in pieces, which may be cut inside a control token."""

    def __init__(self, encoding: HarmonyEncoding) -> None:
        self._encoding = encoding
        self._pending = ""

    def read(self, piece: str) -> list[int]:
        text = self._pending + piece
        unfinished = _UNFINISHED_TOKEN.search(text)
        end = unfinished.start() if unfinished else len(text)
        self._pending = text[end:]
        return self._encoding.encode(text[:end], allowed_special="all")

    def flush(self) -> list[int]:
        rest = self._pending
        self._pending = ""
        return self._encoding.encode(rest)


def is_unparsed(content: str) -> bool | None:
    """Whether the start of an answer is raw Harmony. None if only more text can tell."""
    text = content.lstrip()
    openings = (*_SPELT_OPENINGS, *_STRIPPED_OPENINGS)
    if text.startswith(openings):
        return True
    if text.startswith(_STRIPPED_REASONING):
        # An answer may well begin with this word, so the reply that follows must be seen too.
        return any(reply in text for reply in _STRIPPED_REPLIES) or None
    if any(opening.startswith(text) for opening in (*openings, _STRIPPED_REASONING)):
        return None
    return False
