"""Explains each place where a prompt made elsewhere departs from ours.

Nothing is tidied first. The two are lined up message by message, then line by line, then word by
word, so that one fault is one difference and hides no other.
"""

import json
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, product
from typing import Any, NamedTuple

from harmony.chat import Conversation, Role
from harmony.encoding import HarmonyEncoding
from harmony.errors import HarmonyError
from harmony.lint.alignment import align, shared_start
from harmony.lint.prompt_text import (
    MESSAGE_START,
    OPEN_HEADER,
    Excerpt,
    MessageText,
    PlacedTokens,
    joined,
    paired,
    start_of,
    trimmed,
    where_cut,
)
from harmony.render.options import DIALECTS, SCHEMA_MODES
from harmony.render.prompt import RenderedPrompt
from harmony.render.settings import DATE_LABEL
from harmony.render.tools import TOOLS_HEADING
from harmony.tokens import FIRST_SPECIAL, SPELLINGS

_HEADER_FIELD = re.compile(r" to=[^\s<]*|<\|\w+\|>[^\s<]*|\s+|[^\s<]+|<")
_LINE_END = re.compile(r"(\r\n|\n|\r|\\r\\n|\\n)")
_WORD = re.compile(r"[A-Za-z0-9_]+ ?|.", re.DOTALL)
_LINE_ENDS = {
    "\n": "a line feed",
    "\r\n": "CRLF",
    "\r": "a carriage return",
    "\\n": "the two characters \\n",
    "\\r\\n": "the four characters \\r\\n",
}
_TOKENS = ("control-token-as-text", "text-as-control-token", "token-boundaries")
_EXCERPT = 48
# Changed words with fewer shared characters than this between them are one difference.
_NEAR = 12


class Difference(NamedTuple):
    """One place. `ours` and `theirs` are its characters in each text; either may be empty.

    `message_index` is None after our last message.
    """

    code: str
    message: str
    message_index: int | None
    ours: range
    theirs: range


class PromptDifference(NamedTuple):
    """`ours` and `theirs` are the whole texts, and `offset` is the first character that differs."""

    code: str
    message: str
    offset: int
    message_index: int | None
    ours: str
    theirs: str

    def to_dict(self) -> dict[str, Any]:
        return self._asdict()


def prompt_differences(
    encoding: HarmonyEncoding,
    conversation: Conversation,
    other: str | Sequence[int],
    *,
    mode: str = "completion",
    names: tuple[str, str] = ("ours", "theirs"),
) -> list[Difference]:
    """Every difference between the prompt of `conversation` and `other`, as text or token ids.

    `names` are what the explanations call the two.
    """
    return list(_Comparison(encoding, encoding.render_prompt(conversation, mode), other, names))


def compare_prompt(
    encoding: HarmonyEncoding,
    conversation: Conversation,
    other: str | Sequence[int],
    *,
    mode: str = "completion",
) -> PromptDifference | None:
    """The first of `prompt_differences`, or None if `other` is the conversation's prompt."""
    comparison = _Comparison(encoding, encoding.render_prompt(conversation, mode), other)
    ours = comparison.ours
    theirs = comparison.theirs
    first = next(
        (found for found in comparison if ours == theirs or found.code not in _TOKENS), None
    )
    if first is None:
        return None
    offset = first.ours.start
    sentence = first.message
    if ours != theirs:
        offset = shared_start(ours, theirs)
        if options := matching_options(encoding, conversation, theirs, [mode]):
            sentence += (
                ' With dialect="{dialect}" and schemas="{schemas}", ours is the same.'.format(
                    **options
                )
            )
    return PromptDifference(first.code, sentence, offset, comparison.index_at(offset), ours, theirs)


def matching_options(
    encoding: HarmonyEncoding,
    conversation: Conversation,
    other: str | Sequence[int],
    modes: Sequence[str],
) -> dict[str, str] | None:
    """The mode, dialect and schemas with which the conversation renders to `other`, if any.

    Those that the encoding has are tried first.
    """
    ends_with_assistant = [m.author.role for m in conversation.messages[-1:]] == [Role.ASSISTANT]
    for mode, dialect, schemas in product(
        (mode for mode in dict.fromkeys(modes) if mode != "prefill" or ends_with_assistant),
        dict.fromkeys((encoding.dialect, *DIALECTS)),
        dict.fromkeys((encoding.schemas, *SCHEMA_MODES)),
    ):
        chosen = encoding.with_options(dialect=dialect, schemas=schemas)
        try:
            prompt = chosen.render_prompt(conversation, mode)
        except HarmonyError:  # The chat template refuses some conversations.
            continue
        if prompt.text == other if isinstance(other, str) else prompt.tokens == list(other):
            return {"mode": mode, "dialect": dialect, "schemas": schemas}
    return None


