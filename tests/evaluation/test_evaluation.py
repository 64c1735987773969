"""Evaluations on a scripted model, which is no language model."""

import asyncio
import json

import pytest

from harmony import InputError
from harmony.evaluation import Check, PassRate, Report, Result, evaluate, read_suite
from harmony.files import FileError, read_rows
from harmony.inference.errors import EngineError
from harmony.worker.model import NativeModel
from tests.files.samples import ASK, FUNCTION, SAY, lines
from tests.inference import scripted
from tests.inference.scripted import FINAL, THOUGHT, Scripted
from tests.support import assistant, call, tool_chat

ROW = {"messages": [ASK, SAY], "tools": [FUNCTION]}


def script(prompt, _is_constrained):
    """Counts the jars, but only if it is to reason hard."""
    if "Reasoning: high" not in prompt:
        return FINAL + "No idea.<|return|>"
    if "to=assistant" not in prompt:
        return THOUGHT + scripted.call("count_jars", '{"shelf":2}')
    return FINAL + "Three jars.<|return|>"


def suite_of(**fields):
    return read_suite(read_rows(json.dumps({"harmony_eval": 1, "rows": [ROW], **fields}), "f"))


def run(encoding, suite, backend=None, **options):
    model = NativeModel(backend or Scripted(encoding, script), encoding)

    async def collect():
        return [result async for result in evaluate(model, suite, **options)]

    return asyncio.run(collect())


@pytest.mark.parametrize(
    ("check", "arguments", "fault"),
    [
        ("calls=count_jars", "{}", None),
        ("calls=open_pantry", "{}", "it calls count_jars"),
        ("not_calls", "{}", "calls holds"),
        ("arguments_fit", '{"shelf":2}', None),
        ("arguments_fit", '{"shelf":"top"}', "break its schema: shelf"),
        ("arguments_fit", "{", "not JSON"),
        ("arguments_fit=open_pantry", "{}", "does not call"),
        ("contains=Three", "{}", None),
        ("contains=Secret", "{}", "lacks"),
        ("not_contains=Secret", "{}", None),
        (r"matches=(?i)^three\b", "{}", None),
        (
            "python=all(c['arguments']['shelf'] == 2 and reasoning for c in calls)",
            '{"shelf":2}',
            None,
        ),
        ("python=len(answer) < 3", "{}", "false"),
        ("not_python=json.loads(answer)", "{}", "raised JSONDecodeError"),
    ],
)
def test_a_check_says_why_a_reply_fails(check, arguments, fault):
    reply = [assistant("Secret.", "analysis"), call(arguments), assistant("Three jars.", "final")]
    found = Check.parse(check).fault_in(reply, tool_chat())
    assert found is None if fault is None else fault in found


def test_intervals_are_wilsons():
    assert PassRate(7, 10).interval == pytest.approx((0.3968, 0.8922), abs=1e-4)
    assert PassRate(700, 1000, set(range(10))).interval == PassRate(7, 10).interval


def test_variants_are_run_to_the_end_and_compared(encoding):
    variants = [
        {"name": "low", "instructions": "Guess."},
        {"name": "high", "reasoning_effort": "high"},
    ]
    checks = ["calls=count_jars", "contains=Three"]
    suite = suite_of(
        checks=checks,
        variants=variants,
        runs=6,
        tool_results={"count_jars": 3},
        sampling={"seed": 5},
    )
    backend, report = Scripted(encoding, script), Report(["low", "high"])
    results = run(encoding, suite, backend)
    for result in results:
        report.add(Result.from_dict(json.loads(json.dumps(result.to_dict()))))
    low, high = report.to_dict().values()
    assert (low["passed"], high["passed"], high["runs"], high["against_first"]) == (
        0,
        6,
        6,
        "better",
    )
    assert high["repairs"] == {"bare-tool-name": 6}
    reply = next(result.messages for result in results if result.passed)
    assert [message.text for message in reply] == ["Hm.", '{"shelf":2}', "3", "Three jars."]
    assert {job.sampling.seed for _, job in backend.jobs} == set(range(5, 11))
    assert all(
        ("Guess." in prompt) != ("high" in prompt) and "Three" not in prompt
        for prompt, _ in backend.jobs
    )


