"""One worker in front of a scripted model, and an empty home for each client."""

import re

import pytest

from tests.clients.running import CODEX_EXEC, KEY, runner, set_up_codex
from tests.inference.scripted import FINAL, START, Wire, reply_so_far
from tests.worker.serving import worker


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
    with runner(tmp_path) as run:
        yield run


@pytest.fixture
def codex(agent, run, tmp_path):
    set_up_codex(tmp_path, agent.url)

    def converse(*flags):
        first = run(*CODEX_EXEC, *flags, "Do it.", KEY=KEY)
        second = run(*CODEX_EXEC, *flags, "resume", "--last", "Thanks.", KEY=KEY)
        return (first + second).splitlines()

    return converse
