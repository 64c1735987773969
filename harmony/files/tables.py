"""The rows of a table, CSV or Parquet, as JSON records."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, BinaryIO

from harmony.errors import MissingExtraError
from harmony.files.errors import FileError
from harmony.files.records import Record, record_of, value_or_none
from harmony.limits import MAX_INPUT_BYTES, check_input_size
from harmony.nesting import check_value_depth

PARQUET_MAGIC = b"PAR1"
PARQUET_SUFFIXES = (".parquet", ".pq")
CSV_SUFFIXES = (".csv", ".tsv")

_DELIMITERS = ",;\t|"
_LINES_ABOVE_HEADER = 20
# A header is the first line that names one of these.
_COLUMNS = {
    *("messages", "conversations", "conversation", "role", "content", "text", "chosen"),
    *("prompt", "instruction", "question", "query", "input"),
    *("completion", "output", "response", "answer"),
}
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)")


def is_csv(head: str) -> bool:
    """Without a file's name to go by, the first line must name two columns that we read."""
    header = _header_in(head.lstrip().partition("\n")[0])
    return header is not None and len(_COLUMNS.intersection(header[1])) > 1


def csv_records(chunks: Iterator[str], name: str) -> Iterator[Record]:
    lines = _lines(chunks, name)
    headers = enumerate(map(_header_in, islice(lines, _LINES_ABOVE_HEADER)), 1)
    skipped, header = next(((number, found) for number, found in headers if found), (0, None))
    if header is None:
        raise FileError(
            "no header names its columns. Start it with a line such as prompt,completion.", name
        )
    delimiter, columns, is_padded = header
    if repeated := next((c for c in columns if c and columns.count(c) > 1), None):
        raise FileError(f'two columns are named "{repeated}". Rename one.', name, skipped)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_INPUT_BYTES))
    read: list[str] = []

    def remembered() -> Iterator[str]:
        for line in lines:
            read.append(line)
            yield line

    reader = csv.reader(remembered(), delimiter=delimiter, skipinitialspace=is_padded, strict=True)
    while True:
        line_number = skipped + reader.line_num + 1
        read.clear()
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            yield Record("".join(read), line_number, f"this is not CSV: {error}. Check its quotes.")
            continue
        if any(cell.strip() for cell in cells[len(columns) :]):
            fault = f"it has {len(cells)} cells for {len(columns)} columns. Quote text that holds "
            yield Record("".join(read), line_number, f"{fault}{delimiter!r}.")
        elif any(cell.strip() for cell in cells) and _names(cells) != columns:
            row = zip(columns, cells, strict=False)
            # A column with no name is the index that pandas writes, unless it holds text.
            named = {
                c or f"column {at}": cell
                for at, (c, cell) in enumerate(row, 1)
                if c or not cell.isdigit()
            }
            yield record_of(
                {c: _cell(cell) if cell else None for c, cell in named.items()}, line_number
            )


def parquet_records(stream: BinaryIO, name: str) -> Iterator[Record]:
    pyarrow = import_pyarrow()
    try:
        source = stream if stream.seekable() else pyarrow.BufferReader(stream.read())
        batches = pyarrow.parquet.ParquetFile(source).iter_batches(batch_size=256)
        for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
            yield record_of(from_table(row), number)
    except (pyarrow.ArrowException, OSError) as error:
        raise FileError(f"it cannot be read as Parquet: {error}", name) from None


def import_pyarrow() -> Any:
    try:
        import pyarrow.parquet
    except ImportError:
        raise MissingExtraError("Parquet", "data") from None
    return pyarrow


def from_table(row: Any) -> Any:
    """Undo what a table does to JSON: each row gets every other row's fields, as nulls."""
    check_value_depth(row)
    cleaned = _without_nulls(row)
    # Without its column, a row that lacks its completion would pass for a prompt on its own.
    return {"completion": None, **cleaned} if "completion" in row else cleaned


def _without_nulls(value: Any) -> Any:
    if type(value) is str:
        return value
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    if not isinstance(value, dict):
        return value
    # `default: null` says something in a schema, and `name: null` marks Harmony JSON.
    meant = ("default", "name") if "role" in value else ("default",)
    return {k: _without_nulls(v) for k, v in value.items() if v is not None or k in meant}


def _lines(chunks: Iterator[str], name: str) -> Iterator[str]:
    """Each ended by LF, whatever the file ends them with."""
    rest = ""
    for chunk in chain(chunks, ["\n"]):
        rest += chunk
        check_input_size(len(rest), f"{name}: a line")
        # A CR at the end may be half of a CRLF.
        whole = max(rest.rfind("\n"), rest.rfind("\r", 0, -1)) + 1
        yield from (line.rstrip("\r\n") + "\n" for line in _LINE.findall(rest, 0, whole))
        rest = rest[whole:]


def _header_in(line: str) -> tuple[str, list[str], bool] | None:
    """The delimiter, the columns' names, and whether a space follows each delimiter."""
    line = line.partition("\r")[0][:10_000].replace("\0", "")
    readings = [
        (mark, _names(next(csv.reader([line], delimiter=mark), []))) for mark in _DELIMITERS
    ]
    mark, names = max(readings, key=lambda reading: len(_COLUMNS.intersection(reading[1])))
    is_padded = line.count(mark) == line.count(mark + " ")
    return (mark, names, is_padded) if _COLUMNS.intersection(names) else None


def _names(cells: list[str]) -> list[str]:
    return [cell.strip().strip('\ufeff"').lower().replace(" ", "_") for cell in cells]


def _cell(text: str) -> Any:
    """A cell may hold a list of messages or tools, as JSON or as pandas prints it."""
    if not re.match(r"""\s*\[\s*{\s*["']""", text):
        return text
    value = value_or_none(text)
    if value is None:
        from ast import literal_eval

        try:
            value = literal_eval(text.strip())
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return text
    first = value[0] if isinstance(value, list) else {}
    is_ours = isinstance(first, dict) and first.keys() & {"role", "from", "function", "parameters"}
    return value if is_ours else text
