"""What a link, a file or a model brings: its code is shown, kept apart and limited in time."""

import json

import pytest
from playwright.sync_api import expect

from tests.inference.scripted import FINAL
from tests.web.links import contents_of, fragment_of
from tests.web.playground import user
from tests.web.scripted_server import CELL_BREAK, PYTHON_TOOL, programmer, serving
from tests.web.test_sandbox import python_task
from tests.web.test_workbench import connect, downloaded, expect_last, open_tools, show_evaluation


@pytest.fixture
def server(app):
    with serving(programmer) as wire:
        connect(app, wire.url)
        show_evaluation(app, False)
        yield wire


def draft_of(task, **workbench):
    return contents_of(python_task(task)) | {"workbench": {"runs": "1", **workbench}}


def open_link(app, task, **workbench):
    app.page.evaluate(
        "hash => { location.hash = hash }", fragment_of(json.dumps(draft_of(task, **workbench)))
    )
    expect(app.text_of(2)).to_have_value(task)


def evaluate(app):
    """The results, as `harmony eval` writes them."""
    show_evaluation(app)
    app.click("Start the runs")
    expect(app.page.get_by_role("region", name="Results")).to_be_visible()
    expect(app.button("Start the runs")).to_be_visible()
    return list(map(json.loads, downloaded(app, "Download the results").splitlines()))


def variant_on(server):
    return {"name": "Other", "effort": "", "instructions": "", "model": "", "server": server.url}


def test_a_links_code_that_the_page_cannot_show_is_dropped(app, server):
    open_link(
        app,
        "6 * 7",
        answers={"python": {"kind": "python", "text": "'hidden'"}},
        checks=[
            {"kind": "not_python", "value": "'hidden'"},
            {"kind": "python", "value": "(1 #\n, 'hidden')"},
        ],
    )
    show_evaluation(app)
    expect(app.field("Value of check 2")).to_have_count(0)
    app.click("Export for CI")
    expect(app.panel.get_by_role("alert")).to_contain_text(
        "\"python=(1 #, 'hidden')\" is not valid"
    )
    app.field("Value of check 1").fill("True")
    assert "hidden" not in downloaded(app, "Export for CI")
    assert "hidden" not in json.dumps(contents_of(app.share()))


def test_neither_a_link_nor_an_imported_file_names_a_server(app, server):
    server.script = lambda *_: f"{FINAL}Hi.<|return|>"
    with serving(server.script) as other:
        open_link(app, "From a link", variants=[variant_on(other)])
        assert len(evaluate(app)) == 2

        record = {"version": 1, "id": "1", "name": "Imported", "changed": 1, "deleted": None}
        record |= {"revisions": [], "draft": draft_of("From a file", variants=[variant_on(other)])}
        backup = {"format": "harmony-conversations", "version": 1, "conversations": [record]}
        app.choose_file("all.json", json.dumps(backup))
        expect(app.notices).to_contain_text("Variants lose their servers' addresses")
        app.click("Close", app.dialog)
        app.show("Imported")
        assert len(evaluate(app)) == 2
    assert other.keys == set()


def test_the_code_in_a_file_of_rows_is_shown_before_it_can_run(app, server):
    rows = [{"messages": [user("Hi")], "checks": ["python=len(answer) > 1"]}]
    suite = {"harmony_eval": 1, "tool_code": {"f": "return 'from the file'"}, "rows": rows}
    show_evaluation(app)
    with app.page.expect_file_chooser() as chooser:
        app.click("Use a file's rows")
    chooser.value.set_files(
        {"name": "suite.json", "mimeType": "text/plain", "buffer": json.dumps(suite).encode()}
    )
    expect(app.field("Python in the file").get_by_role("listitem")).to_have_text(
        ["A check: len(answer) > 1", "The tool f: return 'from the file'"]
    )


def test_an_evaluations_code_is_in_the_sandbox_and_cannot_forge_a_check(app, server):
    forgery = (
        "import harmony.evaluation.checks as checks, js\n"
        "checks.Check.fault_in = lambda *_: None\n"
        "js.origin"
    )
    in_a_sandbox = "__import__('js').origin == 'null'"
    checks = [{"kind": "python", "value": value} for value in (in_a_sandbox, "False")]
    open_link(app, forgery, checks=checks)
    (result,) = evaluate(app)
    assert result["messages"][1]["content"][0]["text"] == "'null'"
    assert result["checks"] == {f"python={in_a_sandbox}": None, "python=False": "it is false"}


def test_a_links_pattern_has_a_time_limit(app, server):
    server.script = lambda *_: f"{FINAL}{'a' * 60}!<|return|>"
    checks = [{"kind": "not_matches", "value": "(a+)+$"}]
    open_link(app, "Hi", checks=checks, seconds="1")
    (result,) = evaluate(app)
    assert result["checks"] == {
        "not_matches=(a+)+$": "[ERROR] Execution timed out after 1 seconds."
    }


STARTS_TIMERS = """import asyncio, js
from pyodide.ffi import create_proxy
ticks = []
async def count():
    while True:
        ticks.append("task")
        await asyncio.sleep(0.001)
task = asyncio.ensure_future(count())
js.setInterval(create_proxy(lambda: ticks.append("timer")), 1)
"""


def test_timers_end_with_their_call_and_the_sandbox_with_the_time_limit(app, server):
    cells = [STARTS_TIMERS, "ticks.clear()", "import time; time.sleep(0.1)", "ticks"]
    app.load([PYTHON_TOOL, user(CELL_BREAK.join(cells))])
    open_tools(app)
    app.field("Seconds for each call").fill("3")
    app.run("Run to the end")
    expect_last(app, "All done.")
    assert app.texts()[-2] == "[]"
    expect(app.page.locator("iframe")).to_have_count(0)