def test_a_model_that_never_stops_calling_is_stopped(encoding):
    backend = Scripted(encoding, lambda *_: scripted.call("functions.count_jars", '{"shelf":2}'))
    suite = suite_of(checks=["contains=Three"], tool_results={"count_jars": "3"}, max_steps=2)
    (result,) = run(encoding, suite, backend)
    assert (result.finish_reason, len(result.messages), result.passed) == ("max_steps", 4, False)


def test_only_a_run_with_the_same_row_settings_and_model_is_taken_from_before(encoding):
    suite = suite_of(checks=["contains=idea"], rows=[ROW, ROW])
    done = {result.key: result for result in run(encoding, suite)}
    for again, options, expected in (
        (suite, {}, 0),
        (suite._replace(runs=2), {}, 2),
        (suite, {"identity": "adapter"}, 2),
        (suite_of(checks=["contains=No"]), {}, 1),
    ):
        backend = Scripted(encoding, script)
        assert (
            len(run(encoding, again, backend, done=done, **options))
            == len(again.cases) * again.runs
        )
        assert len(backend.jobs) == expected


def test_runs_overlap_up_to_the_concurrency(encoding):
    class Counting(Scripted):
        busy = most = 0

        def schedule(self, events):
            return events

        async def generate(self, job):
            self.busy += 1
            await asyncio.sleep(0.01)
            self.most, self.busy = max(self.most, self.busy), self.busy - 1
            async for step in super().generate(job):
                yield step

    backend = Counting(encoding, script)
    run(encoding, suite_of(checks=["contains=idea"], runs=9), backend, concurrency=3)
    assert backend.most == 3


def test_a_refused_row_fails_but_a_broken_server_ends_the_evaluation(encoding):
    backend, suite = Scripted(encoding, script), suite_of(checks=["not_calls"])
    backend.declare(context_length=10)
    (result,) = run(encoding, suite, backend)
    assert (result.finish_reason, result.passed) == ("error", False)

    def broken(*_):
        raise EngineError("The server has gone.")

    with pytest.raises(EngineError):
        run(encoding, suite, Scripted(encoding, broken))


def test_any_rows_are_a_suite_with_checks_of_their_own_and_shared_ones():
    table = "prompt,checks\nHow many?,contains=3\nWhich?,\n"
    suite = read_suite(read_rows(table, "f.csv"), [Check("not_calls")])
    assert [list(map(str, case.checks)) for case in suite.cases] == [
        ["not_calls", "contains=3"],
        ["not_calls"],
    ]
    assert suite.warnings == []
    with pytest.raises(FileError, match=r"line 2.*no check"):
        read_suite(read_rows(lines({**ROW, "checks": ["calls"]}, ROW)))


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"harmony_eval": 2}, "version 1"),
        ({"run": 3}, "run: is no setting"),
        ({"runs": 0}, "above zero"),
        ({"checks": ["equals=3"]}, "must be one of"),
        ({"checks": ["matches=("]}, "not valid"),
        ({"checks": ["python=1"]}, "--allow-python"),
        ({"rows": [{**ROW, "checks": ["not_python=1"]}]}, "--allow-python"),
        ({"variants": [{"name": "a", "effort": "low"}]}, r"variants\[0\].effort"),
        ({"sampling": {"temperature": 9}}, "temperature"),
        ({"rows": []}, "no row"),
    ],
)
def test_a_bad_suite_is_refused_before_anything_runs(fields, complaint):
    with pytest.raises(InputError, match=complaint):
        suite_of(**{"checks": ["calls"], **fields})
