"""Follows docs/evaluation.md against a scripted server."""

import asyncio
import json
import re
import shlex

import pytest

from tests.evaluation.test_evaluation import script
from tests.inference.scripted import FINAL, Wire, call, events
from tests.marks import posix_only
from tests.support import ROOT, run_harmony

pytestmark = pytest.mark.slow

PAGE = re.findall(r"(?ms)^```(\w+)\n(.*?)^```$", (ROOT / "docs" / "evaluation.md").read_text())
# The first example in each language.
BLOCKS = dict(reversed(PAGE))


def example(language, word):
    return next(code for kind, code in PAGE if kind == language and word in code)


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
    exec(example("python", "pass_rates"), names := {})
    totals = asyncio.run(names["pass_rates"](served[1]))
    assert [variant["rate"] for variant in totals.values()] == [0, 1]


@posix_only
def test_results_are_as_private_as_the_rows_and_are_never_read_as_rows(served, tmp_path):
    (tmp_path / "rows").mkdir()
    (tmp_path / "rows" / "a.csv").write_text("prompt,completion\nHow many?,Three.\n")
    (tmp_path / "rows" / "a.csv").chmod(0o600)
    command = ["eval", "rows", "--model", served[1], "--check", "contains=idea"]
    for _ in range(2):
        status, _, said = run_harmony(*command, "--output", "rows/results.jsonl", "--resume")
        assert status == 0, said
    assert "1 of 1 runs" in said
    assert (tmp_path / "rows" / "results.jsonl").stat().st_mode & 0o777 == 0o600


def test_a_finished_file_is_never_passed_off_as_new(served, tmp_path):
    wire, _, command = served
    command += ["--runs", 1, "--json"]
    assert run_harmony(*command)[0] == 1
    wire.script = lambda prompt, _: script(f"{prompt} Reasoning: high", False)  # New weights.
    status, printed, said = run_harmony(*command)
    assert (status, printed, "is finished" in said) == (2, "", True)
    assert run_harmony(*command, "--force")[0] == 0
    assert len((tmp_path / "results.jsonl").read_text().splitlines()) == 2


def test_flags_overrule_the_file_at_their_default_values_and_make_variants(served, tmp_path):
    wire, url, _ = served
    own = {"dialect": "template", "schemas": "reference", "add_date": False, "format": "sharegpt"}
    tool = {"name": "count_jars", "parameters": {"properties": {"n": {"enum": [1, 2]}}}}
    rows = [{"input": f"Shelf {number}?", "tools": [tool]} for number in range(9)]
    (tmp_path / "own.json").write_text(json.dumps({"harmony_eval": 1, "rows": rows, **own}))
    flags = "--dialect reference --schemas full --format auto --date today --limit 6"
    flags += " --effort high,low --check calls --fail-if-worse"
    status, _, said = run_harmony("eval", "own.json", "--model", url, *flags.split())
    assert status == 1
    assert "low: 0 of 6 passed, 0% (0% to 39%); worse than high" in said
    assert "rows worse than in high: 6\n    own.json, rows, line 1\n" in said
    assert all("1 | 2" in prompt and "Current date" in prompt for prompt in wire.prompts)


class Mangling(Wire):
    """Its raw route is sound. Its chat API spoils every fourth call, each time in another way."""

    FAULTS = (
        {"tool_calls": [{"function": {"name": "count_jars<|channel|>", "arguments": "{}"}}]},
        {"tool_calls": [{"function": {"name": "count_jars", "arguments": '{"shelf":'}}]},
        {"content": "analysisHm.assistantcommentary to=functions.count_jars json{}"},
        {"reasoning": "I should call count_jars."},
        (500, {}, b'{"error":"error parsing tool call: raw=..."}'),
    )

    def __init__(self, encoding):
        super().__init__("vllm", encoding, lambda *_: call("functions.count_jars", "{}"))
        self.chats = []
        self.keys = set()

    def _respond(self, request, content):
        self.keys.add(request.headers.get("Authorization"))
        return super()._respond(request, content)

    def vllm_v1_chat_completions(self, body):
        self.chats.append(body)
        turn, rest = divmod(len(self.chats), 4)
        sound = {"tool_calls": [{"function": {"name": "count_jars", "arguments": "{}"}}]}
        delta = sound if rest else self.FAULTS[turn % len(self.FAULTS)]
        if isinstance(delta, tuple):
            return delta
        return events([{"choices": [{"delta": delta, "finish_reason": "stop"}]}])


def test_the_second_example_shows_what_a_servers_own_api_costs(encoding, tmp_path):
    (tmp_path / "ollama.json").write_text(example("json", "direct"))
    wire = Mangling(encoding)
    with wire.serve() as url:
        command = example("sh", "ollama.json").replace("http://localhost:11434", url)
        status, _, said = run_harmony(*shlex.split(command)[1:], cwd=tmp_path)
    assert status == 1
    assert set(example("text", "alone").splitlines()) <= set(said.splitlines()), said
    assert len(wire.chats) == 40
    assert wire.chats[0]["messages"] == [{"role": "user", "content": "How many jars?"}]


def test_a_key_goes_only_where_the_command_line_allows(encoding, tmp_path):
    first = Mangling(encoding)
    second = Mangling(encoding)
    with first.serve() as first_url, second.serve() as second_url:
        variants = [
            {"name": "a", "server": first_url, "direct": True, "api_key_env": "A_KEY"},
            {"name": "b", "server": f"{second_url}/v1", "direct": True, "api_key_env": "B_KEY"},
        ]
        suite = json.loads(example("json", "direct")) | {"variants": variants, "runs": 1}
        (tmp_path / "two.json").write_text(json.dumps(suite))

        def run(a_url, b_url):
            flags = ["--allow-key", f"A_KEY={a_url}", "--allow-key", f"B_KEY={b_url}"]
            keys = {"A_KEY": "a", "B_KEY": "b", "HARMONY_REMOTE_API_KEY": "c"}
            return run_harmony("eval", "two.json", *flags, cwd=tmp_path, **keys)

        status, _, said = run(first_url, first_url)
        assert (status, first.keys, second.keys) == (2, set(), set())
        assert f"--allow-key B_KEY={second_url}" in said
        assert run(first_url, second_url)[0] == 0
    assert (first.keys, second.keys) == ({"Bearer a"}, {"Bearer b"})


def test_a_benchmark_runs_as_it_is_published(served, tmp_path):
    wire, url, _ = served
    rows = [{"question": f"Jars in {n} crates?", "answer": f"So.\n#### {n},200"} for n in (1, 2)]
    (tmp_path / "gsm8k.jsonl").write_text("\n".join(map(json.dumps, rows)))
    wire.script = lambda *_: f"{FINAL}4 x 300, so \\boxed{{1200}}<|return|>"
    command = example("sh", "gsm8k").replace("http://localhost:11434", url)
    _, printed, said = run_harmony(*shlex.split(command)[1:])
    results = [json.loads(line) for line in printed.splitlines()]
    assert {(r["taken"], r["expected"], r["passed"]) for r in results} == {
        ("1200", "1200", True),
        ("1200", "2200", False),
    }
    assert "high: 1 of 2 passed" in said
