"""A turn's events in the form that `model.stream` yields."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from harmony.events import (
    Begin,
    End,
    Event,
    Notice,
    Text,
)
from harmony.parse import Diagnostic, MessageEnd, MessageStart, StreamEvent, TextDelta


class ParserEvents:
    """A turn's events as the parser's. Repairs join the diagnostics of the next message to end."""

    def __init__(self) -> None:
        self._index = 0
        self._repairs: dict[tuple[str, str], Diagnostic] = {}

    def convert(self, events: Iterable[Event]) -> Iterator[StreamEvent]:
        for event in events:
            if isinstance(event, Begin):
                header = event.message
                yield MessageStart(
                    self._index,
                    header.author,
                    header.channel,
                    header.recipient,
                    header.content_type,
                )
            elif isinstance(event, Text):
                yield TextDelta(self._index, event.text)
            elif isinstance(event, Notice) and event.is_repair:
                self._repairs[event[:2]] = Diagnostic(event.code, event.message, 0, 0, self._index)
            elif isinstance(event, End):
                placed = {(found.code, found.message): found for found in event.diagnostics}
                diagnostics, self._repairs = tuple((self._repairs | placed).values()), {}
                yield MessageEnd(self._index, event.message, event.stop, diagnostics)
                self._index += 1
