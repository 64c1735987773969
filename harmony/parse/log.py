"""Collects what the state machine finds: messages, their places, events and diagnostics."""

from harmony.chat import Author, Message
from harmony.chat.message import plain_message
from harmony.parse.events import Diagnostic, MessageEnd, MessageStart, StreamEvent, TextDelta
from harmony.parse.header import Header, Repair
from harmony.tokens import SPELLINGS

_MERGED_CODES = ("broken-utf8", "stray-token")


class MessageLog:
    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.spans: list[tuple[int, int]] = []
        self.diagnostics: list[Diagnostic] = []
        self.events: list[StreamEvent] = []
        self.header: Header | None = None  # Of the open message.
        self.headers: list[Header] = []  # Of the closed ones; callers may change the messages.
        self.ends: list[MessageEnd] = []
        self.is_held = False
        self._body: list[str] = []
        self._start = 0
        self._own_diagnostics = 0

    def open(self, header: Header, start: int, *, hold: bool = False) -> None:
        """Begin a message. One that is held gives no events until `release`."""
        self.header = header
        self._start = start
        self.is_held = True
        self._body = []
        if not hold:
            self.release(header)

    def release(self, header: Header) -> None:
        self.header = header
        self.is_held = False
        index = len(self.messages)
        self.events.append(MessageStart(index, _author(header), *header[2:]))
        if self._body:
            self.events.append(TextDelta(index, self.body))

    def append(self, text: str) -> None:
        if text:
            self._body.append(text)
            if not self.is_held:
                self.events.append(TextDelta(len(self.messages), text))

    @property
    def previous(self) -> Header | None:
        return self.headers[-1] if self.headers else None

    @property
    def body(self) -> str:
        if len(self._body) > 1:
            self._body = ["".join(self._body)]
        return self._body[0] if self._body else ""

    def close(self, stop: int | None, end: int) -> None:
        header = self.header
        assert header is not None
        message = plain_message(header.role, self.body, *header[1:])
        index = len(self.messages)
        recent = self.diagnostics[self._own_diagnostics :]
        own = tuple(diagnostic for diagnostic in recent if diagnostic.message_index == index)
        self.ends.append(MessageEnd(index, message, SPELLINGS[stop] if stop else None, own))
        self.events.append(self.ends[-1])
        self.messages.append(message)
        self.spans.append((self._start, end))
        self.headers.append(header)
        self.header = None
        self.is_held = False
        self._body = []
        self._own_diagnostics = len(self.diagnostics)

    def report(self, repair: Repair, start: int, end: int) -> None:
        """Note a repair to the open message, or between messages if none is open."""
        index = None if self.header is None else len(self.messages)
        if self.diagnostics and repair.code in _MERGED_CODES:
            last = self.diagnostics[-1]
            if (last.message, last.end, last.message_index) == (repair.sentence, start, index):
                self.diagnostics[-1] = last._replace(end=end)
                return
        self.diagnostics.append(Diagnostic(repair.code, repair.sentence, start, end, index))


def _author(header: Header) -> Author:
    return Author.model_construct(role=header.role, name=header.name)
