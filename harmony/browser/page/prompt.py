"""The Prompt view: renders as the user types, and lints what it rendered last.

Only changes cross to the page and back. In a request, a number stands for the message at that
index in the last one; in a reply, for the segment at that index in the last one.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from harmony.browser.page.cards import from_card
from harmony.browser.page.pieces import Speller
from harmony.browser.page.session import Call, Json
from harmony.browser.page.wording import finding_in_page_words
from harmony.chat import Conversation, Message
from harmony.encoding import HarmonyEncoding
from harmony.errors import HarmonyError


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
        known[item] if isinstance(item, int) else from_card(item, index)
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
        else:
            reply.append(_describe(encoding, segment, message))
    last.conversation, last.segments, last.options = conversation, segments, options
    return reply


def _segments(encoding: HarmonyEncoding, conversation: Conversation, mode: str) -> list[_Segment]:
    """One for each message, and one for the open header after them."""
    prompt = encoding.render_prompt(conversation, mode)
    tokens, segments, end = prompt.tokens, [], 0
    for start, body_start, end, dropped in prompt.spans:
        learned = mode == "training" and start < end and prompt.mask[end - 1]
        learned_from = prompt.mask.index(1, start) - start if learned else None
        segments.append(_Segment(tokens[start:end], body_start - start, learned_from, dropped))
    return [*segments, _Segment(tokens[end:], len(tokens) - end, None, False)]


def _describe(encoding: HarmonyEncoding, segment: _Segment, message: Message | None) -> Json:
    return {
        **Speller(encoding).spell(segment.tokens),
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
