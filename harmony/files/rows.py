"""The conversations in a file, each as a row that is read on its own."""

import io
import os
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, BinaryIO, NamedTuple

from harmony.chat import Conversation
from harmony.errors import InputError, InputWarning, check_choice
from harmony.files import captures, lines, tables
from harmony.files.errors import FileError
from harmony.files.printed import IDS, LOG_LINE, read_printed
from harmony.files.reading import Reading, ReadOptions
from harmony.files.records import Record, parse_record, split_records, value_or_none
from harmony.files.replies import stream_records
from harmony.files.shapes.native import is_prompt, read_prompt
from harmony.files.shapes.table import read_value
from harmony.files.text import (
    COMPRESSIONS,
    bounded,
    bounded_chunks,
    check_decoded,
    first_bytes,
    text_chunks,
    without_fence,
)
from harmony.limits import check_input_size
from harmony.render.options import DIALECT_RULES, DIALECTS
from harmony.wire.framing import EVENT_STREAM
from harmony.wire.requests.node import OnWarning, report

# JSON Lines of strings, or of lists of ids.
SEVERAL_VALUES = re.compile(r'\s*(?:"[^\n]*"\s*\n\s*"|\[[0-9][^\n]*\]\s*\n\s*\[)')

_JSON_START = re.compile(r"\s*(?:\[\s*(?:[\[{\]\"]|\Z)|{)")
_NUMBERS = re.compile(r"[\s\[]*[0-9]")
# A dataset is not parsed twice: only its first records are asked whether lines belong together.
_RECORDS_SAMPLED = 4
# A row from one of these is named for its own shape. Any other container names its rows.
_PLAIN_CONTAINERS = ("", "csv", "ids")


class Row(NamedTuple):
    """One conversation of a file, not yet read, so that a bad one harms no other.

    `text` is JSON, or a rendered prompt if `is_prompt`. `container` names what it was taken from,
    such as "har", if that is more than a file of JSON. `fault` and `ambiguity` are a `Record`'s.
    """

    text: str
    line: int
    name: str
    is_prompt: bool = False
    container: str = ""
    fault: str = ""
    ambiguity: str = ""

    def read(
        self,
        shape: str = "auto",
        *,
        dialect: str = "reference",
        schemas: str = "auto",
        keep_reasoning: bool = False,
    ) -> Reading:
        """`shape` is "auto" or a key of `SHAPES`. A rendered prompt is read so that it renders to
        the same text under `dialect` and `schemas`."""
        if DIALECT_RULES[check_choice("dialect", dialect, DIALECTS)].has_template_history:
            keep_reasoning = True  # The template has rules of its own for which is dropped.
        options = ReadOptions(keep_reasoning, dialect, schemas)
        repeated_keys: list[str] = []
        value = self._parsed(repeated_keys)
        try:
            if self.is_prompt:
                return read_prompt(value, options)
            reading = read_value(value, "auto" if shape == self.container else shape, options)
        except InputError as error:
            raise self._placed_error(error) from None
        for key in dict.fromkeys(repeated_keys):
            lost = InputWarning(f'"{key}" stands twice in one object; only the last is read.')
            reading = reading.with_losses([lost])
        if self.ambiguity:
            reading = reading.with_losses([InputWarning(self.ambiguity)])
            reading = reading.with_objections([InputError(self.ambiguity)])
        for loss in reading.losses:
            loss.line = self.line
        if self.container in _PLAIN_CONTAINERS:
            return reading
        return reading._replace(shape=self.container)

    def conversation(
        self,
        shape: str = "auto",
        *,
        schemas: str = "auto",
        keep_reasoning: bool = False,
        on_warning: OnWarning | None = None,
    ) -> Conversation:
        """As `read`. Warnings go to `on_warning`, or else to Python's `warnings`."""
        reading = self.read(shape, schemas=schemas, keep_reasoning=keep_reasoning)
        report(map(self.placed, reading.warnings), on_warning)
        return reading.conversation

    def value(self) -> Any:
        """The row's JSON; of a prompt, its text or its token ids."""
        return self._parsed(None)

    def placed(self, warning: InputWarning) -> InputWarning:
        """The warning, with this row's file and line."""
        return InputWarning(
            f"{self.name}, line {self.line}: {warning}",
            line=self.line,
            field=warning.field,
            message_index=warning.message_index,
        )

    def _placed_error(self, error: InputError) -> FileError:
        placed = FileError(str(error), self.name, self.line)
        placed.field = error.field
        placed.message_index = error.message_index
        return placed

    def _parsed(self, repeated_keys: list[str] | None) -> Any:
        if self.is_prompt and self.container != "ids":
            check_decoded(self.text, self.name, self.line)
            return self.text
        return parse_record(Record(self.text, self.line, self.fault), self.name, repeated_keys)


def read_rows(data: bytes | str, name: str = "input", shape: str = "auto") -> list[Row]:
    """The rows of a file of any kind that we read. A bad line or byte costs only its own row."""
    if isinstance(data, bytes) and data.startswith(tables.PARQUET_MAGIC):
        check_input_size(len(data), name)
        return list(stream_rows(io.BytesIO(data), name, shape))
    return list(_at_least_one(_text_rows(bounded_chunks(data, name), name, shape), name))


