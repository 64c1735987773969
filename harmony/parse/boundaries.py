"""Finds where a header ends, or a message, when no control token says so.

<|channel|>finalThree jars.          header "<|channel|>final", body "Three jars."
analysisCount.assistantfinalThree.   the same, after a server stripped the control tokens
"""

import re
from functools import lru_cache
from typing import NamedTuple

from harmony.chat.content import CHANNELS
from harmony.parse.header import CHANNEL_MARK, CONSTRAIN_MARK, RECIPIENT_MARK, ROLES, Header
from harmony.parse.recipients import PREFIX

_CHANNEL = "|".join(CHANNELS)
_NAME = r"[A-Za-z0-9_./-]"

# Where the next message starts in output whose control tokens were stripped.
_NEXT_MESSAGES = tuple("assistant" + word for word in (*CHANNELS, " " + RECIPIENT_MARK))
_NEXT_MESSAGE = "|".join(_NEXT_MESSAGES)
# A tool's result starts with the tool's name, which is glued to the text before it.
_NAMESPACES = ("functions.", "browser.", "container.")
_LONGEST_NAME = 100
_LONGEST_OPENING = _LONGEST_NAME + len("functions.commentary to=assistant")
_NAMESPACED = rf"(?:functions|browser|container)\.[\w.-]{{1,{_LONGEST_NAME}}}"
_TO_ASSISTANT = " to=assistant"
_BEFORE_TO_ASSISTANT = ("", "analysis", "commentary")
_RESULT_ROUTE = f"(?:{'|'.join(_BEFORE_TO_ASSISTANT)}){_TO_ASSISTANT}"

# Patterns stay strings, as most programs never meet output that needs them compiled.
_AUTHOR = rf"\s*((?:assistant|user|system|developer)(?::{_NAME}+)?|{_NAME}+(?= to=|<\|))"
_UNANNOUNCED_AUTHOR = rf"\s*(assistant)(?=\s*(?:<\||to=|$)|{_CHANNEL})"
_RESULT_AUTHOR = rf"(?!assistant|analysis|commentary)({_NAME}+?)(?={_RESULT_ROUTE})"
_RESULT_RECIPIENT = r" (to=assistant)"
_MARKED_CHANNEL = rf"\s*(<\|channel\|>(?:\s*(?i:{_CHANNEL})|[^\s<]+(?=\s+to=))?)"
_MARKED_TYPE = rf"\s*(<\|constrain\|>(?:json|code|{_CHANNEL}|\w+(?=[\s{{\[]))?)"
_RECIPIENT = rf"\s*(to=(?:python(?![_.-])|{_NAME}*))"
_RECIPIENT_THEN_CHANNEL = rf"\s*(to={_NAME}+?)(?<![_.])(?=(?:analysis|commentary)(?![a-z_]))"
_GLUED_CHANNEL = f"({_CHANNEL})"
# "finally" and "final answer" are prose; "finalThree" is a channel and its text.
_LEADING_CHANNEL = (
    r"\s*(analysis(?=[^\s.,:;])|(?:commentary|final)(?=[^\sa-z.,:;!?-]| to=| json\s*[{[]))"
)
_TYPE_OF_CALL = r"\s*(json|code)(?:[=:](?=\s*{))?"
# What else the model writes between a function's name and its arguments: `JSON`, `arguments=`.
_BEFORE_ARGUMENTS = r" +([A-Za-z]{1,16}(?: [A-Za-z]{1,16})?) ?[=:]?\s*(?={)"
_TYPE_OF_ANSWER = r" (json)(?=\s*[{\[])"
_SENTENCE = r"\w[.!?]?\s+\w|\w[.!?]\s*\Z|[^\x00-\x7f]{4}"

# Text this long after a header's fields is a body, not junk that `<|message|>` will follow.
PROSE_LENGTH = 48
_STRIPPED_PROSE_LENGTH = 12


class Split(NamedTuple):
    fields: list[str]
    body: str
    is_stripped: bool
    is_result: bool = False

    @property
    def header(self) -> str:
        return " ".join(self.fields)

    @property
    def has_recipient(self) -> bool:
        return any(field.startswith(RECIPIENT_MARK) for field in self.fields)

    @property
    def has_channel(self) -> bool:
        return any(field.lower().endswith(CHANNELS) for field in self.fields)

    @property
    def has_type(self) -> bool:
        return self.fields[-1].endswith(("json", "code"))

    @property
    def is_surely_body(self) -> bool:
        """Whether more input cannot change where the header ends, so the body may be streamed."""
        if len(self.body) < (_STRIPPED_PROSE_LENGTH if self.is_stripped else PROSE_LENGTH):
            return False
        if self.has_recipient:
            is_past_header = self.is_result or self.has_type or len(self.body) >= PROSE_LENGTH
            return (self.is_stripped and is_past_header) or self.body.startswith(("{", "["))
        return self.has_channel and "<|" not in self.body and RECIPIENT_MARK not in self.body


