"""A row of a log for reading: as its messages, its loss mask or its source."""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

from harmony.browser.page.cards import to_card
from harmony.browser.page.files import shown_metadata
from harmony.browser.page.session import Json
from harmony.browser.page.wording import in_page_words
from harmony.encoding import HarmonyEncoding
from harmony.errors import HarmonyError
from harmony.files import Row, RowEncoder
from harmony.files.log import value_of
from harmony.files.training import IGNORED_LABEL, Example

_REPLIES = {"chosen_ids": "Chosen", "rejected_ids": "Rejected", "completion_ids": "Completion"}


def show_row(encoding: HarmonyEncoding, row: Row, form: str) -> Json:
    """See `Shown` in web/src/page/logs/RowView.tsx."""
    shown: Json = {"metadata": shown_metadata(row)}
    if form == "source":
        return {**shown, "source": _source(row)}
    try:
        reading = row.read(dialect=encoding.dialect, schemas=encoding.schemas, keep_reasoning=True)
        if form == "mask":
            (example,), _ = RowEncoder(encoding).encode_reading(reading, None)
            return {**shown, "masks": list(_masks(encoding, example))}
    except HarmonyError as error:
        return {**shown, "failure": in_page_words(error), "source": _source(row)}
    return {**shown, "messages": list(map(to_card, reading.conversation.messages))}


def _source(row: Row) -> str:
    value = None if row.is_prompt else value_of(row)
    return row.text if value is None else json.dumps(value, indent=2, ensure_ascii=False)


def _masks(encoding: HarmonyEncoding, example: Example) -> Iterator[Json]:
    """Of each sequence that a trainer makes of what `harmony dataset` writes."""

    def mask(title: str, tokens: list[int], learnt: list[bool]) -> Json:
        runs = groupby(zip(tokens, learnt, strict=True), itemgetter(1))
        return {
            "title": title,
            "tokens": len(tokens),
            "learnt": sum(learnt),
            "runs": [(encoding.decode([token for token, _ in run]), on) for on, run in runs],
        }

    if "labels" in example:
        yield mask("", example["input_ids"], [n != IGNORED_LABEL for n in example["labels"]])
        return
    prompt = example["prompt_ids"]
    replies = {title: example[key] for key, title in _REPLIES.items() if key in example}
    for title, reply in (replies or {"A prompt alone": []}).items():
        yield mask(title, prompt + reply, [False] * len(prompt) + [True] * len(reply))
