"""Cuts a stream of text into JSON records, in constant memory.

The layouts: JSON Lines; a JSON array of records; and one or more indented documents.
"""

import json
import re
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple, TypeGuard

from harmony.files.errors import FileError
from harmony.files.text import CHUNK, check_decoded
from harmony.limits import MAX_INPUT_BYTES, check_input_size
from harmony.nesting import check_text_depth, is_json, load_json

# Every line of the worker's log begins with this key.
REQUEST_LOG_KEY = "harmony_log"

_DECODER = json.JSONDecoder(strict=False)  # A raw tab or line break in a string is plain enough.
PADDING = " \t\r\n\ufeff\x1a\x1e"
_HOLD_MESSAGES = ("messages", "conversations", "prompt", "instruction", "chosen")
_ITEM_TYPES = ("reasoning", "_call", "_call_output")
_LIST_OF_RECORDS = re.compile(r"\[\s*(?=[\[{])")
# An error this near the end of what has been read may be only a value that is cut, such as `tru`.
_LONGEST_CUT_TOKEN = 16
_SKIP = re.compile(f"[{PADDING},]*")


class Record(NamedTuple):
    """A JSON text, with the line that it starts on.

    `fault` says why it could not be made JSON, and `ambiguity` why it may not be what was meant.
    """

    text: str
    line: int
    fault: str = ""
    ambiguity: str = ""


def record_of(value: Any, line: int) -> Record:
    return Record(json.dumps(value, ensure_ascii=False, default=str), line)


def value_or_none(text: str) -> Any:
    try:
        return load_json(text, strict=False)
    except ValueError:
        return None


def plain_value(text: str) -> Any:
    """The value of a record that `parse_record` has nothing to say about, or else None."""
    try:
        check_input_size(len(text), "")
        check_decoded(text, "", 0)
        check_text_depth(text)
        return _UNIQUE_KEYS_DECODER.decode(text)
    except ValueError:
        return None


def _with_unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    made = dict(pairs)
    if len(made) < len(pairs):
        raise ValueError("A key stands twice.")
    return made


_UNIQUE_KEYS_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_with_unique_keys)


def at_path(value: Any, *keys: str) -> Any:
    """What is under these keys, one inside the other. None where the value is of another shape."""
    for key in keys:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def is_of_request_log(text: str) -> bool:
    """Whether it is a line of the worker's log, or what a crash left of one."""
    opening = f'{{"{REQUEST_LOG_KEY}"'
    return bool(text) and opening.startswith(text[: len(opening)])


def are_ids(value: object) -> TypeGuard[list[int]]:
    return isinstance(value, list) and set(map(type, value)) == {int}


def is_message(value: object) -> bool:
    """Whether it is a message or an item of Responses, as against a row that holds some."""
    if not isinstance(value, Mapping) or _holds_a_conversation(value):
        return False
    kind = value.get("type")
    if isinstance(kind, str) and kind.endswith(_ITEM_TYPES):
        return True
    has_role = "role" in value or at_path(value, "author", "role") is not None
    return has_role or ("from" in value and "value" in value)


def _holds_a_conversation(record: Mapping[str, Any]) -> bool:
    # Beside a message, `conversation` is the id of the one that it belongs to.
    if isinstance(record.get("conversation"), list | Mapping) and record["conversation"]:
        return True
    return any(record.get(key) for key in _HOLD_MESSAGES)


def parse_record(record: Record, name: str, repeated_keys: list[str] | None = None) -> Any:
    """The record's value. `repeated_keys` gains each key whose value a later one replaces."""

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
        if buffer.text[buffer.position :]:
            raise FileError("more text follows the end of the list.", name, buffer.line)
    elif _is_indented(buffer):
        yield from _documents(buffer, closing="")
    else:
        yield from json_lines(chain([buffer.text[buffer.position :]], chunks), buffer.line)


