"""Turns bytes and pieces of text into whole characters and special tokens for the machine."""

import codecs
import re
from collections.abc import Iterator

from harmony.bpe.codec import mend_surrogates
from harmony.parse.machine import Input, Machine
from harmony.tokens import SPECIAL_IDS, find_special_tokens

_TEXT = Input.TEXT
_REPLACEMENT = "\ufffd"
_ESCAPED_BYTES = re.compile("([\udc80-\udcff]+)")
_LONGEST_SPELLING = len("<|reserved_200000|>")
_NAMED = tuple(spelling for spelling in SPECIAL_IDS if "_" not in spelling)
_LONGEST_BACKLOG = 4096


class ByteReader:
    """Holds the bytes of a character until the token with its last byte comes."""

    def __init__(self, machine: Machine) -> None:
        self.pending = b""
        self._machine = machine

    def read(self, data: bytes, *, final: bool = False) -> None:
        data = self.pending + data
        try:
            text, used = codecs.utf_8_decode(data, "strict", final)
            runs = [text]
        except UnicodeDecodeError:
            text, used = codecs.utf_8_decode(data, "surrogateescape", final)
            runs = _ESCAPED_BYTES.split(text)
        self.pending = data[used:]
        for position, run in enumerate(runs):
            if position % 2:
                replaced = run.encode(errors="surrogateescape").decode(errors="replace")
                self._machine.take(Input.BROKEN_TEXT, replaced)
            elif run:
                self._machine.take(_TEXT, run)

    def read_like_reference(self, data: bytes) -> None:
        """The reference reports one bad sequence for each token, and holds back what follows it."""
        data = self.pending + data
        self.pending = b""
        try:
            self._machine.take(_TEXT, data.decode())
        except UnicodeDecodeError as error:
            if error.reason == "unexpected end of data" or len(data) > _LONGEST_BACKLOG:
                self.read(data)
            else:
                self._machine.take(_TEXT, data[: error.start].decode())
                self._machine.take(Input.BROKEN_TEXT, _REPLACEMENT)
                self.pending = data[error.end :]

    def flush(self) -> None:
        if self.pending:
            self.read(b"", final=True)


class TextReader:
    """Finds spelt special tokens in text that comes in pieces, cut anywhere."""

    def __init__(self) -> None:
        self._pending = ""

    def read(self, piece: str) -> Iterator[str | int]:
        text = self._pending + piece
        whole = len(text) - _unfinished_length(text)
        self._pending = text[whole:]
        text = mend_surrogates(text[:whole])
        start = 0
        for special in find_special_tokens(text):
            if special.start() > start:
                yield text[start : special.start()]
            yield SPECIAL_IDS[special[0]]
            start = special.end()
        if start < len(text):
            yield text[start:]

    def take_pending(self) -> str:
        pending = self._pending
        self._pending = ""
        return mend_surrogates(pending)


def _unfinished_length(text: str) -> int:
    """How much of the end may be the start of a special token, or half a surrogate pair."""
    if "\ud800" <= text[-1:] <= "\udbff":
        return 1
    start = text.rfind("<", -_LONGEST_SPELLING)
    tail = text[start:]
    if start < 0 or tail.endswith(">"):
        return 0
    is_named = any(spelling.startswith(tail) for spelling in (*_NAMED, "<|reserved_"))
    return len(tail) if is_named or re.fullmatch(r"<\|reserved_[0-9]{1,6}\|?", tail) else 0
