"""Where long runs of Chinese, Japanese, Korean or emoji can be cut, as no token reaches across.

Such text has few spaces, so its pieces are whole clauses, which are slow to merge and never
repeat. But if no token holds "天" before "我", no merge can join the two, and the parts on either
side can be merged alone. The parts are words, which do repeat:

    今天我们去  ->  今天 我们 去
"""

from functools import cached_property

FIRST_WIDE = "\u2000"
_CHARACTERS_KEPT = 30_000

# A token may hold only part of a character. Its bytes then decode to U+DC80 and up.
_ESCAPES = 0xDC80


class JoinableCharacters(dict[str, str | None]):
    """Maps a character to those that some token may join to it, or to None if any may be."""

    @cached_property
    def _held(self) -> dict[str, str]:
        from harmony.bpe.seam_table import JOINED  # Most programs never meet such text.

        return {entry[0]: entry[1:] for entry in JOINED.split("\0")}

    def __missing__(self, character: str) -> str | None:
        joinable_after = None
        if character >= FIRST_WIDE:
            last_byte = chr(_ESCAPES + ord(character) % 64)
            joinable_after = self._held.get(character, "") + self._held.get(last_byte, "")
        if len(self) >= _CHARACTERS_KEPT:
            self.clear()
        self[character] = joinable_after
        return joinable_after
