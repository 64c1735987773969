"""Encoding in Pyodide beside npm's tokenizers, each in a worker, on text that it has not seen."""

from collections.abc import Iterator
from statistics import median

from benchmarks import corpus
from benchmarks.browser.bench import Bench, row
from tests.web.tools import bundle

ROUNDS = 5

OURS = """
import json, time, harmony
encoding = await harmony.load_harmony_encoding(tokenizer="KIND")
if "KIND" == "auto":  # Enough work, on text that is of no use later, for it to load WebAssembly.
    tokenizer = encoding._codec._tokenizer
    while tokenizer._current is tokenizer._pure:
        encoding.encode("Warm up. " * 10_000)
    start = time.perf_counter()
    await tokenizer._current._loading
    assert tokenizer._current._encode, "The WebAssembly did not load."
    loading_ms = 1000 * (time.perf_counter() - start)

def handle(text):
    if not text:
        return json.dumps(loading_ms)
    start = time.perf_counter()
    tokens = encoding.encode(text, disallowed_special=())
    return json.dumps([1000 * (time.perf_counter() - start), len(tokens), sum(tokens)])
"""
TIMED = """
    const handle = text => {
        const start = performance.now();
        const tokens = encode(text);
        return [performance.now() - start, tokens.length, tokens.reduce((a, b) => a + b, 0)];
    }
"""
PEERS = {
    "tiktoken (WASM)": """
        const { init, Tiktoken } = await import("/wasm-tiktoken.js");
        await init(imports => WebAssembly.instantiateStreaming(
            fetch("/npm/tiktoken/lite/tiktoken_bg.wasm"), imports));
        const data = await (await fetch("/npm/tiktoken/encoders/o200k_base.json")).json();
        const encoder = new Tiktoken(data.bpe_ranks, data.special_tokens, data.pat_str);
        const encode = text => encoder.encode_ordinary(text);
    """,
    "js-tiktoken": """
        const encoder = (await import("/js-tiktoken.js")).getEncoding("o200k_base");
        const encode = text => encoder.encode(text, [], []);
    """,
    "gpt-tokenizer": """
        const library = await import("/gpt-tokenizer.js");
        const encode = text => library.encode(text, { disallowedSpecial: new Set() });
    """,
}
MODULES = {
    "wasm-tiktoken": "tiktoken/lite/init",
    "js-tiktoken": "js-tiktoken",
    "gpt-tokenizer": "gpt-tokenizer/encoding/o200k_base",
}
TARGETS = {"tiktoken (WASM)": "≥ 0.9", "js-tiktoken": "≥ 1"}


def measure(bench: Bench) -> Iterator[str]:
    for name, module in MODULES.items():
        script = bundle(f'export * from "{module}"', "--format=esm")
        bench.host.page(f"{name}.js", script, "text/javascript")
    warm_up, unseen = ("".join(passages) for passages in corpus.english_and_code(100_000, 500_000))
    texts = {"500 kB of English and code": unseen}
    for script in corpus.SCRIPTS:
        earlier, texts[f"50,000 characters of {script}"] = corpus.in_script(script, 20_000, 50_000)
        warm_up += earlier
    times: dict[tuple[str, str], list[float]] = {}
    loading = []
    for _ in range(ROUNDS):
        with bench.new_browser() as page:
            workers = {
                "ours": bench.python_worker(page, OURS.replace("KIND", "auto")),
            }
            loading.append(workers["ours"](""))
            workers["pure"] = bench.python_worker(page, OURS.replace("KIND", "pure"))
            for number, (name, source) in enumerate(PEERS.items()):
                workers[name] = bench.worker(page, f"peer-{number}", source + TIMED)
            for encode in workers.values():
                encode(warm_up)
            for kind, text in texts.items():
                results = {name: encode(text) for name, encode in workers.items()}
                for name, (milliseconds, *tokens) in results.items():
                    if tokens != results["ours"][1:]:
                        raise SystemExit(f"{name} and we disagree on {kind}.")
                    times.setdefault((kind, name), []).append(milliseconds)

    yield row("load tiktoken as WebAssembly, once", f"{median(loading):,.0f} ms")
    for kind in texts:
        pure, wasm = median(times[kind, "pure"]), median(times[kind, "tiktoken (WASM)"])
        beside = f"{wasm:,.0f} ms, tiktoken (WASM)"
        yield row(f"encode {kind}, before that has loaded", f"{pure:,.0f} ms", beside, wasm / pure)
        ours = median(times[kind, "ours"])
        for name in PEERS:
            theirs = median(times[kind, name])
            beside = f"{theirs:,.0f} ms, {name}"
            yield row(
                f"encode {kind}", f"{ours:,.0f} ms", beside, theirs / ours, TARGETS.get(name, "")
            )
