"""Puts the tokens that the model sampled back into a prompt, in place of their rendering.

The model orders a header in its own way, repairs change a reply, and text can be cut into tokens in
several ways; so a reply that is rendered again would break the cached prefix, and a trainer's.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from harmony.chat import Message, Role
from harmony.chat.message import is_call
from harmony.events import answer_text, is_shown, join_texts
from harmony.nesting import load_json
from harmony.render.prompt import RenderedPrompt
from harmony.result import TurnResult
from harmony.tokens import CALL, SPELLINGS


class SampledReply(NamedTuple):
    """A call, and what the model wrote on the way to it."""

    reasoning: str
    preamble: str
    recipient: str
    arguments: str
    # From after `<|start|>assistant`. Empty unless the reply ended at this, its only call.
    tokens: Sequence[int]


def sampled_replies(turn: TurnResult) -> list[SampledReply]:
    """One for each of a finished turn's calls, in their order."""
    # If a later call was left out, the tokens hold more than the client was given.
    closers = [end.stop for end in turn.ends if end.kind == "call"]
    is_one_call = closers == [SPELLINGS[CALL]] and turn.tokens.count(CALL) == 1
    tokens = turn.tokens if is_one_call and turn.tokens[-1] == CALL else []
    replies: list[SampledReply] = []
    lead_up: list[Message] = []
    for end in turn.ends:
        if end.kind != "call":
            lead_up.append(end.message)
            continue
        replies.append(_reply_of(lead_up, end.message, tokens))
        lead_up = []
    return replies


def with_sampled(
    prompt: RenderedPrompt,
    messages: Sequence[Message],
    replies: Iterable[tuple[Message, SampledReply]],
    opening_length: int,
) -> list[int]:
    """The prompt's tokens, with those that were sampled for each reply that is unchanged.

    Each reply comes with its call among the `messages`. `opening_length` counts the tokens of
    `<|start|>assistant`, which belong to the prompt.
    """
    replies_by_call = {id(call): reply for call, reply in replies if reply.tokens}
    tokens: list[int] = []
    copied_until = 0
    lead_up: list[Message] = []
    reply_start = 0
    for message, span in zip(messages, prompt.spans, strict=True):
        if span.dropped:
            continue
        if not lead_up:
            reply_start = span.start
        role = message.author.role
        if role == Role.ASSISTANT and not is_call(role, message.recipient):
            lead_up.append(message)
            continue
        reply = replies_by_call.get(id(message))
        if reply and _substance(reply) == _substance(_reply_of(lead_up, message, ())):
            tokens += prompt.tokens[copied_until : reply_start + opening_length]
            tokens += reply.tokens
            copied_until = span.end
        lead_up = []
    return tokens + prompt.tokens[copied_until:]


def _reply_of(lead_up: Sequence[Message], call: Message, tokens: Sequence[int]) -> SampledReply:
    reasoning = join_texts(message.text for message in lead_up if not is_shown(message))
    return SampledReply(reasoning, answer_text(lead_up), call.recipient or "", call.text, tokens)


def _substance(reply: SampledReply) -> tuple[object, ...]:
    """What stays the same when a client trims text, and writes JSON again in its own style."""
    arguments: object = reply.arguments
    with suppress(ValueError):
        arguments = load_json(reply.arguments)
    reasoning = "".join(reply.reasoning.split())
    preamble = "".join(reply.preamble.split())
    return reasoning, preamble, reply.recipient, arguments
