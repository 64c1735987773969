import pytest
from playwright.sync_api import expect

from tests.web.playground import prompt_of, user
from tests.web.tools import ROOT
from tests.worker.script import SCENES

AXE = (ROOT / "web/node_modules/axe-core/axe.min.js").read_text(encoding="utf-8")


def tour(app, model_url):
    """Puts the page in each of its states in turn, and yields the state's name."""

    def show(view):
        if app.page.get_by_role("navigation").is_visible():
            app.click(view, app.page.get_by_role("navigation"))
        elif view != "Compose":
            app.tab(view)

    yield "first screen"
    app.example("What a schema loses")
    app.page.get_by_role("button", name="functions.book_table").click()
    expect(app.field("TypeScript that the model sees")).to_contain_text("book_table")
    expect(app.field("Problems")).to_be_visible()
    yield "tool editor"
    app.choose("JSON")
    expect(app.field("Conversation as JSON")).to_be_visible()
    yield "json"
    app.choose("Cards")
    app.example("Training data")
    show("Prompt")
    expect(app.prompt).to_contain_text("97 is prime")
    yield "training"
    app.choose("Tokens")
    yield "tokens"
    app.example("Repairing model output")
    app.field("Replay position").fill("20")
    expect(app.field("Parser state")).to_be_visible()
    yield "parse"
    app.example("A template that is slightly off")
    expect(app.field("Differences")).to_be_visible()
    yield "compare"
    app.load(SCENES["call"].conversation.to_dict()["messages"])
    show("Run")
    expect(app.field("Ways to run")).to_contain_text("WebGPU")
    yield "ways"
    app.field("Model: a hub id or a URL").fill(model_url)
    app.run()
    app.expect_run("Called a tool")
    yield "run"
    app.field("Show token probabilities").check()
    app.panel.get_by_text("Tools that answer themselves").click()
    app.choose("Fixed result")
    app.run("Run to the end")
    app.expect_run("Finished")
    app.field("Token probabilities").press("ArrowRight")
    yield "probabilities"
    app.field("Show token probabilities").uncheck()
    app.run("Evaluate…")
    app.click("Add a variant")
    app.click("Add a check")
    app.field("Value of check 1").fill("Paris")
    app.field("Runs of each").fill("1")
    app.click("Start the runs")
    expect(app.page.get_by_role("group", name="Variant 1, run 1")).to_be_visible()
    yield "evaluation"
    app.run("Run again")
    show("Compose")
    app.aside.locator("summary").click()
    yield "set aside"
    app.click("Conversations")
    app.click("Duplicate test.json")
    app.click("Delete test.json (copy)")
    app.page.get_by_text("Recently deleted (1)").click()
    yield "conversations"
    app.page.keyboard.press("Escape")
    app.choose_file("chats.jsonl", '{"input": "Hi", "stop": "x"}\n{broken')
    expect(app.button("1 bad row")).to_be_visible()
    yield "dataset"
    for name in ("Examples", "Open", "Export", "Share", "More", "Options of Run"):
        app.click(name)
        yield name.lower()
        app.page.keyboard.press("Escape")


@pytest.mark.parametrize(
    ("theme", "width"),
    [pytest.param("light", 1280, marks=pytest.mark.long), ("dark", 1280), ("light", 360)],
)
def test_no_view_has_a_serious_axe_finding_or_scrolls_sideways(new_playground, host, theme, width):
    app = new_playground(color_scheme=theme, viewport={"width": width, "height": 800})
    app.visit(host.url).page.evaluate(AXE)
    findings = []
    for view in tour(app, f"{host.origin}/models/tiny"):
        findings += [
            (view, rule["id"], node["html"][:120], node["failureSummary"])
            for rule in app.page.evaluate("axe.run({ resultTypes: ['violations'] })")["violations"]
            for node in rule["nodes"]
            if rule["impact"] in ("serious", "critical")
        ]
        overflowing = app.page.evaluate(
            """[...document.querySelectorAll("html, .scroll, dialog, .toolbar")]
                .filter(e => e.scrollWidth > e.clientWidth + 1)
                .map(e => e.className || e.tagName)"""
        )
        assert (view, overflowing) == (view, [])
    assert findings == []


def test_a_chosen_theme_outlasts_a_reload(new_playground, host):
    app = new_playground(color_scheme="light")
    app.page.goto(host.url)
    app.menu("Dark theme")
    app.page.reload()
    expect(app.page.locator("body")).to_have_css("background-color", "rgb(15, 16, 21)")


def test_the_keyboard_alone_composes_reorders_and_reaches_every_view(app):
    keys = app.page.keyboard

    def tab_to(target, key="Tab"):
        for _ in range(80):
            if target.evaluate("element => element === document.activeElement"):
                return
            keys.press(key)
        pytest.fail(f"The keyboard never reaches {target}")

    app.load([user("first")])
    tab_to(app.button("Add user message"))
    keys.press("Enter")
    expect(app.text_of(2)).to_be_focused()
    keys.type("second")
    tab_to(app.button("Move up").last, "Shift+Tab")
    keys.press("Enter")
    app.expect_prompt(prompt_of([user("second"), user("first")]).text)
    expect(app.button("Move up").first).to_be_focused()

    tab_to(app.page.get_by_role("tab", name="Prompt"))
    for name in ("Parse", "Compare", "Run"):
        keys.press("ArrowRight")
        expect(app.page.get_by_role("tabpanel", name=name)).to_be_visible()
    tab_to(app.button("Share"), "Shift+Tab")
    keys.press("Enter")
    expect(app.dialog).to_be_visible()
    keys.press("Escape")
    expect(app.button("Share")).to_be_focused()
