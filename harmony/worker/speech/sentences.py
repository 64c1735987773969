"""Splits long text, in English or Chinese, where a speaker would pause."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from itertools import pairwise

_CLOSERS = r"""["'”’»)\]」』）》】]*"""
_ABBREVIATIONS = ("Mr", "Mrs", "Ms", "Dr", "Prof", "St", "vs", "No", r"e\.g", r"i\.e", "[A-Z]")
_NOT_ABBREVIATED = "".join(rf"(?<!\b{word})" for word in _ABBREVIATIONS)

# Each matches what ends a part; the later ones are for a part that is still too long.
_BREAKS = (
    re.compile(
        rf"(?:{_NOT_ABBREVIATED}\.|[!?…]){_CLOSERS}\s+(?![a-z])"
        rf"|(?:[。！？]+|(?<=[\u4e00-\u9fff])(?:[!?]+|……)){_CLOSERS}\s*"
        r"|\n\s*\n"
    ),
    re.compile(rf"[.!?,;:]{_CLOSERS}\s+|[，；：、—]+{_CLOSERS}|\n"),
    re.compile(r"\s+"),
    re.compile(r".", re.DOTALL),
)


def split_text(text: str, size: Callable[[str], int], limit: int) -> list[str]:
    """As few pieces as keep each within `limit`, with their white space made single spaces."""

    def parts(text: str, level: int) -> Iterator[tuple[str, int]]:
        length = size(_tidy(text))
        if length <= limit or level == len(_BREAKS):
            yield text, length + (text != text.rstrip()) + (text != text.lstrip())
            return
        cuts = [0, *(match.end() for match in _BREAKS[level].finditer(text)), len(text)]
        held = ""
        held_length = 0
        for start, end in pairwise(cuts):
            for part, part_length in parts(text[start:end], level + 1):
                if held and held_length + part_length > limit:
                    yield held, held_length
                    held = ""
                    held_length = 0
                held = held + part
                held_length = held_length + part_length
        yield held, held_length

    return [piece for part, _ in parts(text, 0) if (piece := _tidy(part))]


def _tidy(text: str) -> str:
    return " ".join(text.split())
