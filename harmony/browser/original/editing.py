"""Changes a row's JSON, a step at a time, until it reads as the edited conversation."""

from __future__ import annotations

import json
from itertools import islice, product
from typing import Any, NamedTuple

from harmony.browser.original.entries import Difference, differences, entries_of
from harmony.browser.original.proposals import proposals_for
from harmony.chat import Conversation, Message
from harmony.errors import HarmonyError
from harmony.files import Reading, Row
from harmony.lint.alignment import align, shared_start
from harmony.render.history import last_turn_start

# Each proposal costs a reading of the whole row.
_PROPOSALS_TRIED = 60


class Edited(NamedTuple):
    """The JSON, the conversation that it now holds, and the one that it should hold.

    Both have the reasoning of earlier turns, which the page's cards leave out.
    """

    value: Any
    reading: Reading
    wanted: Conversation


def apply_edits(text: str, edited: Conversation) -> Edited:
    """`edited` is a later state of what the row `text` was opened as."""
    row = Row(text, 1, "the original")
    value = row.value()
    whole = row.read(keep_reasoning=True)
    shown = row.read().conversation.messages
    wanted = _with_hidden_reasoning(edited.messages, shown, whole.conversation.messages)
    search = _Search(value, whole, wanted)
    while search.take_a_step():
        pass
    return Edited(search.value, search.reading, Conversation(messages=wanted))


def dump_like(value: Any, original: str) -> str:
    """One line of JSON, with the spaces and the escapes that `original` has."""
    before = Row(original, 1, "the original").value()
    for separators, is_ascii in product([(", ", ": "), (",", ":")], [False, True]):
        if json.dumps(before, separators=separators, ensure_ascii=is_ascii) == original.strip():
            return json.dumps(value, separators=separators, ensure_ascii=is_ascii)
    return json.dumps(value, ensure_ascii=False)


class _Search:
    def __init__(self, value: Any, reading: Reading, wanted: list[Message]) -> None:
        self.value = value
        self.reading = reading
        self._wanted = entries_of(wanted)
        self._wanted_rejected = entries_of(_rejected_after_edits(reading, wanted))
        self._differences = self._differences_of(reading)

    def take_a_step(self) -> bool:
        """Take the first proposal that comes closer. False if none does."""
        distance = _distance(self._differences)
        for difference in _in_working_order(self._differences):
            proposals = proposals_for(self.value, difference, self.reading.shape)
            for proposal in islice(proposals, _PROPOSALS_TRIED):
                reading = self._read(proposal)
                if reading is None:
                    continue
                found = self._differences_of(reading)
                if _distance(found) < distance and not _loses_more(found, self._differences):
                    self.value = proposal
                    self.reading = reading
                    self._differences = found
                    return True
        return False

    def _read(self, value: Any) -> Reading | None:
        """None for JSON that is no longer a row of the same shape."""
        try:
            reading = Row(json.dumps(value), 1, "the edited row").read(keep_reasoning=True)
        except HarmonyError:
            return None
        return reading if reading.shape == self.reading.shape else None

    def _differences_of(self, reading: Reading) -> list[Difference]:
        found = differences(entries_of(reading.conversation.messages), self._wanted)
        if reading.rejected is not None:
            found += differences(entries_of(reading.rejected.messages), self._wanted_rejected)
        return found


def _distance(found: list[Difference]) -> int:
    return sum(difference.cost for difference in found)


def _loses_more(found: list[Difference], before: list[Difference]) -> bool:
    return sum(d.old is None for d in found) > sum(d.old is None for d in before)


def _in_working_order(found: list[Difference]) -> list[Difference]:
    """Removals come last, and from the end: a result cannot stand without its call."""
    removals = [difference for difference in found if difference.new is None]
    return [difference for difference in found if difference.new] + removals[::-1]


def _with_hidden_reasoning(
    edited: list[Message], shown: list[Message], whole: list[Message]
) -> list[Message]:
    """Put each piece of reasoning that was not shown before the message that it led to."""
    hidden_before: dict[int, list[Message]] = {}
    index = 0
    for message in whole:
        if index < len(shown) and message == shown[index]:
            index += 1
        else:
            hidden_before.setdefault(index, []).append(message)
    if not hidden_before:
        return edited

    origins = _origins(edited, shown)
    merged: list[Message] = []
    for index, message in enumerate(edited):
        merged += hidden_before.pop(origins.get(index, -1), [])
        merged.append(message)
    return merged


def _origins(edited: list[Message], shown: list[Message]) -> dict[int, int]:
    """From the index of an edited message to that of the message that it was."""
    origins = {}
    for _, news, olds in align([m.to_json() for m in edited], [m.to_json() for m in shown]):
        new_headers = [_header(edited[index]) for index in news]
        old_headers = [_header(shown[index]) for index in olds]
        for are_alike, left, right in align(new_headers, old_headers):
            if are_alike:
                origins.update({news[a]: olds[b] for a, b in zip(left, right, strict=True)})
    return origins


def _header(message: Message) -> tuple[object, ...]:
    return message.author.role, message.channel, message.recipient is None


def _rejected_after_edits(reading: Reading, wanted: list[Message]) -> list[Message]:
    """The rejected side of a pair has the edited prompt, and its own answer."""
    if reading.rejected is None:
        return []
    chosen = reading.conversation.messages
    rejected = reading.rejected.messages
    prompt_length = min(shared_start(chosen, rejected), last_turn_start(chosen))
    if prompt_length == last_turn_start(chosen):
        prompt = wanted[: last_turn_start(wanted)]
    else:
        prompt = wanted[:prompt_length]
    return prompt + rejected[prompt_length:]
