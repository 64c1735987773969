"""The table of a log. See web/src/page/logs/log.ts, which drives the work in slices.

Every request carries the file and the query, so any worker can answer it, a restarted one too.
"""

from __future__ import annotations

import asyncio
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import perf_counter

from harmony.browser.page import blobs
from harmony.browser.page.cards import to_conversation
from harmony.browser.page.files import is_reply, open_row
from harmony.browser.page.row_forms import show_row
from harmony.browser.page.session import Call, Json
from harmony.browser.page.wording import in_page_words
from harmony.chat import Role
from harmony.errors import HarmonyError, InputError
from harmony.files import Log, Row, holds_output
from harmony.files.log import NUMBERS, Progress, Selection, entry_of, line_of, value_of
from harmony.files.metadata import with_conversation

_FEW_ROWS = 100
_SMALL_FILE = 512 * 1024
_SHORT_ROW = 50_000
_PAGE_SECONDS = 0.04
_LINES_KEPT = 2000
_OPENING_LENGTH = 160
_PIECE = 1024 * 1024


class _Table:
    def __init__(self, call: Call, source: Json) -> None:
        (name,) = call.files
        self.source = source
        self.log = Log(
            call.session.encoding_for(source),
            blobs.open_blob(call.files[name]),
            name=name,
            context_length=source["context_length"],
            spool=blobs.new_spool,
        )
        self.progress = Progress(self.log)
        self.index = self.progress.index
        self.selection: Selection | None = None
        self._query: tuple[str, str, bool] = ("", "", False)
        self._sort: tuple[str, bool] = ("line", False)
        self._order: list[int] = []
        self._lines: dict[int, Json] = {}

    def ask(self, query: Json) -> None:
        asked = (query["search"], query["where"].strip(), query["sort"] in NUMBERS)
        sort = (query["sort"], query["descending"])
        if asked != self._query:
            self.selection = Selection(self.log, *asked) if any(asked) else None
        if (asked, sort) != (self._query, self._sort):
            self._query, self._sort, self._order = asked, sort, []

    def order(self) -> Sequence[int]:
        """The rows that are known to match, as the table lists them."""
        if self.selection is None:
            return range(len(self.index))[:: -1 if self._sort[1] else 1]
        if len(self._order) != len(self.selection.matches):
            self._order = self.selection.sorted(*self._sort)
        return self._order

    def work(self, seconds: float) -> None:
        """What the user is waiting for comes first."""
        if self.selection and _repeat(self.selection.check_next, seconds):
            return
        is_finding = _repeat(self.index.find_next, seconds / 2)
        _repeat(self.progress.measure_next, seconds / 2 if is_finding else seconds)

    @property
    def is_listed(self) -> bool:
        checked = self.selection.checked if self.selection else len(self.index)
        return self.index.is_whole and checked == len(self.index)

    def line(self, number: int, may_work: bool) -> Json | None:
        """None if it would take work. A short row is measured ahead of its turn."""
        if number not in self._lines:
            if not may_work:
                return None
            if len(self._lines) > _LINES_KEPT:
                self._lines.clear()
            row = self.log[number]
            is_early = number >= self.progress.summary.rows and len(row.text) < _SHORT_ROW
            self._lines[number] = {
                "row": number,
                "opening": _opening(row),
                "figures": entry_of(self.log.figures(number)) if is_early else None,
            }
        line = self._lines[number]
        return {**line, "figures": self.progress.entry(number) or line["figures"]}


def _opening(row: Row) -> str:
    try:
        messages = row.read().conversation.messages
    except InputError as error:
        return str(getattr(error, "problem", error))[:_OPENING_LENGTH]
    asked = [message for message in messages if message.author.role == Role.USER]
    text = (asked[0] if asked else messages[-1]).text if messages else ""
    return " ".join(text[: 2 * _OPENING_LENGTH].split())[:_OPENING_LENGTH]


class _Tables(dict[int, _Table]):
    """By the ids of their logs. There are two while one takes another's place."""


def _table(call: Call, source: Json, query: Json | None = None) -> _Table:
    tables = call.session.state(_Tables)
    table = tables.get(source["id"])
    if table is None or table.source != source:
        table = tables[source["id"]] = _Table(call, source)
    if query is not None:
        table.ask(query)
    return table


def _repeat(step: Callable[[], bool], seconds: float) -> bool:
    """Whether there is more to do."""
    deadline = perf_counter() + seconds
    while step():
        if perf_counter() > deadline:
            return True
    return False


def open(call: Call, source: Json) -> Json | None:
    """None for what is no log: one conversation, a few replies, or a short file of bad rows."""
    try:
        table = _Table(call, source)
    except HarmonyError:
        return None
    index, size, count = table.index, 0, 0
    while size <= _SMALL_FILE and index.has(count):
        size, count = size + len(index[count].text), count + 1
    if not index.has(1):
        return None
    is_short = index.is_whole and len(index) <= _FEW_ROWS
    if is_short and not _holds_conversations(call, [index[at] for at in range(len(index))]):
        return None
    call.session.state(_Tables)[source["id"]] = table
    return {"is_small": index.is_whole and size <= _SMALL_FILE}


def _holds_conversations(call: Call, rows: list[Row]) -> bool:
    with suppress(HarmonyError):
        return not is_reply(rows[0])
    (name,) = call.files
    if holds_output(blobs.open_blob(call.files[name]).read(), name):
        return False
    for row in rows:
        with suppress(HarmonyError):
            return bool(row.read())
    return False


