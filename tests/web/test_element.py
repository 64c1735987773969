"""<harmony-conversation>, in a page on another origin."""

import gzip
import json

import pytest
from playwright.sync_api import expect

from tests.web.hosting import Host
from tests.web.tools import open_context

CHAT = [
    {"role": "user", "content": "What is <img src=x onerror='window.ran = 1'>?"},
    {"role": "assistant", "reasoning": "Hm.", "content": "It is **bold**, and $x^2$."},
]
PAGE = """<!doctype html><title>Own page</title>
<style>#b { --user: rgb(1, 2, 3) } p { color: red }</style>
<script type="module" src="SITEharmony-conversation.js"></script>
<harmony-conversation id="a"></harmony-conversation>
<harmony-conversation id="b" src="log.jsonl.gz" view="plain"></harmony-conversation>
"""


@pytest.fixture(scope="module")
def page(browser, site):
    rows = [json.dumps({"messages": CHAT, "sytem": "Be brief."}), '{"messages": [{"ro']
    packed = gzip.compress("\n".join(rows).encode())
    with (
        Host(site, cors=True) as library,
        Host(site) as own,
        open_context(browser, color_scheme="dark") as context,
    ):
        own.answers["log.jsonl.gz"] = lambda handler: handler.send(packed)
        page = context.new_page()
        page.goto(own.page("own.html", PAGE.replace("SITE", library.url)))
        yield page


def show(page, conversation, view="markdown"):
    change = (
        "([conversation, view]) => { a.conversation = conversation; a.setAttribute('view', view) }"
    )
    page.evaluate(change, [conversation, view])
    return page.locator("#a")


def test_it_draws_markdown_and_formulas_and_keeps_html_as_text(page):
    element = show(page, CHAT)
    expect(element.locator("strong")).to_have_text("bold")
    expect(element.locator("math msup")).to_have_count(1)
    expect(element.locator(".user")).to_contain_text(CHAT[0]["content"])
    assert (element.locator("img").count(), page.evaluate("window.ran")) == (0, None)


def test_a_file_shows_each_row_with_what_it_loses_in_the_pages_own_colours(page):
    good, bad = (page.locator("#b article").nth(at) for at in range(2))
    expect(good.locator(".answer")).to_contain_text("It is **bold**")
    expect(good.get_by_role("status")).to_contain_text("sytem: is not read")
    expect(bad.get_by_role("alert")).to_contain_text("line 2")
    expect(good.locator(".user > b")).to_have_css("color", "rgb(1, 2, 3)")
    expect(good).to_have_css("background-color", "rgb(255, 255, 255)")
    expect(good.locator(".user p")).not_to_have_css("color", "rgb(255, 0, 0)")


def test_it_follows_the_last_change_and_all_elements_share_a_worker(page):
    show(page, [{"role": "user", "content": "Earlier " * 50_000}])
    element = show(page, json.dumps(CHAT), "mask")
    expect(element.locator("mark")).to_contain_text("It is **bold**")
    expect(element).not_to_contain_text("Earlier")
    assert len(page.workers) == 1
    expect(show(page, None).locator("article")).to_have_count(0)


@pytest.mark.parametrize(
    ("conversation", "view", "message"),
    [
        (CHAT, "fancy", "view must be one of markdown"),
        (42, "plain", "conversation must be an object or a string, not 42"),
        ({"colour": "red"}, "plain", 'no "messages"'),
        ([{"messages": CHAT}] * 201, "plain", "has 201 conversations"),
    ],
    ids=["view", "type", "shape", "count"],
)
def test_a_fault_is_shown_in_its_place(page, conversation, view, message):
    expect(show(page, conversation, view).get_by_role("alert")).to_contain_text(message)


def test_a_missing_file_is_named(page):
    page.evaluate("a.conversation = null; a.setAttribute('src', 'absent.json')")
    expect(page.locator("#a").get_by_role("alert")).to_contain_text("absent.json could not be")
