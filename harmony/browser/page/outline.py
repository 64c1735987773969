"""What kind each message is, for the page to colour and count by, and which calls are open."""

from __future__ import annotations

from collections.abc import Sequence

from harmony.browser.page.cards import kind_so_far, to_card
from harmony.browser.page.session import Call, Json
from harmony.chat import Author, Message, Role
from harmony.wire.requests.export import calls_answered


def outline(call: Call, headers: list[list[str]]) -> list[Json]:
    """For each role, name, channel and recipient. See web/src/page/state/outline.ts."""
    messages = [
        Message(author=Author(role=Role(role), name=name), channel=channel, recipient=recipient)
        for role, name, channel, recipient in headers
    ]
    kinds = kinds_of(messages)
    answered = set(calls_answered(messages).values())
    places: list[Json] = []
    end = len(messages)
    # A result belongs after the calls and results that follow its call.
    for index in reversed(range(len(messages))):
        end = end if kinds[index] == "call" else index
        waits = kinds[index] == "call" and headers[index][0] != Role.TOOL and index not in answered
        places.append({"kind": kinds[index], "result_at": end if waits else None})
    return places[::-1]


def kinds_of(messages: Sequence[Message]) -> list[str]:
    """Text with no channel is the answer only if it ends its turn."""
    goes_on = [message.author.role == Role.ASSISTANT for message in messages[1:]]
    return [
        kind_so_far(message) or ("reasoning" if more else "answer")
        for message, more in zip(messages, [*goes_on, False], strict=False)
    ]


def sorted_cards(messages: Sequence[Message]) -> list[Json]:
    pairs = zip(messages, kinds_of(messages), strict=True)
    return [{**to_card(message), "kind": kind} for message, kind in pairs]
