"""A row as the table of shapes sees it."""

from collections.abc import Mapping
from typing import Any, TypeGuard

from harmony.wire.requests.node import Node

MESSAGE_COLUMNS = ("messages", "conversations", "conversation")
LIST_COLUMNS = (*MESSAGE_COLUMNS, "input")


class RowView:
    """The evidence about a row's shape, gathered once. Only what is read through `node` or
    `message_list` counts as read; the other attributes are for looking."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.fields = node.mapping()
        # Tables fill every missing field with null, so a null is no evidence.
        self.keys = {key for key, value in self.fields.items() if value is not None}
        self.message_list = self._find_message_list()
        items = self.message_list.value
        self.messages: list[Mapping[str, Any]] = []
        if isinstance(items, list | tuple):
            self.messages = [item for item in items if _is_mapping(item)]
        self.message_keys = {
            key for message in self.messages for key, value in message.items() if value is not None
        }
        self.parts = [part for message in self.messages for part in parts_in(message)]

    def has(self, *keys: str) -> bool:
        """Whether any of these fields is present."""
        return not self.keys.isdisjoint(keys)

    def required_messages(self) -> Node:
        """`message_list`, for a shape that the user has named, and that the row may not have."""
        if not self.message_list:
            raise self.node.error('no "messages" or "conversations" here.')
        return self.message_list

    def _find_message_list(self) -> Node:
        for key in LIST_COLUMNS:
            value = self.fields.get(key)
            if isinstance(value, list | tuple) or _is_list_in_a_string(key, value):
                return self.node.get(key).decoded()
        return Node(None, "messages", self.node)


def parts_in(message: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """The objects in a message's content."""
    content = message.get("content")
    if type(content) is str:
        return []
    items = content if isinstance(content, list) else [content]
    return [item for item in items if _is_mapping(item)]


def _is_list_in_a_string(key: str, value: object) -> bool:
    """A string under `input` is a question, and one under `conversation` is often an id."""
    if not isinstance(value, str) or key == "input":
        return False
    return key != "conversation" or value.startswith("[")


def _is_mapping(value: object) -> TypeGuard[Mapping[str, Any]]:
    return type(value) is dict or isinstance(value, Mapping)  # The first test is much quicker.
