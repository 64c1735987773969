"""The check `correct`, on invented rows in the layouts of public benchmarks."""

import json

import pytest

import harmony
from harmony.evaluation import Answer, Check, read_suite
from harmony.files import read_rows
from tests.evaluation.test_evaluation import run
from tests.files.samples import lines
from tests.inference.scripted import FINAL, Scripted
from tests.support import assistant, call

GASES = ["Iron", "Neon", "Salt", "Gold"]


def taken(answer, text):
    reply = [assistant("The answer is 99, or D.", "analysis"), assistant(text, "final")]
    return answer.judge(reply, harmony.Conversation()).taken


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("1,234", "1234"),
        ("She makes $18.00.", "18"),
        (r"6 * 12 gives \boxed{72}", "72"),
        (r"So, after 2 steps: $\boxed{\$1{,}200 \text{ dollars}}$", "1200"),
        (r"3 sides: \boxed{042^\circ}", "42"),
        (r"\boxed{\dfrac{3}{4}}", "0.75"),
        ("4 - 7 = -3\n#### -3", "-3"),
        ("#### 1. Count\n16 eggs.\n\n**Answer:** −5 °C", "-5"),
        ("16 eggs, less 7.\n\n**Final answer**\n\n9 eggs", "9"),
        ("Of 16 she sells 9. The answer is 9 * 2 = 18. That took 2 steps.", "18"),
        ("Step 1: add.\nOn 7 days she makes **$126**.", "126"),
        ("3 + 4\n\n7", "7"),
        (r"First \boxed{3}. Final answer: \boxed{4}", "4"),
        ("1.5 million", "1500000"),
        ("It is 17 or 18.", None),
        ("The answer is 17 or 18.", None),
        (r"\boxed{3} or \boxed{4}", None),
        (r"\boxed{2\sqrt{2}}", None),
        (r"\boxed{3, 4}", None),
        ("The answer is not 5.", None),
        ("More than 5.", None),
        ("She has 16 eggs, eats 3, and sells 13", None),
        ("The answer is 10-12.", None),
        ("I cannot tell.", None),
        pytest.param("9" * 5000, None, id="endless"),
    ],
)
def test_a_number_is_taken_by_its_value_and_never_guessed(text, number):
    assert taken(Answer("number", "1"), text) == number


@pytest.mark.parametrize(
    ("text", "letter"),
    [
        ("B", "B"),
        ("(b)", "B"),
        ("**B.** Neon", "B"),
        ("neon", "B"),
        ("Option A is wrong. The answer is C.", "C"),
        ("A gas is wanted.\n\n**Answer:** (B) Neon, a noble gas", "B"),
        (r"\boxed{\text{D}}", "D"),
        ("The correct option is A because it is.", "A"),
        ("So option C is correct.", "C"),
        ("Answer: Neon", "B"),
        ("Cannot tell.", None),
        ("A noble gas, I think.", None),
        ("The answer is A gas.", None),
        ("Answer: A or B", None),
        ("Answer: A, C", None),
        ("Answer: (A) Neon", None),
        ("A) Iron\nB) Neon", None),
        ("Answer: B\nAnswer: C", None),
        ("Answer: E", None),
        ("The answer is not B.", None),
    ],
)
def test_a_choice_is_taken_by_its_letter_and_never_guessed(text, letter):
    assert taken(Answer("choice", "B", GASES), text) == letter


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (" new\nYORK. ", None),
        ("It is large.\nAnswer: **New York**", None),
        ("Not New York", "it gives Not New York, not New York"),
        ("", "the reply has no clear answer"),
    ],
)
def test_other_text_is_compared_without_case_and_spacing(text, fault):
    verdict = Answer.of_text("New York").judge([assistant(text, "final")], harmony.Conversation())
    assert verdict.fault == fault


@pytest.mark.parametrize(
    ("name", "text", "answer"),
    [
        (
            "t.jsonl",
            lines({"question": "Q?", "answer": "4*300=<<4*300=1200>>\n#### 1,200"}),
            "1200",
        ),
        ("t.jsonl", lines({"ID": "I-1", "Problem": "Q?", "Solution": "No.", "Answer": 0}), "0"),
        ("t.jsonl", lines({"id": 1, "problem": "Q?", "solution": "No.", "answer": "042"}), "42"),
        ("t.jsonl", lines({"question": "Q?", "answer": "42^\\circ"}), "42"),
        ("t.jsonl", lines({"question": "Q?", "choices": GASES, "answer": 0}), "A"),
        ("t.csv", 'Q?,input,output,None,"a\nb",C\nR?,1,2,3,4,A\n', "C"),
        ("t.csv", "Q?;a;b;c;d;B;\n \n;;;;;\n", "B"),
        ("t.csv", ",Question,A,B,C,D,Answer,Subject\n0,Q?,Iron,Neon,,Gold,D,gases\n", "D"),
        ("t.jsonl", lines({"input": "Q?", "target": "Oslo"}), "Oslo"),
        ("t.csv", "prompt,completion\nQ?,The answer is 7.\n", "7"),
    ],
)
def test_a_rows_own_answer_is_found_and_kept_out_of_the_prompt(name, text, answer):
    suite = read_suite(read_rows(text, name), [Check("correct")])
    (case, *_) = suite.cases
    assert (str(case.answer), suite.warnings) == (answer, [])
    question = case.conversation.messages[-1]
    assert (question.author.role, question.text[:2]) == ("user", "Q?")
    assert not any(word in question.text for word in ("1200", "No.", "42", "Oslo", "7"))
    if answer == "D":
        assert "(D) Gold" in question.text
    assert read_suite(read_rows(json.dumps(suite.to_dict()))).cases[0].answer == case.answer


