"""What the writers of all APIs share: they follow a turn's events, and keep its parts."""

from __future__ import annotations

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from harmony.chat import Message, Role
from harmony.classifier import MessageClassifier
from harmony.events import (
    Begin,
    End,
    Event,
    Finish,
    Kind,
    Logprob,
    Start,
    Text,
    Usage,
    tool_of,
)
from harmony.nesting import Json
from harmony.parse import MessageEnd, MessageStart, ParseResult, StreamEvent, TextDelta
from harmony.parse.outcome import finish_reason as reason_from_last_message
from harmony.result import TurnResult
from harmony.tokens import END, SPELLINGS


def _random_id() -> str:
    return os.urandom(12).hex()


@dataclass
class Part:
    """One message of a reply, as the client sees it."""

    kind: Kind
    position: int
    tool: str = ""
    is_free_text: bool = False
    # Each API makes its ids of this.
    unique_id: str = field(default_factory=_random_id)
    pieces: list[str] = field(default_factory=list)
    logprobs: list[Logprob] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    @property
    def call_id(self) -> str:
        return f"call_{self.unique_id}"


class Shown(NamedTuple):
    """What a client has asked to see, beside the answer and the calls."""

    reasoning: bool = True
    logprobs: bool = False
    token_ids: bool = False


class Writer(ABC):
    """`write` gives the records to stream for an event, and `result` the whole reply so far."""

    def __init__(self, model: str, shown: Shown) -> None:
        self.shown = shown
        # The last is the one that is being written. Only Chat Completions has several.
        self.turns = [TurnResult()]
        self._model = model
        self._unique_id = _random_id()
        self._created = int(time.time())
        self._parts: list[Part] = []
        self._open: Part | None = None
        # The opening records wait for the first that says something. Until then, a failure can
        # still be told by the HTTP status.
        self._owes_opening = True

    @property
    def turn(self) -> TurnResult:
        return self.turns[-1]

    @property
    def call_ids(self) -> list[str]:
        """One for each of `turn.calls`."""
        return [part.call_id for part in self._calls()]

    def write(self, event: Event) -> list[Json]:
        if isinstance(event, Start) and self.turn.finish:
            self._begin_next_turn()
        if isinstance(event, Finish):
            records = self.opening() + self._close(is_whole=False)
            self.turn.add(event)
            return records + self._finished(event)

        self.turn.add(event)
        if isinstance(event, Begin):
            return self._begin(event)
        if isinstance(event, Text) and self._open and not event.is_prefilled:
            self._open.pieces.append(event.text)
            self._open.logprobs += event.logprobs
            return self._grew(self._open, event)
        if isinstance(event, End):
            return self._close(is_whole=event.stop is not None)
        return []

    def start(self) -> list[Json]:
        """The records with which a stream opens."""
        self._owes_opening = False
        return self._started()

    def keep_alive(self) -> list[Json]:
        """Records that say nothing, in a form that clients count as a sign of life."""
        return self.opening() or self._kept_alive()

    @abstractmethod
    def result(self) -> Json:
        """The reply as it is sent without a stream."""

    def opening(self) -> list[Json]:
        """Those of `start`, unless they have been given."""
        return self.start() if self._owes_opening else []

    def _begin_next_turn(self) -> None:
        self.turns.append(TurnResult())
        self._parts = []
        self._owes_opening = True

    def _begin(self, begin: Begin) -> list[Json]:
        records = self.opening()
        is_hidden = begin.kind == "reasoning" and not self.shown.reasoning
        if is_hidden or begin.message.author.role == Role.TOOL:
            return records
        tool = tool_of(begin.message.recipient)
        self._open = Part(begin.kind, len(self._parts), tool, begin.is_free_text)
        self._parts.append(self._open)
        return records + self._began(self._open)

    def _close(self, *, is_whole: bool) -> list[Json]:
        part = self._open
        self._open = None
        return self._ended(part, is_whole) if part else []

    def _calls(self) -> list[Part]:
        return [part for part in self._parts if part.kind == "call"]

    def _token_ids(self) -> Json:
        """They come only at the end, since a repair can take tokens back."""
        if not self.shown.token_ids or not self.turn.finish:
            return {}
        return {"token_ids": list(self.turn.tokens), "sampled": list(self.turn.are_exact)}

    def _prompt_ids(self) -> Json:
        if not self.shown.token_ids or not self.turn.prompt:
            return {}
        return {"prompt_token_ids": list(self.turn.prompt)}

    def _report(self) -> Json:
        """The `harmony` field of a reply, if there is anything to tell."""
        notices = [notice for turn in self.turns for notice in turn.notices]
        if not notices:
            return {}
        report: dict[str, list[Json]] = {"repairs": [], "warnings": []}
        for notice in notices:
            entries = report["repairs" if notice.is_repair else "warnings"]
            entries.append({"code": notice.code, "message": notice.message})
        return {"harmony": report}

    # Each API's records for each step of a reply.

    @abstractmethod
    def _started(self) -> list[Json]: ...

    @abstractmethod
    def _kept_alive(self) -> list[Json]: ...

    @abstractmethod
    def _began(self, part: Part) -> list[Json]: ...

    @abstractmethod
    def _grew(self, part: Part, more: Text) -> list[Json]: ...

    @abstractmethod
    def _ended(self, part: Part, is_whole: bool) -> list[Json]: ...

    @abstractmethod
    def _finished(self, finish: Finish) -> list[Json]: ...


