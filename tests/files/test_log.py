import gzip
import io
import json
import tracemalloc

import pytest

from harmony import InputError
from harmony.files import FileError, Log, read_rows, summarise
from tests.files.samples import ASK, CHAT, SAY, agent_log, lines
from tests.marks import posix_only

ROWS = agent_log(60)
TEXT = "\n".join(ROWS) + "\n"
GOOD = [json.loads(row) for row in ROWS[:9]]
PROMPT = "<|start|>user<|message|>Köln\n?<|end|>"
FILES = {
    "log.jsonl": TEXT.encode(),
    "log.jsonl.gz": gzip.compress(TEXT.encode()),
    "crlf.jsonl": TEXT.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "wide.jsonl": TEXT.encode("utf-16"),
    "bytes.jsonl": TEXT.encode().replace(b"Rome", b"R\xf6me"),
    "indented.json": json.dumps(GOOD, indent=2, ensure_ascii=False).encode(),
    "table.csv": b'prompt,completion\n"a\nb",c\nd,e,surplus\nf,g\n',
    "paired.jsonl": lines(CHAT, *({**m, "chat_id": n} for n in "ab" for m in (ASK, SAY))).encode(),
    "prompts.jsonl": lines(PROMPT, PROMPT).encode(),
}


@pytest.fixture(scope="module")
def log(encoding):
    with Log(encoding, TEXT.encode(), context_length=200) as opened:
        yield opened


@pytest.mark.parametrize("name", FILES)
def test_rows_come_back_in_any_order_as_the_reader_gives_them(encoding, name):
    expected = read_rows(FILES[name], name)
    with Log(encoding, FILES[name], name=name) as log:
        assert [log[1], log[0], log[-1]] == [expected[1], expected[0], expected[-1]]
        assert list(log) == expected
        assert log.summary().to_dict() == summarise(encoding, expected).to_dict()


@pytest.mark.parametrize("name", FILES)
def test_saved_rows_have_the_figures_of_those_in_the_file(encoding, name, tmp_path):
    def figures(log):
        return [log.figures(at)[4:] for at in range(len(log))]

    with Log(encoding, FILES[name], name=name) as log:
        log.write(tmp_path / "saved.jsonl", range(len(log)))
        with Log(encoding, tmp_path / "saved.jsonl") as saved:
            assert figures(saved) == figures(log)


def test_json_lines_keep_every_byte_and_need_no_spool(encoding, tmp_path):
    with Log(encoding, FILES["bytes.jsonl"], spool=pytest.fail) as log:
        log.write(tmp_path / "saved.jsonl", log.select())
    assert (tmp_path / "saved.jsonl").read_bytes() == FILES["bytes.jsonl"]


def test_the_text_of_rows_is_not_held(encoding):
    data = gzip.compress(lines([{**ASK, "content": "x" * 10_000}]).encode() * 1000)
    tracemalloc.start()
    with Log(encoding, io.BytesIO(data)) as log:
        assert len(log) == 1000
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    tracemalloc.stop()


def test_a_damaged_file_gives_its_first_rows_but_never_passes_for_whole(encoding):
    with Log(encoding, json.dumps(GOOD)[:-30].encode()) as log:
        assert log[7].value() == GOOD[7]
        for whole in (log.__len__, log.select, log.summary):
            with pytest.raises(FileError, match="not JSON"):
                whole()


def test_search_reads_values_as_their_writer_meant_them(encoding):
    nested = {"body": json.dumps({"messages": [{**ASK, "content": 'a "Köln"'}]})}
    ids = {"input_ids": encoding.encode(PROMPT, allowed_special="all")}
    data = lines([{**ASK, "content": "a\next"}], nested, ids) + "{köln\n"
    with Log(encoding, data.encode()) as log:
        found = [log.select(text) for text in ("KÖLN", '"köln"', "a\next", "next", "content")]
    assert found == [[1, 2, 3], [1], [0], [], [1]]


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ('"cannot-read" in faults', [9, 59]),
        ("repairs", [2, 22]),
        ("tokens is None", [9, 59]),
        (
            '"functions.count_jars" in tools and "undeclared-tool" not in faults and line < 20',
            [3, 15],
        ),
        ('id in ("chat-4", "chat-5") or metadata["n"] * 2 == 14', [4, 5, 7]),
        ("3 <= metadata.n < 5", [3, 4]),
        ('"count_jars" in row.tools.function.name and metadata.n < 16', [3, 15]),
        (
            'any("Rome" in m.content for m in messages if m.role == "user") and line < 12',
            [2, 6, 10],
        ),
        ('matches(lower(messages[0].content), "lima.( look again.){3}$")', [3]),
        ("len(messages[1:]) == 1 and metadata.n / 2 < 1 and missing.key == null", [1]),
        ("id.__class__", []),
    ],
)
def test_a_filter_reads_figures_and_fields(log, where, expected):
    assert log.select(where=where) == expected


@pytest.mark.parametrize(
    "where", ["tokens >", "open(id)", "id.lower()", "9 ** 9", 'matches(id, "(")', "-" * 99 + "1"]
)
def test_a_filter_that_is_not_understood_is_refused(log, where):
    with pytest.raises(InputError, match="ilter"):
        log.select(where=where)


@pytest.mark.parametrize("where", ["token > 3", "not problem", "colour == 1"])
def test_a_name_that_no_row_has_is_refused(log, where):
    with pytest.raises(InputError, match="which no row has"):
        log.select(where=where)


def test_rows_are_sorted_by_a_figure(log):
    order = log.select("oslo", sort="tokens", descending=True)
    lengths = [log.figures(number).tokens for number in order]
    assert (sorted(order), lengths) == (list(range(0, 60, 4)), sorted(lengths, reverse=True))


def test_a_filter_finds_what_a_message_says_however_the_row_spells_it(encoding):
    parts = [{"type": "text", "text": "Wetter in "}, {"type": "text", "text": "Köln?"}]
    rows = [
        {"messages": [{"role": "user", "content": "Köln?"}]},
        {"messages": [{"role": "user", "content": parts}]},
        {"messages": json.dumps([{"role": "user", "content": parts}])},
        {"conversations": [{"from": "human", "value": "Köln?"}]},
        {"messages": [{"role": "user", "content": parts[:1]}, {**SAY, "content": "Köln"}]},
    ]
    with Log(encoding, lines(*rows).encode()) as log:
        for test in ('"Köln" in m.content', 'matches(lower(m.content), "köln")'):
            where = f'any({test} for m in messages if m.role == "user")'
            assert log.select(where=where) == [0, 1, 2, 3]
        assert log.select(where='row.messages[0].content[1].text == "Köln?"') == [1]


@posix_only
def test_saved_rows_are_as_private_as_the_log(encoding, tmp_path):
    (tmp_path / "log.jsonl").write_text(TEXT, encoding="utf-8")
    (tmp_path / "log.jsonl").chmod(0o600)
    with Log(encoding, tmp_path / "log.jsonl") as log:
        log.write(tmp_path / "some.jsonl", [0])
    assert (tmp_path / "some.jsonl").stat().st_mode & 0o777 == 0o600
