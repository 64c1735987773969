"""Recent replies, in memory and bounded: responses by their ids, and reasoning by call id."""

from __future__ import annotations

import json
from array import array
from collections import OrderedDict
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from harmony.errors import HarmonyError
from harmony.nesting import Json
from harmony.protocols.recall import KeptCall

T = TypeVar("T")

# Responses and calls each have this much.
MAX_ENTRIES = 10_000
MAX_BYTES = 64 << 20


class NotStoredError(HarmonyError):
    def __init__(self, key: str, field: str | None) -> None:
        super().__init__(
            f'"{key:.100}" is not stored. The worker keeps only recent responses, in memory, and '
            "none that was made with store: false. Send the whole conversation instead."
        )
        self.field = field


class _StoredResponse(NamedTuple):
    body: Json
    # Its input, with all that the input referred to.
    history: list[Any]


@dataclass
class _Stored(Generic[T]):
    value: T
    size: int
    last_use: int


class _Recent(Generic[T]):
    """Values by key. Large ones and long unused ones go first."""

    def __init__(self, max_entries: int, max_bytes: int) -> None:
        self._entries: OrderedDict[str, _Stored[T]] = OrderedDict()
        self._max_entries = max_entries
        self._max_bytes = max_bytes
        self._bytes = 0
        # It counts the values that have been put.
        self._clock = 0

    def peek(self, key: str) -> T | None:
        """This changes nothing, and so is safe on any thread."""
        entry = self._entries.get(key)
        return entry.value if entry else None

    def use(self, key: str) -> T | None:
        if key in self._entries:
            self._entries.move_to_end(key)
            self._entries[key].last_use = self._clock
        return self.peek(key)

    def put(self, key: str, value: T) -> None:
        size = len(json.dumps(value, default=list))
        self._entries[key] = _Stored(value, size, self._clock)
        self._clock += 1
        self._bytes += size
        if len(self._entries) > self._max_entries:
            self.drop(next(iter(self._entries)))
        while self._bytes > self._max_bytes:
            self.drop(max(self._entries, key=self._waste))

    def drop(self, key: str) -> None:
        if key in self._entries:
            self._bytes -= self._entries.pop(key).size

    def _waste(self, key: str) -> int:
        """By age alone, one client's large requests would push out all that another is using."""
        entry = self._entries[key]
        return entry.size * (self._clock - entry.last_use)


class Store:
    def __init__(self, max_entries: int = MAX_ENTRIES, max_bytes: int = MAX_BYTES) -> None:
        self._calls: _Recent[KeptCall] = _Recent(max_entries, max_bytes)
        # Responses and their output items. Their ids have different prefixes.
        self._responses: _Recent[_StoredResponse | Json] = _Recent(max_entries, max_bytes)

    def keep_call(self, call_id: str, kept: KeptCall) -> None:
        packed = kept.reply._replace(tokens=array("I", kept.reply.tokens))
        self._calls.put(call_id, kept._replace(reply=packed))

    def call(self, call_id: str) -> KeptCall | None:
        """This runs on the threads that read requests. `mark_in_use` follows, on the event loop."""
        return self._calls.peek(call_id)

    def mark_in_use(self, call_id: str) -> None:
        self._calls.use(call_id)

    def keep_response(self, response: Json, history: list[Any]) -> None:
        self._responses.put(response["id"], _StoredResponse(response, history))
        for item in response["output"]:
            self._responses.put(item["id"], item)

    def response(self, key: str) -> Json:
        return self._response(key, None).body

    def delete_response(self, key: str) -> None:
        for item in self.response(key)["output"]:
            self._responses.drop(item["id"])
        self._responses.drop(key)

    def whole_input(self, body: Json) -> list[Any]:
        """A request's input items, after those of its previous response and with no references."""
        items: list[Any] = []
        if body.get("previous_response_id"):
            previous = self._response(body["previous_response_id"], "previous_response_id")
            items = [*previous.history, *previous.body["output"]]

        given = body.get("input", [])
        if isinstance(given, str):
            return [*items, {"role": "user", "content": given}]
        for index, item in enumerate(given):
            if _is_reference(item):
                item = self._item(str(item.get("id")), f"input[{index}].id")
            items.append(item)
        return items

    def _response(self, key: str, field: str | None) -> _StoredResponse:
        stored = self._responses.use(key)
        if not isinstance(stored, _StoredResponse):
            raise NotStoredError(key, field)
        return stored

    def _item(self, key: str, field: str) -> Json:
        stored = self._responses.use(key)
        if not isinstance(stored, dict):
            raise NotStoredError(key, field)
        return stored


def refers_to_store(body: Json) -> bool:
    given = body.get("input")
    has_references = isinstance(given, list) and any(map(_is_reference, given))
    return has_references or bool(body.get("previous_response_id"))


def _is_reference(item: object) -> bool:
    if not isinstance(item, dict):
        return False
    return item.get("type") == "item_reference" or list(item) == ["id"]
