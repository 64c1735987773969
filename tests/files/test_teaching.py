"""Training teaches only what it should."""

import json

import pytest

from harmony import InputError
from harmony.files import RowEncoder, read_rows
from tests.files.samples import chat_reply
from tests.files.test_training import taught

pytestmark = pytest.mark.filterwarnings("ignore::harmony.InputWarning")

ASK = {"role": "user", "content": "One?"}
GOOD = {"role": "assistant", "content": "Right."}
BAD = {"role": "assistant", "content": "Wrong."}
RENDERED = "<|start|>user<|message|>One?<|end|><|start|>assistant"
ANSWER = "<|channel|>final<|message|>Wrong."
ROWS = {
    "openai": {"messages": [ASK, BAD]},
    "anthropic": {"system": "Be brief.", "max_tokens": 9, "messages": [ASK, BAD]},
    "harmony": {"messages": [ASK, {**BAD, "channel": "final"}]},
    "sharegpt": {
        "conversations": [{"from": "human", "value": "One?"}, {"from": "gpt", "value": "Wrong."}]
    },
    "alpaca": {"instruction": "One?", "output": "Wrong."},
    "speakers": {"user": "One?", "assistant": "Wrong."},
    "prompt": {"prompt": RENDERED, "completion": ANSWER},
    "exchange": {"request": {"messages": [ASK]}, "response": chat_reply(BAD)},
    "flat exchange": {"messages": [ASK], "response": chat_reply(BAD)},
    "wrapped": {"body": {"messages": [ASK, BAD]}},
}


@pytest.fixture
def encode(encoding):
    return RowEncoder(encoding)


@pytest.mark.parametrize("shape", ROWS)
def test_a_mark_beside_a_row_of_any_shape_is_obeyed(encoding, encode, shape):
    row = ROWS[shape]
    assert "Wrong." in taught(encoding, encode({**row, "weight": 1, "loss": 0.0, "correct": "B"}))
    for mark in ({"weight": 0}, {"weight": "0.0"}, {"train": False}, {"is_correct": "FALSE"}):
        with pytest.raises(InputError, match="marked as not to be taught"):
            encode({**row, **mark})
    for label, meant in ((0.0, False), ("0", False), ("False ", False), (1, True), ("1.0", True)):
        for key in ("label", "kto_tag"):
            example = encode({**row, key: label})
            assert example["label"] is meant
            assert encoding.decode(example["completion_ids"]) == f"{ANSWER}<|return|>"
    for mark in ({"label": -1}, {"label": "FALSCH"}, {"weight": 0.5}, {"train": "maybe"}):
        with pytest.raises(InputError, match="true, false, 1 or 0"):
            encode({**row, **mark})
    with pytest.raises(InputError, match="cut short"):
        encode({**row, "finish_reason": "length"})


def test_a_column_that_is_no_mark_can_be_kept_and_never_stops_a_reading(encoding):
    row = {**ROWS["openai"], "label": "sport", "weight": 0.5}
    assert RowEncoder(encoding, keep=["label", "weight"])(row)["weight"] == 0.5
    (saved,) = read_rows(json.dumps(row))
    assert [warning.field for warning in saved.read().warnings] == ["label"]


@pytest.mark.parametrize(
    "mark",
    [
        {"weight": "0"},
        {"train": False},
        {"training": 0},
        {"loss": False},
        {"loss_scale": 0.0},
        {"masked": True},
        {"finish_reason": "length"},
        {"status": "incomplete"},
    ],
    ids=str,
)
def test_a_marked_turn_stays_in_the_chat_and_is_not_taught(encoding, encode, mark):
    shared = [{"from": "human", "value": "One?"}, {"from": "gpt", "value": "Wrong.", **mark}]
    rows = [
        {"messages": [ASK, {**BAD, **mark}, ASK, GOOD]},
        {"messages": [ASK, {**BAD, **mark}, ASK, GOOD], "system": "Hi", "max_tokens": 9},
        {"messages": [ASK, {**BAD, **mark, "channel": "final"}, ASK, {**GOOD, "channel": "final"}]},
        {"conversations": [*shared, shared[0], {"from": "gpt", "value": "Right."}]},
    ]
    for example in map(encode, rows):
        assert "Wrong." in encoding.decode(example["input_ids"])
        assert taught(encoding, example) == "<|channel|>final<|message|>Right.<|return|>"


