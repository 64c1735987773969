"""A key goes only to the address that it was typed for, and is stored nowhere."""

import json

import pytest
from playwright.sync_api import expect

from tests.inference.scripted import FINAL
from tests.web.scripted_server import serving
from tests.web.test_workbench import connect, show_evaluation

KEY = "sk-typed-for-one-server"
STORAGE = "JSON.stringify([localStorage, sessionStorage])"


@pytest.fixture
def servers():
    def greet(*_):
        return f"{FINAL}Hi.<|return|>"

    with serving(greet) as first, serving(greet) as second:
        yield first, second


def test_another_address_gets_no_key_and_the_first_keeps_it(app, servers):
    first, second = servers
    connect(app, first.url, KEY)
    app.field("Server URL").fill(second.url)
    expect(app.field("API key")).to_have_value("")
    app.run()
    app.expect_run("Finished")
    app.field("Server URL").fill(f"{first.url}/v1/")
    expect(app.field("API key")).to_have_value(KEY)
    assert (first.keys, second.keys) == ({KEY}, {None})


def test_a_key_typed_before_any_address_belongs_to_the_first_that_is_asked(app, servers):
    first, second = servers
    app.tab("Run")
    app.choose("On a server")
    app.field("Server URL").fill("")
    app.field("API key").fill(KEY)
    for server in servers:
        app.field("Server URL").fill(server.url)
        app.click("Connect")
        expect(app.panel).to_contain_text("Connected to")
    assert (first.keys, second.keys) == ({KEY}, {None})


def test_a_variants_server_gets_no_key(app, servers):
    first, second = servers
    connect(app, first.url, KEY)
    show_evaluation(app)
    app.field("Runs of each").fill("1")
    app.click("Add a variant")
    app.field("Other server").fill(second.url)
    app.click("Start the runs")
    expect(app.page.get_by_role("region", name="Results")).to_contain_text("2 of 2 runs")
    show_evaluation(app, False)
    assert (first.keys, second.keys) == ({KEY}, {None})


def test_a_reload_sends_no_key_to_the_server_of_another_tab(new_playground, host, servers):
    first, second = servers
    one = new_playground().visit(host.url)
    connect(one, f"{first.url}/v1?key={KEY}", KEY)
    assert KEY not in one.page.evaluate(STORAGE)
    two = new_playground(one.page.context).visit(host.url)
    connect(two, second.url)
    one.page.reload()
    expect(one.panel).to_contain_text("Connected to")
    assert KEY in first.keys
    assert second.keys == {None}


@pytest.mark.parametrize("path", ["", "lite/lab/index.html"])
def test_keys_that_the_last_release_stored_are_removed(new_playground, host, servers, path):
    url = f"{servers[0].url}/v1"
    page = new_playground().page
    page.goto(host.page("blank.html", "<!doctype html>"))
    page.evaluate(
        """([key, url, command]) => {
            sessionStorage["harmony.v1.worker-key"] = key;
            localStorage["harmony.v1.worker-url"] = url;
            localStorage["harmony.v1.worker-command"] = command;
        }""",
        [
            json.dumps(KEY),
            json.dumps(f"{url}?key={KEY}"),
            json.dumps({"url": url.replace("//", f"//me:{KEY}@"), "command": None}),
        ],
    )
    page.goto(host.url + path)
    page.wait_for_function(f"key => !{STORAGE}.includes(key)", arg=KEY)
    assert page.evaluate("localStorage['harmony.v1.worker-url']") == json.dumps(url)
    assert KEY not in servers[0].keys
