"""What a row holds beside its conversation, and a row with its conversation replaced."""

import json
from collections.abc import Mapping
from typing import Any

from harmony.chat import Conversation
from harmony.errors import HarmonyError
from harmony.files.rows import Row
from harmony.files.shapes.columns import ANSWER_COLUMNS, ASSISTANT_COLUMNS, PROMPT_COLUMNS
from harmony.files.shapes.native import PROMPT_FIELDS
from harmony.files.shapes.view import MESSAGE_COLUMNS
from harmony.wire.requests.known_fields import LABELS

_CONVERSATION = {
    *(*MESSAGE_COLUMNS, *PROMPT_COLUMNS, *ANSWER_COLUMNS, *PROMPT_FIELDS),
    *("tools", "functions", "function", "system", "instructions", "chosen", "rejected"),
    *("steps", "choices", "request", "body", *ASSISTANT_COLUMNS),
}


def metadata_of(value: Any) -> dict[str, Any]:
    """The row's other fields, and the labels of its messages, by their places."""
    fields = value if isinstance(value, Mapping) else {"messages": value}
    found = _other_fields(fields)
    for column in MESSAGE_COLUMNS:
        inside = fields.get(column)
        if isinstance(inside, Mapping):
            found |= {f"{column}.{place}": item for place, item in metadata_of(inside).items()}
        elif isinstance(inside, list):
            found |= _labels_of_messages(inside, column)
    return found


def _labels_of_messages(messages: list[Any], column: str) -> dict[str, Any]:
    labels = {}
    for index, message in enumerate(messages):
        if not isinstance(message, Mapping):
            continue
        for key, item in message.items():
            if key in LABELS and item not in (None, {}):
                labels[f"{column}[{index}].{key}"] = item
    return labels


def with_conversation(value: Any, conversation: Conversation) -> Row:
    """Harmony JSON, with each other field of `value` that does not change how it is read."""
    fields = conversation.to_dict(lossless=True)
    plain = _messages_in(fields)
    others = _other_fields(value) if isinstance(value, Mapping) else {}
    for key, item in others.items():
        if _messages_in({**fields, key: item}) == plain:
            fields[key] = item
    return _row_of(fields)


def _other_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {k: item for k, item in fields.items() if k not in _CONVERSATION and item is not None}


def _messages_in(fields: dict[str, Any]) -> Conversation | None:
    try:
        return _row_of(fields).read().conversation
    except HarmonyError:
        return None


def _row_of(fields: dict[str, Any]) -> Row:
    return Row(json.dumps(fields, ensure_ascii=False), 1, "the edited row")
