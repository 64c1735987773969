import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from harmony.files import Log
from tests.files.samples import agent_log
from tests.web.hosting import Host
from tests.web.playground import user
from tests.web.test_accessibility import AXE

ROWS = agent_log(60)
LOG = "\n".join(ROWS) + "\n"
UNSAFE = """# Plan
**Bold** and $x^2$ for $5 or $6. <img src=x onerror="window.broken=1"> <script>x()</script>

![pixel]({origin}/pixel.png) [run](javascript:window.broken=1) [docs](https://example.org/a)

| a | b |
|---|---|
| 1 | 2 |
"""


class Table:
    def __init__(self, app):
        self.app = app
        self.panel = app.page.get_by_role("region", name="Log", exact=True)
        self.grid = self.panel.get_by_role("grid")
        self.rows = self.grid.get_by_role("rowgroup").get_by_role("row")
        self.count = self.panel.get_by_test_id("row-count")

    def open(self, data, name="log.jsonl"):
        self.app.choose_file(name, data)
        expect(self.app.notices).to_contain_text(f"Opened {name}.")
        self.app.click("Dismiss")
        return self

    def filter(self, where):
        self.app.field("Filter the rows").fill(where)
        self.app.page.keyboard.press("Enter")

    def expect_rows(self, *numbers):
        cells = self.rows.locator("[role=gridcell]:nth-child(2)")
        expect(cells).to_have_text([f"{number:,}" for number in numbers])

    def download(self, item):
        self.app.click("Save rows")
        with self.app.page.expect_download() as download:
            self.app.click(item)
        return Path(download.value.path()).read_bytes().splitlines()


@pytest.fixture
def table(app):
    yield Table(app)
    app.page.keyboard.press("Escape")
    if app.button("Close the dataset").is_visible():
        app.click("Close the dataset")


def test_the_summary_has_the_commands_figures_and_each_bar_leads_to_its_rows(app, table, tmp_path):
    (tmp_path / "log.jsonl").write_text(LOG, encoding="utf-8")
    command = ["lint", "log.jsonl", "--summary", "--json", "--context-length", "300"]
    printed = subprocess.run(
        [sys.executable, "-m", "harmony", *command], cwd=tmp_path, capture_output=True
    )
    figures = json.loads(printed.stdout)
    table.open(LOG)
    app.choose("Summary")
    app.field("Context limit").fill("300")
    app.page.keyboard.press("Enter")

    def bars(title):
        return app.field(title).get_by_role("button")

    faults = {code: fault["rows"] for code, fault in figures["faults"].items()}
    assert {"over-context-length", "cannot-read", "undeclared-tool"} < faults.keys()
    expect(bars("Rows by fault")).to_have_text([f"{code} {n}" for code, n in faults.items()])
    lengths = {f"up to {b['up_to']:,}": b["rows"] for b in figures["lengths"]}
    expect(bars("Rows by length")).to_have_text([f"{name} {n}" for name, n in lengths.items()])
    channels = figures["tokens_by_channel"].items()
    expect(bars("Tokens by channel")).to_have_text([f"{name} {n:,}" for name, n in channels])
    tools = figures["tools"].items()
    expect(bars("Tokens by tool").locator(".number")).to_have_text(
        [f"{tool['tokens']:,}" for _, tool in tools]
    )
    for name, count in [*faults.items(), *lengths.items()][::2]:
        app.choose("Summary")
        app.click(f"{name} {count}")
        expect(table.count).to_have_text(f"{count} of 60 rows")


def test_the_keyboard_steps_through_the_filtered_order_and_saves_what_it_ticked(app, table):
    table.open(LOG)
    app.field("Search the rows").fill("KÖLN")
    table.filter("metadata.n < 20")
    table.expect_rows(2, 6, 14, 18)
    app.click("Row", table.grid)
    table.expect_rows(18, 14, 6, 2)
    table.grid.focus()
    for key, row in [("Home", 18), ("ArrowDown", 14), ("End", 2), ("ArrowUp", 6)]:
        app.page.keyboard.press(key)
        expect(app.name).to_have_value(f"log.jsonl, row {row}")
        if row in (14, 6):
            app.page.keyboard.press("Space")
    assert table.download("Download 2 ticked rows") == [ROWS[5].encode(), ROWS[13].encode()]
    others = table.download("Download the matching rows but the ticked")
    assert others == [ROWS[17].encode(), ROWS[1].encode()]
    table.filter("tokens >")
    expect(table.panel.get_by_role("alert")).to_contain_text("cannot be read")
    app.click("All rows")
    expect(table.panel.get_by_role("alert")).to_be_hidden()
    expect(table.count).to_have_text("60 rows")


def test_an_edited_row_is_saved_with_its_metadata_and_the_others_as_they_were(app, table):
    rows = [json.dumps({"id": n, "messages": [user(f"Row {n}")]}).encode() for n in (1, 2, 3)]
    rows[2] = rows[2].replace(b"Row", b"R\xf6w")
    table.open(b"\n".join(rows))
    table.rows.nth(1).click()
    expect(app.text_of(2)).to_have_value("Row 2")
    app.text_of(2).fill("Mended")
    first, second, third = table.download("Download all rows")
    assert (first, third) == (rows[0], rows[2])
    assert second == rows[1].replace(b"Row 2", b"Mended")


