"""The loop, against output that no test model can be made to write on demand."""

import json
from functools import partial

import pytest

from harmony import InputError
from harmony.events import Begin, Text
from harmony.inference import WorkerError
from harmony.inference.template import ChatTemplate
from harmony.result import TurnResult
from tests.inference.scripted import FINAL, START, THOUGHT, Scripted, call, continuation, run_turn
from tests.support import SHELF, cases


def function(name, parameters=SHELF, **fields):
    return {"type": "function", "function": {"name": name, "parameters": parameters, **fields}}


TOOLS = [function("count_jars"), function("open_pantry")]
GOOD = THOUGHT + call("functions.count_jars", '{"shelf":2}')
NUMBER = {"type": "json_schema", "json_schema": {"name": "n", "schema": {"type": "integer"}}}


@pytest.fixture
def run(encoding):
    def run(writes, again=None, is_exact=False, **fields):
        script = partial(continuation, writes=writes, again=again)
        run.backend = Scripted(encoding, script, is_exact=is_exact)
        return run_turn(encoding, run.backend, **fields)

    return run


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("case", cases("turns"), ids=lambda case: case["id"])
def test_known_turns_end_in_something_usable(run, case, strict):
    tools = [function(name, schema, strict=strict) for name, schema in case["tools"].items()]
    turn, expect = (
        run(case["writes"], case["again"], tools=tools, **case["request"]),
        case["expect"],
    )
    assert expect["reasoning"] in turn.reasoning
    assert turn.answer == expect["answer"]
    assert [[to.removeprefix("functions."), json.loads(text)] for to, text in turn.calls] == expect[
        "calls"
    ]
    if not strict and not case["id"].startswith(("reasoning-without", "stop-string")):
        assert bool(turn.notices) == (case["writes"] != case["again"])


def test_a_good_turn_is_one_run_with_no_grammar(run):
    run(GOOD, tools=TOOLS)
    ((_, job),) = run.backend.jobs
    assert job.schema is None


@pytest.mark.parametrize(
    "writes",
    [
        '<|channel|>commentary<|message|>{"shelf":2}<|call|>',
        '<|channel|>commentary<|message|>Here: {"shelf":2}<|call|>',
        '<|channel|>commentary <|constrain|>json<|message|>{"shelf":2}<|return|>',
        '<|channel|>commentary<|message|>{"shelf":2}<|end|>',
        '<|channel|>final <|constrain|>json<|message|> {"shelf":2}<|call|>',
        '<|message|>{"shelf":2}<|call|>',
        '<|message|>Here: {"shelf":2}<|call|>',
        '<|channel|>final <|constrain|>json<|message|>```json\n{"shelf":2}\n```<|call|>',
        call("functions.count_jars", '{"shelf":1},"note":"a"}'),
        call("functions.count_jars", '{"shelf":1}{"shelf":3}'),
        call("functions.count_jars", '{"shelf":NaN}'),
        call("functions.count_jars", "[2]"),
        call("functions.count_jars", ""),
        call("python", "print(2)"),
    ],
)
def test_arguments_are_never_the_answer_and_never_reach_the_client_broken(run, writes):
    turn = run(THOUGHT + writes, GOOD, tools=TOOLS)
    assert (turn.answer, turn.calls) == ("", [("functions.count_jars", '{"shelf":2}')])
    assert (turn.reasoning, turn.reason) == ("Hm.", "tool_calls")
    assert turn.notices


def test_after_an_undeclared_call_the_model_is_told_so_and_held_to_nothing(run):
    turn = run(THOUGHT + call("functions.tally", "{}"), GOOD, tools=TOOLS)
    _, (prompt, job) = run.backend.jobs
    assert 'I cannot call "functions.tally"' in prompt
    assert prompt.endswith(f"<|end|>{START}")
    assert (job.choices, job.schema, turn.reasoning) == ((), None, "Hm.")


