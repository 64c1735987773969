"""What is asked of one turn, whichever way it came in."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from harmony.calls import FREE_TEXT
from harmony.chat import Content, Conversation, DeveloperContent, Message, Role
from harmony.defaults import for_model, with_date
from harmony.encoding import HarmonyEncoding
from harmony.errors import InputError
from harmony.events import Notice
from harmony.inference.sampled import Sampled
from harmony.inference.sampling import Sampling
from harmony.parse.recipients import PREFIX
from harmony.schema.keywords import Schema

ANY_OBJECT: Schema = {"type": "object"}
_NO_ARGUMENTS: Schema = {"type": "object", "properties": {}, "additionalProperties": False}
_VERBOSITY = {"low": "Keep your answers brief.", "high": "Give thorough, detailed answers."}
_WRITTEN_OUT = re.compile(r"^namespace (\S+) \{$|^type (\S+) = \(", re.MULTILINE)


class Tool(NamedTuple):
    recipient: str
    description: str = ""
    parameters: Schema | None = None
    is_built_in: bool = False

    @property
    def name(self) -> str:
        return self.recipient.removeprefix(PREFIX)

    @property
    def takes_json(self) -> bool:
        return not self.is_built_in and self.parameters != FREE_TEXT


class Defaults(NamedTuple):
    """What a backend gives a conversation that lacks it. See `harmony.defaults` for `date`."""

    instructions: str | None = None
    date: str | None = None


@dataclass(frozen=True)
class Request:
    conversation: Conversation
    encoding: HarmonyEncoding
    sampling: Sampling = field(default_factory=Sampling)
    # Whether the model continues the last message.
    prefill: bool = False
    # Harmony tokens with which the reply begins, for a model that speaks Harmony.
    opening: Sequence[int] = ()
    must_call: bool = False
    # The recipients that may be called, if not all.
    allowed: Collection[str] | None = None
    # The recipients whose arguments must fit their parameters.
    strict: Collection[str] = ()
    verbosity: str | None = None
    # With a number, each token comes with its logprob and that many of the likeliest tokens.
    logprobs: int | None = None
    # Whether a call to any name stands as it is, when the conversation declares no tools.
    may_call_anything: bool = False
    # Earlier replies whose own tokens are known, each with its call among the messages.
    sampled: Sequence[tuple[Message, Sampled]] = ()
    # Whether a conversation with no date gets the backend's.
    add_date: bool = True
    # What was left out on the way in.
    warnings: Sequence[Notice] = ()

    def __post_init__(self) -> None:
        messages = self.conversation.messages
        if not messages:
            raise InputError("The conversation is empty. Add a user message.")
        if self.prefill and messages[-1].author.role != Role.ASSISTANT:
            raise InputError("To prefill, end the conversation with an assistant message.")

    @cached_property
    def tools(self) -> dict[str, Tool]:
        """All that the conversation declares, by recipient."""
        return {tool.recipient: tool for tool in _declared(self.conversation)}

    @cached_property
    def callable(self) -> list[Tool]:
        names = self.tools if self.allowed is None else self.allowed
        return [self.tools[name] for name in names]

    @cached_property
    def answer_schema(self) -> Schema | None:
        for _, part in _settings(self.conversation):
            if isinstance(part, DeveloperContent) and part.response_formats:
                return part.response_formats[-1].json_schema
        return None

    def may_call(self, tool: Tool | None) -> bool:
        return tool is not None and (self.allowed is None or tool.recipient in self.allowed)

    def strict_schema(self, tool: Tool) -> Schema | None:
        is_strict = tool.recipient in self.strict and tool.takes_json
        return (tool.parameters or _NO_ARGUMENTS) if is_strict else None

    def find_tool(self, written: str) -> Tool | None:
        """The one tool that is meant, with or without its namespace."""
        if self.may_call_anything and not self.tools:
            return Tool(written, is_built_in=True)
        name = written.removeprefix(PREFIX)
        for recipient in (written, name, PREFIX + name):
            if recipient in self.tools:
                return self.tools[recipient]
        members = [tool for tool in self.tools.values() if tool.recipient.partition(".")[2] == name]
        return members[0] if len(members) == 1 and not members[0].is_built_in else None

    def with_defaults(self, defaults: Defaults) -> Request:
        messages = list(self.conversation.messages)
        has_instructions = any(_text_of(part) for _, part in _settings(self.conversation))
        added = [
            None if has_instructions else defaults.instructions,
            _VERBOSITY.get(self.verbosity or ""),
        ]
        if any(added):
            _instruct(messages, "\n\n".join(filter(None, added)))
        date = defaults.date if self.add_date else None
        conversation = with_date(Conversation.from_messages(messages), date)
        encoding = for_model(self.encoding, date)
        return replace(self, conversation=conversation, encoding=encoding, verbosity=None)


def _instruct(messages: list[Message], text: str) -> None:
    at = next((at for at, m in enumerate(messages) if m.author.role != Role.SYSTEM), len(messages))
    part = messages[at].content[0] if at < len(messages) and messages[at].content else None
    if isinstance(part, DeveloperContent):
        _update(messages, at, instructions="\n\n".join(filter(None, [part.instructions, text])))
    else:
        content = DeveloperContent(instructions=text)
        messages.insert(at, Message.from_role_and_content(Role.DEVELOPER, content))


def _update(messages: list[Message], at: int, **fields: object) -> None:
    first, *rest = messages[at].content
    content = [first.model_copy(update=fields), *rest]
    messages[at] = messages[at].model_copy(update={"content": content})


def _settings(conversation: Conversation) -> Iterator[tuple[Role, Content]]:
    for message in conversation.messages:
        if message.author.role in (Role.SYSTEM, Role.DEVELOPER):
            yield from ((message.author.role, part) for part in message.content)


def _text_of(part: Content) -> str:
    return getattr(part, "instructions", None) or getattr(part, "text", "")


def function_recipients(conversation: Conversation) -> list[str]:
    return [tool.recipient for tool in _declared(conversation) if not tool.is_built_in]


def text_of(conversation: Conversation) -> str:
    return "\n".join(_text_of(part) for message in conversation for part in message.content)


def _declared(conversation: Conversation) -> Iterator[Tool]:
    for role, part in _settings(conversation):
        # A prompt that was pasted or written by hand has its tools as TypeScript.
        yield from _written_out(_text_of(part), None)
        for namespace in (getattr(part, "tools", None) or {}).values():
            is_built_in = role == Role.SYSTEM and f"{namespace.name}." != PREFIX
            if not namespace.tools:
                written = list(_written_out(namespace.description or "", namespace.name))
                yield from written or [Tool(namespace.name, is_built_in=True)] * is_built_in
            for tool in namespace.tools:
                recipient = f"{namespace.name}.{tool.name}"
                yield Tool(recipient, tool.description, tool.parameters, is_built_in)


def _written_out(text: str, namespace: str | None) -> Iterator[Tool]:
    for opened, name in _WRITTEN_OUT.findall(text):
        namespace = opened or namespace
        if name and namespace:
            yield Tool(f"{namespace}.{name}")
