"""What is asked of one turn, whichever way it came in."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from harmony.calls import Tool, declared_tools, text_of_part, tool_called
from harmony.chat import Content, Conversation, DeveloperContent, Message, ResponseFormat, Role
from harmony.defaults import for_model, with_date
from harmony.encoding import HarmonyEncoding
from harmony.errors import InputError
from harmony.events import Notice
from harmony.inference.sampled import SampledReply
from harmony.inference.sampling import Sampling
from harmony.parse.recipients import PREFIX
from harmony.schema.keywords import Schema

ANY_OBJECT: Schema = {"type": "object"}
_NO_ARGUMENTS: Schema = {"type": "object", "properties": {}, "additionalProperties": False}
_VERBOSITY = {"low": "Keep your answers brief.", "high": "Give thorough, detailed answers."}


class Defaults(NamedTuple):
    """What a backend gives a request that lacks it. See `harmony.defaults` for `date`."""

    instructions: str | None = None
    date: str | None = None
    # How the model's own files say to sample.
    sampling: Sampling = Sampling()


@dataclass(frozen=True)
class Request:
    """A conversation, and all the settings of the assistant's next turn."""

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
    # Whether the client marked its response format as strict. We always hold an answer to its
    # format, but some servers enforce only one that is so marked.
    is_format_strict: bool = False
    verbosity: str | None = None
    # With a number, each token comes with its logprob and that many of the likeliest tokens.
    logprobs: int | None = None
    # Earlier replies whose own tokens are known, each with its call among the messages.
    sampled: Sequence[tuple[Message, SampledReply]] = ()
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
        return declared_tools(self.conversation.messages)

    @cached_property
    def callable_tools(self) -> list[Tool]:
        """The tools that the model may call in this turn."""
        if self.allowed is None:
            return list(self.tools.values())
        return [self.tools[recipient] for recipient in self.allowed]

    @cached_property
    def response_format(self) -> ResponseFormat | None:
        for part in _settings(self.conversation):
            if isinstance(part, DeveloperContent) and part.response_formats:
                return part.response_formats[-1]
        return None

    @property
    def answer_schema(self) -> Schema | None:
        return self.response_format.json_schema if self.response_format else None

    @property
    def prefilled_text(self) -> str:
        return self.conversation.messages[-1].text if self.prefill else ""

    def strict_schema(self, tool: Tool) -> Schema | None:
        """The schema that a tool's arguments must fit, or None if the tool is not strict."""
        if tool.recipient not in self.strict or not tool.takes_json:
            return None
        return tool.parameters or _NO_ARGUMENTS

    def find_tool(self, written: str) -> Tool | None:
        """The one declared tool that a name means, with or without its namespace."""
        name = written.removeprefix(PREFIX)
        for recipient in (written, name, PREFIX + name):
            if recipient in self.tools:
                return self.tools[recipient]
        members = [tool for tool in self.tools.values() if tool.recipient.partition(".")[2] == name]
        if len(members) == 1 and not members[0].is_built_in:
            return members[0]
        return tool_called(written, self.tools)

    def find_callable_tool(self, written: str) -> Tool | None:
        """As `find_tool`, but only among those that `tool_choice` allows."""
        tool = self.find_tool(written)
        if tool and self.allowed is not None and tool.recipient not in self.allowed:
            return None
        return tool

    def with_defaults(self, defaults: Defaults) -> Request:
        """The request as it is run: with a backend's defaults, and `verbosity` in words."""
        instructions: list[str] = []
        has_instructions = any(map(text_of_part, _settings(self.conversation)))
        if defaults.instructions and not has_instructions:
            instructions.append(defaults.instructions)
        if self.verbosity in _VERBOSITY:
            instructions.append(_VERBOSITY[self.verbosity])

        conversation = self.conversation
        if instructions:
            conversation = with_instructions(conversation, "\n\n".join(instructions))
        date = defaults.date if self.add_date else None
        return replace(
            self,
            conversation=with_date(conversation, date),
            encoding=for_model(self.encoding, date),
            verbosity=None,
        )


def with_instructions(conversation: Conversation, text: str) -> Conversation:
    """A copy whose opening developer message ends with the text. It gets one if it has none."""
    messages = list(conversation.messages)
    index = 0
    while index < len(messages) and messages[index].author.role == Role.SYSTEM:
        index += 1

    parts = messages[index].content if index < len(messages) else []
    if parts and isinstance(parts[0], DeveloperContent):
        if parts[0].instructions:
            text = f"{parts[0].instructions}\n\n{text}"
        extended = parts[0].model_copy(update={"instructions": text})
        messages[index] = messages[index].model_copy(update={"content": [extended, *parts[1:]]})
    else:
        content = DeveloperContent(instructions=text)
        messages.insert(index, Message.from_role_and_content(Role.DEVELOPER, content))
    return Conversation.from_messages(messages)


def function_recipients(conversation: Conversation) -> list[str]:
    """The names with which the parser mends a damaged recipient."""
    tools = declared_tools(conversation.messages).values()
    return [tool.recipient for tool in tools if not tool.is_built_in]


def text_of(conversation: Conversation) -> str:
    """The text of all messages, without their headers and tools."""
    return "\n".join(text_of_part(part) for message in conversation for part in message.content)


def _settings(conversation: Conversation) -> Iterator[Content]:
    for message in conversation.messages:
        if message.author.role in (Role.SYSTEM, Role.DEVELOPER):
            yield from message.content
