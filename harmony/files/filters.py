"""The filter of a log's table: the names that it knows of a row, and a stream that it thins."""

import difflib
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, cached_property
from typing import Any

from harmony.encoding import HarmonyEncoding
from harmony.errors import HarmonyError, InputError
from harmony.files.condition import Condition
from harmony.files.figures import RowFigures, RowMeasurer
from harmony.files.replies import is_list_with
from harmony.files.rows import Row
from harmony.files.shapes.request_log import is_line
from harmony.files.traffic import AgentRuns, RunStep

FIGURES = frozenset(
    ("tokens", "turns", "calls", "problems", "repairs", "shape", "tools", "channels", "faults")
)

_NAMES_OF_EVERY_ROW = FIGURES | {"line", "row", "messages"}
# In any other file than the worker's log, these are fields like any other.
_NAMES_OF_A_RUN = frozenset(("run", "step"))
_NEARLY_THE_SAME = 0.8


class RowNames:
    """The values of a filter's names for one row. Each is worked out only if it is asked for."""

    def __init__(
        self,
        row: Callable[[], Row],
        shape: str,
        *,
        figure: Callable[[str], Any],
        run_step: Callable[[], RunStep | None],
    ) -> None:
        self._get_row = row
        self._shape = shape
        self._figure = figure
        self._run_step = run_step

    def __call__(self, name: str) -> Any:
        if name in FIGURES:
            return self._figure(name)
        if name == "line":
            return self._row.line
        if name == "row":
            return self._value
        if name == "messages":
            return self._messages
        if name in _NAMES_OF_A_RUN and is_line(self._value):
            return getattr(self._run_step(), name, None)
        return self._value.get(name) if isinstance(self._value, Mapping) else None

    def fields(self) -> set[str]:
        if not isinstance(self._value, Mapping):
            return set()
        return {*self._value, *_NAMES_OF_A_RUN} if is_line(self._value) else set(self._value)

    @cached_property
    def _row(self) -> Row:
        return self._get_row()

    @cached_property
    def _value(self) -> Any:
        return value_of(self._row)

    @cached_property
    def _messages(self) -> Any:
        """The row's own, if they have roles and content. Otherwise those that it is read as."""
        own = self._value.get("messages") if isinstance(self._value, Mapping) else self._value
        if is_list_with(own, "role") and is_list_with(own, "content"):
            return own
        try:
            reading = self._row.read(self._shape, keep_reasoning=True)
        except HarmonyError:
            return own
        return reading.conversation.to_dict()["messages"]


class RowFilter:
    """A condition that is tried on row after row, and so can tell a misspelt name at the end."""

    def __init__(self, where: str) -> None:
        self._condition = Condition(where)
        self.needs_figures = not FIGURES.isdisjoint(self._condition.names)
        self.needs_runs = not _NAMES_OF_A_RUN.isdisjoint(self._condition.names)
        self.matched = 0
        self.checked = 0
        # The names that no row so far has had as a field, and those that the rows did have.
        self._unseen_names = self._condition.names - _NAMES_OF_EVERY_ROW
        self._known_names = set(_NAMES_OF_EVERY_ROW)

    def holds(self, names: RowNames) -> bool:
        if self._unseen_names:
            fields = names.fields()
            self._unseen_names -= fields
            if self._known_names == _NAMES_OF_EVERY_ROW:
                self._known_names |= fields
        is_match = self._condition.holds(names)
        self.checked += 1
        if is_match:
            self.matched += 1
        return is_match

    def refuse_unseen_names(self) -> None:
        """A name that no row has is a slip, if it is nearly another or if nothing matches."""
        known = sorted(self._known_names)
        for name in sorted(self._unseen_names):
            problem = f'The filter names "{name}", which no row has.'
            close = difflib.get_close_matches(name, known, n=1, cutoff=_NEARLY_THE_SAME)
            if close:
                raise InputError(problem, remedy=f'Did you mean "{close[0]}"?')
            if not self.matched:
                raise InputError(problem, remedy=f"The names are {', '.join(known)}.")

    def matching(
        self, encoding: HarmonyEncoding, rows: Iterable[Row], shape: str = "auto"
    ) -> Iterator[Row]:
        """The rows that match, as they are read."""
        runs = AgentRuns()
        measure = RowMeasurer(encoding, shape)
        for row in rows:
            step = runs.add(row) if self.needs_runs else None
            if self.holds(_names_of(measure, row, shape, step)):
                yield row
        self.refuse_unseen_names()


def _names_of(measure: RowMeasurer, row: Row, shape: str, step: RunStep | None) -> RowNames:
    entry = cache(lambda: entry_of(measure(row)))

    def figure(name: str) -> Any:
        value = entry()[name]
        return list(value) if isinstance(value, tuple) else value

    return RowNames(lambda: row, shape, figure=figure, run_step=lambda: step)


def entry_of(figures: RowFigures) -> dict[str, Any]:
    """A row's line in the table. A filter knows each of these by its name."""
    return {
        "tokens": figures.tokens,
        "turns": figures.turns,
        "calls": figures.calls.total(),
        "problems": len(figures.findings) - figures.repairs,
        "repairs": figures.repairs,
        "shape": figures.shape,
        "tools": tuple(figures.tokens_by_tool),
        "channels": tuple(figures.tokens_by_channel),
        "faults": tuple(dict.fromkeys(finding.code for finding in figures.findings)),
    }


def value_of(row: Row) -> Any:
    """The row's JSON, or None if it is not JSON."""
    try:
        return row.value()
    except HarmonyError:
        return None
