"""Harmony's own forms: its JSON, as the libraries and Euphony write it, and a rendered prompt."""

from collections.abc import Mapping
from typing import Any

from harmony.chat import Author, Content, Conversation, Message, Role, TextContent
from harmony.chat.model import Model
from harmony.chat.tools import TypedNamespace
from harmony.chat.validation import Invalid
from harmony.errors import InputError
from harmony.files.reading import Reading, ReadOptions
from harmony.files.shapes.view import RowView, parts_in
from harmony.tokens import MESSAGE, SPELLINGS, START, START_OF_TEXT, STOP_TOKENS
from harmony.wire.merging import REASONING_FIELDS
from harmony.wire.requests import known_fields, marks
from harmony.wire.requests.answers import split_reasoning_tags
from harmony.wire.requests.node import Node

OPENAI_FIELDS = ("tool_calls", "function_call", "tool_call_id", *REASONING_FIELDS)
PROMPT_FIELDS = ("text", "prompt", "input_ids", "prompt_token_ids", "tokens", "prompt_ids")
IGNORED_LABEL = -100

_REQUEST_FIELDS = ("tools", "functions", "response_format", "reasoning_effort", "instructions")
_COMPLETION_FIELDS = ("completion", "output", "response", "completion_ids")
_HEADER_FIELDS = ("channel", "recipient", "content_type", "author", "create_time")
_SETTINGS = ("system_content", "developer_content")
# The columns that say of each token whether it is taught, and their value for one that is not.
_MASK_COLUMNS = {
    "labels": IGNORED_LABEL,
    "completion_mask": 0,
    "assistant_masks": 0,
    "loss_mask": 0,
}


# Harmony JSON


def is_harmony(row: RowView) -> bool:
    """OpenAI's messages look much the same, so what only one of the two has decides."""
    if any(part.get("type") in _SETTINGS or _is_untagged(part) for part in row.parts):
        return True
    if _has_openai_fields(row):
        return False
    if not row.message_keys.isdisjoint(_HEADER_FIELDS):
        return not any(map(_has_reasoning_in_its_answer, row.messages))
    if not row.parts:
        return False
    if any(map(_is_named_result, row.messages)):  # OpenAI has no result without a call.
        return True
    return _is_as_to_dict_writes_it(row)


def _has_openai_fields(row: RowView) -> bool:
    if any(row.fields.get(field) for field in _REQUEST_FIELDS):
        return True
    # An item of Responses may have an author and a recipient too, as Codex's `agent_message` does.
    if "type" in row.message_keys and any(
        m.get("type") not in (None, "message") for m in row.messages
    ):
        return True
    present = row.message_keys.intersection(OPENAI_FIELDS)
    return any(message.get(field) for field in present for message in row.messages)


def _has_reasoning_in_its_answer(message: Mapping[str, Any]) -> bool:
    text = message.get("content")
    if message.get("channel") != "final" or not isinstance(text, str):
        return False
    reasoning, _ = split_reasoning_tags(text)
    return bool(reasoning)


def _is_named_result(message: Mapping[str, Any]) -> bool:
    return message.get("role") == "tool" and bool(message.get("name") and parts_in(message))


def _is_as_to_dict_writes_it(row: RowView) -> bool:
    """`to_dict` always writes a name, null or not, and a list, and nothing beside the messages."""
    return (
        len(row.fields) == 1
        and all("name" in m and isinstance(m.get("content"), list) for m in row.messages)
        and all(part.get("type") == "text" for part in row.parts)
    )


def _is_untagged(part: Mapping[str, Any]) -> bool:
    """Euphony leaves a part's `type` out."""
    own_keys = ("content_type", "instructions", "model_identity")
    return "type" not in part and not part.keys().isdisjoint(own_keys)


def read_harmony(row: RowView, _options: ReadOptions) -> Reading:
    items = row.required_messages()
    for field in _REQUEST_FIELDS:
        if row.node.get(field).value:
            raise row.node.get(field).error("Harmony JSON has this inside a message, not here.")
    row.node.ignore(known_fields.REQUEST)
    messages: list[Message] = []
    untaught = set()
    cut_short = set()
    objections: list[InputError] = []
    for index, item in enumerate(items.items()):
        try:
            messages.append(_read_message(item.decoded()))
        except InputError as error:
            error.message_index = index
            raise
        if not marks.is_message_taught(item, objections):
            untaught.add(index)
        if marks.was_cut(item.mapping()):
            cut_short.add(index)
    return Reading(
        Conversation(messages=messages),
        untaught=frozenset(untaught),
        cut_short=frozenset(cut_short),
        objections=tuple(objections),
    )


