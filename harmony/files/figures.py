"""The figures and findings of one row of a log or a dataset."""

import sys
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from harmony.calls import Tool, declared_tools, find_arguments_fault, tool_called
from harmony.chat import Conversation, Message, Role
from harmony.chat.message import is_call
from harmony.encoding import HarmonyEncoding
from harmony.errors import HarmonyError, InputError
from harmony.files.errors import FileError
from harmony.files.layouts import (
    Layouts,
    NoPlan,
    Slot,
    check_plain,
    find_slots,
    number_of,
    tokens_for,
)
from harmony.files.reading import Reading
from harmony.files.rows import Row
from harmony.lint import Finding, lint
from harmony.lint.checks import findings_of
from harmony.render.history import without_old_reasoning
from harmony.render.options import RenderConversationConfig
from harmony.render.prompt import RenderedPrompt

MODEL_CONTEXT = 131_072

_KEEP_ALL = RenderConversationConfig(auto_drop_analysis=False)


class RowFigures(NamedTuple):
    """`tokens` is what the model holds at the row's end, which lacks the reasoning of earlier
    turns. The counts by channel and by tool cover every message, headers included."""

    file: str
    line: int
    shape: str | None  # None if the row cannot be read.
    findings: list[Finding]
    tokens: int | None  # None if it cannot be rendered.
    turns: int
    calls: Counter[str]
    tokens_by_channel: Counter[str]
    tokens_by_tool: Counter[str]
    repairs: int = 0  # How many of the findings are repairs.


def lint_reading(
    encoding: HarmonyEncoding,
    reading: Reading,
    *,
    context_length: int | None = None,
    findings: list[Finding] | None = None,
) -> Iterator[Finding]:
    """What reading left out or repaired, then the conversation's `findings`, given or not."""
    if reading.served and reading.served.failure:
        yield Finding("request-failed", "error", reading.served.failure, None)
    elif reading.served and reading.cut_short:
        yield Finding("reply-cut-short", "warning", "The reply was cut short.", None)
    for loss in reading.losses:
        yield Finding("left-out", "warning", str(loss), None)
    for repair in reading.repairs:
        text = f"{repair.message} (character {repair.start})"
        yield Finding(repair.code, "warning", text, repair.message_index)
    check = partial(lint, encoding, context_length=context_length, knows_tools=reading.knows_tools)
    findings = check(reading.conversation) if findings is None else findings
    yield from findings
    if reading.rejected is not None:
        for finding in check(reading.rejected):
            if finding not in findings:
                yield finding._replace(message=f"In the rejected answer: {finding.message}")


def measure_row(
    encoding: HarmonyEncoding, row: Row, shape: str = "auto", context_length: int = MODEL_CONTEXT
) -> RowFigures:
    return _measure(encoding, row, shape, context_length).figures


class RowMeasurer:
    """As `measure_row`, for the rows of one file. It is much faster where they are alike."""

    def __init__(
        self, encoding: HarmonyEncoding, shape: str = "auto", context_length: int = MODEL_CONTEXT
    ) -> None:
        self._encoding = encoding
        self._shape = shape
        self.context_length = context_length
        self._layouts = Layouts(self._make_plan)

    def __call__(self, row: Row) -> RowFigures:
        found = self._layouts.find(row)
        figures = self._follow_plan(row, *found) if found else None
        return figures or measure_row(self._encoding, row, self._shape, self.context_length)

    def _make_plan(self, stand_ins: Row) -> "_Plan":
        encoding = self._encoding
        figures, reading, whole, held = _measure(encoding, stand_ins, self._shape, sys.maxsize)
        if reading is None or whole is None or held is None:
            raise NoPlan
        check_plain(reading)
        messages = reading.conversation.messages
        tools = declared_tools(messages)
        indexes = {number_of(message.text): index for index, message in enumerate(messages)}
        held_rewrites = {slot.number: slot.rewrite for slot in find_slots(encoding, held.tokens)}
        texts = []
        for slot in find_slots(encoding, whole.tokens):
            message = messages[indexes[slot.number]]
            is_to_tool = is_call(message.author.role, message.recipient)
            tool = tool_called(message.recipient or "", tools) if is_to_tool else None
            is_alike = held_rewrites.get(slot.number, slot.rewrite) is slot.rewrite
            if (is_to_tool and tool is None) or not is_alike:
                raise NoPlan
            texts.append(_Text(slot, *_columns_of(message), slot.number in held_rewrites, tool))
        # Arguments are judged in each row.
        called = {indexes[text.slot.number] for text in texts if text.called_tool}
        findings = [
            finding
            for finding in figures.findings
            if finding.message_index not in called or not finding.code.startswith("arguments-")
        ]
        return _Plan(figures._replace(findings=findings), texts)

    def _follow_plan(self, row: Row, plan: "_Plan", texts: list[str]) -> RowFigures | None:
        """None if the row has a fault of its own, which the usual way will name."""
        figures = plan.figures
        tokens = figures.tokens or 0
        by_channel = dict(figures.tokens_by_channel)
        by_tool = dict(figures.tokens_by_tool)
        for slot, channel, tool_name, is_held, called_tool in plan.texts:
            if called_tool and find_arguments_fault(called_tool, texts[slot.number]):
                return None
            growth = len(tokens_for(self._encoding, slot, texts)) - (slot.end - slot.start)
            by_channel[channel] += growth
            if tool_name is not None:
                by_tool[tool_name] += growth
            if is_held:
                tokens += growth
        if tokens > self.context_length:
            return None
        return RowFigures(
            row.name,
            row.line,
            figures.shape,
            list(figures.findings),
            tokens,
            figures.turns,
            figures.calls.copy(),
            Counter(by_channel),
            Counter(by_tool),
        )