def test_choices_are_shuffled_by_the_seed_for_each_repeat_and_alike_in_all_variants(encoding):
    table = "Pre-Revision Question,Question,Correct Answer,"
    table += "Incorrect Answer 1,Incorrect Answer 2,Incorrect Answer 3\n"
    table += 'Old?,"Which is\na gas?",Neon,Iron,Salt,Gold\nOld?,Which?,Neon,neon,Salt,Gold\n'
    suite = read_suite(read_rows(table, "gpqa.csv"))
    assert suite.left_out == {"its right choice is empty, or the same as another": 1}

    def knowing(prompt, _):
        return f"{FINAL}Answer: {prompt.partition(') Neon')[0][-1]}<|return|>"

    def letters(seed):
        variants = [{"name": name, "sampling": {"seed": seed}} for name in "ab"]
        file = suite.to_dict() | {"variants": variants, "runs": 20}
        own = read_suite(read_rows(json.dumps(file)))
        results = run(encoding, own, Scripted(encoding, knowing), concurrency=1)
        assert all(result.passed for result in results)
        return [result.taken for result in results]

    first = letters(1)
    assert (set(first), first[::2]) == (set("ABCD"), first[1::2])
    assert first == letters(1) != letters(2)


def bfcl_row(row_id):
    kinds = {"shelf": "integer", "unit": "string", "weight": "float", "filter": "dict"}
    properties = {name: {"type": kind} for name, kind in kinds.items()}
    parameters = {"type": "dict", "properties": properties, "required": ["shelf"]}
    function = {"name": "jars.count", "description": "Counts.", "parameters": parameters}
    return {"id": row_id, "question": [[{"role": "user", "content": "Q?"}]], "function": [function]}


ACCEPTED = {
    "shelf": [1],
    "unit": ["jam jars", ""],
    "weight": [2.0, ""],
    "filter": [{"lid": ["red", "blue"], "size": ["", [1, 2]]}, ""],
}
TRUTH = {"id": "simple_python_0", "ground_truth": [{"jars.count": ACCEPTED}]}


@pytest.mark.parametrize(
    ("calls", "passes"),
    [
        ([{"shelf": 1}], True),
        ([{"shelf": 1, "unit": "Jam-Jars", "weight": 2, "filter": {"lid": "RED"}}], True),
        ([{"shelf": 1, "filter": {"lid": "red", "size": [2, 1]}}], False),
        ([{"shelf": 1, "filter": {}}], False),
        ([{"shelf": 1, "colour": "red"}], False),
        ([{"shelf": 1, "weight": ""}], False),
        *(([{"shelf": value}], False) for value in ("1", 1.0, True, 2)),
        ([{"shelf": 1}, {"shelf": 1}], False),
        ([{}], False),
        ([[1]], False),
        ([], False),
    ],
)
def test_a_call_is_judged_by_bfcls_rules(calls, passes):
    rows = read_rows(lines(bfcl_row("simple_python_0")))
    (case,) = read_suite(rows, answers=read_rows(lines(TRUTH))).cases
    reply = [call(json.dumps(arguments), "functions.jars.count") for arguments in calls]
    assert (case.answer.judge(reply, case.conversation).fault is None) == passes


def test_rows_that_cannot_be_scored_fairly_are_left_out_and_counted():
    ids = ["simple_python_0", "live_irrelevance_3-0-1", "live_relevance_1-1-0", "multiple_7"]
    ids += ["parallel_0", "live_parallel_multiple_1-0-0", "simple_java_0"]
    suite = read_suite(read_rows(lines(*map(bfcl_row, ids), TRUTH)))
    assert [case.answer.kind for case in suite.cases] == ["bfcl_call", "no_call", "any_call"]
    assert list(suite.left_out.values()) == [1, 2, 1]


def test_a_passage_that_does_not_reach_the_prompt_is_warned_of():
    (row,) = read_rows(
        lines({"article": "Neon.", "question": "Q?", "options": GASES, "answer": "B"})
    )
    assert [warning.field for warning in read_suite([row]).warnings] == ["article"]
    assert [warning.field for warning in row.read().warnings] == ["article"]
