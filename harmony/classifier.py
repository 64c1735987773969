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
    """Turns the parser's events into a turn's, each with the kind of its message.

    Text with no channel waits: it is the answer only if it ends the turn.
    """

    def __init__(self) -> None:
        # Of the open message. None while it has no channel.
        self._kind: Kind | None = None
        self._has_replied = False
        self._undecided: MessageEnd | None = None
        # The end of the message that tells why the turn ended.
        self.last_end: MessageEnd | None = None

    def feed(self, event: StreamEvent) -> list[MessageEvent]:
        if isinstance(event, TextDelta):
            return [Text(self._kind, event.text)] if self._kind else []
        if isinstance(event, MessageStart):
            return self._decide("reasoning") + self._start(event)
        return self._end(event)

    def finish(self, was_cut: bool) -> list[MessageEvent]:
        """The output has ended. Text with no channel that was cut may well be reasoning."""
        return self._decide("reasoning" if was_cut else "answer")

    def _start(self, start: MessageStart) -> list[MessageEvent]:
        self._kind = kind_of(start.author.role, start.channel, start.recipient)
        if self._kind is None and turn_is_over(self.last_end) and self._has_replied:
            self._kind = "reasoning"  # The model runs on past the end of its turn.
        if self._kind is None:
            return []
        self._has_replied = self._kind != "reasoning"
        header = Message.from_author_and_content(start.author, "")
        header.channel = start.channel
        header.recipient = start.recipient
        header.content_type = start.content_type
        return [Begin(self._kind, header)]

    def _end(self, end: MessageEnd) -> list[MessageEvent]:
        self.last_end = decisive_end(self.last_end, end)
        if self._kind:
            return [End(self._kind, end.message, end.stop, end.diagnostics)]
        self._undecided = end
        more_may_follow = end.stop in (None, SPELLINGS[END])
        return [] if more_may_follow else self._decide("answer")

    def _decide(self, kind: Kind) -> list[MessageEvent]:
        """Give the message with no channel, if one waits, this kind and its channel."""
        end = self._undecided
        self._undecided = None
        if end is None or not end.message.text:
            return []
        self._has_replied = kind == "answer"
        channel = "final" if kind == "answer" else "analysis"
        if end.stop == SPELLINGS[CALL] and "{" in end.message.text:
            channel = "commentary"  # Where arguments belong, and where the loop looks for them.
        message = end.message.model_copy(update={"channel": channel})
        return whole(End(kind, message, end.stop, end.diagnostics))
