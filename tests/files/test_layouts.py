"""The fast path gives just what the usual one gives, for rows of one layout."""

import json
import random

import pytest

from harmony.dataset.batches import BatchEncoder
from harmony.files import Row, RowEncoder, measure_row, summarise
from harmony.files.figures import RowMeasurer
from harmony.files.layouts import Layouts
from harmony.render.options import DIALECTS
from tests.support import EFFORT, SEED, SHELF

ORDINARY = ["Three jars.", "a < b", '"Köln"\n', " 3 ", '{"shelf":2}', "[1, 2]", "\ud83d", "7" * 900]
TELLING = [
    *("", " \n", None, 3, "<|end|>", "<think>Hm.</think>Yes", "Use <thinking>", "[TOOL_CALLS]"),
    *("analysisHm.assistantfinalYes", "<function=a>", "Reasoning: high", [{"text": "Part."}]),
]
ARGUMENTS = ['{"shelf":1}', '{ "shelf": 20 }', {"shelf": 3}, {"shelf": "é"}, "{", "", "[]", {}]
TOOLS = [{"name": "count", "parameters": SHELF}, {"type": "python"}]
EXTRAS = [
    *[{}] * 6,
    *({"weight": 0}, {"name": "Ann"}, {"channel": "analysis"}, {"finish_reason": "length"}),
    *({"refusal": "No."}, {"recipient": "python"}, {"note": "Three jars."}),
]
COLUMNS = [
    *[{}] * 5,
    *({"label": False}, {"prompt": "Three jars."}, {"reasoning_effort": "low"}),
    {"response_format": {"type": "json_object"}},
]


def random_row(structure, chance):
    """Rows of one `structure`, which is a seed, differ in what `chance` picks."""
    shape = random.Random(structure)

    def text():
        return chance.choice(TELLING if chance.random() < 0.04 else ORDINARY)

    def reply(**fields):
        thoughts = shape.sample(["thinking", "reasoning", "reasoning_content"], shape.randrange(3))
        fields |= {key: text() for key in thoughts[: 1 + structure % 2]}
        return {"role": "assistant", **fields, **shape.choice(EXTRAS)}

    messages = [{"role": "system", "content": "Be brief."}] * shape.randrange(2)
    for _ in range(shape.randint(1, 2)):
        messages.append({"role": "user", "content": text()})
        ids = [f"{chance.random()}" for _ in range(shape.choice([0, 0, 1, 1, 2]))]
        if ids:
            name = shape.choice(["count", "count", "python", "other"])
            functions = ({"name": name, "arguments": chance.choice(ARGUMENTS)} for _ in ids)
            calls = [{"id": id, "function": f} for id, f in zip(ids, functions, strict=True)]
            messages.append(reply(tool_calls=calls, content=shape.choice([None, text()])))
            chance.shuffle(ids)
            messages += [{"role": "tool", "tool_call_id": id, "content": text()} for id in ids]
        messages.append(reply(content=text()))
    return {"id": text(), "messages": messages, "tools": TOOLS, **shape.choice(COLUMNS)}


@pytest.fixture(scope="module")
def rows():
    chance = random.Random(SEED)
    structures = [chance.getrandbits(32) for _ in range(30 * EFFORT)]
    texts = [json.dumps(random_row(each, chance)) for each in structures for _ in range(8)]
    texts += [texts[0].replace('"messages"', '"tools": [], "messages"')] * 3
    return [Row(text, line, "rows") for line, text in enumerate(texts, 1)]


@pytest.fixture
def planned(monkeypatch):
    """For each row that was looked up, whether it had a plan."""
    found = []
    find = Layouts.find

    def noting(self, row):
        found.append(find(self, row))
        return found[-1]

    monkeypatch.setattr(Layouts, "find", noting)
    return found


@pytest.mark.parametrize("dialect", DIALECTS)
def test_rows_are_measured_alike(encoding, rows, planned, dialect):
    encoding = encoding.with_options(dialect=dialect)
    measure = RowMeasurer(encoding, context_length=500)
    for row in rows:
        assert measure(row) == measure_row(encoding, row, context_length=500), row.text
    assert sum(map(bool, planned)) > len(rows) / 20


@pytest.mark.parametrize("per_turn", [False, True])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_rows_are_encoded_alike(encoding, rows, planned, dialect, per_turn):
    encoder = RowEncoder(encoding.with_options(dialect=dialect), per_turn, date="2025-08-05")
    remembering = BatchEncoder(encoder, 500, as_json=False)
    for row in rows:
        assert remembering([row]) == BatchEncoder(encoder, 500, as_json=False)([row]), row.text
    assert sum(map(bool, planned)) > len(rows) / 20


def test_the_summaries_of_batches_add_up_to_that_of_all(encoding, rows):
    summary = summarise(encoding, rows[:7])
    summary.extend(summarise(encoding, rows[7:]))
    assert json.dumps(summary.to_dict()) == json.dumps(summarise(encoding, rows).to_dict())
