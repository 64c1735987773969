"""harmony.js, imported by a page on another origin."""

import json
import subprocess

import pytest

from harmony.files import read_output
from tests.browser.samples import RAW_STREAMS
from tests.web.hosting import Host
from tests.web.playground import prompt_of
from tests.web.tools import ROOT, open_context

OUTPUT = (
    "<|channel|>analysis<|message|>Hm 🦀<|end|>"
    "<|start|>assistant<|channel|>final?<|message|>Yes.<|return|>"
)


@pytest.fixture(scope="module")
def page(browser, site):
    with Host(site, cors=True) as library, Host(site) as own, open_context(browser) as context:
        page = context.new_page()
        page.goto(own.page("own.html", "<!doctype html><title>Own page</title>"))
        page.evaluate(
            """async url => {
                window.module = await import(url);
                window.progress = [];
                const onProgress = fraction => progress.push(fraction);
                window.encoding = await module.loadHarmonyEncoding({ dialect: "oss", onProgress });
            }""",
            library.url + "harmony.js",
        )
        yield page


def test_it_reports_progress_and_renders_as_the_library_does(page):
    messages = [
        {"role": "assistant", "channel": "commentary", "recipient": "functions.f", "content": "{}"}
    ]
    expected = prompt_of(messages, "training", dialect="oss")
    rendered = page.evaluate(
        "m => encoding.render({ messages: m }, { mode: 'training' })", messages
    )
    assert rendered == {"text": expected.text, "tokens": expected.tokens, "mask": expected.mask}
    progress = page.evaluate("progress")
    assert (progress[0], progress[-1], progress) == (0, 1, sorted(progress))


def test_it_parses_text_and_typed_arrays_of_ids(page, encoding):
    expected = json.loads(json.dumps(encoding.parse(OUTPUT).to_dict()))
    from_text, from_ids = page.evaluate(
        """async text => {
            const ids = await encoding.encode(text, { allowSpecial: true });
            const typed = BigInt64Array.from(ids, BigInt);
            return [await encoding.parse(text), await encoding.parse(typed)];
        }""",
        OUTPUT,
    )
    assert from_text == from_ids == {**expected, "text": OUTPUT, "finish_reason": "stop"}
    assert (
        page.evaluate("async () => encoding.decode(await encoding.encode('<|end|>'))") == "<|end|>"
    )
    assert len(page.evaluate("encoding.encode('<|end|>')")) > 1


def test_it_streams_text_cut_anywhere_even_inside_a_character(page):
    events = page.evaluate("text => Array.fromAsync(encoding.stream(text.split('')))", OUTPUT)
    starts = [(e["role"], e["channel"]) for e in events if e["type"] == "message_start"]
    assert starts == [("assistant", "analysis"), ("assistant", "final")]
    assert "".join(e["text"] for e in events if e["type"] == "text_delta") == "Hm 🦀Yes."
    assert (events[-1]["stop"], len(events[-1]["diagnostics"])) == ("<|return|>", 1)


def test_wrong_input_rejects_with_the_librarys_message(page):
    error = page.evaluate(
        "encoding.render([{ role: 'wizard' }]).catch(e => `${e.name}: ${e.message}`)"
    )
    assert error.startswith("HarmonyError: ")
    assert "wizard" in error


def test_its_types_accept_right_use_and_refuse_wrong_use(site, tmp_path):
    (tmp_path / "harmony.d.ts").write_bytes((site / "harmony.d.ts").read_bytes())
    (tmp_path / "use.ts").write_text("""
        import { loadHarmonyEncoding } from "./harmony.js";
        const encoding = await loadHarmonyEncoding();
        export const tokens: number[] = (await encoding.render([])).tokens;
        // @ts-expect-error
        await encoding.render([], { mode: "poetry" });
    """)
    flags = [
        "--strict",
        "--noEmit",
        "--module",
        "preserve",
        "--target",
        "es2022",
        "--lib",
        "es2022",
    ]
    subprocess.run([ROOT / "web/node_modules/.bin/tsc", *flags, "use.ts"], cwd=tmp_path, check=True)


def events_of(*records):
    return "".join(f"data: {json.dumps(record)}\r\n\r\n" for record in records) + "data: [DONE]\n\n"


def lines_of(*records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


# A body that arrives three bytes at a time, which cuts the crab in two.
STREAM_A_BODY = """async ([text, whole]) => {
    const bytes = new TextEncoder().encode(text);
    let at = 0;
    const pull = (c) => (at < bytes.length ? c.enqueue(bytes.slice(at, (at += 3))) : c.close());
    const response = new Response(new ReadableStream({ pull }));
    return Array.fromAsync(encoding.stream(whole ? response : response.body)).catch(String);
}"""


@pytest.mark.parametrize("layout", RAW_STREAMS)
def test_a_body_in_any_layout_gives_what_its_saved_file_gives(page, encoding, layout):
    events = page.evaluate(STREAM_A_BODY, [RAW_STREAMS[layout], True])
    saved = encoding.parse(read_output(RAW_STREAMS[layout].encode()))
    assert [event["message"] for event in events if "message" in event] == saved.to_dict()[
        "messages"
    ]


def test_it_streams_the_body_of_a_fetch(page, encoding):
    pieces = [OUTPUT[at : at + 20] for at in range(0, len(OUTPUT), 20)]
    ids = encoding.encode(OUTPUT, allowed_special="all")
    for body in (
        OUTPUT,
        ": hello\n\n" + events_of(*({"choices": [{"index": 0, "text": text}]} for text in pieces)),
        lines_of(*({"response": text, "done": False} for text in pieces)),
        lines_of({"tokens": ids[:5]}, {"tokens": ids[5:]}, {"finish_reason": "stop"}),
        json.dumps({"choices": [{"text": OUTPUT}]}, indent=2),
    ):
        for whole in (False, True):
            events = page.evaluate(STREAM_A_BODY, [body, whole])
            ends = [e["message"]["content"][0]["text"] for e in events if "message" in e]
            assert (body, ends) == (body, ["Hm 🦀", "Yes."])
    parsed = events_of({"choices": [{"index": 0, "delta": {"reasoning": "Hm"}}]})
    assert "has already parsed this reply" in page.evaluate(STREAM_A_BODY, [parsed, True])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("encoding.render()", "render: conversation must be an object or a string, not undefined"),
        ("encoding.render([], 'training')", "render: options must be an object"),
        ("encoding.render([], { mode: 'poetry' })", "mode must be one of"),
        ("encoding.parse(42)", "parse: output must be a string or token ids, not 42"),
        ("encoding.parse('x', { tools: 'f' })", "parse: tools must be an array of names"),
        ("encoding.parse('x', { role: 'bot' })", "parse: role must be one of assistant"),
        ("encoding.encode([1])", "encode: text must be a string"),
        ("encoding.decode(encoding.encode('x'))", "not a Promise (await it first)"),
        ("encoding.stream(null).next()", "stream: chunks must be an iterable"),
        ("encoding.stream([{}]).next()", "stream: each chunk must be"),
        ("encoding.stream(new Response('No', { status: 401 })).next()", "answered 401. No"),
        ("module.loadHarmonyEncoding({ onProgress: 1 })", "onProgress must be a function"),
    ],
)
def test_a_wrong_argument_is_named(page, call, message):
    error = page.evaluate(f"{call}.catch(e => `${{e.name}}: ${{e.message}}`)")
    assert error.startswith("HarmonyError: ")
    assert message in error
