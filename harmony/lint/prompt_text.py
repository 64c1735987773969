"""A prompt's text cut into messages and tokens, each of which knows its place in the whole."""

import codecs
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from harmony.chat import Role
from harmony.encoding import HarmonyEncoding
from harmony.lint.alignment import align, shared_start
from harmony.tokens import CHANNEL, MESSAGE, SPELLINGS, START, STOP_TOKENS

_START = SPELLINGS[START]
OPEN_HEADER = _START + Role.ASSISTANT.value
_STOP = re.compile("|".join(re.escape(SPELLINGS[token]) for token in STOP_TOKENS))
MESSAGE_START = re.compile(f"(?={re.escape(_START)})")


class Excerpt(NamedTuple):
    """A stretch of a prompt, and where it starts."""

    text: str
    start: int

    @property
    def place(self) -> range:
        return range(self.start, self.start + len(self.text))

    def part(self, start: int, end: int | None = None) -> "Excerpt":
        return Excerpt(self.text[start:end], self.start + start)

    def pieces(self, texts: Sequence[str]) -> list["Excerpt"]:
        """Cut into `texts`, which join to it."""
        return list(map(Excerpt, texts, accumulate(map(len, texts), initial=self.start)))


class MessageText(NamedTuple):
    """A message's text. `rest` is what stands between its stop token and the next message."""

    whole: Excerpt
    header: Excerpt
    body: Excerpt
    stop: Excerpt
    rest: Excerpt

    @classmethod
    def of(cls, whole: Excerpt) -> "MessageText":
        found = _STOP.search(whole.text)
        inside, stop, rest = whole.text.partition(found[0]) if found else (whole.text, "", "")
        header, mark, body = inside.partition(SPELLINGS[MESSAGE])
        if not mark and not stop and header.startswith(OPEN_HEADER):
            rest = header.removeprefix(OPEN_HEADER)
            header = OPEN_HEADER
        return cls(whole, *whole.pieces([header + mark, body, stop, rest]))

    @property
    def author(self) -> str:
        return re.split(r"\s|<\|", self.header.text.removeprefix(_START), maxsplit=1)[0]

    @property
    def is_reasoning(self) -> bool:
        return f"{SPELLINGS[CHANNEL]}analysis" in self.header.text


class PlacedTokens:
    """Tokens with their places in their text. A character is that of the token that ends it."""

    def __init__(self, encoding: HarmonyEncoding, ids: Sequence[int]) -> None:
        spelt = {token: encoding.decode_bytes([token]) for token in set(ids)}
        decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._ids = ids
        self._starts = [0, *accumulate(len(decode(spelt[token])) for token in ids)]

    def within(self, text: Excerpt) -> list[tuple[int, int, int]]:
        """Each token that starts in the text, with its start and end there."""
        starts = self._starts
        place = text.place
        first, last = (
            bisect_left(starts, at, hi=len(self._ids)) for at in (place.start, place.stop)
        )
        return [
            (self._ids[at], starts[at] - place.start, starts[at + 1] - place.start)
            for at in range(first, last)
        ]


def where_cut(ours: list[Excerpt], theirs: list[Excerpt]) -> int | None:
    """The index of our message in which their prompt breaks off, if it does."""
    if not ours or not theirs or theirs[-1].text == ours[-1].text:
        return None
    previous = theirs[-2].text if len(theirs) > 1 else None
    places = [
        at
        for at, message in enumerate(ours)
        if message.text.startswith(theirs[-1].text)
        and (at == len(theirs) - 1 or (at and ours[at - 1].text == previous))
    ]
    cut = min(places, key=lambda at: abs(at + 1 - len(theirs)), default=None)
    if cut is not None and ours[cut].text == theirs[-1].text:
        is_all_but_the_header = [text.text for text in ours[cut + 1 :]] == [OPEN_HEADER]
        return None if is_all_but_the_header else cut
    return None if theirs[-1].text == OPEN_HEADER else cut


def paired(
    ours: list[MessageText], theirs: list[MessageText], step: int = 0
) -> Iterator[tuple[MessageText | None, MessageText | None]]:
    """Messages that stand for each other: by their text, else their header, else their author."""
    keys = (
        lambda message: (message.body.text, bool(message.stop.text)),
        lambda message: message.header.text,
        lambda message: (message.author, message.is_reasoning, message.header.text == OPEN_HEADER),
    )
    if step == len(keys) or not ours or not theirs:
        yield from ((message, None) for message in ours)
        yield from ((None, message) for message in theirs)
        return
    key = keys[step]
    for is_same, left, right in align(list(map(key, ours)), list(map(key, theirs))):
        mine = ours[left.start : left.stop]
        other = theirs[right.start : right.stop]
        yield from zip(mine, other, strict=True) if is_same else paired(mine, other, step + 1)


def start_of(pieces: list[Excerpt], index: int, if_none: int) -> int:
    if index < len(pieces):
        return pieces[index].start
    return pieces[-1].place.stop if pieces else if_none


def joined(pieces: list[Excerpt], start: int, end: int) -> Excerpt:
    return Excerpt("".join(piece.text for piece in pieces[start:end]), start_of(pieces, start, 0))


def trimmed(ours: Excerpt, theirs: Excerpt) -> tuple[Excerpt, Excerpt]:
    """Without the characters that they start and end with in common."""
    head = shared_start(ours.text, theirs.text)
    tail = shared_start(ours.text[head:][::-1], theirs.text[head:][::-1])
    return ours.part(head, len(ours.text) - tail), theirs.part(head, len(theirs.text) - tail)
