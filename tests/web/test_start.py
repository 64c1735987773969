import threading

import pytest
from playwright.sync_api import expect

from harmony import Conversation
from tests.web import hosting
from tests.web.hosting import SUB_PATH


def test_a_first_visit_renders_the_example_from_the_sites_own_folder(
    new_playground, host, encoding
):
    app = new_playground()
    requested = []
    app.page.context.on("request", lambda request: requested.append(request.url))
    app.visit(host.url)

    conversation = app.messages()
    assert any(message.recipient == "functions.get_weather" for message in conversation)
    expected = encoding.render_prompt(Conversation.from_messages(conversation))
    app.expect_prompt(expected.text)
    expect(app.token_count).to_have_text(str(len(expected.tokens)))
    expect(app.prompt.locator(".control").first).to_have_text("<|start|>")

    assert [url for url in requested if not url.startswith((host.url, "blob:"))] == []
    assert all(path.startswith(SUB_PATH) for _, path in host.requests)
    assert [host.gets(name) for name in (".asm.wasm", "stdlib.zip", ".ranks.gz")] == [1, 1, 1]


def test_the_draft_is_editable_and_the_vocabulary_arrives_while_python_loads(new_playground, host):
    release = threading.Event()
    host.answers[".asm.wasm"] = lambda handler: release.wait(60) and handler.as_usual()
    app = new_playground()
    with app.page.context.expect_event("response", lambda reply: reply.url.endswith(".ranks.gz")):
        app.page.goto(host.url)
    expect(app.page.get_by_role("progressbar", name="Python")).to_be_visible()
    app.text_of(3).fill("Typed before Python was there")
    release.set()
    expect(app.prompt).to_contain_text("Typed before Python was there")
    expect(app.page.get_by_role("progressbar", name="Python")).to_be_hidden()


def test_each_failed_download_is_explained_and_none_spoils_the_next_try(new_playground, host):
    app = new_playground()
    alert = app.page.get_by_role("alert")
    faults = [
        (
            ".asm.wasm",
            hosting.not_found,
            "pyodide.asm.wasm could not be loaded (the server answered 404)",
        ),
        (".ranks.gz", hosting.web_page, "ranks.gz could not be loaded (the server sent a web page"),
        ("stdlib.zip", hosting.cut_off, "python_stdlib.zip could not be loaded"),
        (".asm.wasm", hosting.truncated, "bytes arrived"),
        (".asm.wasm", hosting.corrupted, "This browser could not start Python"),
        (".ranks.gz", hosting.corrupted, "Could not load the vocabulary"),
    ]
    for attempt, (ending, answer, explanation) in enumerate(faults):
        host.answers.clear()
        host.answers[ending] = answer
        app.click("Try again") if attempt else app.page.goto(host.url)
        expect(alert).to_contain_text(explanation)
        expect(alert).not_to_contain_text("Traceback")
    host.answers.clear()
    app.click("Try again")
    expect(app.prompt).to_contain_text("<|start|>system")
    app.faults.clear()


def test_a_host_that_mislabels_wasm_and_unzips_the_vocabulary_still_works(new_playground, host):
    def with_content_encoding(handler):
        data = handler.file_bytes()
        handler.send_response(200)
        handler.send_header("Content-Encoding", "gzip")
        handler.send_header("Content-Length", str(len(data)))
        handler.end_headers()
        handler.wfile.write(data)

    host.answers[".wasm"] = lambda handler: handler.send(handler.file_bytes())
    host.answers[".gz"] = with_content_encoding
    expect(new_playground().visit(host.url).prompt).to_contain_text("<|start|>system")


@pytest.mark.parametrize(
    "death", ["close()", "setTimeout(() => { throw new Error('out of memory') })"]
)
def test_a_dead_worker_restarts_with_the_draft_intact(fresh, death):
    fresh.text_of(3).fill("Before the crash")
    expect(fresh.prompt).to_contain_text("Before the crash")
    with fresh.page.expect_worker():
        fresh.python_worker().evaluate(f"setTimeout(() => {{ {death} }})")
    fresh.text_of(4).fill("After the crash")
    expect(fresh.prompt).to_contain_text("After the crash")
    expect(fresh.prompt).to_contain_text("Before the crash")
    fresh.faults.clear()


def test_while_python_is_busy_the_page_takes_edits_and_the_newest_wins(fresh):
    # Holds the worker's thread, as a long job would.
    fresh.python_worker().evaluate(
        "setTimeout(() => { for (const end = Date.now() + 2000; Date.now() < end; ); })"
    )
    fresh.page.evaluate(
        """() => {
            window.seen = [];
            const prompt = document.querySelector(".prompt");
            new MutationObserver(() => seen.push(/edit (\\d)/.exec(prompt.textContent)?.[1]))
                .observe(prompt, { subtree: true, childList: true, characterData: true });
        }"""
    )
    for number in range(1, 8):
        fresh.text_of(3).fill(f"edit {number}")
    expect(fresh.prompt).to_contain_text("edit 7")
    seen = [number for number in fresh.page.evaluate("seen") if number]
    assert seen == sorted(seen)
    assert seen[-1] == "7"


def test_the_first_prompt_needs_only_part_of_the_library_and_a_lack_of_the_rest_is_said(
    new_playground, host
):
    host.answers["later.zip"] = hosting.web_page
    app = new_playground().visit(host.url)
    expect(app.prompt).to_contain_text("<|start|>system")
    expect(app.problems).to_contain_text("later.zip could not be loaded")
    host.answers.clear()
    app.text_of(3).fill("Once more")
    expect(app.problems).to_have_text("No problems found")


def test_a_start_that_stalls_ends_with_a_message(new_playground, host):
    release = threading.Event()
    host.answers[".asm.wasm"] = lambda handler: release.wait(60) and None
    app = new_playground()
    app.page.clock.install()
    app.page.goto(host.url)
    expect(app.text_of(3)).to_be_visible()
    while not app.button("Try again").is_visible():
        app.page.clock.fast_forward("03:00")
    release.set()
    expect(app.page.get_by_role("alert")).to_contain_text("made no progress for 120 seconds")
