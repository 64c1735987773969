"""Messages to the page's cards and back. web/src/page/state/draft.ts defines a card."""

from __future__ import annotations

import json

from harmony.browser.page.session import Json
from harmony.chat import (
    Content,
    Conversation,
    DeveloperContent,
    Message,
    ResponseFormat,
    Role,
    SystemContent,
    ToolDescription,
    ToolNamespaceConfig,
)
from harmony.errors import HarmonyError, InputError
from harmony.nesting import load_json

_KINDS_BY_ROLE = {
    Role.SYSTEM: "system",
    Role.DEVELOPER: "system",
    Role.USER: "user",
    Role.TOOL: "call",
}


def kind_so_far(message: Message) -> str | None:
    """None for the assistant's text with no channel, whose kind depends on what follows."""
    from harmony.events import kind_of  # It arrives after the first prompt.

    role = Role(message.author.role)
    return _KINDS_BY_ROLE.get(role) or kind_of(role, message.channel, message.recipient)


def to_card(message: Message) -> Json:
    return {
        "kind": kind_so_far(message),
        "role": message.author.role,
        "name": message.author.name,
        "channel": message.channel,
        "recipient": message.recipient,
        "content_type": message.content_type,
        "content": [_to_part(content) for content in message.content],
    }


def from_card(card: Json, index: int) -> Message:
    try:
        return Message.from_dict({**card, "content": list(map(_from_part, card["content"]))})
    except (HarmonyError, ValueError) as error:
        raise InputError(str(error), message_index=index) from error


def to_conversation(cards: list[Json]) -> Conversation:
    return Conversation(messages=[from_card(card, index) for index, card in enumerate(cards)])


def namespace_card(key: str, namespace: ToolNamespaceConfig) -> Json:
    tools = [_definition(tool.name, tool.description, tool.parameters) for tool in namespace.tools]
    return {
        "key": key,
        "name": namespace.name,
        "description": namespace.description,
        "tools": tools,
    }


def to_tool(definition: Json) -> ToolDescription:
    return ToolDescription.new(
        definition["name"], definition["description"] or "", _schema_of(definition)
    )


def to_response_format(definition: Json) -> ResponseFormat:
    return ResponseFormat(
        name=definition["name"],
        description=definition["description"],
        json_schema=_schema_of(definition) or {},
    )


def _to_part(content: Content) -> Json:
    if not isinstance(content, SystemContent | DeveloperContent):
        return content.to_dict()
    part = {**dict.fromkeys(content.model_fields), **content.to_dict()}
    part["tools"] = [namespace_card(*entry) for entry in (content.tools or {}).items()]
    if isinstance(content, DeveloperContent):
        part["response_formats"] = [
            _definition(shape.name, shape.description, shape.json_schema)
            for shape in content.response_formats or ()
        ]
    return part


def _from_part(part: Json) -> Json:
    if part["type"] == "text":
        return part
    namespaces = {
        namespace["key"]: {
            "name": namespace["name"],
            "description": namespace["description"],
            "tools": list(map(to_tool, namespace["tools"])),
        }
        for namespace in part["tools"]
    }
    content = {**part, "tools": namespaces or None}
    if "response_formats" in part:
        content["response_formats"] = (
            list(map(to_response_format, part["response_formats"])) or None
        )
    return content


def _definition(name: str, description: str | None, schema: Json | None) -> Json:
    text = "" if schema is None else json.dumps(schema, indent=2, ensure_ascii=False)
    return {"name": name, "description": description, "schema": text}


def _schema_of(definition: Json) -> Json | None:
    text, subject = definition["schema"], f'The schema of "{definition["name"]}"'
    if not text.strip():
        return None
    try:
        schema = load_json(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{subject} is not JSON at line {error.lineno}, column {error.colno}: {error.msg}.",
            line=error.lineno,
            column=error.colno,
        ) from None
    except ValueError as error:
        raise InputError(f"{subject} cannot be read: {error}") from None
    if not isinstance(schema, dict):
        raise InputError(f'{subject} must be an object, such as {{"type": "object"}}.')
    return schema
