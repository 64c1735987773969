"""Runs every notebook to its end in the site's JupyterLite."""

import pytest
from playwright.sync_api import expect

from tests.web.hosting import SUB_PATH, Host
from tests.web.playground import Playground
from tests.web.tools import ROOT, open_context, require
from tests.web.workers import KEY

CARRIED = 'Carried over: <b>"quotes"</b> and \\backslashes'
TYPED_KEY = "sk-typed-in-the-playground"
SHOWN = {
    "1-first-steps.ipynb": ["Reasoning: low", "No: 91 is 7 × 13.", "And 97?"],
    "2-tool-calling.ipynb": ["type get_weather = (_: {", '"tool_call_id"'],
    "3-repairs-and-training-data.ipynb": [
        "functions.get_weather",
        "True",
        "count towards the loss",
    ],
    "4-run-a-model.ipynb": [
        "to run on wasm",
        "[final] Hello! 🦀 How",
        "[final] Hello! How can I help?",
    ],
    "5-agents-and-evaluation.ipynb": ["It is 338350.", "high 10 of 10", "worse", "called no tool"],
}

RUN_ALL = """async edits => {
    const panel = jupyterapp.shell.currentWidget;
    for (const { sharedModel: cell } of panel.model.cells) {
        for (const [from, to] of edits) cell.setSource(cell.getSource().replace(from, to));
    }
    await Promise.race([
        jupyterapp.commands.execute("notebook:run-all-cells"),
        new Promise((_, fail) => setTimeout(fail, 180_000, "The notebook never finished.")),
    ]);
    return panel.model.toJSON().cells.filter(cell => cell.cell_type === "code");
}"""
REGISTER = """async url => {
    const { installing } = await navigator.serviceWorker.register(url);
    while (installing.state !== "activated") await new Promise(done => setTimeout(done, 50));
}"""
UNTIL_KEPT = """async () => {
    const script = await (await fetch("../service-worker.js")).text();
    const wanted = new Set(script.match(/"lite\\/[^"]+"/g)).size;
    for (const deadline = Date.now() + 90_000; Date.now() < deadline; ) {
        const name = (await caches.keys()).find(name => name.includes("/lite/ "));
        const kept = name ? await (await caches.open(name)).keys() : [];
        if (kept.filter(({ url }) => url.includes("/lite/")).length >= wanted) return;
        await new Promise(done => setTimeout(done, 200));
    }
    throw new Error("The offline copy was never whole.");
}"""


@pytest.fixture(scope="module")
def lab(browser, site, shared_host):
    """JupyterLab as "Open in notebook" leaves it, and the URLs that it has asked for."""
    require((site / "lite").is_dir(), "JupyterLite in the site")
    with open_context(browser, service_workers="allow") as context:
        requested = []
        context.on("request", lambda request: requested.append(request.url))
        app = Playground(context.new_page()).visit(shared_host.url)
        app.text_of(3).fill(CARRIED)
        app.tab("Run")
        app.choose("On a server")
        app.field("API key").fill(TYPED_KEY)
        with context.expect_page() as popup:
            app.menu("Open in notebook")
        popup.value.get_by_role("tab", name="playground-").wait_for()
        yield popup.value, requested


def run_to_the_end(page, name, edits=()):
    page.wait_for_function(
        """name => {
            const panel = window.jupyterapp?.shell.currentWidget;
            return panel?.title.label.startsWith(name) && !!panel.sessionContext?.session?.kernel;
        }""",
        arg=name,
    )
    cells = page.evaluate(RUN_ALL, edits)
    faults = [
        output
        for cell in cells
        for output in cell["outputs"]
        if output["output_type"] == "error" or output.get("name") == "stderr"
    ]
    assert faults == []
    assert all(cell["execution_count"] for cell in cells)
    return str([cell["outputs"] for cell in cells])


def test_every_notebook_is_covered():
    assert sorted(path.name for path in (ROOT / "web/notebooks").glob("*.ipynb")) == list(SHOWN)


def test_open_in_notebook_carries_the_conversation_over(lab):
    page, _ = lab
    page.get_by_role("tab", name="playground-").click()
    run_to_the_end(page, "playground-")
    shown = page.locator(".jp-RenderedHTML:visible").last
    expect(shown).to_contain_text(CARRIED)
    expect(shown).to_contain_text("type get_weather")


def test_a_notebooks_window_has_no_way_to_the_key(lab):
    """A cell's output can be a script, which then runs in that window."""
    page, _ = lab
    assert page.evaluate("window.opener === null && window.top === window")
    assert TYPED_KEY not in page.evaluate("JSON.stringify([localStorage, sessionStorage])")


