"""The library's vocabulary loader, in Pyodide on a page of someone's own."""

import json
import textwrap

import pytest

from harmony.site.wheel import WHEEL_NAME
from harmony.vocab import SITE_PATH
from tests.web import hosting
from tests.web.hosting import Host
from tests.web.tools import open_context

WORKER = """
import { loadPyodide } from "PYODIDE/pyodide.mjs";
const ready = loadPyodide({ packages: ["micropip"] }).then(async pyodide => {
  await pyodide.runPythonAsync("import micropip; await micropip.install('WHEEL')");
  return pyodide;
});
onmessage = async ({ data: { code, blocking } }) => {
  const pyodide = await ready;
  try { postMessage({ value: await pyodide[blocking ? "runPython" : "runPythonAsync"](code) }); }
  catch (error) { postMessage({ error: error.message }); }
};
"""
HELLO = "[13225, 2375]"
FORGET = """
import sys
for name in [name for name in sys.modules if name.partition(".")[0] == "harmony"]:
    del sys.modules[name]
import asyncio, json, harmony
"""


@pytest.fixture(scope="module")
def tab(browser, site):
    """The page is on one origin, and the site that holds the wheel is on another."""
    pyodide = next(site.glob("runtime/*/pyodide.mjs")).parent.relative_to(site)
    with Host(site, cors=True) as library, Host(site) as own, open_context(browser) as context:
        script = WORKER.replace("PYODIDE", f"{own.url}{pyodide}")
        script = script.replace("WHEEL", f"{library.url}wheels/{WHEEL_NAME}")
        page = context.new_page()
        page.goto(own.page("own.html", "<!doctype html><title>Own page</title>"))
        url = own.page("own.js", script, "text/javascript")
        page.evaluate("url => { window.worker = new Worker(url, { type: 'module' }); }", url)
        yield page, library


@pytest.fixture
def library(tab):
    page, library = tab
    page.evaluate("caches.delete('harmony-vocab-v1')")
    library.answers.clear()
    library.requests.clear()
    return library


@pytest.fixture
def python(tab, library):
    """Runs code with the library newly imported, as after a reload, unless `again` is set."""

    def run(code, *, blocking=False, again=False):
        request = {"code": ("" if again else FORGET) + textwrap.dedent(code), "blocking": blocking}
        reply = tab[0].evaluate(
            """request => new Promise(done => {
                worker.onmessage = event => done(event.data);
                worker.postMessage(request);
            })""",
            request,
        )
        return reply.get("value") or reply["error"]

    return run


def hello(load):
    return f"str(({load}).encode('Hello world'))"


def test_with_no_argument_it_comes_from_the_wheels_site_with_progress(python, library, site):
    result = python("""
        steps, ticks = [], []
        async def tick():
            while True:
                ticks.append(await asyncio.sleep(0))
        ticking = asyncio.ensure_future(tick())
        encoding = await harmony.load_harmony_encoding(on_progress=lambda *step: steps.append(step))
        ticking.cancel()
        json.dumps([str(encoding.encode("Hello world")), steps, len(ticks)])
    """)
    tokens, steps, ticks = json.loads(result)
    size = (site / SITE_PATH).stat().st_size
    assert (tokens, steps[-1], steps) == (HELLO, [size, size], sorted(steps))
    assert ticks > 1, "the download blocked the event loop"


def test_a_later_visit_reads_cache_storage_and_mends_a_damaged_entry(python, library, tab):
    load = hello(f"await harmony.load_harmony_encoding(source='{library.url}{SITE_PATH}')")
    assert (python(load), python(load), library.gets(SITE_PATH)) == (HELLO, HELLO, 1)
    tab[0].evaluate("""async () => {
        const cache = await caches.open("harmony-vocab-v1");
        for (const key of await cache.keys()) await cache.put(key, new Response("damaged"));
    }""")
    assert (python(load), python(load), library.gets(SITE_PATH)) == (HELLO, HELLO, 2)


def test_concurrent_loads_share_one_download(python, library):
    load = f"harmony.load_harmony_encoding(source='{library.url}{SITE_PATH}')"
    assert python(hello(f"(await asyncio.gather(*({load} for _ in range(5))))[-1]")) == HELLO
    assert library.gets(SITE_PATH) == 1


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (hosting.not_found, "404"),
        (hosting.web_page, "HTML"),
        (hosting.cut_off, "cut short"),
        (hosting.truncated, "cut short"),
    ],
)
def test_a_bad_reply_is_explained_and_does_not_poison_the_next_try(python, library, answer, cause):
    url = library.url + SITE_PATH
    load = hello(f"await harmony.load_harmony_encoding(source='{url}')")
    library.answers[SITE_PATH] = answer
    error = python(load).partition("VocabularyError: ")[2]
    assert url in error
    assert cause in error
    assert "Point source= at" in error
    library.answers.clear()
    assert python(load, again=True) == HELLO


def test_a_blocked_cross_origin_request_names_the_header_that_allows_it(python, site):
    with Host(site) as closed:
        load = hello(f"await harmony.load_harmony_encoding(source='{closed.url}{SITE_PATH}')")
        assert "Access-Control-Allow-Origin" in python(load)
        closed.cors = True
        assert python(load, again=True) == HELLO


@pytest.mark.parametrize("blocking", [False, True], ids=["suspending", "blocking"])
def test_the_sync_form_works_however_python_was_entered(python, library, blocking):
    load = hello(f"harmony.load_harmony_encoding_sync(source='{library.url}{SITE_PATH}')")
    library.answers[SITE_PATH] = hosting.not_found
    assert "404" in python(load, blocking=blocking)
    library.answers.clear()
    assert python(load, blocking=blocking, again=True) == HELLO


def test_the_webassembly_tokenizer_comes_from_the_wheels_site_too(python, library):
    result = python("""
        harmony.bpe.choice._WORK_THAT_REPAYS = 1
        encoding = await harmony.load_harmony_encoding()
        before = encoding.encode("Привет, 世界! " * 9)
        tokenizer = encoding._codec._tokenizer._current
        await tokenizer._loading
        tokenizer._pure = None
        str(encoding.encode("Привет, 世界! " * 9) == before)
    """)
    assert (result, library.gets("tiktoken_bg.wasm")) == ("True", 1)