def close(call: Call, id: int) -> None:
    call.session.state(_Tables).pop(id, None)


def work(call: Call, source: Json, query: Json, seconds: float) -> Json:
    """See `Progress` in web/src/page/logs/log.ts."""
    table = _table(call, source, query)
    if seconds:
        table.work(seconds)
    index, summary, selection = table.index, table.progress.summary, table.selection
    found = index.bytes_read / max(1, index.size)
    return {
        "rows": len(index),
        "is_whole": index.is_whole,
        "matches": len(selection.matches if selection else index),
        "is_listed": table.is_listed,
        "listed": found * (selection.checked / len(index) if selection else 1),
        "measured": found * summary.rows / len(index),
        "is_done": table.is_listed and summary.rows == len(index),
        "bad": summary.rows_with("cannot-read"),
        "fault": index.fault and in_page_words(index.fault),
    }


def page(call: Call, source: Json, query: Json, start: int, count: int) -> Json:
    """The first of these rows, as many as a moment allows. The page asks again for the rest."""
    table, deadline = _table(call, source, query), perf_counter() + _PAGE_SECONDS
    lines: list[Json] = []
    for number in table.order()[start : start + count]:
        if (line := table.line(number, not lines or perf_counter() < deadline)) is None:
            return {"entries": lines, "is_cut": True}
        lines.append(line)
    return {"entries": lines, "is_cut": False}


def numbers(call: Call, source: Json, query: Json, start: int, count: int) -> list[int]:
    return list(_table(call, source, query).order()[start : start + count])


def conversations(
    call: Call, source: Json, query: Json, start: int, count: int, form: str
) -> list[Json]:
    return [shown(call, source, row, form) for row in numbers(call, source, query, start, count)]


def shown(call: Call, source: Json, row: int, form: str) -> Json:
    log = _table(call, source).log
    return {"row": row, **show_row(log.encoding, log[row], form)}


def row(call: Call, source: Json, row: int, options: Json) -> Json | None:
    """None if the file has no such row."""
    index = _table(call, source).index
    if not index.has(row):
        return None
    try:
        opened = open_row(call, index[row], options)
    except HarmonyError as error:
        opened = {"failure": in_page_words(error)}
    return {**opened, "line": index.lines[row]}


def step(call: Call, source: Json, query: Json, row: int, by: int) -> Json | None:
    """The row `by` places on in the table, or the nearest. From an unlisted one, the first."""
    table = _table(call, source, query)
    table.index.has(row + by)
    order = table.order()
    if not order:
        return None
    position = max(0, min(len(order) - 1, order.index(row) + by)) if row in order else 0
    return {"row": order[position], "position": position}


def summary(call: Call, source: Json) -> Json:
    """The figures of `harmony lint --summary`, with the filter that gives the rows of each bar."""
    figures = _table(call, source).progress.summary.to_dict()
    limit, below, lengths = figures["context_length"], -1, []
    for bucket in figures["lengths"]:
        bound = bucket["up_to"]
        where = f"tokens <= {bound}" if below < 0 else f"{below} < tokens <= {bound}"
        lengths.append(_bar(f"up to {bound:,}", bucket["rows"], where, is_bad=bound > limit))
        below = bound

    def among(name: str, column: str) -> str:
        return f"{json.dumps(name, ensure_ascii=False)} in {column}"

    channels, tools, faults = figures["tokens_by_channel"], figures["tools"], figures["faults"]
    return {
        **{name: figures[name] for name in ("rows", "rows_with_faults", "turns", "length")},
        "context_length": limit,
        "lengths": lengths,
        "channels": [_bar(name, n, among(name, "channels")) for name, n in channels.items()],
        "tools": [
            _bar(name, tool["tokens"], among(name, "tools"), calls=tool["calls"])
            for name, tool in tools.items()
        ],
        "faults": [
            _bar(code, fault["rows"], among(code, "faults"), is_bad=fault["severity"] == "error")
            for code, fault in faults.items()
        ],
    }


def _bar(name: str, value: int, where: str, **more: object) -> Json:
    return {"name": name, "value": value, "where": where, **more}


async def export(
    call: Call,
    source: Json,
    query: Json,
    only: list[int] | None,
    without: list[int],
    edits: dict[str, list[Json]],
) -> int:
    """Sends rows as JSON Lines, and counts them: those of `only`, or else all that match."""
    table = _table(call, source)
    numbers: Sequence[int] | None = only
    if numbers is None:
        numbers = await _all_matches(table, query)
    left_out, waiting, count = set(without), bytearray(), 0
    for number in numbers:
        if number in left_out:
            continue
        row = table.log[number]
        if (cards := edits.get(str(number))) is not None:
            row = with_conversation(value_of(row), to_conversation(cards))
        waiting += line_of(row)
        count += 1
        if len(waiting) >= _PIECE:
            blobs.send(call, waiting)
            waiting.clear()
            await asyncio.sleep(0)
    blobs.send(call, waiting)
    return count


async def _all_matches(table: _Table, query: Json) -> list[int]:
    """With a selection of its own unless the table's is whole: the query may change meanwhile."""
    table.ask(query)
    if table.is_listed:
        return list(table.order())
    selection = Selection(table.log, query["search"], query["where"], query["sort"] in NUMBERS)
    while _repeat(selection.check_next, 0.02):
        await asyncio.sleep(0)
    return selection.sorted(query["sort"], query["descending"])
