import bz2
import csv
import gzip
import io
import json

import pytest

from harmony import from_openai
from harmony.files import FileError, read_rows
from harmony.files.paths import RowSource, files_at
from tests.files.samples import lines

PAIRS = [(f'Café "{number}", or;\nnot?', f"🦀 {number}") for number in range(3)]
CHATS = [[{"role": "user", "content": q}, {"role": "assistant", "content": a}] for q, a in PAIRS]
EXPECTED = list(map(from_openai, CHATS))
LINES = lines(*CHATS).encode()


def table(*rows, **options):
    csv.writer(text := io.StringIO(), **options).writerows(rows)
    return text.getvalue()


def conversations(data, name="input"):
    return [row.conversation() for row in read_rows(data, name)]


@pytest.mark.parametrize("kind", ["gzip", "bz2", "lzma"])
def test_a_compressed_file_is_read_whatever_its_name(kind):
    data = pytest.importorskip(kind).compress(LINES)
    assert conversations(data) == EXPECTED
    with pytest.raises(FileError, match=f"{kind} data is cut short"):
        read_rows(data[:-9])


def test_gzip_may_be_padded_with_zeros():
    assert conversations(gzip.compress(LINES) + bytes(512)) == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        table(("prompt", "completion"), *PAIRS),
        table((" Question", "ANSWER ", ""), *PAIRS, (), ("", ""), delimiter=";"),
        table(
            ("", "instruction", "output"), *((n, *p) for n, p in enumerate(PAIRS)), delimiter="\t"
        ),
        table(("Jars, exported today",), (), ("prompt", "completion"), *PAIRS)
        .replace("\n", "\r")
        .replace("\r\r", "\r"),
        "```csv\n" + table(("prompt", "completion"), *PAIRS) + "```",
        table(("prompt", "completion"), *PAIRS, delimiter="|").replace("|", "| "),
        table(("id", "messages"), *enumerate(map(json.dumps, CHATS))),
        table(("id", "messages"), *enumerate(map(repr, CHATS))),
        table(
            ("chat_id", "role", "content"),
            *((n, *m.values()) for n, c in enumerate(CHATS) for m in c),
        ),
    ],
    ids=[
        "commas",
        "semicolons",
        "pandas",
        "title",
        "fenced",
        "padded",
        "json",
        "python",
        "messages",
    ],
)
def test_a_table_as_people_save_it_gives_the_same_rows(text):
    assert conversations(text.encode("utf-16"), "Chats.CSV") == EXPECTED


def test_pasted_csv_is_known_by_its_header():
    assert conversations(table(("prompt", "completion"), *PAIRS)) == EXPECTED


@pytest.mark.parametrize(
    ("bad", "complaint"),
    [(b"a,b,c", "3 cells for 2 columns"), (b'"a"b,c', "not CSV"), (b"caf\xe9,b", "0xE9")],
)
def test_a_bad_row_of_a_table_costs_only_itself(bad, complaint):
    data = (
        table(("prompt", "completion"), PAIRS[0]).encode()
        + bad
        + b"\n"
        + table(*PAIRS[1:]).encode()
    )
    rows = read_rows(data, "f.csv")
    with pytest.raises(FileError, match=f"line 4.*{complaint}"):
        rows.pop(1).read()
    assert [row.conversation() for row in rows] == EXPECTED


@pytest.mark.parametrize(
    "data", [LINES, json.dumps(CHATS, indent=1).encode()], ids=["lines", "list"]
)
def test_a_bad_byte_costs_only_its_row(data):
    rows = read_rows(data.replace(b"Caf", b"Caf\xe9", 1))
    with pytest.raises(FileError, match="0xE9 is not UTF-8"):
        rows[0].read()
    assert [row.conversation() for row in rows[1:]] == EXPECTED[1:]


def test_a_folder_is_read_shard_by_shard_in_their_order(tmp_path):
    (tmp_path / "more").mkdir()
    (tmp_path / "a-2.jsonl.bz2").write_bytes(bz2.compress(lines(CHATS[0]).encode()))
    (tmp_path / "a-10.csv").write_bytes(table(("prompt", "completion"), PAIRS[1]).encode())
    (tmp_path / "more" / "b.json").write_text(json.dumps(CHATS[2]))
    (tmp_path / "empty.jsonl").touch()
    for other in ("README.md", ".hidden.json", "dataset_info.json", "out.jsonl.rejects.jsonl"):
        (tmp_path / other).write_text("{}")
    assert [row.conversation() for row in RowSource(files_at(str(tmp_path)))] == EXPECTED
