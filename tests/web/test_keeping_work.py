import json
import random
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.web.links import STORED_V1, contents_of, fragment_of
from tests.web.playground import MODEL_FIELD, user

PROMPT_V1 = """\
<|start|>system<|message|>Current date: 2026-01-02

Reasoning: high

# Valid channels: analysis, final.
Calls to these tools must go to the commentary channel: 'functions'.<|end|>\
<|start|>developer<|message|># Instructions

Be brief.

# Tools

## functions

namespace functions {

// Weighs.
type weigh = (_: {
kg?: number, // default: 1.0
}) => any;

} // namespace functions

# Response Formats

## mass

{"type":"number"}<|end|>\
<|start|>assistant:ada to=functions.weigh<|channel|>commentary json\
<|message|>{"kg": "🦀"}<|call|>"""


def with_storage(new_playground, host, draft):
    origin = {"origin": host.origin, "localStorage": [{"name": "harmony.draft", "value": draft}]}
    return new_playground(storage_state={"cookies": [], "origins": [origin]})


def test_version_1_drafts_and_links_open_whole(new_playground, host):
    app = with_storage(new_playground, host, STORED_V1).visit(host.url)
    app.expect_prompt(PROMPT_V1)
    assert contents_of(app.share()) == json.loads(STORED_V1)
    app.menu("New conversation")
    app.page.goto(host.url + fragment_of(STORED_V1))
    app.expect_prompt(PROMPT_V1)


# All that release 0.1 had stored after a visit, as the browser held it. Never edit that file.
RELEASED = json.loads(Path(__file__).with_name("stored_by_0_1.json").read_text(encoding="utf-8"))
FILL_STORAGE = """stored => new Promise(done => {
    Object.assign(localStorage, stored.localStorage);
    Object.assign(sessionStorage, stored.sessionStorage);
    const opening = indexedDB.open("harmony");
    opening.onupgradeneeded = () => opening.result.createObjectStore("playground");
    opening.onsuccess = () => {
        const writing = opening.result.transaction("playground", "readwrite");
        for (const [key, value] of Object.entries(stored.indexedDB)) {
            writing.objectStore("playground").put(value, key);
        }
        writing.oncomplete = () => done();
    };
})"""


@pytest.mark.parametrize("is_large", [False, True])
def test_all_that_the_last_release_stored_opens_whole(new_playground, host, is_large):
    stored = json.loads(json.dumps(RELEASED))
    if is_large:  # Such a draft was in IndexedDB, and localStorage said so.
        stored["indexedDB"]["harmony.draft"] = stored["localStorage"]["harmony.draft"]
        stored["localStorage"]["harmony.draft"] = "IndexedDB 1798215000000"
    app = new_playground()
    app.page.goto(host.page("blank.html", "<title>Before the upgrade</title>"))
    app.page.evaluate(FILL_STORAGE, stored)
    app.page.goto(host.url + stored["fragment"])
    expect(app.text_of(3)).to_have_value("An edit to the link")
    app.page.wait_for_function("() => !localStorage['harmony.draft']")
    app.page.reload()
    app.click("Conversations")
    expect(app.saved).to_have_count(2)
    app.click("Close", app.dialog)
    if is_large:
        app.show("My draft")
        expect(app.text_of(3)).to_have_value("What is the weather in Paris? 🦀")
        return

    app.show("My draft")
    expect(app.page.locator("html")).to_have_attribute("data-theme", "dark")
    app.click("Set it aside")
    expect(app.aside).to_contain_text('{"messages": [unfinished')
    assert app.export("Prompt") == stored["prompt"]
    assert contents_of(app.share()) == contents_of(stored["fragment"])
    app.tab("Run")
    expect(app.field("Seed")).to_have_value("41")
    model = json.loads(stored["localStorage"]["harmony.v1.model"])
    expect(app.field(MODEL_FIELD)).to_have_value(model)
    app.field(MODEL_FIELD).fill("someone/else")
    app.click("Restore this run's prompt and settings", app.runs)
    expect(app.reply.locator(".card.call")).to_contain_text('{"city":"Paris"}')
    assert app.field(MODEL_FIELD).input_value().rstrip("/") == model
    assert app.export("Prompt") == stored["prompt"]


def test_conversations_are_named_copied_found_deleted_and_moved(fresh, new_playground, host):
    app = fresh
    app.text_of(3).fill("About herons")
    app.name.fill("Birds")
    app.menu("New conversation")
    app.click("Add user message")
    app.page.keyboard.type("About otters")
    app.choose("JSON")
    app.type_into(app.field("Conversation as JSON"), "[half a thought")
    app.choose("Cards")
    app.click("Conversations")
    app.click("Duplicate Birds")
    app.click("Rename Birds (copy)")
    app.page.keyboard.press("ControlOrMeta+a")
    app.page.keyboard.type("Waders\n")
    expect(app.saved.locator("b")).to_have_text(["Waders", "About otters", "Birds"])
    search = app.field("Search the conversations")
    search.fill("HERONS")
    expect(app.saved.locator("b")).to_have_text(["Waders", "Birds"])
    search.fill("thought half")
    expect(app.saved.locator("b")).to_have_text(["About otters"])
    search.fill("")
    app.button("Delete Waders").dblclick()
    app.click("Delete Birds")
    app.page.reload()
    app.click("Conversations")
    app.page.get_by_text("Recently deleted (2)").click()
    app.click("Restore Birds")
    app.click("Delete them now")
    app.click("Delete for good")
    expect(app.page.get_by_text("Recently deleted")).to_be_hidden()
    with app.page.expect_download() as download:
        app.click("Export all")
    backup = json.loads(Path(download.value.path()).read_text(encoding="utf-8"))
    backup["conversations"].insert(1, {"version": 1, "id": 7})

    other = new_playground()
    other.page.goto(host.url)
    for said in ("Imported 2 conversations. Conversation 2 is damaged at id.", "2 were here"):
        other.choose_file("all.json", json.dumps(backup, indent=2))
        expect(other.notices).to_contain_text(said)
        expect(other.saved.locator("b")).to_have_text(["About otters", "Birds"])
        other.click("Close", other.dialog)
    other.show("About otters")
    other.choose("JSON")
    expect(other.field("Conversation as JSON")).to_have_text("[half a thought")


