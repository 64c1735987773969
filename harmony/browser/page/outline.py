"""What kind each message is, for the page to colour and count by, and which calls are open."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypedDict

from harmony.browser.page.cards import CardKind, ClassifiedCard, RoleName, kind_so_far, to_card
from harmony.browser.page.session import Call, method
from harmony.chat import Author, Message, Role
from harmony.events import ends_turn
from harmony.wire.requests.export import calls_answered


class OutlineEntry(TypedDict):
    """For a call that has no result, `result_at` is the index at which its result belongs."""

    kind: CardKind
    result_at: int | None
    is_final_answer: bool


@method
def outline(
    call: Call, headers: list[tuple[RoleName, str | None, str | None, str | None]]
) -> list[OutlineEntry]:
    """An entry for each message, which is given by its role, name, channel and recipient."""
    messages = [
        Message(author=Author(role=Role(role), name=name), channel=channel, recipient=recipient)
        for role, name, channel, recipient in headers
    ]
    kinds = kinds_of(messages)
    answered = set(calls_answered(messages).values())

    entries: list[OutlineEntry] = []
    # A result belongs after all the calls and results that follow its call, so this walks back.
    end_of_calls = len(messages)
    for index in reversed(range(len(messages))):
        result_at = None
        if kinds[index] != "call":
            end_of_calls = index
        elif messages[index].author.role != Role.TOOL and index not in answered:
            result_at = end_of_calls
        is_final_answer = ends_turn(messages[index])
        entries.append(
            {"kind": kinds[index], "result_at": result_at, "is_final_answer": is_final_answer}
        )
    return entries[::-1]


def kinds_of(messages: Sequence[Message]) -> list[CardKind]:
    """The kind of each message. Text with no channel is the answer only if it ends its turn."""
    kinds: list[CardKind] = []
    for index, message in enumerate(messages):
        kind = kind_so_far(message)
        if kind is None:
            following = messages[index + 1 : index + 2]
            goes_on = any(other.author.role == Role.ASSISTANT for other in following)
            kind = "reasoning" if goes_on else "answer"
        kinds.append(kind)
    return kinds


def classified_cards(messages: Sequence[Message]) -> list[ClassifiedCard]:
    """Cards for messages that are all there, so that each has its kind."""
    cards = [to_card(message) for message in messages]
    for card, kind in zip(cards, kinds_of(messages), strict=True):
        card["kind"] = kind
    return cards
