"""The Prompt view: renders as the user types, and lints what it rendered last.

Only changes cross to the page and back. In a request, a number stands for the message at that
index in the last request. In a reply, it stands for the segment at that index in the last reply.
"""

from __future__ import annotations

from typing import Literal, NamedTuple, TypedDict, cast

from harmony.browser.page.cards import Card, CardHeader, CardPart, from_card, to_conversation
from harmony.browser.page.session import Call, Switches, method
from harmony.browser.page.tokens import DecodedTokens, TokenDecoder
from harmony.chat import Conversation, Message, TextContent
from harmony.encoding import HarmonyEncoding
from harmony.errors import HarmonyError

_OF_WHOLE_TEXT = ("arguments-", "answer-")


class Splice(TypedDict):
    """A change to a text: the start and end of what goes, in UTF-16 units, and what comes."""

    splice: tuple[int, int, str]


class EditedCard(CardHeader):
    """A later state of the message that had the index `was` in the last request."""

    was: int
    content: list[CardPart | Splice]


class PromptSegment(DecodedTokens):
    """One message's part of the prompt, or the open header at its end.

    For an edited card it has only the tokens that changed, and `kept` says how many stay before and
    after them. `learned_from` is the first token on which the loss mask is 1, and `tool_tokens` is
    how many of the tokens declare tools.
    """

    body_start: int
    learned_from: int | None
    tool_tokens: int
    dropped: bool
    kept: tuple[int, int] | None


class LintProblem(TypedDict):
    code: str
    severity: Literal["error", "warning"]
    message: str
    message_index: int | None


class _RenderedMessage(NamedTuple):
    tokens: list[int]
    body_start: int
    learned_from: int | None
    dropped: bool


class _LastRendering:
    def __init__(self) -> None:
        self.conversation = Conversation()
        self.rendered: list[_RenderedMessage] = []
        self.switches: Switches | None = None


@method
def render(
    call: Call, messages: list[Card | EditedCard | int], options: Switches
) -> list[PromptSegment | int]:
    """A segment for each message, and one for what follows the last."""
    last = call.session.state(_LastRendering)
    encoding = call.session.encoding_for(options)
    known = last.conversation.messages
    # Assigned afterwards, since the constructor would check every message again on each key.
    conversation = Conversation()
    conversation.messages = [
        _message_of(item, index, known, encoding) for index, item in enumerate(messages)
    ]
    rendered = _render_each(encoding, conversation, options["mode"])

    # The open header follows the messages, now as in the last reply.
    items = [*messages, len(known)]
    subjects = [*conversation.messages, None]
    segments: list[PromptSegment | int] = []
    for item, new, message in zip(items, rendered, subjects, strict=True):
        if isinstance(item, int) and last.rendered and last.rendered[item] == new:
            segments.append(item)
            continue
        kept = None
        if not isinstance(item, int) and "was" in item:
            old = last.rendered[cast(EditedCard, item)["was"]]
            kept = _count_kept_tokens(encoding, old.tokens, new.tokens)
        segments.append(_to_segment(encoding, new, message, kept))

    # Only now, so that a request that fails changes nothing.
    last.conversation = conversation
    last.rendered = rendered
    last.switches = options
    return segments


@method
def check(call: Call, messages: list[Card], options: Switches) -> None:
    """Raise if a conversation, which need not be the one on show, cannot be rendered."""
    call.session.encoding_for(options).render_prompt(to_conversation(messages), options["mode"])


@method
def lint(call: Call) -> list[LintProblem]:
    """The linter's findings in the conversation that was rendered last."""
    from harmony.lint import lint as find_problems  # That module arrives after the first prompt.

    last = call.session.state(_LastRendering)
    if last.switches is None:
        return []
    encoding = call.session.encoding_for(last.switches)
    context_length = last.switches["context_length"]
    findings = find_problems(encoding, last.conversation, context_length=context_length)
    if last.switches["mode"] == "prefill":
        # The model has yet to finish the last message, so its text cannot be judged.
        open_index = len(last.conversation.messages) - 1
        findings = [
            finding
            for finding in findings
            if finding.message_index != open_index or not finding.code.startswith(_OF_WHOLE_TEXT)
        ]
    return [cast(LintProblem, finding.to_dict()) for finding in findings]


def last_rendered(call: Call) -> tuple[Conversation, Switches]:
    """The conversation on the page, and its switches."""
    last = call.session.state(_LastRendering)
    if last.switches is None:
        raise HarmonyError("The conversation has not been rendered yet.")
    return last.conversation, last.switches


