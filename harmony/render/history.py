"""What a conversation as a whole decides: which reasoning is dropped, and who has tools."""

from collections.abc import Iterator, Sequence

from harmony.chat import DeveloperContent, Message, Role, SystemContent, ToolNamespaceConfig
from harmony.chat.tools import FUNCTIONS

_DEVELOPER = Role.DEVELOPER
_DECLARING_ROLES = frozenset((Role.SYSTEM, Role.DEVELOPER))


def has_function_tools(messages: Sequence[Message]) -> bool:
    for message in messages:
        if message.author.role == _DEVELOPER:
            for part in message.content:
                namespaces = (part.tools or {}) if isinstance(part, DeveloperContent) else {}
                if FUNCTIONS in namespaces and namespaces[FUNCTIONS].tools:
                    return True
    return False


def declaring_tools(messages: Sequence[Message]) -> list[Message]:
    """The system and developer messages that declare any tool."""
    found = []
    for message in messages:
        if message.author.role in _DECLARING_ROLES:
            for part in message.content:
                if getattr(part, "tools", None):
                    found.append(message)
                    break
    return found


def namespaces_of(messages: Sequence[Message]) -> Iterator[tuple[int, ToolNamespaceConfig]]:
    """Every namespace of tools, with the index of the message that declares it."""
    for index, message in enumerate(messages):
        for part in message.content:
            if isinstance(part, SystemContent | DeveloperContent):
                yield from ((index, namespace) for namespace in (part.tools or {}).values())


def reference_cutoff(messages: Sequence[Message]) -> int:
    """Analysis before this index is dropped. The reference drops it before the first final
    message, and only while the assistant's last message is final."""
    for message in reversed(messages):
        if message.author.role == Role.ASSISTANT:
            if message.channel != "final":
                break
            return next(index for index, other in enumerate(messages) if other.channel == "final")
    return 0


def reasoning_before(messages: Sequence[Message], cutoff: int) -> set[int]:
    return {index for index in range(cutoff) if messages[index].channel == "analysis"}


def without_old_reasoning(messages: Sequence[Message]) -> list[Message]:
    """Without the reasoning of finished turns, which a server drops."""
    dropped = reasoning_before(messages, last_turn_start(messages))
    return [message for index, message in enumerate(messages) if index not in dropped]


def last_turn_start(messages: Sequence[Message]) -> int:
    """The index after the last user message. The format drops all reasoning before it."""
    for index in range(len(messages), 0, -1):
        if messages[index - 1].author.role == Role.USER:
            return index
    return 0
