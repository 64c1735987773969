"""However a run ends, and whatever the user does meanwhile, no text is lost."""

import re

import pytest
from playwright.sync_api import expect

from tests.web.playground import user
from tests.worker.script import SCENES

COUNTING = "Counting: one two three"
WEATHER = SCENES["call"].conversation.to_dict()["messages"]


def answer(text):
    return {"role": "assistant", "channel": "final", "content": text}


@pytest.fixture
def app(app, host):
    app.use_model(host)
    return app


def count(app, again=False):
    app.run("Run again") if again else app.run()
    expect(app.reply.get_by_role("article")).to_contain_text(COUNTING)


def stop(app):
    app.click("Stop")
    expect(app.button("Stop")).to_be_hidden()


def test_what_is_typed_while_a_reply_streams_stands_beside_it(app):
    app.load([user("Hi"), user("Count for ever.")])
    count(app)
    app.text_of(1).fill("Edited meanwhile")
    app.click("Add user message")
    app.page.keyboard.type("Typed ahead")
    stop(app)
    first, _, reply, ahead = app.texts()
    assert (first, reply[: len(COUNTING)], ahead) == ("Edited meanwhile", COUNTING, "Typed ahead")
    expect(app.cards.nth(2)).to_contain_text("cut short")


def test_a_reply_goes_to_its_own_conversation_and_spares_unfinished_json(app):
    app.load([user("Count for ever.")])
    app.name.fill("The counting one")
    count(app)
    app.choose("JSON")
    app.type_into(app.field("Conversation as JSON"), "[unfinished")
    app.example("The smallest prompt")
    stop(app)
    assert COUNTING not in "".join(app.texts())
    app.show("The counting one")
    expect(app.field("Conversation as JSON")).to_have_text("[unfinished")
    app.choose("Cards")
    expect(app.aside).to_contain_text(COUNTING)


def test_running_again_never_costs_the_earlier_answer(app):
    app.load([user("Count for ever."), answer("Written by hand")])
    count(app, again=True)
    stop(app)
    assert app.texts()[-1] == "Written by hand"
    expect(app.aside).to_contain_text(COUNTING)

    app.text_of(1).fill("Hello!")
    app.run("Run again")
    app.expect_run("Finished")
    assert app.texts()[-1] == "Hello! 🦀 How can I help?"
    app.click("Put back", app.aside)
    assert app.texts() == ["Hello!", "Written by hand"]
    expect(app.aside).to_contain_text("How can I help?")


def test_a_typed_result_and_a_reply_in_progress_outlast_a_reload(app):
    app.load(WEATHER)
    app.name.fill("The weather one")
    app.run()
    app.field("Tool result").fill('{"celsius":21}')
    app.tab("Prompt")
    app.load([user("Count for ever.")])
    count(app)
    app.page.reload()
    expect(app.text_of(2)).to_have_value(re.compile(COUNTING))
    expect(app.runs.first).to_contain_text(f"Stopped {COUNTING}")

    app.show("The weather one")
    expect(app.field("Tool result")).to_have_value('{"celsius":21}')
    app.run()
    app.expect_run("Finished")
    assert app.texts()[-2:] == ['{"celsius":21}', "It is 21 degrees in Paris."]


def test_each_open_call_gets_its_own_result(app):
    call = {"role": "assistant", "channel": "commentary", "recipient": "functions.get_weather"}
    app.load([*WEATHER, {**call, "content": '"Oslo"'}, {**call, "content": '"Rome"'}])
    app.field("Tool result 2").fill("Warm")
    app.field("Tool result 1").fill("Cold")
    app.click("Send the results and go on")
    app.expect_run("Finished")
    assert app.texts()[-5:-1] == ['"Oslo"', '"Rome"', "Cold", "Warm"]


def test_a_call_cut_by_the_limit_is_shown_as_cut(app):
    app.load(WEATHER)
    app.set_sampling(max_tokens=36)
    app.run()
    app.expect_run("Reached the limit")
    expect(app.panel).to_contain_text("The call to functions.get_weather was cut short")
    expect(app.cards.last).to_contain_text("cut short")
    expect(app.field("Tool result")).to_be_hidden()


def test_what_cannot_run_gets_a_plain_message(app):
    app.menu("New conversation")
    app.run()
    expect(app.panel.get_by_role("alert")).to_have_text(re.compile("^There is nothing to run yet"))
    app.load([user("Hello!")])
    app.set_sampling(temperature="0,7")
    app.run()
    expect(app.panel.get_by_role("alert")).to_have_text(
        "Temperature must be a number from 0 to 2, not “0,7”."
    )
    expect(app.cards).to_have_count(1)


def test_the_reply_to_a_long_conversation_is_in_view(app):
    app.load([user("filler\n" * 5)] * 60)
    app.run()
    app.expect_run("Finished")
    expect(app.text_of(62)).to_be_in_viewport()
