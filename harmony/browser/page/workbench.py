"""Tools that answer themselves, and evaluations. See web/src/page/workbench/."""

from __future__ import annotations

import asyncio
import json
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import partial
from typing import TypedDict, cast

from harmony.browser.page.cards import Card, ClassifiedCard, to_conversation
from harmony.browser.page.failures import describe_error
from harmony.browser.page.outline import classified_cards
from harmony.browser.page.restoring import shorten_list
from harmony.browser.page.results import ResultLine, VariantTotals
from harmony.browser.page.runs import chosen_model
from harmony.browser.page.sandbox import Sandbox, SandboxJob
from harmony.browser.page.servers import ServerAddress
from harmony.browser.page.session import Call, StreamingCall, Switches, method
from harmony.errors import HarmonyError, InputError
from harmony.evaluation import (
    Case,
    Check,
    Report,
    Result,
    Suite,
    Tools,
    Variant,
    mark_differences,
    read_suite,
)
from harmony.evaluation import evaluate as evaluate_suite
from harmony.evaluation.tools import PYTHON, Toolbox
from harmony.files import read_rows
from harmony.inference import Sampling
from harmony.render.history import namespaces_of

# On a server. A model in the browser does one at a time, and so does the sandbox.
_RUNS_AT_ONCE = 4
_ROWS_BETWEEN_PAUSES = 20


class ToolsPlan(TypedDict):
    """The fields of `Tools`."""

    results: dict[str, str]
    code: dict[str, str]
    python: bool
    seconds: float


class VariantPlan(TypedDict):
    """The fields of `Variant`, but for its sampling."""

    name: str
    reasoning_effort: str | None
    instructions: str | None
    model: str | None
    server: str | None


class CheckPlan(TypedDict):
    kind: str
    value: str


class EvaluationPlan(TypedDict):
    """If the request has a file, its rows are run in the place of `messages`."""

    messages: list[Card]
    options: Switches
    sampling: dict[str, float]
    tools: ToolsPlan
    variants: list[VariantPlan]
    checks: list[CheckPlan]
    runs: int
    max_steps: int


class ToolAnswer(TypedDict):
    """`repeated` is how many earlier `python` calls were run again, for their variables."""

    text: str
    images: list[str]
    repeated: int


class EvaluationStarted(TypedDict):
    total: int
    notes: list[str]


class RunFinished(TypedDict):
    """`totals` is a list, since JavaScript would put a variant that is named "2" first."""

    result: ResultLine
    totals: list[tuple[str, VariantTotals]]


class ExportedSuite(TypedDict):
    text: str
    runs_code: bool
    notes: list[str]


class CodeInFile(TypedDict):
    place: str
    source: str


class MarkedCard(ClassifiedCard):
    """`marked` is its text in pieces, each with whether the other reply lacks it."""

    marked: list[tuple[str, bool]]


@method
async def answer(
    call: StreamingCall[SandboxJob], messages: list[Card], at: int, tools: ToolsPlan
) -> ToolAnswer | None:
    """The result of the call at that index, or None if its tool has no answer."""
    answers = Tools(**tools)
    conversation = to_conversation(messages)
    if not answers.can_answer(conversation.messages[at].recipient or ""):
        return None
    toolbox = Toolbox(partial(Sandbox, call.emit))
    result = await toolbox.answer(answers, conversation.messages, at)
    return {"text": result.message.text, "images": list(result.images), "repeated": result.repeated}


@method
async def evaluate(
    call: StreamingCall[SandboxJob | EvaluationStarted | RunFinished],
    plan: EvaluationPlan,
    worker: ServerAddress | None,
    done: list[ResultLine],
) -> None:
    """Run an evaluation. A run whose result is in `done` is reported again, and not repeated."""
    suite, notes = await _build_suite(call, plan)
    total = len(suite.cases) * len(suite.variants) * suite.runs
    call.emit(EvaluationStarted(total=total, notes=notes))

    earlier = [Result.from_dict(line) for line in done]
    runs_code = any(case.tools.code or case.tools.python for case in suite.cases)
    results = evaluate_suite(
        chosen_model(call, worker),
        suite,
        concurrency=_RUNS_AT_ONCE if worker and not runs_code else 1,
        done={result.key: result for result in earlier},
        new_interpreter=partial(Sandbox.for_one_run, call.emit),
    )
    report = Report([variant.name for variant in suite.variants])
    with suppress(asyncio.CancelledError):  # Stop is an ordinary end.
        async with aclosing(results):
            async for result in results:
                report.add(result)
                line = cast(ResultLine, result.to_dict())
                call.emit(RunFinished(result=line, totals=list(report.to_dict().items())))


