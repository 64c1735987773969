"""Once the work repays it, Python in a browser hands text to tiktoken as WebAssembly."""

import json
import random
import re

import pytest

from tests import support
from tests.web import hosting

# Stands in for the script, counts the bytes that it is given, and traps when told to.
SPY = """
import { load as real } from "./real.js";
export async function load(...parts) {
    const encode = await real(...parts).finally(() => { self.isSettled = true; });
    self.given = 0;
    return bytes => {
        self.given += bytes.length;
        if (self.traps) throw new WebAssembly.RuntimeError("unreachable");
        return encode(bytes);
    };
}
"""
UNTIL_SETTLED = (
    "async () => { while (!self.isSettled) await new Promise(go => setTimeout(go, 50)); }"
)
SENTENCE = "Привет, 世界! नमस्ते 👩🏽‍🚀 こんにちは. " * 20


@pytest.fixture
def busy(new_playground, host, site):
    """Starts harmony.js, gives it enough work, and returns its `encode` and its worker."""

    def start():
        host.page("harmony-tokenizer.js", SPY, "text/javascript")
        host.answers["/real.js"] = lambda handler: handler.send(
            (site / "harmony-tokenizer.js").read_bytes(), "text/javascript"
        )
        page = new_playground().page
        page.goto(host.page("own.html", "<!doctype html><title>Own page</title>"))
        load = "async url => { window.encoding = await (await import(url)).loadHarmonyEncoding(); }"
        page.evaluate(load, host.url + "harmony.js")

        def encode(text):
            script = "async json => JSON.stringify(await encoding.encode(JSON.parse(json)))"
            return json.loads(page.evaluate(script, json.dumps(text)))

        encode(SENTENCE)
        assert host.gets("harmony-tokenizer.js") == 0
        page.evaluate("encoding.encode('é' + ' ordinary'.repeat(120_000)).then(() => 0)")
        (worker,) = page.workers
        worker.evaluate(UNTIL_SETTLED)
        return encode, worker

    return start


def test_it_gives_the_pure_tokenizers_tokens_and_gives_way_after_a_trap(busy, encoding):
    encode, worker = busy()
    vocabulary = encoding.decode(range(256, 199_998, 7))
    shuffled = "".join(random.Random(0).sample(re.findall("(?s).{1,3}", vocabulary), 20_000))
    odd = ["\ufeffA mark", "lone \ud83e and \udd80 halves", "a\0b\r\n", "it'ſ <|endoftext|>"]
    for text in (SENTENCE, support.unicode_sample(), vocabulary, shuffled, *(t * 20 for t in odd)):
        before = worker.evaluate("given")
        assert encode(text) == encoding.encode(text, disallowed_special=()), text[:20]
        assert worker.evaluate("given") > before, text[:20]

    before = worker.evaluate("given")
    for run in ("a" * 300_000, " " * 300_000 + "x", "哈" * 100_000):
        assert encode(run) == encoding.encode(run)
    assert worker.evaluate("given") == before  # They would take it quadratic time.

    worker.evaluate("self.traps = true")
    assert [encode(SENTENCE), encode(SENTENCE)] == [encoding.encode(SENTENCE)] * 2
    assert worker.evaluate("given") == before + len(SENTENCE.encode())


def test_the_pure_tokenizer_goes_on_if_the_webassembly_cannot_be_loaded(busy, host, encoding):
    host.answers["tiktoken_bg.wasm"] = hosting.web_page
    encode, _ = busy()
    assert encode(SENTENCE) == encoding.encode(SENTENCE)
    assert host.gets("tiktoken_bg.wasm") == 1
