"""Recent replies, in memory and bounded: by id, and their reasoning and tokens by call id."""

from __future__ import annotations

import json
from array import array
from collections import OrderedDict
from typing import Any, NamedTuple

from harmony.errors import HarmonyError
from harmony.inference.sampled import Sampled
from harmony.nesting import Json

MAX_ENTRIES = 20_000
MAX_BYTES = 128 << 20


class NotStoredError(HarmonyError):
    def __init__(self, key: str, field: str | None) -> None:
        super().__init__(
            f'"{key:.100}" is not stored. The worker keeps only recent responses, in memory, and '
            "none that was made with store: false. Send the whole conversation instead."
        )
        self.field = field


class _Response(NamedTuple):
    body: Json
    # Its input, with all that the input referred to.
    history: list[Any]


class Store:
    """The entry that was used longest ago goes first."""

    def __init__(self, max_entries: int = MAX_ENTRIES, max_bytes: int = MAX_BYTES) -> None:
        self._entries: OrderedDict[tuple[str, str], tuple[Any, int]] = OrderedDict()
        self._max_entries, self._max_bytes, self._bytes = max_entries, max_bytes, 0

    def keep_call(self, call_id: str, reply: Sampled) -> None:
        self._put("call", call_id, reply._replace(tokens=array("I", reply.tokens)))

    def call(self, call_id: str) -> Sampled | None:
        """This runs on the threads that read requests, so it changes nothing."""
        reply: Sampled | None = self._entries.get(("call", call_id), (None,))[0]
        return reply

    def keep_response(self, response: Json, history: list[Any]) -> None:
        self._put("response", response["id"], _Response(response, history))
        for item in response["output"]:
            self._put("item", item["id"], item)

    def response(self, key: str) -> Json:
        stored: _Response = self._get("response", key, None)
        return stored.body

    def delete_response(self, key: str) -> None:
        for item in self.response(key)["output"]:
            self._drop(("item", item["id"]))
        self._drop(("response", key))

    def whole_input(self, body: Json) -> list[Any]:
        """A request's input items, after those of its previous response and with no references."""
        given = body.get("input", [])
        items = [{"role": "user", "content": given}] if isinstance(given, str) else list(given)
        for at, item in enumerate(items):
            if isinstance(item, dict) and (
                item.get("type") == "item_reference" or [*item] == ["id"]
            ):
                items[at] = self._get("item", str(item.get("id")), f"input[{at}].id")
        if previous := body.get("previous_response_id"):
            stored = self._get("response", str(previous), "previous_response_id")
            items = [*stored.history, *stored.body["output"], *items]
        return items

    def _get(self, kind: str, key: str, field: str | None) -> Any:
        if (kind, key) not in self._entries:
            raise NotStoredError(key, field)
        self._entries.move_to_end((kind, key))
        return self._entries[kind, key][0]

    def _put(self, kind: str, key: str, value: Any) -> None:
        self._entries[kind, key] = value, (size := len(json.dumps(value, default=list)))
        self._bytes += size
        while len(self._entries) > self._max_entries or self._bytes > self._max_bytes:
            self._drop(next(iter(self._entries)))

    def _drop(self, key: tuple[str, str]) -> None:
        self._bytes -= self._entries.pop(key, (None, 0))[1]
