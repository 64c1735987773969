"""The methods behind the view of a log. web/src/page/logs/log.ts drives their work in slices.

Every request carries the file and the query, so any worker can answer it, a restarted one too.
"""

from __future__ import annotations

import asyncio
import hashlib
import json
from contextlib import suppress
from time import perf_counter
from typing import TypedDict

from harmony.browser.original import apply_edits, dump_like
from harmony.browser.page import blobs
from harmony.browser.page.cards import Card, to_conversation
from harmony.browser.page.exchanges import Exchange, OpenedRequest, exchange_of, open_request
from harmony.browser.page.failures import describe_error
from harmony.browser.page.files import OpenedConversation, open_row, original_of
from harmony.browser.page.losses import describe_unapplied
from harmony.browser.page.restoring import shorten_list
from harmony.browser.page.row_forms import ShownRow, show_row
from harmony.browser.page.session import Call, StreamingCall, Switches, method
from harmony.browser.page.table import LogSource, LogTable, TableEntry, TableQuery, repeat_for
from harmony.errors import HarmonyError
from harmony.files import Row, holds_output
from harmony.files.filters import value_of
from harmony.files.log import line_of
from harmony.files.metadata import with_conversation
from harmony.nesting import Json

_FEW_ROWS = 100
# In characters. A larger file gets a Python of its own.
_SMALL_FILE = 512 * 1024
_SECONDS_A_PAGE = 0.04
_SECONDS_A_SLICE = 0.02


class OpenedLog(TypedDict):
    is_small: bool
    has_requests: bool


class LogProgress(TypedDict):
    """`rows` have been found, and `is_whole` if that is all. Of those, `matches` match the query,
    and `is_listed` if that is all.

    `listed` and `measured` are fractions of the file. `bad` counts the measured rows that cannot be
    read. `fault` is what ended the reading before the file's end. A file that `has_requests` is the
    worker's log.
    """

    rows: int
    is_whole: bool
    matches: int
    is_listed: bool
    listed: float
    measured: float
    is_done: bool
    bad: int
    fault: str | None
    has_requests: bool


class LineEnds(TypedDict):
    """As `RowIndex.add_lines` takes them."""

    start: int
    ends: list[int]
    all_open_json: bool


class TablePage(TypedDict):
    """If `is_cut`, the time ran out before the last entry that was asked for."""

    entries: list[TableEntry]
    is_cut: bool


class NumberedRow(ShownRow):
    row: int


class RowFacts(TypedDict):
    """`digest` tells whether a copy that was saved earlier is one of this very row."""

    line: int
    digest: str


class OpenedRow(OpenedConversation, RowFacts):
    pass


class UnreadableRow(RowFacts):
    """`source` is its text, for the user to correct."""

    failure: str
    source: str


class WrittenRow(TypedDict):
    """A line of JSON. `notes` tell where that is more or less than the row with the edits."""

    text: str
    notes: list[str]


class TablePlace(TypedDict):
    """A row's number in the file, and its position in the table."""

    row: int
    position: int


class _BarBasics(TypedDict):
    name: str
    value: int
    where: str


class SummaryBar(_BarBasics, total=False):
    """`where` is the filter that gives the bar's rows."""

    is_bad: bool
    calls: int


class SummaryCharts(TypedDict):
    rows: int
    rows_with_faults: int
    turns: int
    length: dict[str, int]
    context_length: int
    lengths: list[SummaryBar]
    channels: list[SummaryBar]
    tools: list[SummaryBar]
    faults: list[SummaryBar]


class _OpenTables(dict[int, LogTable]):
    """By the ids of their logs. There are two while one takes another's place."""


def _table_of(call: Call, source: LogSource, query: TableQuery | None = None) -> LogTable:
    """The table of a log. It is made anew if this worker has none, or the source has changed."""
    tables = call.session.state(_OpenTables)
    table = tables.get(source["id"])
    if table is None or table.source != source or not table.follow(call.only_file()[1]):
        table = LogTable(call, source)
        tables[source["id"]] = table
    if query is not None:
        table.set_query(query)
    return table


@method
def prepare(call: Call) -> None:
    """Have the readers imported, as any call here does, while the user is still choosing a file."""


@method
def open(call: Call, source: LogSource) -> OpenedLog | None:
    """None for what is no log: one conversation, a few replies, or a short file of bad rows."""
    try:
        table = LogTable(call, source)
    except HarmonyError:
        return None
    index = table.index
    size = 0
    count = 0
    while size <= _SMALL_FILE and index.has(count):
        size += len(index[count].text)
        count += 1
    if not index.has(1) and not table.has_requests:
        return None

    if not table.has_requests and not index.has(_FEW_ROWS):
        name, blob = call.only_file()
        if holds_output(blobs.open_blob(blob).read(), name) or not _has_a_readable_row(table):
            return None
    call.session.state(_OpenTables)[source["id"]] = table
    return {"is_small": size <= _SMALL_FILE, "has_requests": table.has_requests}


