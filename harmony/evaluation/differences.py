"""Marks the words in which one reply differs from another."""

import re
from collections import defaultdict, deque
from collections.abc import Sequence
from difflib import SequenceMatcher

from harmony.chat import Message

# Ideographs and kana are written without spaces, so each is a word.
_WORD = re.compile(r"[^\W\u3040-\u9fff]+|\s+|.", re.DOTALL)
# Matching is quadratic at worst. Longer texts are compared line by line.
_MAX_WORDS = 2000


def mark_differences(
    reply: Sequence[Message], other: Sequence[Message]
) -> list[list[tuple[str, bool]]]:
    """Each message's text in pieces, with whether `other` lacks the piece.

    A message is set against the one with the same header and the same number among those.
    """
    counterparts: dict[object, deque[str]] = defaultdict(deque)
    for message in other:
        counterparts[_header(message)].append(message.text)
    return [
        _marked(message.text, (counterparts[_header(message)] or deque([""])).popleft())
        for message in reply
    ]


def _header(message: Message) -> object:
    return message.author.role, message.author.name, message.channel, message.recipient


def _marked(text: str, other: str) -> list[tuple[str, bool]]:
    ours, theirs = _WORD.findall(text), _WORD.findall(other)
    if max(len(ours), len(theirs)) > _MAX_WORDS:
        ours, theirs = text.splitlines(keepends=True), other.splitlines(keepends=True)
    matcher = SequenceMatcher(str.isspace, ours, theirs, autojunk=len(theirs) > _MAX_WORDS)
    return [
        ("".join(ours[start:end]), tag != "equal")
        for tag, start, end, _, _ in matcher.get_opcodes()
        if start < end
    ]
