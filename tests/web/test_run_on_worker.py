"""Run and Speak, against real native workers on tiny models."""

import json
import re
import shutil
import socket
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.web import workers
from tests.web.hosting import Host
from tests.web.links import contents_of
from tests.web.playground import user
from tests.web.workers import KEY
from tests.worker.script import GREETING, SCENES


def prepare(app, scene, url=None, key=KEY):
    app.load(SCENES[scene].conversation.to_dict()["messages"])
    app.tab("Run")
    app.field("Temperature").fill("0")
    if url:
        app.choose("On a server")
        app.field("Server URL").fill(url)
    app.field("API key").fill(key)


def test_a_tool_call_round_trip_and_the_key_stays_out_of_links(app, worker):
    prepare(app, "call", worker.url)
    app.click("Connect")
    expect(app.panel).to_contain_text("Connected to tiny-gpt-oss")
    app.field("Server URL").fill("http://127.0.0.1")
    expect(app.panel).to_contain_text("Not connected.")
    app.field("Server URL").fill(worker.url)
    app.run()
    app.expect_run("Called a tool")
    app.field("Tool result").fill('{"celsius":21}')
    app.page.keyboard.press("ControlOrMeta+Enter")
    expect(app.cards.last.get_by_role("textbox")).to_have_value("It is 21 degrees in Paris.")
    expect(app.button("Speak")).to_have_count(0)

    link = app.share()
    for kept in (
        link,
        json.dumps(contents_of(link)),
        app.page.evaluate("JSON.stringify(localStorage)"),
    ):
        assert KEY not in kept
    assert worker.url not in json.dumps(contents_of(link))


def test_stop_ends_the_reply_and_the_worker_serves_the_next(app, worker):
    prepare(app, "endless", worker.url)
    app.field("Max tokens").fill("100000")
    app.run()
    expect(app.reply).to_contain_text("Counting: one two")
    app.click("Stop")
    app.expect_run("Stopped")
    prepare(app, "greeting")
    app.run()
    app.expect_run("Finished")


def test_a_wrong_key_is_explained(app, worker):
    prepare(app, "greeting", worker.url, key="wrong")
    app.run()
    expect(app.panel.get_by_role("alert")).to_contain_text("API key")


def test_a_refused_origin_gets_the_flag_that_allows_it(new_playground, site, worker):
    with Host(site) as stranger:
        app = new_playground().visit(stranger.url)
        prepare(app, "greeting", worker.url)
        app.run()
        expect(app.panel.get_by_role("alert")).to_contain_text(f"--allow-origin {stranger.origin}")


@pytest.mark.long
def test_the_worker_that_serves_the_page_is_found_and_its_death_loses_nothing(
    new_playground, site, host, tmp_path
):
    with workers.language_worker(site, host.origin) as worker:
        app = new_playground(service_workers="allow").visit(worker.url)
        app.page.wait_for_function("() => navigator.serviceWorker.controller")
        app.page.reload()
        prepare(app, "greeting")
        expect(app.field("Server URL")).to_have_value(worker.url)
        app.run()
        app.expect_run("Finished")
        app.name.fill("Greeted")
        prepare(app, "endless")
        app.field("Max tokens").fill("100000")
        app.run()
        expect(app.reply).to_contain_text("Counting: one two")
    expect(app.reply.get_by_role("alert")).to_be_visible()
    app.expect_run("Failed")
    assert app.messages()[-1].text.startswith("Counting: one two")
    status = app.panel.get_by_role("alert").filter(has_text="Not connected")
    port = worker.url.rstrip("/").rpartition(":")[2]
    expect(status).to_contain_text(re.compile(r"HARMONY_API_KEY=KEY harmony serve .*--engine cpu"))
    expect(status).not_to_contain_text(KEY)

    app.show("Greeted")
    expect(app.cards.last.get_by_role("textbox")).to_have_value(GREETING)
    app.wait().run("Run again")
    expect(app.button("Stop")).to_be_hidden()
    expect(status).to_be_visible()
    assert app.texts()[-1] == GREETING

    other = tmp_path / "another-model"
    shutil.copytree(workers.MODEL, other)
    with workers.language_worker(site, host.origin, "--port", port, "--model", other):
        app.run("Run again")
        app.expect_run("Finished")
        expect(app.runs.first).to_contain_text("another-model")
        expect(app.panel).to_contain_text("Connected to another-model")
        app.click("Restore this run's prompt and settings", app.runs.last)
        expect(app.panel).to_contain_text("was made by another model, tiny-gpt-oss")
    expect(status).to_contain_text("has stopped answering")


@pytest.mark.long
def test_a_port_that_never_answers_can_be_cancelled_and_times_out(app):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        prepare(app, "greeting", f"http://127.0.0.1:{silent.getsockname()[1]}")
        app.click("Connect")
        app.click("Cancel")
        expect(app.panel).to_contain_text("Not connected. Start one")
        app.run()
        app.click("Stop")
        expect(app.panel).to_contain_text("Not connected. Start one")
        app.click("Connect")
        expect(app.panel.get_by_role("alert")).to_contain_text("did not answer")


@pytest.mark.long
def test_only_a_final_answer_is_spoken_in_a_picked_or_uploaded_voice_and_is_kept(
    new_playground, site, tmp_path
):
    with workers.speech_worker(site, tmp_path) as worker:
        app = new_playground().visit(worker.url)
        call = {"role": "assistant", "channel": "commentary", "recipient": "functions.f"}
        app.load(
            [
                user("Hi"),
                {"role": "assistant", "channel": "analysis", "content": "Secret thoughts."},
                {**call, "content": "{}"},
                {**call, "channel": "final", "content": "{}"},
                {"role": "assistant", "channel": "final", "content": "Hello."},
            ]
        )
        answer = app.cards.last
        expect(app.button("Speak", answer)).to_be_visible()
        expect(app.button("Speak")).to_have_count(1)

        def speak():
            with app.page.context.expect_event(
                "response", lambda r: "/audio/speech" in r.url
            ) as got:
                app.click("Speak")
            return got.value

        app.field("Voice").select_option("anna")
        reply = speak()
        assert reply.request.post_data_json["input"] == "Hello."
        assert reply.request.post_data_json["voice"] == "anna"
        app.page.wait_for_function("() => document.querySelector('audio')?.duration > 0")

        with app.page.expect_file_chooser() as chooser:
            app.click("Upload a voice clip")
        chooser.value.set_files(worker.clip)
        assert speak().status == 400
        expect(answer.get_by_role("alert")).to_contain_text("transcript")
        app.field("Transcript of the clip").fill("What the clip says.")
        reply = speak()
        assert reply.request.post_data_json["prompt_text"] == "What the clip says."
        app.page.wait_for_function("() => document.querySelector('audio')?.duration > 0")

        app.page.reload()
        app.tab("Run")
        app.field("Server URL").fill("")
        expect(app.button("Speak")).to_have_count(0)
        with app.page.expect_download() as download:
            app.click("Save the audio")
        assert Path(download.value.path()).read_bytes().startswith(b"RIFF")
        app.page.wait_for_function("() => document.querySelector('audio')?.duration > 0")
        app.click("Delete the audio")
        expect(app.field("Spoken answer")).to_be_hidden()
        app.click("Undo", app.notices)
        expect(app.field("Spoken answer")).to_be_visible()
