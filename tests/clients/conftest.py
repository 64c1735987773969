"""One worker in front of a scripted model, and an empty home for each client."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.inference.loopback import mock_server
from tests.inference.scripted import FINAL, START, Wire, reply_so_far
from tests.worker.examples import read_examples
from tests.worker.serving import PATIENCE, worker

FOLDER = Path(__file__).parent
KEY = "secret"
CODEX = FOLDER / "node_modules/.bin/codex"
NO_TELEMETRY = """
[analytics]
enabled = false
[features]
plugins = false
apps = false
"""


class Agent:
    """A model that makes `calls`, one after each result, answers, and then answers again."""

    def __init__(self, wire):
        self.wire, self.calls = wire, []

    def __call__(self, prompt, is_constrained):
        step = prompt.count("<|call|>")
        if f"{FINAL}Done." in prompt:
            text = f"{FINAL}You are welcome.<|return|>"
        elif step < len(self.calls):
            text = f"<|channel|>analysis<|message|>Step {step}.<|end|>{START}{self.calls[step]}"
        else:
            text = f"<|channel|>analysis<|message|>Enough.<|end|>{START}{FINAL}Done.<|return|>"
        turn = reply_so_far(prompt)
        return text[len(turn) :]

    def check(self, *results):
        """The results and the reasoning between calls came back, and old reasoning was dropped."""
        *earlier, last = self.wire.prompts
        in_task = [prompt for prompt in earlier if "Thanks." not in prompt][-1]
        assert re.search(".*".join(map(re.escape, results)), in_task, re.DOTALL)
        assert re.findall(r"analysis<\|message\|>(Step \d)", in_task) == [
            f"Step {step}" for step in range(len(self.calls))
        ]
        assert all(text in last for text in (*results, "Done.", "Thanks."))
        assert "analysis<|message|>" not in last


@pytest.fixture(scope="session")
def front(encoding):
    wire = Wire("vllm", encoding, None)
    with wire.serve() as url, worker("--model", url, "--api-key", KEY) as served:
        yield wire, served
        assert "Traceback" not in served.log


@pytest.fixture
def agent(front):
    wire, served = front
    wire.script = agent = Agent(wire)
    agent.url = served.url
    agent.served = served
    wire.requests.clear()
    wire.refusals = []
    return agent


@pytest.fixture
def run(tmp_path):
    """Runs a client with an empty home. Anything that it sends elsewhere fails the test."""
    strays = []

    def refuse(request, _):
        strays.append(request.path)
        return 403, {}, b""

    def run(*command, **variables):
        proxies = dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY"], proxy) | {"NO_PROXY": "127.0.0.1"}
        env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), **proxies, **variables}
        done = subprocess.run(
            list(map(str, command)),
            cwd=tmp_path,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    with mock_server(refuse) as proxy:
        yield run
    assert strays == []


def recipe(language, url):
    examples = [code for kind, code in read_examples("agents.md") if kind == language]
    return [
        code.replace("http://127.0.0.1:8000", url).replace('"none"', f'"{KEY}"')
        for code in examples
    ]


@pytest.fixture
def codex(agent, run, tmp_path):
    (tmp_path / ".codex").mkdir()
    (config,) = recipe("toml", agent.url)
    (tmp_path / ".codex/config.toml").write_text(f'{config}env_key = "KEY"\n{NO_TELEMETRY}')

    def converse(*flags):
        command = [CODEX, "exec", "--skip-git-repo-check", "-s", "danger-full-access", *flags]
        first = run(*command, "Do it.", KEY=KEY)
        return (first + run(*command, "resume", "--last", "Thanks.", KEY=KEY)).splitlines()

    return converse
