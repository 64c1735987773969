"""A conversation as a flat list of what a file can hold, and the differences between two."""

from __future__ import annotations

import json
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from harmony.chat import DeveloperContent, Message, Role, SystemContent
from harmony.chat.message import is_call
from harmony.lint.alignment import align

# To gain a missing entry counts most, so that a message is moved before its old place is emptied.
_COST_OF_MISSING = 100
_COST_OF_EXTRA = 10


class Entry(NamedTuple):
    """A message, a tool, a response format or a setting.

    Only entries of one `kind` can be states of each other. The first of the `fields` is the one by
    which it is found in a file. `source` is the message, tool or format itself.
    """

    kind: str
    fields: tuple[str, ...]
    source: Any = None

    @property
    def key(self) -> Hashable:
        return self.kind, self.fields


class Difference(NamedTuple):
    """`old` is None for an entry that is missing, and `new` for one too many.

    `previous` is the entry before it in the edited conversation.
    """

    old: Entry | None
    new: Entry | None
    previous: Entry | None

    @property
    def cost(self) -> int:
        if self.old is None:
            return _COST_OF_MISSING
        if self.new is None:
            return _COST_OF_EXTRA
        return sum(old != new for old, new in zip(self.old.fields, self.new.fields, strict=True))


def entries_of(messages: Sequence[Message]) -> list[Entry]:
    entries: list[Entry] = []
    for message in messages:
        settings = [p for p in message.content if isinstance(p, SystemContent | DeveloperContent)]
        for part in settings:
            entries += _entries_of_settings(part)
        if message.text or not settings:
            entries.append(_entry_of_message(message))
    return entries


def _entries_of_settings(part: SystemContent | DeveloperContent) -> Iterator[Entry]:
    if isinstance(part, SystemContent):
        if part.reasoning_effort:
            yield Entry("effort", (part.reasoning_effort.lower(),))
        for name in ("model_identity", "conversation_start_date", "knowledge_cutoff"):
            if getattr(part, name):
                yield Entry(name, (getattr(part, name),))
    elif part.instructions:
        yield Entry("instructions", (part.instructions,))

    for key, namespace in (part.tools or {}).items():
        if isinstance(part, SystemContent):
            yield Entry("built-in", (key,), namespace)
            continue
        for tool in namespace.tools:
            yield Entry("tool", (tool.name, tool.description, _as_text(tool.parameters)), tool)
    for shape in getattr(part, "response_formats", None) or ():
        fields = (shape.name, shape.description or "", _as_text(shape.json_schema))
        yield Entry("format", fields, shape)


def _as_text(schema: object) -> str:
    return "" if schema is None else json.dumps(schema, ensure_ascii=False)


def _entry_of_message(message: Message) -> Entry:
    role = Role(message.author.role)
    if role == Role.TOOL:  # Its header follows from its call.
        return Entry("result", (message.text,), message)
    if is_call(role, message.recipient):
        return Entry("call", (message.text, message.recipient or ""), message)
    if role == Role.ASSISTANT:
        kind = "reasoning" if message.channel == "analysis" else "answer"
    else:
        kind = role.value
    return Entry(kind, (message.text, message.author.name or ""), message)


# An edit mostly leaves a text's start or its end, which tells it from a new message beside it.
_LIKENESSES: tuple[Callable[[Entry], Hashable], ...] = (
    lambda entry: entry.key,
    lambda entry: (entry.kind, entry.fields[0][:4]),
    lambda entry: (entry.kind, entry.fields[0][-4:]),
    lambda entry: entry.kind,
)


def pair_up(old: list[Entry], new: list[Entry]) -> Iterator[tuple[int | None, int | None]]:
    """The indexes of the entries that stand for each other, in order. Either may be missing."""
    return _pair_by(_LIKENESSES, dict(enumerate(old)), dict(enumerate(new)))


def _pair_by(
    likenesses: Sequence[Callable[[Entry], Hashable]], old: dict[int, Entry], new: dict[int, Entry]
) -> Iterator[tuple[int | None, int | None]]:
    """By the first likeness, and what that leaves between two pairs by the next."""
    if not likenesses:
        yield from ((index, None) for index in old)
        yield from ((None, index) for index in new)
        return
    likeness = likenesses[0]
    old_indexes = list(old)
    new_indexes = list(new)
    stretches = align(list(map(likeness, old.values())), list(map(likeness, new.values())))
    for are_alike, left, right in stretches:
        olds = {old_indexes[at]: old[old_indexes[at]] for at in left}
        news = {new_indexes[at]: new[new_indexes[at]] for at in right}
        if are_alike:
            yield from zip(olds, news, strict=True)
        else:
            yield from _pair_by(likenesses[1:], olds, news)


def differences(old: list[Entry], new: list[Entry]) -> list[Difference]:
    found = []
    previous = None
    for old_index, new_index in pair_up(old, new):
        before = None if old_index is None else old[old_index]
        after = None if new_index is None else new[new_index]
        difference = Difference(before, after, previous)
        if difference.cost:
            found.append(difference)
        previous = after or previous
    return found
