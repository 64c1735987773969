"""A file of many conversations as a table, to search, filter, sort and export.

Only offsets and small figures are held, and all work is done a row at a time, so that a page can
do it in slices.
"""

import io
import json
import os
import re
from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, BinaryIO, NamedTuple

from harmony.encoding import HarmonyEncoding
from harmony.errors import HarmonyError, check_choice
from harmony.files.figures import MODEL_CONTEXT, RowFigures, RowMeasurer
from harmony.files.filters import FIGURES, RowFilter, RowNames, entry_of, value_of
from harmony.files.index import RowIndex, temporary_file
from harmony.files.records import value_or_none
from harmony.files.rows import Row
from harmony.files.saving import Destination
from harmony.files.shapes.native import is_prompt
from harmony.files.summary import Summary
from harmony.files.traffic import AgentRuns, RunStep
from harmony.tokens import START

NUMBERS = ("tokens", "turns", "calls", "problems", "repairs")
SORTS = ("line", *NUMBERS)

_UNKNOWN = -1  # In an array of figures, which cannot hold None.
_IDS = str(START)  # A row that has this may be a prompt as token ids.


class _Labels(NamedTuple):
    shape: str | None
    tools: tuple[str, ...]
    channels: tuple[str, ...]
    faults: tuple[str, ...]


class Log:
    """The rows of a file, counted from 0. `file` is a path, bytes or a seekable binary file.

        with Log(encoding, "chats.jsonl.gz") as log:
            log.write("long.jsonl", log.select(where="tokens > 8000", sort="tokens"))

    `spool` makes the scratch file for rows that cannot be read in place, as those in gzip.
    """

    def __init__(
        self,
        encoding: HarmonyEncoding,
        file: str | os.PathLike[str] | bytes | BinaryIO,
        *,
        name: str | None = None,
        shape: str = "auto",
        context_length: int = MODEL_CONTEXT,
        spool: Callable[[], BinaryIO] = temporary_file,
    ) -> None:
        self.encoding = encoding
        self._shape = shape
        self._paths = [os.fspath(file)] if isinstance(file, str | os.PathLike) else []
        self._summary = Summary(context_length)
        self._measure = RowMeasurer(encoding, shape, context_length)
        self._numbers = {figure: array("i") for figure in NUMBERS}
        self._labels: list[_Labels] = []
        self._replacements: dict[int, Row] = {}
        self._runs = AgentRuns()
        # Most rows have the same labels, and share one object for them.
        self._shared_labels: dict[_Labels, _Labels] = {}
        with ExitStack() as stack:
            if isinstance(file, str | os.PathLike):
                name = name or os.fspath(file)
                file = stack.enter_context(open(file, "rb"))
            stream = io.BytesIO(file) if isinstance(file, bytes) else file
            self._index = RowIndex(stream, name or "input", shape, spool)
            stack.callback(self._index.close)
            self._index.find_next()
            self._open = stack.pop_all()

    def __enter__(self) -> "Log":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._open.close()

    def __len__(self) -> int:
        while self._index.find_next():
            pass
        self._check_whole()
        return len(self._index)

    def __getitem__(self, number: int) -> Row:
        if number < 0:
            number += len(self)
        return self._replacements.get(number) or self._index[number]

    def figures(self, number: int) -> RowFigures:
        return self._measure(self[number])

    def run_step(self, number: int) -> RunStep | None:
        """A request's place in an agent's run. None if the row is no line of the worker's log."""
        while len(self._runs.steps) <= number:
            self._runs.add(self[len(self._runs.steps)])
        return self._runs.steps[number]

    def summary(self) -> Summary:
        """The figures of all rows, as `harmony lint --summary` prints them."""
        while self._measure_next():
            pass
        self._check_whole()
        return self._summary

    def select(
        self, search: str = "", *, where: str = "", sort: str = "line", descending: bool = False
    ) -> list[int]:
        """The rows that hold the text `search`, in any case, and meet the condition `where`."""
        selection = Selection(self, search, where, sort in NUMBERS)
        check_choice("sort", sort, SORTS)
        while selection.check_next():
            pass
        self._check_whole()
        return selection.sorted(sort, descending)

    def write(self, path: str | os.PathLike[str], numbers: Iterable[int]) -> None:
        """Saves rows as JSON Lines. A row that was such a line keeps its bytes, but for padding."""
        destination = Destination(os.fspath(path), private_as=self._paths, force=True)
        with destination.replacing() as file:
            file.writelines(line_of(self[number]) for number in numbers)

    def _check_whole(self) -> None:
        """Raise if the file is damaged: the rows before that must not pass for all of it."""
        if self._index.fault:
            raise self._index.fault

    def _measure_next(self) -> bool:
        """Measure one more row, and say whether there was one."""
        number = len(self._labels)
        if not self._index.has(number):
            return False
        figures = self.figures(number)
        self._summary.add(figures)
        self._note_figures(number, figures)
        return True

    def _note_figures(self, number: int, figures: RowFigures) -> None:
        """For the next row, or again for one that has been measured."""
        entry = entry_of(figures)
        place = slice(number, number + 1)
        for name, column in self._numbers.items():
            column[place] = array("i", [_UNKNOWN if entry[name] is None else entry[name]])
        labels = _Labels(*(entry[name] for name in _Labels._fields))
        self._labels[place] = [self._shared_labels.setdefault(labels, labels)]

    def _replace(self, number: int, row: Row) -> None:
        is_measured = number < len(self._labels)
        if is_measured:
            self._summary.remove(self.figures(number))
        self._replacements[number] = row
        if is_measured:
            figures = self.figures(number)
            self._summary.add(figures)
            self._note_figures(number, figures)

    def _figure(self, number: int, name: str) -> Any:
        if name in self._numbers:
            value = self._numbers[name][number]
            return None if value == _UNKNOWN else value
        label = getattr(self._labels[number], name)
        return list(label) if isinstance(label, tuple) else label