@method
async def export(call: Call, plan: EvaluationPlan) -> ExportedSuite:
    """The evaluation as a file for `harmony eval`."""
    suite, notes = await _build_suite(call, plan)
    if not all(case.checks for case in suite.cases):
        raise InputError("Add a check first: without one, no run can fail.")
    tools = suite.cases[0].tools
    has_python_check = any(check.runs_code for case in suite.cases for check in case.checks)
    return {
        "text": json.dumps(suite.to_dict(), indent=2, ensure_ascii=False) + "\n",
        "runs_code": bool(tools.code) or tools.python or has_python_check,
        "notes": notes,
    }


@method
async def code_in_file(call: Call) -> list[CodeInFile]:
    """Each piece of Python that evaluating the rows of the request's file would execute, once."""
    cases, _ = await _read_cases(call, [])
    places: dict[str, str] = {}
    for case in cases:
        for check in case.checks:
            if check.runs_code:
                places.setdefault(check.value, "A check")
        for name, source in case.tools.code.items():
            places.setdefault(source, f"The tool {name}")
        # These are run again, to bring back their variables.
        for message in case.conversation.messages:
            if message.recipient == PYTHON:
                places.setdefault(message.text, "An earlier call of python")
    return [{"place": place, "source": source} for source, place in places.items()]


@method
def side_by_side(call: Call, results: list[ResultLine]) -> list[list[MarkedCard]]:
    """Each reply as cards. The first is marked against the second, and the others against it."""
    replies = [Result.from_dict(line).messages for line in results]
    columns = []
    for index, reply in enumerate(replies):
        other = replies[1] if index == 0 and len(replies) > 1 else replies[0]
        pairs = zip(classified_cards(reply), mark_differences(reply, other), strict=True)
        columns.append([MarkedCard(**card, marked=marked) for card, marked in pairs])
    return columns


async def _build_suite(call: Call, plan: EvaluationPlan) -> tuple[Suite, list[str]]:
    """The suite of a plan, and what the user should know of it."""
    checks = [Check(**check) for check in plan["checks"]]
    sampling = Sampling.from_dict(plan["sampling"])
    tools = Tools(**plan["tools"])
    variants = [Variant(**variant, sampling=sampling) for variant in plan["variants"]]

    notes: list[str] = []
    if call.files:
        cases, notes = await _read_cases(call, checks)
    else:
        cases = [Case(to_conversation(plan["messages"]), checks)]
    # An export then asks for the right to run the model's code only if the model can write any.
    tools = replace(tools, python=any(_declares_python(case) for case in cases))

    switches = plan["options"]
    suite = Suite(
        [_with_tools(case, tools) for case in cases],
        variants,
        plan["runs"],
        plan["max_steps"],
        options={"dialect": switches["dialect"], "schemas": switches["schemas"]},
        add_date=False,  # The page shows the prompt, and has a field for the date.
    )
    if suite.caveat:
        notes.insert(0, suite.caveat)
    return suite, shorten_list(notes)


def _declares_python(case: Case) -> bool:
    namespaces = namespaces_of(case.conversation.messages)
    return any(namespace.name == PYTHON for _, namespace in namespaces)


def _with_tools(case: Case, tools: Tools) -> Case:
    """A case with the page's tools. Where it has an answer of its own, that one stays."""
    results = {**tools.results, **case.tools.results}
    code = {**tools.code, **case.tools.code}
    return case._replace(tools=replace(tools, results=results, code=code)).with_declared_answers()


async def _read_cases(call: Call, checks: list[Check]) -> tuple[list[Case], list[str]]:
    """The rows of the request's file, and notes. A row that cannot be read costs only itself."""
    name, data = await call.read_file()
    cases: list[Case] = []
    left_out: list[str] = []
    warnings: list[str] = []
    for number, row in enumerate(read_rows(data, name), 1):
        try:
            # The page shows the file's Python (see `code_in_file`), and runs it in the sandbox.
            suite = read_suite([row], checks, allow_python=True, needs_checks=False)
        except HarmonyError as error:
            left_out.append(f"Left out: {describe_error(error)}")
        else:
            cases += suite.cases
            warnings += [str(warning) for warning in suite.warnings]
        if number % _ROWS_BETWEEN_PAUSES == 0:
            await asyncio.sleep(0)  # Typing goes on.
    if not cases:
        raise InputError(f"{name} has no row that can be run. {left_out[0]}")
    return cases, left_out + warnings
