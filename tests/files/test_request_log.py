"""The worker's log. A real worker wrote the sample, of version 1, for `logged_traffic`."""

import json

import pytest

from harmony import InputError
from harmony.files import Log, RowEncoder, holds_output, read_outputs, read_rows
from harmony.files.filters import RowFilter
from harmony.files.traffic import find_prefix_break, logged_request
from tests.support import ROOT

SAMPLE = (ROOT / "tests/cases/request-log-1.jsonl").read_bytes()
LINES = [json.loads(line) for line in SAMPLE.splitlines()]
THOUGHT = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
FINAL = "<|channel|>final<|message|>"
COUNT = '<|channel|>commentary to=functions.count <|constrain|>json<|message|>{"shelf":2}<|call|>'
ANSWER = f"{THOUGHT}{FINAL}Three jars.<|return|>"
TAUGHT = {
    **dict.fromkeys([1, 2, 6, 7], THOUGHT + COUNT),
    **dict.fromkeys([3, 4], ANSWER),
    5: f"{FINAL}You are welcome.<|return|>",
    **dict.fromkeys([11, 13], f"{FINAL}Hello. Bye.<|return|>"),
}


def taught_by_line(encoding, lines):
    taught = {}
    for number, line in enumerate(lines, 1):
        try:
            (example,), _ = RowEncoder(encoding).encode_reading(row_of(line).read(), line)
        except InputError:
            continue
        prompt = line["prompt_token_ids"]
        assert example["input_ids"][: len(prompt)] == prompt
        assert example["labels"] == [-100] * len(prompt) + example["input_ids"][len(prompt) :]
        taught[number] = encoding.decode(example["labels"][len(prompt) :])
    return taught


def row_of(line):
    return read_rows(json.dumps(line))[0]


def test_each_whole_turn_is_taught_once_as_the_client_got_it(encoding):
    assert taught_by_line(encoding, LINES) == TAUGHT


def test_the_ids_that_the_model_chose_are_taught_although_others_spell_the_same(encoding):
    line = json.loads(json.dumps(LINES[4]))
    sampled = line["turns"][0]["tries"][0]["token_ids"]
    sampled[3:-1] = [token for letter in "You are welcome." for token in encoding.encode(letter)]
    assert RowEncoder(encoding)(line)["input_ids"] == line["prompt_token_ids"] + sampled


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"status": 499}, "The client left"),
        ({"weight": 0}, "not to be taught"),
        ({"request": {"continue_final_message": True}}, "wrote the start"),
        ({"harmony_log": 2}, "reads version 1"),
        ({"prompt_token_ids": ["x"]}, "token ids"),
    ],
)
def test_a_line_that_is_no_example_says_why(encoding, change, reason):
    with pytest.raises(InputError, match=reason):
        RowEncoder(encoding)(LINES[2] | change)


def test_a_model_that_was_not_given_harmony_is_read_from_the_request(encoding):
    line = LINES[3] | {"prompt_token_ids": [], "settings": {"date": "2025-08-05"}}
    example = RowEncoder(encoding)(line)
    assert encoding.decode([token for token in example["labels"] if token >= 0]) == ANSWER
    assert "Current date: 2025-08-05" in encoding.decode(example["input_ids"])


def test_a_line_holds_what_the_model_saw_and_the_tools_as_they_were_declared():
    messages = row_of(LINES[2]).read().conversation.messages
    assert "Hm." not in json.dumps(LINES[2]["request"])
    assert [message.text for message in messages[2:4]] == ["How many jars?", "Hm."]
    (tool,) = messages[1].content[0].tools["functions"].tools
    assert tool.parameters == LINES[2]["request"]["tools"][0]["function"]["parameters"]


def test_the_table_filters_by_repairs_faults_fields_and_runs(encoding):
    filters = {
        "repairs > 0": [5, 6],
        '"reply-cut-short" in faults': [7, 8],
        "status == 400": [9, 13],
        f'run == "{LINES[0]["id"]}"': [0, 2, 4],
        "step == 2 and problems == 0": [2, 3],
    }
    with Log(encoding, SAMPLE) as log:
        for where, numbers in filters.items():
            assert log.select(where=where) == numbers
            streamed = RowFilter(where).matching(encoding, read_rows(SAMPLE))
            assert [row.line - 1 for row in streamed] == numbers
    with pytest.raises(InputError, match='Did you mean "status"'):
        list(RowFilter("statsu != 400").matching(encoding, read_rows(SAMPLE)))


def test_a_request_that_is_sent_again_after_a_failure_stays_in_its_run(encoding):
    failed = LINES[0] | {"id": "failed", "status": 503, "turns": [], "response": None}
    data = "\n".join(map(json.dumps, [failed, LINES[0], LINES[2], LINES[0]])).encode()
    with Log(encoding, data) as log:
        steps = [tuple(log.run_step(number)) for number in range(4)]
    again = (LINES[0]["id"], 1, None)
    assert steps == [("failed", 1, None), ("failed", 2, 0), ("failed", 3, 1), again]


def test_a_prompt_that_stops_sharing_its_start_is_found(encoding):
    requests = [logged_request(row) for row in read_rows(SAMPLE)]
    assert find_prefix_break(requests[0], requests[2]) is None

    changed = find_prefix_break(requests[1], requests[3])
    assert encoding.decode(changed.prompt[: changed.shared]).endswith("It is 9:")
    read_again = changed.prompt[changed.shared :][: changed.read_again]
    assert encoding.decode(read_again).endswith("<|call|>")
    assert not changed.is_old_reasoning
    assert find_prefix_break(requests[2], requests[4]).is_old_reasoning


def test_every_try_is_an_output_with_its_request(encoding):
    outputs = [output for output in read_outputs(SAMPLE) if output.label.startswith("line 7,")]
    tries = [attempt["token_ids"] for attempt in LINES[6]["turns"][0]["tries"]]
    assert [output.value for output in outputs] == tries
    assert outputs[1].label.endswith("try 2")
    assert outputs[1].request[-1].text == "Retry."
    assert not holds_output(SAMPLE)


@pytest.mark.parametrize("place", [0, 1, 5])
def test_a_line_cut_by_a_crash_costs_only_itself(encoding, place):
    lines = SAMPLE.splitlines()[:6]
    for length in [*range(1, 40), *range(40, len(lines[place]), 331)]:
        cut = [*lines[:place], lines[place][:length], *lines[place + 1 :]]
        rows = read_rows(b"\n".join(cut))
        assert [row.line for row in rows] == [1, 2, 3, 4, 5, 6]
        assert all(row.value() == LINES[row.line - 1] for row in rows if row.line != place + 1)
    errors = [output.error.line for output in read_outputs(b"\n".join(cut)) if output.error]
    assert errors == [place + 1]