class _Text(NamedTuple):
    """One of a layout's texts, and the figures that its tokens add to."""

    slot: Slot
    channel: str
    tool_name: str | None
    is_held: bool
    called_tool: Tool | None


class _Plan(NamedTuple):
    figures: RowFigures  # Of the row of stand-ins.
    texts: list[_Text]


class _Measured(NamedTuple):
    figures: RowFigures
    reading: Reading | None = None
    # With every message, and with those that the model holds at the row's end.
    whole: RenderedPrompt | None = None
    held: RenderedPrompt | None = None


def _measure(encoding: HarmonyEncoding, row: Row, shape: str, context_length: int) -> _Measured:
    figures = RowFigures(row.name, row.line, None, [], None, 0, Counter(), Counter(), Counter())
    try:
        reading = row.read(
            shape, dialect=encoding.dialect, schemas=encoding.schemas, keep_reasoning=True
        )
    except InputError as error:
        problem = error.problem if isinstance(error, FileError) else str(error)
        return _Measured(
            figures._replace(findings=[Finding("cannot-read", "error", problem, None)])
        )
    messages = reading.conversation.messages
    try:
        whole = encoding.render_prompt(reading.conversation, "conversation", config=_KEEP_ALL)
        held = _held_at_the_end(encoding, messages, whole)
    except HarmonyError:  # A finding says why.
        whole = None
        held = None
    own = findings_of(
        encoding, messages, can_render=whole is not None, knows_tools=reading.knows_tools
    )
    # The length is judged below, without the reasoning that a server would have dropped.
    findings = [
        finding
        for finding in lint_reading(encoding, reading, findings=own)
        if finding.code != "over-context-length"
    ]
    figures = figures._replace(
        shape=reading.shape,
        findings=findings,
        tokens=len(held.tokens) if held else None,
        turns=sum(message.author.role == Role.USER for message in messages),
        repairs=len(reading.repairs),
    )
    if whole is None or figures.tokens is None:
        return _Measured(figures, reading)
    for message, span in zip(messages, whole.spans, strict=True):
        _count_message(figures, message, span.end - span.start)
    if figures.tokens > context_length:
        text = (
            f"The row has {figures.tokens:,} tokens, over the context length of {context_length:,}."
        )
        findings.append(Finding("over-context-length", "error", text, None))
    return _Measured(figures, reading, whole, held)


def _held_at_the_end(
    encoding: HarmonyEncoding, messages: list[Message], whole: RenderedPrompt
) -> RenderedPrompt:
    kept = without_old_reasoning(messages)
    if len(kept) == len(messages) and not encoding._style.rules.has_template_history:
        return whole
    return encoding.render_prompt(Conversation.model_construct(messages=kept), "training")


def _count_message(figures: RowFigures, message: Message, tokens: int) -> None:
    channel, tool_name = _columns_of(message)
    figures.tokens_by_channel[channel] += tokens
    if tool_name is not None:
        figures.tokens_by_tool[tool_name] += tokens
        if channel == "calls":
            figures.calls[tool_name] += 1


def _columns_of(message: Message) -> tuple[str, str | None]:
    """The channel and the tool that a message's tokens count towards."""
    role = message.author.role
    if is_call(role, message.recipient):
        return "calls", message.recipient or ""
    if role == Role.TOOL:
        return "results", message.author.name or ""
    if role == Role.ASSISTANT:
        return message.channel or "no channel", None
    return role.value, None
