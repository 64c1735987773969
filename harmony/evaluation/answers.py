"""A row's right answer, and the verdict of the check `correct` on a reply."""

import json
import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from string import ascii_uppercase
from typing import Any, NamedTuple

from harmony.calls import declared_tools
from harmony.chat import Conversation, Message
from harmony.errors import InputError, check_choice
from harmony.evaluation import extraction
from harmony.evaluation.checks import answer_of, arguments_of, calls_to, name_of
from harmony.nesting import Json

KINDS = ("number", "choice", "text", "call", "bfcl_call", "any_call", "no_call")

_SHOWN_LENGTH = 200
_IGNORED_BY_BFCL = re.compile(r"[ ,./\-_*^]")


class Verdict(NamedTuple):
    """`taken` is what was read from the reply. `fault` is None if that is right."""

    taken: str | None
    fault: str | None


@dataclass(frozen=True)
class Answer:
    """The `value` of a number, a choice's letter or a text is a string.

    That of a call is `{name: arguments}`. In a "bfcl_call", each argument is a list of the values
    that are accepted, where "" lets it be left out.

    If `is_shuffled`, the prompt lacks its `choices`: they get a new order for each repeat.
    """

    kind: str
    value: Any = None
    choices: Sequence[str] = ()
    is_shuffled: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "choices", tuple(self.choices))
        check_choice("an answer's kind", self.kind, KINDS)
        if not self._is_well_formed():
            raise InputError(f"{self.value!r:.80} is no right answer of the kind {self.kind}.")

    def __str__(self) -> str:
        if self.kind in ("call", "bfcl_call"):
            ((name, arguments),) = self.value.items()
            return f"{name}({json.dumps(arguments, ensure_ascii=False)})"
        return self.value or self.kind.replace("_", " ")

    @classmethod
    def of_text(cls, reference: str) -> "Answer | None":
        """The answer that a reference gives. It may be a worked solution that marks its result."""
        text = extraction.take_text(reference)
        if text is None:
            return None
        number = extraction.as_number(text)
        if number is not None:
            return cls("number", _spelt(number))
        return cls("choice" if re.fullmatch("[A-J]", text) else "text", text)

    def shuffled(self, seed: str) -> "Answer":
        order = list(range(len(self.choices)))
        random.Random(seed).shuffle(order)
        letter = ascii_uppercase[order.index(ascii_uppercase.index(self.value))]
        choices = [self.choices[index] for index in order]
        return replace(self, value=letter, choices=choices, is_shuffled=False)

    def judge(self, reply: Sequence[Message], conversation: Conversation) -> Verdict:
        taken: str | None
        if self.kind.endswith("call"):
            taken, is_right = self._judge_calls(calls_to("", reply), conversation)
        else:
            taken, is_right = self._judge_text(answer_of(reply))
        if taken is None:
            return Verdict(None, "the reply has no clear answer")
        taken = _shortened(taken)
        return Verdict(
            taken, None if is_right else f"it gives {taken}, not {_shortened(str(self))}"
        )

    def _judge_text(self, text: str) -> tuple[str | None, bool]:
        if self.kind == "number":
            number = extraction.take_number(text)
            if number is None:
                return None, False
            return _spelt(number), number == extraction.as_number(self.value)
        if self.kind == "choice":
            letter = extraction.take_letter(text, self.choices)
            return letter, letter == self.value
        wanted = extraction.comparable(self.value)
        taken = text if extraction.comparable(text) == wanted else extraction.take_text(text)
        return taken, taken is not None and extraction.comparable(taken) == wanted

    def _judge_calls(self, calls: list[Message], conversation: Conversation) -> tuple[str, bool]:
        taken = ", ".join(f"{name_of(call)}({call.text})" for call in calls) or "no call"
        if self.kind in ("any_call", "no_call"):
            return taken, bool(calls) == (self.kind == "any_call")
        ((name, wanted),) = self.value.items()
        if len(calls) != 1 or name_of(calls[0]) != name:
            return taken, False
        arguments = arguments_of(calls[0])
        if self.kind == "call":
            return taken, _is_same(arguments, wanted)
        tool = declared_tools(conversation.messages).get(calls[0].recipient or "")
        schema = tool.parameters if tool and tool.parameters else {}
        return taken, _is_accepted(arguments, wanted) and _is_as_declared(arguments, schema)

    def _is_well_formed(self) -> bool:
        value = self.value
        if self.kind in ("any_call", "no_call"):
            return value is None
        if self.kind in ("call", "bfcl_call"):
            return isinstance(value, Mapping) and len(value) == 1
        if not isinstance(value, str) or not value.strip():
            return False
        if self.kind == "choice":
            letters = list(ascii_uppercase[: len(self.choices) or 10])
            return value in letters and (bool(self.choices) or not self.is_shuffled)
        is_number = extraction.as_number(value) is not None
        return not self.is_shuffled and (is_number or self.kind == "text")


def _spelt(number: Fraction) -> str:
    """As a decimal if that is short and exact."""
    if number.denominator > 1 and abs(number) < 10**15:
        decimal = repr(float(number))
        if Fraction(decimal) == number:
            return decimal
    return str(number)


def _shortened(text: str) -> str:
    return text if len(text) <= _SHOWN_LENGTH else f"{text[:_SHOWN_LENGTH]}..."


def _is_same(given: Any, wanted: Any) -> bool:
    """Equal as JSON, where true is not 1."""
    if isinstance(given, dict) and isinstance(wanted, dict):
        return given.keys() == wanted.keys() and all(_is_same(given[k], wanted[k]) for k in given)
    if isinstance(given, list) and isinstance(wanted, list):
        return len(given) == len(wanted) and all(map(_is_same, given, wanted))
    return bool(given == wanted) and isinstance(given, bool) == isinstance(wanted, bool)


def _is_accepted(given: Any, accepted: Any) -> bool:
    """BFCL's rules. Each key of an object has a list of values, any of which will do."""
    if isinstance(given, dict) and isinstance(accepted, dict):
        for key in given.keys() | accepted.keys():
            values = accepted.get(key, [])
            if not isinstance(values, list):
                values = [values]
            if key not in given and "" in values:
                continue
            if key not in given or not any(_is_accepted(given[key], value) for value in values):
                return False
        return True
    if isinstance(given, list) and isinstance(accepted, list):
        return len(given) == len(accepted) and all(map(_is_accepted, given, accepted))
    if isinstance(given, str) and isinstance(accepted, str):
        return _bfcl_spelling(given) == _bfcl_spelling(accepted)
    return _is_same(given, accepted)


def _bfcl_spelling(text: str) -> str:
    return _IGNORED_BY_BFCL.sub("", text).lower().replace("'", '"')


def _is_as_declared(arguments: Json, schema: Json) -> bool:
    """An integer may stand for a float, but no float for an integer, nor "" for either."""
    properties = schema.get("properties") or {}
    for name, value in arguments.items():
        declared = properties.get(name)
        if not isinstance(declared, dict):
            return False
        if declared.get("type") == "integer" and isinstance(value, float):
            return False
        if value == "" and declared.get("type") in ("integer", "number", "boolean", "array"):
            return False
    return all(name in arguments for name in schema.get("required") or ())
