"""Tells whether each message that the parser reads is reasoning, the answer or a call."""

from __future__ import annotations

from harmony.chat import Message
from harmony.events import (
    Begin,
    End,
    Kind,
    MessageEvent,
    Text,
    kind_of,
    whole,
)
from harmony.parse import MessageEnd, MessageStart, StreamEvent, TextDelta
from harmony.parse.outcome import decisive_end, turn_is_over
from harmony.tokens import CALL, END, SPELLINGS


class MessageClassifier:
    """Gives each of the parser's messages its kind.

    Text with no channel waits: it is the answer only if it ends the turn.
    """

    def __init__(self) -> None:
        self._kind: Kind | None = None
        self._has_replied = False
        self._waiting: MessageEnd | None = None
        self.last_end: MessageEnd | None = None

    def feed(self, event: StreamEvent) -> list[MessageEvent]:
        if isinstance(event, TextDelta):
            return [Text(self._kind, event.text)] if self._kind else []
        if isinstance(event, MessageStart):
            events = self._settle("reasoning")
            self._kind = kind_of(event.author.role, event.channel, event.recipient)
            if self._kind is None and turn_is_over(self.last_end) and self._has_replied:
                self._kind = "reasoning"  # The model runs on past the end of its turn.
            if self._kind is None:
                return events
            self._has_replied = self._kind != "reasoning"
            message = Message.from_author_and_content(event.author, "")
            message.channel, message.recipient = event.channel, event.recipient
            message.content_type = event.content_type
            return [*events, Begin(self._kind, message)]
        self.last_end = decisive_end(self.last_end, event)
        if self._kind:
            return [End(self._kind, event.message, event.stop, event.diagnostics)]
        self._waiting = event
        return [] if event.stop in (None, SPELLINGS[END]) else self._settle("answer")

    def finish(self, was_cut: bool) -> list[MessageEvent]:
        return self._settle("reasoning" if was_cut else "answer")

    def _settle(self, kind: Kind) -> list[MessageEvent]:
        end, self._waiting = self._waiting, None
        if end is None or not end.message.text:
            return []
        self._has_replied = kind == "answer"
        channel = "final" if kind == "answer" else "analysis"
        if end.stop == SPELLINGS[CALL] and "{" in end.message.text:
            channel = "commentary"  # Where arguments belong, and where the loop looks for them.
        message = end.message.model_copy(update={"channel": channel})
        return whole(End(kind, message, end.stop, end.diagnostics))
