"""From a keystroke to the updated prompt, and scrolling through a full context."""

import time
from collections.abc import Iterator
from statistics import median, quantiles

from playwright.sync_api import Page

from benchmarks import corpus
from benchmarks.browser.bench import ROUNDS, Bench, row
from tests.web.playground import Playground

KEYSTROKES = "the quick brown fox jumps"
MAX_LAG_MS = 50

# A first render is timed from its request to Python, which leaves out reading the file and drawing
# the cards. A keystroke is timed from the key's own event. Both end when the prompt's DOM changes.
WATCH = """
window.lags = [];
let since = null;
addEventListener("keydown", event => { since = event.timeStamp; }, true);
const post = Worker.prototype.postMessage;
Worker.prototype.postMessage = function (request) {
    if (request.method === "prompt.render") since ??= performance.now();
    post.call(this, request);
};
new MutationObserver(changes => {
    const inPrompt = ({ target }) => document.querySelector(".prompt")?.contains(target);
    if (since === null || !changes.some(inPrompt)) return;
    lags.push(performance.now() - since);
    since = null;
}).observe(document, { childList: true, subtree: true, characterData: true });
"""
SCROLL = """async area => {
    const frames = [];
    let last = await new Promise(requestAnimationFrame);
    for (let frame = 0; frame < 200; frame++) {
        area.scrollBy(0, -60);
        const now = await new Promise(requestAnimationFrame);
        frames.push(now - last);
        last = now;
    }
    return frames;
}"""


def measure(bench: Bench) -> Iterator[str]:
    chat_text, long_text = (
        "".join(passages) for passages in corpus.english_and_code(100_000, 620_000)
    )
    firsts, keys = [], []
    for _ in range(ROUNDS):
        with bench.new_browser(service_workers="block") as page:
            first, typed = _open_and_type(bench, page, _chat(chat_text, 100))
            firsts.append(first)
            keys += typed
    ours, whole = median(keys), median(firsts)
    beside = f"{whole:.0f} ms, its first render"
    yield row("keystroke to prompt, 100 messages", f"{ours:.1f} ms", beside, ours / whole, "≤ 0.2")

    for count in (1000, 1):
        with bench.new_browser(service_workers="block") as page:
            _, typed = _open_and_type(bench, page, _chat(long_text, count))
            at_the_end = _type_at_the_end(page)
            app = Playground(page)
            size = f"{app.token_count.inner_text()} tokens in {count:,} message{'s' * (count > 1)}"
            app.choose("Tokens")
            app.prompt.evaluate("area => area.scrollTo(0, area.scrollHeight)")
            frames = app.prompt.evaluate(SCROLL)
            comparing = _compare(app)
        for place, lags in (("start", typed), ("end", at_the_end)):
            lag, measured = median(lags), f"keystroke to prompt, {size}, at the {place} of the last"
            yield row(
                measured, f"{lag:.0f} ms", f"{MAX_LAG_MS} ms, the budget", lag / MAX_LAG_MS, "≤ 1"
            )
        spread = f"{median(frames):.0f} ms, 95th percentile {quantiles(frames, n=20)[-1]:.0f} ms"
        yield row("a frame while scrolling its coloured tokens", spread)
        yield row("Compare with the same in CRLF and with 20 words changed", f"{comparing:,.0f} ms")


def _compare(app: Playground) -> float:
    theirs = app.export("Prompt").replace("\n", "\r\n").replace(" the ", " teh ", 20)
    app.tab("Compare")
    with app.page.expect_file_chooser() as chooser:
        app.click("Compare with a file")
    began = time.perf_counter()
    chooser.value.set_files({"name": "a.txt", "mimeType": "text/plain", "buffer": theirs.encode()})
    app.field("Differences").wait_for()
    return 1000 * (time.perf_counter() - began)


def _chat(text: str, count: int) -> list[dict[str, str]]:
    size = len(text) // count
    turns = ({"role": "assistant", "channel": "final"}, {"role": "user"})
    return [
        {**turns[(count - n) % 2], "content": text[n * size : (n + 1) * size]} for n in range(count)
    ]


def _open_and_type(
    bench: Bench, page: Page, messages: list[dict[str, str]]
) -> tuple[float, list[float]]:
    """The first render's time, and that of each key typed at the start of the last message."""
    page.add_init_script(WATCH)
    app = Playground(page).visit(bench.host.url)
    page.evaluate("lags.length = 0")
    app.load(messages)
    page.wait_for_function("() => lags.length")
    page.locator(".cards").evaluate("area => area.scrollTo(0, area.scrollHeight)")
    app.text_of(len(messages)).focus()
    page.keyboard.press("ControlOrMeta+Home")
    return page.evaluate("lags[0]"), _type(page)


def _type_at_the_end(page: Page) -> list[float]:
    page.keyboard.press("ControlOrMeta+End")
    for _ in range(3):  # Blocks take their true heights as they are drawn.
        page.locator(".prompt").evaluate("area => area.scrollTo(0, area.scrollHeight)")
        page.wait_for_timeout(300)
    return _type(page)


def _type(page: Page) -> list[float]:
    page.wait_for_timeout(1000)
    page.evaluate("lags.length = 0")
    for done, key in enumerate(KEYSTROKES, 1):
        page.keyboard.type(key)
        page.wait_for_function(f"() => lags.length >= {done}", polling=50)
        page.wait_for_timeout(80)
    return page.evaluate("lags")
