"""Shares the measuring of a log's rows among several Pythons. See web/src/page/logs/helpers.ts.

The table's Python lends batches of rows that lie ahead of it, and takes their figures back. They
travel as pickles, which only this page's own workers write.
"""

from __future__ import annotations

import base64
import pickle
from typing import Any

from harmony.browser.page.session import Call, EncodingSwitches, method
from harmony.files import Log, Row
from harmony.files.figures import RowFigures, RowMeasurer
from harmony.files.log import LogScanner

_CHARACTERS_A_BATCH = 400_000
# If a batch is this far behind, its Python is taken to have stopped.
_MAX_ROWS_AHEAD = 20_000


class SharedLog(Log):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.scanner = LogScanner(self)
        # Figures that wait for their turn in the summary, with the hashes of the rows they are of.
        self._ahead: dict[int, tuple[int, RowFigures]] = {}
        self._lent: dict[int, int] = {}
        self._first_free = 0

    def figures(self, number: int) -> RowFigures:
        if number in self._ahead:
            text_hash, figures = self._ahead.pop(number)
            if text_hash == hash(self[number].text):  # The user may have edited it meanwhile.
                return figures
        return super().figures(number)

    def measure_some(self) -> bool:
        """Measure the next row or, while that is lent, one ahead. Says whether any was left."""
        is_lent = self.scanner.summary.rows in self._lent
        if is_lent and len(self._ahead) < _MAX_ROWS_AHEAD:
            number = self._take_free_row()
            if number is not None:
                self._ahead[number] = (hash(self[number].text), self.figures(number))
                return True
        return self.scanner.measure_next()

    def lend(self) -> str | None:
        """A batch for `measure`, or None if no row is left."""
        rows: dict[int, Row] = {}
        size = 0
        while size < _CHARACTERS_A_BATCH and (number := self._take_free_row()) is not None:
            rows[number] = self[number]
            self._lent[number] = hash(rows[number].text)
            size += len(rows[number].text)
        return _packed(rows) if rows else None

    def take_back(self, measured: str) -> None:
        for number, figures in _unpacked(measured).items():
            text_hash = self._lent.pop(number, None)
            if text_hash is not None and number >= self.scanner.summary.rows:
                self._ahead[number] = (text_hash, figures)

    def _take_free_row(self) -> int | None:
        number = max(self._first_free, self.scanner.summary.rows)
        if not self.scanner.index.has(number):
            return None
        self._first_free = number + 1
        return number


class _Helper:
    """A helper lives for one log and one set of switches. Its measurer learns the rows' layouts."""

    measurer: RowMeasurer | None = None


@method
def measure(call: Call, switches: EncodingSwitches, context_length: int, batch: str) -> str:
    """The figures of a batch of rows, for `SharedLog.take_back`."""
    helper = call.session.state(_Helper)
    if helper.measurer is None:
        helper.measurer = RowMeasurer(call.session.encoding_for(switches), "auto", context_length)
    return _packed({number: helper.measurer(row) for number, row in _unpacked(batch).items()})


def _packed(by_number: dict[int, Any]) -> str:
    return base64.b64encode(pickle.dumps(by_number)).decode()


def _unpacked(text: str) -> dict[int, Any]:
    by_number: dict[int, Any] = pickle.loads(base64.b64decode(text))
    return by_number
