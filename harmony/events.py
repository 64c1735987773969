"""The events of a turn, and the rules for which of its messages a client is shown."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from harmony.chat import Message, Role, TextContent
from harmony.chat.message import is_call
from harmony.parse import Diagnostic
from harmony.parse.recipients import PREFIX
from harmony.tokens import RETURN, SPELLINGS

# The name in a request or a reply whose model is not known.
DEFAULT_MODEL = "gpt-oss"

Kind = Literal["reasoning", "answer", "call"]


class Usage(NamedTuple):
    """Counts of tokens. The reasoning is part of the completion, and the cached of the prompt."""

    prompt_tokens: int
    completion_tokens: int
    reasoning_tokens: int = 0
    cached_tokens: int = 0


class Logprob(NamedTuple):
    """How likely a token was, and the likeliest ones in its place."""

    token: bytes
    logprob: float
    top: Sequence[Logprob] = ()


class Place(NamedTuple):
    """A stretch of the tokens of one try at a reply. The first try is number 0."""

    try_number: int
    start: int
    end: int


class Start(NamedTuple):
    """The first event. `prompt` is in the model's own tokens, and empty if a server renders it."""

    model: str
    prompt: Sequence[int]
    # Our estimate, if a server renders the prompt.
    prompt_tokens: int = 0
    # The text of `prompt`, if its tokens are not Harmony's.
    prompt_text: str | None = None


class Admitted(NamedTuple):
    """The turn has left the queue."""


class Progress(NamedTuple):
    """How many of the prompt's tokens the model has read. Only some engines tell."""

    done: int
    total: int


class Begin(NamedTuple):
    """A message begins; `message` has its header. `Text` and an `End` follow."""

    kind: Kind
    message: Message
    # Whether a call holds free text, and no JSON.
    is_free_text: bool = False


class Text(NamedTuple):
    """More of the open message."""

    kind: Kind
    text: str
    is_prefilled: bool = False
    # Those of the answer's tokens since its last `Text`, if they were asked for.
    logprobs: Sequence[Logprob] = ()


class End(NamedTuple):
    """`stop` spells the token that closed the message, and is None if it was cut."""

    kind: Kind
    message: Message
    stop: str | None
    diagnostics: tuple[Diagnostic, ...] = ()


class Notice(NamedTuple):
    """A repair of the model's output, or a warning about the request."""

    code: str
    message: str
    is_repair: bool = True
    # The message that the repair kept from the client.
    dropped: Message | None = None
    # The message that a repair is about, as the model wrote it.
    place: Place | None = None


class Tokens(NamedTuple):
    """The reply's Harmony tokens from `start` on are now these. Sampling again goes back."""

    start: int
    tokens: Sequence[int]
    # False for those that the loop wrote for the model.
    are_sampled: bool = False
    # Whether they are the model's very ids, and were not made again from its text.
    are_exact: bool = False
    logprobs: Sequence[Logprob] = ()
    # Those of the model's own tokens, where these tokens were made from its text.
    unaligned_logprobs: Sequence[Logprob] = ()
    # Whether the reply so far was not usable, and another try begins here.
    is_retry: bool = False


class Finish(NamedTuple):
    """The last event. `reason` is "stop", "tool_calls", "length" or "content_filter"."""

    reason: str
    usage: Usage | None = None
    stop_string: str | None = None
    # Whether the length that was reached is the context's, and not the request's own limit.
    is_context_full: bool = False


MessageEvent = Begin | Text | End
Event = Start | Admitted | Progress | MessageEvent | Notice | Tokens | Finish


def with_text(message: Message, text: str) -> Message:
    """A copy of the message, with the same header and this text."""
    return message.model_copy(update={"content": [TextContent(text=text)]})


def whole(
    end: End, is_free_text: bool = False, logprobs: Sequence[Logprob] = ()
) -> list[MessageEvent]:
    """The events of a message that comes all at once."""
    events: list[MessageEvent] = [Begin(end.kind, with_text(end.message, ""), is_free_text)]
    if end.message.text:
        events.append(Text(end.kind, end.message.text, logprobs=logprobs))
    events.append(end)
    return events


def kind_of(role: Role, channel: str | None, recipient: str | None) -> Kind | None:
    """None for a message with no channel. What the model writes in another's name is no answer."""
    if is_call(role, recipient):
        return "call"
    if role != Role.ASSISTANT:
        return "reasoning"
    if channel is None:
        return None
    return "answer" if channel in ("final", "commentary") else "reasoning"


def tool_of(recipient: str | None) -> str:
    """The name by which clients know the tool that a recipient names."""
    return (recipient or "").removeprefix(PREFIX)


def is_shown(message: Message) -> bool:
    """Whether a client is given the message as the answer's text: a preamble or the answer."""
    return kind_of(message.author.role, message.channel, message.recipient) == "answer"


def ends_turn(message: Message, stop: str | None = None) -> bool:
    """Whether the message is the answer itself, and not a preamble to a call.

    `stop` spells the token that closed it, where that is known.
    """
    return is_shown(message) and (message.channel == "final" or stop == SPELLINGS[RETURN])


def answer_text(messages: Iterable[Message]) -> str:
    """All that a client is shown of a turn's messages, as Chat Completions gives it."""
    return join_texts(message.text for message in messages if is_shown(message))


def join_texts(texts: Iterable[str]) -> str:
    """Several messages in one field, with a line break wherever two would run together."""
    joined = ""
    for text in texts:
        joined += separator(joined, text) + text
    return joined


def separator(before: str, after: str) -> str:
    """What goes between the text of two messages that share a field."""
    if not before or not after or before.endswith("\n") or after.startswith("\n"):
        return ""
    return "\n"
