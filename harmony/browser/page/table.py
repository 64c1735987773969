"""The table of an open log: its rows as they are found, filtered, sorted and measured."""

from __future__ import annotations

import io
from bisect import bisect_left
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any, TypedDict, cast

from harmony.browser.page import blobs
from harmony.browser.page.exchanges import RequestEntry, is_request_log, request_entry
from harmony.browser.page.measuring import SharedLog
from harmony.browser.page.session import Call, EncodingSwitches
from harmony.chat import Role
from harmony.errors import InputError
from harmony.files import FileError, Row
from harmony.files.filters import entry_of
from harmony.files.log import NUMBERS, Selection

# A row of fewer characters is measured as soon as it is on the screen, ahead of its turn.
_SHORT_ROW = 50_000
_ENTRIES_KEPT = 2000
_OPENING_LENGTH = 160


class LogSource(EncodingSwitches):
    """Which of the page's logs a request is about, and how its rows are measured."""

    id: int
    context_length: int


class TableQuery(TypedDict):
    """`search` is text to find, `where` a filter, and `sort` a column, "line" or "run"."""

    search: str
    where: str
    sort: str
    descending: bool


class EntryFigures(TypedDict):
    tokens: int | None
    turns: int
    calls: int
    problems: int
    repairs: int
    tools: list[str]
    faults: list[str]


class TableEntry(TypedDict):
    """A row's line in the table. It has no `figures` until it has been measured.

    In the worker's log, it has a `request`. `run` has the first row of its run and its step,
    once those are known.
    """

    row: int
    opening: str
    figures: EntryFigures | None
    request: RequestEntry | None
    run: tuple[int, int] | None


