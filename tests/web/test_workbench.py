"""Tools that answer themselves, evaluations and token probabilities, in the page."""

import json
import re
import shlex
from pathlib import Path

import pytest
from playwright.sync_api import expect

from harmony.evaluation.kernel import NO_OUTPUT
from tests.inference.scripted import FINAL, call
from tests.support import run_harmony
from tests.web.links import contents_of
from tests.web.playground import user
from tests.web.scripted_server import CELL_BREAK, PYTHON_TOOL, forecaster, programmer, serving
from tests.web.workers import KEY
from tests.worker.script import GREETING, SCENES

SQUARE = '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>'
AGENT = "An agent, run and evaluated"


def connect(app, url, key=""):
    app.tab("Run")
    app.choose("On a server")
    app.set_sampling(temperature=0, max_tokens=2000)
    app.field("Server URL").fill(url)
    app.field("API key").fill(key)
    app.click("Connect")
    expect(app.panel).to_contain_text(re.compile(r"Connected( to|\.)"))


def open_tools(app):
    if not app.field("Step limit").is_visible():
        app.panel.get_by_text("Tools that answer themselves").click()


def show_evaluation(app, wanted=True):
    app.choose("Evaluate" if wanted else "One reply")


def expect_last(app, text):
    expect(app.cards.last.locator("textarea")).to_have_value(text)
    expect(app.button("Run", app.page.get_by_role("banner"))).to_be_visible()


def downloaded(app, button):
    with app.page.expect_download() as download:
        app.click(button)
    return Path(download.value.path()).read_text()


@pytest.fixture
def agent(app):
    with serving(forecaster) as wire:
        app.example(AGENT)
        connect(app, wire.url)
        show_evaluation(app, False)
        yield wire


def test_an_agent_runs_to_the_end_and_again_from_an_edited_step(app, agent):
    app.run("Run to the end")
    expect_last(app, 'Yes, it is {"celsius": 3} in Oslo.')
    app.text_of(5).fill('{"city":"Lisbon"}')
    app.click("Run from here", app.cards.nth(4))
    expect_last(app, 'Yes, it is {"celsius": 17} in Oslo.')
    app.click("Put back", app.aside)
    assert app.texts()[-2:] == ['{"celsius": 3}', 'Yes, it is {"celsius": 3} in Oslo.']
    assert len(app.texts()) == 7


def test_run_alone_executes_nothing_and_a_fixed_result_needs_no_sandbox(app, agent):
    app.run()
    expect(app.field("Tool result")).to_be_visible()
    open_tools(app)
    app.choose("Fixed result")
    app.field("Result of functions.get_weather").fill("snowing")
    app.click("Let it answer, and run to the end")
    expect_last(app, "Yes, it is snowing in Oslo.")
    expect(app.page.locator("iframe")).to_have_count(0)


def test_a_model_that_never_answers_meets_the_step_limit(app):
    with serving(lambda *_: call("functions.get_weather", '{"city":"Oslo"}')) as wire:
        app.example(AGENT)
        connect(app, wire.url)
        open_tools(app)
        app.choose("Fixed result")
        app.field("Step limit").fill("two")
        app.run("Run to the end")
        expect(app.panel.get_by_role("alert")).to_contain_text("Step limit must be a whole number")
        app.field("Step limit").fill("2")
        app.run("Run to the end")
        expect(app.panel).to_contain_text("It stopped at the step limit of 2.")
    assert [message.author.role for message in app.messages()[3:]] == [
        "assistant",
        "tool",
        "assistant",
    ]


def test_the_python_tool_keeps_state_loads_packages_and_shows_plots(app):
    cells = [
        "x = 6\nprint('hello')\nx * 7",
        "import numpy as np, sympy\nint(np.arange(x).sum()), sympy.factorint(91)",
        f"open('plot.svg', 'w').write({SQUARE!r});",
        "x / 0",
    ]
    with serving(programmer) as wire:
        app.load([PYTHON_TOOL, user(CELL_BREAK.join(cells))])
        connect(app, wire.url)
        app.run("Run to the end")
        expect_last(app, "All done.")
        first, second, third, fourth = app.texts()[3::2]
        assert (first, second, third) == ("hello\n42", "(15, {7: 1, 13: 1})", NO_OUTPUT)
        assert fourth.startswith("Traceback")
        assert fourth.endswith("ZeroDivisionError: division by zero\n")
        plot = app.page.get_by_role("img", name="Plot 1 of this result")
        assert plot.evaluate("image => image.decode().then(() => image.naturalWidth)") > 0

        # Variables follow the conversation, not what happened to run last.
        app.text_of(3).fill("x = 4")
        app.click("Run from here", app.cards.nth(4))
        expect(app.text_of(6)).to_have_value("(6, {7: 1, 13: 1})")
        expect_last(app, "All done.")


