"""Small changes to a row's JSON, any of which may undo one difference. The likeliest are first."""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import count, takewhile
from typing import Any

from harmony.browser.original.entries import Difference, Entry
from harmony.browser.original.tree import Path, inserted, replaced, value_at, walk, without
from harmony.chat import (
    Conversation,
    DeveloperContent,
    Message,
    ReasoningEffort,
    Role,
    SystemContent,
)
from harmony.files.records import is_message, value_or_none
from harmony.nesting import Json
from harmony.openai import to_chat_request, to_responses_request
from harmony.parse.recipients import PREFIX

_SHAREGPT_SPEAKERS = {"user": "human", "answer": "gpt", "instructions": "system"}
# Providers' names for the field of a Chat Completions message that holds its reasoning.
_REASONING_FIELDS = ("thinking", "reasoning_content", "reasoning")
# The fields of a tool's or a format's entry, after its name, with the keys that may hold each.
_DEFINITION_KEYS = ((), ("description",), ("parameters", "input_schema", "schema"))
_CALL_IDS_TRIED = 20


def proposals_for(value: Any, difference: Difference, shape: str) -> Iterator[Any]:
    """`shape` is what the row is read as."""
    old, new, previous = difference
    if old and new:
        for index, (before, after) in enumerate(zip(old.fields, new.fields, strict=True)):
            if before == after:
                continue
            if index and new.kind in ("tool", "format"):
                yield from _with_definition_field(value, old.fields[0], index, after)
            yield from _with_text_changed(value, before, after)
        if new.kind == "effort":
            yield from _with_setting(value, new, shape)
    elif old:
        yield from _without_entry(value, old)
    elif new and new.kind in ("effort", "built-in", "tool", "format"):
        yield from _with_setting(value, new, shape)
    elif new and (new.source or new.kind == "instructions"):
        yield from _with_message(value, new, previous, shape)


def _with_text_changed(value: Any, old: str, new: str) -> Iterator[Any]:
    changes = list(_text_changes(value, old, new))
    # A preference pair repeats its prompt in each of its columns.
    if isinstance(value, dict) and "rejected" in value:
        first_in_column = {path[0]: (path, text) for path, text in reversed(changes)}
        for columns in (("prompt", "chosen", "rejected"), ("chosen", "messages")):
            changed = value
            for column in first_in_column.keys() & columns:
                changed = replaced(changed, *first_in_column[column])
            yield changed
    for path, text in changes:
        yield replaced(value, path, text)


def _text_changes(value: Any, old: str, new: str) -> Iterator[tuple[Path, Any]]:
    """Each place that may hold the text `old`, with what it would hold for `new`."""
    nodes = list(walk(value))
    texts = [(path, text) for path, text in nodes if isinstance(text, str)]
    spellings = {old: new, old.removeprefix(PREFIX): new.removeprefix(PREFIX)}
    yield from ((path, spellings[text]) for path, text in texts if text in spellings)

    # Arguments and schemas can stand in a file as objects.
    old_object = value_or_none(old)
    if isinstance(old_object, dict | list):
        new_object = value_or_none(new)
        for path, node in nodes:
            if node == old_object:
                yield path, new if new_object is None else new_object

    # It may be a part of a longer text, or of JSON in a string; or be joined from several texts.
    escaped = (json.dumps(old)[1:-1], json.dumps(new)[1:-1])
    for path, text in texts:
        if not old or not text or text == old:
            continue
        for before, after in dict.fromkeys([(old, new), escaped]):
            if before in text:
                yield path, text.replace(before, after, 1)
                yield path, after.join(text.rsplit(before, 1))
        head, found, tail = old.partition(text)
        if found and new.startswith(head) and new[len(head) :].endswith(tail):
            yield path, new[len(head) : len(new) - len(tail)]


