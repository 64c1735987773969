"""From navigation to the first prompt, beside stock Pyodide, and the bytes that it takes."""

import gzip
from collections.abc import Iterator
from statistics import median

from playwright.sync_api import Page

from benchmarks.browser.bench import ROUNDS, Bench, row
from harmony.site.wheel import LATER_NAME
from tests.web.hosting import SUB_PATH, not_found
from tests.web.snapshots import wait_for_snapshot

WATCH = """
const firstSeen = selector => new Promise(done => {
    new MutationObserver((_, observer) => {
        if (!document.querySelector(selector)) return;
        observer.disconnect();
        done(performance.now());
    }).observe(document, { childList: true, subtree: true });
});
window.times = Promise.all([firstSeen(".card textarea"), firstSeen(".prompt .control")]);
"""
# Types into a card as soon as there is one, and waits for the prompt to show it.
EDIT = """
window.edited = new Promise(done => {
    const text = `Typed at ${Date.now()}`;
    let box;
    new MutationObserver((_, observer) => {
        if (!box && (box = document.querySelector("[aria-label='Text of message 3']"))) {
            box.value = text;
            box.dispatchEvent(new Event("input", { bubbles: true }));
        }
        if (!document.querySelector(".prompt")?.textContent.includes(text)) return;
        observer.disconnect();
        done(performance.now());
    }).observe(document, { childList: true, subtree: true, characterData: true });
});
"""
STOCK_WORKER = """
import { loadPyodide } from "/runtime/stock/pyodide.mjs";
await loadPyodide();
postMessage(0);
"""
STOCK_PAGE = """<!doctype html><script>
window.booted = new Promise(done => {
    new Worker("stock.js", { type: "module" }).onmessage = () => done(performance.now());
});
</script>"""
PYODIDE_FILES = ("pyodide.mjs", "pyodide.asm.mjs", "pyodide.asm.wasm", "python_stdlib.zip")
MAX_BYTES = 1_800_000


def measure(bench: Bench) -> Iterator[str]:
    host = bench.host
    # What is under /runtime/ may be cached for good, as it may from Pyodide's own host.
    host.folders["/runtime/stock/"] = host.folders["/npm/"] / "pyodide"
    host.page("stock.js", STOCK_WORKER, "text/javascript")
    stock_url = host.page("stock.html", STOCK_PAGE)
    stock, stock_later, first, later = [], [], [], []
    for _ in range(ROUNDS):
        with bench.new_profile() as page:
            page.goto(stock_url, wait_until="commit")
            stock.append(page.wait_for_function("() => window.booted").json_value())
            page = _in_another_tab(page)
            page.goto(stock_url, wait_until="commit")
            stock_later.append(page.wait_for_function("() => window.booted").json_value())
        with bench.new_profile() as page:
            page.add_init_script(WATCH)
            page.goto(host.url)
            first.append(page.evaluate("times")[1])
            page.get_by_label("Text of message 3").fill("A draft")
            wait_for_snapshot(page)
            page = _in_another_tab(page)
            page.add_init_script(WATCH + EDIT)
            page.goto(host.url)
            later.append([page.evaluate("times")[0], page.evaluate("edited")])

    ours, theirs = median(first), median(stock)
    beside = f"{theirs:,.0f} ms, stock Pyodide's boot"
    yield row("first visit, to the first prompt", f"{ours:,.0f} ms", beside, ours / theirs, "≤ 0.8")
    editable, rendered = (median(times) for times in zip(*later, strict=True))
    yield row("later visit, to an editable draft", f"{editable:,.0f} ms")
    measured = "later visit, to a prompt that follows an edit"
    theirs = median(stock_later)
    beside = f"{theirs:,.0f} ms, a later visit to stock Pyodide"
    yield row(measured, f"{rendered:,.0f} ms", beside, rendered / theirs, "≤ 0.35")

    size = _bytes_before_the_first_prompt(bench)
    measured = "gzipped bytes before the first prompt, beyond Pyodide"
    yield row(measured, f"{size / 1e6:.2f} MB", "1.8 MB, the budget", size / MAX_BYTES, "≤ 1")


def _in_another_tab(page: Page) -> Page:
    """The browser's caches stay, and nothing of the first tab's process does."""
    context = page.context
    page.close()
    page = context.new_page()
    page.wait_for_timeout(1000)
    return page


def _bytes_before_the_first_prompt(bench: Bench) -> int:
    bench.host.requests.clear()
    # The page asks for this just after the first prompt. Refusing it shows that it is not needed.
    bench.host.answers[LATER_NAME] = not_found
    with bench.new_browser(service_workers="block") as page:
        page.goto(bench.host.url)
        page.wait_for_selector(".prompt .control")
    del bench.host.answers[LATER_NAME]
    paths = {path.removeprefix(SUB_PATH) or "index.html" for _, path in bench.host.requests}
    files = [
        (bench.site / path).read_bytes()
        for path in paths
        if not path.endswith((*PYODIDE_FILES, LATER_NAME))
    ]
    return sum(min(len(data), len(gzip.compress(data))) for data in files)
