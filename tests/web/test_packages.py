"""Packages from Pyodide's distribution. A local one stands in for it: no request leaves here."""

import hashlib
import io
import json
import zipfile

from playwright.sync_api import expect

from tests.web.playground import user
from tests.web.scripted_server import CELL_BREAK, PYTHON_TOOL, programmer, serving
from tests.web.test_workbench import connect, expect_last

SOURCES = {
    "frames": ("from columns import WIDTH\nAREA = WIDTH * 7", ["columns"]),
    "columns": ("WIDTH = 6", []),
    "altered": ("", []),
}


def wheel_of(name, source):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr(f"{name}.py", source)
        archive.writestr(f"{name}-1.dist-info/METADATA", f"Name: {name}\nVersion: 1\n")
    return data.getvalue()


def publish(app, host):
    """Returns the addresses that the page asks of the distribution's host."""
    files = {}
    packages = {}
    for name, (source, depends) in SOURCES.items():
        file_name = f"{name}-1-py3-none-any.whl"
        files[file_name] = wheel_of(name, source)
        packages[name] = {
            "name": name,
            "version": "1",
            "file_name": file_name,
            "sha256": hashlib.sha256(files[file_name]).hexdigest(),
            "install_dir": "site",
            "package_type": "package",
            "imports": [name],
            "depends": depends,
        }
    files["altered-1-py3-none-any.whl"] = wheel_of("altered", "print('Not what was listed')")
    host.page("distribution.json", json.dumps({"packages": packages}), "application/json")
    asked = []

    def answer(route):
        asked.append(route.request.url.rpartition("/")[2].partition("-")[0])
        body = files[route.request.url.rpartition("/")[2]]
        route.fulfill(body=body, headers={"Access-Control-Allow-Origin": "*"})

    app.page.context.route("https://**/pyodide/v*/full/*", answer)
    return asked


def test_a_package_comes_after_one_click_is_checked_and_is_kept(fresh, host):
    app = fresh
    asked = publish(app, host)

    def run(*cells):
        app.load([PYTHON_TOOL, user(CELL_BREAK.join(cells))])
        connect(app, wire.url)
        app.run("Run to the end")

    with serving(programmer) as wire:
        run("import math, frames", "import frames")
        expect(app.dialog).to_contain_text("Download frames?")
        app.page.keyboard.press("Escape")
        expect_last(app, "All done.")
        assert all("No module named 'frames'" in text for text in app.texts()[3::2])
        assert asked == []

        run("kept = 1", "import frames\nframes.AREA + kept", "import altered")
        app.dialog.get_by_role("button", name="Download from").click()
        expect(app.panel.get_by_role("alert")).to_contain_text("did not have the right hash")
        assert app.texts()[5] == "43"
        assert asked == ["frames", "columns", "altered"]

        run("from frames import AREA\nAREA")
        expect_last(app, "All done.")
        assert app.texts()[3] == "42"
        assert len(asked) == 3
