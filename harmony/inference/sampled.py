"""Puts the tokens that the model sampled back into a prompt, in place of their rendering.

The model orders a header in its own way, repairs change a reply, and text can be cut into tokens in
several ways; so a reply that is rendered again would break the cached prefix, and a trainer's.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from harmony.chat import Message, Role
from harmony.events import kind_of
from harmony.nesting import load_json
from harmony.render.prompt import RenderedPrompt


class Sampled(NamedTuple):
    """A call, and what led up to it. `tokens` begin after `<|start|>assistant`, if known."""

    reasoning: str
    preamble: str
    recipient: str
    arguments: str
    tokens: Sequence[int]


def with_sampled(
    prompt: RenderedPrompt,
    messages: Sequence[Message],
    replies: Iterable[tuple[Message, Sampled]],
    opening: int,
) -> list[int]:
    """Each reply comes with its call among the `messages`, and is used if it is unchanged."""
    by_call = {id(call): reply for call, reply in replies if reply.tokens}
    tokens: list[int] = []
    copied, start, said = 0, None, {"reasoning": "", "answer": ""}
    for message, span in zip(messages, prompt.spans, strict=True):
        if span.dropped:
            continue
        role, start = message.author.role, span.start if start is None else start
        kind = kind_of(role, message.channel, message.recipient) if role == Role.ASSISTANT else None
        if kind in said:
            said[str(kind)] += message.text
            continue
        if (reply := by_call.get(id(message))) and _is_unchanged(reply, said, message):
            tokens += [*prompt.tokens[copied : start + opening], *reply.tokens]
            copied = span.end
        start, said = None, dict.fromkeys(said, "")
    return tokens + prompt.tokens[copied:]


def _is_unchanged(reply: Sampled, said: dict[str, str], call: Message) -> bool:
    """Clients trim text, and write JSON again in their own style."""

    def bare(text: str) -> str:
        return "".join(text.split())

    def value(text: str) -> object:
        with suppress(ValueError):
            return load_json(text)
        return text

    sent = bare(said["reasoning"]), bare(said["answer"]), call.recipient, value(call.text)
    return sent == (
        bare(reply.reasoning),
        bare(reply.preamble),
        reply.recipient,
        value(reply.arguments),
    )