class LogTable:
    def __init__(self, call: Call, source: LogSource) -> None:
        name, blob = call.only_file()
        self.source = source
        self._file = blobs.BlobFile(blob)
        self.log = SharedLog(
            call.session.encoding_for(source),
            io.BufferedReader(self._file),
            name=name,
            context_length=source["context_length"],
            spool=blobs.new_spool,
        )
        self.progress = self.log.scanner
        self.index = self.progress.index
        # None while every row is listed in the file's order, which takes no look at the rows.
        self.selection: Selection | None = None
        self._filter = ("", "", False)
        self._sort = ("line", False)
        self._order: list[int] = []
        self._entries: dict[int, TableEntry] = {}
        self._edits: dict[int, str] = {}
        self.has_requests = is_request_log(self.index)
        # For each row so far of the worker's log, the first row of its run, and its step.
        self._runs: list[tuple[int, int]] = []

    def follow(self, blob: Any) -> bool:
        """Take in what the file has gained, if anything. False if the table must be made anew."""
        if blob.size <= self._file.size:
            return True
        self._file.follow(blob)
        return self.index.follow()

    def set_edits(self, edits: dict[int, str]) -> None:
        """`edits` has the line of JSON that stands for each row that the user has changed."""
        changed = {number for number, _ in edits.items() ^ self._edits.items()}
        for number in filter(self.index.has, changed):
            row = self.index[number]
            if number in edits:
                row = Row(edits[number], row.line, row.name)
            self.progress.replace(number, row)
            self._entries.pop(number, None)
        self._edits = edits
        if changed and self.selection:
            self.selection = Selection(self.log, *self._filter)
            self._order = []

    def set_query(self, query: TableQuery) -> None:
        """The matches found so far stay, unless the query needs other ones."""
        new_filter = _filter_of(query)
        new_sort = (query["sort"], query["descending"])
        if new_filter != self._filter:
            self.selection = self.select(query) if any(new_filter) else None
        if new_filter != self._filter or new_sort != self._sort:
            self._filter = new_filter
            self._sort = new_sort
            self._order = []

    def select(self, query: TableQuery) -> Selection:
        """A new selection, which has looked at no row yet."""
        return Selection(self.log, *_filter_of(query))

    def order(self) -> Sequence[int]:
        """The numbers of the rows that are known to match, as the table lists them."""
        column, is_descending = self._sort
        if column == "run":
            return self._order_by_run(is_descending)
        if self.selection is None:
            numbers = range(len(self.index))
            return numbers[::-1] if is_descending else numbers
        if len(self._order) != len(self.selection.matches):
            self._order = self.selection.sorted(column, is_descending)
        return self._order

    def _order_by_run(self, is_descending: bool) -> list[int]:
        """Runs in the order that they began, and each one's requests in theirs."""
        numbers = self.selection.matches if self.selection else range(len(self.index))
        placed = numbers[: bisect_left(numbers, len(self._runs))]
        if len(self._order) != len(placed):
            self._order = sorted(placed, key=lambda n: self._runs[n][0], reverse=is_descending)
        return self._order

    def work(self, seconds: float) -> None:
        """List, group and measure rows for a while. The user waits in that order."""
        deadline = perf_counter() + seconds
        list_next = self.selection.check_next if self.selection else self.index.find_next
        for step in (list_next, self._place_next, self.log.measure_some):
            if repeat_for(deadline - perf_counter(), step):
                return

    def _place_next(self) -> bool:
        """Find one more request's run, and say whether there was one."""
        number = len(self._runs)
        if not self.has_requests or not self.index.has(number):
            return False
        step = self.log.run_step(number)
        if step is None or step.previous is None:
            self._runs.append((number, 1))
        else:
            self._runs.append((self._runs[step.previous][0], step.step))
        return True

    @property
    def is_listed(self) -> bool:
        """Whether all the rows that match are known."""
        if not self.index.is_whole or (self.has_requests and len(self._runs) < len(self.index)):
            return False
        return self.selection is None or self.selection.checked == len(self.index)

    def has_entry(self, number: int) -> bool:
        """Whether `entry` would take no work."""
        return number in self._entries

    def entry(self, number: int) -> TableEntry:
        if number not in self._entries:
            if len(self._entries) > _ENTRIES_KEPT:
                self._entries.clear()
            self._entries[number] = self._new_entry(number)
        entry = self._entries[number].copy()
        measured = self.progress.entry(number)
        if measured:
            entry["figures"] = cast(EntryFigures, measured)
        if number < len(self._runs):
            entry["run"] = self._runs[number]
        return entry

    def _new_entry(self, number: int) -> TableEntry:
        row = self.log[number]
        is_measured = number < self.progress.summary.rows
        figures = None
        if not is_measured and len(row.text) < _SHORT_ROW:
            figures = cast(EntryFigures, entry_of(self.log.figures(number)))
        request = request_entry(row) if self.has_requests else None
        opening = request["gist"] if request else _opening_of(row)
        return {
            "row": number,
            "opening": opening,
            "figures": figures,
            "request": request,
            "run": None,
        }


def repeat_for(seconds: float, step: Callable[[], bool]) -> bool:
    """Call `step` until it returns False or the time is up. Returns whether there is more to do."""
    deadline = perf_counter() + seconds
    while step():
        if perf_counter() > deadline:
            return True
    return False


def _filter_of(query: TableQuery) -> tuple[str, str, bool]:
    """The search, the filter, and whether sorting needs each row to be measured."""
    return query["search"], query["where"].strip(), query["sort"] in NUMBERS


def _opening_of(row: Row) -> str:
    """The first words of a row's first user message, or else why it cannot be read."""
    try:
        messages = row.read().conversation.messages
    except FileError as error:
        return error.problem[:_OPENING_LENGTH]  # The table has the place in its own column.
    except InputError as error:
        return str(error)[:_OPENING_LENGTH]
    if not messages:
        return ""
    from_user = (message for message in messages if message.author.role == Role.USER)
    text = next(from_user, messages[-1]).text
    words = text[: 2 * _OPENING_LENGTH].split()
    return " ".join(words)[:_OPENING_LENGTH]
