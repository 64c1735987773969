"""A time limit for `re` in the page's Python, where a schema's pattern could run for ever.

`re` looks for signals as it works, and Pyodide takes its signals from a buffer that JavaScript
provides. See web/src/runtime/alarm.ts.
"""

from __future__ import annotations

import re
import signal
from collections.abc import Callable

# As in alarm.ts.
_SIGNAL = 14
# A pattern that has once run out of time is met again at each key, and in each row of a log.
_SECONDS_FOR_A_SLOW_PATTERN = 0.005


class TimedSearch:
    """`set_alarm` takes the seconds after which the signal comes, or None to call it off."""

    def __init__(self, set_alarm: Callable[[float | None], object]) -> None:
        self._set_alarm = set_alarm
        self._slow_patterns: set[str] = set()
        self._is_searching = False
        signal.signal(_SIGNAL, self._interrupt)

    def __call__(self, compiled: re.Pattern[str], text: str, seconds: float) -> bool:
        if compiled.pattern in self._slow_patterns:
            seconds = min(seconds, _SECONDS_FOR_A_SLOW_PATTERN)
        try:
            self._is_searching = True
            self._set_alarm(seconds)
            return compiled.search(text) is not None
        except TimeoutError:
            self._slow_patterns.add(compiled.pattern)
            raise
        finally:
            self._is_searching = False
            self._set_alarm(None)

    def _interrupt(self, *_: object) -> None:
        if self._is_searching:
            self._is_searching = False
            raise TimeoutError