def test_work_survives_a_reload_even_when_it_is_half_typed(fresh):
    fresh.text_of(3).fill("Typed just before the reload")
    fresh.choose("JSON")
    editor = fresh.field("Conversation as JSON")
    fresh.type_into(editor, '{"messages": [unfinished')
    fresh.page.reload()
    expect(editor).to_have_text('{"messages": [unfinished')
    fresh.choose("Cards")
    expect(fresh.text_of(3)).to_have_value("Typed just before the reload")


def test_a_draft_too_large_for_local_storage_survives_too(fresh):
    padding = {"role": "assistant", "channel": "analysis", "content": "x" * 6_000_000}
    answer = {"role": "assistant", "channel": "final", "content": "Kept."}
    fresh.load([padding, answer])
    expect(fresh.page.get_by_test_id("save-state")).to_have_text("Saved")
    fresh.page.reload()
    expect(fresh.text_of(2)).to_have_value("Kept.")


def test_a_link_carries_the_state_and_never_destroys_the_readers_draft(fresh, new_playground, host):
    fresh.example("Repairing model output")
    fresh.text_of(3).fill("Sent by a friend")
    link = fresh.share()

    reader = new_playground()
    reader.page.goto(host.url)
    reader.text_of(3).fill("My own draft")
    reader.page.goto(link)
    expect(reader.text_of(3)).to_have_value("Sent by a friend")
    expect(reader.panel).to_contain_text("2 repairs")
    reader.text_of(3).fill("An edit to the link")
    reader.page.reload()
    expect(reader.text_of(3)).to_have_value("An edit to the link")
    assert "#" not in reader.page.url
    reader.page.goto(link)
    expect(reader.text_of(3)).to_have_value("Sent by a friend")
    reader.click("Back to my conversation")
    expect(reader.text_of(3)).to_have_value("An edit to the link")

    later = new_playground(reader.page.context)
    reader.page.close()
    later.page.goto(host.url)
    expect(later.text_of(3)).to_have_value("An edit to the link")
    later.show("A tool call")
    expect(later.text_of(3)).to_have_value("My own draft")


def test_a_cut_link_says_so_and_opens_the_own_draft(new_playground, host):
    app = new_playground()
    app.page.goto(host.url + fragment_of(STORED_V1)[:-9])
    expect(app.notices).to_contain_text("This link was cut short")
    expect(app.text_of(3)).to_have_value("Do I need a coat in Oslo today?")


def test_a_draft_too_large_for_a_link_is_refused_with_the_way_out(fresh):
    noise = {
        "role": "assistant",
        "channel": "analysis",
        "content": random.Random(0).randbytes(800_000).hex(),
    }
    fresh.load([user("Hi"), noise, {"role": "assistant", "channel": "final", "content": "Hi"}])
    fresh.click("Share")
    expect(fresh.dialog.get_by_role("alert")).to_contain_text("the limit is 1,000,000. Export it")


def test_a_draft_from_a_newer_release_is_set_aside_not_overwritten(new_playground, host):
    newer = json.dumps({"version": 2, "precious": True})
    app = with_storage(new_playground, host, newer)
    app.page.goto(host.url)
    expect(app.notices).to_contain_text("made by a newer release")
    app.text_of(3).fill("Something new")
    app.page.reload()
    expect(app.text_of(3)).to_have_value("Something new")
    assert app.page.evaluate("localStorage['harmony.draft.unreadable']") == newer


def test_two_tabs_follow_each_other_and_a_clash_keeps_both_versions(new_playground, host):
    first = new_playground()
    second = new_playground(first.page.context)
    for app in (first, second):
        app.page.goto(host.url)
        expect(app.text_of(3)).to_be_visible()
    first.text_of(3).fill("From the first tab")
    second.show("A tool call")
    expect(second.text_of(3)).to_have_value("From the first tab")
    second.text_of(4).fill("From the second tab")
    expect(first.text_of(4)).to_have_value("From the second tab")
    expect(first.text_of(3)).to_have_value("From the first tab")

    # Both type before either has heard from the other.
    for app in (first, second):
        app.page.evaluate("() => { BroadcastChannel.prototype.postMessage = () => {} }")
    for app, text in ((first, "One clash"), (second, "Another clash")):
        app.text_of(3).fill(text)
        expect(app.page.get_by_test_id("save-state")).to_have_text("Saved")
    expect(second.notices).to_contain_text("Both versions")
    second.show("from another tab")
    expect(second.text_of(3)).to_have_value("One clash")


def test_with_storage_blocked_the_page_works_and_says_that_it_cannot_save(new_playground, host):
    app = new_playground()
    app.page.add_init_script(
        """for (const name of ["localStorage", "sessionStorage", "indexedDB"]) {
            Object.defineProperty(window, name, { get() { throw new Error("denied"); } });
        }"""
    )
    app.visit(host.url)
    app.text_of(3).fill("Unsaved")
    expect(app.prompt).to_contain_text("Unsaved")
    expect(app.page.get_by_role("alert")).to_contain_text("export your work")
    with app.page.expect_download() as download:
        app.click("Export all")
    assert "Unsaved" in Path(download.value.path()).read_text(encoding="utf-8")