@pytest.mark.long
def test_endless_code_is_ended_by_the_time_limit_or_by_stop(app):
    cells = ["kept = 'still here'", "while True: pass", "print('x' * 10**6); kept"]
    with serving(programmer) as wire:
        app.load([PYTHON_TOOL, user(CELL_BREAK.join(cells))])
        connect(app, wire.url)
        app.run("Run to the end")
        expect(app.text_of(5)).to_have_value("while True: pass")
        expect(app.panel).to_contain_text("Running Python in the sandbox")
        app.click("Stop")
        expect(app.page.locator("iframe")).to_have_count(0)
        open_tools(app)
        app.field("Seconds for each call").fill("2")
        app.run("Run to the end")
        expect_last(app, "All done.")
    late, flood = app.texts()[5::2]
    assert late == "[ERROR] Execution timed out after 2 seconds."
    assert len(flood) < 21_000
    assert "characters left out" in flood
    assert flood.endswith("'still here'")


def test_a_link_brings_its_tools_and_checks_but_runs_nothing_and_names_no_server(app, agent):
    show_evaluation(app)
    app.field("Other server").fill("http://127.0.0.1:9/private")
    link = app.share()
    assert "private" not in json.dumps(contents_of(link))
    app.example("The smallest prompt")
    asked = len(agent.requests)
    app.page.goto(link)
    app.tab("Run")
    open_tools(app)
    assert "Lisbon" in app.field("Code of functions.get_weather").input_value()
    expect(app.field("Value of check 1")).to_have_value("get_weather")
    app.wait()
    assert len(agent.requests) == asked
    expect(app.page.locator("iframe")).to_have_count(0)


def test_variants_stand_side_by_side_and_the_export_gives_the_same_in_ci(
    app, agent, tmp_path, monkeypatch
):
    show_evaluation(app)
    app.click("Add a check")
    app.field("Kind of check 3").select_option("python")
    app.field("Value of check 3").fill("__import__('sys').platform and len(calls) == 1")
    app.click("Start the runs")
    results = app.page.get_by_role("region", name="Results")
    expect(results).to_contain_text("20 of 20 runs")
    passed = results.get_by_role("row").filter(has_text="Passed").get_by_role("cell")
    expect(passed).to_have_text(["10 of 10 (72% to 100%)", "0 of 10 (0% to 28%)Worse"])
    low = results.get_by_role("group", name="Low effort, run 1")
    expect(low.locator("mark")).to_have_text(["No", "warm"])
    expect(low).to_contain_text("it does not call get_weather")
    lines = list(map(json.loads, downloaded(app, "Download the results").splitlines()))
    prompts = set(agent.prompts)

    monkeypatch.chdir(tmp_path)
    Path("evaluation.json").write_text(downloaded(app, "Export for CI"))
    agent.requests.clear()
    status, printed, said = run_harmony(*shlex.split(app.panel.locator("kbd").inner_text())[1:])
    assert status == 1, said

    def outcomes(rows):
        return sorted(json.dumps([r["variant"], r["checks"], r["messages"]]) for r in rows)

    assert outcomes(map(json.loads, printed.splitlines())) == outcomes(lines)
    assert set(agent.prompts) == prompts

    app.page.reload()
    expect(results).to_contain_text("20 of 20 runs")
    expect(results).not_to_contain_text("have changed since")
    app.text_of(3).fill("And in Bergen?")
    expect(results).to_contain_text("have changed since")


