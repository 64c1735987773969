"""A row of a log for reading: as its messages, its loss mask or its source."""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import groupby
from typing import TypedDict

from harmony.browser.page.cards import ClassifiedCard, to_card
from harmony.browser.page.failures import describe_error
from harmony.browser.page.files import ShownMetadata, shown_metadata
from harmony.encoding import HarmonyEncoding
from harmony.errors import HarmonyError
from harmony.files import Row, RowEncoder
from harmony.files.filters import value_of
from harmony.files.training import IGNORED_LABEL, Example

# The columns that `harmony dataset` writes after a shared prompt, with their titles.
_REPLY_COLUMNS = {
    "chosen_ids": "Chosen",
    "rejected_ids": "Rejected",
    "completion_ids": "Completion",
}


class LossMask(TypedDict):
    """One sequence that is trained on. `runs` is its text in stretches, each learnt or not."""

    title: str
    tokens: int
    learnt: int
    runs: list[tuple[str, bool]]


class _RowMetadata(TypedDict):
    metadata: ShownMetadata


class ShownRow(_RowMetadata, total=False):
    """It has the form that was asked for. A row that cannot be read has its source instead."""

    messages: list[ClassifiedCard]
    masks: list[LossMask]
    source: str
    failure: str


def show_row(encoding: HarmonyEncoding, row: Row, form: str) -> ShownRow:
    """`form` is "source" or "mask". Any other gives the messages."""
    shown: ShownRow = {"metadata": shown_metadata(row)}
    if form == "source":
        shown["source"] = _source_of(row)
        return shown
    try:
        reading = row.read(dialect=encoding.dialect, schemas=encoding.schemas, keep_reasoning=True)
        if form == "mask":
            (example,), _ = RowEncoder(encoding).encode_reading(reading, None)
            shown["masks"] = list(_masks_of(encoding, example))
        else:
            shown["messages"] = [to_card(message) for message in reading.conversation.messages]
    except HarmonyError as error:
        shown["failure"] = describe_error(error)
        shown["source"] = _source_of(row)
    return shown


def _source_of(row: Row) -> str:
    value = None if row.is_prompt else value_of(row)
    return row.text if value is None else json.dumps(value, indent=2, ensure_ascii=False)


def _masks_of(encoding: HarmonyEncoding, example: Example) -> Iterator[LossMask]:
    """The mask of each sequence that a trainer makes of what `harmony dataset` writes."""
    if "labels" in example:
        is_learnt = [label != IGNORED_LABEL for label in example["labels"]]
        yield _to_mask(encoding, "", example["input_ids"], is_learnt)
        return
    prompt = example["prompt_ids"]
    replies = {title: example[key] for key, title in _REPLY_COLUMNS.items() if key in example}
    if not replies:
        replies = {"A prompt alone": []}
    for title, reply in replies.items():
        is_learnt = [False] * len(prompt) + [True] * len(reply)
        yield _to_mask(encoding, title, prompt + reply, is_learnt)


def _to_mask(
    encoding: HarmonyEncoding, title: str, tokens: list[int], is_learnt: list[bool]
) -> LossMask:
    runs = []
    start = 0
    for learnt, flags in groupby(is_learnt):
        end = start + len(list(flags))
        runs.append((encoding.decode(tokens[start:end]), learnt))
        start = end
    return {"title": title, "tokens": len(tokens), "learnt": sum(is_learnt), "runs": runs}
