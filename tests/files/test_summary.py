import json

from harmony import Conversation
from harmony.files import measure_row, read_rows, summarise
from tests.files.samples import ASK, CHAT, SAY, lines
from tests.support import call, result, tool_chat

LONG_THOUGHT = [ASK, {**SAY, "thinking": "Hm. " * 500}, ASK, SAY]


def test_a_rows_tokens_are_all_accounted_for(encoding):
    (row,) = read_rows(json.dumps(CHAT))
    figures = measure_row(encoding, row)
    length = len(encoding.render_prompt(tool_chat(), "training").tokens)
    assert (figures.tokens, figures.tokens_by_channel.total()) == (length, length)
    of_tool = len(encoding.render_conversation(Conversation(messages=[call(), result()])))
    assert figures.tokens_by_tool == {"functions.count_jars": of_tool}
    assert (figures.turns, figures.calls.total(), figures.findings) == (1, 1, [])


def test_old_reasoning_counts_for_its_channel_but_not_against_the_context(encoding):
    (row,) = read_rows(json.dumps(LONG_THOUGHT))
    figures = measure_row(encoding, row, context_length=200)
    assert figures.tokens < 200 < figures.tokens_by_channel["analysis"]
    assert figures.findings == []


def test_a_summary_counts_rows_by_length_and_by_fault(encoding):
    long = [{**ASK, "content": "word " * 400}]
    nameless = [{"role": "tool", "channel": "commentary", "content": "3"}]
    rows = read_rows(lines(CHAT, [ASK], long, nameless) + "oops\n" * 7, "log")
    figures = json.loads(json.dumps(summarise(encoding, rows, context_length=200).to_dict()))
    assert (figures["rows"], figures["rows_with_faults"], figures["turns"]) == (11, 9, 3)
    assert figures["lengths"] == [{"up_to": bound, "rows": 1} for bound in (128, 200, 512)]
    places = {
        code: [place["line"] for place in f["first"]] for code, f in figures["faults"].items()
    }
    assert places == {
        "cannot-read": [5, 6, 7, 8, 9],
        "over-context-length": [3],
        "cannot-render": [4],
        "result-without-call": [4],
    }
    assert figures["faults"]["cannot-read"]["rows"] == 7


def test_a_notebook_draws_the_summary_with_names_as_text(encoding):
    messages = [{"role": "assistant", "channel": "<i>", "content": "Hi"}]
    html = summarise(encoding, read_rows(lines(messages)))._repr_html_()
    assert "<td>&lt;i&gt;</td>" in html
    assert "<td>unknown-channel</td><td>1</td>" in html
