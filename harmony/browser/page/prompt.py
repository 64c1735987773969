"""The Prompt view: renders as the user types, and lints what it rendered last.

Only changes cross to the page and back. In a request, a number stands for the message at that
index in the last one; in a reply, for the segment at that index in the last one. An edited card
names that index in `was`, and has a `splice` in place of each text. Its segment then has only the
tokens that changed, and says in `kept` how many stay before and after them.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from harmony.browser.page.cards import from_card
from harmony.browser.page.pieces import Speller
from harmony.browser.page.session import Call, Json
from harmony.browser.page.wording import finding_in_page_words
from harmony.chat import Conversation, Message, TextContent
from harmony.encoding import HarmonyEncoding
from harmony.errors import HarmonyError

_UTF16 = ("utf-16-le", "surrogatepass")


class _Segment(NamedTuple):
    tokens: list[int]
    body_start: int
    learned_from: int | None
    dropped: bool


class _Last:
    def __init__(self) -> None:
        self.conversation = Conversation()
        self.segments: list[_Segment] = []
        self.options: Json = {}


def render(call: Call, messages: list[Json | int], options: Json) -> list[Json | int]:
    last = call.session.state(_Last)
    known = last.conversation.messages
    conversation = Conversation()
    conversation.messages = [
        known[item]
        if isinstance(item, int)
        else from_card(_with_texts(item, known, call.session.encoding), index)
        for index, item in enumerate(messages)
    ]
    encoding = call.session.encoding_for(options)
    segments = _segments(encoding, conversation, options["mode"])

    reply: list[Json | int] = []
    origins = [*messages, len(known)]
    subjects = [*conversation.messages, None]
    for origin, segment, message in zip(origins, segments, subjects, strict=True):
        if isinstance(origin, int) and last.segments and last.segments[origin] == segment:
            reply.append(origin)
        elif isinstance(origin, dict) and "was" in origin:
            kept = _kept(encoding, last.segments[origin["was"]].tokens, segment.tokens)
            reply.append(_describe(encoding, segment, message, kept) | {"kept": kept})
        else:
            reply.append(_describe(encoding, segment, message, (0, 0)))
    last.conversation, last.segments, last.options = conversation, segments, options
    return reply


def _with_texts(card: Json, known: list[Message], encoding: HarmonyEncoding) -> Json:
    if "was" not in card:
        return card
    parts = list(card["content"])
    for at, (part, old) in enumerate(zip(parts, known[card["was"]].content, strict=False)):
        if "splice" in part and isinstance(old, TextContent):
            parts[at] = {"type": "text", "text": _spliced(old.text, encoding, *part["splice"])}
    return {key: value for key, value in card.items() if key != "was"} | {"content": parts}


def _spliced(old: str, encoding: HarmonyEncoding, start: int, end: int, inserted: str) -> str:
    """The page counts in UTF-16 units, but never cuts between the halves of a pair."""
    head, tail = start, len(old) - end
    if not old.isascii():
        units = old.encode(*_UTF16)
        head, tail = len(units[: 2 * start].decode(*_UTF16)), len(units[2 * end :].decode(*_UTF16))
    new = old[:head] + inserted + old[len(old) - tail :]
    encoding._codec.remember_edit(old, new, (head, tail))
    return new


def _kept(encoding: HarmonyEncoding, old: list[int], new: list[int]) -> tuple[int, int]:
    """How many tokens stay at the start and at the end. No character is parted from its rest."""

    def goes_on_a_character(token: int) -> bool:
        return encoding.decode_bytes([token])[0] & 0xC0 == 0x80

    head = _shared_start(old, new)
    while head and any(map(goes_on_a_character, old[head : head + 1] + new[head : head + 1])):
        head -= 1
    tail = min(_shared_start(old[::-1], new[::-1]), min(len(old), len(new)) - head)
    while tail and goes_on_a_character(new[-tail]):
        tail -= 1
    return head, tail


def _shared_start(one: list[int], other: list[int]) -> int:
    count, most = 0, min(len(one), len(other))
    for stride in (1024, 32, 1):
        while (
            count + stride <= most and one[count : count + stride] == other[count : count + stride]
        ):
            count += stride
    return count


def _segments(encoding: HarmonyEncoding, conversation: Conversation, mode: str) -> list[_Segment]:
    """One for each message, and one for the open header after them."""
    prompt = encoding.render_prompt(conversation, mode)
    tokens, segments, end = prompt.tokens, [], 0
    for start, body_start, end, dropped in prompt.spans:
        learned = mode == "training" and start < end and prompt.mask[end - 1]
        learned_from = prompt.mask.index(1, start) - start if learned else None
        segments.append(_Segment(tokens[start:end], body_start - start, learned_from, dropped))
    return [*segments, _Segment(tokens[end:], len(tokens) - end, None, False)]


def _describe(
    encoding: HarmonyEncoding, segment: _Segment, message: Message | None, kept: tuple[int, int]
) -> Json:
    head, tail = kept
    return {
        **Speller(encoding).spell(segment.tokens[head : len(segment.tokens) - tail]),
        "body_start": segment.body_start,
        "learned_from": segment.learned_from,
        "tool_tokens": _tool_tokens(encoding, message) if message and segment.tokens else 0,
        "dropped": segment.dropped,
    }


def _tool_tokens(encoding: HarmonyEncoding, message: Message) -> int:
    """How many tokens longer its tools make a message."""
    if not any(getattr(part, "tools", None) for part in message.content):
        return 0
    parts = [
        part.model_copy(update={"tools": None}) if hasattr(part, "tools") else part
        for part in message.content
    ]
    bare = message.model_copy(update={"content": parts})
    return len(encoding.render(message)) - len(encoding.render(bare))


def lint(call: Call) -> list[dict[str, Any]]:
    from harmony.lint import lint as find_problems

    last = call.session.state(_Last)
    if not last.options:
        return []
    findings = find_problems(
        call.session.encoding_for(last.options),
        last.conversation,
        context_length=last.options["context_length"],
    )
    return [f.to_dict() | {"message": finding_in_page_words(f.message)} for f in findings]


def last_rendered(call: Call) -> tuple[Conversation, Json]:
    """The conversation on the page, and its switches."""
    last = call.session.state(_Last)
    if not last.options:
        raise HarmonyError("The conversation has not been rendered yet.")
    return last.conversation, last.options
