"""The events of a turn. What is reasoning, what the answer and what a call is decided here."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from harmony.chat import Message, TextContent
from harmony.inference.stops import StopScanner
from harmony.openai.reply import Kind, Usage, kind_of
from harmony.parse import Diagnostic, MessageEnd, MessageStart, StreamEvent, TextDelta
from harmony.parse.outcome import decisive_end, turn_is_over
from harmony.tokens import CALL, END, RETURN, SPELLINGS


class Logprob(NamedTuple):
    """How likely a token was, and the likeliest ones in its place."""

    token: bytes
    logprob: float
    top: Sequence[Logprob] = ()


class Start(NamedTuple):
    """The first event. `prompt` is in the model's own tokens, and empty if a server renders it."""

    model: str
    prompt: Sequence[int]


class Begin(NamedTuple):
    """A message begins; `message` has its header. `Text` and an `End` follow."""

    kind: Kind
    message: Message
    # Whether a call holds free text, and no JSON.
    is_free_text: bool = False


class Text(NamedTuple):
    kind: Kind
    text: str
    is_prefilled: bool = False
    # Those of the answer's tokens since its last `Text`, if they were asked for.
    logprobs: Sequence[Logprob] = ()


class End(NamedTuple):
    """`stop` spells the token that closed the message, and is None if it was cut."""

    kind: Kind
    message: Message
    stop: str | None
    diagnostics: tuple[Diagnostic, ...] = ()


class Notice(NamedTuple):
    """A repair of the model's output, or a warning about the request."""

    code: str
    message: str
    is_repair: bool = True
    # The message that the repair kept from the client.
    dropped: Message | None = None


class Tokens(NamedTuple):
    """The reply's Harmony tokens from `start` on are now these. Sampling again goes back."""

    start: int
    tokens: Sequence[int]
    # False for those that the loop wrote for the model.
    are_sampled: bool = False
    # Whether they are the model's very ids, and were not made again from its text.
    are_exact: bool = False
    logprobs: Sequence[Logprob] = ()
    # Those of the model's own tokens, where these tokens were made from its text.
    unaligned_logprobs: Sequence[Logprob] = ()


class Finish(NamedTuple):
    """The last event. `reason` is "stop", "tool_calls" or "length"."""

    reason: str
    usage: Usage | None = None
    stop_string: str | None = None


MessageEvent = Begin | Text | End
Event = Start | MessageEvent | Notice | Tokens | Finish


def with_text(message: Message, text: str) -> Message:
    return message.model_copy(update={"content": [TextContent(text=text)]})


def whole(end: End, is_free_text: bool = False) -> list[MessageEvent]:
    """The events of a message that comes all at once."""
    text = [Text(end.kind, end.message.text)] if end.message.text else []
    return [Begin(end.kind, with_text(end.message, ""), is_free_text), *text, end]


class Sorter:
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
