"""The index finds the rows that the reader gives, whether or not it goes by line ends alone."""

import io
import json
import random
from unittest.mock import patch

import pytest

from harmony.errors import HarmonyError
from harmony.files import index
from harmony.files.index import RowIndex
from harmony.files.rows import stream_rows
from tests.support import EFFORT, SEED

ROW = json.dumps({"messages": [{"role": "user", "content": "Köln\u2028"}]}, ensure_ascii=False)
MESSAGE = '{"role": "user", "content": "Hi"}'
LINES = [
    *(text.encode() for text in (ROW, ROW, f" {ROW},", f"\ufeff{ROW}\r", f"[{MESSAGE}]")),
    *(text.encode() for text in (MESSAGE, ROW[:20], "", " \r", "\ufeff", ",", "[", "]", "x")),
    b'{"a": "\xf6"}',
]


def rows_in(found):
    rows = []
    while found.has(len(rows)):
        rows.append(found[len(rows)])
    return rows


@pytest.mark.parametrize("round_number", range(300 * EFFORT))
def test_it_finds_the_rows_that_the_reader_gives(round_number):
    chance = random.Random(f"{SEED} {round_number}")
    lines = [ROW.encode()] * chance.randint(0, 5) + chance.choices(LINES, k=chance.randint(1, 9))
    block = chance.randint(1, 200)
    data = b"\n".join(lines)
    try:
        expected = list(stream_rows(io.BytesIO(data), "file"))
    except HarmonyError:
        return
    with patch.object(index, "_SCANNED_AT_ONCE", block):
        assert rows_in(RowIndex(io.BytesIO(data), "file", "auto", io.BytesIO)) == expected
        helped = RowIndex(io.BytesIO(data), "file", "auto", io.BytesIO)
        helped.has(0)
        ends = [at for at, byte in enumerate(data) if byte == 10]
        helped.add_lines(0, ends, all(line[:1] in (b"{", b"[") for line in data.split(b"\n")))
        assert rows_in(helped) == expected


def test_it_follows_json_lines_as_they_grow():
    file = io.BytesIO(f"{ROW}\n".encode())
    found = RowIndex(file, "file", "auto", io.BytesIO)
    assert len(rows_in(found)) == 1
    file.seek(0, io.SEEK_END)
    file.write(f"\n{ROW}\n".encode())
    assert found.follow()
    assert [(row.line, row.text) for row in rows_in(found)] == [(1, ROW), (3, ROW)]
