"""Given one date, `render`, `dataset` and a live worker make the same prompt."""

import json
from functools import partial

import pytest

from tests.clients import logged_traffic
from tests.files.test_request_log import TAUGHT, taught_by_line
from tests.inference.scripted import FINAL, Wire, continuation
from tests.support import run_harmony
from tests.test_one_prompt import REQUEST, SAY, TWO_CALLS, TYPED
from tests.worker.serving import worker


@pytest.mark.parametrize(
    ("dialect", "date"),
    [
        ("reference", "2025-08-05"),
        ("oss", "2025-08-05"),
        ("template", "2025-08-05"),
        ("template", "none"),
    ],
)
def test_a_chat_with_nested_tools_is_served_as_it_is_rendered_and_taught(encoding, dialect, date):
    flags = ["--dialect", dialect, "--date", date]
    request = {**REQUEST, "messages": TWO_CALLS}
    wire = Wire("vllm", encoding, partial(continuation, writes=f"{FINAL}Hi.<|return|>"))
    with wire.serve() as url, worker("--model", url, *flags) as served:
        assert served.http.post("/v1/chat/completions", json=request).status_code == 200
    served_prompt = next(prompt for prompt in wire.prompts if "How many jars?" in prompt)

    assert run_harmony("render", *flags, stdin=json.dumps(request).encode())[1] == served_prompt
    row = json.dumps({**request, "messages": [*TWO_CALLS, SAY]}).encode()
    example = json.loads(run_harmony("dataset", "-", "-", *flags, stdin=row)[1])
    assert encoding.decode(example["input_ids"]).startswith(served_prompt)
    assert ("Current date" in served_prompt) == (date != "none")
    assert (TYPED in served_prompt) == (dialect != "template")
    assert "You are in /pantry." in served_prompt
    assert "to=functions.weigh" in served_prompt


def test_the_log_that_a_worker_writes_today_is_taught_and_evaluated(encoding, tmp_path):
    log = tmp_path / "requests.jsonl"
    with Wire("vllm", encoding, logged_traffic.model).serve() as url:
        with worker("--model", url, "--log", log) as served:
            logged_traffic.use(served.http)
        lines = [json.loads(line) for line in log.read_text().splitlines()]
        assert taught_by_line(encoding, lines) == TAUGHT

        with worker("--model", url) as served:
            flags = ["--model", served.url, "--check", "correct", "--direct"]
            status, _, said = run_harmony("eval", log, *flags)
    assert status == 0, said
    assert "direct: 9 of 9 passed" in said
