"""Judges a turn as it is written: what may go to the client, and what must be sampled again."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from harmony.chat import Message, Role
from harmony.classifier import MessageClassifier
from harmony.events import (
    Begin,
    End,
    Event,
    Logprob,
    MessageEvent,
    Notice,
    Text,
    Tokens,
    whole,
    with_text,
)
from harmony.inference.arguments import mend_arguments, read_json, unwrap_text
from harmony.inference.backend import Backend
from harmony.inference.formats.base import Batch, Constraint, Reply, header_for, loose_constraint
from harmony.inference.request import Request, Tool, function_recipients
from harmony.inference.stops import StopStrings
from harmony.parse import StreamableParser, StreamEvent
from harmony.parse.recipients import DeclaredTools
from harmony.schema.keywords import Schema
from harmony.schema.validator import find_fault
from harmony.tokens import CALL, END, FIRST_SPECIAL, MESSAGE, RETURN, SPELLINGS

# Reaching a token limit is no fault of the model's, and the finish reason tells of it.
_NOT_REPAIRS = ("cut-in-body", "cut-in-header", "cut-in-token")


class Retry(NamedTuple):
    """The next message must be a call to one of `tools` or, if there are none, the answer."""

    cause: str
    tools: Sequence[Tool] = ()
    # Whether the model chooses its next header itself instead.
    is_free: bool = False


class Turn:
    """Takes the reply's tokens and gives `events`. It does no I/O."""

    def __init__(self, request: Request, reply: Reply, backend: Backend) -> None:
        self._request, self._reply, self._backend = request, reply, backend
        self._names = function_recipients(request.conversation)
        self._stops = StopStrings(request.sampling.stop, len(reply.open.text) if reply.open else 0)
        self._has_called = self._has_answered = self._is_over_budget = self._was_cut = False
        self._reasoning_left = request.sampling.reasoning_budget
        # A text server does not say what stopped it, and some stop at <|end|>, before a call.
        self._may_stop_early = backend.takes == "text"
        self._message_start = 0
        self._logprobs: list[Logprob] = []
        self.events: list[Event] = []
        self.retry: Retry | None = None
        self.is_over = False
        self.reasoning_tokens = 0
        # A header must be seen before its body is sampled if it can bring a grammar, or be refused.
        self.pauses = bool(request.must_call or request.strict or request.answer_schema is not None)
        self._begin_reading(reply.tokens, None)
        if reply.tokens[-1:] in ([CALL], [RETURN]):
            self.end_run(was_cut=False)

    @property
    def stop_string(self) -> str | None:
        return self._stops.found

    @property
    def finish_reason(self) -> str:
        return "length" if self._was_cut else "tool_calls" if self._has_called else "stop"

    def take_events(self) -> list[Event]:
        events, self.events = self.events, []
        return events

    def read(self, batch: Batch) -> None:
        start, kept = len(self._reply.tokens), self._reply.tokens
        # Tokens that were made again from text may be more or fewer than the model's own.
        is_aligned, last = len(batch.logprobs) == len(batch.tokens), len(batch.tokens) - 1
        for at, token in enumerate(batch.tokens):
            if self.retry or self.is_over:
                break
            kept.append(token)
            if token == MESSAGE:
                self._logprobs = []
            elif batch.logprobs and token < FIRST_SPECIAL and (is_aligned or at == last):
                self._logprobs += batch.logprobs[at : at + 1] if is_aligned else batch.logprobs
            self._judge(self._parser.feed(token))
            if token == MESSAGE:
                self._constrain()
            if self._reasoning_left is not None:
                self._spend_on_reasoning(token)
        logprobs = batch.logprobs[: len(kept) - start] if is_aligned else ()
        loose = () if is_aligned and self._reply.is_native else batch.logprobs
        self.events.append(Tokens(start, kept[start:], True, batch.are_exact, logprobs, loose))

    def end_run(self, was_cut: bool) -> None:
        """The model has ended its turn, reached its limit, or paused after a header."""
        last = self._reply.tokens[-1:]
        if last == [MESSAGE] and not was_cut:
            return
        self._was_cut = was_cut
        self._judge(self._parser.finish())
        for event in self._classifier.finish(was_cut):
            self._handle(event)
        if self.retry or self.is_over:
            return
        tools = self._request.callable
        if was_cut or self._has_called or self._has_answered:
            self.is_over = True
        elif self._request.must_call or (last == [CALL] and tools):
            self._redo("missing-call", "The turn ended without its call.", tools)
        else:
            self._redo("missing-answer", "The turn ended without an answer.")
            if tools and self._may_stop_early and self.retry:
                self.retry, self._may_stop_early = self.retry._replace(is_free=True), False

    def give_up(self) -> None:
        """There are no tokens left to sample again with."""
        self.is_over = self._was_cut = True

    def rewind(self) -> None:
        """Go back to the end of the last message that was kept."""
        self.events.append(Tokens(start := self._reply.rewind(), self._reply.tokens[start:]))
        self._message_start = len(self._reply.tokens)
        self._stops = StopStrings(self._request.sampling.stop)  # What follows is not prefilled.

    def resume(self, choice: str | None) -> None:
        """Open the message that `retry` asks for; `choice` is the model's among several tools."""
        assert self.retry
        retry, tool = self.retry, next(iter(self.retry.tools), None)
        if choice is not None:
            tool = self._request.find_tool(DeclaredTools(self._names).resolve(choice, None))
            if tool not in retry.tools:
                cause = f'The model chose "{choice:.80}", which it may not call.'
                return self._redo("undeclared-tool", cause, retry.tools)
        self.retry, start = None, len(self._reply.tokens)
        if not retry.is_free:
            self._reply.tokens += self._reply.header(header_for(tool))
        return self._begin_reading(self._reply.tokens[start:], tool)

    def _begin_reading(self, given: Sequence[int], forced: Tool | None) -> None:
        encoding, tools = self._request.encoding, self._names or None
        self._parser = StreamableParser(encoding, Role.ASSISTANT, strict=False, tools=tools)
        self._classifier = MessageClassifier()
        self._forced = forced
        self._tool: Tool | None = None
        self._held: list[MessageEvent] | None = None
        self._waits_for_first_letter = False
        self.constraint: Constraint | None = None
        if given:
            self.events.append(Tokens(len(self._reply.tokens) - len(given), list(given)))
            self._judge(self._parser.feed(given))
            if given[-1] == MESSAGE:
                self._constrain()

    def _constrain(self) -> None:
        """Hold the body whose header has just ended to its schema."""
        if not (header := self._reply.open) or self.retry or self.constraint:
            return
        schema = self._request.answer_schema if header.channel == "final" else None
        if tool := self._tool:
            schema = self._request.strict_schema(tool)
        if schema is not None:
            self.constraint = Constraint(schema)
            if not tool and self._reply.is_native and self._backend.enforces(schema):
                self._release()
        elif tool and tool == self._forced:
            self.constraint = loose_constraint(tool)

    def _judge(self, parsed: list[StreamEvent]) -> None:
        for found in parsed:
            for event in self._classifier.feed(found):
                self._handle(event)

    def _handle(self, event: MessageEvent) -> None:
        if self.retry or self.is_over:
            return
        if isinstance(event, Begin):
            self._begin(event)
        elif isinstance(event, End):
            self._end(event)
        elif self._held is None:
            self._send([event])
        else:
            self._held.append(event)
            if self._waits_for_first_letter and (text := event.text.lstrip()):
                self._waits_for_first_letter = False
                if not text.startswith("{"):
                    self._release()

    def _begin(self, event: Begin) -> None:
        """Reasoning and a plain answer flow at once. All else is held until it has been checked."""
        request, header = self._request, event.message
        self._reply.open, self._tool, self._held = header, None, [event]
        self._waits_for_first_letter = False
        if header.author.role != Role.ASSISTANT and self._has_called:
            self._redo("invented-result", "The model wrote the result of its own call.")
        elif event.kind == "call":
            self._tool = request.find_tool(header.recipient or "")
            if not request.may_call(self._tool):
                cause = f'The model called "{header.recipient:.80}", which it may not call.'
                self._redo("undeclared-tool", cause, request.callable)
        elif event.kind == "reasoning":
            if self._is_over_budget:
                self._redo("reasoning-budget", "The model went on reasoning.", self._required())
            else:
                self._release()
        elif header.channel == "final" and request.answer_schema is None and not request.must_call:
            # Arguments are sometimes written on this channel too.
            self._waits_for_first_letter = bool(request.tools) and not header.content_type
            if not request.tools:
                self._release()
        elif header.channel == "final" and (tools := self._required()):
            self._redo("missing-call", "The model began to answer, but must call a tool.", tools)

    def _end(self, end: End) -> None:
        self._reply.open = self.constraint = None
        for found in end.diagnostics:
            if found.code not in _NOT_REPAIRS:
                self.events.append(Notice(found.code, found.message))
        is_held, self._held = self._held is not None, None
        is_cut = end.stop is None and self._was_cut
        if self._tool:
            self._end_call(end, self._tool, is_cut)
        elif end.kind == "answer":
            self._end_answer(end, is_held, is_cut)
        else:
            self._accept(end, [end])

    def _end_call(self, end: End, tool: Tool, is_cut: bool) -> None:
        written, strict = end.message.text, self._request.strict_schema(tool)
        if is_cut:
            cause = f'The call to "{tool.name}" reached the token limit, so it is left out.'
            return self.events.append(Notice("cut-call", cause, dropped=end.message))
        if tool.takes_json:
            text = mend_arguments(written)
            # Nothing at all is no reading of arguments that are required.
            is_blank = not written.strip() and tool != self._forced
            schema = strict or (tool.parameters if is_blank else None)
            if fault := "they are not a JSON object" if text is None else _fault(schema, text):
                cause = f'The arguments for "{tool.name}" cannot be used: {fault}.'
                return self._redo("bad-arguments", cause, [tool], end.message)
        elif tool.is_built_in:
            text = written
        else:
            text = unwrap_text(written, "json" in (end.message.content_type or ""))
        if text != written:
            cause = f'The arguments {written[:200]!r} for "{tool.name}" were read as {text!r:.200}.'
            self.events.append(Notice("mended-arguments", cause))
        message = with_text(end.message, text or "").with_recipient(tool.recipient)
        end = end._replace(message=message)
        self._has_called = True
        return self._accept(end, whole(end, not tool.takes_json))

    def _end_answer(self, end: End, is_held: bool, is_cut: bool) -> None:
        request, text = self._request, end.message.text
        ends_turn = end.message.channel == "final" or end.stop == SPELLINGS[RETURN]
        fault = _fault(request.answer_schema, text) if ends_turn and not is_cut else None
        is_wanted_json = request.answer_schema is not None and ends_turn and not fault
        if is_held and not is_wanted_json and _holds_arguments(end, bool(request.tools)):
            cause = "The model wrote a call's arguments, but named no tool."
            return self._redo("missing-recipient", cause, request.callable, end.message)
        if fault and is_held:
            cause = f"The answer does not fit the response format: {fault}."
            return self._redo("bad-answer", cause, (), end.message)
        if fault:
            raise self._backend.broke_schema(fault)
        if request.answer_schema is not None and not ends_turn:
            # A client would find a preamble in front of its JSON.
            end = end._replace(kind="reasoning", message=end.message.with_channel("analysis"))
        self._has_answered |= ends_turn and not request.must_call
        self._accept(end, whole(end) if is_held else [end])
        self.is_over |= is_wanted_json
        return None

    def _accept(self, end: End, events: Sequence[MessageEvent]) -> None:
        if end.kind == "reasoning":
            self.reasoning_tokens += len(self._reply.tokens) - self._message_start
        self._message_start = len(self._reply.tokens)
        self._reply.keep(end.kind, end.message)
        self._send(events)

    def _spend_on_reasoning(self, token: int) -> None:
        header = self._reply.open
        if not header or header.channel != "analysis" or header.recipient or self.retry:
            return
        assert self._reasoning_left is not None
        self._reasoning_left -= token != MESSAGE
        # Without new text, the token is part of a character.
        if self._reasoning_left <= 0 and (token == MESSAGE or self._parser.last_content_delta):
            self._judge(self._parser.feed(END) + self._parser.finish())
            self._is_over_budget = True
            self._redo("reasoning-budget", "The reasoning reached its budget.", self._required())
            if self.retry and self._request.callable and not self._request.must_call:
                # An agent must still be able to act.
                self.retry = self.retry._replace(is_free=True)

    def _required(self) -> Sequence[Tool]:
        return self._request.callable if self._request.must_call and not self._has_called else ()

    def _redo(
        self, code: str, cause: str, tools: Sequence[Tool] = (), dropped: Message | None = None
    ) -> None:
        self._reply.open = None
        if self._was_cut or self._has_called or self._has_answered:
            self.is_over, remedy = True, "It is left out."
        else:
            self.retry = Retry(cause, tools)
            remedy = f"{'A call' if tools else 'What follows'} was sampled in its place."
            if dropped is None and code != "undeclared-tool":
                remedy = f"It was carried on into {'a call' if tools else 'the reply'}."
        self.events.append(Notice(code, f"{cause} {remedy}", dropped=dropped))

    def _release(self) -> None:
        held, self._held = self._held, None
        self._send(held or ())

    def _send(self, events: Sequence[MessageEvent]) -> None:
        for event in self._stops.apply(events):
            if self._logprobs and isinstance(event, Text) and event.kind == "answer":
                event, self._logprobs = event._replace(logprobs=self._logprobs), []
            self.events.append(event)
        if self._stops.found:
            self.is_over, self._was_cut = True, False


def _fault(schema: Schema | None, text: str) -> str | None:
    if schema is None:
        return None
    try:
        fault = find_fault(schema, read_json(text))
    except ValueError:
        return "it is not JSON"
    return fault and str(fault)


def _holds_arguments(end: End, has_tools: bool) -> bool:
    """Whether text with no recipient was meant for a tool."""
    message = end.message
    if end.stop == SPELLINGS[CALL] and ("{" in message.text or not message.text.strip()):
        return True
    is_json = "json" in (message.content_type or "") or message.text.lstrip().startswith("{")
    return has_tools and is_json and message.channel == "commentary"
