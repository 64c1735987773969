"""Run on other people's servers: real Ollama and llama-server on the tiny model, and mocks."""

import json
import re
from contextlib import contextmanager

from playwright.sync_api import expect

from tests.inference.loopback import mock_server
from tests.inference.scripted import events
from tests.web.tools import ROOT, find_program, require
from tests.worker import serving
from tests.worker.script import GREETING, SCENES

GGUF = ROOT / ".build/models/tiny/tiny-gpt-oss.gguf"
KEY = "sk-provider-1234"


def connect(app, url, scene="greeting", key=""):
    app.load(SCENES[scene].conversation.to_dict()["messages"])
    app.tab("Run")
    app.choose("On a server")
    app.set_sampling(temperature=0, max_tokens=200)
    app.field("Server URL").fill(url)
    app.field("API key").fill(key)
    app.click("Connect")


@contextmanager
def provider(models, *, cors=True):
    """A mock with only a chat API, behind a key. With no `models`, it has no list of them."""
    asked = []

    def respond(request, content):
        allowed = {
            "Access-Control-Allow-Origin": "*",
            "Access-Control-Allow-Headers": "Authorization, Content-Type",
        }
        status, answer = 404, json.dumps({"error": {"message": "No such route"}})
        if request.command == "OPTIONS":
            status, answer = 200, ""
        elif request.headers.get("Authorization") != f"Bearer {KEY}":
            status, answer = 401, json.dumps({"error": {"message": "Wrong key"}})
        elif request.path == "/v1/models" and models:
            status, answer = 200, json.dumps({"data": [{"id": name} for name in models]})
        elif request.path == "/v1/chat/completions":
            asked.append(model := json.loads(content)["model"])
            choice = {"delta": {"content": f"I am {model}."}, "finish_reason": "stop"}
            usage = {"prompt_tokens": 999, "completion_tokens": 4}
            status, answer = 200, events([{"choices": [choice], "usage": usage}])
        return status, allowed if cors else {}, answer.encode()

    with mock_server(respond) as url:
        yield url, asked


def test_ollama_gets_raw_text_and_finishes_a_turn_with_a_tool(app):
    require(find_program("HARMONY_OLLAMA", "ollama"), "Ollama")
    with serving.ollama(GGUF) as ollama:
        connect(app, ollama.url, "call")
        expect(app.panel).to_contain_text(
            "Connected to gpt-oss:20b on Ollama. It is sent the prompt on this page, as raw text."
        )
        app.run()
        app.field("Tool result").fill('{"celsius":21}')
        app.click("Send the result and go on")
        expect(app.cards.last.get_by_role("textbox")).to_have_value("It is 21 degrees in Paris.")
        expect(app.runs.first).to_contain_text("gpt-oss:20b")
    expect(app.panel.get_by_role("alert")).to_contain_text("Not connected.")
    expect(app.panel).not_to_contain_text("To start it again")


def test_llama_server_gets_token_ids_and_can_be_checked(app):
    require(find_program("HARMONY_LLAMA_SERVER", "llama-server"), "llama-server")
    with serving.llama_server(GGUF, "--threads", "1", "--n-predict", "60") as llama:
        connect(app, f"{llama.url}/v1")
        expect(app.panel).to_contain_text("on llama-server. It is sent the token ids")
        app.run()
        expect(app.cards.last.get_by_role("textbox")).to_have_value(GREETING)
        app.click("Check my server")
        expect(app.dialog.get_by_role("status")).to_contain_text(
            re.compile(r"\d+ faults? in 1\d probes")
        )
        # The tiny model knows none of the probes by heart, so some of them fail.
        fault = app.field("Probes").get_by_role("listitem").filter(has=app.field("Fault")).first
        expect(fault.get_by_role("term")).to_have_text(["It did", "Right", "Fix"])
        app.click("Close", app.dialog)


