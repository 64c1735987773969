"""The words for a reply that all APIs share."""

from typing import Any, Literal, NamedTuple

from harmony.chat import Role
from harmony.chat.message import is_call
from harmony.parse.recipients import PREFIX

Json = dict[str, Any]
Kind = Literal["reasoning", "answer", "call"]

DEFAULT_MODEL = "gpt-oss"


class Usage(NamedTuple):
    prompt_tokens: int
    completion_tokens: int
    reasoning_tokens: int = 0
    cached_tokens: int = 0


def kind_of(role: Role, channel: str | None, recipient: str | None) -> Kind | None:
    """None for a message with no channel. What the model writes in another's name is no answer."""
    if is_call(role, recipient):
        return "call"
    if role == Role.ASSISTANT and channel is None:
        return None
    return (
        "answer" if role == Role.ASSISTANT and channel in ("final", "commentary") else "reasoning"
    )


def tool_of(recipient: str | None) -> str:
    return (recipient or "").removeprefix(PREFIX)
