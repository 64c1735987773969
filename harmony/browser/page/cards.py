"""Messages to the page's cards, and back.

A card is a message in Harmony JSON, except that tools are in lists and each schema is JSON text.
Text can be half typed, and keeps what JavaScript's values lose: `1.0`, long integers, the order of
keys.
"""

from __future__ import annotations

import json
from typing import Literal, TypedDict, cast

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
from harmony.nesting import Json, load_json

RoleName = Literal["system", "developer", "user", "assistant", "tool"]
# The groups by which the page colours and counts messages.
CardKind = Literal["system", "tools", "user", "reasoning", "call", "answer"]

_KINDS_BY_ROLE: dict[Role, CardKind] = {
    Role.SYSTEM: "system",
    Role.DEVELOPER: "system",
    Role.USER: "user",
    Role.TOOL: "call",
}


class Definition(TypedDict):
    """A tool or a response format. `schema` is JSON text, and empty if there is none."""

    name: str
    description: str | None
    schema: str


class CardNamespace(TypedDict):
    key: str
    name: str
    description: str | None
    tools: list[Definition]


class CardChannels(TypedDict):
    valid_channels: list[str]
    channel_required: bool


class TextPart(TypedDict):
    type: Literal["text"]
    text: str


class SystemPart(TypedDict):
    type: Literal["system_content"]
    model_identity: str | None
    reasoning_effort: Literal["Low", "Medium", "High"] | None
    conversation_start_date: str | None
    knowledge_cutoff: str | None
    channel_config: CardChannels | None
    tools: list[CardNamespace]


class DeveloperPart(TypedDict):
    type: Literal["developer_content"]
    instructions: str | None
    tools: list[CardNamespace]
    response_formats: list[Definition]


CardPart = TextPart | SystemPart | DeveloperPart


class CardHeader(TypedDict):
    role: RoleName
    name: str | None
    channel: str | None
    recipient: str | None
    content_type: str | None


class Card(CardHeader):
    content: list[CardPart]


class ClassifiedCard(Card):
    """`kind` is None for the assistant's text with no channel, until what follows it is known."""

    kind: CardKind | None
    is_final_answer: bool


def kind_so_far(message: Message) -> CardKind | None:
    """A message's kind as far as its own header tells."""
    from harmony.events import kind_of  # That module arrives after the first prompt.

    role = Role(message.author.role)
    if role in _KINDS_BY_ROLE:
        return _KINDS_BY_ROLE[role]
    return kind_of(role, message.channel, message.recipient)


def to_card(message: Message) -> ClassifiedCard:
    from harmony.events import ends_turn  # That module arrives after the first prompt.

    return {
        "kind": kind_so_far(message),
        "is_final_answer": ends_turn(message),
        "role": Role(message.author.role).value,
        "name": message.author.name,
        "channel": message.channel,
        "recipient": message.recipient,
        "content_type": message.content_type,
        "content": [_to_part(content) for content in message.content],
    }


def from_card(card: Card, index: int) -> Message:
    """The card's message. An error has `index` as its place."""
    try:
        content = [_from_part(part) for part in card["content"]]
        return Message.from_dict({**card, "content": content})
    except (HarmonyError, ValueError) as error:
        raise InputError(str(error), message_index=index) from error


def to_conversation(cards: list[Card]) -> Conversation:
    return Conversation(messages=[from_card(card, index) for index, card in enumerate(cards)])


def to_card_namespace(key: str, namespace: ToolNamespaceConfig) -> CardNamespace:
    tools = [_definition(tool.name, tool.description, tool.parameters) for tool in namespace.tools]
    return {
        "key": key,
        "name": namespace.name,
        "description": namespace.description,
        "tools": tools,
    }


def to_tool(definition: Definition) -> ToolDescription:
    description = definition["description"] or ""
    return ToolDescription.new(definition["name"], description, _schema_of(definition))


def to_response_format(definition: Definition) -> ResponseFormat:
    return ResponseFormat(
        name=definition["name"],
        description=definition["description"],
        json_schema=_schema_of(definition) or {},
    )


def _to_part(content: Content) -> CardPart:
    if not isinstance(content, SystemContent | DeveloperContent):
        return cast(TextPart, content.to_dict())

    # `to_dict` leaves out the fields that are None, and a card has them all.
    part: Json = dict.fromkeys(content.model_fields)
    part.update(content.to_dict())
    namespaces = content.tools or {}
    part["tools"] = [to_card_namespace(key, namespace) for key, namespace in namespaces.items()]
    if isinstance(content, DeveloperContent):
        part["response_formats"] = [
            _definition(shape.name, shape.description, shape.json_schema)
            for shape in content.response_formats or ()
        ]
    return cast(CardPart, part)


def _from_part(part: CardPart) -> Json:
    """A card's part as Harmony JSON."""
    content: Json = dict(part)
    if part["type"] == "text":
        return content

    namespaces = {}
    for namespace in part["tools"]:
        namespaces[namespace["key"]] = {
            "name": namespace["name"],
            "description": namespace["description"],
            "tools": [to_tool(tool) for tool in namespace["tools"]],
        }
    content["tools"] = namespaces or None
    if part["type"] == "developer_content":
        formats = [to_response_format(shape) for shape in part["response_formats"]]
        content["response_formats"] = formats or None
    return content


def _definition(name: str, description: str | None, schema: Json | None) -> Definition:
    text = "" if schema is None else json.dumps(schema, indent=2, ensure_ascii=False)
    return {"name": name, "description": description, "schema": text}


def _schema_of(definition: Definition) -> Json | None:
    text = definition["schema"]
    if not text.strip():
        return None
    subject = f'The schema of "{definition["name"]}"'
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
