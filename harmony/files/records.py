"""Cuts a stream of text into JSON records, in constant memory.

The layouts: JSON Lines; a JSON array of records; and one or more indented documents.
"""

import json
import re
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple

from harmony.files.errors import FileError
from harmony.files.text import CHUNK, check_decoded
from harmony.limits import MAX_INPUT_BYTES, check_input_size
from harmony.nesting import check_text_depth, is_json, load_json

_DECODER = json.JSONDecoder(strict=False)  # A raw tab or line break in a string is plain enough.
_PADDING = " \t\r\n\ufeff\x1a\x1e"
_HOLD_MESSAGES = ("messages", "conversations", "conversation", "prompt", "instruction", "chosen")
_ITEM_TYPES = ("reasoning", "_call", "_call_output")
_SKIP = re.compile(f"[{_PADDING},]*")


class Record(NamedTuple):
    """A JSON text with the line that it starts on. One with a `fault` could not be made JSON."""

    text: str
    line: int
    fault: str = ""


def record_of(value: Any, line: int) -> Record:
    return Record(json.dumps(value, ensure_ascii=False, default=str), line)


def value_or_none(text: str) -> Any:
    try:
        return load_json(text, strict=False)
    except ValueError:
        return None


def parse_record(record: Record, name: str, repeated_keys: list[str] | None = None) -> Any:
    """`repeated_keys` gains each key whose value a later one of that name replaces."""

    def to_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        made = dict(pairs)
        if len(made) < len(pairs) and repeated_keys is not None:
            repeated_keys.extend(key for key, value in pairs if made[key] != value)
        return made

    check_input_size(len(record.text), f"{name}, line {record.line}: the row")
    check_decoded(record.text, name, record.line)
    if record.fault:
        raise FileError(record.fault, name, record.line)
    try:
        return load_json(record.text, strict=False, object_pairs_hook=to_dict)
    except ValueError as error:
        raise _not_json(error, name, record.line) from None


def split_records(chunks: Iterator[str], name: str) -> Iterator[Record]:
    buffer = _Buffer(chunks, name)
    buffer.skip()
    if _is_array_of_records(buffer):
        buffer.advance(1)
        yield from _documents(buffer, closing="]")
        buffer.skip()
        if buffer.text[buffer.at :]:
            raise FileError("more text follows the end of the list.", name, buffer.line)
    elif _is_indented(buffer):
        yield from _documents(buffer, closing="")
    else:
        yield from _lines(chain([buffer.text[buffer.at :]], chunks), buffer.line)


class _Buffer:
    def __init__(self, chunks: Iterator[str], name: str) -> None:
        self.text, self.at, self.line = "", 0, 1
        self.name = name
        self._chunks = chunks
        self._is_shallow = False

    def grow(self) -> bool:
        """Read at least as much again, so that a long record is decoded only a few times."""
        pieces = [self.text[self.at :]]
        wanted, added = max(CHUNK, len(pieces[0])), 0
        while added < wanted and (chunk := next(self._chunks, None)) is not None:
            pieces.append(chunk)
            added += len(chunk)
        self.text, self.at, self._is_shallow = "".join(pieces), 0, False
        return added > 0

    def advance(self, length: int) -> None:
        self.line += self.text.count("\n", self.at, self.at + length)
        self.at += length

    def skip(self) -> None:
        while padding := _SKIP.match(self.text, self.at):
            self.advance(len(padding[0]))
            if self.at < len(self.text) or not self.grow():
                return

    def peek(self, offset: int = 0) -> tuple[Any, int]:
        """The value that starts `offset` characters ahead, and how far ahead it ends."""
        while True:
            try:
                if not self._is_shallow:
                    check_text_depth(self.text[self.at :])
                    self._is_shallow = True
                value, end = _DECODER.raw_decode(self.text, self.at + offset)
                return value, end - self.at
            except json.JSONDecodeError as error:
                may_go_on = error.pos > len(self.text) - 16 or error.msg.startswith("Unterminated")
                lines_before = self.line - self.text.count("\n", 0, self.at)
                check_input_size(
                    len(self.text) - self.at, f"{self.name}, line {self.line}: the row"
                )
                if not (may_go_on and self.grow()):
                    raise _not_json(error, self.name, lines_before) from None
            except ValueError as error:
                raise _not_json(error, self.name, self.line) from None


