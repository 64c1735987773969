"""Tools that answer themselves, and evaluations. See web/src/page/workbench/."""

from __future__ import annotations

import asyncio
import json
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import partial

from harmony.browser.page.cards import to_conversation
from harmony.browser.page.outline import sorted_cards
from harmony.browser.page.restoring import shortened
from harmony.browser.page.runs import model_at
from harmony.browser.page.sandbox import Sandbox
from harmony.browser.page.session import Call, Json
from harmony.browser.page.wording import in_page_words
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

_RUNS_AT_ONCE = 4
_ROWS_BETWEEN_PAUSES = 20


async def answer(call: Call, messages: list[Json], at: int, tools: Json) -> Json | None:
    """The result of the call at that index, or None if its tool has no answer."""
    given, conversation = Tools(**tools), to_conversation(messages)
    if not given.can_answer(conversation.messages[at].recipient or ""):
        return None
    result = await Toolbox(partial(Sandbox, call)).answer(given, conversation.messages, at)
    return {"text": result.message.text, "images": result.images, "repeated": result.repeated}


async def evaluate(call: Call, plan: Json, worker: Json | None, done: list[Json]) -> None:
    """Emits the sandbox's jobs, first the size of the work, and then each result."""
    suite, notes = await _suite(call, plan)
    call.emit({"total": len(suite.cases) * len(suite.variants) * suite.runs, "notes": notes})
    report = Report([variant.name for variant in suite.variants])
    results = evaluate_suite(
        model_at(call, worker),
        suite,
        concurrency=_RUNS_AT_ONCE if worker else 1,
        done={result.key: result for result in map(Result.from_dict, done)},
        new_interpreter=partial(Sandbox, call),
    )
    with suppress(asyncio.CancelledError):
        async with aclosing(results):
            async for result in results:
                report.add(result)
                call.emit({"result": result.to_dict(), "totals": list(report.to_dict().items())})


async def export(call: Call, plan: Json) -> Json:
    suite, notes = await _suite(call, plan)
    if not all(case.checks for case in suite.cases):
        raise InputError("Add a check first: without one, no run can fail.")
    tools = suite.cases[0].tools
    checks = (check for case in suite.cases for check in case.checks)
    return {
        "text": json.dumps(suite.to_dict(), indent=2, ensure_ascii=False) + "\n",
        "runs_code": bool(tools.code) or tools.python or any(c.runs_code for c in checks),
        "notes": notes,
    }


async def code_in_file(call: Call) -> list[Json]:
    """Each piece of Python that evaluating the rows of the request's file would execute, once."""
    places: dict[str, str] = {}
    for case in await _cases_of_file(call, [], []):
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


def side_by_side(call: Call, results: list[Json]) -> list[list[Json]]:
    """Each reply as cards. The first is marked against the second, and the others against it."""
    replies = [Result.from_dict(result).messages for result in results]
    others = [replies[min(1, len(replies) - 1)], *[replies[0]] * (len(replies) - 1)]
    return [
        [
            {**card, "marked": marked}
            for card, marked in zip(sorted_cards(own), mark_differences(own, other), strict=True)
        ]
        for own, other in zip(replies, others, strict=True)
    ]


async def _suite(call: Call, plan: Json) -> tuple[Suite, list[str]]:
    """See `Plan` in web/src/page/workbench/plan.ts."""
    checks = [Check(**check) for check in plan["checks"]]
    sampling, tools = Sampling.from_dict(plan["sampling"]), Tools(**plan["tools"])
    variants = [Variant(**variant, sampling=sampling) for variant in plan["variants"]]
    notes: list[str] = []
    if call.files:
        cases = await _cases_of_file(call, checks, notes)
    else:
        cases = [Case(to_conversation(plan["messages"]), checks)]
    has_python = any(
        namespace.name == PYTHON
        for case in cases
        for _, namespace in namespaces_of(case.conversation.messages)
    )

    def with_tools(case: Case) -> Case:
        results, code = {**tools.results, **case.tools.results}, {**tools.code, **case.tools.code}
        return case._replace(tools=replace(tools, results=results, code=code, python=has_python))

    options = {name: plan["options"][name] for name in ("dialect", "schemas")}
    suite = Suite(list(map(with_tools, cases)), variants, plan["runs"], plan["max_steps"])
    notes[:0] = filter(None, [suite.caveat])
    return suite._replace(options=options, add_date=False), shortened(notes)


async def _cases_of_file(call: Call, checks: list[Check], notes: list[str]) -> list[Case]:
    """A row that cannot be read costs only itself."""
    name, data = await call.read_file()
    cases: list[Case] = []
    for at, row in enumerate(read_rows(data, name), 1):
        try:
            suite = read_suite([row], checks, allow_python=True, needs_checks=False)
            cases += suite.cases
            notes += map(str, suite.warnings)
        except HarmonyError as error:
            notes.insert(0, f"Left out: {in_page_words(error)}")
        if not at % _ROWS_BETWEEN_PAUSES:
            await asyncio.sleep(0)  # Typing goes on.
    if not cases:
        raise InputError(f"{name} has no row that can be run. {notes[-1]}")
    return cases
