"""Finds stop strings in text that arrives in pieces."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from harmony.events import (
    Begin,
    End,
    MessageEvent,
    Text,
    with_text,
)
from harmony.tokens import RETURN, SPELLINGS


class StopScanner:
    """Passes text on up to the first stop string, holding back what might begin one."""

    def __init__(self, stops: Sequence[str]) -> None:
        self._stops = stops
        self._held = ""
        self.found: str | None = None

    def feed(self, piece: str) -> str:
        if self.found:
            return ""
        if not self._stops:
            return piece
        text = self._held + piece
        # The string that ends first wins, so that the result does not depend on the pieces.
        found = [(at + len(stop), at, stop) for stop in self._stops if (at := text.find(stop)) >= 0]
        if found:
            _, at, self.found = min(found)
            self._held = ""
            return text[:at]
        safe = min(_possible_start(text, stop) for stop in self._stops)
        self._held = text[safe:]
        return text[:safe]

    def flush(self) -> str:
        """The text held back, now that no more will come."""
        held, self._held = self._held, ""
        return held


def _possible_start(text: str, stop: str) -> int:
    at = text.find(stop[0], max(0, len(text) - len(stop) + 1))
    while at >= 0 and not stop.startswith(text[at:]):
        at = text.find(stop[0], at + 1)
    return len(text) if at < 0 else at


class StopStrings:
    """Ends the answer at a stop string. The first `prefilled` characters are not the model's."""

    def __init__(self, stop: Sequence[str], prefilled: int = 0) -> None:
        self._scanner = StopScanner(stop)
        self._prefilled = prefilled
        self._said: list[str] = []

    @property
    def found(self) -> str | None:
        return self._scanner.found

    def apply(self, events: Iterable[MessageEvent]) -> Iterator[MessageEvent]:
        for event in events:
            if self.found:
                return
            if isinstance(event, Text):
                yield from self._scan(event)
                continue
            if isinstance(event, Begin):
                self._header, self._said = event.message, []
            elif rest := self._scanner.flush():
                yield Text(event.kind, rest)
            yield event

    def _scan(self, event: Text) -> Iterator[MessageEvent]:
        given, text = event.text[: self._prefilled], event.text[self._prefilled :]
        self._prefilled -= len(given)
        if event.kind == "answer":
            text = self._scanner.feed(text)
            self._said += [given, text]
        if given:
            yield Text(event.kind, given, is_prefilled=True)
        if text:
            yield event._replace(text=text)
        if self.found:
            yield End("answer", with_text(self._header, "".join(self._said)), SPELLINGS[RETURN])
