"""The conversations in a file, each as a row that is read on its own."""

import io
import os
import re
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from typing import Any, BinaryIO, NamedTuple

from harmony.chat import Conversation
from harmony.errors import InputError, InputWarning, check_choice
from harmony.files import captures, tables
from harmony.files.agents import is_codex_line
from harmony.files.errors import FileError
from harmony.files.native import is_prompt, read_prompt
from harmony.files.printed import IDS, LOG_LINE, read_printed
from harmony.files.reading import Options, Reading
from harmony.files.records import (
    Record,
    is_message,
    parse_record,
    record_of,
    split_records,
    value_or_none,
)
from harmony.files.replies import is_reply
from harmony.files.shapes import read_value
from harmony.files.streams import (
    EVENT_STREAM,
    is_chunk,
    merge_chunks,
    starts_another,
    stream_records,
)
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
from harmony.openai.node import OnWarning, report
from harmony.render.options import DIALECT_RULES, DIALECTS

_JSON_START = re.compile(r"\s*(?:\[\s*(?:[\[{\]\"]|\Z)|{)")
_NUMBERS = re.compile(r"[\s\[]*[0-9]")
# A dataset is not parsed twice: only its first records are asked whether lines belong together.
_RECORDS_SAMPLED = 4
_CHAT_IDS = ("conversation_id", "session_id", "chat_id", "thread_id")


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
        schemas: str = "reference",
        keep_reasoning: bool = False,
    ) -> Reading:
        """`shape` is "auto" or a key of `SHAPES`. A rendered prompt is read so that it renders to
        the same text under `dialect` and `schemas`."""
        # The template has rules of its own for which reasoning is dropped.
        keep_reasoning |= DIALECT_RULES[
            check_choice("dialect", dialect, DIALECTS)
        ].has_template_history
        options = Options(keep_reasoning, dialect, schemas)
        value = self.value()
        try:
            if self.is_prompt:
                return read_prompt(value, options)
            reading = read_value(value, "auto" if shape == self.container else shape, options)
        except InputError as error:
            placed = FileError(str(error), self.name, self.line)
            placed.field, placed.message_index = error.field, error.message_index
            raise placed from None
        for loss in reading.losses:
            loss.line = self.line
        is_told_by_container = self.container not in ("", "csv", "ids")
        return reading._replace(shape=self.container) if is_told_by_container else reading

    def conversation(
        self,
        shape: str = "auto",
        *,
        schemas: str = "reference",
        keep_reasoning: bool = False,
        on_warning: OnWarning | None = None,
    ) -> Conversation:
        """As `read`. Warnings go to `on_warning`, or else to Python's `warnings`."""
        reading = self.read(shape, schemas=schemas, keep_reasoning=keep_reasoning)
        report(map(self.placed, reading.warnings), on_warning)
        return reading.conversation

    def value(self) -> Any:
        """The row's JSON; of a prompt, its text or its token ids."""
        if not self.is_prompt or self.container == "ids":
            return parse_record(Record(self.text, self.line, self.fault), self.name)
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
    schemas: str = "reference",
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
    if first_bytes(stream).startswith(tables.PARQUET_MAGIC) or suffix_of(name) in (
        ".parquet",
        ".pq",
    ):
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
    is_named_csv = suffix_of(name) in (".csv", ".tsv")
    if shape == "csv" or (not is_json and (is_named_csv or tables.is_csv(head))):
        return rows_of(tables.csv_records(chunks, name), name, "csv")
    if shape == "curl" or (not is_json and _may_be_one_document(head)):
        return _document_rows("".join(bounded(chunks, name)), name, shape)
    return rows_of(split_records(chunks, name), name)


def _may_be_one_document(head: str) -> bool:
    """As against JSON Lines that begin with a bad line, and that may be of any size."""
    second_line = head.lstrip().partition("\n")[2]
    has_mark = head.lstrip().startswith(("```", "<|", "#", "curl")) or LOG_LINE.match(head.lstrip())
    return (
        bool(has_mark)
        or not second_line.lstrip().startswith('{"')
        or "<|" in head.lstrip().partition("\n")[0]
    )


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
    is_strings = text.lstrip().startswith('"') and "\n" in text.strip()
    prompts = [] if is_strings else [p for p in read_printed(text, name) if is_prompt(p.value)]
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
    elif any(_kind_of_line(value) or is_reply(value) for value in values):
        records = _with_replies(_joined(records, name))
    return (Row(r.text, r.line, name, False, container, r.fault) for r in records)


def _kind_of_line(value: object) -> str:
    """The kind of a line that is only a part of a row."""
    if is_chunk(value):
        return "chunk"
    return "message" if not is_reply(value) and (is_message(value) or is_codex_line(value)) else ""


def _joined(records: Iterator[Record], name: str) -> Iterator[Record]:
    """Join the lines of one conversation, or of one streamed reply. A bad line stands alone."""
    run: list[tuple[Record, Any]] = []
    kind, size = "", 0
    for record in records:
        try:
            value = parse_record(record, name)
        except InputError:
            yield record
            continue
        if run and not _continues(kind, run[-1][1], value):
            yield _as_one(kind, run)
            run, size = [], 0
        kind = kind if run else _kind_of_line(value)
        if kind:
            run.append((record, value))
            size += len(record.text)
            check_input_size(size, f"{name}, line {run[0][0].line}: the conversation")
        else:
            yield record
    if run:
        yield _as_one(kind, run)


def _continues(kind: str, last: Any, value: Any) -> bool:
    if kind == "chunk":
        return (is_chunk(value) or (is_reply(value) and "done" in value)) and not starts_another(
            last, value
        )
    is_of_codex = isinstance(value, Mapping) and "payload" in value and "payload" in last
    if not (is_of_codex or _kind_of_line(value) == kind):
        return False
    return all(value.get(key) == last.get(key) for key in _CHAT_IDS)


def _as_one(kind: str, run: list[tuple[Record, Any]]) -> Record:
    line = run[0][0].line
    if kind == "chunk":
        return record_of(merge_chunks(value for _, value in run), line)
    return Record(f"[{','.join(record.text for record, _ in run)}]", line)


def _with_replies(records: Iterator[Record]) -> Iterator[Record]:
    """Join a request and the reply on the next line, unless other requests wait for theirs."""
    request: Record | None = None
    waiting = 0
    for record in records:
        value = value_or_none(record.text)
        if request and waiting == 1 and is_reply(value):
            yield Record(f'{{"request": {request.text}, "response": {record.text}}}', request.line)
            request, waiting = None, 0
            continue
        if request:
            yield request
        request = record if captures.is_request(value) and not is_reply(value) else None
        waiting = max(0, waiting + bool(request) - is_reply(value))
        if request is None:
            yield record
    if request:
        yield request
