"""Run, through the real transformers.js on the models of onnx_models.py."""

import json
import threading

import pytest
from playwright.sync_api import expect

from tests.web import hosting
from tests.web.playground import MODEL_FIELD, user
from tests.worker.script import SCENES


def ask(app, host, text, model="tiny"):
    app.load([user(text)])
    app.use_model(host, model)


def last_text(app):
    return app.cards.last.get_by_role("textbox")


def test_a_tool_call_pauses_for_its_result_and_the_run_goes_on(app, host):
    ask(app, host, "")
    app.load(SCENES["call"].conversation.to_dict()["messages"])
    app.run()
    app.expect_run("Called a tool")
    expect(app.reply.get_by_role("article")).to_contain_text(
        ["analysisI need the weather tool.", "commentaryChecking.", '{"city":"Paris"}']
    )
    expect(app.field("Raw tokens")).to_contain_text("to=functions.get_weather <|constrain|>json")
    expect(app.field("Speed")).to_contain_text("first token in")
    expect(app.field("Speed")).to_contain_text("tokens/s")

    app.field("Tool result").fill('{"celsius":21}')
    app.click("Send the result and go on")
    expect(last_text(app)).to_have_value("It is 21 degrees in Paris.")
    result = app.messages()[-2]
    assert (result.author.name, result.text) == ("functions.get_weather", '{"celsius":21}')
    expect(app.page.get_by_text("No problems found")).to_be_visible()


def test_stop_keeps_what_was_generated_and_the_model_runs_again(app, host):
    ask(app, host, "Count for ever.")
    app.run()
    expect(app.reply.get_by_role("article")).to_contain_text("one two three one two three")
    app.click("Stop")
    app.expect_run("Stopped")
    assert app.messages()[-1].text.startswith("Counting: one two three one two three")

    app.set_sampling(max_tokens=7)
    app.run("Run again")
    app.expect_run("Reached the limit")
    assert [message.text for message in app.messages()] == ["Count for ever.", "Counting: one two"]


def test_repairs_are_marked_and_what_the_model_writes_stays_text(app, host):
    ask(app, host, "Say something odd.")
    app.run()
    expect(app.reply.get_by_label("Repairs")).to_be_visible()
    expect(app.reply.locator(".repaired").first).to_be_visible()
    ask(app, host, "Write a script.")
    app.run()
    expect(app.reply.get_by_role("article")).to_contain_text("<script>alert(2)</script>")
    assert app.page.locator("main img, main script").count() == 0


def test_a_prefilled_message_is_continued(app, host):
    ask(app, host, "")
    app.load([user("A story."), {"role": "assistant", "channel": "final", "content": "Once upon"}])
    app.tab("Prompt")
    app.field("Mode").select_option("prefill")
    app.run()
    expect(last_text(app)).to_have_value("Once upon a time.")
    expect(app.cards).to_have_count(2)


def test_sampling_settings_reach_the_model(app, host):
    def toss(**settings):
        app.load([user("Toss a coin.")])
        app.set_sampling(**settings)
        app.run()
        expect(app.cards).to_have_count(2)
        return last_text(app).input_value()

    ask(app, host, "")
    seeded = toss(temperature=1, seed=1)
    assert "tails" in seeded
    assert toss(seed=1) == seeded != toss(seed=2)
    assert "tails" not in toss(top_p=0.5)
    app.set_sampling(temperature=7)
    app.run()
    expect(app.panel.get_by_role("alert")).to_contain_text(
        "Temperature must be a number from 0 to 2"
    )


def test_a_model_with_its_own_template_answers_and_text_stays_text(app, host):
    ask(app, host, "Say <secret> to me", model="other")
    app.run()
    app.expect_run("Finished")
    assert last_text(app).input_value().split() == ["Plain", "words"]
    expect(app.panel).to_contain_text("It does not speak Harmony")


def test_a_model_loads_from_a_local_folder(app, host, models):
    ask(app, host, "Hello!")
    with app.page.expect_file_chooser() as chooser:
        app.click("Folder…")
    chooser.value.set_files(models / "tiny")
    expect(app.field("Model folder")).to_have_value("tiny")
    app.run()
    expect(last_text(app)).to_have_value("Hello! 🦀 How can I help?")
    assert not [path for _, path in host.requests if path.startswith("/models/")]
    app.click("Close folder")


def test_a_model_loads_by_its_hub_id(app, host, models):
    def hub(route):
        file = models / "tiny" / route.request.url.partition("/someone/tiny/resolve/main/")[2]
        body = file.read_bytes() if file.is_file() else b""
        headers = {"Access-Control-Allow-Origin": "*", "Content-Length": str(len(body))}
        route.fulfill(status=200 if body else 404, body=body, headers=headers)

    with_hub = app.page.context
    with_hub.route("https://huggingface.co/**", hub)
    ask(app, host, "Hello!")
    app.field(MODEL_FIELD).fill("someone/tiny")
    app.run()
    expect(last_text(app)).to_have_value("Hello! 🦀 How can I help?")
    expect(app.field("Downloaded models").get_by_text("someone/tiny", exact=True)).to_be_visible()
    with_hub.unroute_all()


def claiming(size):
    def answer(handler):
        return handler.send(b"", length=size) if handler.command == "HEAD" else handler.as_usual()

    return answer


