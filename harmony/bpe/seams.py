"""Where long runs of Chinese, Japanese, Korean or emoji can be cut, as no token reaches across.

Such text has few spaces, so its pieces are whole clauses, which are slow to merge and never
repeat. But if no token holds "天" before "我", no merge can join the two, and the parts on either
side can be merged alone. The parts are words, which do repeat:

    今天我们去  ->  今天 我们 去
"""

import re
from itertools import filterfalse

FIRST_WIDE = "\u2000"
_CHARACTERS_KEPT = 30_000

# A token may hold only part of a character. Its bytes then decode to U+DC80 and up.
_ESCAPES = 0xDC80
_WIDE_OR_LAST_BYTE = "[^\x00-\u1fff\udcc0-\udcff]"
_CHARACTER_OR_FIRST_BYTES = "[\udcc0-\udcff][\udc80-\udcbf]*|[^\0\udc80-\udcbf]"


class JoinableCharacters(dict[str, str | None]):
    """Maps a character to those that some token may join to it, or to None if any may be."""

    def __init__(self, spellings: list[str]) -> None:
        data = "\0".join(filterfalse(str.isascii, spellings)).encode("latin-1")
        tokens = data.decode(errors="surrogateescape")
        pairs = re.findall(f"({_WIDE_OR_LAST_BYTE})(?=({_CHARACTER_OR_FIRST_BYTES}))", tokens)
        self._held: dict[str, str] = {}
        for left, right in set(pairs):
            if "\udcc0" <= right[0] <= "\udcff":
                right = _completions(right.encode(errors="surrogateescape"))
            self._held[left] = self._held.get(left, "") + right

    def __missing__(self, character: str) -> str | None:
        joinable_after = None
        if character >= FIRST_WIDE:
            last_byte = chr(_ESCAPES + ord(character) % 64)
            joinable_after = self._held.get(character, "") + self._held.get(last_byte, "")
        if len(self) >= _CHARACTERS_KEPT:
            self.clear()
        self[character] = joinable_after
        return joinable_after


def _completions(start: bytes) -> str:
    """Every character whose UTF-8 starts so."""
    missing = 2 + (start[0] >= 0xE0) + (start[0] >= 0xF0) - len(start)
    if not missing:
        return start.decode(errors="ignore")
    return "".join(_completions(start + bytes([byte])) for byte in range(0x80, 0xC0))
