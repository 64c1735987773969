"""What passes, what fails and what is only an error. The model is scripted."""

import json
import os
import time
from math import comb

import pytest

from harmony import InputError
from harmony.evaluation import Check, Report, Result, read_results, read_suite
from harmony.evaluation.rates import paired_p_value
from harmony.files import read_rows
from harmony.inference import retries
from harmony.inference.errors import EngineError
from tests.evaluation.test_evaluation import ROW, run, script, suite_of
from tests.evaluation.test_tools import results_of
from tests.files.samples import lines
from tests.inference.scripted import FINAL, Scripted, call
from tests.marks import posix_only
from tests.support import ROOT

ANSWER = f"{FINAL}Done.<|return|>"


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(retries, "BACKOFF_SECONDS", (0, 0))


def totals_of(results, names=("default",)):
    report = Report(list(names))
    for result in results:
        report.add(result)
    return report.to_dict()


@pytest.mark.parametrize(
    ("writes", "fields", "reason"),
    [
        (f"{FINAL}On and on and on.<|return|>", {"sampling": {"max_tokens": 5}}, "length"),
        (call("functions.count_jars", '{"shelf":2}'), {"max_steps": 2}, "max_steps"),
        ("<|return|>", {}, "unusable"),
    ],
)
def test_a_run_that_does_not_end_well_fails_whatever_its_checks_say(
    encoding, writes, fields, reason
):
    suite = suite_of(checks=["not_contains=Z"], tool_results={"count_jars": "3"}, runs=2, **fields)
    results = run(encoding, suite, Scripted(encoding, lambda *_: writes))
    assert [(r.finish_reason, r.outcome) for r in results] == [(reason, "failed")] * 2
    assert totals_of(results)["default"]["checks"]["not_contains=Z"]["passed"] == 0


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"checks": ["not_calls=count_jar"]}, 'Did you mean "count_jars"'),
        ({"checks": ["arguments_fit=count_jars "]}, "not declared"),
        ({"tool_results": {"count_jar": "3"}}, "tool_results names"),
        ({"rows": [ROW, {**ROW, "tool_results": {"jars": "3"}}]}, "line 2: tool_results"),
        ({"rows": [ROW, {"input": "Hi", "checks": ["not_calls=count_jars"]}]}, "line 2: the check"),
        ({"checks": ["not_contains= sorry"]}, "a space around"),
        ({"checks": ["not_contains =sorry"]}, "a space around"),
        ({"checks": ["contains= "]}, "needs a value"),
        ({"checks": ["not_calls="]}, "needs a value"),
        ({"checks": ["matches=Three|"]}, "every answer"),
        ({"checks": ["not_correct"]}, "Write just"),
        ({"check": ["calls"]}, "check: is no setting"),
        ({"rows": [{**ROW, "check": "contains=3"}]}, 'Did you mean "checks"'),
    ],
)
def test_a_check_that_cannot_fail_is_refused_before_any_run(fields, complaint):
    with pytest.raises(InputError, match=complaint):
        suite_of(**{"checks": ["calls"], **fields})


def test_a_check_of_every_row_may_name_a_tool_that_only_some_have():
    checks = ["not_calls=count_jars", "matches=^(?!.*sorry)"]
    assert len(suite_of(checks=checks, rows=[{"input": "Hi"}, ROW]).cases) == 2


def test_a_busy_server_is_tried_again_and_a_lasting_failure_is_counted_apart(encoding):
    refusals = [429, 503]

    def flaky(prompt, _):
        if "Bad" in prompt or refusals:
            raise EngineError("Not now.", status=500 if "Bad" in prompt else refusals.pop())
        return ANSWER

    rows = [{"input": text} for text in ("Good", *["Bad"] * 5, "Good too")]
    suite = suite_of(checks=["contains=Done"], rows=rows)
    results = run(encoding, suite, Scripted(encoding, flaky), concurrency=1)
    assert [result.outcome for result in results] == ["passed", *["error"] * 5, "passed"]
    totals = totals_of(results)["default"]
    assert (totals["rate"], totals["runs"], totals["errors"]) == (1, 2, 5)

    backend = Scripted(encoding, lambda *_: ANSWER)
    again = run(encoding, suite, backend, done={result.key: result for result in results})
    assert len(backend.jobs) == 5
    stored = read_results(result.to_dict() for result in [*results, *again])
    assert [result.outcome for result in stored] == ["passed"] * 7


def test_an_evaluation_stops_early_when_nothing_works(encoding):
    def down(*_):
        raise EngineError("Down.", status=502)

    backend = Scripted(encoding, down)
    with pytest.raises(EngineError, match="No run works"):
        run(encoding, suite_of(checks=["calls"], runs=100), backend)
    assert len(backend.jobs) < 30