def split_header(text: str, has_start: bool) -> Split:
    found = Split([], text, False)
    position = 0

    def take(pattern: str) -> bool:
        nonlocal position
        if match := re.compile(pattern).match(text, position):
            found.fields.append(match[1])
            position = match.end()
        return bool(match)

    if not has_start and "<|" not in text and _TO_ASSISTANT in text and take(_RESULT_AUTHOR):
        take(_GLUED_CHANNEL)
        take(_RESULT_RECIPIENT)
        if not found.has_channel:
            take(_GLUED_CHANNEL)
        take(_TYPE_OF_ANSWER)
        return Split(found.fields, text[position:], is_stripped=True, is_result=True)
    goes_on = re.search(_NEXT_MESSAGE, text)
    if take(_AUTHOR if has_start else _UNANNOUNCED_AUTHOR):
        take(_GLUED_CHANNEL)
    elif not has_start and not take(_LEADING_CHANNEL) and goes_on and not take(_GLUED_CHANNEL):
        is_bare_text = "<|" not in text and RECIPIENT_MARK not in text[:4]
        if is_bare_text:
            found.fields.append("analysis")
    for _ in range(8):
        if not found.has_channel and take(_RECIPIENT_THEN_CHANNEL):
            take(_GLUED_CHANNEL)
        elif not (take(_MARKED_CHANNEL) or take(_RECIPIENT) or take(_MARKED_TYPE)):
            break
    if not found.fields:
        return found
    calls_function = any(field.startswith("to=functions.") for field in found.fields)
    if not found.has_type and not (calls_function and take(_BEFORE_ARGUMENTS)):
        take(_TYPE_OF_CALL if found.has_recipient else _TYPE_OF_ANSWER)
    is_stripped = not has_start and "<|" not in text and (found.has_channel or found.has_recipient)
    body = text[position:]
    return Split(found.fields, body if is_stripped else re.sub(r"\A:?\s*", "", body), is_stripped)


def is_cut_header(found: Split, has_start: bool) -> bool:
    """At the end of the input: is what seems a body only the start of another field?"""
    rest = found.body.strip()
    if found.is_result or (found.is_stripped and len(rest) >= _STRIPPED_PROSE_LENGTH):
        return False
    if found.has_recipient:
        return not rest.startswith(("{", "[")) and not (found.has_type and rest)
    if not found.fields:
        return has_start and len(rest.split()) <= 1
    words = (*CHANNELS, *ROLES, RECIPIENT_MARK, "json", "code")
    return not (found.is_stripped and rest) and any(word.startswith(rest) for word in words)


def leading_prose(text: str, has_start: bool, follows_role: bool) -> tuple[Split, str] | None:
    """A message that lost its `<|message|>` and its end, and the next header, which it ran into."""
    found = split_header(text, has_start)
    markers = (CHANNEL_MARK,) if found.fields else (CHANNEL_MARK, CONSTRAIN_MARK, RECIPIENT_MARK)
    next_header = re.search(
        "(?:assistant)?(?:" + "|".join(map(re.escape, markers)) + ")", found.body
    )
    if found.has_recipient or (found.fields and not next_header):
        return None
    end = next_header.start() if next_header else len(found.body)
    prose = found.body[:end]
    # Close to a role or a channel, a stray word or two is junk in the header, not a message.
    if not (found.fields or follows_role):
        is_prose = bool(prose.strip())
    elif found.has_channel or not (found.fields or has_start):
        is_prose = bool(re.search(_SENTENCE, prose))
    else:
        is_prose = len(prose) >= PROSE_LENGTH
    return (found._replace(body=prose), found.body[end:]) if is_prose else None


class StrippedBody:
    """Watches a body in stripped output for the start of the next message."""

    def __init__(self, header: Header) -> None:
        self._tail = ""  # May yet turn out to be that start.
        tool = header.name or header.recipient or "python"
        self._next_message, self._unfinished = _openings(
            None if header.channel == "final" else tool
        )

    def split(self, text: str) -> tuple[str, str]:
        """The text that is surely this body's, and the next message if it starts here."""
        text = self._tail + text
        self._tail = ""
        if found := self._next_message.search(text):
            return text[: found.start()], text[found.start() :]
        if found := self._unfinished.search(text, max(0, len(text) - _LONGEST_OPENING)):
            text = text[: found.start()]
            self._tail = found[0]
        return text, ""

    def take_tail(self) -> str:
        tail = self._tail
        self._tail = ""
        return tail


@lru_cache(maxsize=64)
def _openings(tool: str | None) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Patterns for the start of the next message, whole and cut by the end of the text.

    A result may follow any body that has a `tool`, which is the name that it most likely bears.
    """
    whole = [_NEXT_MESSAGE]
    literals = list(_NEXT_MESSAGES)
    unfinished = []
    if tool is not None:
        names = (tool[:_LONGEST_NAME], tool.removeprefix(PREFIX)[:_LONGEST_NAME], "python")
        routes = [channel + _TO_ASSISTANT for channel in _BEFORE_TO_ASSISTANT]
        whole.append(f"(?:{'|'.join(map(re.escape, names))}|{_NAMESPACED}?){_RESULT_ROUTE}")
        literals += [*_NAMESPACES, *(name + route for name in names for route in routes)]
        unfinished.append(f"{_NAMESPACED}(?:{'|'.join(map(_any_start_of, routes))})?")
    unfinished += map(_any_start_of, literals)
    return re.compile("|".join(whole)), re.compile(rf"(?:{'|'.join(unfinished)})\Z")


def _any_start_of(literal: str) -> str:
    """A pattern that, before the end of the text, matches any start of `literal`."""
    first, *others = map(re.escape, literal)
    return first + "".join(rf"(?:{character}|\Z)" for character in others)
