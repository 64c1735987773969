"""Harmony's own forms: its JSON, as the libraries and Euphony write it, and a rendered prompt."""

from collections.abc import Mapping
from typing import Any

from harmony.chat import Author, Content, Conversation, Message, Role, TextContent
from harmony.chat.model import Model
from harmony.chat.tools import TypedNamespace
from harmony.chat.validation import Invalid
from harmony.errors import InputError
from harmony.files.reading import Reading, ReadOptions
from harmony.tokens import SPELLINGS, START, START_OF_TEXT
from harmony.wire.merging import REASONING_FIELDS
from harmony.wire.requests import known_fields
from harmony.wire.requests.node import Node
from harmony.wire.requests.openai import is_taught, split_think_tags

OPENAI_FIELDS = ("tool_calls", "function_call", "tool_call_id", *REASONING_FIELDS)
REQUEST_FIELDS = ("tools", "functions", "response_format", "reasoning_effort", "instructions")
PROMPT_FIELDS = ("text", "prompt", "input_ids", "prompt_token_ids", "tokens", "prompt_ids")

_COMPLETION_FIELDS = ("completion", "output", "response", "completion_ids")
_HEADER_FIELDS = ("channel", "recipient", "content_type", "author", "create_time")
_SETTINGS = ("system_content", "developer_content")


def is_harmony(
    row: Mapping[str, Any],
    messages: list[Mapping[str, Any]],
    message_keys: set[str],
    parts: list[Mapping[str, Any]],
) -> bool:
    if any(part.get("type") in _SETTINGS or _is_untagged(part) for part in parts):
        return True
    if any(map(row.get, REQUEST_FIELDS)):
        return False
    if any(m.get(key) for key in message_keys.intersection(OPENAI_FIELDS) for m in messages):
        return False
    if not message_keys.isdisjoint(_HEADER_FIELDS):
        answers = (m.get("content") for m in messages if m.get("channel") == "final")
        return not any(isinstance(text, str) and split_think_tags(text)[0] for text in answers)
    if not parts:
        return False
    # OpenAI has no result without a call.
    if any(m.get("role") == "tool" and m.get("name") and parts_of(m) for m in messages):
        return True
    # A chat of plain text fits both. `to_dict` always writes a name, null or not, and a list.
    is_dump = all("name" in m and isinstance(m.get("content"), list) for m in messages)
    return is_dump and len(row) == 1 and all(part.get("type") == "text" for part in parts)


def read_harmony(row: Node, messages: Node) -> Reading:
    for field in REQUEST_FIELDS:
        if row.get(field).value:
            raise row.get(field).error("Harmony JSON has this inside a message, not here.")
    row.ignore(known_fields.REQUEST)
    read: list[Message] = []
    untaught = set()
    try:
        for item in messages.decoded().items():
            message = _message(item.decoded())
            if not is_taught(item):
                untaught.add(len(read))
            read.append(message)
    except InputError as error:
        error.message_index = len(read)
        raise
    return Reading(Conversation(messages=read), untaught=frozenset(untaught))


def is_prompt(value: object) -> bool:
    """Text or ids that begin as a prompt does."""
    if isinstance(value, str):
        start = value[:200].lstrip().removeprefix(SPELLINGS[START_OF_TEXT]).lstrip()
        return start.startswith(SPELLINGS[START])
    return isinstance(value, list) and (value[:1] == [START] or value[:2] == [START_OF_TEXT, START])


def read_prompt_row(row: Node, options: ReadOptions) -> Reading:
    """A rendered prompt in a column, and what the model wrote after it in another."""
    fields = row.ignore({*known_fields.REQUEST, "labels", "attention_mask"}).mapping()
    prompt = row.first(
        *[key for key in PROMPT_FIELDS if is_prompt(fields.get(key))], *PROMPT_FIELDS
    )
    value = _text_or_ids(prompt)
    completion = row.first(*_COMPLETION_FIELDS)
    if type(completion.value) is not type(value):
        is_open = prompt is row.get("prompt") and "completion" not in fields
        return read_prompt(value, options)._replace(is_prompt_only=is_open)
    reading = read_prompt(value + _text_or_ids(completion), options)
    opening = read_prompt(value, options).conversation.messages
    return reading._replace(untaught=frozenset(range(len(opening))))


