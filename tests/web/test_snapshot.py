"""Later visits start from a snapshot of Python's memory."""

import time

import pytest
from playwright.sync_api import expect

from tests.web.hosting import Host
from tests.web.playground import Playground
from tests.web.snapshots import OPEN, snapshot_keys, wait_for_snapshot
from tests.web.tools import open_context

SECRET = "my-password-is-hunter2"
# Stands in for Pyodide's loader, and leaves the interpreter where a test can reach it.
SPY = """
import { loadPyodide as load } from "./real.mjs";
export const loadPyodide = async options => {
    self.isRestored = "_loadSnapshot" in options;
    return self.pyodide = await load(options);
};
"""


@pytest.fixture(scope="module")
def returning(browser, site):
    """A page whose first visit had the user's text in it before the snapshot was made."""
    (loader,) = site.glob("runtime/*/pyodide.mjs")
    with Host(site) as host, open_context(browser, service_workers="allow") as context:
        host.page("pyodide.mjs", SPY, "text/javascript")
        host.page("real.mjs", loader.read_text(), "text/javascript")
        app = Playground(context.new_page())
        app.page.goto(host.url)
        app.text_of(3).fill(SECRET)
        expect(app.prompt).to_contain_text(SECRET)
        wait_for_snapshot(app.page)
        yield app
        assert app.faults == []


def visit_again(app, text):
    """The worker of a new visit, on which the page works."""
    app.page.reload()
    app.text_of(4).fill(text)
    expect(app.prompt).to_contain_text(text)
    app.wait()
    return next(worker for worker in app.page.workers if worker.evaluate("name") == "")


def test_the_snapshot_holds_none_of_the_users_text(returning):
    find = f"""async texts => {{ {OPEN}
        const bytes = await (await cache.match(keys[0])).arrayBuffer();
        // Python stores a character in one, two or four bytes.
        const stored = new TextDecoder("latin1").decode(bytes).replaceAll("\\0", "");
        return texts.map(text => stored.includes(text));
    }}"""
    assert returning.page.evaluate(find, [SECRET, "<|constrain|>"]) == [False, True]


def test_a_restored_python_has_every_module_a_right_clock_and_new_random_numbers(returning):
    code = "import json, os, random, time; "
    code += "json.dumps([time.time(), time.monotonic(), random.random(), os.urandom(8).hex()])"
    drawn = []
    for visit in ("Second visit", "Third visit"):
        worker = visit_again(returning, visit)
        assert worker.evaluate("isRestored")
        assert SECRET in returning.export("Prompt")  # Its module was not imported beforehand.
        before = time.time()
        readings = [worker.evaluate("code => JSON.parse(pyodide.runPython(code))", code)]
        readings.append(worker.evaluate("code => JSON.parse(pyodide.runPython(code))", code))
        assert before - 1 < readings[0][0] < time.time() + 1
        assert 0 < readings[1][1] - readings[0][1] < time.time() - before + 1
        drawn += readings[0][2:]
    assert len(set(drawn)) == 4


@pytest.mark.long
def test_a_damaged_snapshot_is_passed_over_and_replaced_as_are_other_builds(returning):
    (key,) = snapshot_keys(returning.page)
    returning.page.evaluate(f"""async () => {{ {OPEN}
        const stored = await cache.match(keys[0]);
        const bytes = new Uint8Array(await stored.arrayBuffer());
        bytes[bytes.length >> 1] ^= 1;
        await cache.put(keys[0], new Response(bytes, stored));
    }}""")
    assert not visit_again(returning, "After the damage").evaluate("isRestored")
    assert wait_for_snapshot(returning.page) == [key]

    returning.page.evaluate(f"""async () => {{ {OPEN}
        await cache.put(keys[0].url.replace("python-", "python-older"), await cache.match(keys[0]));
        await cache.delete(keys[0]);
    }}""")
    older = snapshot_keys(returning.page)
    assert not visit_again(returning, "In a new build").evaluate("isRestored")
    assert wait_for_snapshot(returning.page, other_than=older) == [key]


def test_python_starts_where_storage_is_blocked(new_playground, host, site):
    (script,) = site.glob("assets/python-*.js")
    blocked = "Object.defineProperty(self, 'caches', { get() { throw new DOMException('No'); } });"
    host.page(script.name, blocked + script.read_text(), "text/javascript")
    expect(new_playground().visit(host.url).prompt).to_contain_text("<|start|>system")
