"""What an export loses, found by reading it back and setting it against the original."""

from __future__ import annotations

import json
from collections.abc import Iterator

from harmony.browser.original import Edited
from harmony.browser.page.cards import Card, CardNamespace, to_card
from harmony.browser.page.outline import kinds_of
from harmony.chat import Conversation
from harmony.lint.alignment import align
from harmony.nesting import Json
from harmony.render.history import without_old_reasoning

# The fields of a card and of its parts, with what the page calls each.
_FIELD_LABELS = {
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
_EXCERPT_LENGTH = 60


def describe_changes(before: Conversation, after: Conversation) -> list[str]:
    """A sentence for each way in which `after` is not `before`."""
    old_cards: list[Card] = [to_card(message) for message in before.messages]
    new_cards: list[Card] = [to_card(message) for message in after.messages]
    kinds = kinds_of(before.messages)

    sentences = []
    for index, new in _pair_up(old_cards, new_cards):
        if index is None:
            assert new is not None
            sentences.append(_describe_addition(new))
            continue
        subject = f"Message {index + 1}"
        if new is not None:
            for change in _card_changes(old_cards[index], new):
                sentences.append(f"{subject}: {change}.")
        elif kinds[index] == "reasoning":
            sentences.append(f"{subject}: a server drops this reasoning of an earlier turn.")
        else:
            role = old_cards[index]["role"]
            sentences.append(f"{subject} is not kept as a {role} message of its own.")
    return sentences


def describe_unapplied(edited: Edited) -> list[str]:
    """A sentence for each edit that the original's shape has no place for.

    Messages are numbered as on the page, which leaves out the reasoning of earlier turns.
    """
    wanted = Conversation(messages=without_old_reasoning(edited.wanted.messages))
    held = Conversation(messages=without_old_reasoning(edited.reading.conversation.messages))
    return describe_changes(wanted, held)


def _pair_up(old: list[Card], new: list[Card]) -> Iterator[tuple[int | None, Card | None]]:
    """Each old card's index with the card that it became, if any. A new card has no index."""
    old_identities = [_identity(card) for card in old]
    new_identities = [_identity(card) for card in new]
    for _, old_indexes, new_indexes in align(old_identities, new_identities):
        unpaired = list(new_indexes)
        for index in old_indexes:
            if unpaired and new_identities[unpaired[0]] == old_identities[index]:
                yield index, new[unpaired.pop(0)]
            else:
                yield index, None
        for index in unpaired:
            yield None, new[index]


def _identity(card: Card) -> tuple[str, ...]:
    """What a message keeps even where it loses settings, or parts of its header."""
    setting_types = {part["type"] for part in card["content"] if part["type"] != "text"}
    text = "".join(part["text"] for part in card["content"] if part["type"] == "text")
    return card["role"], *sorted(setting_types), text


def _card_changes(old_card: Card, new_card: Card) -> Iterator[str]:
    old_fields = _all_fields(old_card)
    new_fields = _all_fields(new_card)
    for field, label in _FIELD_LABELS.items():
        old = old_fields.get(field)
        new = new_fields.get(field)
        # As JSON, since the order of keys shows in the prompt and `==` passes over it.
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
    if len(old_card["content"]) > len(new_card["content"]):
        yield "its parts are joined into one"


def _tool_changes(before: list[CardNamespace], after: list[CardNamespace]) -> Iterator[str]:
    old = {namespace["key"]: namespace for namespace in before}
    new = {namespace["key"]: namespace for namespace in after}
    for key, namespace in old.items():
        if key not in new:
            yield f"the tools in {key} are left out, or lose their namespace"
        elif namespace["description"] != new[key]["description"]:
            yield f"the text about the tools in {key} is left out"
        elif namespace["tools"] != new[key]["tools"]:
            yield f"the tools in {key} change"
    for key in new:
        if key not in old:
            yield f"it gains the tools in {key}"


def _all_fields(card: Card) -> Json:
    """The fields of a card's header and of all its parts, in one table."""
    fields: Json = dict(card)
    for part in card["content"]:
        fields.update(part)
    return fields


def _describe_addition(card: Card) -> str:
    sentence = f"A {card['role']} message is added"
    if card["role"] == "system":
        return f"{sentence}, with the default settings."
    fields = _all_fields(card)
    text = fields.get("instructions") or fields.get("text")
    return f"{sentence}: {_excerpt(text)}." if text else f"{sentence}."


def _excerpt(text: str) -> str:
    if len(text) > _EXCERPT_LENGTH:
        text = f"{text[:_EXCERPT_LENGTH]}…"
    return json.dumps(text, ensure_ascii=False)