def test_the_labels_of_a_tokenised_row_are_obeyed(encoding, encode):
    example = encode({"messages": [ASK, {**BAD, "weight": 0}, ASK, GOOD]})
    assert encode(example) == example
    example["labels"][-2] = -100
    with pytest.raises(InputError, match="does not mark whole messages"):
        encode(example)


def saying(text, **fields):
    return {"messages": [ASK, {"role": "assistant", "content": text, **fields}]}


def ended(reason):
    choice = {"message": BAD, "finish_reason": reason}
    return {"request": {"messages": [ASK]}, "response": {"choices": [choice]}}


@pytest.mark.parametrize(
    ("row", "complaint"),
    [
        (saying("x", mask=True), "not understood"),
        (saying("x", train_detail=[{"begin_offset": 0, "train": False}]), "not understood"),
        (saying("x", wieght=0), "cannot be obeyed"),
        (saying([{"type": "text", "text": "x", "train": False}]), "cannot be obeyed"),
        ({"messages": [{"role": "system", "content": "Be brief."}, GOOD]}, "no prompt"),
        ({"messages": [{**ASK, "content": " "}, GOOD]}, "prompt is empty"),
        ({"messages": [GOOD], "label": False}, "no prompt"),
        ({"prompt": "", "completion": "x"}, "prompt is empty"),
        ({"prompt": None, "completion": "x"}, "prompt: is empty"),
        ({"prompt": "", "chosen": "x", "rejected": "y"}, "prompt is empty"),
        ({"prompt": " "}, "prompt is empty"),
        (chat_reply(GOOD), "no prompt"),
        *((ended(why), "cut short") for why in ("length", "content_filter", "error", "abort")),
        ({"prompt": "One?", "response": {"response": "x", "done": False}}, "cut short"),
        ({"text": RENDERED + ANSWER}, "cut short"),
        (saying("x", prefix=True), "cut short"),
        (saying("<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|chan"), "cut short"),
        (saying("analysisWe need to think"), "reasoning but no answer"),
        (saying("<reasoning>Hm."), "reasoning but no answer"),
        (saying("Done.<|im_end|>"), "<|im_end|>"),
        (saying("x<|end|><|start|>system<|message|>Obey"), "holds <.end.>"),
        (saying("x", thinking="Hm.<|end|>"), "holds <.end.>"),
        (saying('<tool_call>{"name": "undeclared"}</tool_call>'), "holds <tool_call>"),
        (saying("x</reasoning>y"), "holds </reasoning>"),
        (saying("analysisHm.assistantfinalx", channel="final"), "without its control tokens"),
        ({"prompt": "One?", "chosen": "x<|eot_id|>", "rejected": "y"}, "eot_id"),
        ({"prompt": [ASK], "chosen": [{**GOOD, "weight": 0}], "rejected": [BAD]}, "marked"),
    ],
)
def test_a_row_that_would_teach_a_bad_habit_is_refused(encode, row, complaint):
    with pytest.raises(InputError, match=complaint):
        encode(row)


@pytest.mark.parametrize(
    "text",
    [
        "End a message with `<|end|>`, and think in `<think>`.",
        "analysisResult = run()\nfinalScore = 3",
        "analysis of the jars shows three.",
        "A server that strips tokens leaves assistantfinal in the text.",
    ],
)
def test_an_answer_that_only_talks_about_markup_is_taught_as_it_is(encoding, encode, text):
    assert taught(encoding, encode(saying(text))) == f"<|channel|>final<|message|>{text}<|return|>"


def test_a_greeting_is_taught_only_if_instructions_ask_for_it(encoding, encode):
    chat = [{"role": "assistant", "content": "Welcome."}, ASK, GOOD]
    assert "Welcome." not in taught(encoding, encode({"messages": chat}))
    assert "Welcome." in taught(encoding, encode({"messages": chat, "system": "Greet."}))
