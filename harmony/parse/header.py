"""Reads a header, the text between `<|start|>` and `<|message|>`.

    assistant to=functions.f<|channel|>commentary <|constrain|>json
    author    recipient     channel               content type

A header is a row of fields, each a word with an optional marker. `read_header` passes them through
a list of rules, each of which takes the fields that it understands. `STRICT_RULES` give them the
reference's meaning or raise its errors; those of `harmony.parse.repairs` mend them.
"""

import json
import re
from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from harmony.chat import Role
from harmony.errors import HarmonyError
from harmony.parse.recipients import DeclaredTools
from harmony.render.options import DIALECT_RULES
from harmony.tokens import CHANNEL, CONSTRAIN, SPELLINGS

CHANNEL_MARK = SPELLINGS[CHANNEL]
CONSTRAIN_MARK = SPELLINGS[CONSTRAIN]
RECIPIENT_MARK = "to="
ROLES = {role.value: role for role in Role}

# Unicode's White_Space, which Python's idea of white space exceeds.
_SPACES = (
    "\t\n\v\f\r \x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000"
)
_CHANNEL_FIELD = re.compile(f"{re.escape(CHANNEL_MARK)}([^<{_SPACES}]*)")
_SEPARATOR = re.compile(f"([ \t\n\f\r]+|{re.escape(CHANNEL_MARK)}|{re.escape(CONSTRAIN_MARK)})")


class Header(NamedTuple):
    role: Role
    name: str | None = None
    channel: str | None = None
    recipient: str | None = None
    content_type: str | None = None


class Field(NamedTuple):
    marker: str
    text: str
    is_glued: bool = False  # No space parts it from the field before.

    def __str__(self) -> str:
        return self.marker + self.text


class Context(NamedTuple):
    """All that a header's meaning depends on beside its text."""

    tools: DeclaredTools
    dialect: str
    given_role: Role | None  # The prompt wrote the first header's role.
    has_start: bool
    # In a whole prompt, an odd channel or content type is someone's choice, not the model's slip.
    in_transcript: bool
    after_reasoning: bool
    after_call: bool  # Or after a result: another result may follow.
    is_first: bool


class Repair(NamedTuple):
    code: str
    sentence: str
    culprit: str = ""  # The text at fault, if that is less than the whole header.


class UnsettledField(Enum):
    """What only the end of the message can settle; see `harmony.parse.body`."""

    AUTHOR = auto()
    CHANNEL = auto()
    RECIPIENT = auto()
    ANSWER_OR_CALL = auto()


class ParsedHeader(NamedTuple):
    header: Header
    repairs: tuple[Repair, ...]
    unsettled: UnsettledField | None = None
    possible_tool: str | None = None


class Draft:
    """A header while the rules work on it. `fields` are those that no rule has taken yet."""

    def __init__(self, text: str, context: Context) -> None:
        self.text = text
        self.context = context
        self.fields: list[Field] = []
        self.role = context.given_role or Role.ASSISTANT
        self.name: str | None = None
        self.channel: str | None = None
        self.recipient: str | None = None
        self.content_type: str | None = None
        self.unsettled: UnsettledField | None = None
        self.possible_tool: str | None = None
        self.repairs: list[Repair] = []

    @property
    def is_literal(self) -> bool:
        is_surely_another = self.role != Role.ASSISTANT and not self.unsettled
        return self.context.in_transcript or is_surely_another or self._is_result

    @property
    def _is_result(self) -> bool:
        return self.role == Role.TOOL and self.recipient == "assistant"

    def note(self, code: str, sentence: str, culprit: str = "") -> None:
        self.repairs.append(Repair(code, sentence, culprit))

    def take(self, wanted: Callable[[Field], object]) -> list[Field]:
        taken: list[Field] = []
        left: list[Field] = []
        for field in self.fields:
            (taken if wanted(field) else left).append(field)
        self.fields = left
        return taken


HeaderRules = Sequence[Callable[[Draft], None]]


def read_header(text: str, context: Context, rules: HeaderRules) -> ParsedHeader:
    draft = Draft(text, context)
    for rule in rules:
        rule(draft)
    header = Header(draft.role, draft.name, draft.channel, draft.recipient, draft.content_type)
    return ParsedHeader(header, tuple(draft.repairs), draft.unsettled, draft.possible_tool)


def split_fields(text: str) -> list[Field]:
    fields: list[Field] = []
    pieces = [" ", *_SEPARATOR.split(text)]
    after_field = False
    for separator, word in zip(pieces[::2], pieces[1::2], strict=True):
        if separator.startswith("<"):
            fields.append(Field(separator, word, after_field))
        elif word.startswith(RECIPIENT_MARK):
            fields.append(Field(RECIPIENT_MARK, word.removeprefix(RECIPIENT_MARK)))
        elif word:
            fields.append(Field("", word))
        after_field = bool(word) or separator.startswith("<")
    return fields


def _take_first_channel(draft: Draft) -> None:
    if found := _CHANNEL_FIELD.search(draft.text):
        if not found[1]:
            raise HarmonyError("channel marker present but no channel value found in header")
        draft.channel = found[1]
        takes_all = DIALECT_RULES[draft.context.dialect].parses_every_channel_mark
        draft.text = _CHANNEL_FIELD.sub("", draft.text, count=0 if takes_all else 1)


def _split_at_spaces(draft: Draft) -> None:
    """To the reference, a second channel marker is part of the word that it touches."""
    words: list[list[str]] = []
    for field in split_fields(draft.text.strip(_SPACES)):
        if not (field.marker == CHANNEL_MARK and field.is_glued):
            words.append([])
        words[-1].append(str(field))
    draft.fields = [Field("", "".join(word)) for word in words]


def _take_first_as_author(draft: Draft) -> None:
    fields = draft.fields
    if draft.context.given_role is None:
        if not fields:
            raise HarmonyError("message header did not contain a role")
        first = fields[0].text
        if first in ROLES:
            draft.role = ROLES[first]
            draft.name = first if first == Role.TOOL else None
        elif len(fields) == 1 and not first.startswith(RECIPIENT_MARK):
            raise HarmonyError(f"Unknown role: {first}")
        else:
            draft.role = Role.TOOL
            draft.name = fields.pop(0).text
    if fields and fields[0].text == draft.role.value:
        del fields[0]


def _take_last_as_recipient_and_type(draft: Draft) -> None:
    fields = draft.fields
    if len(fields) > 1 and not fields[-1].text.startswith(RECIPIENT_MARK):
        draft.content_type = fields.pop().text
    if fields:
        draft.recipient = fields.pop().text.removeprefix(RECIPIENT_MARK)


def _refuse_the_rest(draft: Draft) -> None:
    if draft.fields:
        left_over = json.dumps(" ".join(map(str, draft.fields)), ensure_ascii=False)
        raise HarmonyError(f"unexpected tokens remaining in message header: Some({left_over})")


STRICT_RULES = (
    _take_first_channel,
    _split_at_spaces,
    _take_first_as_author,
    _take_last_as_recipient_and_type,
    _refuse_the_rest,
)
