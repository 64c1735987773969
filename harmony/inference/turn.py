"""Judges a turn as it is written: what may go to the client, and what must be sampled again.

    READING --- a slip ---> RETRYING --- rewind, resume ---> READING
       |                       |
       | the turn ends         | no tokens are left
       v                       v
    FINISHED <-----------------+

Reasoning and a plain answer flow out as they come. Anything else is held until it has been checked.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from harmony.calls import Tool
from harmony.chat import Message, Role
from harmony.classifier import MessageClassifier
from harmony.events import (
    Begin,
    End,
    Event,
    Logprob,
    MessageEvent,
    Notice,
    Place,
    Text,
    Tokens,
    ends_turn,
    whole,
    with_text,
)
from harmony.inference import slips
from harmony.inference.backend import Backend
from harmony.inference.errors import EngineError
from harmony.inference.formats.base import Batch, Constraint, Continuation, loose_constraint
from harmony.inference.reply import ReplyTokens, header_of_call, header_on
from harmony.inference.request import Request, function_recipients
from harmony.inference.slips import Remedy, Slip
from harmony.inference.stops import StopStrings
from harmony.parse import StreamableParser, StreamEvent
from harmony.parse.recipients import DeclaredTools
from harmony.tokens import CALL, END, END_OF_TEXT, FIRST_SPECIAL, MESSAGE, RETURN, SPELLINGS

MAX_RETRIES = 4
# A model that fails to choose this often is made to answer, which does nothing in the world.
MAX_FREE_CHOICES = 2

# Reaching a token limit is no fault of the model's, and the finish reason tells of it.
_NOT_REPAIRS = ("cut-in-body", "cut-in-header", "cut-in-token")


class State(Enum):
    READING = auto()
    RETRYING = auto()
    FINISHED = auto()


class _Delivered(Enum):
    """The most that the client has been given."""

    NOTHING = auto()
    ANSWER = auto()
    CALL = auto()


class Retry(NamedTuple):
    """What is sampled after a slip: a call to one of `tools`, the answer, or a free choice."""

    slip: Slip
    tools: Sequence[Tool] = ()
    is_free: bool = False


@dataclass
class _PendingMessage:
    """The message that the model is writing."""

    begin: Begin
    # The tool that it calls, if that is one that the model may call.
    tool: Tool | None = None
    # Until this is set, the client has been sent nothing of it.
    is_flowing: bool = False
    held_pieces: list[str] = field(default_factory=list)
    constraint: Constraint | None = None


class _Commentary(NamedTuple):
    """Text on `commentary`. Before a call it is a preamble, and before anything else a thought."""

    end: End
    place: Place
    logprobs: Sequence[Logprob]


class Turn:
    """Takes the reply's tokens, and gives events. It does no I/O.

    `opening` is the tokens with which the reply begins, as those of a prefilled message.
    """

    def __init__(self, request: Request, backend: Backend, opening: Sequence[int] = ()) -> None:
        self._request = request
        self._backend = backend
        self._function_names = function_recipients(request.conversation)
        self._reply = ReplyTokens(request.encoding)
        self._stops = StopStrings(request.sampling.stop, len(request.prefilled_text))
        self._events: list[Event] = []

        self.state = State.READING
        self._delivered = _Delivered.NOTHING
        # "length" or "content_filter", if the model was stopped.
        self._cut_reason: str | None = None
        self._retries: list[Retry] = []
        self._hints: list[str] = []
        self._commentary: list[_Commentary] = []

        self.reasoning_tokens = 0
        self._reasoning_left = request.sampling.reasoning_budget
        self._message_start = 0
        # Those of the open message's tokens whose text has not been sent.
        self._logprobs: list[Logprob] = []

        self._start_try(opening)
        if opening and opening[-1] in (CALL, RETURN):
            self.end_run()

    # What the loop asks

    @property
    def retry(self) -> Retry:
        """What is wanted, in the state `RETRYING`."""
        return self._retries[-1]

    @property
    def stop_string(self) -> str | None:
        return self._stops.found

    @property
    def finish_reason(self) -> str:
        if self._cut_reason:
            return self._cut_reason
        return "tool_calls" if self._delivered is _Delivered.CALL else "stop"

    def take_events(self) -> list[Event]:
        events = self._events
        self._events = []
        return events

    def continuation(self) -> Continuation:
        """Where the model is to go on from."""
        request = self._request
        # A header must be seen before its body is sampled if it can bring a grammar, or be refused.
        pauses = request.must_call or bool(request.strict) or request.answer_schema is not None
        return Continuation(
            tokens=tuple(self._reply.tokens),
            header=self._open.begin.message if self._open else None,
            constraint=self._open.constraint if self._open else None,
            pauses_after_header=pauses,
            answer=self._reply.answer,
            hints=tuple(self._hints),
            is_retry=bool(self._retries),
        )

    # What the loop tells

    def read(self, batch: Batch) -> None:
        """Take more of the reply. What follows a slip, or the turn's end, is not read."""
        start = len(self._reply.tokens)
        for token, logprobs in zip(batch.tokens, batch.logprobs_by_token(), strict=True):
            if self.state is not State.READING:
                break
            self._read_token(token, logprobs)

        tokens = self._reply.tokens[start:]
        is_native = self._backend.capabilities.takes_harmony
        self._events.append(
            Tokens(
                start,
                tokens,
                are_sampled=True,
                are_exact=batch.are_exact,
                logprobs=batch.logprobs[: len(tokens)] if batch.is_aligned else (),
                unaligned_logprobs=() if batch.is_aligned and is_native else batch.logprobs,
            )
        )

    def end_run(self, cut_reason: str | None = None) -> None:
        """The model has ended its turn, has paused after a header, or was stopped for a reason."""
        if self._reply.tokens[-1:] == [MESSAGE] and not cut_reason:
            return
        self._cut_reason = cut_reason
        self._read_parsed(self._parser.finish())
        self._read_events(self._classifier.finish(was_cut=bool(cut_reason)))
        if self.state is not State.READING:
            return

        if cut_reason or self._delivered is not _Delivered.NOTHING:
            self._finish()
        elif self._request.must_call:
            self._slip(Slip("missing-call", "The turn ended without its call.", Remedy.CHOICE))
        else:
            self._slip(Slip("missing-answer", "The turn ended without an answer.", Remedy.CHOICE))

    def stop_at_limit(self) -> None:
        """There are no tokens left to sample again with."""
        self._cut_reason = "length"
        self._finish()

    def rewind(self) -> None:
        """Go back to the end of the last message that was kept, or raise after too many tries."""
        slip = self.retry.slip
        if len(self._retries) > MAX_RETRIES:
            problem = f"The model wrote nothing usable in {len(self._retries)} tries. {slip.cause}"
            raise EngineError(problem, "unusable_reply")

        if self._needs_hint():
            self._hints.append(slip.hint)
            if self._backend.capabilities.takes_harmony:
                # The model reads it as a thought of its own. The client is not sent it.
                self._reply.keep("analysis", slip.hint)
        unchanged = self._reply.rewind()
        self._events.append(Tokens(unchanged, self._reply.tokens[unchanged:], is_retry=True))
        self._message_start = len(self._reply.tokens)
        self._stops = StopStrings(self._request.sampling.stop)  # What follows is not prefilled.

    def resume(self, chosen_name: str | None = None) -> None:
        """Open the message that `retry` asks for. If it has several tools, the model has chosen."""
        retry = self.retry
        tool = retry.tools[0] if retry.tools else None
        if chosen_name is not None:
            recipient = DeclaredTools(self._function_names).resolve(chosen_name, None)
            tool = self._request.find_callable_tool(recipient)
            if tool is None:
                self._slip(slips.undeclared_tool(self._request, chosen_name))
                return

        self.state = State.READING
        if retry.is_free:
            self._start_try(())
        else:
            header = header_of_call(tool) if tool else header_on("final")
            self._start_try(self._reply.encoder.header(header), forced_tool=tool)

    # Tokens

    def _start_try(self, written_by_us: Sequence[int], forced_tool: Tool | None = None) -> None:
        self._parser = StreamableParser(
            self._request.encoding, Role.ASSISTANT, strict=False, tools=self._function_names or None
        )
        self._classifier = MessageClassifier()
        self._open: _PendingMessage | None = None
        self._logprobs = []
        if not written_by_us:
            return
        self._events.append(Tokens(len(self._reply.tokens), list(written_by_us)))
        self._reply.tokens += written_by_us
        self._read_parsed(self._parser.feed(written_by_us))
        if written_by_us[-1] == MESSAGE:
            self._constrain_body(forced_tool)

    def _read_token(self, token: int, logprobs: Sequence[Logprob]) -> None:
        if token == END_OF_TEXT:
            # Grammars and servers end with a token of their own, or with none. The header tells.
            token = CALL if self._open and self._open.begin.kind == "call" else RETURN
        self._reply.tokens.append(token)
        if token == MESSAGE:
            self._logprobs = []
        elif token < FIRST_SPECIAL:
            self._logprobs += logprobs

        self._read_parsed(self._parser.feed(token))
        if token == MESSAGE:
            self._constrain_body()
        if self._reasoning_left is not None:
            self._spend_on_reasoning(token, self._reasoning_left)

    def _constrain_body(self, forced_tool: Tool | None = None) -> None:
        """Hold the body whose header has just ended to its schema."""
        message = self._open
        if message is None or message.constraint:
            return
        if message.tool:
            schema = self._request.strict_schema(message.tool)
            if schema is not None:
                message.constraint = Constraint(schema)
            elif forced_tool:
                message.constraint = loose_constraint(forced_tool)
        elif ends_turn(message.begin.message) and self._request.answer_schema is not None:
            message.constraint = Constraint(self._request.answer_schema)

    def _spend_on_reasoning(self, token: int, left: int) -> None:
        if token == MESSAGE or self._open is None or self._open.begin.kind != "reasoning":
            return
        self._reasoning_left = left - 1
        # Without new text, the token is part of a character, which must not be cut.
        if self._reasoning_left <= 0 and self._parser.last_content_delta:
            self._read_parsed(self._parser.feed(END) + self._parser.finish())
            self._slip(Slip("reasoning-budget", "The reasoning reached its budget.", Remedy.CHOICE))

    # Messages

    def _read_parsed(self, parsed: Iterable[StreamEvent]) -> None:
        for event in parsed:
            self._read_events(self._classifier.feed(event))

    def _read_events(self, events: Iterable[MessageEvent]) -> None:
        for event in events:
            if self.state is not State.READING:
                return
            if isinstance(event, Begin):
                self._begin(event)
            elif isinstance(event, Text):
                self._grow(event)
            else:
                self._end(event)

    def _begin(self, begin: Begin) -> None:
        tool = None
        if begin.kind == "call":
            tool = self._request.find_callable_tool(begin.message.recipient or "")
        slip = self._judge_header(begin, tool)
        if slip:
            self._slip(slip)
            return
        self._open = _PendingMessage(begin, tool)
        if begin.kind == "reasoning":
            self._let_flow(self._open)

    def _judge_header(self, begin: Begin, tool: Tool | None) -> Slip | None:
        """Some slips show in the header, and then the model need not write the body."""
        header = begin.message
        if header.author.role == Role.TOOL:
            return Slip("invented-result", "The model wrote a tool's result.", Remedy.CHOICE)
        if header.author.role != Role.ASSISTANT:
            cause = f"The model began to speak as the {header.author.role.value}."
            return Slip("invented-turn", cause, Remedy.CHOICE)

        if begin.kind == "call":
            recipient = header.recipient or ""
            if tool is None and not slips.may_be_answer(self._request, recipient):
                return slips.undeclared_tool(self._request, recipient)
        elif begin.kind == "reasoning":
            if self._reasoning_left is not None and self._reasoning_left <= 0:
                cause = "The model began to reason, with no budget left for that."
                return Slip("reasoning-budget", cause, Remedy.CHOICE, would_repeat=True)
        elif ends_turn(header):
            return self._judge_answering()
        return None

    def _judge_answering(self) -> Slip | None:
        """Whether the model may answer at all, at this point of its turn."""
        if self._delivered is _Delivered.CALL:
            cause = "The model answered before it had the result of its call."
            return Slip("invented-result", cause, Remedy.CHOICE)
        if self._request.must_call:
            cause = "The model began to answer, but must call a tool."
            return Slip("missing-call", cause, Remedy.CHOICE)
        return None

    def _grow(self, more: Text) -> None:
        message = self._open
        assert message
        if message.is_flowing:
            self._send([more._replace(logprobs=self._take_logprobs())])
            return
        message.held_pieces.append(more.text)
        if self._is_surely_the_answer(message):
            self._let_flow(message)

    def _is_surely_the_answer(self, message: _PendingMessage) -> bool:
        """Whether a message may be streamed, since nothing that follows can disqualify it."""
        header = message.begin.message
        if not ends_turn(header):
            return False
        schema = self._request.answer_schema
        if schema is not None:
            is_native = self._backend.capabilities.takes_harmony
            return bool(message.constraint) and is_native and self._backend.enforces(schema)

        text = "".join(message.held_pieces).lstrip()
        # Arguments are sometimes written on this channel too.
        may_be_arguments = bool(header.content_type) or text.startswith("{")
        if self._request.tools and may_be_arguments:
            return False
        return bool(text) and not slips.is_only_header_words(text)

    def _let_flow(self, message: _PendingMessage) -> None:
        message.is_flowing = True
        self._send_commentary_as_reasoning()
        self._send([message.begin])
        if message.held_pieces:
            text = "".join(message.held_pieces)
            self._send([Text(message.begin.kind, text, logprobs=self._take_logprobs())])

    def _end(self, end: End) -> None:
        message = self._open
        assert message
        self._open = None
        for diagnostic in end.diagnostics:
            if diagnostic.code not in _NOT_REPAIRS:
                self._report(Notice(diagnostic.code, diagnostic.message))

        is_cut = end.stop is None and self._cut_reason is not None
        if end.kind == "call":
            self._end_call(end, message.tool, is_cut)
        elif end.kind == "reasoning":
            self.reasoning_tokens += self._keep("analysis", end)
            self._send([end])
        elif message.is_flowing:
            self._end_streamed_answer(end, is_cut)
        else:
            self._end_held_text(end, is_cut)

    def _end_call(self, end: End, tool: Tool | None, is_cut: bool) -> None:
        request = self._request
        call = end.message
        if is_cut:
            cause = f'The call to "{call.recipient:.80}" was cut short, so it is left out.'
            self._report(Notice("cut-call", cause, dropped=call))
            return
        if slips.has_guessed_recipient(end):
            self._slip(slips.missing_recipient(request, call))
            return
        if tool is None:
            self._end_call_to_format(end)
            return

        verdict = slips.judge_call(request, call, tool, may_break_schema=self._is_last_try(tool))
        if isinstance(verdict, Slip):
            self._slip(verdict)
            return
        for notice in verdict.notices:
            self._report(notice)
        self._send_commentary_as_preamble()
        if self.state is State.READING:  # A stop string in the preamble ends the turn.
            self._delivered = _Delivered.CALL
            self._message_start = len(self._reply.tokens)
            self._send(whole(end._replace(message=verdict.message), not tool.takes_json))

    def _is_last_try(self, tool: Tool) -> bool:
        """Whether arguments that break the tool's schema would not be sampled again."""
        if self._delivered is _Delivered.CALL or len(self._retries) >= MAX_RETRIES:
            return True
        return any(retry.slip.tool == tool for retry in self._retries)

    def _end_call_to_format(self, end: End) -> None:
        call = end.message
        slip = self._judge_answering()
        if slip is None and slips.find_answer_fault(self._request, call.text):
            slip = slips.undeclared_tool(self._request, call.recipient or "", call)
        if slip:
            self._slip(slip)
            return
        cause = f'The model sent its answer as a call to "{call.recipient}".'
        self._report(Notice("answer-as-call", cause))
        answer = with_text(header_on("final"), call.text)
        self._send_answer(End("answer", answer, SPELLINGS[RETURN], end.diagnostics))

    def _end_streamed_answer(self, end: End, is_cut: bool) -> None:
        fault = None if is_cut else slips.find_answer_fault(self._request, end.message.text)
        if fault:  # The engine's grammar has failed, and the text cannot be taken back.
            model = self._backend.model_name
            problem = f"{model} did not keep its answer to the response format: {fault}."
            raise EngineError(problem, "unusable_reply")
        self._deliver_answer(end, [end])

    def _end_held_text(self, end: End, is_cut: bool) -> None:
        """Decide what a message on `final` or `commentary` was, now that it is whole."""
        request = self._request
        text = end.message.text
        is_answer = ends_turn(end.message, end.stop) and not request.must_call
        fault = slips.find_answer_fault(request, text) if is_answer and not is_cut else None
        fits_format = is_answer and request.answer_schema is not None and not fault

        if slips.is_header_without_body(end):
            cause = f"{text.strip()!r} is the end of a header, and was kept as reasoning."
            self._report(Notice("header-without-body", cause))
            self._send_commentary_as_reasoning()
            self.reasoning_tokens += self._keep("analysis", end)
            self._send(whole(_as_reasoning(end)))
        elif not fits_format and slips.holds_arguments(request, end):
            self._slip(slips.missing_recipient(request, end.message))
        elif not text.strip():
            # After any other stop, the real answer or a call may still follow.
            if is_answer and end.stop == SPELLINGS[RETURN]:
                self._slip(slips.empty_answer())
        elif not is_answer:
            self._commentary.append(_Commentary(end, self._place(), self._take_logprobs()))
            self._keep("commentary", end)
        elif slip := self._judge_answering():
            self._slip(slip)
        elif fault:
            self._slip(slips.bad_answer(fault, end.message))
        else:
            self._send_answer(end)

    # Sending

    def _send_answer(self, end: End) -> None:
        self._send_commentary_as_reasoning()
        self._deliver_answer(end, whole(end, logprobs=self._take_logprobs()))

    def _deliver_answer(self, end: End, events: Sequence[MessageEvent]) -> None:
        self._keep("final", end)
        self._delivered = _Delivered.ANSWER
        self._send(events)
        if self._request.answer_schema is not None:  # Anything more would spoil the JSON.
            self._finish()

    def _send_commentary_as_preamble(self) -> None:
        if self._request.answer_schema is not None:  # A client would try to read it as JSON.
            self._send_commentary_as_reasoning()
        for commentary in self._take_commentary():
            self._send(whole(commentary.end, logprobs=commentary.logprobs))

    def _send_commentary_as_reasoning(self) -> None:
        for commentary in self._take_commentary():
            if not self._cut_reason and self._request.answer_schema is None:
                cause = "Text on commentary led to no call, and was kept as reasoning."
                notice = Notice("thoughts-on-commentary", cause, place=commentary.place)
                self._events.append(notice)
            self.reasoning_tokens += commentary.place.end - commentary.place.start
            self._send(whole(_as_reasoning(commentary.end)))

    def _send(self, events: Sequence[MessageEvent]) -> None:
        self._events += self._stops.apply(events)
        if self._stops.found:
            self._cut_reason = None
            self.state = State.FINISHED

    def _report(self, notice: Notice) -> None:
        """Tell of something about the message that is being read."""
        self._events.append(notice._replace(place=self._place()))

    def _place(self) -> Place:
        return Place(len(self._retries), self._message_start, len(self._reply.tokens))

    def _keep(self, channel: str, end: End) -> int:
        """Keep a message in the reply, and say how many tokens it took."""
        self._reply.keep(channel, end.message.text)
        token_count = len(self._reply.tokens) - self._message_start
        self._message_start = len(self._reply.tokens)
        return token_count

    def _take_commentary(self) -> list[_Commentary]:
        commentary = self._commentary
        self._commentary = []
        return commentary

    def _take_logprobs(self) -> list[Logprob]:
        logprobs = self._logprobs
        self._logprobs = []
        return logprobs

    def _finish(self) -> None:
        self._send_commentary_as_reasoning()
        self.state = State.FINISHED

    # Slips

    def _slip(self, slip: Slip) -> None:
        self._open = None
        retry = self._plan_retry(slip)
        if retry is None:
            outcome = "It is left out."
        elif retry.is_free:
            outcome = "The model chose again what to do."
        elif retry.tools:
            outcome = "A call was sampled in its place."
        else:
            outcome = "An answer was sampled in its place."
        self._report(Notice(slip.code, f"{slip.cause} {outcome}", dropped=slip.dropped))

        if retry is None:
            self._finish()
        else:
            self._retries.append(retry)
            self.state = State.RETRYING

    def _plan_retry(self, slip: Slip) -> Retry | None:
        """None if the turn ends here. The loop never picks an action: only `tool_choice` does."""
        request = self._request
        if self._cut_reason or self._delivered is _Delivered.CALL:
            return None
        # After an answer, only a call that went wrong is worth another try.
        is_failed_call = slip.code in ("bad-arguments", "undeclared-tool", "missing-recipient")
        if self._delivered is _Delivered.ANSWER and not (is_failed_call and request.callable_tools):
            return None

        if slip.remedy is Remedy.ARGUMENTS and slip.tool:
            return Retry(slip, [slip.tool])
        if request.must_call:
            return Retry(slip, request.callable_tools)
        has_choices_left = sum(retry.is_free for retry in self._retries) < MAX_FREE_CHOICES
        if slip.remedy is Remedy.CHOICE and request.callable_tools and has_choices_left:
            return Retry(slip, is_free=True)
        return Retry(slip)

    def _needs_hint(self) -> bool:
        """Whether the model would likely write the same again, were it not told what is wrong."""
        if len(self._retries) > 1:
            return True
        slip = self.retry.slip
        return slip.would_repeat and (self.retry.is_free or slip.remedy is Remedy.ANSWER)


def _as_reasoning(end: End) -> End:
    message: Message = end.message.model_copy(update={"channel": "analysis"})
    return end._replace(kind="reasoning", message=message)
