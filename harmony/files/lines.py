"""Joins the lines of a file that make one row: a chat's messages, a reply's chunks, or a request
and its reply."""

from collections.abc import Iterator, Mapping
from typing import Any

from harmony.errors import InputError
from harmony.files import captures
from harmony.files.records import Record, is_message, parse_record, record_of, value_or_none
from harmony.files.replies import is_reply
from harmony.files.shapes.agents import is_codex_line
from harmony.files.streams import is_chunk, starts_another
from harmony.limits import check_input_size
from harmony.wire.streams import merge_chunks

_CHAT_IDS = ("conversation_id", "session_id", "chat_id", "thread_id")


def is_part_of_a_row(value: object) -> bool:
    return bool(_kind_of_line(value)) or is_reply(value)


def whole_rows(records: Iterator[Record], name: str) -> Iterator[Record]:
    return _with_replies(_joined(records, name))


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
        is_last_chunk = is_reply(value) and "done" in value
        return (is_chunk(value) or is_last_chunk) and not starts_another(last, value)
    # Codex gains kinds of line faster than we can list them.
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
