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

_NOT = "not_"


@dataclass(frozen=True)
class Check:
    """`kind` is a key of `KINDS`, or that with `not_` before it."""

    kind: str
    value: str = ""

    def __post_init__(self) -> None:
        kind = check_choice("a check", self._plain_kind, tuple(KINDS))
        if not self.value and kind not in ("calls", "arguments_fit"):
            raise InputError(f'the check "{self.kind}" needs a value.')
        try:
            if kind == "matches":
                re.compile(self.value)
            elif self.runs_code:
                compile(self.value, "<check>", "eval")
        except (re.error, SyntaxError, ValueError) as error:
            raise InputError(f'the check "{self}" is not valid: {error}.') from None

    def __str__(self) -> str:
        return f"{self.kind}={self.value}" if self.value else self.kind

    @classmethod
    def parse(cls, text: str) -> "Check":
        """`contains=Three`, as on the command line and in a file."""
        kind, _, value = text.partition("=")
        return cls(kind.strip(), value)

    @property
    def runs_code(self) -> bool:
        return self._plain_kind == "python"

    @property
    def is_pattern(self) -> bool:
        """Whether it searches with a regular expression, which can take any length of time."""
        return self._plain_kind == "matches"

    def fault_in(self, reply: Sequence[Message], conversation: Conversation) -> str | None:
        """Why a reply to `conversation` fails this check; None if it passes."""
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


def _calls(name: str, reply: Sequence[Message], _: Conversation) -> str | None:
    """With no name, any tool."""
    if _calls_to(name, reply):
        return None
    called = ", ".join(_name_of(call) for call in _calls_to("", reply))
    return f"it calls {called or 'no tool'}"


def _arguments_fit(name: str, reply: Sequence[Message], conversation: Conversation) -> str | None:
    """With no name, the calls to every tool. Arguments that cannot be checked do not pass."""
    tools = declared_tools(conversation.messages)
    calls = _calls_to(name, reply)
    for call in calls:
        fault = find_call_fault(call, tools)
        if fault:
            return fault.message
    return None if calls else f"it does not call {name or 'a tool'}"


def _contains(text: str, reply: Sequence[Message], _: Conversation) -> str | None:
    return None if text in _answer_of(reply) else "the answer lacks that text"


def _matches(pattern: str, reply: Sequence[Message], _: Conversation) -> str | None:
    return None if re.search(pattern, _answer_of(reply)) else "the answer does not match"


def _python(expression: str, reply: Sequence[Message], _: Conversation) -> str | None:
    names = {
        "answer": _answer_of(reply),
        "reasoning": _reasoning_of(reply),
        "calls": [
            {"name": _name_of(c), "arguments": arguments_of(c)} for c in _calls_to("", reply)
        ],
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


def _calls_to(name: str, reply: Sequence[Message]) -> list[Message]:
    calls = (message for message in reply if is_call(message.author.role, message.recipient))
    return [call for call in calls if name in ("", call.recipient, _name_of(call))]


def _name_of(call: Message) -> str:
    return (call.recipient or "").removeprefix(PREFIX)


def arguments_of(call: Message) -> Any:
    """As JSON if they are that, and otherwise as text."""
    try:
        return load_json(call.text)
    except ValueError:
        return call.text


def _answer_of(reply: Sequence[Message]) -> str:
    """What a client of the API is shown of the last turn, which follows the last tool's result."""
    start = 0
    for index, message in enumerate(reply):
        if message.author.role == Role.TOOL:
            start = index + 1
    return answer_text(reply[start:])


def _reasoning_of(reply: Sequence[Message]) -> str:
    own = (m for m in reply if m.author.role == Role.ASSISTANT and m.channel == "analysis")
    return "\n".join(m.text for m in own if not is_call(Role.ASSISTANT, m.recipient))