def _read_message(item: Node) -> Message:
    item.ignore(known_fields.MESSAGE).mapping()
    for field in OPENAI_FIELDS:
        if item.get(field).value:
            raise item.get(field).error("this is OpenAI's field, but the rest is Harmony JSON.")
    content = item.get("content")
    parts = content.items() if isinstance(content.value, list) else [content]
    return Message(
        author=_read_author(item.get("author") or item),
        content=[_read_content(part) for part in parts],
        channel=item.get("channel").optional_text(),
        recipient=item.get("recipient").optional_text(),
        content_type=item.get("content_type").optional_text(),
    )


def _read_author(author: Node) -> Author:
    written = author.ignore(known_fields.LABELS).get("role")
    role = written.text().strip().lower()
    if role not in tuple(Role):
        raise written.error(f'"{written.text()}" is no role. Use one of {", ".join(Role)}.')
    return Author(role=Role(role), name=author.get("name").optional_text())


def _read_content(part: Node) -> Content:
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
        text = part.first("text", "parts")
        pieces = text.items() if isinstance(text.value, list) else [text]
        return TextContent(text="".join(piece.text() for piece in pieces))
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


# Rendered prompts


def is_prompt(value: object) -> bool:
    """Whether it is text or ids that begin as a prompt does."""
    if isinstance(value, str):
        start = value[:200].lstrip().removeprefix(SPELLINGS[START_OF_TEXT]).lstrip()
        return start.startswith(SPELLINGS[START])
    return isinstance(value, list) and (value[:1] == [START] or value[:2] == [START_OF_TEXT, START])


def is_prompt_row(row: RowView) -> bool:
    return not row.message_list and any(is_prompt(row.fields.get(key)) for key in PROMPT_FIELDS)


def read_prompt_row(row: RowView, options: ReadOptions) -> Reading:
    """A rendered prompt in one column, and perhaps what the model wrote after it in another."""
    row.node.ignore({*known_fields.REQUEST, *_MASK_COLUMNS, "attention_mask"})
    columns = [key for key in PROMPT_FIELDS if is_prompt(row.fields.get(key))]
    column = row.node.first(*columns, *PROMPT_FIELDS)
    prompt = _text_or_ids(column)
    completion = row.node.first(*_COMPLETION_FIELDS)
    if type(completion.value) is type(prompt):
        opening = options.encoding.parse(prompt).messages
        # Servers withhold the stop token, so a completion without one was not cut for that.
        reading = read_prompt(prompt + _text_or_ids(completion), options)
        return reading._replace(untaught=frozenset(range(len(opening))), cut_short=frozenset())
    is_prompt_only = column is row.node.get("prompt") and "completion" not in row.fields
    reading = read_prompt(prompt, options)._replace(is_prompt_only=is_prompt_only)
    return _with_token_masks(reading, row)


def read_prompt(prompt: str | list[int], options: ReadOptions) -> Reading:
    parsed = options.encoding.parse(prompt)
    reading = Reading(parsed.conversation, "prompt", repairs=tuple(parsed.diagnostics))
    return reading.with_last_message_cut() if parsed.finish_reason == "length" else reading


def _with_token_masks(reading: Reading, row: RowView) -> Reading:
    """A row that was tokenised for training already says, token by token, what is taught."""
    for column, masked_value in _MASK_COLUMNS.items():
        mask = row.fields.get(column)
        if mask is None:
            continue
        taught = _taught_messages(row.fields.get("input_ids"), mask, masked_value)
        if taught is None or len(taught) != len(reading.conversation.messages):
            problem = "it does not mark whole messages of input_ids, so it cannot be obeyed."
            return reading.with_objections([row.node.get(column).error(problem)])
        untaught = {index for index, is_taught in enumerate(taught) if not is_taught}
        reading = reading._replace(untaught=reading.untaught | untaught)
    return reading


def _taught_messages(ids: object, mask: object, masked_value: int) -> list[bool] | None:
    """For each message, whether its body is taught. None if the mask does not say just that."""
    if not isinstance(ids, list) or not isinstance(mask, list) or len(ids) != len(mask):
        return None
    bodies: list[set[bool]] = []
    is_in_body = False
    for token, mark in zip(ids, mask, strict=True):
        if token == MESSAGE:
            bodies.append(set())
        if token == MESSAGE or token in STOP_TOKENS:
            is_in_body = token == MESSAGE
        elif is_in_body:
            bodies[-1].add(mark != masked_value)
    if any(len(body) > 1 for body in bodies):
        return None
    return [True in body for body in bodies]


def _text_or_ids(node: Node) -> Any:
    if isinstance(node.value, list) and all(type(token) is int for token in node.value):
        return node.take()
    return node.text()