def test_a_model_that_insists_on_a_missing_tool_is_never_made_to_call_another(encoding):
    def script(prompt, _):
        if prompt.endswith(FINAL):
            return "I cannot.<|return|>"
        return '{"shelf":2}<|call|>' if prompt.endswith("<|message|>") else call("search", "{}")

    turn = run_turn(encoding, Scripted(encoding, script), tools=TOOLS[:1])
    assert (turn.answer, turn.calls) == ("I cannot.", [])


def test_a_required_call_is_sampled_among_the_declared_names_only(run):
    run(THOUGHT + call("functions.tally", "{}"), GOOD, tools=TOOLS, tool_choice="required")
    *_, (prompt, choice), (_, body) = run.backend.jobs
    assert prompt.endswith(f"{THOUGHT}<|channel|>commentary to=functions")
    assert (choice.choices, body.schema) == ([".count_jars ", ".open_pantry "], SHELF)


@pytest.mark.parametrize(
    "writes",
    [call("functions.tally", "{}"), call("functions.count_jars", "x"), f"{FINAL}<|return|>"],
)
def test_a_model_that_never_mends_its_ways_ends_in_a_clear_error(run, writes):
    with pytest.raises(WorkerError, match="nothing usable in 5 tries") as raised:
        run(THOUGHT + writes, tools=TOOLS)
    assert raised.value.code == "unusable_reply"
    assert len(run.backend.jobs) == 5


@pytest.mark.parametrize("fields", [{}, {"tools": TOOLS, "tool_choice": "none"}])
def test_where_no_tool_may_be_called_the_model_answers(run, fields):
    turn = run(GOOD, f"{THOUGHT}{FINAL}Three.<|return|>", **fields)
    assert (turn.answer, turn.calls, turn.notices) == ("Three.", [], ["undeclared-tool"])


def test_arguments_with_no_header_are_no_answer_where_there_are_no_tools(run):
    turn = run(THOUGHT + '<|message|>{"shelf":2}<|call|>', f"{THOUGHT}{FINAL}Three.<|return|>")
    assert turn.answer == "Three."


@pytest.mark.parametrize("choice", ["required", function("count_jars")])
def test_a_required_call_comes_after_the_reasoning_and_replaces_an_answer(run, choice):
    turn = run(f"{THOUGHT}{FINAL}No.<|return|>", GOOD, tools=TOOLS, tool_choice=choice)
    assert (turn.reasoning, turn.answer, len(turn.calls)) == ("Hm.", "", 1)


def test_a_call_that_is_cut_is_left_out_and_reported(run):
    turn = run(GOOD, tools=TOOLS, max_tokens=23)
    assert (turn.calls, turn.reason, turn.notices) == ([], "length", ["cut-call"])


def test_the_token_limit_covers_all_the_runs_of_a_turn(run):
    for limit in range(1, 45):
        turn = run(THOUGHT + call("functions.tally", "{}"), GOOD, tools=TOOLS, max_tokens=limit)
        assert turn.usage.completion_tokens <= limit
        assert turn.reason == ("tool_calls" if turn.calls else "length")
    assert turn.calls


def test_a_bad_call_after_a_good_one_costs_only_itself(run):
    turn = run(GOOD.replace("<|call|>", f"<|end|>{START}") + call("tally", "{}"), tools=TOOLS)
    assert (len(turn.calls), turn.reason) == (1, "tool_calls")


def test_a_result_that_the_model_makes_up_ends_the_turn(run):
    result = "<|end|><|start|>functions.count_jars to=assistant<|channel|>commentary<|message|>3"
    result += f"<|end|>{START}"
    turn = run(f"{GOOD.replace('<|call|>', result)}{FINAL}Three.<|return|>", tools=TOOLS)
    assert (len(turn.calls), turn.answer, turn.notices[-1]) == (1, "", "invented-result")


LONG = f"<|channel|>analysis<|message|>{'one two three ' * 9}<|end|>{START}"


def test_a_reasoning_budget_closes_the_analysis_and_goes_on_to_the_answer(run):
    turn = run(f"{LONG}{FINAL}Three.<|return|>", reasoning={"max_tokens": 4})
    assert (turn.reasoning, turn.answer) == ("one two three one", "Three.")
    assert run.backend.jobs[-1][0].endswith(f"three one<|end|>{START}{FINAL}")


