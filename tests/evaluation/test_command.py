"""Follows docs/evaluation.md against a scripted server."""

import asyncio
import json
import re
import shlex

import pytest

from tests.evaluation.test_evaluation import script
from tests.inference.scripted import Wire
from tests.support import ROOT, run_harmony

pytestmark = pytest.mark.slow

BLOCKS = dict(
    re.findall(r"(?ms)^```(\w+)\n(.*?)^```$", (ROOT / "docs" / "evaluation.md").read_text())
)


@pytest.fixture
def served(encoding, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "jars.json").write_text(BLOCKS["json"])
    wire = Wire("vllm", encoding, script)
    with wire.serve() as url:
        yield wire, url, shlex.split(BLOCKS["sh"].replace("http://localhost:11434", url))[1:]


def test_the_command_reports_fails_and_resumes(served, tmp_path):
    wire, _, command = served
    status, printed, said = run_harmony(*command)
    assert (status, printed) == (1, ""), said
    assert set(BLOCKS["text"].splitlines()) <= set(said.splitlines())
    results = tmp_path / "results.jsonl"
    results.write_bytes(results.read_bytes()[:-30])  # As if it had been stopped there.
    wire.requests.clear()
    status, printed, said = run_harmony(*command, "--json", "--min-pass-rate", 0)
    assert (status, json.loads(printed)["variants"]["high"]["passed"]) == (0, 10)
    assert "19 of 20 runs" in said
    assert len([prompt for prompt in wire.prompts if "How many jars?" in prompt]) in (1, 2)
    assert len({json.loads(line)["key"] for line in results.read_text().splitlines()}) == 20


def test_results_go_to_standard_output_and_never_into_another_file(served, tmp_path):
    _, url, _ = served
    (tmp_path / "rows.csv").write_text("prompt,completion\nHow many?,Three.\n")
    command = ["eval", "rows.csv", "--model", url, "--check", "python='idea' in answer"]
    status, printed, _ = run_harmony(*command)
    assert (status, json.loads(printed)["passed"]) == (0, True)
    status, _, said = run_harmony(*command, "--output", "jars.json")
    assert (status, (tmp_path / "jars.json").read_text()) == (2, BLOCKS["json"])
    assert "no result of harmony eval" in said


def test_other_commands_say_what_an_evaluations_file_is(served):
    status, printed, said = run_harmony("render", "jars.json")
    assert (status, printed) == (2, "")
    assert "`harmony eval` runs it" in said


def test_the_python_example_gives_the_pass_rates(served):
    exec(BLOCKS["python"], names := {})
    totals = asyncio.run(names["pass_rates"](served[1]))
    assert [variant["rate"] for variant in totals.values()] == [0, 1]


def test_results_are_as_private_as_the_rows_and_are_never_read_as_rows(served, tmp_path):
    (tmp_path / "rows").mkdir()
    (tmp_path / "rows" / "a.csv").write_text("prompt,completion\nHow many?,Three.\n")
    (tmp_path / "rows" / "a.csv").chmod(0o600)
    command = ["eval", "rows", "--model", served[1], "--check", "contains=idea"]
    for _ in range(2):
        status, _, said = run_harmony(*command, "--output", "rows/results.jsonl")
        assert status == 0, said
    assert "1 of 1 runs" in said
    assert (tmp_path / "rows" / "results.jsonl").stat().st_mode & 0o777 == 0o600