class _Buffer:
    """A window on the text. What is before `position` has been read; `line` is the line there."""

    def __init__(self, chunks: Iterator[str], name: str) -> None:
        self.text = ""
        self.position = 0
        self.line = 1
        self.name = name
        self._chunks = chunks
        self._is_depth_checked = False

    def grow(self) -> bool:
        """Read more, and say whether there was any.

        It reads at least as much again, so that a long record is decoded only a few times.
        """
        pieces = [self.text[self.position :]]
        wanted = max(CHUNK, len(pieces[0]))
        added = 0
        for chunk in self._chunks:
            pieces.append(chunk)
            added += len(chunk)
            if added >= wanted:
                break
        self.text = "".join(pieces)
        self.position = 0
        self._is_depth_checked = False
        return added > 0

    def advance(self, length: int) -> None:
        self.line += self.text.count("\n", self.position, self.position + length)
        self.position += length

    def skip(self) -> None:
        """Pass over the white space and the comma between two records."""
        while padding := _SKIP.match(self.text, self.position):
            self.advance(len(padding[0]))
            if self.position < len(self.text) or not self.grow():
                return

    def peek(self, offset: int = 0) -> tuple[Any, int]:
        """The value that starts `offset` characters ahead, and how far ahead it ends."""
        while True:
            try:
                if not self._is_depth_checked:
                    check_text_depth(self.text[self.position :])
                    self._is_depth_checked = True
                value, end = _DECODER.raw_decode(self.text, self.position + offset)
                return value, end - self.position
            except json.JSONDecodeError as error:
                self._grow_or_raise(error)
            except ValueError as error:
                raise _not_json(error, self.name, self.line) from None

    def _grow_or_raise(self, error: json.JSONDecodeError) -> None:
        """Read on, if the error may only mean that the value goes on past the window."""
        check_input_size(len(self.text) - self.position, f"{self.name}, line {self.line}: the row")
        is_at_end = error.pos > len(self.text) - _LONGEST_CUT_TOKEN
        may_go_on = is_at_end or error.msg.startswith("Unterminated")
        first_line = self.line - self.text.count("\n", 0, self.position)
        if not (may_go_on and self.grow()):
            raise _not_json(error, self.name, first_line) from None


def _is_array_of_records(buffer: _Buffer) -> bool:
    """A list may also be one conversation's messages, and so the first of many lines."""
    opening = _LIST_OF_RECORDS.match(buffer.text, buffer.position)
    if opening is None:
        return False
    try:
        first, _ = buffer.peek(len(opening[0]))
    except FileError:
        return False
    return not is_message(first)


def _is_indented(buffer: _Buffer) -> bool:
    """JSON Lines has a whole record on its first line or, if that is damaged, on its second."""
    first = _first_lines(buffer, 1)[0]
    if is_json(first.rstrip(",")) or not first.startswith(("[", "{")):
        return False
    _, second, third = _first_lines(buffer, 3)
    if not second.startswith(("[", "{")):
        return True
    if len(second) > 1 and is_of_request_log(second):  # A crash may have cut both lines.
        return False
    if is_json(second):
        return third.startswith(("]", "}", ","))
    return first.endswith(("[", "{", ","))


def _first_lines(buffer: _Buffer, count: int) -> list[str]:
    """The first lines that are not blank; empty ones where the text has fewer."""
    while True:
        lines = re.split(r"\n(?:[ \t\r]*\n)*", buffer.text[buffer.position :], maxsplit=count)
        if len(lines) > count or len(buffer.text) > MAX_INPUT_BYTES or not buffer.grow():
            return [line.strip("\ufeff").rstrip(PADDING) for line in (*lines, "", "")][:count]


def _documents(buffer: _Buffer, closing: str) -> Iterator[Record]:
    while True:
        buffer.skip()
        following = buffer.text[buffer.position : buffer.position + 1]
        if following == closing:
            buffer.advance(len(closing))
            return
        if not following:
            raise FileError('the file ends before its closing "]".', buffer.name, buffer.line)
        _, length = buffer.peek()
        yield Record(buffer.text[buffer.position : buffer.position + length], buffer.line)
        buffer.advance(length)


def trimmed(line: str) -> str:
    """The record on a line of JSON Lines. It is empty if the line is blank."""
    return line.strip(PADDING).removesuffix(",")


def json_lines(chunks: Iterator[str], line: int) -> Iterator[Record]:
    """A record for each line that is not blank. `line` is the number of the first."""
    # Only LF ends a line: JSON strings may hold U+2028 and its like as they are.
    pieces: list[str] = []
    size = 0
    for chunk in chain(chunks, ["\n"]):
        *ends, rest = chunk.split("\n")
        for end in ends:
            text = trimmed("".join([*pieces, end]))
            if text:
                yield Record(text, line)
            pieces = []
            size = 0
            line += 1
        if size <= MAX_INPUT_BYTES:  # Enough of an endless line is kept for it to be refused.
            pieces.append(rest)
            size += len(rest)


def _not_json(error: Exception, name: str, first_line: int) -> FileError:
    if not isinstance(error, json.JSONDecodeError):
        return FileError(f"this JSON cannot be read: {error}.", name, first_line)
    cause = error.msg.removesuffix(" at").removesuffix(" starting")
    problem = f"this is not JSON: {cause}.{_hint(error)}"
    return FileError(problem, name, first_line + error.lineno - 1, error.colno)


def _hint(error: json.JSONDecodeError) -> str:
    """A sentence on the usual slip behind a syntax error, or nothing."""
    if error.doc.startswith(("//", "/*", "#"), error.pos):
        return " JSON has no comments."
    if error.doc.startswith(("'", "None", "True", "False"), error.pos):
        return " It looks like Python: write it with json.dumps, not print."
    up_to_error = error.doc[max(0, error.pos - 200) : error.pos + 1]
    if up_to_error.rstrip("]}").rstrip().endswith(","):
        return " No comma may follow the last item."
    return ""