class ParsedWriter(Writer):
    """Also takes the parser's events, for a program that runs the model itself."""

    def __init__(self, model: str, shown: Shown) -> None:
        super().__init__(model, shown)
        self._classifier = MessageClassifier()

    def feed(self, event: StreamEvent) -> list[Json]:
        """What to send for one of the parser's events."""
        return self._write_all(self._classifier.feed(event))

    def finish(self, finish_reason: str | None = None, usage: Usage | None = None) -> list[Json]:
        """End the reply. Pass "stop" or "length" if you know why generation ended."""
        return self._end_parsed(finish_reason, usage, was_cut=finish_reason == "length")

    def convert(
        self, parsed: ParseResult | Sequence[Message], reason: str | None, usage: Usage | None
    ) -> Json:
        """The whole reply, for output that is already parsed."""
        was_cut = reason == "length"
        if isinstance(parsed, ParseResult):
            reason = reason or parsed.finish_reason
            ends = parsed._ends
        else:
            ends = [MessageEnd(at, message, SPELLINGS[END]) for at, message in enumerate(parsed)]
            if ends and was_cut:
                ends[-1].stop = None
        for event in _events_of_last_turn(ends):
            self.feed(event)
        self._end_parsed(reason or "stop", usage, was_cut)
        return self.result()

    def _end_parsed(self, reason: str | None, usage: Usage | None, was_cut: bool) -> list[Json]:
        records = self._write_all(self._classifier.finish(was_cut))
        has_calls = bool(self._calls())
        if reason is None:
            reason = reason_from_last_message(self._classifier.last_end, has_calls)
        elif reason == "stop" and has_calls:
            reason = "tool_calls"
        return records + self._write_all([Finish(reason, usage)])

    def _write_all(self, events: Iterable[Event]) -> list[Json]:
        self._owes_opening = False  # Such a program calls `start` itself, if it wants to.
        return [record for event in events for record in self.write(event)]


def _events_of_last_turn(ends: list[MessageEnd]) -> Iterator[StreamEvent]:
    """What the parser gave for these messages. A parsed prompt's history is not part of a reply."""
    from_people = [
        index
        for index, end in enumerate(ends)
        if end.message.author.role not in (Role.ASSISTANT, Role.TOOL)
    ]
    is_whole_prompt = 0 in from_people
    if is_whole_prompt:
        ends = ends[from_people[-1] + 1 :]
    for end in ends:
        message = end.message
        yield MessageStart(
            end.index, message.author, message.channel, message.recipient, message.content_type
        )
        if message.text:
            yield TextDelta(end.index, message.text)
        yield end
