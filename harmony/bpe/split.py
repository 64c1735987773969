"""Cuts text into the pieces that are merged one by one: words, numbers, marks and spaces.

The pattern speaks of Unicode classes, which `re` lacks and which change with the host's Unicode
version. Spelt out as ranges they are slow to compile and to match. So text beyond ASCII is first
translated to its shape, with one stand-in for each class, and cut where its shape is cut:

    text    "Élan 中文²"
    shape   "Alan \\x80\\x800"
    pieces  "Élan", " 中文", "²"
"""

import re
from collections.abc import Iterator
from functools import cache
from io import StringIO

from harmony.bpe.unicode_tables import CLASS_RUNS

_STAND_INS = {"U": b"A", "L": b"a", "O": b"\x80", "M": b"\x81", "N": b"0", "S": b"\t", "P": b"!"}
_LONG_S = 0x17F  # Matches "s" when case is ignored, so "it'ſ" is a contraction.
_CONTRACTION = "(?:'(?:[sSſtTmMdD]|[rRvV][eE]|[lL][lL])|)"


def general_pattern(classes: dict[str, str]) -> str:
    """The o200k pattern, given the members of each class as the inside of a `[...]`."""
    upper, lower, other, mark, number, space = (classes[name] for name in "ULOMNS")
    lead = rf"[^\r\n{upper}{lower}{other}{number}]?"
    head, tail = f"[{upper}{other}{mark}]", f"[{lower}{other}{mark}]"
    plain = "|".join(
        [
            f"{lead}{head}*{tail}+{_CONTRACTION}",
            f"{lead}{head}+{tail}*{_CONTRACTION}",
            f"[{number}]{{1,3}}",
            rf" ?[^{space}{upper}{lower}{other}{number}]+[\r\n/]*",
            rf"[{space}]*[\r\n]",
        ]
    )
    # With `{1}`, tiktoken's engine runs the choices that need no look-ahead as one automaton.
    return f"(?:{plain}){{1}}|[{space}]+(?![^{space}])|[{space}]"


# The same pattern for ASCII, where no letter is of both cases. Each choice opens with one plain
# class, never a repeat, which lets `re` pass over the wrong ones without entering them.
_LEAD, _SIGN, _SPACE = r"[^\r\nA-Za-z0-9]", r"[^\t-\r A-Za-z0-9]", r"[\t-\r ]"
_split_ascii = re.compile(
    "|".join(
        [
            f"{_LEAD}[a-z][a-z]*{_CONTRACTION}",
            f"[a-z][a-z]*{_CONTRACTION}",
            f"{_LEAD}[A-Z][A-Z]*[a-z]*{_CONTRACTION}",
            f"[A-Z][A-Z]*[a-z]*{_CONTRACTION}",
            rf"{_SIGN}{_SIGN}*[\r\n/]*",
            rf" {_SIGN}{_SIGN}*[\r\n/]*",
            "[0-9][0-9]{0,2}",
            " +(?= [!-~])",  # Indentation: a short cut for the commonest case of what follows.
            rf"{_SPACE}*[\r\n]",
            rf"{_SPACE}+(?![^\t-\r ])",
            _SPACE,
        ]
    )
).findall

# No piece holds a space after a visible character, so a block may end between the two.
_BLOCK_END = re.compile(r"[!-~](?= )")
_ASCII_BLOCK = 65_536
_MIXED_BLOCK = 512


def split(text: str) -> Iterator[list[str]]:
    """The pieces of `text`, a block at a time: one accent slows only the block that holds it."""
    size = _ASCII_BLOCK if text.isascii() else _MIXED_BLOCK
    start = 0
    while start < len(text):
        last = _BLOCK_END.search(text, start + size)
        end = last.end() if last else len(text)
        block = text[start:end]
        yield _split_ascii(block) if block.isascii() else _split_by_shape(block)
        start = end


@cache
def boundary() -> re.Pattern[str]:
    """Matches a character that ends its piece, whatever stands before it or after the next."""
    return re.compile(r"\S(?= )|\n(?=[^\s/])|[ぁ-ゖ一-龥](?=[、。，])")


def class_runs() -> Iterator[tuple[str, int]]:
    return ((name, int(length)) for name, length in re.findall(r"(\D)(\d+)", CLASS_RUNS))


def _split_by_shape(text: str) -> list[str]:
    shapes, pattern = _shapes()
    shape = text.translate(shapes)
    cut = _split_ascii(shape) if shape.isascii() else pattern.findall(shape)
    return list(map(StringIO(text, newline="").read, map(len, cut)))


@cache
def _shapes() -> tuple[bytearray, re.Pattern[str]]:
    """The stand-in of every code point, and the pattern that cuts stand-ins."""
    table = bytearray()
    for name, length in class_runs():
        table += _STAND_INS[name] * length
    table[:128] = range(128)
    table[_LONG_S] = ord("s")
    classes = {"U": "A-Z", "L": "a-z", "O": "\x80", "M": "\x81", "N": "0-9", "S": r"\t-\r "}
    return table, re.compile(general_pattern(classes))