def _with_definition_field(value: Any, name: str, index: int, text: str) -> Iterator[Any]:
    """With another description or schema in an object that has this name."""
    keys = _DEFINITION_KEYS[index]
    field = text if "description" in keys else value_or_none(text)
    for path, node in walk(value):
        if not isinstance(node, dict) or node.get("name") != name:
            continue
        for key in [key for key in keys if key in node] or keys:
            if field:
                yield replaced(value, (*path, key), field)
            elif key in node:
                yield without(value, (*path, key))


def _places_of(value: Any, entry: Entry) -> list[Path]:
    """Where the entry's text or name may stand. Whole texts come before parts of longer ones."""
    return [path for path, _ in _text_changes(value, entry.fields[0], entry.fields[0])]


def _without_entry(value: Any, entry: Entry) -> Iterator[Any]:
    places = _places_of(value, entry)
    if entry.kind == "built-in":
        places = [path for path, node in walk(value) if path[-1:] == ("type",) and node]
    for place in places:
        # From the outside in, so that no empty message or list stays behind.
        for end in range(1, len(place) + 1):
            holder = value_at(value, place[:end])
            if isinstance(holder, list) and len(holder) > 1:
                continue
            if place[end - 1] == "content":
                yield replaced(value, place[:end], None)
            yield without(value, place[:end])
    yield from _with_text_changed(value, entry.fields[0], "")


def _with_setting(value: Any, entry: Entry, shape: str) -> Iterator[Any]:
    """With the effort, a tool or a format, as the row's own API writes it."""
    for path, request in _requests_in(value):
        write = to_responses_request if "input" in request else to_chat_request
        written = write(Conversation(messages=[_message_declaring(entry)]))
        for key, setting in written.items():
            if key in ("model", "messages", "input"):
                continue
            own = request.get(key)
            if key == "tools":
                added = [_anthropic_tool(entry)] if shape == "anthropic" else setting
                setting = [*own, *added] if isinstance(own, list) else added
            elif key != "response_format" and isinstance(own, dict):
                setting = {**own, **setting}
            yield replaced(value, (*path, key), setting)


def _requests_in(value: Any) -> Iterator[tuple[Path, Json]]:
    """The row, after any request that it wraps."""
    if not isinstance(value, dict):
        return
    for wrapper in ("request", "body"):
        if isinstance(value.get(wrapper), dict):
            yield (wrapper,), value[wrapper]
    yield (), value


def _message_declaring(entry: Entry) -> Message:
    if entry.kind == "effort":
        system = SystemContent(reasoning_effort=ReasoningEffort(entry.fields[0].title()))
        return Message.from_role_and_content(Role.SYSTEM, system)
    if entry.kind == "built-in":
        system = SystemContent(reasoning_effort=None).with_tools(entry.source)
        return Message.from_role_and_content(Role.SYSTEM, system)
    if entry.kind == "tool":
        developer = DeveloperContent().with_function_tools([entry.source])
    else:
        developer = DeveloperContent(response_formats=[entry.source])
    return Message.from_role_and_content(Role.DEVELOPER, developer)


def _anthropic_tool(entry: Entry) -> Json:
    schema = getattr(entry.source, "parameters", None) or {"type": "object"}
    return {
        "name": entry.fields[0],
        "description": entry.source.description,
        "input_schema": schema,
    }


def _with_message(value: Any, entry: Entry, previous: Entry | None, shape: str) -> Iterator[Any]:
    for path, request in _requests_in(value):
        if entry.kind == "instructions" and "input" in request:
            yield replaced(value, (*path, "instructions"), entry.fields[0])
        if entry.kind == "instructions" and shape == "anthropic":
            yield replaced(value, (*path, "system"), entry.fields[0])
        if isinstance(request.get("input"), str):
            question = {"role": "user", "content": request["input"]}
            value = replaced(value, (*path, "input"), [question])

    own_places = _places_of(value, entry)
    places_before = _places_of(value, previous) if previous else []
    for path, items in walk(value):
        if not _is_message_list(path, items):
            continue
        after_previous = [index + 1 for index in _indexes_in(path, places_before)]
        after_instructions = len(list(takewhile(_is_instruction, items)))
        positions = dict.fromkeys([*after_previous, len(items), after_instructions, 0])
        for position in positions:
            # A message that has been moved keeps its own fields.
            for index in _indexes_in(path, own_places):
                rest = without(value, (*path, index))
                yield inserted(rest, path, position - (index < position), items[index])
            for item in _items_for(entry, value, path, shape):
                yield from _with_item_joined(value, path, position, item)
                yield inserted(value, path, position, item)


