import shutil
import time

import pytest
from playwright.sync_api import expect

from harmony.site import build
from tests.web.hosting import SUB_PATH, Host
from tests.web.playground import user
from tests.web.scripted_server import PYTHON_TOOL, programmer, serving
from tests.web.snapshots import wait_for_snapshot
from tests.web.test_workbench import connect, expect_last
from tests.web.tools import PATIENCE_MS


def wait_for_offline_copy(app):
    app.page.wait_for_function("() => navigator.serviceWorker.controller?.state === 'activated'")


def site_caches(app):
    return [name for name in app.page.evaluate("caches.keys()") if name.startswith("harmony-site")]


def test_after_one_visit_it_works_with_the_server_gone(new_playground, site, models):
    app = new_playground(service_workers="allow")
    with Host(site) as host:
        app.visit(host.url)
        wait_for_offline_copy(app)
        assert not [path for _, path in host.requests if "ort-" in path or "transformers" in path]
        host.folders["/models/"] = models
        app.tab("Run")
        app.field("Model: a hub id or a URL").fill(f"{host.origin}/models/tiny")
        app.run()
        app.expect_run("Finished")
        app.tab("Prompt")
        wait_for_snapshot(app.page)  # So that a model is also run by a restored Python.
        host.answers[""] = lambda handler: setattr(handler, "close_connection", True)
    app.page.context.new_cdp_session(app.page).send("Network.clearBrowserCache")

    app.page.reload()
    app.text_of(3).fill("Written offline")
    expect(app.prompt).to_contain_text("Written offline")
    app.choose("JSON")
    expect(app.field("Conversation as JSON")).to_contain_text("messages")
    app.run()
    app.expect_run("Finished")


@pytest.mark.long
def test_a_package_that_the_sandbox_has_used_stays_for_use_offline(new_playground, site):
    def run_numpy(count):
        app.load([PYTHON_TOOL, user(f"import numpy\nint(numpy.arange({count}).sum())")])
        connect(app, wire.url)
        app.run("Run to the end")
        expect_last(app, "All done.")
        return app.texts()[3]

    app = new_playground(service_workers="allow")
    with serving(programmer) as wire:
        with Host(site) as host:
            app.visit(host.url)
            wait_for_offline_copy(app)
            assert not [path for _, path in host.requests if "numpy" in path]
            assert run_numpy(4) == "6"
            host.answers[""] = lambda handler: setattr(handler, "close_connection", True)
        app.page.context.new_cdp_session(app.page).send("Network.clearBrowserCache")
        app.page.reload()
        assert run_numpy(5) == "10"


@pytest.mark.long
def test_a_new_release_replaces_the_cached_one(new_playground, site, tmp_path, monkeypatch):
    sources = shutil.copytree(
        build.WEB, tmp_path / "web", ignore=shutil.ignore_patterns("node_modules")
    )
    header = sources / "src/page/shell/Header.tsx"
    header.write_text(header.read_text().replace("<span>playground", "<span>next release"))
    monkeypatch.setattr(build, "WEB", sources)
    monkeypatch.delenv("HARMONY_SITE", raising=False)
    next_release = build.ensure_site()

    app = new_playground(service_workers="allow")
    with Host(site) as host:
        app.visit(host.url)
        app.text_of(3).fill("Written in the old release")
        wait_for_offline_copy(app)
        (old,) = site_caches(app)

        host.folders[SUB_PATH] = next_release
        # Over a slow network the page falls back on its copy, and is new one visit later.
        app.page.reload()
        deadline = time.monotonic() + PATIENCE_MS / 1000
        while old in site_caches(app):
            assert time.monotonic() < deadline
            app.page.wait_for_timeout(100)
        host.answers[""] = lambda handler: setattr(handler, "close_connection", True)

    app.page.reload()
    expect(app.page.get_by_role("heading", level=1)).to_contain_text("next release")
    expect(app.prompt).to_contain_text("Written in the old release")
    assert len(site_caches(app)) == 1
