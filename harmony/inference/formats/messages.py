"""A request as chat messages, for a model whose prompt we do not render as Harmony."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence

from harmony.calls import Tool
from harmony.chat import Conversation, Message, Role
from harmony.errors import InputError
from harmony.inference.request import ANY_OBJECT, Request
from harmony.nesting import Json
from harmony.schema.keywords import Schema
from harmony.wire.requests.export import to_chat_request

# Such a model knows only functions, so a tool's free text becomes the one argument of one.
_TEXT_INPUT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}


def chat_messages(request: Request) -> list[Json]:
    """The conversation in the shape of Chat Completions, without a prefilled message."""
    history = request.conversation.messages
    if request.prefill:
        history = history[:-1]
    plain = Conversation.from_messages([_without_tools(request, message) for message in history])
    messages: list[Json] = to_chat_request(plain)["messages"]
    for message in messages:
        if message["role"] == "developer":  # Many servers and templates know no such role.
            message["role"] = "system"
    return messages


def hint_messages(hints: Sequence[str]) -> list[Json]:
    """What the model is told of its slips. Only a user's message is welcome in every template."""
    if not hints:
        return []
    notes = " ".join(dict.fromkeys(hints))
    return [{"role": "user", "content": f"(Reply again. Your own note on your last try: {notes})"}]


def format_instruction(schema: Schema) -> str:
    return f"Answer with JSON that follows this schema:\n{to_json(schema)}"


def functions(tools: Iterable[Tool]) -> list[Json]:
    """The tools as Chat Completions declares them."""
    declared = []
    for tool in tools:
        if tool.is_built_in:
            raise InputError(f"Only a Harmony model has the built-in tool {tool.recipient}.")
        function: Json = {"name": tool.name, "description": tool.description}
        if tool.parameters is not None:
            function["parameters"] = as_function(tool).parameters
        declared.append(function)
    return declared


def as_function(tool: Tool) -> Tool:
    """The tool as one that takes a JSON object."""
    if not tool.takes_json:
        return tool._replace(parameters=_TEXT_INPUT)
    return tool._replace(parameters=tool.parameters or ANY_OBJECT)


def to_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _without_tools(request: Request, message: Message) -> Message:
    """Tools are declared beside the messages, and every call is a function's."""
    if message.author.role in (Role.SYSTEM, Role.DEVELOPER):
        parts = [
            part.model_copy(update={"tools": None}) if hasattr(part, "tools") else part
            for part in message.content
        ]
        return message.model_copy(update={"content": parts})
    tool = request.tools.get(message.recipient or "")
    if tool is None or tool.takes_json:
        return message
    call = Message.from_author_and_content(message.author, to_json({"input": message.text}))
    return call.with_channel("commentary").with_recipient(tool.recipient)
