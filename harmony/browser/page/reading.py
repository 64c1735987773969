"""The Parse view: output as messages, with each repair placed on its tokens, and its replay."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from itertools import accumulate

from harmony.browser.page.outline import sorted_cards
from harmony.browser.page.pasted import read_pasted
from harmony.browser.page.pieces import Speller
from harmony.browser.page.restoring import listed, restore, without_lead
from harmony.browser.page.session import Call, Json
from harmony.chat import Role
from harmony.encoding import HarmonyEncoding
from harmony.parse import (
    MessageStart,
    StreamableParser,
    StreamState,
    TextDelta,
)

_NAME = "The text"
_STATES = {
    StreamState.EXPECT_START: "Between messages",
    StreamState.HEADER: "Header",
    StreamState.CONTENT: "Content",
}


def parse(
    call: Call, text: str, tools: list[str], as_pasted: bool, choice: int, options: Json
) -> Json:
    """See `Parsed` in web/src/page/debug/ParsePane.tsx."""
    encoding = call.session.encoding
    pasted = read_pasted(text, _NAME, unwrap=not as_pasted, choice=choice)
    value = pasted.output.value
    reading = read_tokens(encoding, pasted.output.tokens(encoding), tools)
    prompt = None
    roles = {card["role"] for card in reading["messages"]} - {Role.ASSISTANT}
    if roles and without_lead(encoding, value):
        restored = restore(call.session, value, options)
        prompt = {
            "draft": restored.draft(value),
            "differences": listed(restored.differences),
        }
    facts = {"unwrapping": pasted.unwrapping, "labels": pasted.labels, "choice": pasted.choice}
    return {**reading, **facts, "prompt": prompt}


def read_tokens(encoding: HarmonyEncoding, tokens: list[int], tools: list[str]) -> Json:
    """See `Reading` in web/src/page/debug/reading.ts."""
    result = encoding.parse(tokens, tools=tools or None)
    spelt = Speller(encoding).spell(tokens)
    ends = list(accumulate(map(len, spelt["pieces"])))

    def place(start: int, end: int) -> tuple[int, int]:
        """A repair of something missing has no width, and marks the token where it would be."""
        first = max(0, min(bisect_right(ends, start), len(tokens) - 1))
        return first, min(max(bisect_left(ends, end), first) + 1, len(tokens))

    repairs = [
        {
            "code": repair.code,
            "message": repair.message,
            "message_index": repair.message_index,
            "place": place(repair.start, repair.end),
        }
        for repair in result.diagnostics
    ]
    return {
        "tokens": spelt,
        "messages": sorted_cards(result.messages),
        "repairs": repairs,
        "finish_reason": result.finish_reason,
        "closed": result.stop is not None,
    }


def replay(
    call: Call, text: str, tools: list[str], as_pasted: bool, choice: int, position: int
) -> Json:
    """The streaming parser's state after `position` tokens, and the messages as far as they go.

    Each has the header that it ends up with, which a repair may settle only later.
    """
    encoding = call.session.encoding
    tokens = read_pasted(text, _NAME, unwrap=not as_pasted, choice=choice).output.tokens(encoding)
    whole = sorted_cards(encoding.parse(tokens, tools=tools or None).messages)
    parser = StreamableParser(encoding, Role.ASSISTANT, strict=False, tools=tools or None)
    cards: dict[int, Json] = {}
    pieces: dict[int, list[str]] = {}
    for event in parser.feed(tokens[:position]):
        if isinstance(event, MessageStart):
            pieces[event.index] = []
        elif isinstance(event, TextDelta):
            pieces[event.index].append(event.text)
        else:
            cards[event.index] = whole[event.index]
            del pieces[event.index]
    header = {"role": parser.current_role}
    for index, texts in pieces.items():
        header = cards[index] = {
            **whole[index],
            "content": [{"type": "text", "text": "".join(texts)}],
        }
    state = {
        "state": _STATES[parser.state],
        **{name: header.get(name) for name in ("role", "channel", "recipient")},
        "type": header.get("content_type"),
    }
    return {"position": position, "parser": state, "messages": list(cards.values())}
