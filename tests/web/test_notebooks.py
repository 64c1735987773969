"""Runs every notebook to its end in the site's JupyterLite."""

import pytest
from playwright.sync_api import expect

from tests.web.hosting import Host
from tests.web.playground import Playground
from tests.web.tools import ROOT, open_context, require
from tests.web.workers import KEY

CARRIED = 'Carried over: <b>"quotes"</b> and \\backslashes'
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
        with app.page.expect_popup() as popup:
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
