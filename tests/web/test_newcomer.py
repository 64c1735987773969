"""The first screen, the manual, and the keyboard's place."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.web.playground import user
from tests.web.test_accessibility import AXE

REQUEST = json.dumps({"model": "m", "messages": [user("Pasted anywhere")]})
SHIFTS = """
window.shifted = 0;
new PerformanceObserver(list => list.getEntries().forEach(entry => {
    const moved = entry.sources.filter(({ node }) => node?.matches?.(".welcome, .panes, .pane"));
    window.shifted += moved.length;
})).observe({ type: "layout-shift", buffered: true });
"""


def test_the_first_screen_offers_three_things_moves_nothing_and_goes_for_good(new_playground, host):
    app = new_playground()
    app.page.add_init_script(SHIFTS)
    app.visit(host.url)
    welcome = app.page.get_by_role("region", name="Welcome")
    expect(welcome).to_contain_text("gpt-oss")
    assert app.page.evaluate("shifted") == 0

    app.click("Read raw output")
    expect(app.field("Model output")).to_be_focused()
    app.click("See my request's prompt")
    app.paste(REQUEST)
    app.click("Open the text")
    expect(app.prompt).to_contain_text("Pasted anywhere")
    app.example("A tool call")
    app.click("Run a model")
    expect(app.field("Ways to run")).to_be_visible()
    # No other host resolves here, so the download fails.
    app.click("Run the small model")
    expect(app.panel.get_by_role("alert")).to_contain_text("run it another way")
    expect(app.name).to_have_value("A plain question")
    expect(app.field("Ways to run")).to_be_visible()

    app.click("Hide this for good")
    app.page.reload()
    expect(app.cards.first).to_be_visible()
    expect(welcome).to_be_hidden()


def test_a_request_works_wherever_it_is_pasted(app):
    for view, field in (("Parse", "Model output"), ("Compare", "The other prompt")):
        app.example("The smallest prompt")
        app.tab(view)
        app.field(field).focus()
        app.paste(REQUEST)
        expect(app.prompt).to_contain_text("<|message|>Pasted anywhere<|end|>")
    app.example("The smallest prompt")
    app.text_of(2).focus()
    app.paste(REQUEST)
    app.click("See its prompt")
    expect(app.prompt).to_contain_text("<|message|>Pasted anywhere<|end|>")


def test_each_view_and_each_code_links_to_its_place_in_the_manual(app):
    links = []
    app.example("What a schema loses")
    links.append(app.problems.get_by_role("link", name="schema-loss").get_attribute("href"))
    app.example("Repairing model output")
    links.append(app.panel.get_by_role("link", name="bare-tool-name").get_attribute("href"))
    app.example("A template that is slightly off")
    links.append(app.panel.get_by_role("link", name="differs-").get_attribute("href"))
    for view in ("Prompt", "Parse", "Compare", "Run"):
        app.tab(view)
        links.append(app.field(f"Help on {view}").get_attribute("href"))

    page = app.page.context.new_page()
    for link in links:
        page.goto(link)
        expect(page.locator(":target" if "#" in link else "h1")).to_be_in_viewport()
    page.evaluate(AXE)
    assert page.evaluate("axe.run({ resultTypes: ['violations'] })")["violations"] == []
    page.close()


@pytest.mark.parametrize(
    ("example", "buttons"),
    [
        ("A tool call", ["Remove get_weather"]),
        ("A tool call", ["Add user message", "Undo", "Redo"]),
        ("The smallest prompt", ["Delete", "Delete"]),
        ("Repairing model output", ["Add to the conversation"]),
        ("A tool call", ["Add user message", "Conversations", "Delete A tool call", "Close"]),
    ],
)
def test_the_focus_stays_on_the_page_when_its_button_goes(app, example, buttons):
    app.example(example)
    for name in buttons:
        app.button(name).first.press("Enter")
        app.expect_focus()


def test_escape_takes_back_a_name_and_stops_a_run(app, host):
    app.load([user("Count for ever.")])
    app.name.fill("Another name")
    app.name.press("Escape")
    expect(app.name).to_have_value("test.json")
    app.click("Conversations")
    app.click("Rename test.json")
    app.page.keyboard.type("Oops")
    app.page.keyboard.press("Escape")
    expect(app.button("Rename test.json")).to_be_visible()
    app.expect_focus()
    app.page.keyboard.press("Escape")

    app.use_model(host)
    app.run()
    expect(app.reply).to_contain_text("one two three")
    app.page.keyboard.press("Escape")
    app.expect_run("Stopped")


def test_a_long_prompt_shows_how_much_is_read_and_can_be_cancelled(app, host):
    app.load([user("many " * 40_000)])
    app.use_model(host)
    app.run()
    expect(app.reply).to_contain_text(re.compile(r"Read [1-9][\d,]+ of the prompt's 40,\d+ tokens"))
    app.click("Cancel", app.reply)
    app.expect_run("Stopped")


def test_a_pattern_that_would_take_for_ever_is_not_checked(app):
    schema = {"properties": {"name": {"type": "string", "pattern": "^([A-Za-z0-9]+ ?)+$"}}}
    function = {"name": "greet", "arguments": json.dumps({"name": "a" * 40 + "!"})}
    call = {"role": "assistant", "tool_calls": [{"id": "1", "function": function}]}
    tool = {"type": "function", "function": {"name": "greet", "parameters": schema}}
    app.choose_file("slow.json", json.dumps({"messages": [user("Hi"), call], "tools": [tool]}))
    expect(app.problems).to_contain_text("arguments-not-checked")
    app.text_of(3).fill("Still alive")
    expect(app.prompt).to_contain_text("Still alive")