def _message_of(
    item: Card | EditedCard | int, index: int, known: list[Message], encoding: HarmonyEncoding
) -> Message:
    """The message that an item of a request stands for. `known` are the last request's."""
    if isinstance(item, int):
        return known[item]
    if "was" not in item:
        return from_card(item, index)

    edited = cast(EditedCard, item)
    parts = list(edited["content"])
    for at, (part, old) in enumerate(zip(parts, known[edited["was"]].content, strict=False)):
        if "splice" in part and isinstance(old, TextContent):
            text = _apply_splice(old.text, cast(Splice, part), encoding)
            parts[at] = {"type": "text", "text": text}
    card = {**edited, "content": parts}
    del card["was"]
    return from_card(cast(Card, card), index)


def _apply_splice(old: str, change: Splice, encoding: HarmonyEncoding) -> str:
    start, end, inserted = change["splice"]
    if old.isascii():
        head = start
        tail = len(old) - end
    else:
        # The page counts in UTF-16 units, but never cuts between the halves of a pair.
        units = old.encode("utf-16-le", "surrogatepass")
        head = len(units[: 2 * start].decode("utf-16-le", "surrogatepass"))
        tail = len(units[2 * end :].decode("utf-16-le", "surrogatepass"))
    new = old[:head] + inserted + old[len(old) - tail :]
    # The tokenizer then works only on the stretch that changed.
    encoding._codec.remember_edit(old, new, (head, tail))
    return new


def _count_kept_tokens(
    encoding: HarmonyEncoding, old: list[int], new: list[int]
) -> tuple[int, int]:
    """How many tokens stay at the start and at the end. Neither cut falls inside a character."""

    def is_inside_character(tokens: list[int], at: int) -> bool:
        if at >= len(tokens):
            return False
        first_byte = encoding.decode_bytes([tokens[at]])[0]
        return first_byte & 0xC0 == 0x80  # UTF-8's continuation bytes are 10xxxxxx.

    head = _count_shared_start(old, new)
    while head and (is_inside_character(old, head) or is_inside_character(new, head)):
        head -= 1

    longest_tail = min(len(old), len(new)) - head
    tail = min(_count_shared_start(old[::-1], new[::-1]), longest_tail)
    while tail and is_inside_character(new, len(new) - tail):
        tail -= 1
    return head, tail


def _count_shared_start(one: list[int], other: list[int]) -> int:
    shortest = min(len(one), len(other))
    count = 0
    # Slices are compared in C, which is far quicker than a token at a time.
    for stride in (1024, 32, 1):
        while count + stride <= shortest:
            if one[count : count + stride] != other[count : count + stride]:
                break
            count += stride
    return count


def _render_each(
    encoding: HarmonyEncoding, conversation: Conversation, mode: str
) -> list[_RenderedMessage]:
    """The prompt in parts: one for each message, and one for the open header after them."""
    prompt = encoding.render_prompt(conversation, mode)
    rendered = []
    end = 0
    for start, body_start, end, dropped in prompt.spans:
        learned_from = None
        if mode == "training" and start < end and prompt.mask[end - 1]:
            learned_from = prompt.mask.index(1, start) - start
        tokens = prompt.tokens[start:end]
        rendered.append(_RenderedMessage(tokens, body_start - start, learned_from, dropped))
    open_header = prompt.tokens[end:]
    rendered.append(_RenderedMessage(open_header, len(open_header), None, False))
    return rendered


def _to_segment(
    encoding: HarmonyEncoding,
    rendered: _RenderedMessage,
    message: Message | None,
    kept: tuple[int, int] | None,
) -> PromptSegment:
    head, tail = kept or (0, 0)
    changed = rendered.tokens[head : len(rendered.tokens) - tail]
    tool_tokens = _count_tool_tokens(encoding, message) if message and rendered.tokens else 0
    return {
        **TokenDecoder(encoding).decode(changed),
        "body_start": rendered.body_start,
        "learned_from": rendered.learned_from,
        "tool_tokens": tool_tokens,
        "dropped": rendered.dropped,
        "kept": kept,
    }


def _count_tool_tokens(encoding: HarmonyEncoding, message: Message) -> int:
    """How many tokens longer its tools make a message."""
    if not any(getattr(part, "tools", None) for part in message.content):
        return 0
    parts = [
        part.model_copy(update={"tools": None}) if hasattr(part, "tools") else part
        for part in message.content
    ]
    without_tools = message.model_copy(update={"content": parts})
    return len(encoding.render(message)) - len(encoding.render(without_tools))
