"""Traffic: a real worker in front of a scripted model, and a real client."""

import os
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

import openai
import pytest
from playwright.sync_api import expect

from tests.inference.scripted import FINAL, THOUGHT
from tests.web.playground import user
from tests.web.scripted_server import results_in, serving
from tests.web.test_accessibility import AXE
from tests.web.test_logs import Table
from tests.web.tools import ROOT, require

TOOL = {"type": "function", "function": {"name": "count", "parameters": {"type": "object"}}}
SLIP = '<|channel|>commentary to=functions.count<|channel|>commentary<|message|>{"shelf":2}<|call|>'


def counter(prompt, _is_constrained):
    return f"{FINAL}Three jars.<|return|>" if results_in(prompt) else THOUGHT + SLIP


@contextmanager
def logging_worker(site, model_url, log):
    """Gives the link that it prints."""
    programs = Path(require(os.environ.get("HARMONY_WORKER_BIN"), "HARMONY_WORKER_BIN"))
    command = [programs / "harmony", "serve", "--port", "0", "--model", model_url, "--log", log]
    environment = {**os.environ, "HARMONY_SITE": str(site)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, env=environment, text=True, **pipes) as process:
        try:
            links = (re.search(r"http://\S+#traffic=\S+", line) for line in process.stdout)
            yield next(filter(None, links))[0]
        finally:
            process.kill()


class Agent:
    def __init__(self, link, task):
        self.client = openai.OpenAI(base_url=link.partition("#")[0] + "v1", api_key="none")
        self.messages = [{"role": "system", "content": "It is 9:00."}, user(task)]

    def step(self):
        request = {"model": "gpt-oss", "messages": self.messages, "tools": [TOOL]}
        reply = self.client.chat.completions.create(**request).choices[0].message
        self.messages.append(reply.model_dump(exclude_none=True))
        for call in reply.tool_calls or ():
            self.messages.append({"role": "tool", "tool_call_id": call.id, "content": "3"})


def test_requests_appear_in_their_runs_and_each_can_be_looked_into(new_playground, site, tmp_path):
    app = new_playground()
    table = Table(app)
    request = app.page.get_by_role("region", name="Request", exact=True)
    with serving(counter) as wire, logging_worker(site, wire.url, tmp_path / "log.jsonl") as link:
        app.visit(link.partition("#")[0]).click("Traffic")
        app.field("API key or link").fill("a guess")
        app.click("Show the traffic")
        expect(app.page.get_by_role("alert")).to_contain_text("The worker refused that.")
        app.page.goto(link)
        expect(app.page.get_by_text("Waiting for a request")).to_be_visible()

        first, second = Agent(link, "How many jars?"), Agent(link, "And tins?")
        first.step()
        expect(table.rows).to_have_count(1)
        first_prompt = wire.prompts[-1]
        second.step()
        first.messages[0]["content"] = "It is 9:01."
        first.step()
        with pytest.raises(openai.BadRequestError):
            first.client.chat.completions.create(model="gpt-oss", messages=[])
        runs = table.rows.locator("[role=gridcell]:nth-child(3)")
        expect(runs).to_have_text(["Run 1", "Run 1, step 2", "Run 2", "Run 4"])
        expect(table.rows.last).to_contain_text("400")

        table.rows.first.click()
        expect(app.field("Prompt of the request")).to_contain_text("How many jars?<|end|>")
        expect(request.locator(".repaired").first).to_be_visible()
        expect(app.field("Raw output")).to_contain_text("repeated-channel")
        expect(app.field("Reply to the client")).to_contain_text('{"shelf":2}')
        app.click("Add to an evaluation")
        expect(app.notices).to_contain_text("now has 1 row")

        table.grid.press("ArrowDown")
        expect(request).to_contain_text(re.compile(r"\d+ tokens had to be read again"))
        expect(request.locator(".diff .ours")).to_contain_text("It is 9:01")
        app.page.evaluate(AXE)
        findings = app.page.evaluate("axe.run('main')")["violations"]
        assert [rule for rule in findings if rule["impact"] in ("serious", "critical")] == []
        app.click("Compare them")
        expect(app.field("Differences")).to_contain_text("It is 9:0")
        # The worker sent the model's slip back to it, and a card has no place for that.
        expect(app.field("Notes on what was opened")).to_contain_text("not render to quite")
        table.rows.first.click()
        app.click("Edit and run")
        expect(app.name).to_have_value("Traffic, row 1")
        app.run()
        app.expect_run("Called a tool")
        assert wire.prompts[-1] == first_prompt

        expect(table.rows).to_have_count(5)
        app.page.reload()
        expect(table.rows).to_have_count(5)
        stored = app.page.evaluate("JSON.stringify([localStorage, sessionStorage])")
        assert link.partition("=")[2] not in stored
        app.show("Requests to evaluate")
        app.choose("Evaluate")
        app.field("Runs of each").fill("1")
        app.click("Start the runs")
        expect(app.page.get_by_role("region", name="Results")).to_contain_text("1 of 1 run")
    expect(app.page.get_by_text("Traffic has ended.")).to_be_visible()

    # The file of a log opens the same way, whatever its lines hold.
    app.choose_file("saved.jsonl", (ROOT / "tests/cases/request-log-1.jsonl").read_bytes())
    expect(table.count).to_have_text("14 rows")
    for row in table.rows.all():
        row.click()
        number = row.get_by_role("gridcell").nth(1).inner_text()
        expect(request.get_by_role("heading", level=2)).to_have_text(f"Row {number}")