def is_message(value: object) -> bool:
    """A message or a Responses item, as against a row that holds some."""
    if not isinstance(value, Mapping) or any(value.get(key) for key in _HOLD_MESSAGES):
        return False
    if isinstance(kind := value.get("type"), str) and kind.endswith(_ITEM_TYPES):
        return True
    has_role = "role" in value or isinstance(value.get("author"), Mapping)
    return has_role or ("from" in value and "value" in value)


def _is_array_of_records(buffer: _Buffer) -> bool:
    """A list may also be one conversation's messages, and so the first of many lines."""
    opening = re.compile(r"\[\s*(?=[\[{])").match(buffer.text, buffer.at)
    try:
        return opening is not None and not is_message(buffer.peek(len(opening[0]))[0])
    except FileError:
        return False


def _is_indented(buffer: _Buffer) -> bool:
    """JSON Lines has a whole record on its first line or, if that is damaged, on its second."""
    first = _first_lines(buffer, 1)[0]
    if is_json(first.rstrip(",")) or not first.startswith(("[", "{")):
        return False
    _, second, third = _first_lines(buffer, 3)
    if not second.startswith(("[", "{")):
        return True
    if is_json(second):
        return third.startswith(("]", "}", ","))
    return first.endswith(("[", "{", ","))


def _first_lines(buffer: _Buffer, count: int) -> list[str]:
    """The first lines that are not blank; empty ones where the text has fewer."""
    while True:
        lines = re.split(r"\n(?:[ \t\r]*\n)*", buffer.text[buffer.at :], maxsplit=count)
        if len(lines) > count or len(buffer.text) > MAX_INPUT_BYTES or not buffer.grow():
            return [line.strip("\ufeff").rstrip(_PADDING) for line in (*lines, "", "")][:count]


def _documents(buffer: _Buffer, closing: str) -> Iterator[Record]:
    while True:
        buffer.skip()
        following = buffer.text[buffer.at : buffer.at + 1]
        if following == closing:
            buffer.advance(len(closing))
            return
        if not following:
            raise FileError('the file ends before its closing "]".', buffer.name, buffer.line)
        _, length = buffer.peek()
        yield Record(buffer.text[buffer.at : buffer.at + length], buffer.line)
        buffer.advance(length)


def _lines(chunks: Iterator[str], line: int) -> Iterator[Record]:
    # Only LF ends a line: JSON strings may hold U+2028 and its like as they are.
    pieces: list[str] = []
    size = 0
    for chunk in chain(chunks, ["\n"]):
        *ends, rest = chunk.split("\n")
        for end in ends:
            if text := "".join([*pieces, end]).strip(_PADDING).removesuffix(","):
                yield Record(text, line)
            pieces, size, line = [], 0, line + 1
        if size <= MAX_INPUT_BYTES:  # Enough of an endless line is kept for it to be refused.
            pieces.append(rest)
            size += len(rest)


def _not_json(error: Exception, name: str, first_line: int) -> FileError:
    if isinstance(error, json.JSONDecodeError):
        problem = f"this is not JSON: {error.msg.removesuffix(' at').removesuffix(' starting')}."
        if error.doc.startswith(("//", "/*", "#"), error.pos):
            problem += " JSON has no comments."
        elif error.doc.startswith(("'", "None", "True", "False"), error.pos):
            problem += " It looks like Python: write it with json.dumps, not print."
        elif error.doc[max(0, error.pos - 200) : error.pos + 1].rstrip("]}").rstrip().endswith(","):
            problem += " No comma may follow the last item."
        return FileError(problem, name, first_line + error.lineno - 1, error.colno)
    return FileError(f"this JSON cannot be read: {error}.", name, first_line)
