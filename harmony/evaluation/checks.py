"""Checks on a reply."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from harmony.calls import declared_tools, find_call_fault
from harmony.chat import Conversation, Message, Role
from harmony.chat.message import is_call
from harmony.errors import InputError, check_choice
from harmony.events import answer_text
from harmony.nesting import load_json
from harmony.parse.recipients import PREFIX

CORRECT = "correct"

_NOT = "not_"
_OF_A_TOOL = ("calls", "arguments_fit")
# Without one of these, a pattern that is found in an empty text is found in every text.
_CAN_FAIL_WHEN_EMPTY = re.compile(r"\(\?[!<]|\$|\\[ZzB]")


@dataclass(frozen=True)
class Check:
    """`kind` is a key of `KINDS`, or that with `not_` before it, or "correct"."""

    kind: str
    value: str = ""

    def __post_init__(self) -> None:
        kind = check_choice("a check", self._plain_kind, (*KINDS, CORRECT))
        if kind == CORRECT and str(self) != CORRECT:
            raise InputError(f'the check "{self}" is not valid. Write just "{CORRECT}".')
        may_be_empty = kind in (*_OF_A_TOOL, CORRECT) and not self.value
        if not self.value.strip() and not may_be_empty:
            raise InputError(f'the check "{self.kind}" needs a value.')
        try:
            if kind == "matches":
                re.compile(self.value)
            elif self.runs_code:
                compile(self.value, "<check>", "eval")
        except (re.error, SyntaxError, ValueError) as error:
            raise InputError(f'the check "{self}" is not valid: {error}.') from None
        if self.is_pattern and _matches_anything(self.value):
            raise InputError(f'the pattern in the check "{self}" is found in every answer.')

    def __str__(self) -> str:
        return f"{self.kind}={self.value}" if self.value else self.kind

    @classmethod
    def parse(cls, text: str) -> "Check":
        """`contains=Three`, as on the command line and in a file."""
        kind, equals, value = text.lstrip().partition("=")
        if equals and not value.strip():
            raise InputError(f'the check "{text}" needs a value after its "=".')
        if equals and (kind != kind.rstrip() or value != value.lstrip()):
            raise InputError(
                f'the check "{text}" has a space around its "=".',
                remedy=f'Write "{kind.strip()}={value.strip()}".',
            )
        return cls(kind.strip(), value)

    @property
    def needs_answer(self) -> bool:
        """Whether it compares the reply with the row's own answer, which `Answer.judge` does."""
        return self.kind == CORRECT

    @property
    def tool(self) -> str | None:
        """The tool that it names, if it names one."""
        return self.value or None if self._plain_kind in _OF_A_TOOL else None

    @property
    def runs_code(self) -> bool:
        return self._plain_kind == "python"

    @property
    def is_pattern(self) -> bool:
        """Whether it searches with a regular expression, which can take any length of time."""
        return self._plain_kind == "matches"

    def fault_in(self, reply: Sequence[Message], conversation: Conversation) -> str | None:
        """Why a reply to `conversation` fails this check; None if it passes."""
        if self.needs_answer:
            raise InputError(f'the check "{self}" needs a row that has an answer.')
        try:
            fault = KINDS[self._plain_kind](self.value, reply, conversation)
        except Exception as error:
            if not self.runs_code:
                raise
            return f"it raised {type(error).__name__}: {error}"
        if self.kind.startswith(_NOT):
            return None if fault else f"{str(self).removeprefix(_NOT)} holds"
        return fault

    @property
    def _plain_kind(self) -> str:
        return self.kind.removeprefix(_NOT)


def _matches_anything(pattern: str) -> bool:
    return re.search(pattern, "") is not None and not _CAN_FAIL_WHEN_EMPTY.search(pattern)


def _calls(name: str, reply: Sequence[Message], _: Conversation) -> str | None:
    """With no name, any tool."""
    if calls_to(name, reply):
        return None
    called = ", ".join(name_of(call) for call in calls_to("", reply))
    return f"it calls {called or 'no tool'}"


def _arguments_fit(name: str, reply: Sequence[Message], conversation: Conversation) -> str | None:
    """With no name, the calls to every tool. Arguments that cannot be checked do not pass."""
    tools = declared_tools(conversation.messages)
    calls = calls_to(name, reply)
    for call in calls:
        fault = find_call_fault(call, tools)
        if fault:
            return fault.message
    return None if calls else f"it does not call {name or 'a tool'}"


def _contains(text: str, reply: Sequence[Message], _: Conversation) -> str | None:
    return None if text in answer_of(reply) else "the answer lacks that text"


def _matches(pattern: str, reply: Sequence[Message], _: Conversation) -> str | None:
    return None if re.search(pattern, answer_of(reply)) else "the answer does not match"


def _python(expression: str, reply: Sequence[Message], _: Conversation) -> str | None:
    names = {
        "answer": answer_of(reply),
        "reasoning": _reasoning_of(reply),
        "calls": [{"name": name_of(c), "arguments": arguments_of(c)} for c in calls_to("", reply)],
        "messages": list(reply),
        "json": json,
        "re": re,
    }
    return None if eval(expression, names) else "it is false"


KINDS: Mapping[str, Callable[[str, Sequence[Message], Conversation], str | None]] = {
    "calls": _calls,
    "arguments_fit": _arguments_fit,
    "contains": _contains,
    "matches": _matches,
    "python": _python,
}


def calls_to(name: str, reply: Sequence[Message]) -> list[Message]:
    """With no name, those to every tool."""
    calls = (message for message in reply if is_call(message.author.role, message.recipient))
    return [call for call in calls if name in ("", call.recipient, name_of(call))]


def name_of(call: Message) -> str:
    return (call.recipient or "").removeprefix(PREFIX)


def arguments_of(call: Message) -> Any:
    """As JSON if they are that, and otherwise as text."""
    try:
        return load_json(call.text)
    except ValueError:
        return call.text


def answer_of(reply: Sequence[Message]) -> str:
    """What a client of the API is shown of the last turn, which follows the last tool's result."""
    start = 0
    for index, message in enumerate(reply):
        if message.author.role == Role.TOOL:
            start = index + 1
    return answer_text(reply[start:])


def _reasoning_of(reply: Sequence[Message]) -> str:
    own = (m for m in reply if m.author.role == Role.ASSISTANT and m.channel == "analysis")
    return "\n".join(m.text for m in own if not is_call(Role.ASSISTANT, m.recipient))