def read_conversation(
    data: bytes | str,
    name: str = "input",
    *,
    schemas: str = "auto",
    on_warning: OnWarning | None = None,
) -> Conversation:
    """The one conversation in a file. Warnings go to `on_warning`, or to Python's `warnings`."""
    first, *others = read_rows(data, name)
    reading = first.read(schemas=schemas)
    if others:
        others[0].read()  # If it is no conversation, its own error says more.
        raise FileError(
            "a second conversation starts here, but one is wanted.", name, others[0].line
        )
    report(map(first.placed, reading.warnings), on_warning)
    return reading.conversation


def stream_rows(stream: BinaryIO, name: str, shape: str = "auto") -> Iterator[Row]:
    """As `read_rows`, for a dataset of any size."""
    has_magic = first_bytes(stream).startswith(tables.PARQUET_MAGIC)
    if has_magic or suffix_of(name) in tables.PARQUET_SUFFIXES:
        rows = rows_of(tables.parquet_records(stream, name), name)
    else:
        rows = _text_rows(text_chunks(stream, name), name, shape)
    return _at_least_one(rows, name)


def rows_of(records: Iterator[Record], name: str, container: str = "") -> Iterator[Row]:
    """Records as rows: joined where several make one row, and taken apart where one holds many."""
    sample = list(islice(records, _RECORDS_SAMPLED))
    values = [value_or_none(record.text) for record in sample]
    records = chain(sample, records)
    if len(values) == 1 and captures.is_har(values[0]):
        records = captures.har_records(values[0], name)
        container = "har"
    elif any(map(lines.is_bundle, values)):
        records = lines.unbundled(records)
    elif any(map(lines.is_part_of_a_row, values)):
        records = lines.whole_rows(records, name)
    for record in records:
        yield Row(record.text, record.line, name, False, container, record.fault, record.ambiguity)


def suffix_of(name: str) -> str:
    """The suffix that names a file's format: `.csv` for `Chats.CSV.gz`."""
    stem, suffix = os.path.splitext(name.lower())
    return os.path.splitext(stem)[1] if suffix in COMPRESSIONS else suffix


def _at_least_one(rows: Iterator[Row], name: str) -> Iterator[Row]:
    first = next(rows, None)
    if first is None:
        raise FileError("it holds no conversation.", name)
    yield first
    yield from rows


def _text_rows(chunks: Iterator[str], name: str, shape: str) -> Iterator[Row]:
    """Tables and JSON are read as they come. Any other text is read whole."""
    head = ""
    for chunk in bounded(chunks, name):
        head += chunk
        if chunk.strip():
            break
    if not head.strip():
        raise FileError("it is empty.", name)
    chunks = chain([head], chunks)
    is_json = _starts_as_json(head)
    if shape == "csv" or (not is_json and _is_table(head, name)):
        return rows_of(tables.csv_records(chunks, name), name, "csv")
    if shape == "curl" or (not is_json and _may_be_one_document(head)):
        return _document_rows("".join(bounded(chunks, name)), name, shape)
    return rows_of(split_records(chunks, name), name)


def _starts_as_json(head: str) -> bool:
    """Token ids and the lines of a log may start with a bracket too."""
    if not _JSON_START.match(head) or _NUMBERS.match(head):
        return False
    return not LOG_LINE.match(head, 0, head.find("{"))


def _is_table(head: str, name: str) -> bool:
    is_fenced = head.lstrip().startswith("```")
    return (suffix_of(name) in tables.CSV_SUFFIXES and not is_fenced) or tables.is_csv(head)


def _may_be_one_document(head: str) -> bool:
    """False for JSON Lines that only begin with a bad line, and that may be of any size."""
    first_line, _, rest = head.lstrip().partition("\n")
    has_mark = first_line.startswith(("```", "#", "curl")) or "<|" in first_line
    return has_mark or bool(LOG_LINE.match(first_line)) or not rest.lstrip().startswith('{"')


def _document_rows(text: str, name: str, shape: str) -> Iterator[Row]:
    inside = without_fence(text)
    # `read_printed` drops the fence around a prompt itself, and tells of it.
    if inside != text and not is_prompt(inside.strip()) and not IDS.fullmatch(inside.strip()):
        return _text_rows(iter([inside]), name, shape)
    if shape == "curl" or captures.CURL.match(text):
        return rows_of(captures.curl_records(text, name), name, "curl")
    if EVENT_STREAM.match(text):
        records = stream_records(text)
        return (Row(record.text, record.line, name, container="stream") for record in records)
    if LOG_LINE.search(text) and not is_prompt(text):
        logged = list(captures.logged_records(text))
        if logged:
            return rows_of(iter(logged), name, "log")
    prompts = _prompt_rows(text, name)
    if prompts:
        return iter(prompts)
    return rows_of(split_records(iter([text]), name), name)  # To be refused, line by line.


def _prompt_rows(text: str, name: str) -> list[Row]:
    if SEVERAL_VALUES.match(text):
        return []
    rows = []
    for printed in read_printed(text, name):
        if is_prompt(printed.value):
            container = "" if isinstance(printed.value, str) else "ids"
            rows.append(Row(str(printed.value), printed.line, name, True, container))
    return rows
