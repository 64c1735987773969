"""Writes harmony/bpe/seam_table.py from the vocabulary. `harmony.bpe.seams` says what it is for."""

import re
from pathlib import Path

from harmony.vocab import bundled_path
from harmony.vocab.formats import read_tokens

TARGET = Path(__file__).parent.parent / "harmony" / "bpe" / "seam_table.py"
HEADER = '''"""From scripts/generate_seam_table.py. Do not edit.

Each entry is a character, or the last byte of one as U+DC80 and up, and then every character that
some token holds after it. NUL stands between entries.
"""

# ruff: noqa
# fmt: off
'''
CHARACTERS_A_LINE = 40

# A token may hold only part of a character. Its bytes then decode to U+DC80 and up.
WIDE_OR_LAST_BYTE = "[^\x00-\u1fff\udcc0-\udcff]"
CHARACTER_OR_FIRST_BYTES = "[\udcc0-\udcff][\udc80-\udcbf]*|[^\0\udc80-\udcbf]"


def completions(start: bytes) -> str:
    """Every character whose UTF-8 starts so."""
    missing = 2 + (start[0] >= 0xE0) + (start[0] >= 0xF0) - len(start)
    if not missing:
        return start.decode(errors="ignore")
    return "".join(completions(start + bytes([byte])) for byte in range(0x80, 0xC0))


def main() -> None:
    data = "\0".join(read_tokens(bundled_path().read_bytes())).encode("latin-1")
    tokens = data.decode(errors="surrogateescape")
    held: dict[str, set[str]] = {}
    for left, right in re.findall(f"({WIDE_OR_LAST_BYTE})(?=({CHARACTER_OR_FIRST_BYTES}))", tokens):
        is_partial = "\udcc0" <= right[0] <= "\udcff"
        whole = completions(right.encode(errors="surrogateescape")) if is_partial else right
        held.setdefault(left, set()).update(whole)
    table = "\0".join(left + "".join(sorted(held[left])) for left in sorted(held))
    starts = range(0, len(table), CHARACTERS_A_LINE)
    lines = "".join(f"    {table[start : start + CHARACTERS_A_LINE]!r}\n" for start in starts)
    TARGET.write_text(f"{HEADER}JOINED = (\n{lines})\n", encoding="utf-8")


if __name__ == "__main__":
    main()