_Found = tuple[str, str, range, range]


class _Comparison:
    def __init__(
        self,
        encoding: HarmonyEncoding,
        prompt: RenderedPrompt,
        other: str | Sequence[int],
        names: tuple[str, str] = ("ours", "theirs"),
    ) -> None:
        self.ours = prompt.text
        self.theirs = other if isinstance(other, str) else encoding.decode(other)
        self._us, self._them = names
        lengths = (len(encoding.decode(prompt.tokens[s.start : s.end])) for s in prompt.spans)
        self._message_ends = list(accumulate(lengths))
        self._tokens = None
        if not isinstance(other, str) and list(other) != prompt.tokens:
            self._tokens = PlacedTokens(encoding, prompt.tokens), PlacedTokens(encoding, other)

    def index_at(self, offset: int) -> int | None:
        index = bisect_right(self._message_ends, offset)
        return index if index < len(self._message_ends) else None

    def __iter__(self) -> Iterator[Difference]:
        for code, sentence, ours, theirs in self._prompts():
            sentence = sentence[0].upper() + sentence[1:]
            yield Difference(code, sentence, self.index_at(ours.start), ours, theirs)

    def _prompts(self) -> Iterator[_Found]:
        our_lead, *ours = Excerpt(self.ours, 0).pieces(MESSAGE_START.split(self.ours))
        their_lead, *theirs = Excerpt(self.theirs, 0).pieces(MESSAGE_START.split(self.theirs))
        if lead := their_lead.text:
            code = "white-space" if lead.isspace() else "extra-text"
            sentence = f"{self._them} has {_name(lead)} where the first message should start."
            yield code, sentence, our_lead.place, their_lead.place
        cut = where_cut(ours, theirs)
        if cut is not None:
            ours = [*ours[:cut], ours[cut].part(0, len(theirs[-1].text))]
        for is_same, left, right in align([t.text for t in ours], [t.text for t in theirs]):
            if is_same:
                for a, b in zip(left, right, strict=True):
                    yield from self._same_text(ours[a], theirs[b])
            else:
                a = start_of(ours, left.start, 0)
                b = start_of(theirs, right.start, len(lead))
                mine = [MessageText.of(ours[at]) for at in left]
                yield from self._messages(mine, [MessageText.of(theirs[at]) for at in right], a, b)
        if cut is not None:
            missing = Excerpt(self.ours, 0).part(ours[-1].place.stop)
            sentence = f"{self._them} ends early: {self._us} goes on with {_excerpt(missing.text)}."
            yield "ends-early", sentence, missing.place, range(len(self.theirs), len(self.theirs))

    def _messages(
        self, ours: list[MessageText], theirs: list[MessageText], a: int, b: int
    ) -> Iterator[_Found]:
        """Messages that are not the same on both sides, which start at `a` and `b`."""
        for mine, other in paired(ours, theirs):
            if mine and other:
                yield from self._message(mine, other)
            elif mine:
                yield *self._lone(mine, is_ours=True), mine.whole.place, range(b, b)
            elif other:
                yield *self._lone(other, is_ours=False), range(a, a), other.whole.place
            a = mine.whole.place.stop if mine else a
            b = other.whole.place.stop if other else b

    def _lone(self, message: MessageText, *, is_ours: bool) -> tuple[str, str]:
        us = self._us
        them = self._them
        text = _excerpt(message.body.text)
        if message.is_reasoning:
            verbs = ("drops", "keeps") if is_ours else ("keeps", "drops")
            return "reasoning", f"{them} {verbs[0]} reasoning here that {us} {verbs[1]}."
        if message.header.text == OPEN_HEADER and is_ours:
            sentence = f"{them} lacks the closing {OPEN_HEADER} that asks for a reply."
            return "no-reply-header", sentence
        if message.header.text == OPEN_HEADER:
            return "extra-text", f"{them} has a {OPEN_HEADER} that {us} lacks."
        if is_ours:
            return "missing-message", f'{them} lacks this message by "{message.author}": {text}.'
        return (
            "extra-message",
            f'{them} has a message by "{message.author}" that {us} lacks: {text}.',
        )

    def _message(self, mine: MessageText, other: MessageText) -> Iterator[_Found]:
        us = self._us
        them = self._them
        if mine.header.text != other.header.text:
            ours, theirs = trimmed(mine.header, other.header)
            yield *self._header(mine, other), ours.place, theirs.place
        else:
            yield from self._same_text(mine.header, other.header)
        body = mine.body.text
        if body == other.body.text:
            yield from self._same_text(mine.body, other.body)
        elif other.body.text in (json.dumps(body), json.dumps(body, ensure_ascii=False)):
            sentence = f"{them} wraps this text in JSON quotes, as Jinja's tojson does."
            yield "quoted-twice", sentence, mine.body.place, other.body.place
        else:
            yield from self._lines(mine, other.body)
        if mine.stop.text != other.stop.text:
            their_end, our_end = (m.stop.text or "no stop token" for m in (other, mine))
            sentence = f"{them} ends this message with {their_end}, {us} with {our_end}."
            yield "stop-token", sentence, mine.stop.place, other.stop.place
        if mine.rest.text != other.rest.text:
            ours, theirs = trimmed(mine.rest, other.rest)
            if ours.text:
                code = "text"
                sentence = f"the text differs: {self._contrast(ours, theirs)}"
            elif ours.start == len(self.ours):
                code = "extra-text"
                sentence = f"{them} goes on after the end of {us}, with {_name(theirs.text)}."
            else:
                code = "white-space" if theirs.text.isspace() else "extra-text"
                sentence = f"{them} has {_name(theirs.text)} where a message should start."
            yield code, sentence, ours.place, theirs.place

    def _header(self, mine: MessageText, other: MessageText) -> tuple[str, str]:
        us = self._us
        them = self._them
        ours = mine.header.text
        theirs = other.header.text
        contrast = f"{them} has {_quoted(theirs)} where {us} has {_quoted(ours)}."
        if "".join(ours.split()) == "".join(theirs.split()):
            return "white-space", f"only white space differs in this header: {contrast}"
        if mine.author != other.author:
            sentence = f'{them} has a message by "{other.author}" here, {us} by "{mine.author}".'
            return "author", sentence
        if sorted(_HEADER_FIELD.findall(ours)) == sorted(_HEADER_FIELD.findall(theirs)):
            return (
                "header-order",
                f"{them} writes the recipient and the channel in the other order.",
            )
        return "header", f"the headers differ: {contrast}"

    def _lines(self, mine: MessageText, their_body: Excerpt) -> Iterator[_Found]:
        # Lines alternate with their ends, so that a wrong kind of end does not hide a line.
        ours = mine.body.pieces(_LINE_END.split(mine.body.text))
        theirs = their_body.pieces(_LINE_END.split(their_body.text))
        our_keys, their_keys = (
            [(line.text, line is lines[-1]) for line in lines[::2]] for lines in (ours, theirs)
        )
        for is_same, left, right in align(our_keys, their_keys):
            if len(left) != len(right):
                yield from self._words(
                    mine,
                    joined(ours, 2 * left.start, 2 * left.stop),
                    joined(theirs, 2 * right.start, 2 * right.stop),
                )
                continue
            for a, b in zip(left, right, strict=True):
                if not is_same:
                    yield from self._words(mine, ours[2 * a], theirs[2 * b])
                our_end, their_end = (
                    joined(*at, at[1] + 1) for at in ((ours, 2 * a + 1), (theirs, 2 * b + 1))
                )
                if our_end.text != their_end.text:
                    yield self._change(mine, our_end, their_end)

    def _words(self, mine: MessageText, our_text: Excerpt, their_text: Excerpt) -> Iterator[_Found]:
        ours = our_text.pieces(_WORD.findall(our_text.text))
        theirs = their_text.pieces(_WORD.findall(their_text.text))
        changes: list[tuple[int, int, int, int]] = []
        for is_same, left, right in align([w.text for w in ours], [w.text for w in theirs]):
            if not is_same:
                a0, a1 = (start_of(ours, at, our_text.start) for at in (left.start, left.stop))
                b0, b1 = (
                    start_of(theirs, at, their_text.start) for at in (right.start, right.stop)
                )
                if changes and a0 - changes[-1][1] < _NEAR:
                    a0, _, b0, _ = changes.pop()
                changes.append((a0, a1, b0, b1))
        for a0, a1, b0, b1 in changes:
            yield self._change(mine, Excerpt(self.ours[a0:a1], a0), Excerpt(self.theirs[b0:b1], b0))

    def _change(self, mine: MessageText, ours: Excerpt, theirs: Excerpt) -> _Found:
        us = self._us
        them = self._them
        if ours.text in _LINE_ENDS and theirs.text in _LINE_ENDS:
            their_end = _LINE_ENDS[theirs.text]
            our_end = _LINE_ENDS[ours.text]
            sentence = f"{them} has {their_end} where {us} has {our_end}."
            return (
                "white-space" if (ours.text + theirs.text).isspace() else "escaped-line-break",
                sentence,
                ours.place,
                theirs.place,
            )
        contrast = self._contrast(ours, theirs)
        words = ours, theirs
        ours, theirs = trimmed(ours, theirs)
        is_setting = mine.author in (Role.SYSTEM, Role.DEVELOPER)
        if "".join(ours.text.split()) == "".join(theirs.text.split()):
            contrast = self._contrast(ours, theirs)
            code = "white-space"
            sentence = f"only white space differs here: {contrast}"
        elif len({unicodedata.normalize("NFKC", side.text) for side in words}) == 1 or _unseen(
            ours.text + theirs.text
        ):
            contrast = (
                f"{them} has {_code_points(theirs.text)} where {us} has {_code_points(ours.text)}."
            )
            code = "unicode"
            sentence = f"the text looks the same but is not: {contrast}"
        elif is_setting and DATE_LABEL in _line_to(self.ours, words[0]) + _line_to(
            self.theirs, words[1]
        ):
            code = "date"
            sentence = f"the current date differs; templates often add today's: {contrast}"
        elif is_setting and self.ours.find(TOOLS_HEADING, mine.body.start, ours.start) >= 0:
            code = "tools"
            sentence = f"the tools, or what follows them, are written differently: {contrast}"
        else:
            code = "text"
            sentence = f"the text of the {mine.author} message differs: {contrast}"
        return code, sentence, ours.place, theirs.place

    def _contrast(self, ours: Excerpt, theirs: Excerpt) -> str:
        if not ours.text:
            return f"{self._them} adds {_name(theirs.text)}."
        if not theirs.text:
            return f"{self._them} lacks {_name(ours.text)}."
        return f"{self._them} has {_name(theirs.text)} where {self._us} has {_name(ours.text)}."

    def _same_text(self, our_text: Excerpt, their_text: Excerpt) -> Iterator[_Found]:
        """Where text that is the same was cut into other tokens."""
        if self._tokens is None:
            return
        us = self._us
        them = self._them
        ours = self._tokens[0].within(our_text)
        theirs = self._tokens[1].within(their_text)
        for is_same, left, right in align(ours, theirs):
            if is_same:
                continue
            mine = [ours[at] for at in left]
            other = [theirs[at] for at in right]
            spans = [span for _, *span in mine + other]
            start = min(span[0] for span in spans)
            end = max(span[1] for span in spans)
            our_ids = [token for token, *_ in mine]
            their_ids = [token for token, *_ in other]
            if lost := [token for token in our_ids if token >= FIRST_SPECIAL]:
                code = _TOKENS[0]
                sentence = f"{them} has {SPELLINGS[lost[0]]} as plain text."
            elif made := [token for token in their_ids if token >= FIRST_SPECIAL]:
                code = _TOKENS[1]
                sentence = f"{them} has a real {SPELLINGS[made[0]]} for a message's own text."
            else:
                code = _TOKENS[2]
                sentence = (
                    f"the text is the same, but {them} has the tokens {_few(their_ids)} where {us} "
                    f"has {_few(our_ids)}. Harmony tokenises each part of a header, and each "
                    "content item, on its own."
                )
            yield code, sentence, our_text.part(start, end).place, their_text.part(start, end).place


def _line_to(whole: str, text: Excerpt) -> str:
    """The text, with as much before it as could be the start of a date's line."""
    before = whole[max(0, text.start - 2 * len(DATE_LABEL)) : text.start]
    return before.rpartition("\n")[2] + text.text


def _unseen(text: str) -> bool:
    return all(unicodedata.category(character) == "Cf" for character in text)


def _code_points(text: str) -> str:
    return " ".join(f"U+{ord(character):04X}" for character in text[:8]) or "nothing"


def _few(tokens: list[int]) -> str:
    shown = " ".join(map(str, tokens[:8])) or "none"
    return f"{shown} …" if len(tokens) > 8 else shown


def _name(text: str) -> str:
    """Words for what cannot be seen, and other text in quotes."""
    if text and len(text) < 4 and not text.isascii() and (text.isspace() or _unseen(text)):
        return _code_points(text)
    return {**_LINE_ENDS, " ": "a space", "\t": "a tab"}.get(text) or _excerpt(text)


def _excerpt(text: str) -> str:
    return _quoted(text, _EXCERPT)


def _quoted(text: str, length: int = 4 * _EXCERPT) -> str:
    if len(text) > length:
        text = text[:length] + "…"
    return json.dumps(text, ensure_ascii=False)
