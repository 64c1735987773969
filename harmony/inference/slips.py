"""The ways in which a message can be unusable, and what the model must then write in its place.

Everything here is a function of a request and a message. `Turn` acts on the verdicts.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from harmony.calls import Tool, find_arguments_fault
from harmony.chat import Message
from harmony.chat.content import CHANNELS
from harmony.events import End, Notice, tool_of, with_text
from harmony.inference.arguments import find_wrapped_call, mend_arguments, unwrap_text
from harmony.inference.request import Request
from harmony.schema.validator import Fault, find_fault_in_json
from harmony.tokens import CALL, SPELLINGS

_NAMES_IN_A_HINT = 20
_HEADER_WORDS = frozenset({"json", "code", "assistant", *CHANNELS})
_LONGEST_HEADER = 64
# The parser's codes for text that no `<|message|>` marked as a body.
_UNMARKED_BODY = ("missing-message", "missing-header")


class Remedy(Enum):
    """What is sampled after a slip. Under `tool_choice`, the first two are a call instead."""

    # The model decides again whether to call a tool, and which, or to answer.
    CHOICE = auto()
    ANSWER = auto()
    # The tool was the model's own choice, so only its arguments are written again.
    ARGUMENTS = auto()


class Slip(NamedTuple):
    """A fault in what the model wrote. `code` and `cause` are for the client."""

    code: str
    cause: str
    remedy: Remedy
    # What the model is told, if sampling again would not otherwise go differently.
    hint: str = "I must now give my answer, or call a tool."
    # Whether going back leaves the model just where it was when it made the slip.
    would_repeat: bool = False
    tool: Tool | None = None
    # The message that the client does not get.
    dropped: Message | None = None


class UsableCall(NamedTuple):
    message: Message
    notices: Sequence[Notice]


def undeclared_tool(request: Request, recipient: str, dropped: Message | None = None) -> Slip:
    cause = f'The model called "{recipient:.80}", which it may not call.'
    hint = f'I cannot call "{recipient:.80}". {_options(request)}'
    return Slip("undeclared-tool", cause, Remedy.CHOICE, hint, would_repeat=True, dropped=dropped)


def missing_recipient(request: Request, dropped: Message) -> Slip:
    cause = "The model wrote a call's arguments, but did not name one tool for them."
    hint = f"A call must be addressed to its tool. {_options(request)}"
    return Slip("missing-recipient", cause, Remedy.CHOICE, hint, would_repeat=True, dropped=dropped)


def empty_answer() -> Slip:
    hint = "My answer must not be empty. I will write it out now."
    return Slip("empty-answer", "The answer was empty.", Remedy.ANSWER, hint, would_repeat=True)


def bad_answer(fault: Fault, dropped: Message) -> Slip:
    cause = f"The answer does not fit the response format: {fault}."
    hint = f"My answer must be only JSON in the response format, and in my last try {fault}."
    return Slip("bad-answer", cause, Remedy.ANSWER, hint, dropped=dropped)


def judge_call(
    request: Request, call: Message, tool: Tool, *, may_break_schema: bool
) -> UsableCall | Slip:
    """Mend a call to a tool that the model may call, and check it.

    With `may_break_schema`, a tool that is not strict gets arguments that break its schema.
    """
    arguments = _read_arguments(request, call, tool)
    if isinstance(arguments, Slip):
        return arguments

    notices: list[Notice] = []
    if arguments != call.text:
        reading = f'{call.text[:200]!r} for "{tool.name}" were read as {arguments[:200]!r}'
        notices.append(Notice("mended-arguments", f"The arguments {reading}."))

    strict_schema = request.strict_schema(tool)
    checked_tool = tool._replace(parameters=strict_schema or tool.parameters)
    fault = find_arguments_fault(checked_tool, arguments)
    if fault:
        is_worth_a_retry = fault.is_certain and not may_break_schema
        if strict_schema is not None or is_worth_a_retry:
            return _bad_arguments(fault.message, call, tool)
        notices.append(Notice(fault.code, fault.message, is_repair=False))
    return UsableCall(with_text(call, arguments).with_recipient(tool.recipient), notices)


def find_answer_fault(request: Request, text: str) -> Fault | None:
    """How an answer breaks the request's response format, if it has one."""
    if request.answer_schema is None:
        return None
    return find_fault_in_json(request.answer_schema, text)


def may_be_answer(request: Request, recipient: str) -> bool:
    """Whether a call is addressed to the response format, as gpt-oss often does with its JSON."""
    if request.response_format is None or request.must_call or request.find_tool(recipient):
        return False
    return tool_of(recipient).lower() in ("json", request.response_format.name.lower())


def holds_arguments(request: Request, end: End) -> bool:
    """Whether a message with no recipient was meant for a tool."""
    message = end.message
    if end.stop == SPELLINGS[CALL] and ("{" in message.text or not message.text.strip()):
        return True
    is_json = "json" in (message.content_type or "") or message.text.lstrip().startswith("{")
    return bool(request.tools) and is_json and message.channel == "commentary"


def has_guessed_recipient(end: End) -> bool:
    """Whether the parser gave a call the only tool that there is. The model named none."""
    return any(diagnostic.code == "missing-recipient" for diagnostic in end.diagnostics)


def is_only_header_words(text: str) -> bool:
    words = re.findall(r"\w+", text.lower()) if len(text) <= _LONGEST_HEADER else []
    return bool(words) and _HEADER_WORDS.issuperset(words)


def is_header_without_body(end: End) -> bool:
    """Whether what the parser took for a body is the rest of a header that broke off."""
    is_unmarked = any(diagnostic.code in _UNMARKED_BODY for diagnostic in end.diagnostics)
    return is_unmarked and is_only_header_words(end.message.text)


def _read_arguments(request: Request, call: Message, tool: Tool) -> str | Slip:
    if not tool.takes_json:
        is_marked_json = "json" in (call.content_type or "")
        return call.text if tool.is_built_in else unwrap_text(call.text, is_marked_json)

    arguments = mend_arguments(call.text)
    wrapped = find_wrapped_call(arguments, tool) if arguments is not None else None
    if wrapped:
        if request.find_tool(wrapped.name) != tool:  # The header and the body name two tools.
            return missing_recipient(request, call)
        arguments = wrapped.arguments
    if arguments is None:
        cause = f'The arguments for "{tool.recipient}" are not one JSON object.'
        return _bad_arguments(cause, call, tool)
    return arguments


def _bad_arguments(cause: str, call: Message, tool: Tool) -> Slip:
    hint = f"{cause} I will write them again."
    return Slip("bad-arguments", cause, Remedy.ARGUMENTS, hint, tool=tool, dropped=call)


def _options(request: Request) -> str:
    """What the model may do next, in words."""
    names = [tool.recipient for tool in request.callable_tools]
    if not names:
        return "I have no tools, so I must answer without one."
    listed = ", ".join(names) if len(names) <= _NAMES_IN_A_HINT else "those that are declared"
    if request.must_call:
        return f"I must call one of these tools: {listed}."
    return f"My only tools are: {listed}. If none of them fits, I will answer without one."
