"""Runs the examples in the browser's docs, with the test host and model in place of real ones."""

import re

import pytest
from playwright.sync_api import expect

from tests.web.tools import ROOT, open_context

EXAMPLE_SITE = "https://example.org/harmony/"


def examples(name, language):
    text = (ROOT / "docs" / name).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


@pytest.fixture
def show(browser, host, site):
    host.folders["/pyodide/"] = next(site.glob("runtime/*/pyodide.mjs")).parent
    with open_context(browser) as context:
        page = context.new_page()

        def open_page(html):
            page.goto(host.page("example.html", html.replace(EXAMPLE_SITE, host.url)))
            expect(page.locator("#out")).to_contain_text("Hello world")
            return page

        yield open_page


def test_the_harmony_js_example_renders_and_streams(show):
    with_module, _, _ = examples("hosting.md", "html")
    expect(show(with_module).locator("#out")).to_contain_text("<|start|>user<|message|>Hi<|end|>")


def test_the_element_example_draws_markdown(show):
    _, with_element, _ = examples("hosting.md", "html")
    expect(show(with_element).locator("#out strong")).to_have_text("world")


def test_the_pyodide_page_works_and_runs_the_notebook_examples(show, host, models):
    _, _, with_pyodide = examples("hosting.md", "html")
    page = show(with_pyodide.replace("const pyodide =", "window.pyodide ="))

    def run(code):
        return page.evaluate(
            """async code => {
                let printed = "";
                pyodide.setStdout({ batched: line => printed += line + "\\n" });
                await pyodide.runPythonAsync(code);
                return printed;
            }""",
            code,
        )

    model = f"{host.origin}/models/tiny"
    code = "\n".join(examples("notebooks.md", "python"))
    printed = run(code.replace("onnx-community/gpt-oss-20b-ONNX", model))
    size = sum(file.stat().st_size for file in (models / "tiny").rglob("*.*"))
    assert printed.startswith(f"{size} wasm None\n")
    assert f"{size} {size}\n" in printed
    assert f"Hello! 🦀 How can I help?{{'{model}/': {size}}}" in printed

    from_a_folder = f"""
import pathlib, pyodide.http
for name in ("config.json", "onnx/model.onnx"):
    path = pathlib.Path("local", name)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(await (await pyodide.http.pyfetch("{model}/" + name)).bytes())
model = await harmony.browser.load_model(pathlib.Path("local"))
print([event async for event in model.stream(conversation)][-1].message.text)
print(await harmony.browser.cached_models())
"""
    assert run(from_a_folder) == "Hello! 🦀 How can I help?\n{}\n"