@pytest.mark.parametrize(
    ("ending", "answer", "explanation"),
    [
        ("config.json", hosting.not_found, "has no config.json. Check the name"),
        ("config.json", hosting.web_page, "has no config.json. Check the name"),
        (".onnx", hosting.not_found, "has no ONNX weights"),
        ("/model.onnx", claiming(12_650_000_000), "12.7 GB. Without WebGPU, this browser can hold"),
        ("/model.onnx", hosting.cut_off, "Try again: the files that are complete are kept."),
        ("/model.onnx", hosting.truncated, "delete the download and load it again"),
    ],
)
def test_a_model_that_cannot_load_says_why(app, host, models, request, ending, answer, explanation):
    name = f"broken-{request.node.callspec.indices['answer']}"
    host.folders[f"/models/{name}/"] = models / "tiny"
    host.answers[ending] = answer
    ask(app, host, "Hello!", model=name)
    app.run()
    expect(app.panel.get_by_role("alert")).to_contain_text(explanation)
    expect(app.cards).to_have_count(1)


def test_a_large_download_is_asked_for_shown_cancelled_cached_and_deleted(fresh, host):
    app, release = fresh, threading.Event()

    def stalling(handler):
        handler.send(b"\0" * 3_000_000, length=80_000_000)
        return release.wait(60 if handler.command == "GET" else 0) and None

    ask(app, host, "Hello!")
    assert not [path for _, path in host.requests if "ort-" in path or "transformers" in path]

    host.answers["/model.onnx"] = stalling
    app.run()
    expect(app.dialog).to_contain_text("Download 80 MB?")
    app.click("Not now")
    app.run()
    expect(app.dialog).to_be_visible()
    assert host.gets(".onnx") == 0
    app.page.evaluate("() => { navigator.storage.persist = async () => (window.wasAsked = true) }")
    app.click("Download and run")
    expect(app.panel).to_contain_text("MB of 80 MB")
    assert app.page.evaluate("window.wasAsked")
    app.click("Cancel")
    expect(app.panel).to_contain_text("Nothing is downloaded until you press Run")
    release.set()

    host.answers.clear()
    app.run()
    app.expect_run("Finished")
    host.answers["/model.onnx"] = host.answers["config.json"] = hosting.not_found
    app.click("Unload")
    app.run("Run again")
    expect(app.page.get_by_role("region", name="Runs").get_by_role("listitem")).to_have_count(2)

    app.click(f"Delete the download of {host.origin}/models/tiny/")
    app.click("Delete the download")
    expect(app.field("Downloaded models")).to_be_hidden()
    assert app.page.evaluate("caches.keys()") == []


def test_earlier_runs_outlast_a_reload_with_their_prompt_and_settings(fresh, host):
    app = fresh
    ask(app, host, "Hello!")
    app.set_sampling(seed=41)
    app.run()
    app.expect_run("Finished")
    ask(app, host, "Say something odd.")
    app.run()
    runs = app.page.get_by_role("region", name="Runs").get_by_role("listitem")
    expect(runs).to_have_count(2)

    app.page.reload()
    expect(runs).to_contain_text(["Odd.", "seed 41"])
    runs.last.get_by_role("button").first.click()
    expect(app.reply).to_contain_text("The user greets me.")
    app.field(MODEL_FIELD).fill("someone/else")
    app.click("Restore this run's prompt and settings", runs.last)
    expect(app.field(MODEL_FIELD)).to_have_value(f"{host.origin}/models/tiny")
    expect(app.text_of(1)).to_have_value("Hello!")
    expect(app.field("Seed")).to_have_value("41")
    app.click("Undo", app.notices)
    expect(app.text_of(1)).to_have_value("Say something odd.")
    expect(app.field(MODEL_FIELD)).to_have_value("someone/else")

    app.click("Delete all runs")
    app.click("Cancel")
    expect(runs).to_have_count(2)
    app.click("Delete all runs")
    app.click("Delete the runs")
    expect(runs).to_have_count(0)


def test_python_dying_in_a_run_keeps_what_was_generated(fresh, host):
    ask(fresh, host, "Count for ever.")
    fresh.run()
    expect(fresh.reply.get_by_role("article")).to_contain_text("one two three")
    fresh.menu("Restart Python")
    fresh.expect_run("Failed")
    assert fresh.messages()[-1].text.startswith("Counting: one two three")


def test_a_version_1_run_opens(new_playground, host):
    header = {"name": None, "recipient": None, "content_type": None}
    run = {
        "version": 1,
        "time": 1767225600000,
        "backend": "worker",
        "model": "gpt-oss-20b",
        "sampling": {"temperature": 0.5},
        "options": {
            "mode": "completion",
            "dialect": "oss",
            "schemas": "full",
            "context_length": 99,
        },
        "prompt": [
            {**header, "role": "user", "channel": None, "content": [{"type": "text", "text": "Hi"}]}
        ],
        "reading": {
            "tokens": {
                "ids": [4103],
                "pieces": ["\ufffd"],
                "controls": [],
                "fragments": {"4103": "f0 9f"},
            },
            "messages": [{**header, "role": "assistant", "channel": "final", "content": []}],
            "repairs": [{"code": "a", "message": "Mended.", "message_index": 0, "place": [0, 1]}],
            "finish_reason": "length",
        },
        "outcome": "stopped",
        "failure": None,
        "first_token_seconds": 0.25,
        "tokens_per_second": None,
    }
    app = new_playground()
    app.page.goto(host.url)
    app.page.evaluate(
        """json => new Promise(done => {
            const opening = indexedDB.open("harmony");
            opening.onupgradeneeded = () => opening.result.createObjectStore("playground");
            opening.onsuccess = () => {
                const writing = opening.result.transaction("playground", "readwrite");
                const store = writing.objectStore("playground");
                store.put(JSON.parse(json), "harmony.run.1767225600000").onsuccess = () => done();
            };
        })""",
        json.dumps(run),
    )
    app.tab("Run")
    app.page.get_by_role("button", name="temperature 0.5").click()
    expect(app.reply).to_contain_text("Mended.")
