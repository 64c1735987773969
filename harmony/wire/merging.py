"""Adds a chunk of a stream to the reply so far. Each API says how its events become such chunks."""

from __future__ import annotations

from typing import Any

from harmony.nesting import Json, is_json

# The names under which servers send reasoning in a chat message.
REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking", "reasoning_text")

# Each chunk adds to these. Of any other field, the last value counts.
_GROWING_FIELDS = frozenset(
    {"text", "content", "refusal", "arguments", "input", "partial_json", "response"}
    | set(REASONING_FIELDS)
)


class _Pieces(list[str]):
    """Text that is still growing. Joining it once, at the end, keeps a long stream linear."""


def merge(reply: Json, chunk: Json) -> None:
    """Text grows, the items of a list merge by their `index`, and other values are replaced."""
    for key, value in chunk.items():
        if value is None or (value == "" and key in reply):
            continue
        if isinstance(value, str) and key in _GROWING_FIELDS:
            _held(reply, key, _Pieces).append(value)
        elif isinstance(value, dict):
            merge(_held(reply, key, dict), value)
        elif isinstance(value, list):
            _merge_items(_held(reply, key, list), value, key)
        else:
            reply[key] = value


def joined(merged: Any) -> Any:
    """What `merge` has gathered, as plain JSON."""
    if isinstance(merged, _Pieces):
        return "".join(merged)
    if isinstance(merged, list):
        return [joined(item) for item in merged]
    if isinstance(merged, dict):
        return {key: joined(item) for key, item in merged.items()}
    return merged


def _held(reply: Json, key: str, kind: type) -> Any:
    """The container at a key, made anew if there is none of that kind."""
    if type(reply.get(key)) is not kind:
        reply[key] = kind()
    return reply[key]


def _merge_items(known_items: list[Any], items: list[Any], key: str) -> None:
    for item in items:
        if not isinstance(item, dict):
            known_items.append(item)
            continue
        index = item.get("index")
        if type(index) is not int:
            index = 0 if key == "choices" else None

        known = None
        if index is not None or key == "tool_calls":
            known = _last_with_index(known_items, index)
        if known is None or (key == "tool_calls" and _is_another_call(known, item)):
            known = {"index": index}
            known_items.append(known)
        merge(known, {**item, "index": index})


def _last_with_index(items: list[Any], index: int | None) -> Json | None:
    for item in reversed(items):
        if isinstance(item, dict) and item.get("index") == index:
            return item
    return None


def _is_another_call(known: Json, piece: Json) -> bool:
    """Whether a piece begins a new call. Some servers give every call the index 0, or none."""
    earlier = _function_of(known)
    function = _function_of(piece)
    if not function.get("name") or not earlier.get("name"):
        return False
    if piece.get("id") and known.get("id"):
        return bool(piece["id"] != known["id"])
    if function["name"] != earlier["name"]:
        return True
    # Others repeat the name in every piece. Whole arguments cannot go on.
    arguments = joined(earlier.get("arguments", ""))
    is_whole = not isinstance(arguments, str) or is_json(arguments)
    return is_whole and bool(function.get("arguments"))


def _function_of(call: Json) -> Json:
    function = call.get("function") or call.get("custom")
    return function if isinstance(function, dict) else {}