def compared(first, second, runs=1):
    """Each argument has, for each row, how many of its runs pass."""
    results = [
        Result("", row, f"row {row}", name, number, {"c": fault}, [], "stop", [], 0, 0)
        for name, passes in (("b", second), ("a", first))
        for row, count in enumerate(passes)
        for number, fault in enumerate([None] * count + ["no"] * (runs - count))
    ]
    return totals_of(results, "ab")["b"]


def test_variants_are_compared_in_pairs():
    more = compared([1] * 50 + [0] * 50, [1] * 60 + [0] * 40)
    assert (more["against_first"], more["lost"]) == ("better", [])
    assert [row["row"] for row in more["gained"]] == list(range(50, 60))
    assert compared([0, 0], [1, 1])["against_first"] == "unclear"
    assert compared([1] * 50 + [0] * 50, [0] * 40 + [1] * 60)["against_first"] == "unclear"
    assert compared([9], [1], runs=10)["against_first"] == "worse"
    # However often they are repeated, two rows are two trials.
    repeated = compared([50, 40], [3, 0], runs=50)
    assert repeated["against_first"] == "unclear"
    assert repeated["lost"][0] == {"row": 0, "label": "row 0", "run": 3}


@pytest.mark.parametrize(("gained", "lost"), [(10, 0), (12, 5), (60, 40), (90, 62)])
def test_single_runs_get_mcnemars_exact_test(gained, lost):
    count = gained + lost
    exact = 2 * sum(comb(count, fewer) for fewer in range(lost + 1)) / 2**count
    assert paired_p_value([1] * gained + [-1] * lost + [0]) == pytest.approx(exact, rel=0.02)


def test_an_evaluation_and_results_of_the_first_release_still_open(encoding):
    stored = json.loads((ROOT / "tests/cases/evaluation-1.json").read_text())
    suite = read_suite(read_rows(json.dumps(stored["evaluation"])))
    results = read_results(stored["results"])
    for result, line in zip(results, stored["results"], strict=True):
        assert result.to_dict().items() >= (line | {"passed": result.passed}).items()
    assert [result.outcome for result in results] == ["failed", "passed", "failed"]
    backend = Scripted(encoding, script)
    encoding = encoding.with_options(schemas="full")
    assert len(run(encoding, suite, backend, done={r.key: r for r in results})) == 3
    assert not backend.jobs


def test_the_workers_log_is_a_suite_whose_unusable_lines_are_counted():
    log = (ROOT / "tests/cases/request-log-1.jsonl").read_bytes()
    suite = read_suite(read_rows(log[:50] + b"\n" + log), [Check("correct")])
    assert [str(case.answer) for case in suite.cases[1:3]] == ['count({"shelf": 2})', "Three jars"]
    assert (len(suite.cases), sorted(suite.left_out.values())) == (9, [2, 4])


@pytest.mark.slow
def test_runs_share_no_module_file_or_key_and_python_is_declared(encoding, monkeypatch):
    monkeypatch.setenv("MY_PASSWORD", "secret")
    code = (
        "import json, os, tempfile\n"
        "print(hasattr(json, 'x'), os.listdir(), os.getenv('MY_PASSWORD'))\n"
        "json.x = open('a', 'w'); tempfile.mkstemp();"
    )

    def coder(prompt, _):
        assert "## python" in prompt
        cell = f"<|channel|>analysis to=python<|message|>{code}<|call|>"
        return ANSWER if "<|call|>" in prompt else cell

    file = {"harmony_eval": 1, "rows": [{"input": "Hi"}], "python_tool": True, "runs": 2}
    suite = read_suite(read_rows(lines(file)), [Check("calls", "python")], allow_python=True)
    results = run(encoding, suite, Scripted(encoding, coder), concurrency=1)
    assert [result.messages[1].text for result in results] == ["False [] None\n"] * 2


@pytest.mark.slow
@posix_only
def test_a_time_limit_ends_child_processes_and_output_that_looks_like_an_error_is_output(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    cells = [
        "x = 1\nprint('[ERROR] The interpreter crashed.')",
        f"import subprocess\nsubprocess.run(['sleep', '60'], stdout=open({str(pipe)!r}, 'w'))",
        "x + 1",
    ]
    started = time.monotonic()
    assert results_of(cells, seconds=1)[1:] == ["[ERROR] Execution timed out after 1 seconds.", "2"]
    os.set_blocking(reader, True)
    assert os.read(reader, 1) == b""  # This waits for as long as `sleep` lives.
    assert time.monotonic() - started < 55
    os.close(reader)
