"""A log of 100,000 rows and 200 MB: its first rows, and typing and memory while it is indexed."""

import gzip
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median, quantiles

from playwright.sync_api import Page, expect

from benchmarks import corpus
from benchmarks.browser.bench import Bench, row
from benchmarks.browser.editing import KEYSTROKES, WATCH
from tests.web.playground import Playground

ROWS = 100_000
FEW_ROWS = 5000
PATIENCE_MS = 1_800_000

# From the moment that the page is given the file to the first frame that has a row's tokens.
WATCH_TABLE = """
const click = HTMLInputElement.prototype.click;
HTMLInputElement.prototype.click = function () {
    this.addEventListener("input", () => {
        window.given = performance.now();
        window.file = this.files[0];
    });
    click.call(this);
};
new MutationObserver((_, observer) => {
    if (!document.querySelector(".log [role=rowgroup] [role=row]")) return;
    observer.disconnect();
    requestAnimationFrame(() => { window.firstRows = performance.now() - given; });
}).observe(document, { childList: true, subtree: true });
new MutationObserver(() => {
    const count = document.querySelector("[data-testid=row-count]")?.textContent;
    if (count?.endsWith(" rows")) window.allRows ??= performance.now() - given;
}).observe(document, { childList: true, subtree: true, characterData: true });
"""
COUNT_LINES = """async () => {
    const began = performance.now();
    let lines = 0;
    for await (const bytes of file.stream()) {
        for (let at = bytes.indexOf(10); at >= 0; at = bytes.indexOf(10, at + 1)) lines++;
    }
    return [lines, performance.now() - began];
}"""
# The least that measuring takes. It gives the seconds for a sample of the rows.
PARSE_AND_TOKENISE = """
import json, time, harmony
encoding = await harmony.load_harmony_encoding("HarmonyGptOss")

def texts_in(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, (dict, list)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)

async def handle(text):
    lines = [line for line in text.splitlines() if line.endswith("}")]
    began = time.perf_counter()
    for line in lines:
        for part in texts_in(json.loads(line)):
            encoding.encode(part, disallowed_special=())
    return json.dumps(time.perf_counter() - began)
"""


def measure(bench: Bench) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        few, plain, packed = (Path(folder, n) for n in ("few.jsonl", "log.jsonl", "log.jsonl.gz"))
        corpus.write_agent_log(few, FEW_ROWS)
        corpus.write_agent_log(plain, ROWS)
        with plain.open("rb") as source, gzip.open(packed, "wb", 1) as target:
            shutil.copyfileobj(source, target)
        with bench.new_browser(service_workers="block") as page:
            app, _ = _open(bench, page, few)
            _wait_until_measured(app)
            small = _memory(page), f"{_size(few)}, measured whole"
        yield from _measure_beside_peers(bench, plain, few)
        yield from _measure_file(bench, plain, small)
        yield from _measure_file(bench, packed, small)


def _measure_beside_peers(bench: Bench, file: Path, few: Path) -> Iterator[str]:
    with bench.new_browser(service_workers="block") as page:
        peer = bench.python_worker(page, PARSE_AND_TOKENISE)
        least = peer(few.read_text(encoding="utf-8")) * ROWS / FEW_ROWS
    with bench.new_browser(service_workers="block") as page:
        app, _ = _open(bench, page, file)
        found = page.wait_for_function("() => window.allRows").json_value() / 1000
        _wait_until_measured(app)
        measured = page.evaluate("performance.now() - given") / 1000
        lines, milliseconds = page.evaluate(COUNT_LINES)
    assert lines == ROWS
    counted = milliseconds / 1000
    beside = f"{counted:.2f} s, JavaScript counting its lines"
    yield row(f"all rows of {_size(file)} found", f"{found:.2f} s", beside, found / counted, "≤ 3")
    beside = f"{least:.0f} s, parsing and tokenising in the same Pyodide"
    yield row("all measured and linted", f"{measured:.0f} s", beside, measured / least, "≤ 2")


def _measure_file(bench: Bench, file: Path, small: tuple[float, str]) -> Iterator[str]:
    what = f"{ROWS:,} rows in {_size(file)}" + " of gzip" * (file.suffix == ".gz")
    with bench.new_browser(service_workers="block") as page:
        app, first = _open(bench, page, file)
        yield row(f"first rows of {what}", f"{first:.0f} ms", "1 second", first / 1000, "≤ 1")
        page.get_by_test_id("row-count").get_by_text(re.compile(r"\d,\d{3} rows")).wait_for()
        busy = _type(app)
        count = page.get_by_test_id("row-count")
        expect(count).to_have_text(f"{ROWS:,} rows", timeout=PATIENCE_MS)
        began = time.perf_counter()
        app.field("Search the rows").fill(f"chat-{ROWS - 1}")
        expect(count).to_have_text(f"1 of {ROWS:,} rows", timeout=PATIENCE_MS)
        yield row("a search through all of it", f"{time.perf_counter() - began:.1f} s")
        memory, (less, beside) = _memory(page), small
        share = (memory - less) * 1e6 / (ROWS - FEW_ROWS) / (_text_size(file) / ROWS)
        name = "the tab's memory then; the ratio is its growth over that of the text"
        yield row(name, f"{memory:.0f} MB", f"{less:.0f} MB for {beside}", share, "≤ 0.5")
        app.click("Close the dataset")
        idle = _type(app)
    yield row(
        "keystroke to prompt while it is indexed",
        f"{median(busy):.0f} ms",
        f"{median(idle):.0f} ms once it is closed",
        median(busy) / median(idle),
        "≤ 2",
    )
    worst = quantiles(busy, n=20)[-1]
    yield row("the same, 95th percentile", f"{worst:.0f} ms", "50 ms", worst / 50, "≤ 1")


def _open(bench: Bench, page: Page, file: Path) -> tuple[Playground, float]:
    page.add_init_script(WATCH + WATCH_TABLE)
    app = Playground(page).visit(bench.host.url)
    app.click("Open")
    with page.expect_file_chooser() as chooser:
        app.click("Choose a file…")
    chooser.value.set_files(file)
    return app, page.wait_for_function("() => window.firstRows").json_value()


def _wait_until_measured(app: Playground) -> None:
    app.page.locator(".log progress").wait_for(state="detached", timeout=PATIENCE_MS)


def _type(app: Playground) -> list[float]:
    page = app.page
    app.text_of(3).focus()
    page.keyboard.press("ControlOrMeta+Home")
    page.keyboard.type("a")
    page.wait_for_timeout(500)
    page.evaluate("lags.length = 0")
    for done, key in enumerate(KEYSTROKES * 2, 1):
        page.keyboard.type(key)
        page.wait_for_function(f"() => lags.length >= {done}", polling=50)
        page.wait_for_timeout(80)
    return page.evaluate("lags")


def _memory(page: Page) -> float:
    """Megabytes in the processes that hold the page and its workers."""
    session = page.context.browser.new_browser_cdp_session()
    processes = session.send("SystemInfo.getProcessInfo")["processInfo"]
    ids = ",".join(str(process["id"]) for process in processes if process["type"] == "renderer")
    sizes = subprocess.check_output(["ps", "-o", "rss=", "-p", ids], text=True)
    return sum(map(int, sizes.split())) * 1024 / 1e6


def _size(file: Path) -> str:
    return f"{file.stat().st_size / 1e6:.0f} MB"


def _text_size(file: Path) -> int:
    return file.with_name(file.name.removesuffix(".gz")).stat().st_size