def test_a_notebook_has_no_way_into_a_playground_that_it_opens(new_playground, site):
    with Host(site) as host:
        host.folders["/"] = site
        page = new_playground().page
        page.goto(host.page("notebook.html", "<!doctype html>"))
        with page.context.expect_page() as opened:
            page.evaluate("() => { window.playground = window.open('/') }")
        expect(opened.value.get_by_role("heading", level=1)).to_be_visible()
        assert page.evaluate("playground.closed")


def test_jupyterlab_is_the_only_app_and_starts_at_no_other_address(new_playground, site, tmp_path):
    lite = require((site / "lite").is_dir() and site / "lite", "JupyterLite in the site")
    assert [path.parent.name for path in lite.glob("build/*/bundle.js")] == ["lab"]
    assert "repl-extension" not in (lite / "lab/package.json").read_text()

    app = new_playground()
    with Host(site) as host, Host(site, cors=True) as other:
        assert app.page.goto(f"{host.url}lite/repl/index.html?kernel=python&code=1").status == 404
        # An app that an earlier build left on the host, and a path that reads as another host.
        other_name = other.origin.removeprefix("http://")
        host.folders[f"{SUB_PATH}lite/repl/"] = lite / "lab"
        host.folders[f"/{other_name}/"] = site
        for url in (f"{host.url}lite/repl/", f"{host.origin}//{other_name}/lite/lab/"):
            app.page.goto(f"{url}index.html?kernel=python&code=1")
            expect(app.page.locator("body")).to_have_text("There are no notebooks at this address.")
    assert other.requests == []
    app.faults.clear()


def test_a_visit_to_the_playground_takes_the_repl_out_of_an_old_offline_copy(new_playground, host):
    app = new_playground(service_workers="allow")
    app.page.goto(host.page("blank.html", "<!doctype html>"))
    name = f"harmony-site {host.url}lite/ 0123456789ab"
    paths = ["repl/index.html", "build/repl/bundle.js", "lab/index.html"]
    app.page.evaluate(
        """async ([name, urls]) => {
            const cache = await caches.open(name);
            for (const url of urls) await cache.put(url, new Response("of release 0.1"));
        }""",
        [name, [f"{host.url}lite/{path}" for path in paths]],
    )
    app.visit(host.url)
    app.page.wait_for_function("() => navigator.serviceWorker.controller")
    kept = "async name => (await (await caches.open(name)).keys()).map(({ url }) => url)"
    assert app.page.evaluate(kept, name) == [f"{host.url}lite/lab/index.html"]


@pytest.mark.parametrize("name", SHOWN)
def test_a_notebook_runs_to_its_end_with_no_other_host(lab, host, request, name):
    page, requested = lab
    edits, origins = [], [host.origin]
    if name.startswith("4"):
        origins.append(request.getfixturevalue("worker").url)
        edits = [
            ('"onnx-community/gpt-oss-20b-ONNX"', f'"{host.origin}/models/tiny"'),
            ("WORKER_URL = None", f'WORKER_URL = "{origins[1]}"'),
            ("connect(WORKER_URL)", f'connect(WORKER_URL, api_key="{KEY}")'),
        ]
    page.evaluate("path => void jupyterapp.commands.execute('docmanager:open', { path })", name)
    outputs = run_to_the_end(page, name, edits)
    assert [text for text in SHOWN[name] if text not in outputs] == []
    assert [url for url in requested if not url.startswith((*origins, "blob:", "data:"))] == []
    requested.clear()


@pytest.mark.long
def test_after_one_visit_a_notebook_runs_with_the_server_gone(browser, site):
    require((site / "lite").is_dir(), "JupyterLite in the site")
    name = "1-first-steps.ipynb"
    with open_context(browser, service_workers="allow") as context:
        page = context.new_page()
        with Host(site) as host:
            page.goto(host.page("blank.html", "<!doctype html>"))
            page.evaluate(REGISTER, f"{host.url}service-worker.js")  # As the playground does.
            page.goto(f"{host.url}lite/lab/index.html")  # No notebook is opened, nor any kernel.
            page.wait_for_function("() => window.jupyterapp")
            page.evaluate(UNTIL_KEPT)
            host.answers[""] = lambda handler: setattr(handler, "close_connection", True)
        context.new_cdp_session(page).send("Network.clearBrowserCache")

        page.goto(f"{host.url}lite/lab/?path={name}")
        lists_its_folder = ("from harmony", "import os\nprint(os.listdir())\nfrom harmony")
        outputs = run_to_the_end(page, name, [lists_its_folder])
        assert [
            text for text in [*SHOWN[name], "2-tool-calling.ipynb"] if text not in outputs
        ] == []
        expect(Playground(page).visit(host.url).prompt).to_contain_text("<|start|>system")