def _has_a_readable_row(table: LogTable) -> bool:
    for number in range(len(table.index)):
        with suppress(HarmonyError):
            table.index[number].read()
            return True
    return False


@method
def close(call: Call, id: int) -> None:
    call.session.state(_OpenTables).pop(id, None)


@method
def work(
    call: Call, source: LogSource, query: TableQuery, seconds: float, only_find: bool
) -> LogProgress:
    """Work on the table for that long, and tell how far it is."""
    table = _table_of(call, source, query)
    if only_find:
        repeat_for(seconds, table.index.find_next)
    else:
        table.work(seconds)
    index = table.index
    summary = table.progress.summary
    if table.selection:
        matches = len(table.selection.matches)
        checked = table.selection.checked
    else:
        matches = checked = len(index)
    if query["sort"] == "run":
        matches = len(table.order())
    fraction_found = index.bytes_read / max(1, index.size)
    return {
        "rows": len(index),
        "is_whole": index.is_whole,
        "matches": matches,
        "is_listed": table.is_listed,
        "listed": fraction_found * checked / max(1, len(index)),
        "measured": fraction_found * summary.rows / max(1, len(index)),
        "is_done": table.is_listed and summary.rows == len(index),
        "bad": summary.rows_with("cannot-read"),
        "fault": describe_error(index.fault) if index.fault else None,
        "has_requests": table.has_requests,
    }


@method
def add_lines(call: Call, source: LogSource, lines: LineEnds) -> None:
    """Spare Python the search for these lines."""
    _table_of(call, source).index.add_lines(**lines)


@method
def trade(call: Call, source: LogSource, measured: str | None) -> str | None:
    """Take a helper's figures, and give it more rows. None if there are no more."""
    log = _table_of(call, source).log
    if measured:
        log.take_back(measured)
    return log.lend()


@method
def exchange(call: Call, source: LogSource, row: int) -> Exchange:
    """One request of the worker's log, and what came of it."""
    return exchange_of(_table_of(call, source).log, row)


@method
def request(call: Call, source: LogSource, row: int, options: Switches) -> OpenedRequest:
    """The same request as a conversation that ends where the model began."""
    return open_request(call.session, _table_of(call, source).log, row, options)


@method
def page(call: Call, source: LogSource, query: TableQuery, start: int, count: int) -> TablePage:
    """The first of these entries, as many as a moment allows. The page asks again for the rest."""
    table = _table_of(call, source, query)
    deadline = perf_counter() + _SECONDS_A_PAGE
    entries: list[TableEntry] = []
    for number in table.order()[start : start + count]:
        is_late = bool(entries) and perf_counter() >= deadline
        if is_late and not table.has_entry(number):
            return {"entries": entries, "is_cut": True}
        entries.append(table.entry(number))
    return {"entries": entries, "is_cut": False}


@method
def numbers(call: Call, source: LogSource, query: TableQuery, start: int, count: int) -> list[int]:
    """The numbers of the rows at these positions in the table."""
    return list(_table_of(call, source, query).order()[start : start + count])


@method
def conversations(
    call: Call, source: LogSource, query: TableQuery, start: int, count: int, form: str
) -> list[NumberedRow]:
    """The rows at these positions in the table, for reading."""
    return [shown(call, source, row, form) for row in numbers(call, source, query, start, count)]


@method
def shown(call: Call, source: LogSource, row: int, form: str) -> NumberedRow:
    """One row, for reading."""
    log = _table_of(call, source).log
    return {**show_row(log.encoding, log[row], form), "row": row}


@method
def row(
    call: Call, source: LogSource, row: int, options: Switches
) -> OpenedRow | UnreadableRow | None:
    """One row, for editing. None if the file has no such row."""
    index = _table_of(call, source).index
    if not index.has(row):
        return None
    facts = _facts_of(index[row])
    try:
        opened = open_row(call, index[row], options)
    except HarmonyError as error:
        return UnreadableRow(**facts, failure=describe_error(error), source=index[row].text)
    opened["draft"]["original"] = original_of(index[row])
    return OpenedRow(**opened, **facts)


@method
def facts(call: Call, source: LogSource, rows: list[int]) -> list[RowFacts | None]:
    """For each of these rows that the file has."""
    index = _table_of(call, source).index
    return [_facts_of(index[row]) if index.has(row) else None for row in rows]


def _facts_of(row: Row) -> RowFacts:
    digest = hashlib.sha256(row.text.encode(errors="backslashreplace")).hexdigest()
    return {"line": row.line, "digest": digest[:24]}


