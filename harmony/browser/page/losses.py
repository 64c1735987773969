"""What an export loses, found by reading it back and looking."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from harmony.browser.page.cards import to_card
from harmony.browser.page.outline import kinds_of
from harmony.browser.page.session import Json
from harmony.chat import Conversation
from harmony.lint.alignment import align

_FIELDS = {
    "role": "role",
    "name": "name",
    "channel": "channel",
    "recipient": "recipient",
    "content_type": "type",
    "model_identity": "model identity",
    "reasoning_effort": "reasoning effort",
    "conversation_start_date": "current date",
    "knowledge_cutoff": "knowledge cutoff",
    "channel_config": "list of valid channels",
    "instructions": "instructions",
    "tools": "tools",
    "response_formats": "response format",
}
_EXCERPT = 60


def changes(before: Conversation, after: Conversation) -> list[str]:
    """A sentence for each way in which `after` is not `before`."""
    ours, theirs = ([to_card(message) for message in side.messages] for side in (before, after))
    kinds = kinds_of(before.messages)
    found = []
    for index, card in _paired(ours, theirs):
        if card is not None and index is not None:
            found += [f"Message {index + 1}: {change}." for change in _changes(ours[index], card)]
        elif card is not None:
            found.append(f"A {card['role']} message is added{_holding(card)}.")
        elif index is not None and kinds[index] == "reasoning":
            found.append(f"Message {index + 1}: a server drops this reasoning of an earlier turn.")
        elif index is not None:
            role = ours[index]["role"]
            found.append(f"Message {index + 1} is not kept as a {role} message of its own.")
    return found


def _paired(ours: list[Json], theirs: list[Json]) -> Iterator[tuple[int | None, Json | None]]:
    """The index of each of our cards with what became of it, and the cards that are new."""
    for _, left, right in align(list(map(_identity, ours)), list(map(_identity, theirs))):
        new = [theirs[at] for at in right]
        for index in left:
            same = new and (_identity(new[0]) == _identity(ours[index]))
            yield index, new.pop(0) if same else None
        yield from ((None, card) for card in new)


def _identity(card: Json) -> tuple[str, ...]:
    """What a message keeps even where it loses settings, or parts of its header."""
    kinds = {part["type"] for part in card["content"]} - {"text"}
    return card["role"], *sorted(kinds), "".join(part.get("text", "") for part in card["content"])


def _changes(ours: Json, theirs: Json) -> Iterator[str]:
    before, after = (_flat(card) for card in (ours, theirs))
    for field, label in _FIELDS.items():
        old, new = before.get(field), after.get(field)
        if json.dumps(old) == json.dumps(new):
            continue
        if field == "tools":
            yield from _tool_changes(old or [], new or [])
        elif not new:
            yield f"its {label} is left out"
        elif isinstance(new, str):
            yield f"its {label} becomes {_excerpt(new)}"
        else:
            yield f"its {label} changes"
    if len(ours["content"]) > len(theirs["content"]):
        yield "its parts are joined into one"


def _tool_changes(before: list[Json], after: list[Json]) -> Iterator[str]:
    old, new = ({namespace["key"]: namespace for namespace in side} for side in (before, after))
    for key, namespace in old.items():
        if key not in new:
            yield f"the tools in {key} are left out, or lose their namespace"
        elif namespace["description"] != new[key]["description"]:
            yield f"the text about the tools in {key} is left out"
        elif namespace["tools"] != new[key]["tools"]:
            yield f"the tools in {key} change"
    yield from (f"it gains the tools in {key}" for key in new.keys() - old.keys())


def _flat(card: Json) -> Json:
    return {name: value for part in (card, *card["content"]) for name, value in part.items()}


def _holding(card: Json) -> str:
    if card["role"] == "system":
        return ", with the default settings"
    text = _flat(card).get("instructions") or _flat(card).get("text")
    return f": {_excerpt(text)}" if text else ""


def _excerpt(text: Any) -> str:
    return json.dumps(text[:_EXCERPT] + "…" * (len(text) > _EXCERPT), ensure_ascii=False)
