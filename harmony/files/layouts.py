"""The fast path for a dataset: rows that differ only in their texts are read and rendered once.

A row's layout is the row with a stand-in for each ordinary text:

    {"messages": [{"role": "user", "content": <0>}, {"role": "assistant", "content": <1>}]}

When a layout comes a second time, that row of stand-ins goes the usual way, through every reader,
check and renderer. Its tokens show where each text belongs, so a later row needs only its own texts
tokenised. No rule is repeated here. A text that any rule might look into stays in the layout.
"""

import json
import marshal
import os
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from harmony.encoding import HarmonyEncoding
from harmony.errors import HarmonyError
from harmony.files.reading import Reading
from harmony.files.records import plain_value
from harmony.files.rows import Row
from harmony.files.teaching import may_hold_markup
from harmony.render import template
from harmony.render.prompt import prompt_of_ids
from harmony.wire.merging import REASONING_FIELDS
from harmony.wire.requests.answers import is_plain_answer
from harmony.wire.requests.known_fields import LABELS

Plan = TypeVar("Plan")

# No row can hold this by chance or by design.
_MARK = os.urandom(8).hex()
# What a dialect may do to a message's text before it is tokenised.
_REWRITES: tuple[Callable[[str], str], ...] = (str, template.call_text, template.result_text)
_PLANS_KEPT = 256
_LAYOUTS_NOTED = 20_000
_LARGEST_LAYOUT = 64 * 1024
_REASONING = frozenset(REASONING_FIELDS)
_compact_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class Slot(NamedTuple):
    """The tokens from `start` to `end` are those of the row's text `number`, after `rewrite`."""

    start: int
    end: int
    number: int
    rewrite: Callable[[str], str]


class NoPlan(HarmonyError):
    """The rows of a layout must each go the usual way."""


class Layouts(Generic[Plan]):
    """Keeps a plan for each layout. `make_plan` is given its row of stand-ins, and may raise."""

    def __init__(self, make_plan: Callable[[Row], Plan]) -> None:
        self._make_plan = make_plan
        self._plans: dict[bytes, Plan | None] = {}
        self._seen_once: set[int] = set()

    def find(self, row: Row) -> tuple[Plan, list[str]] | None:
        """The plan for a row, and its texts in the order of their numbers."""
        if row.is_prompt or row.container or row.fault or row.ambiguity:
            return None
        layout = plain_value(row.text)
        if type(layout) is not dict or type(layout.get("messages")) is not list:
            return None
        texts = _take_texts(layout)
        # This version of the format spells equal values alike, several times faster than JSON.
        key = marshal.dumps(layout, 2)
        if key not in self._plans and self._is_worth_a_plan(key):
            try:
                self._plans[key] = self._make_plan(Row(json.dumps(layout), row.line, row.name))
            except HarmonyError:
                self._plans[key] = None
        plan = self._plans.get(key)
        return None if plan is None else (plan, texts)

    def _is_worth_a_plan(self, key: bytes) -> bool:
        if hash(key) not in self._seen_once:
            if len(self._seen_once) >= _LAYOUTS_NOTED:
                self._seen_once.clear()
            self._seen_once.add(hash(key))
            return False
        if len(self._plans) >= _PLANS_KEPT:
            self._plans.clear()
            self._seen_once.clear()
        return len(key) <= _LARGEST_LAYOUT


def check_plain(reading: Reading) -> None:
    """Refuse a row of stand-ins whose reading could be another with other texts."""
    is_chat = reading.shape == "openai" and reading.label is None
    parts = (part for message in reading.conversation.messages for part in message.content)
    has_format = any(getattr(part, "response_formats", None) for part in parts)
    if not is_chat or has_format or reading.warnings:
        raise NoPlan


def number_of(text: str) -> int | None:
    """Which of the row's texts a stand-in is for. None for any other text."""
    number = text.removeprefix(f'{{"{_MARK}":').removesuffix("}")
    return int(number) if _MARK in text and number.isdecimal() else None


def find_slots(encoding: HarmonyEncoding, tokens: list[int]) -> list[Slot]:
    """Where the stand-ins are, in the tokens of a row of them. Each must be a whole body."""
    slots = []
    for span in prompt_of_ids(tokens, encoding.decode).spans:
        if _MARK not in encoding.decode(tokens[span.start : span.end]):
            continue
        end = span.end - 1
        body = encoding.decode(tokens[span.body_start : end])
        number = int("0" + "".join(filter(str.isdecimal, body.rpartition(":")[2][:20])))
        rewrite = next((way for way in _REWRITES if way(_stand_in(number)) == body), None)
        if rewrite is None:
            raise NoPlan
        slots.append(Slot(span.body_start, end, number, rewrite))
    return slots


def tokens_for(encoding: HarmonyEncoding, slot: Slot, texts: Sequence[str]) -> Sequence[int]:
    return encoding._codec.remembered[slot.rewrite(texts[slot.number])]


def _stand_in(number: int) -> str:
    """It is JSON, as arguments must be, and each of the rewrites changes it in its own way."""
    return f'{{"{_MARK}":{number}}}'


def _take_texts(row: dict[str, Any]) -> list[str]:
    """Turn a row into its layout, in place, and give the texts that were taken out of it."""
    for key in LABELS.intersection(row):
        if row[key] is not None:
            row[key] = ""
    texts: list[str] = []
    call_ids: dict[str, str] = {}

    def take(holder: dict[str, Any], key: str, is_ordinary: Callable[[str], bool]) -> None:
        text = holder.get(key)
        if type(text) is str and text and not text.isspace() and is_ordinary(text):
            holder[key] = _stand_in(len(texts))
            texts.append(text)

    def renumber(holder: dict[str, Any], key: str) -> None:
        if type(holder.get(key)) in (str, int) and holder[key] != "":
            holder[key] = call_ids.setdefault(str(holder[key]), f"{_MARK} {len(call_ids)}")

    for message in row["messages"]:
        role = message.get("role") if type(message) is dict else None
        if role == "user":
            take(message, "content", _spells_no_token)
        elif role == "tool":
            take(message, "content", _spells_no_token)
            renumber(message, "tool_call_id")
        elif role == "assistant" and "recipient" not in message:
            take(message, "content", _is_ordinary_answer)
            reasoning_keys = _REASONING.intersection(message)
            if len(reasoning_keys) == 1:  # Several would be compared with each other.
                take(message, min(reasoning_keys), _is_ordinary_prose)
            calls = message.get("tool_calls")
            for call in calls if type(calls) is list else ():
                if type(call) is dict and type(call.get("function")) is dict:
                    renumber(call, "id")
                    function = call["function"]
                    if type(function.get("arguments")) is dict:
                        function["arguments"] = _compact_json(function["arguments"])
                    take(function, "arguments", _spells_no_token)
    return texts


def _spells_no_token(text: str) -> bool:
    return "<|" not in text


def _is_ordinary_prose(text: str) -> bool:
    return _spells_no_token(text) and not may_hold_markup(text)


def _is_ordinary_answer(text: str) -> bool:
    return is_plain_answer(text) and _is_ordinary_prose(text)
