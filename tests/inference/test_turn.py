"""A table of what the model writes, and of all that the client then gets, in order."""

from functools import partial
from typing import NamedTuple

import pytest

from harmony.events import End
from tests.inference.scripted import FINAL, START, Scripted, call, continuation, run_turn
from tests.inference.test_generate import NUMBER, function
from tests.support import SHELF

NEXT = f"<|end|>{START}"
HM = f"<|channel|>analysis<|message|>Hm.{NEXT}"
COMMENTARY = "<|channel|>commentary<|message|>"
THREE = f"{FINAL}Three.<|return|>"
COUNT = call("functions.count_jars", '{"shelf":2}')
COUNT_AND_GO_ON = COUNT.replace("<|call|>", NEXT)
COUNTED = 'count_jars: {"shelf":2}'
OPTIONAL = {"type": "object", "properties": {"shelf": {"type": "integer"}}}
WRAPPER = {"type": "object", "properties": {"name": {}, "arguments": {}}}


def tools(parameters=SHELF, **fields):
    return {"tools": [function("count_jars", parameters, **fields)]}


def counting(arguments):
    return call("functions.count_jars", arguments)


class Case(NamedTuple):
    writes: str
    gets: list[str]
    reason: str
    notices: tuple[str, ...] = ()
    # What it writes when it is sampled again.
    again: str | None = None
    request: dict = tools()


CASES = {
    "an answer": Case(HM + THREE, ["reasoning: Hm.", "answer: Three."], "stop"),
    "a call": Case(HM + COUNT, ["reasoning: Hm.", COUNTED], "tool_calls"),
    "two calls": Case(
        COUNT_AND_GO_ON + COUNT, [COUNTED, COUNTED], "tool_calls", ("wrong-stop-token",)
    ),
    "a preamble": Case(f"{COMMENTARY}Wait.{NEXT}{COUNT}", ["answer: Wait.", COUNTED], "tool_calls"),
    "a preamble, and a call that is written again": Case(
        f"{COMMENTARY}Wait.{NEXT}{counting('two')}",
        ["answer: Wait.", COUNTED],
        "tool_calls",
        ("bad-arguments",),
        f"{COMMENTARY}Wait.{NEXT}{COUNT}",
    ),
    "a preamble to a call that becomes an answer": Case(
        f"{COMMENTARY}I will search.{NEXT}{call('search', '{}')}",
        ["reasoning: I will search.", "answer: Three."],
        "stop",
        ("undeclared-tool", "thoughts-on-commentary"),
        THREE,
    ),
    "commentary that ends the turn": Case(
        f"{COMMENTARY}Three.<|return|>", ["answer: Three."], "stop"
    ),
    "commentary that is cut": Case(
        f"{COMMENTARY}We should say three",
        ["reasoning: We should"],
        "length",
        request={"max_tokens": 6},
    ),
    "a header's words before a call": Case(
        f"<|channel|>commentary json{NEXT}{COUNT}",
        ["reasoning: json", COUNTED],
        "tool_calls",
        ("missing-message", "header-without-body"),
    ),
    "a header's words in place of the answer": Case(
        "<|channel|>final json<|return|>",
        ["reasoning: json", "answer: Three."],
        "stop",
        ("missing-message", "header-without-body", "missing-answer"),
        THREE,
    ),
    "an answer that is a header's word": Case(f"{FINAL}json<|return|>", ["answer: json"], "stop"),
    "an answer with no <|message|>": Case(
        "<|channel|>final Three.<|return|>", ["answer: Three."], "stop", ("missing-message",)
    ),
    "a blank answer": Case(
        f"{FINAL} \n<|return|>", ["answer: Three."], "stop", ("empty-answer",), THREE
    ),
    "a blank answer before a call": Case(f"{FINAL}\n\n{NEXT}{COUNT}", [COUNTED], "tool_calls"),
    "a user's turn before any answer": Case(
        f"{HM.removesuffix(START)}<|start|>user<|message|>And?{NEXT}{FINAL}Eight.<|return|>",
        ["reasoning: Hm.", "answer: Three."],
        "stop",
        ("invented-turn",),
        HM + THREE,
    ),
    "an answer on commentary past a call": Case(
        f"{COUNT_AND_GO_ON}{COMMENTARY}Three.<|return|>",
        [COUNTED],
        "tool_calls",
        ("wrong-stop-token", "invented-result"),
    ),
    "a call after an answer, with no tools": Case(
        f"{FINAL}Three.{NEXT}{COUNT}", ["answer: Three."], "stop", ("undeclared-tool",), request={}
    ),
    "arguments for nobody are not given to the only tool": Case(
        '<|channel|>commentary json<|message|>{"query":"tide"}<|call|>',
        ["answer: Three."],
        "stop",
        ("missing-recipient", "missing-recipient"),
        THREE,
        tools(OPTIONAL),
    ),
    "arguments that break the schema twice": Case(
        counting('{"shelf":"two"}'),
        ['count_jars: {"shelf":"two"}'],
        "tool_calls",
        ("bad-arguments", "arguments-break-schema"),
    ),
    "arguments wrapped as a string": Case(
        counting('{"tool":"count_jars","args":"{\\"shelf\\":2}"}'),
        [COUNTED],
        "tool_calls",
        ("mended-arguments",),
    ),
    "a tool that has the wrapper's parameters": Case(
        counting('{"name":"count_jars","arguments":{}}'),
        ['count_jars: {"name":"count_jars","arguments":{}}'],
        "tool_calls",
        request=tools(WRAPPER),
    ),
    "a wrapper that names another tool": Case(
        counting('{"name":"search","parameters":{"shelf":2}}'),
        ["answer: Three."],
        "stop",
        ("missing-recipient",),
        THREE,
        tools(OPTIONAL),
    ),
    "the answer as a call to json": Case(
        call("functions.json", "7"),
        ["answer: 7"],
        "stop",
        ("answer-as-call",),
        request=tools() | {"response_format": NUMBER},
    ),
    "a call to json that does not fit the format": Case(
        call("json", '"seven"'),
        ["answer: 7"],
        "stop",
        ("undeclared-tool",),
        f"{FINAL}7<|return|>",
        tools() | {"response_format": NUMBER},
    ),
    "a tool that is really named json": Case(
        call("functions.json", "{}"),
        ["json: {}"],
        "tool_calls",
        request={"tools": [function("json", None)], "response_format": {"type": "json_object"}},
    ),
    "a stop string in a preamble": Case(
        f"{COMMENTARY}Wait. Now.{NEXT}{COUNT}",
        ["answer: Wait"],
        "stop",
        request=tools() | {"stop": "."},
    ),
}


def summary(end):
    name = end.message.recipient.removeprefix("functions.") if end.kind == "call" else end.kind
    return f"{name}: {end.message.text}"


@pytest.mark.parametrize("name", CASES)
def test_what_the_client_gets(encoding, name):
    case = CASES[name]
    backend = Scripted(encoding, partial(continuation, writes=case.writes, again=case.again))
    turn = run_turn(encoding, backend, **case.request)
    assert [summary(event) for event in turn.events if isinstance(event, End)] == case.gets
    assert (turn.reason, tuple(turn.notices)) == (case.reason, case.notices)
