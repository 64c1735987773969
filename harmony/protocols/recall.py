"""Gives the model back the reasoning that a client has dropped between two calls.

gpt-oss needs that reasoning, so a server keeps it by the id of the call. An id is no secret: it is
in logs and in shared chats. So reasoning goes back only into the conversation that it came from,
and never into a prompt that the client is shown.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from harmony.calls import text_of_part
from harmony.chat import Conversation, Message, Role
from harmony.chat.message import is_call, plain_message
from harmony.inference.sampled import SampledReply
from harmony.render.history import last_turn_start


class KeptCall(NamedTuple):
    reply: SampledReply
    # The `fingerprint` of the conversation that the reply was to.
    conversation: str
    # Whether the client got the reply's token ids, and so has its reasoning already.
    was_disclosed: bool


# From a call's id to what the server still has of it.
Recall = Callable[[str], KeptCall | None]


def fingerprint(conversation: Conversation) -> str:
    """The same for two conversations in which the model was told the same."""
    return _fingerprints(conversation.messages)[-1]


def recalled_replies(
    calls: Mapping[str, Message], recall: Recall
) -> list[tuple[Message, KeptCall]]:
    """Each call of a conversation, from those by id, of which the server has kept something."""
    found = ((call, recall(call_id)) for call_id, call in calls.items())
    return [(call, kept) for call, kept in found if kept]


def with_recalled_reasoning(
    conversation: Conversation, recalled: Sequence[tuple[Message, KeptCall]], shows_prompt: bool
) -> Conversation:
    """The conversation with reasoning before each call of its last turn that has lost it."""
    if not recalled:
        return conversation
    kept_by_call = {id(call): kept for call, kept in recalled}
    fingerprints = _fingerprints(conversation.messages)
    turn_start = last_turn_start(conversation.messages)

    messages: list[Message] = []
    lead_up_start = 0  # Of what the assistant has said since its last call, in `messages`.
    for index, message in enumerate(conversation.messages):
        kept = kept_by_call.get(id(message)) if index >= turn_start else None
        if (
            kept
            and kept.reply.reasoning
            and kept.conversation == fingerprints[index]
            and (kept.was_disclosed or not shows_prompt)
            and all(said.channel != "analysis" for said in messages[lead_up_start:])
        ):
            reasoning = plain_message(Role.ASSISTANT, kept.reply.reasoning, None, "analysis")
            messages.insert(lead_up_start, reasoning)
        messages.append(message)
        role = message.author.role
        if role != Role.ASSISTANT or is_call(role, message.recipient):
            lead_up_start = len(messages)
    return Conversation.model_construct(messages=messages)


def _fingerprints(messages: Sequence[Message]) -> list[str]:
    """That of the messages before each index, and last that of them all.

    It covers the instructions, the user's words and the tools' results, but for white space. It
    leaves out the assistant's own messages, which clients rewrite, and the list of tools, which
    agents change from step to step.
    """
    digest = hashlib.sha256()
    fingerprints = [digest.hexdigest()]
    for message in messages:
        text = "".join("".join(map(text_of_part, message.content)).split())
        if text and message.author.role != Role.ASSISTANT:
            digest.update(json.dumps([message.author.role, message.author.name, text]).encode())
        fingerprints.append(digest.hexdigest())
    return fingerprints