@method
def write_row(call: Call, original: str | None, messages: list[Card]) -> WrittenRow:
    """A row in its own shape, with the edits that `messages` has."""
    if original is None:
        note = "It could not be read, so its cards are written as Harmony JSON."
        return {"text": with_conversation(None, to_conversation(messages)).text, "notes": [note]}
    edited = apply_edits(original, to_conversation(messages))
    unapplied = describe_unapplied(edited)
    reading = edited.reading
    has_marks = reading.untaught or reading.rejected is not None or reading.label is not None
    if unapplied and not has_marks:
        note = "Its shape has no place for these edits, so it is written as Harmony JSON."
        return {"text": with_conversation(edited.value, edited.wanted).text, "notes": [note]}
    if unapplied:
        unapplied.insert(0, "To keep its weights or labels, it is written without these edits:")
    is_untouched = edited.value == value_of(Row(original, 1, "the original"))
    text = original if is_untouched else dump_like(edited.value, original)
    return {"text": text, "notes": shorten_list(unapplied)}


@method
def edit(call: Call, source: LogSource, rows: dict[str, str]) -> None:
    """Have the table hold these lines, by their rows' numbers, in the place of the file's."""
    _table_of(call, source).set_edits({int(number): text for number, text in rows.items()})


@method
def step(call: Call, source: LogSource, query: TableQuery, row: int, by: int) -> TablePlace | None:
    """The row `by` places on in the table, or the nearest. From an unlisted one, the first."""
    table = _table_of(call, source, query)
    table.index.has(row + by)  # This reads the file as far as that row.
    order = table.order()
    if not order:
        return None
    position = 0
    if row in order:
        position = max(0, min(order.index(row) + by, len(order) - 1))
    return {"row": order[position], "position": position}


@method
def summary(call: Call, source: LogSource) -> SummaryCharts:
    """The figures of `harmony lint --summary`, for the rows that have been measured."""
    figures = _table_of(call, source).progress.summary.to_dict()
    channels = [
        SummaryBar(name=name, value=tokens, where=_filter_for(name, "channels"))
        for name, tokens in figures["tokens_by_channel"].items()
    ]
    tools = [
        SummaryBar(
            name=name, value=tool["tokens"], where=_filter_for(name, "tools"), calls=tool["calls"]
        )
        for name, tool in figures["tools"].items()
    ]
    faults = [
        SummaryBar(
            name=code,
            value=fault["rows"],
            where=_filter_for(code, "faults"),
            is_bad=fault["severity"] == "error",
        )
        for code, fault in figures["faults"].items()
    ]
    return {
        "rows": figures["rows"],
        "rows_with_faults": figures["rows_with_faults"],
        "turns": figures["turns"],
        "length": figures["length"],
        "context_length": figures["context_length"],
        "lengths": _length_bars(figures["lengths"], figures["context_length"]),
        "channels": channels,
        "tools": tools,
        "faults": faults,
    }


def _filter_for(name: str, column: str) -> str:
    return f"{json.dumps(name, ensure_ascii=False)} in {column}"


def _length_bars(buckets: list[Json], context_length: int) -> list[SummaryBar]:
    bars = []
    lower_bound = ""
    for bucket in buckets:
        bound = bucket["up_to"]
        bars.append(
            SummaryBar(
                name=f"up to {bound:,}",
                value=bucket["rows"],
                where=f"{lower_bound}tokens <= {bound}",
                is_bad=bound > context_length,
            )
        )
        lower_bound = f"{bound} < "
    return bars


@method
async def export(
    call: StreamingCall[str],
    source: LogSource,
    query: TableQuery,
    only: list[int] | None,
    without: list[int],
    edits: dict[str, str],
) -> int:
    """Send rows as JSON Lines, and count them: those of `only`, or else all that match.

    `edits` is as `edit` takes it.
    """
    edit(call, source, edits)
    table = _table_of(call, source)
    chosen = only if only is not None else await _all_matches(table, query)
    left_out = set(without)
    sender = blobs.FileSender(call)
    count = 0
    for number in chosen:
        if number in left_out:
            continue
        count += 1
        has_sent = sender.write(line_of(table.log[number]))
        if has_sent:
            await asyncio.sleep(0)  # Other requests, such as Cancel, get their turn.
    sender.flush()
    return count


async def _all_matches(table: LogTable, query: TableQuery) -> list[int]:
    table.set_query(query)
    if table.is_listed:
        return list(table.order())
    # A selection of its own, since the user may change the table's query meanwhile.
    selection = table.select(query)
    while repeat_for(_SECONDS_A_SLICE, selection.check_next):
        await asyncio.sleep(0)
    column = "line" if query["sort"] == "run" else query["sort"]
    return selection.sorted(column, query["descending"])