def _is_instruction(item: Any) -> bool:
    return isinstance(item, dict) and item.get("role") in ("system", "developer")


def _is_message_list(path: Path, items: Any) -> bool:
    if not isinstance(items, list):
        return False
    return path[-1:] in (("messages",), ("input",)) or any(map(is_message, items))


def _indexes_in(path: Path, places: list[Path]) -> list[int]:
    """Of the items of the list at `path`, those that hold one of the places."""
    inside = (place for place in places if place[: len(path)] == path and place != path)
    return list(dict.fromkeys(place[len(path)] for place in inside))


def _with_item_joined(value: Any, path: Path, position: int, item: Json) -> Iterator[Any]:
    """In Chat Completions, one message holds a turn's reasoning, its text and its calls."""
    if item.get("role") != "assistant":
        return
    items = value_at(value, path)
    for index in (position - 1, position):
        other = items[index] if 0 <= index < len(items) else None
        if not isinstance(other, dict) or other.get("role") != "assistant":
            continue
        joined = dict(other)
        for key, field in item.items():
            if key == "tool_calls":
                joined[key] = [*(other.get(key) or ()), *field]
            elif field and not other.get(key):
                joined[key] = field
        yield replaced(value, (*path, index), joined)


def _items_for(entry: Entry, value: Any, path: Path, shape: str) -> Iterator[Json]:
    """The entry as an item of the list at `path`, in the manner of the others."""
    text = entry.fields[0]
    if shape == "harmony":
        if entry.source:
            yield Conversation(messages=[entry.source]).to_dict(lossless=True)["messages"][0]
        return
    if any(isinstance(item, dict) and "from" in item for item in value_at(value, path)):
        if entry.kind in _SHAREGPT_SPEAKERS:
            yield {"from": _SHAREGPT_SPEAKERS[entry.kind], "value": text}
        return
    is_responses = path[-1:] == ("input",)
    if entry.kind == "instructions":
        yield {"role": "system", "content": text}
    elif entry.kind == "result":
        for call_id in _open_call_ids(value)[:_CALL_IDS_TRIED]:
            if is_responses:
                yield {"type": "function_call_output", "call_id": call_id, "output": text}
            else:
                yield {"role": "tool", "tool_call_id": call_id, "content": text}
    else:
        write = to_responses_request if is_responses else to_chat_request
        written = write(Conversation(messages=[entry.source]))
        for item in written["input" if is_responses else "messages"]:
            yield _in_rows_own_terms(item, value)


def _open_call_ids(value: Any) -> list[str]:
    """Those of the calls that have no result yet, in order."""
    ids = [
        node
        for path, node in walk(value)
        if path[-1:] in (("call_id",), ("tool_call_id",)) or path[-3::2] == ("tool_calls", "id")
    ]
    return [call_id for call_id in ids if ids.count(call_id) == 1]


def _in_rows_own_terms(item: Json, value: Any) -> Json:
    """With an id that the row does not have yet, and the row's name for reasoning."""
    keys = {path[-1] for path, _ in walk(value) if len(path) > 1}
    texts = {node for _, node in walk(value) if isinstance(node, str)}
    for path, node in walk(item):
        if path[-1:] in (("id",), ("call_id",)):
            stem = node.partition("_")[0]
            ids = (f"{stem}_{number}" for number in count(1))
            item = replaced(item, path, next(id for id in ids if id not in texts))
    field = next((name for name in _REASONING_FIELDS if name in keys), "reasoning")
    return {field if key == "reasoning" else key: part for key, part in item.items()}