def test_a_chat_api_is_said_to_render_the_prompt_and_its_key_is_stored_nowhere(app):
    with provider(["a-llama", "openai/gpt-oss-120b", "text-embedding"]) as (url, asked):
        connect(app, f"{url}/v1?key={KEY}", key=KEY)
        picker = app.field("Model on the server")
        expect(picker.get_by_role("option")).to_have_text(["a-llama", "openai/gpt-oss-120b"])
        expect(app.panel).to_contain_text("It takes only messages and renders the prompt itself")
        app.run()
        expect(app.reply).to_contain_text("I am openai/gpt-oss-120b.")
        expect(app.reply).to_contain_text("in 999 tokens")
        expect(app.reply).to_contain_text("not the model's own")

        picker.select_option("a-llama")
        expect(app.panel).to_contain_text("This model does not speak Harmony")
        app.run("Run again")
        expect(app.runs.first).to_contain_text("I am a-llama.")
        app.click("Restore this run's prompt and settings", app.runs.nth(1))
        expect(picker).to_have_value("openai/gpt-oss-120b")
        expect(app.field("API key")).to_have_value(KEY)

    stored = app.page.evaluate(
        """() => new Promise(done => {
            indexedDB.open("harmony").onsuccess = ({ target }) => {
                const store = target.result.transaction("playground").objectStore("playground");
                const all = store.getAll();
                all.onsuccess = () => done(JSON.stringify(all.result));
            };
        })"""
    )
    assert "I am openai/gpt-oss-120b." in stored
    assert KEY not in stored + app.export("Chat Completions") + app.export("Python")
    assert set(asked) == {"a-llama", "openai/gpt-oss-120b"}


def test_a_provider_that_lists_no_models_is_told_which(app):
    with provider([]) as (url, _):
        connect(app, url, key=KEY)
        app.field("Model, for a provider that lists none").fill("gpt-oss-20b")
        app.run()
        expect(app.reply).to_contain_text("I am gpt-oss-20b.")


def test_the_first_run_offers_three_ways_and_tries_ports_only_on_a_click(fresh, host, models):
    app, tried = fresh, []

    # These never leave the browser: the machine's own ports are not the test's to try.
    def local(route):
        tried.append(url := route.request.url)
        listing = {"data": [{"id": "gpt-oss:20b"}]}
        if ":11434/v1/models" in url:
            route.fulfill(json=listing, headers={"Access-Control-Allow-Origin": "*"})
        elif ":1234/" in url:
            route.fulfill(json=listing, headers={"Access-Control-Allow-Origin": "http://other"})
        else:
            route.abort()

    def hub(route):
        name = route.request.url.partition("/SmolLM2-360M-Instruct/resolve/main/")[2]
        file = models / "other" / name
        body = file.read_bytes() if file.is_file() else b""
        headers = {"Access-Control-Allow-Origin": "*", "Content-Length": str(len(body))}
        route.fulfill(status=200 if body else 404, body=body, headers=headers)

    app.page.context.route(re.compile(r"//127\.0\.0\.1:(8000|11434|1234|8080|30000)/"), local)
    app.page.context.route("https://huggingface.co/**", hub)
    app.run()
    expect(app.notices).to_contain_text("choose one of these ways")
    ways = app.field("Ways to run").get_by_role("listitem")
    expect(ways).to_contain_text(["Ollama", "not gpt-oss", "12.7 GB"])
    expect(ways.last).to_contain_text("It does not fit this browser: there is no WebGPU.")
    expect(ways.last).to_contain_text(f"harmony serve --allow-origin {host.origin}")
    assert tried == []

    app.click("Look on this machine")
    expect(app.field("Servers on this machine").get_by_role("listitem")).to_contain_text(
        ["usually Ollama: 1 model.", "lms server start --cors"]
    )
    app.click("Use http://127.0.0.1:11434")
    expect(app.field("Server URL")).to_have_value("http://127.0.0.1:11434")

    app.choose("In this browser")
    app.click("Run the small model")
    app.expect_run("Finished")
    expect(app.panel).to_contain_text("This is not gpt-oss.")
    expect(ways).to_have_count(0)


def test_a_server_that_does_not_allow_the_page_gets_its_remedy(app, host):
    with provider(["gpt-oss"], cors=False) as (url, _):
        connect(app, url, key=KEY)
        expect(app.panel.get_by_role("alert")).to_contain_text("does not allow this page (CORS)")
        expect(app.panel.get_by_role("alert")).to_contain_text(f"OLLAMA_ORIGINS={host.origin}")


WITH_A_GPU = """const adapter = { features: new Set(["shader-f16"]) };
Object.defineProperty(navigator, "gpu", { value: { requestAdapter: async () => adapter } });
Object.defineProperty(navigator, "deviceMemory", { get: () => window.memory });"""


def test_the_first_run_says_whether_gpt_oss_fits(new_playground, host):
    app = new_playground()
    app.page.add_init_script(WITH_A_GPU)
    app.page.goto(host.url)
    for memory, verdict, is_offered in [
        (4, "does not fit this browser: the machine has about 4 GB", False),
        (8, "does not tell how much memory", True),
        (32, "has WebGPU, and about 32 GB", True),
    ]:
        app.page.evaluate("memory => { window.memory = memory }", memory)
        app.tab("Run")
        expect(app.field("Ways to run")).to_contain_text(verdict)
        expect(app.button("Run gpt-oss in this browser")).to_have_count(int(is_offered))
        app.tab("Prompt")
