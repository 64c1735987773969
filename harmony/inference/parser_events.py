"""A turn's events in the form that `model.stream` yields, which is the parser's."""

from __future__ import annotations

from harmony.events import Begin, End, Event, Notice, Text
from harmony.parse import Diagnostic, MessageEnd, MessageStart, StreamEvent, TextDelta


class ParserEvents:
    """Numbers the messages. A repair joins the diagnostics of the next message to end."""

    def __init__(self) -> None:
        self._index = 0
        self._repairs: list[Diagnostic] = []

    def convert(self, event: Event) -> StreamEvent | None:
        if isinstance(event, Begin):
            header = event.message
            return MessageStart(
                self._index, header.author, header.channel, header.recipient, header.content_type
            )
        if isinstance(event, Text):
            return TextDelta(self._index, event.text)
        if isinstance(event, End):
            return self._end(event)
        # A tool that gets arguments which break its schema must hear of that here too.
        if isinstance(event, Notice) and (event.is_repair or event.code.startswith("arguments-")):
            self._repairs.append(Diagnostic(event.code, event.message, 0, 0, self._index))
        return None

    def _end(self, end: End) -> MessageEnd:
        # The parser's own repairs come both ways. Its diagnostics, which have a place, win.
        diagnostics = {
            (diagnostic.code, diagnostic.message): diagnostic
            for diagnostic in (*self._repairs, *end.diagnostics)
        }
        converted = MessageEnd(self._index, end.message, end.stop, tuple(diagnostics.values()))
        self._repairs = []
        self._index += 1
        return converted