def test_the_rows_of_a_file_run_on_another_server_too_and_a_bad_row_costs_itself(app, agent):
    rows = [{"messages": [user(text)], "checks": ["contains=Hi"]} for text in "ab"]
    data = "\n".join([json.dumps(rows[0]), '{"messages": 3}', json.dumps(rows[1])])
    with serving(lambda *_: f"{FINAL}Hi.<|return|>", models=("one", "two")) as other:
        app.example("The smallest prompt")
        connect(app, other.url)
        app.field("Model on the server").select_option("one")
        show_evaluation(app)
        with app.page.expect_file_chooser() as chooser:
            app.click("Use a file's rows")
        chooser.value.set_files(
            {"name": "rows.jsonl", "mimeType": "text/plain", "buffer": data.encode()}
        )
        app.field("Runs of each").fill("1")
        app.click("Add a variant")
        app.field("Other model").fill("two")
        app.click("Add a variant")
        app.field("Other server").last.fill(agent.url)
        app.field("Effort").last.select_option("low")
        app.click("Start the runs")
        results = app.page.get_by_role("region", name="Results")
        expect(results).to_contain_text("6 of 6 runs")
    expect(results).to_contain_text("Left out: rows.jsonl, line 2")
    passed = results.get_by_role("row").filter(has_text="Passed").get_by_role("cell")
    expect(passed).to_contain_text(["2 of 2", "2 of 2", "0 of 2"])
    assert {body["model"] for body in other.requests} == {"one", "two"}
    worse = results.get_by_role("group", name="Worse with")
    expect(worse).to_contain_text("2 rows")
    worse.get_by_role("button", name="line 3").click()
    expect(results.locator(".section-title").last).to_contain_text(re.compile("line 3.*2 of 2"))
    show_evaluation(app, False)


def test_an_evaluations_runs_share_no_file_or_module(app):
    cells = [
        "import os, json\nos.path.exists('mark'), hasattr(json, 'mark')",
        "json.mark = open('mark', 'w').write('x')",
        "os.path.exists('mark')",
    ]
    with serving(programmer) as wire:
        app.load([PYTHON_TOOL, user(CELL_BREAK.join(cells))])
        connect(app, wire.url)
        show_evaluation(app)
        app.field("Runs of each").fill("2")
        app.click("Start the runs")
        expect(app.page.get_by_role("region", name="Results")).to_contain_text("2 of 2 runs")
    for line in map(json.loads, downloaded(app, "Download the results").splitlines()):
        results = [m["content"][0]["text"] for m in line["messages"] if m["role"] == "tool"]
        assert results == ["(False, False)", NO_OUTPUT, "True"]


def test_the_rows_that_a_logs_filter_leaves_can_be_evaluated(app, agent):
    rows = (json.dumps({"messages": [user(text)]}) for text in ("Oslo?", "Lisbon?", "Oslo!"))
    app.choose_file("chats.jsonl", "\n".join(rows))
    app.field("Search the rows").fill("Oslo")
    expect(app.page.get_by_test_id("row-count")).to_contain_text("2 of 3")
    app.tab("Run")
    show_evaluation(app)
    app.click("Use the log's 2 rows")
    app.field("Runs of each").fill("1")
    agent.script = lambda *_: f"{FINAL}Hi.<|return|>"
    app.click("Start the runs")
    expect(app.page.get_by_role("region", name="Results")).to_contain_text("2 of 2 runs")
    assert not any("Lisbon" in prompt for prompt in agent.prompts)
    app.click("Close the dataset")
    show_evaluation(app, False)


def test_a_reply_is_shaded_by_probability_and_goes_on_from_another_token(app, worker):
    app.load(SCENES["greeting"].conversation.to_dict()["messages"])
    connect(app, worker.url, KEY)
    app.set_sampling(max_tokens=40)
    app.field("Show token probabilities").check()
    app.run()
    expect_last(app, GREETING)
    shaded = app.page.get_by_role("region", name="Token probabilities")
    whole = shaded.text_content()
    assert whole.endswith(f"final<|message|>{GREETING}<|return|>")
    last_word = shaded.locator(".chance").nth(-3)
    before = "".join(shaded.locator(".chance").all_text_contents()[:-3])
    last_word.click()
    others = app.field("Alternatives").get_by_role("button")
    expect(others).to_have_count(5)
    assert json.loads(others.first.locator("code").text_content()) == last_word.text_content()
    chosen = json.loads(others.nth(1).locator("code").text_content())
    others.nth(1).click()
    expect(app.aside).to_contain_text(GREETING)
    expect(shaded).not_to_have_text(whole)
    assert shaded.text_content().startswith(before + chosen)
    app.field("Show token probabilities").uncheck()


def test_a_model_in_the_browser_gives_probabilities_too(app, host):
    app.use_model(host)
    app.field("Show token probabilities").check()
    app.run()
    shaded = app.page.get_by_role("region", name="Token probabilities")
    expect(shaded).to_contain_text("It is 21 degrees in Paris.<|return|>")
    shaded.press("ArrowRight")
    expect(app.reply).to_contain_text('"<|channel|>" had a chance of 100.0%')
    app.field("Show token probabilities").uncheck()