def test_a_rows_loss_mask_leaves_out_what_has_no_weight(app, table):
    said = {"role": "assistant", "content": "Not this.", "weight": 0}
    chat = [user("a"), said, user("b"), {"role": "assistant", "content": "Only this."}]
    table.open(f"{json.dumps({'messages': chat})}\n" * 2)
    app.click("Loss mask")
    expect(app.dialog.locator("mark")).to_have_text(
        "<|channel|>final<|message|>Only this.<|return|>"
    )
    expect(app.dialog).to_contain_text("Not this.")


def test_markdown_is_drawn_while_tags_and_images_stay_text(app, table, host):
    answer = {"role": "assistant", "content": UNSAFE.format(origin=host.origin)}
    row = {"id": 12345678901234567891, "messages": [user("The question"), answer]}
    table.open(f"{json.dumps(row)}\n[1, 2\n")
    app.choose("Read")
    first, bad = (table.panel.get_by_role("article").nth(at) for at in (0, 1))
    expect(first.locator("strong")).to_have_text("Bold")
    expect(first.locator("math msup")).to_have_count(1)
    expect(first.get_by_role("cell")).to_have_text(["1", "2"])
    expect(first.get_by_role("link")).to_have_text(["docs"])
    expect(first).to_contain_text('for $5 or $6. <img src=x onerror="window.broken=1">')
    assert first.locator("img, script").count() == host.gets("pixel.png") == 0
    first.get_by_text("Metadata (1)").click()
    expect(first.get_by_role("definition")).to_have_text("12345678901234567891")
    expect(bad).to_contain_text("[1, 2")
    app.click("user", table.panel)
    expect(first.locator(".said")).to_have_text(["userThe question"])
    app.click("user", table.panel)


def test_a_link_fetches_only_after_a_click_and_a_refusal_names_the_remedy(app, table, host, site):
    with Host(site) as other:
        url = other.page("log.jsonl", LOG, "text/plain")
        app.page.goto(f"{host.url}#open={url}&row=6")
        expect(app.field("Or the address of a file")).to_have_value(url)
        assert other.requests == []
        app.click("Fetch")
        header = f"Access-Control-Allow-Origin: {host.origin}"
        expect(app.dialog.get_by_role("alert")).to_contain_text(header)
        other.cors = True
        app.click("Fetch")
        expect(app.name).to_have_value("log.jsonl, row 6")
    expect(table.count).to_have_text("60 rows")
    app.click("Save rows")
    app.click("Copy a link to this row")
    expect(app.notices).to_contain_text("Copied")
    assert app.page.evaluate("navigator.clipboard.readText()").endswith("log.jsonl&row=6")


def test_a_large_gzip_is_indexed_by_a_second_python_up_to_where_it_is_cut(app, table):
    rows = [json.dumps({"n": n, "messages": [user(f"Row {n} " + "x " * 400)]}) for n in range(1500)]
    table.open(gzip.compress("\n".join(rows).encode())[:-8], "large.jsonl.gz")
    expect(table.rows.first).to_contain_text("Row 0")
    expect(table.panel.get_by_role("alert")).to_contain_text("cut short")
    if sum("/python-" in worker.url for worker in app.page.workers) < 2:  # It starts a little late.
        app.page.wait_for_event("worker", lambda worker: "/python-" in worker.url)
    table.filter("n in (3, 1400)")
    table.expect_rows(4, 1401)
    assert table.download("Download the matching rows") == [rows[3].encode(), rows[1400].encode()]
    app.click("All rows")
    expect(table.count).not_to_contain_text(" of ")
    table.grid.press("End")
    expect(table.rows.last).to_have_attribute("aria-selected", "true")
    expect(table.rows.last).to_be_in_viewport()


@pytest.mark.long
def test_more_cores_measure_a_large_log_to_the_same_figures(new_playground, host, encoding):
    data = "\n".join(row + " " * 9000 for row in agent_log(600))
    with Log(encoding, data.encode()) as log:
        figures = log.summary().to_dict()
    app = new_playground()
    app.page.add_init_script(
        "Object.defineProperty(navigator, 'hardwareConcurrency', { value: 3 })"
    )
    app.visit(host.url)
    workers = []
    app.page.on("worker", workers.append)
    Table(app).open(data)
    app.choose("Summary")
    expect(app.field("Summary").last).to_have_attribute("aria-busy", "false")
    channels = figures["tokens_by_channel"].items()
    bars = app.field("Tokens by channel").get_by_role("button")
    expect(bars).to_have_text([f"{name} {tokens:,}" for name, tokens in channels])
    assert len(workers) == 2


@pytest.mark.parametrize(("theme", "width"), [("dark", 1280), ("light", 360)])
def test_no_view_of_a_log_has_a_serious_axe_finding_or_scrolls_sideways(app, table, theme, width):
    size = app.page.viewport_size
    app.page.evaluate(AXE)
    app.page.emulate_media(color_scheme=theme)
    app.page.set_viewport_size({"width": width, "height": 800})
    table.open(LOG)
    for view, shown in (("Table", "Köln"), ("Summary", "cannot-read"), ("Read", "Metadata")):
        app.choose(view)
        expect(table.panel).to_contain_text(shown)
        result = app.page.evaluate("axe.run('.log', { resultTypes: ['violations'] })")
        serious = [
            rule for rule in result["violations"] if rule["impact"] in ("serious", "critical")
        ]
        wide = app.page.evaluate(
            """[...document.querySelectorAll("html, .log .scroll, .log .toolbar")]
                .filter(e => e.scrollWidth > e.clientWidth + 1).map(e => e.className)"""
        )
        assert (view, serious, wide) == (view, [], [])
    app.click("Edit row 2")
    expect(app.cards.first).to_be_focused()
    app.page.set_viewport_size(size)