def test_after_its_budget_an_agent_may_still_call_but_not_reason_on(run):
    assert run(LONG + GOOD.removeprefix(THOUGHT), tools=TOOLS, thinking_token_budget=4).calls
    turn = run(
        LONG,
        f"{START}{LONG[: -len(START)]}{FINAL}Three.<|return|>",
        tools=TOOLS,
        reasoning_budget=4,
    )
    assert (turn.reasoning, turn.answer) == ("one two three one", "Three.")


@pytest.mark.parametrize("is_exact", [False, True])
@pytest.mark.parametrize(
    "dodge",
    [
        "<|return|>",
        "<|channel|>final<|message|>text<|return|>",
        f"{START}<|channel|>final?<|message|>text<|return|>",
        f"<|end|>{START}<|channel|>commentary<|message|>text<|return|>",
        f"<|end|>{START}<|channel|>commentary<|message|>Well.<|end|>{START}{FINAL}text<|return|>",
        f"<|end|>{START}Text with no header at all.<|return|>",
    ],
)
def test_no_slip_of_the_model_gets_an_answer_past_its_schema(run, dodge, is_exact):
    writes = "<|channel|>analysis<|message|>Hm." + dodge
    turn = run(writes, f"{THOUGHT}{FINAL}7<|return|>", is_exact, response_format=NUMBER)
    assert (turn.reasoning[:3], turn.answer, turn.reason) == ("Hm.", "7", "stop")


def test_a_grammar_that_a_server_ignores_lets_nothing_through(run):
    with pytest.raises(WorkerError, match="must be of type integer"):
        run(f'{THOUGHT}{FINAL}"seven"<|return|>', response_format=NUMBER)
    with pytest.raises(WorkerError, match="shelf is required"):
        run(THOUGHT + call("count_jars", "{}"), tools=[function("count_jars", strict=True)])


def test_an_answer_flows_as_it_comes_unless_it_must_be_checked_first(run):
    def pieces(turn):
        return sum(isinstance(event, Text) and event.kind == "answer" for event in turn.events)

    writes = f"{FINAL}123456789<|return|>"
    assert (
        pieces(run(writes, tools=TOOLS))
        == pieces(run(writes, None, True, response_format=NUMBER))
        == 3
    )
    assert pieces(run(writes, response_format=NUMBER)) == 1
    assert run(f'{FINAL}{{"a":1}}<|return|>', tools=TOOLS).answer == '{"a":1}'


def test_a_control_token_inside_enforced_json_stays_text(run):
    shape = {"type": "json_schema", "json_schema": {"schema": {"type": "string"}}}
    assert (
        run(f'{FINAL}"a<|end|>b"<|return|>', None, True, response_format=shape).answer
        == '"a<|end|>b"'
    )


@pytest.mark.parametrize(
    "body", ["*** Begin\n{x}", '{"input":"*** Begin\\n{x}"}', '"*** Begin\\n{x}"']
)
def test_a_custom_tool_gets_its_free_text(run, body):
    turn = run(
        call("functions.patch", body), tools=[{"type": "custom", "custom": {"name": "patch"}}]
    )
    assert turn.calls == [("functions.patch", "*** Begin\n{x}")]
    assert next(event for event in turn.events if isinstance(event, Begin)).is_free_text


@pytest.mark.parametrize(
    "written", ["pantry.look", "functions.pantry.look", "functions.look", "look"]
)
def test_a_tool_in_a_namespace_is_found_however_it_is_addressed(run, written):
    tools = [*TOOLS, {"type": "namespace", "name": "pantry", "tools": [function("look", None)]}]
    assert run(call(written, "{}"), tools=tools).calls == [("pantry.look", "{}")]


