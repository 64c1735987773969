"""The conversations in a file, each as a row that is read on its own."""

import io
import os
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, BinaryIO, NamedTuple

from harmony.chat import Conversation
from harmony.errors import InputError, InputWarning, check_choice
from harmony.files import captures, tables
from harmony.files.errors import FileError
from harmony.files.lines import is_part_of_a_row, whole_rows
from harmony.files.printed import IDS, LOG_LINE, read_printed
from harmony.files.reading import Reading, ReadOptions
from harmony.files.records import (
    Record,
    parse_record,
    split_records,
    value_or_none,
)
from harmony.files.shapes.native import is_prompt, read_prompt
from harmony.files.shapes.table import read_value
from harmony.files.streams import stream_records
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

_JSON_START = re.compile(r"\s*(?:\[\s*(?:[\[{\]\"]|\Z)|{)")
# JSON Lines of strings, or of lists of ids.
SEVERAL_VALUES = re.compile(r'\s*(?:"[^\n]*"\s*\n\s*"|\[[0-9][^\n]*\]\s*\n\s*\[)')
_NUMBERS = re.compile(r"[\s\[]*[0-9]")
# A dataset is not parsed twice: only its first records are asked whether lines belong together.
_RECORDS_SAMPLED = 4


class Row(NamedTuple):
    """One conversation of a file, not yet read, so that a bad one harms no other.

    `text` is JSON, or a rendered prompt if `is_prompt`. `container` names what it was taken from,
    such as "har", if that is more than a file of JSON.
    """

    text: str
    line: int
    name: str
    is_prompt: bool = False
    container: str = ""
    fault: str = ""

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
        # The template has rules of its own for which reasoning is dropped.
        keep_reasoning |= DIALECT_RULES[
            check_choice("dialect", dialect, DIALECTS)
        ].has_template_history
        options = ReadOptions(keep_reasoning, dialect, schemas)
        repeated_keys: list[str] = []
        value = self._parsed(repeated_keys)
        try:
            if self.is_prompt:
                return read_prompt(value, options)
            reading = read_value(value, "auto" if shape == self.container else shape, options)
        except InputError as error:
            placed = FileError(str(error), self.name, self.line)
            placed.field, placed.message_index = error.field, error.message_index
            raise placed from None
        for key in dict.fromkeys(repeated_keys):
            lost = InputWarning(f'"{key}" stands twice in one object; only the last is read.')
            reading = reading._replace(losses=(*reading.losses, lost))
        for loss in reading.losses:
            loss.line = self.line
        is_told_by_container = self.container not in ("", "csv", "ids")
        return reading._replace(shape=self.container) if is_told_by_container else reading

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

    def _parsed(self, repeated_keys: list[str] | None) -> Any:
        if not self.is_prompt or self.container == "ids":
            return parse_record(Record(self.text, self.line, self.fault), self.name, repeated_keys)
        check_decoded(self.text, self.name, self.line)
        return self.text

    def placed(self, warning: InputWarning) -> InputWarning:
        return InputWarning(
            f"{self.name}, line {self.line}: {warning}",
            line=self.line,
            field=warning.field,
            message_index=warning.message_index,
        )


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
        others[0].read()
        raise FileError(
            "a second conversation starts here, but one is wanted.", name, others[0].line
        )
    report(map(first.placed, reading.warnings), on_warning)
    return reading.conversation


def stream_rows(stream: BinaryIO, name: str, shape: str = "auto") -> Iterator[Row]:
    """As `read_rows`, for a dataset of any size."""
    has_magic = first_bytes(stream).startswith(tables.PARQUET_MAGIC)
    if has_magic or suffix_of(name) in tables.PARQUET_SUFFIXES:
        return _at_least_one(rows_of(tables.parquet_records(stream, name), name), name)
    return _at_least_one(_text_rows(text_chunks(stream, name), name, shape), name)


def suffix_of(name: str) -> str:
    """`.csv` of `Chats.CSV.gz`."""
    stem, suffix = os.path.splitext(name.lower())
    return os.path.splitext(stem)[1] if suffix in COMPRESSIONS else suffix


def _at_least_one(rows: Iterator[Row], name: str) -> Iterator[Row]:
    if (first := next(rows, None)) is None:
        raise FileError("it holds no conversation.", name)
    yield first
    yield from rows


def _text_rows(chunks: Iterator[str], name: str, shape: str) -> Iterator[Row]:
    head = ""
    for chunk in bounded(chunks, name):
        head += chunk
        if chunk.strip():
            break
    if not head.strip():
        raise FileError("it is empty.", name)
    chunks = chain([head], chunks)
    is_json = (
        _JSON_START.match(head)
        and not _NUMBERS.match(head)
        and not LOG_LINE.match(head, 0, head.find("{"))
    )
    is_named_csv = suffix_of(name) in tables.CSV_SUFFIXES and not head.lstrip().startswith("```")
    if shape == "csv" or (not is_json and (is_named_csv or tables.is_csv(head))):
        return rows_of(tables.csv_records(chunks, name), name, "csv")
    if shape == "curl" or (not is_json and _may_be_one_document(head)):
        return _document_rows("".join(bounded(chunks, name)), name, shape)
    return rows_of(split_records(chunks, name), name)


def _may_be_one_document(head: str) -> bool:
    """As against JSON Lines that begin with a bad line, and that may be of any size."""
    first_line, _, rest = head.lstrip().partition("\n")
    has_mark = first_line.startswith(("```", "#", "curl")) or "<|" in first_line
    return has_mark or bool(LOG_LINE.match(first_line)) or not rest.lstrip().startswith('{"')


def _document_rows(text: str, name: str, shape: str) -> Iterator[Row]:
    inside = without_fence(text)
    if inside != text and not is_prompt(inside.strip()) and not IDS.fullmatch(inside.strip()):
        return _text_rows(iter([inside]), name, shape)
    if shape == "curl" or captures.CURL.match(text):
        return rows_of(captures.curl_records(text, name), name, "curl")
    if EVENT_STREAM.match(text):
        return (Row(r.text, r.line, name, container="stream") for r in stream_records(text))
    if (
        LOG_LINE.search(text)
        and not is_prompt(text)
        and (logged := list(captures.logged_records(text)))
    ):
        return rows_of(iter(logged), name, "log")
    printed = [] if SEVERAL_VALUES.match(text) else read_printed(text, name)
    prompts = [item for item in printed if is_prompt(item.value)]
    if not prompts:
        return rows_of(split_records(iter([text]), name), name)
    return (
        Row(p.value, p.line, name, True)
        if isinstance(p.value, str)
        else Row(str(p.value), p.line, name, True, "ids")
        for p in prompts
    )


def rows_of(records: Iterator[Record], name: str, container: str = "") -> Iterator[Row]:
    sample = list(islice(records, _RECORDS_SAMPLED))
    values = [value_or_none(record.text) for record in sample]
    records = chain(sample, records)
    if len(values) == 1 and captures.is_har(values[0]):
        records, container = captures.har_records(values[0], name), "har"
    elif any(map(is_part_of_a_row, values)):
        records = whole_rows(records, name)
    return (Row(r.text, r.line, name, False, container, r.fault) for r in records)