class LogScanner:
    """A log's work, one row at a time, for a caller that must not block."""

    def __init__(self, log: Log) -> None:
        self.index = log._index
        self.summary = log._summary
        self.measure_next = log._measure_next
        # Puts a row in the place of the file's, for all figures, filters and exports.
        self.replace = log._replace
        self._log = log

    def entry(self, number: int) -> dict[str, Any] | None:
        """A row's figures as `entry_of` gives them, or None if it is not measured yet."""
        if number >= self.summary.rows:
            return None
        return {name: self._log._figure(number, name) for name in FIGURES}


class Selection:
    """The rows that match, among the first `checked`. With `measured`, all have their figures."""

    def __init__(self, log: Log, search: str, where: str, measured: bool) -> None:
        self.matches = array("I")
        self.checked = 0
        self._log = log
        self._search = search.lower()
        self._escapes = _escapes_that_may_hide(search)
        self._filter = RowFilter(where) if where.strip() else None
        self.needs_figures = measured or bool(self._filter and self._filter.needs_figures)

    def check_next(self) -> bool:
        """Check one more row, and say whether there was one."""
        log = self._log
        number = self.checked
        if not log._index.has(number):
            if self._filter:
                self._filter.refuse_unseen_names()
            return False
        if self.needs_figures and number == len(log._labels):
            log._measure_next()
        if self._meets(number) and (not self._search or self._holds_text(log[number])):
            self.matches.append(number)
        self.checked += 1
        return True

    def sorted(self, sort: str, descending: bool) -> list[int]:
        """Rows with equal figures stay in the order of the file."""
        key = None if sort == "line" else self._log._numbers[sort].__getitem__
        return sorted(self.matches, key=key, reverse=descending)

    def _meets(self, number: int) -> bool:
        if self._filter is None:
            return True
        log = self._log
        names = RowNames(
            partial(log.__getitem__, number),
            log._shape,
            figure=partial(log._figure, number),
            run_step=partial(log.run_step, number),
        )
        return self._filter.holds(names)

    def _holds_text(self, row: Row) -> bool:
        # Parsing is slow, so it is only for rows that may match: as they stand, or once unescaped.
        may_match = (
            self._search in row.text.lower() or _IDS in row.text or self._escapes.search(row.text)
        )
        if not may_match:
            return False
        value = value_of(row)
        texts = _texts_in(row.text if value is None else value, self._log.encoding)
        return any(self._search in text.lower() for text in texts)


def _escapes_that_may_hide(search: str) -> re.Pattern[str]:
    """The escapes with which JSON may spell a text, so that it is not found in a raw row."""
    if not search.isprintable() or not set(search).isdisjoint('"\\/'):
        return re.compile(r"\\")
    return re.compile(r"\\u00[2-7]" if search.isascii() else r"\\u")


def _texts_in(value: Any, encoding: HarmonyEncoding) -> Iterator[str]:
    """The values in JSON as text, with JSON in a string and a prompt's ids spelt out."""
    waiting = [value]
    while waiting:
        value = waiting.pop()
        if isinstance(value, str):
            yield value
            if value.startswith(("{", "[")) and "\\" in value:
                waiting.append(value_or_none(value))
        elif isinstance(value, dict):
            waiting += value.values()
        elif is_prompt(value):
            with suppress(HarmonyError, ValueError, TypeError):
                yield encoding.decode(value)
        elif isinstance(value, list):
            waiting += value
        elif value is not None:
            yield json.dumps(value)


def line_of(row: Row) -> bytes:
    """The row as one line of JSON Lines. A bad row stays bad."""
    text = row.text
    if row.is_prompt:
        value = value_of(row)
        text = json.dumps({"input_ids": value} if isinstance(value, list) else {"text": text})
    elif "\n" in text or row.fault:
        value = value_of(row)
        text = json.dumps(text if value is None else value, ensure_ascii=False)
    try:
        return text.encode("utf-8", "surrogateescape") + b"\n"
    except UnicodeEncodeError:  # Half of a pair, which JSON can hold only as an escape.
        return text.encode("utf-8", "backslashreplace") + b"\n"