def read_prompt(prompt: str | list[int], options: ReadOptions) -> Reading:
    parsed = options.encoding.parse(prompt)
    return Reading(parsed.conversation, "prompt", repairs=tuple(parsed.diagnostics))


def _text_or_ids(node: Node) -> Any:
    if isinstance(node.value, list) and all(type(token) is int for token in node.value):
        return node.take()
    return node.text()


def parts_of(message: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    content = message.get("content")
    if type(content) is str:
        return []
    return [
        p for p in (content if isinstance(content, list) else [content]) if isinstance(p, Mapping)
    ]


def _is_untagged(part: Mapping[str, Any]) -> bool:
    return "type" not in part and not part.keys().isdisjoint(
        ("content_type", "instructions", "model_identity")
    )


def _message(item: Node) -> Message:
    item.ignore(known_fields.MESSAGE).mapping()
    for field in OPENAI_FIELDS:
        if item.get(field).value:
            raise item.get(field).error("this is OpenAI's field, but the rest is Harmony JSON.")
    author = (item.get("author") or item).ignore(known_fields.LABELS)
    role = author.get("role")
    if role.text().strip().lower() not in tuple(Role):
        raise role.error(f'"{role.text()}" is no role. Use one of {", ".join(Role)}.')
    content = item.get("content")
    is_list = isinstance(content.value, list)
    return Message(
        author=Author(
            role=Role(role.text().strip().lower()), name=author.get("name").optional_text()
        ),
        content=[_content(part) for part in (content.items() if is_list else [content])],
        channel=item.get("channel").optional_text(),
        recipient=item.get("recipient").optional_text(),
        content_type=item.get("content_type").optional_text(),
    )


def _content(part: Node) -> Content:
    if not isinstance(part.value, Mapping):
        return TextContent(text=part.text())
    values = dict(part.value)
    if not values:
        raise part.error("it is empty. The reference's model_dump drops text; save with to_dict.")
    # Euphony and ChatGPT's exports name a part's kind `content_type`.
    kind = part.ignore(("language",)).get("content_type").optional_text()
    if kind in _SETTINGS:
        values["type"] = kind
    elif kind:
        pieces = part.first("text", "parts")
        is_list = isinstance(pieces.value, list)
        return TextContent(
            text="".join(p.text() for p in (pieces.items() if is_list else [pieces]))
        )
    if isinstance(values.get("reasoning_effort"), str):
        values["reasoning_effort"] = values["reasoning_effort"].title()
    try:
        content = Content._coerce(values)
    except Invalid as invalid:
        raise part.error(f"{invalid}.") from None
    part.get("type").take()
    _take_fields(part, content)
    namespaces = getattr(content, "tools", None) or {}
    for key, namespace in namespaces.items():
        namespaces[key] = TypedNamespace(**vars(namespace))
    return content


def _take_fields(node: Node, read: object) -> None:
    """Mark what became a field of `read`. The data classes pass over any other key in silence."""
    if isinstance(read, Model) and isinstance(node.value, Mapping):
        node.ignore(("strict",))
        for name in read.model_fields:
            _take_fields(node.get(name), getattr(read, name))
    elif isinstance(read, list) and isinstance(node.value, list):
        for item, item_read in zip(node.items(), read, strict=True):
            _take_fields(item, item_read)
    elif isinstance(read, dict) and any(isinstance(item, Model) for item in read.values()):
        for key, item_read in read.items():
            _take_fields(node.get(key), item_read)
    else:
        node.take()
