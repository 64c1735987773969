"""Finds stop strings in text that arrives in pieces."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from harmony.events import (
    Begin,
    End,
    Logprob,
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
        """The text that is now known to come before any stop string."""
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
        held = self._held
        self._held = ""
        return held


def _possible_start(text: str, stop: str) -> int:
    """Where the end of the text could be the beginning of `stop`; its length if nowhere."""
    at = text.find(stop[0], max(0, len(text) - len(stop) + 1))
    while at >= 0 and not stop.startswith(text[at:]):
        at = text.find(stop[0], at + 1)
    return len(text) if at < 0 else at


class StopStrings:
    """Passes a turn's messages on, and ends the answer at a stop string.

    The first `prefilled_length` characters are not the model's, and so stop nothing.
    """

    def __init__(self, stops: Sequence[str], prefilled_length: int = 0) -> None:
        self._scanner = StopScanner(stops)
        self._prefilled_left = prefilled_length
        self._answer_pieces: list[str] = []
        # Those of the text that the scanner holds back.
        self._held_logprobs: list[Logprob] = []

    @property
    def found(self) -> str | None:
        return self._scanner.found

    def apply(self, events: Iterable[MessageEvent]) -> Iterator[MessageEvent]:
        for event in events:
            if self.found:
                return
            if isinstance(event, Text):
                yield from self._scan(event)
            elif isinstance(event, Begin):
                self._header = event.message
                self._answer_pieces = []
                yield event
            else:
                yield from self._release(self._scanner.flush())
                yield event

    def _scan(self, event: Text) -> Iterator[MessageEvent]:
        prefilled = event.text[: self._prefilled_left]
        written = event.text[self._prefilled_left :]
        self._prefilled_left -= len(prefilled)
        if prefilled:
            self._answer_pieces.append(prefilled)
            yield Text(event.kind, prefilled, is_prefilled=True)
        if event.kind != "answer":
            if written:
                yield Text(event.kind, written)
            return

        self._held_logprobs += event.logprobs
        yield from self._release(self._scanner.feed(written))
        if self.found:
            answer = with_text(self._header, "".join(self._answer_pieces))
            yield End("answer", answer, SPELLINGS[RETURN])

    def _release(self, text: str) -> Iterator[Text]:
        if text:
            logprobs = self._held_logprobs
            self._held_logprobs = []
            self._answer_pieces.append(text)
            yield Text("answer", text, logprobs=logprobs)
