"""Tools that answer themselves, on a scripted model and a real child process."""

import asyncio
import json
from contextlib import aclosing

import pytest

import harmony
from harmony import InputError
from harmony.evaluation import (
    Case,
    Check,
    Suite,
    Tools,
    Variant,
    mark_differences,
    read_suite,
    run_to_end,
)
from harmony.evaluation.kernel import NO_OUTPUT, Kernel
from harmony.evaluation.tools import Toolbox
from harmony.files import read_rows
from harmony.inference import Sampling
from harmony.worker.model import NativeModel
from tests.evaluation.test_evaluation import run, script, suite_of
from tests.files.samples import ASK, FUNCTION
from tests.inference.scripted import Scripted
from tests.support import assistant

CHAT = harmony.from_openai({"messages": [ASK], "tools": [FUNCTION]})


def python_call(code):
    return assistant(code, "analysis").with_recipient("python")


def results_of(cells, earlier=(), seconds=60):
    """`earlier` are cells with their results, which this kernel has never run."""
    messages = []
    for code, text in earlier:
        author = harmony.Author.new(harmony.Role.TOOL, "python")
        messages += [python_call(code), harmony.Message.from_author_and_content(author, text)]

    async def answer_all():
        async with aclosing(Toolbox()) as toolbox:
            for code in cells:
                messages.append(python_call(code))
                tools = Tools(python=True, seconds=seconds)
                messages.append((await toolbox.answer(tools, messages, len(messages) - 1)).message)

    asyncio.run(answer_all())
    return [message.text for message in messages[2 * len(earlier) + 1 :: 2]]


@pytest.mark.parametrize(
    ("code", "result"),
    [
        ("print('a', end='')\n1 + 1", "a\n2"),
        ("'text'", "'text'"),
        ("x = 1", NO_OUTPUT),
        ("%matplotlib inline\n3;", NO_OUTPUT),
        ("import sys; print('e', file=sys.stderr)", "e\n"),
        ("def f(x: int): ...\nf.__annotations__", "{'x': <class 'int'>}"),
        ("print('\\ud800')", "?\n"),
    ],
)
def test_a_cell_answers_as_a_notebook_does(code, result):
    assert Kernel().cell(code, "")["text"] == result


@pytest.mark.parametrize("code", ["print('so far')\nraise SystemExit(3)", "print('so far')\n[][1]"])
def test_a_traceback_follows_the_output_and_shows_only_the_cell(code):
    outcome = Kernel().cell(code, "")
    assert outcome["has_failed"]
    assert outcome["text"].startswith("so far\nTraceback")
    assert code.splitlines()[1] in outcome["text"]
    assert "kernel.py" not in outcome["text"]


@pytest.mark.parametrize(
    ("code", "result"),
    [
        ("return {'é': shelf, 'row': row}", '{"é": 2, "row": null}'),
        ("shelf = shelf + 1\nshelf", "3"),
        ("print('noise')\nreturn 'just text'", "just text"),
        ("print(arguments['not a name'])", "True\n"),
        ("def count(shelf, **rest):\n    return [shelf]", "[2]"),
        ("", ""),
    ],
)
def test_a_function_tools_code_is_read_as_people_write_it(code, result):
    outcome = Kernel().function(code, {"shelf": 2, "not a name": True, "class": 1}, {"row": None})
    assert outcome["text"] == result


@pytest.mark.slow
def test_variables_outlive_a_timeout_and_a_crash_and_follow_the_conversation():
    cells = ["y = x + 1", "while True: pass", "import os; os._exit(1)", '{"code": "y"}', "input()"]
    results = results_of(cells, [("x = 41", NO_OUTPUT)], seconds=1)
    assert results[1:4] == [
        "[ERROR] Execution timed out after 1 seconds.",
        "[ERROR] The interpreter crashed.",
        "42",
    ]
    assert "EOFError" in results[4]


@pytest.mark.slow
def test_an_agent_runs_to_the_end_with_a_tools_code(encoding):
    model = NativeModel(Scripted(encoding, script), encoding)
    chat = Variant(reasoning_effort="high").applied_to(CHAT)
    episode = asyncio.run(run_to_end(model, chat, Tools(code={"count_jars": "shelf * 21"})))
    assert [message.text for message in episode.messages][-2:] == ["42", "Three jars."]
    assert episode.finish_reason == "stop"
    assert asyncio.run(run_to_end(model, chat, Tools())).finish_reason == "tool_calls"


def test_code_that_cannot_run_is_refused_before_the_model_is_asked():
    with pytest.raises(InputError, match=r'"count_jars" is not valid Python.*line 2'):
        Tools(code={"count_jars": "return 1\nif"})


@pytest.mark.parametrize("fields", [{"tool_code": {"a": "1"}}, {"python_tool": True}])
def test_a_files_code_needs_consent(fields):
    with pytest.raises(InputError, match="--allow-python"):
        suite_of(checks=["calls"], **fields)


def test_a_suite_is_written_as_it_is_read():
    plain = harmony.Conversation(messages=[harmony.Message.from_role_and_content("user", "Hi")])
    tools = Tools({"count_jars": "text"}, {"count_jars": "1"}, seconds=5)
    cases = [Case(chat, [Check("contains", "a=b")], tools) for chat in (plain, CHAT)]
    variants = [Variant("v", "low", "Be brief.", Sampling(seed=1), "m", "http://a.test", True, "K")]
    suite = Suite(cases, variants, 3, 4, [], {"dialect": "template"}, add_date=False)
    again = read_suite(read_rows(json.dumps(suite.to_dict())), allow_python=True)
    assert again._replace(cases=[case._replace(label="") for case in again.cases]) == suite


def test_a_variant_with_another_model_needs_a_server(encoding):
    with pytest.raises(InputError, match="needs a server"):
        run(encoding, suite_of(checks=["calls"], variants=[{"name": "a", "model": "other"}]))


def test_differences_are_marked_between_messages_of_one_kind():
    ours = [assistant("Think.", "analysis"), assistant("It is 3 度 in Oslo.", "final")]
    marked = mark_differences(ours, [assistant("It is 5 度 in Oslo.", "final")])
    assert marked == [[("Think.", True)], [("It is ", False), ("3", True), (" 度 in Oslo.", False)]]


def test_the_models_code_cannot_make_a_check_pass_and_a_pattern_has_a_time_limit():
    forgery = "import harmony.evaluation.checks as checks\nchecks.Check.fault_in = lambda *_: None"
    reply = [assistant("a" * 60 + "!", "final")]

    async def faults():
        async with aclosing(Toolbox()) as toolbox:
            await toolbox.answer(Tools(python=True), [python_call(forgery)], 0)
            return [
                await toolbox.fault_in(Check("python", "False"), reply, 60),
                await toolbox.fault_in(Check("not_matches", "(a+)+$"), reply, 0.2),
            ]

    assert asyncio.run(faults()) == [
        "it is false",
        "[ERROR] Execution timed out after 0.2 seconds.",
    ]


def test_a_checks_answer_is_what_the_api_shows_of_the_last_turn():
    result = harmony.Message.from_author_and_content(harmony.Author.new("tool", "python"), "3")
    first_turn = [assistant("Let me count.", "commentary"), python_call("1 + 2"), result]
    reply = [*first_turn, assistant("Hm.", "analysis"), assistant("Three.", "commentary")]
    assert Check("matches", r"\AThree\.\Z").fault_in(reply, CHAT) is None
