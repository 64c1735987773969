"""A job reads and changes only the conversation that it was started in."""

import threading

import pytest
from playwright.sync_api import expect

from tests.inference.scripted import FINAL
from tests.web.playground import user
from tests.web.scripted_server import forecaster, serving
from tests.web.test_workbench import AGENT, connect, expect_last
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
    app.click(button)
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
