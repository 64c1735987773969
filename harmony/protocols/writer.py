"""What the writers of all APIs share: they follow a turn's events, and keep its parts."""

from __future__ import annotations

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from harmony.chat import Message, Role
from harmony.classifier import MessageClassifier
from harmony.events import (
    Begin,
    End,
    Event,
    Finish,
    Kind,
    Logprob,
    Notice,
    Start,
    Text,
    Tokens,
    Usage,
    tool_of,
)
from harmony.inference.sampled import Sampled
from harmony.nesting import Json
from harmony.parse import MessageEnd, MessageStart, ParseResult, StreamEvent, TextDelta
from harmony.parse.outcome import finish_reason as reason_from_last_message
from harmony.tokens import CALL, END, SPELLINGS


@dataclass
class Part:
    kind: Kind
    position: int
    tool: str = ""
    is_free_text: bool = False
    token: str = field(default_factory=lambda: os.urandom(12).hex())  # Makes its ids unique.
    pieces: list[str] = field(default_factory=list)
    logprobs: list[Logprob] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    @property
    def call_id(self) -> str:
        return f"call_{self.token}"


class Writer(ABC):
    """`write` gives the records to stream for an event, and `result` the whole reply so far."""

    def __init__(self, model: str, *, shows_reasoning: bool = True) -> None:
        self._model = model
        self._shows_reasoning = shows_reasoning
        self._token = os.urandom(12).hex()
        self._created = int(time.time())
        self._parts: list[Part] = []
        self._open: Part | None = None
        self._notices: list[Notice] = []
        self._prompt: Sequence[int] = ()
        self._finish: Finish | None = None
        self._classifier = MessageClassifier()
        self._shows_token_ids = False
        self._tokens: list[int] = []
        self._sampled: list[bool] = []
        self._ends: list[tuple[End, str]] = []
        self._shows_logprobs = False

    def write(self, event: Event) -> list[Json]:
        if isinstance(event, Text):
            if self._open is None or event.is_prefilled:
                return []
            self._open.pieces.append(event.text)
            self._open.logprobs += event.logprobs
            return self._grew(self._open, event)
        if isinstance(event, Begin):
            is_hidden = event.kind == "reasoning" and not self._shows_reasoning
            if is_hidden or event.message.author.role == Role.TOOL:
                return []
            tool = tool_of(event.message.recipient)
            self._open = Part(event.kind, len(self._parts), tool, event.is_free_text)
            self._parts.append(self._open)
            return self._began(self._open)
        if isinstance(event, End):
            self._ends.append((event, self._open.call_id if self._open else ""))
            return self._close(is_whole=event.stop is not None)
        if isinstance(event, Start):
            self._next_turn()
            self._prompt, self._tokens, self._sampled, self._ends = event.prompt, [], [], []
            return self.start()
        if isinstance(event, Finish):
            records = self._close(is_whole=False)
            self._finish = event
            return records + self._finished(event)
        if isinstance(event, Tokens):
            self._tokens[event.start :] = event.tokens
            self._sampled[event.start :] = [event.are_exact] * len(event.tokens)
        elif isinstance(event, Notice):
            self._notices.append(event)
        return []

    def calls(self) -> dict[str, Sampled]:
        """The calls of the turn that has just finished, by their ids."""
        found: dict[str, Sampled] = {}
        said = {"reasoning": "", "answer": ""}
        for end, call_id in self._ends:
            if end.kind != "call":
                said[end.kind] = "\n".join(filter(None, [said[end.kind], end.message.text]))
                continue
            is_whole_reply = not found and end is self._ends[-1][0] and self._tokens[-1:] == [CALL]
            call = end.message.recipient or "", end.message.text, self._tokens * is_whole_reply
            found[call_id] = Sampled(said["reasoning"], said["answer"], *call)
            said = dict.fromkeys(said, "")
        return found

    def _next_turn(self) -> None:  # noqa: B027
        """Only Chat Completions has several turns in a reply."""

    def _token_ids(self) -> Json:
        shown = {"token_ids": list(self._tokens), "sampled": list(self._sampled)}
        return shown if self._shows_token_ids and self._finish else {}

    def _prompt_ids(self) -> Json:
        return {"prompt_token_ids": list(self._prompt)} if self._shows_token_ids else {}

    @abstractmethod
    def start(self) -> list[Json]: ...

    @abstractmethod
    def keep_alive(self) -> list[Json]:
        """Records that say nothing, for a client that waits while a long call is held back."""

    @abstractmethod
    def result(self) -> Json: ...

    def _report(self) -> Json:
        """The `harmony` field of a reply, if there is anything to tell."""
        report: dict[str, list[Json]] = {"repairs": [], "warnings": []}
        for notice in self._notices:
            entries = report["repairs" if notice.is_repair else "warnings"]
            entries.append({"code": notice.code, "message": notice.message})
        return {"harmony": report} if self._notices else {}

    def _close(self, *, is_whole: bool) -> list[Json]:
        part, self._open = self._open, None
        return self._ended(part, is_whole) if part else []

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
            reason, ends = reason or parsed.finish_reason, parsed._ends
        else:
            ends = [MessageEnd(at, message, SPELLINGS[END]) for at, message in enumerate(parsed)]
            if ends and was_cut:
                ends[-1].stop = None
        for event in _replay(ends):
            self.feed(event)
        self._end_parsed(reason or "stop", usage, was_cut)
        return self.result()

    def _end_parsed(self, reason: str | None, usage: Usage | None, was_cut: bool) -> list[Json]:
        records = self._write_all(self._classifier.finish(was_cut))
        has_calls = any(part.kind == "call" for part in self._parts)
        reason = reason or reason_from_last_message(self._classifier.last_end, has_calls)
        reason = "tool_calls" if reason == "stop" and has_calls else reason
        return records + self.write(Finish(reason, usage))

    def _write_all(self, events: Iterable[Event]) -> list[Json]:
        return [record for event in events for record in self.write(event)]


def logprob_entries(logprobs: Iterable[Logprob]) -> list[Json]:
    def entry(found: Logprob) -> Json:
        text = found.token.decode(errors="replace")
        return {"token": text, "logprob": found.logprob, "bytes": list(found.token)}

    return [entry(found) | {"top_logprobs": list(map(entry, found.top))} for found in logprobs]


def _replay(ends: list[MessageEnd]) -> Iterator[StreamEvent]:
    """The events of the last turn: a parsed prompt's history is not part of the reply."""
    roles = [end.message.author.role for end in ends]
    people = [at for at, role in enumerate(roles) if role not in (Role.ASSISTANT, Role.TOOL)]
    for end in ends[people[-1] + 1 :] if people[:1] == [0] else ends:
        message = end.message
        yield MessageStart(
            end.index, message.author, message.channel, message.recipient, message.content_type
        )
        if message.text:
            yield TextDelta(end.index, message.text)
        yield end
