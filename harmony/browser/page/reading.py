"""The Parse view: output as messages, with each repair and fault on its tokens, and its replay."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import Literal, TypedDict, cast

from harmony.browser.page.cards import Card, ClassifiedCard, from_card
from harmony.browser.page.outline import classified_cards
from harmony.browser.page.pasted import Pasted, read_pasted
from harmony.browser.page.prompt import LintProblem
from harmony.browser.page.restoring import (
    OpenedDraft,
    from_first_message,
    list_differences,
    restore,
)
from harmony.browser.page.session import Call, Switches, method
from harmony.browser.page.tokens import DecodedTokens, TokenDecoder
from harmony.calls import declared_tools
from harmony.chat import Message, Role
from harmony.chat.message import is_call
from harmony.encoding import HarmonyEncoding
from harmony.lint.checks import answer_findings, call_findings, tools_of_output
from harmony.parse import MessageStart, StreamableParser, StreamState, TextDelta

FinishReason = Literal["stop", "tool_calls", "length", "content_filter"]

_NAME = "The text"
_STATE_LABELS = {
    StreamState.EXPECT_START: "Between messages",
    StreamState.HEADER: "Header",
    StreamState.CONTENT: "Content",
}


class PlacedRepair(TypedDict):
    """`place` is the tokens that it concerns: the first, and one past the last."""

    code: str
    message: str
    message_index: int | None
    place: tuple[int, int]


class ParsedTokens(TypedDict):
    """`closed` says whether a stop token ends the last message."""

    tokens: DecodedTokens
    messages: list[ClassifiedCard]
    repairs: list[PlacedRepair]
    finish_reason: FinishReason
    closed: bool


class WholePrompt(TypedDict):
    """A prompt's conversation, and how that fails to render to the same tokens."""

    draft: OpenedDraft
    differences: list[str]


class ParsedText(ParsedTokens):
    """Where the text holds several outputs, `labels` names them and `choice` is this one.

    `faults` are the linter's findings in the calls and the answer. `unchecked_calls` counts the
    calls that were judged only as JSON, since no tool is declared.
    """

    faults: list[LintProblem]
    unchecked_calls: int
    unwrapping: list[str]
    labels: list[str]
    choice: int
    prompt: WholePrompt | None


class ReplayMoment(TypedDict):
    """The parser after `position` tokens. `parser` has its state, role, channel and so on."""

    position: int
    parser: dict[str, str | None]
    messages: list[ClassifiedCard]


@method
def parse(
    call: Call, text: str, declarations: list[Card], as_pasted: bool, choice: int, options: Switches
) -> ParsedText:
    """Read pasted text. `declarations` are the conversation's system and developer messages."""
    encoding = call.session.encoding
    pasted = _read(text, as_pasted, choice)
    context = _to_messages(declarations)
    parsed = read_tokens(encoding, pasted.output.tokens(encoding), list(declared_tools(context)))

    prompt: WholePrompt | None = None
    value = pasted.output.value
    has_other_roles = any(card["role"] != "assistant" for card in parsed["messages"])
    if has_other_roles and from_first_message(encoding, value):
        restored = restore(call.session, value, options)
        differences = list_differences(restored.differences)
        prompt = {"draft": restored.draft(value), "differences": differences}
        # A whole prompt declares its own tools.
        context = restored.conversation.messages

    messages = _to_messages(parsed["messages"])
    tools = declared_tools(context) if prompt else tools_of_output(messages, context)
    faults = [*call_findings(messages, tools), *answer_findings(messages, context)]
    calls = {at for at, m in enumerate(messages) if is_call(m.author.role, m.recipient)}
    unfaulted_calls = calls - {fault.message_index for fault in faults}
    return {
        **parsed,
        "faults": [cast(LintProblem, fault.to_dict()) for fault in faults],
        "unchecked_calls": len(unfaulted_calls) if tools is None else 0,
        "unwrapping": pasted.unwrapping,
        "labels": pasted.labels,
        "choice": pasted.choice,
        "prompt": prompt,
    }


@method
def replay(
    call: Call, text: str, declarations: list[Card], as_pasted: bool, choice: int, position: int
) -> ReplayMoment:
    """The streaming parser's state after `position` tokens, and the messages as far as they go.

    Each has the header that it ends up with, which a repair may settle only later.
    """
    encoding = call.session.encoding
    tokens = _read(text, as_pasted, choice).output.tokens(encoding)
    tools = list(declared_tools(_to_messages(declarations))) or None
    final_cards = classified_cards(encoding.parse(tokens, tools=tools).messages)

    parser = StreamableParser(encoding, Role.ASSISTANT, strict=False, tools=tools)
    cards: list[ClassifiedCard] = []
    # The text so far of the message that has begun and not ended, if there is one.
    open_pieces: list[str] | None = None
    for event in parser.feed(tokens[:position]):
        if isinstance(event, MessageStart):
            cards.append(final_cards[event.index])
            open_pieces = []
        elif isinstance(event, TextDelta):
            assert open_pieces is not None
            open_pieces.append(event.text)
        else:
            open_pieces = None

    state: dict[str, str | None] = {"state": _STATE_LABELS[parser.state]}
    if open_pieces is None:
        state.update(role=parser.current_role, channel=None, recipient=None, type=None)
    else:
        card = cards[-1]
        card["content"] = [{"type": "text", "text": "".join(open_pieces)}]
        state.update(role=card["role"], channel=card["channel"])
        state.update(recipient=card["recipient"], type=card["content_type"])
    return {"position": position, "parser": state, "messages": cards}


def read_tokens(encoding: HarmonyEncoding, tokens: list[int], tools: list[str]) -> ParsedTokens:
    """Parse a model's tokens. `tools` are the declared names, against which bare ones are read."""
    result = encoding.parse(tokens, tools=tools or None)
    decoded = TokenDecoder(encoding).decode(tokens)
    token_ends = list(accumulate(map(len, decoded["pieces"])))
    repairs: list[PlacedRepair] = [
        {
            "code": repair.code,
            "message": repair.message,
            "message_index": repair.message_index,
            "place": _tokens_between(token_ends, repair.start, repair.end),
        }
        for repair in result.diagnostics
    ]
    return {
        "tokens": decoded,
        "messages": classified_cards(result.messages),
        "repairs": repairs,
        "finish_reason": cast(FinishReason, result.finish_reason),
        "closed": result.stop is not None,
    }


def _tokens_between(token_ends: list[int], start: int, end: int) -> tuple[int, int]:
    """The tokens that hold a stretch of characters: the first, and one past the last.

    A repair of something missing has no width, and marks the token where that would be.
    """
    count = len(token_ends)
    first = max(0, min(bisect_right(token_ends, start), count - 1))
    last = max(bisect_left(token_ends, end), first)
    return first, min(last + 1, count)


def _read(text: str, as_pasted: bool, choice: int) -> Pasted:
    return read_pasted(text, _NAME, unwrap=not as_pasted, choice=choice, may_be_a_number=True)


def _to_messages(cards: Sequence[Card]) -> list[Message]:
    return [from_card(card, index) for index, card in enumerate(cards)]
