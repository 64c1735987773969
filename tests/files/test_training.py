import pickle
import warnings

import pytest

from harmony import InputError, InputWarning, from_openai
from harmony.files import RowEncoder
from tests.support import cases

pytestmark = pytest.mark.filterwarnings("error::harmony.InputWarning")

ROW = {
    "messages": [
        {"role": "user", "content": "One?"},
        {"role": "assistant", "thinking": "First.", "content": "1"},
        {"role": "user", "content": "Two?"},
        {
            "role": "assistant",
            "thinking": "Second.",
            "tool_calls": [{"name": "f", "arguments": {}}],
        },
        {"role": "tool", "content": "2"},
        {"role": "assistant", "content": "2"},
    ]
}
FIRST_TURN = (
    "<|channel|>analysis<|message|>First.<|end|>"
    "<|start|>assistant<|channel|>final<|message|>1<|return|>"
)
SECOND_TURN = (
    "<|channel|>analysis<|message|>Second.<|end|><|start|>assistant to=functions.f"
    "<|channel|>commentary <|constrain|>json<|message|>{}<|call|>"
    "<|channel|>final<|message|>2<|return|>"
)


def taught(encoding, example):
    pairs = zip(example["input_ids"], example["labels"], strict=True)
    assert all(label in (token, -100) for token, label in pairs)
    return encoding.decode([label for label in example["labels"] if label != -100])


def test_a_row_teaches_every_answer_and_the_last_turns_reasoning(encoding):
    example = pickle.loads(pickle.dumps(RowEncoder(encoding)))(ROW)
    assert taught(encoding, example) == "<|channel|>final<|message|>1<|end|>" + SECOND_TURN


def test_per_turn_teaches_each_turn_once_with_its_reasoning(encoding):
    first, second = RowEncoder(encoding, per_turn=True).examples(ROW)
    assert [taught(encoding, first), taught(encoding, second)] == [FIRST_TURN, SECOND_TURN]
    assert "First." not in encoding.decode(second["input_ids"])


def test_a_chat_with_nothing_to_learn_is_refused(encoding):
    with pytest.raises(InputError, match="no assistant message"):
        RowEncoder(encoding)({"messages": ROW["messages"][:1]})


@pytest.mark.parametrize("dialect", ["reference", "template"])
@pytest.mark.parametrize("case", cases("training"), ids=lambda case: case["id"])
def test_known_rows_teach_what_they_should(encoding, case, dialect):
    encoder = RowEncoder(encoding.with_options(dialect=dialect))
    if case.get("rejected"):
        with pytest.raises(InputError, match=r"nothing to learn|empty answer|no prompt|cut short"):
            encoder(case["row"])
        return
    warnings.filterwarnings("ignore", ".*failed to parse")
    example = encoder(case["row"])
    for column, text in case.get("columns", {}).items():
        tokens = {key: ids for key, ids in example.items() if key != "label"}
        assert [key for key, ids in tokens.items() if text in encoding.decode(ids)] == [column]
    if "taught" in case:
        assert all(text in taught(encoding, example) for text in case["taught"])
        assert not any(text in taught(encoding, example) for text in case["untaught"])


ASK, SAY = {"role": "user", "content": "One?"}, {"role": "assistant", "content": "1"}
WRONG = {"role": "assistant", "thinking": "Hm.", "content": "2"}
EARLIER = [ASK, {**SAY, "thinking": "Old."}]
ONE = "<|channel|>final<|message|>1<|return|>"
TWO = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant" + ONE.replace("1", "2")


@pytest.mark.parametrize(
    ("row", "history", "replies"),
    [
        (
            {"prompt": "One?", "chosen": "1", "rejected": "<think>Hm.</think>2"},
            [],
            {"chosen_ids": ONE, "rejected_ids": TWO},
        ),
        (
            {"chosen": [*EARLIER, ASK, SAY], "rejected": [*EARLIER, ASK, WRONG]},
            EARLIER,
            {"chosen_ids": ONE, "rejected_ids": TWO},
        ),
        (
            {
                "conversations": [{"from": "human", "value": "One?"}],
                "chosen": {"from": "gpt", "value": "1"},
                "rejected": WRONG,
            },
            [],
            {"chosen_ids": ONE, "rejected_ids": TWO},
        ),
        (
            {
                key: f"\n\nHuman: One?\n\nAssistant: {n}"
                for n, key in enumerate(("chosen", "rejected"), 1)
            },
            [],
            {"chosen_ids": ONE, "rejected_ids": ONE.replace("1", "2")},
        ),
        (
            {"prompt": [*EARLIER, ASK], "completion": [WRONG], "label": False},
            EARLIER,
            {"completion_ids": TWO, "label": False},
        ),
        ({"messages": [ASK, SAY], "label": True}, [], {"completion_ids": ONE, "label": True}),
        ({"prompt": [*EARLIER, ASK]}, EARLIER, {}),
        ({"prompt": "One?"}, [], {}),
    ],
)
def test_each_kind_of_row_gives_the_served_prompt_and_its_trainers_columns(
    encoding, row, history, replies
):
    example = RowEncoder(encoding)(row)
    assert example.pop("prompt_ids") == encoding.render_prompt(from_openai([*history, ASK])).tokens
    spelt = {key: ids if key == "label" else encoding.decode(ids) for key, ids in example.items()}
    assert spelt == replies


@pytest.mark.parametrize(
    ("row", "complaint"),
    [
        (
            {"messages": [ASK, {"role": "assistant", "content": " "}, ASK, SAY]},
            "turn 1 is an empty",
        ),
        ({"messages": [ASK, {"role": "assistant", "thinking": "Hm."}]}, "reasoning but no answer"),
        ({"messages": [ASK, {**SAY, "weight": 0.5}]}, r"messages\[1\].weight"),
        ({"prompt": "One?", "completion": None}, "nothing to learn"),
        ({"prompt": "One?", "chosen": "1", "rejected": "1"}, "are the same"),
        ({"prompt": "One?", "chosen": "1"}, "both"),
        ({"chosen": [ASK, SAY], "rejected": [{**ASK, "content": "Two?"}, SAY]}, "one prompt"),
        ({"chosen": "The sky is blue.", "rejected": "The sky is green."}, 'no "prompt"'),
    ],
)
def test_a_row_that_would_teach_the_wrong_thing_is_refused(encoding, row, complaint):
    with pytest.raises(InputError, match=complaint):
        RowEncoder(encoding)(row)


def test_per_turn_passes_over_turns_of_weight_zero(encoding):
    row = {"messages": [ASK, {**WRONG, "weight": 0}, ASK, SAY]}
    assert [taught(encoding, e) for e in RowEncoder(encoding, per_turn=True).examples(row)] == [ONE]


def test_a_column_is_kept_or_else_reported(encoding):
    row = {"prompt": [ASK], "solution": "1"}
    with pytest.warns(InputWarning, match="solution"):
        assert list(RowEncoder(encoding)(row)) == ["prompt_ids"]
    assert RowEncoder(encoding, keep=["solution"])(row)["solution"] == "1"