def test_a_built_in_tool_is_left_out_with_a_warning_and_never_called(run):
    turn = run(
        THOUGHT + call("browser.search", "{}"), GOOD, tools=[{"type": "web_search"}, TOOLS[0]]
    )
    assert "browser" not in run.backend.jobs[0][0]
    assert (turn.notices, turn.calls[0][0]) == (
        ["left-out", "undeclared-tool"],
        "functions.count_jars",
    )


def test_the_result_has_each_try_and_the_reply_that_was_kept(run, encoding):
    slip = THOUGHT + call("functions.count_jars", "two")
    result = TurnResult()
    for event in run(slip, GOOD, tools=TOOLS).events:
        result.add(event)
    assert [encoding.decode(tokens) for tokens in result.failed_tries] == [slip]
    assert encoding.decode(result.tokens) == GOOD
    assert [repair.code for repair in result.repairs] == ["bad-arguments"]
    assert (result.reasoning, result.answer, len(result.calls)) == ("Hm.", "", 1)


@pytest.mark.parametrize(
    "schema", [{"$ref": "https://example.com/jar.json"}, {"type": "string", "pattern": "("}]
)
def test_a_schema_that_cannot_be_checked_is_refused_or_else_said_to_be_unchecked(run, schema):
    parameters = {"type": "object", "properties": {"shelf": schema | {"type": "integer"}}}
    for fields in (
        {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}},
        {"tools": [function("count_jars", parameters, strict=True)]},
    ):
        with pytest.raises(InputError, match="cannot be checked"):
            run(GOOD, **fields)
        assert run.backend.jobs == []
    turn = run(GOOD, tools=[function("count_jars", parameters)])
    assert (len(turn.calls), turn.notices) == (1, ["arguments-not-checked"])


class NoSystemRole(ChatTemplate):
    def __init__(self, encoding):
        self._encoding = encoding

    async def apply(self, chat):
        if chat[0]["role"] == "system":
            raise InputError("System role not supported")
        return "".join(f"[{m['role']}]{m['content']}" for m in chat) + "[assistant]"

    async def encode(self, text):
        return self._encoding.encode(text)

    async def control_spellings(self, text):
        return set()


def another_model(encoding, *texts):
    texts = iter(texts)
    return Scripted(encoding, lambda *_: next(texts), template=NoSystemRole(encoding))


@pytest.mark.parametrize("before", ["", "Let me look. "])
def test_a_tag_in_another_models_text_becomes_a_call(encoding, before):
    texts = before + "<tool_call>junk", 'open_pantry",<|return|>', '{"shelf":2}}\n</tool_call>more'
    tools = [function("count_jars", description="Two\nlines."), TOOLS[1]]
    turn = run_turn(encoding, backend := another_model(encoding, *texts), tools=tools)
    assert (turn.answer, turn.calls) == (before, [("functions.open_pantry", '{"shelf":2}')])
    prompt, job = backend.jobs[-1]
    assert prompt.startswith("[user]You can call these functions")
    assert "Two\\nlines." in prompt
    assert prompt.endswith(
        f'[assistant]{before}<tool_call>\n{{"name": "open_pantry", "arguments": '
    )
    assert job.schema == SHELF


def test_another_model_may_still_answer_when_it_has_tools_and_a_format(encoding):
    backend = another_model(encoding, "Seven.<|return|>", "7<|return|>")
    assert run_turn(encoding, backend, tools=TOOLS, response_format=NUMBER).answer == "7"


def test_another_model_that_names_a_missing_tool_is_not_given_the_only_one(encoding):
    texts = "<tool_call>", 'search",<|return|>', "I cannot search.<|return|>"
    turn = run_turn(encoding, backend := another_model(encoding, *texts), tools=TOOLS[:1])
    assert (turn.answer, turn.calls) == ("I cannot search.", [])
    assert 'I cannot call "functions.search"' in backend.jobs[-1][0]


def test_another_models_reasoning_in_tags_is_not_its_answer(encoding):
    backend = another_model(encoding, "<think>A <tool_call>?</think>\n\nNo.<|return|>")
    turn = run_turn(encoding, backend, tools=TOOLS)
    assert (turn.reasoning, turn.answer, turn.calls) == ("A <tool_call>?", "No.", [])
