"""A request as chat messages, for a model whose prompt we do not render as Harmony."""

from __future__ import annotations

import json
from collections.abc import Iterable

from harmony.chat import Conversation, Message, Role
from harmony.errors import InputError
from harmony.inference.request import ANY_OBJECT, Request, Tool
from harmony.nesting import Json
from harmony.schema.keywords import Schema
from harmony.wire.requests.export import to_chat_request

_TEXT_INPUT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}


def chat_messages(request: Request) -> list[Json]:
    """All but a prefilled message. Every call is a function's: free text is its one argument."""
    history = request.conversation.messages[: -1 if request.prefill else None]
    plain = Conversation.from_messages([_as_function(request, message) for message in history])
    messages: list[Json] = to_chat_request(plain)["messages"]
    # Many servers and templates know no developer.
    return [m | {"role": "system"} if m["role"] == "developer" else m for m in messages]


def functions(tools: Iterable[Tool]) -> list[Json]:
    declared = []
    for tool in tools:
        if tool.is_built_in:
            raise InputError(f"Only a Harmony model has the built-in tool {tool.recipient}.")
        described = {"name": tool.name, "description": tool.description}
        has_parameters = tool.parameters is not None
        declared.append(described | ({"parameters": parameters(tool)} if has_parameters else {}))
    return declared


def parameters(tool: Tool) -> Schema:
    return tool.parameters or ANY_OBJECT if tool.takes_json else _TEXT_INPUT


def to_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _as_function(request: Request, message: Message) -> Message:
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
