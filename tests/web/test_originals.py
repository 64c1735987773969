"""What was opened stays as it was, but for the edits, and comes back after a reload."""

import json

import pytest
from playwright.sync_api import expect

from tests.browser.test_original import CHAT
from tests.inference.scripted import FINAL
from tests.web.links import contents_of
from tests.web.playground import user
from tests.web.scripted_server import serving
from tests.web.test_logs import Table
from tests.web.test_workbench import AGENT, connect, expect_last, open_tools


@pytest.fixture
def table(app):
    yield Table(app)
    if app.button("Close the dataset").is_visible():
        app.click("Close the dataset")


def lines_of(*rows):
    return [json.dumps(row).encode() for row in rows]


def test_a_request_has_the_prompt_of_a_fresh_page_and_is_exported_as_it_came(app):
    app.field("Dialect").select_option("template")
    app.field("Mode").select_option("training")
    for request in (CHAT, {"messages": [user("No sampling")]}):
        app.choose_file("request.json", json.dumps(request))
        expect(app.dialog).to_be_hidden()
        expect(app.field("Dialect")).to_have_value("reference")
        expect(app.field("Mode")).to_have_value("completion")
        assert json.loads(app.export("Chat Completions")) == request


def test_a_strict_tool_stays_strict_under_another_name_and_in_a_link(app):
    tools = [{"type": "function", "name": name, "strict": name == "a"} for name in "ab"]
    app.choose_file("strict.json", json.dumps({"model": "m", "input": "Hi", "tools": tools}))
    app.page.get_by_role("button", name="functions.a").click()
    app.field("Name").fill("b")
    app.page.keyboard.type("c")
    tools[0]["name"] = "bc"
    assert json.loads(app.export("Responses"))["tools"] == tools
    shared = contents_of(app.share())
    assert (shared["model"], shared["strict"]) == ("m", ["bc"])


def test_each_kind_of_answer_keeps_its_own_text(app):
    app.example(AGENT)
    open_tools(app)
    code = app.field("Code of functions.get_weather").input_value()
    app.choose("Fixed result")
    app.field("Result of functions.get_weather").fill("snow")
    app.choose("Python")
    expect(app.field("Code of functions.get_weather")).to_have_value(code)


def test_mended_rows_keep_their_shape_outlast_the_file_and_count_in_its_filter(app, table):
    pair = {"prompt": "Helo", "chosen": "Hi", "rejected": "Go away"}
    rows = lines_of(pair, {"id": 2, "messages": [{"role": "asistant", "content": "Yo"}]})
    table.open(b"\n".join(rows), "mended.jsonl")
    app.text_of(2).fill("Hello")
    table.rows.nth(1).click()
    editor = app.field("Conversation as JSON")
    expect(editor).to_contain_text("asistant")
    expect(app.problems).not_to_contain_text("No problems found")
    mended = [rows[0].replace(b"Helo", b"Hello"), rows[1].replace(b"asistant", b"user")]
    app.type_into(editor, mended[1].decode())
    table.filter("not problems")
    table.expect_rows(1, 2)

    app.click("Close the dataset")
    app.choose_file("mended.jsonl", b"\n".join(rows))
    expect(app.notices).to_contain_text("your saved copy of 2 rows")
    assert table.download("Download all rows") == mended
    # Another file of that name has nothing to do with those copies.
    others = lines_of([user("a")], [user("b")])
    table.open(b"\n".join(others), "mended.jsonl")
    assert table.download("Download all rows") == others


def test_a_run_leaves_the_row_as_it_is(app, table):
    rows = lines_of(*[{"messages": [user("Hi"), {"role": "assistant", "content": "Mine"}]}] * 2)
    table.open(b"\n".join(rows), "run.jsonl")
    with serving(lambda *_: f"{FINAL}The model's.<|return|>") as wire:
        connect(app, wire.url)
        app.run("Run again")
        expect_last(app, "The model's.")
    assert table.download("Download all rows") == rows


def test_a_reload_brings_back_the_log_or_asks_for_it(app, table):
    data = b"\n".join(lines_of(*({"n": n, "messages": [user(f"Row {n}")]} for n in range(90))))

    def expect_the_place():
        expect(table.count).to_have_text("80 of 90 rows")
        expect(app.field("Row")).to_have_value("90")
        expect(table.rows.last).to_have_attribute("aria-selected", "true")
        expect(table.rows.last).to_be_in_viewport()

    table.open(data, "back.jsonl").filter("n >= 10")
    expect(table.count).to_have_text("80 of 90 rows")
    table.grid.press("End")
    table.grid.press("End")
    expect_the_place()
    app.page.reload()
    expect_the_place()

    app.page.evaluate("indexedDB.deleteDatabase('harmony-files') && null")
    app.page.reload()
    expect(app.page.get_by_text("You were at row 90 of back.jsonl")).to_be_visible()
    with app.page.expect_file_chooser() as chooser:
        app.click("Choose it again")
    chooser.value.set_files({"name": "back.jsonl", "mimeType": "text/plain", "buffer": data})
    expect_the_place()
