"""A job reads and changes only the conversation that it was started in."""

import json
import re
import threading

import pytest
from playwright.sync_api import expect

from tests.inference.scripted import FINAL
from tests.web.playground import user
from tests.web.scripted_server import forecaster, serving
from tests.web.test_workbench import AGENT, connect, downloaded, expect_last, show_evaluation
from tests.web.workers import KEY
from tests.worker.script import GREETING, SCENES


@pytest.fixture
def server(app):
    """It holds each reply back until `may_answer` is set."""

    def script(*asked):
        wire.may_answer.wait(60)
        return wire.reply(*asked)

    with serving(script) as wire:
        wire.reply = lambda *_: f"{FINAL}Hello.<|return|>"
        wire.may_answer = threading.Event()
        wire.may_answer.set()
        connect(app, wire.url)
        yield wire
        wire.may_answer.set()


def start_and_leave(app, server, name, button):
    app.name.fill(name)
    server.may_answer.clear()
    app.run(button)
    expect(app.reply).to_be_visible()
    app.example("The smallest prompt")


def test_a_run_to_the_end_goes_on_while_another_conversation_is_on_show(app, server):
    server.reply = forecaster
    app.example(AGENT)
    start_and_leave(app, server, "The agent", "Run to the end")
    other = app.texts()
    server.may_answer.set()
    expect(app.button("Stop")).to_be_hidden()
    assert app.texts() == other
    app.show("The agent")
    expect_last(app, 'Yes, it is {"celsius": 3} in Oslo.')


def test_a_failure_elsewhere_is_told_as_one(app, server):
    server.reply = lambda *_: 1 / 0
    app.load([user("Hi"), {"role": "assistant", "channel": "final", "content": "Yo"}])
    start_and_leave(app, server, "Doomed", "Run again")
    server.may_answer.set()
    expect(app.notices).to_contain_text("The run of “Doomed” failed.")


def test_a_conversation_that_is_deleted_during_its_run_stays_deleted(app, server):
    app.load([user("Hi"), {"role": "assistant", "channel": "final", "content": "Yo"}])
    start_and_leave(app, server, "Unwanted", "Run again")
    app.click("Conversations")
    app.saved.filter(has_text="Unwanted").get_by_role("button", name="Delete").click()
    server.may_answer.set()
    app.click("Close", app.dialog)
    expect(app.button("Stop")).to_be_hidden()
    app.click("Conversations")
    expect(app.saved.first).to_be_visible()
    expect(app.saved.filter(has_text="Unwanted")).to_have_count(0)


def test_another_token_is_tried_in_the_runs_own_conversation_and_costs_no_reply(app, worker):
    opening = SCENES["greeting"].conversation.to_dict()["messages"]
    app.load(opening)
    app.name.fill("ONE")
    connect(app, worker.url, KEY)
    app.set_sampling(max_tokens=40)
    app.field("Show token probabilities").check()
    app.run()
    expect_last(app, GREETING)

    def pick_another_token():
        app.runs.first.get_by_role("button").first.click()
        app.page.get_by_role("region", name="Token probabilities").locator(".chance").nth(
            -3
        ).click()
        app.field("Alternatives").get_by_role("button").nth(1).click()

    app.field("API key").fill("wrong")
    pick_another_token()
    expect(app.panel.get_by_role("alert")).to_contain_text("API key")
    expect_last(app, GREETING)

    app.field("API key").fill(KEY)
    app.load([*opening, user("Only in TWO")])
    app.name.fill("TWO")
    pick_another_token()
    expect(app.name).to_have_value("ONE")
    expect(app.aside).to_contain_text(GREETING)
    app.show("TWO")
    expect_last(app, "Only in TWO")
    app.field("Show token probabilities").uncheck()


@pytest.mark.long
def test_an_evaluation_goes_on_with_its_own_file_and_server_and_its_exports_open(app, server, host):
    def answer_two(*_):
        if len(server.prompts) > 4:
            server.may_answer.clear()
            server.may_answer.wait(60)
        return f"{FINAL}Hello.<|return|>"

    rows = (
        json.dumps({"messages": [user(f"Row {n}")], "checks": ["contains=H"]}) for n in range(9)
    )
    app.load([user("Not a row")])
    show_evaluation(app)
    with app.page.expect_file_chooser() as chooser:
        app.click("Use a file's rows")
    data = "\n".join(rows).encode()
    chooser.value.set_files({"name": "rows.jsonl", "mimeType": "text/plain", "buffer": data})
    app.field("Runs of each").fill("1")
    server.requests.clear()
    server.reply = answer_two
    app.click("Start the runs")
    results = app.page.get_by_role("region", name="Results")
    unfinished = re.compile("[1-4] of 9 runs")
    expect(results).to_contain_text(unfinished)

    app.page.reload()
    expect(results).to_contain_text(unfinished)
    expect(results).to_contain_text(f"{server.url} · max tokens 2000 · temperature 0")
    server.reply = lambda *_: f"{FINAL}Hello.<|return|>"
    server.may_answer.set()
    second_tab = app.page.context.new_page()
    second_tab.goto(f"{host.url}?view=run")
    second_tab.get_by_role("radio", name="Evaluate").check()
    expect(second_tab.get_by_role("region", name="Results")).to_contain_text(unfinished)

    with serving(server.reply) as other:
        connect(app, other.url)
        app.click("Go on")
        expect(app.panel.get_by_role("alert")).to_contain_text(f"at {server.url}")
    connect(app, server.url)
    app.click("Go on")
    expect(second_tab.get_by_role("region", name="Results")).to_contain_text("9 of 9 runs")
    second_tab.close()
    assert not any("Not a row" in prompt for prompt in server.prompts)

    lines = downloaded(app, "Download the results")
    suite = downloaded(app, "Export for CI")
    app.choose_file("results.jsonl", lines)
    expect(app.name).to_have_value("results.jsonl")
    expect(results.get_by_role("row").filter(has_text="Passed")).to_contain_text("9 of 9")
    app.choose_file("evaluation.json", suite)
    expect(app.field("Value of check 1")).to_have_value("H")
    assert json.loads(downloaded(app, "Export for CI")) == json.loads(suite)
    show_evaluation(app, False)
