"""The rows of a table, CSV or Parquet, as JSON records."""

import csv
import math
import re
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, BinaryIO, NamedTuple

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
_LINES_OF_A_SAMPLE = 200
_MMLU_COLUMNS = ("question", "a", "b", "c", "d", "answer")
_PARQUET_BATCH_ROWS = 256
# A header is the first line that names one of these.
_COLUMNS = {
    *("messages", "conversations", "conversation", "role", "content", "text", "chosen"),
    *("prompt", "instruction", "question", "query", "input", "problem"),
    *("completion", "output", "response", "answer", "solution"),
    *("user", "human", "assistant", "gpt", "bot"),
}
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)")
_LIST_OF_OBJECTS = re.compile(r"""\s*\[\s*{\s*["']""")
# A comma or a semicolon as prose and numbers have them, and not as a table has.
_PUNCTUATION = re.compile(r"[,;|] |[0-9],[0-9]{3}")


# CSV and TSV


class _Header(NamedTuple):
    delimiter: str
    columns: list[str]
    # Whether a space follows each delimiter.
    is_padded: bool

    def reader(self, lines: Iterator[str]) -> Iterator[list[str]]:
        return csv.reader(
            lines, delimiter=self.delimiter, skipinitialspace=self.is_padded, strict=True
        )

    def cells_of_line(self, line: str) -> list[str]:
        """The cells of one line by itself. Quotes that break CSV's rules are part of its text."""
        try:
            return next(self.reader(iter([line])), [])
        except csv.Error:
            return line.removesuffix("\n").split(self.delimiter)

    def is_whole_row(self, line: str) -> bool:
        """Whether a line inside a quoted cell looks like a row of this table by itself."""
        cells = self.cells_of_line(line)
        if len(cells) != len(self.columns) or len(cells) == 1 or not cells[0].strip():
            return False
        if self.delimiter == "\t" or self.is_padded:
            return True
        return line.count(self.delimiter) - self._punctuation_in(line) >= len(cells) - 1

    def _punctuation_in(self, line: str) -> int:
        return sum(self.delimiter in found for found in _PUNCTUATION.findall(line))


class _Lines:
    """The lines under a header. Those that a row took too many can be put back."""

    def __init__(self, lines: Iterator[str], first_number: int) -> None:
        self._lines = lines
        self._put_back: deque[str] = deque()
        # Those of the row that is being read, and the number of its first.
        self.taken: list[str] = []
        self.number = first_number

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        line = self._put_back.popleft() if self._put_back else next(self._lines)
        self.taken.append(line)
        return line

    def start_row(self) -> None:
        self.number += len(self.taken)
        self.taken = []

    def keep_only_first(self) -> None:
        self._put_back.extendleft(reversed(self.taken[1:]))
        del self.taken[1:]


def is_csv(head: str) -> bool:
    """Without a file's name to go by, the first line must name two columns that we read."""
    header = _header_in(head.lstrip().partition("\n")[0])
    return header is not None and len(_COLUMNS.intersection(header.columns)) > 1


def csv_records(chunks: Iterator[str], name: str) -> Iterator[Record]:
    all_lines = _split_lines(chunks, name)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_INPUT_BYTES))
    first_lines = list(islice(all_lines, _LINES_OF_A_SAMPLE))
    all_lines = chain(first_lines, all_lines)
    header = _header_of_mmlu(first_lines)
    header_line = 0
    if header is None:
        header, header_line = _find_header(all_lines, name)
    lines = _Lines(all_lines, header_line + 1)
    reader = header.reader(lines)
    while True:
        lines.start_row()
        try:
            record = _read_row(next(reader), lines, header)
        except StopIteration:
            return
        except csv.Error as error:
            record = _read_misquoted_row(error, lines, header)
        if record:
            yield record


def _header_of_mmlu(first_lines: list[str]) -> _Header | None:
    """MMLU's own files have no header: a row is a question, four choices and the right letter."""
    lines = [line.replace("\0", "") for line in first_lines]  # Python 3.10 refuses a NUL.
    for delimiter in _DELIMITERS:
        rows = [cells for cells in csv.reader(lines, delimiter=delimiter) if "".join(cells).strip()]
        if len(lines) == _LINES_OF_A_SAMPLE:
            del rows[-1:]  # It may go on.
        endings = {"".join(cells[len(_MMLU_COLUMNS) - 1 :]).strip() for cells in rows}
        if endings and endings <= {"A", "B", "C", "D"}:
            return _Header(delimiter, list(_MMLU_COLUMNS), is_padded=False)
    return None


def _find_header(lines: Iterator[str], name: str) -> tuple[_Header, int]:
    """The header and the number of its line. A title may stand above it."""
    for number, line in enumerate(islice(lines, _LINES_ABOVE_HEADER), 1):
        header = _header_in(line)
        if header is None:
            continue
        for column in header.columns:
            if column and header.columns.count(column) > 1:
                raise FileError(f'two columns are named "{column}". Rename one.', name, number)
        return header, number
    raise FileError(
        "no header names its columns. Start it with a line such as prompt,completion.", name
    )


def _header_in(line: str) -> _Header | None:
    line = line.partition("\r")[0][:10_000].replace("\0", "")
    candidates = []
    for delimiter in _DELIMITERS:
        cells = next(csv.reader([line], delimiter=delimiter), [])
        is_padded = line.count(delimiter) == line.count(delimiter + " ")
        candidates.append(_Header(delimiter, _column_names(cells), is_padded))
    best = max(candidates, key=lambda header: len(_COLUMNS.intersection(header.columns)))
    return best if _COLUMNS.intersection(best.columns) else None


def _read_row(cells: list[str], lines: _Lines, header: _Header) -> Record | None:
    """The record of cells whose quotes are well formed. Two stray quotes can be that by chance."""
    first, *rest = lines.taken
    swallowed = [line for line in rest if line.strip()]
    if not swallowed or not all(map(header.is_whole_row, swallowed)):
        return _record(cells, lines, header)
    if len(header.cells_of_line(first)) != len(header.columns):
        return _record(cells, lines, header)
    if header.delimiter == "\t":  # Most programs that write TSV give a quote no meaning.
        lines.keep_only_first()
        return _record(header.cells_of_line(first), lines, header)
    ambiguity = (
        f"the quote that opens here closes on line {lines.number + len(rest)}, and all up to there "
        "is read as one cell, though each line is a whole row by itself. If the quote is part of "
        'the text, write it as "" inside a quoted cell. If it is not, save the table as JSON Lines.'
    )
    record = _record(cells, lines, header)
    return record and record._replace(ambiguity=ambiguity)


def _read_misquoted_row(error: csv.Error, lines: _Lines, header: _Header) -> Record | None:
    """The record of a row with a quote that never closes, or that closes inside a cell."""
    following = next((line for line in lines.taken[1:] if line.strip()), None)
    if following is None or header.is_whole_row(following):
        lines.keep_only_first()
    if header.delimiter == "\t" and len(lines.taken) == 1:
        return _record(header.cells_of_line(lines.taken[0]), lines, header)
    fault = f"this is not CSV: {error}. Check its quotes."
    return Record("".join(lines.taken), lines.number, fault)


def _record(cells: list[str], lines: _Lines, header: _Header) -> Record | None:
    """None for an empty row, and for the header again, as in files that were joined."""
    columns = header.columns
    if any(cell.strip() for cell in cells[len(columns) :]):
        fault = (
            f"it has {len(cells)} cells for {len(columns)} columns. "
            f"Quote text that holds {header.delimiter!r}."
        )
        return Record("".join(lines.taken), lines.number, fault)
    if not any(cell.strip() for cell in cells) or _column_names(cells) == columns:
        return None
    fields = {}
    for position, (column, cell) in enumerate(zip(columns, cells, strict=False), 1):
        is_pandas_index = not column and cell.isdigit()
        if not is_pandas_index:
            fields[column or f"column {position}"] = _cell_value(cell)
    return record_of(fields, lines.number)


def _split_lines(chunks: Iterator[str], name: str) -> Iterator[str]:
    """The lines, each ended by LF, whatever the file ends them with."""
    rest = ""
    for chunk in chain(chunks, ["\n"]):
        rest += chunk
        check_input_size(len(rest), f"{name}: a line")
        # A CR at the end may be half of a CRLF.
        whole = max(rest.rfind("\n"), rest.rfind("\r", 0, -1)) + 1
        for line in _LINE.findall(rest, 0, whole):
            yield line.rstrip("\r\n") + "\n"
        rest = rest[whole:]


def _column_names(cells: list[str]) -> list[str]:
    return [cell.strip().strip('\ufeff"').lower().replace(" ", "_") for cell in cells]


def _cell_value(text: str) -> Any:
    """A cell may hold a list of messages or tools, as JSON or as pandas prints it."""
    if not _LIST_OF_OBJECTS.match(text):
        return text or None
    value = value_or_none(text) or _python_value_or_none(text)
    first = value[0] if isinstance(value, list) else None
    is_ours = isinstance(first, dict) and first.keys() & {"role", "from", "function", "parameters"}
    return value if is_ours else text


def _python_value_or_none(text: str) -> Any:
    from ast import literal_eval  # Few files need it, and it is slow to import.

    try:
        return literal_eval(text.strip())
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return None


# Parquet, and the rows of libraries that are built on it


def parquet_records(stream: BinaryIO, name: str) -> Iterator[Record]:
    pyarrow = import_pyarrow()
    try:
        source = stream if stream.seekable() else pyarrow.BufferReader(stream.read())
        batches = pyarrow.parquet.ParquetFile(source).iter_batches(_PARQUET_BATCH_ROWS)
        rows = (row for batch in batches for row in batch.to_pylist())
        for number, row in enumerate(rows, 1):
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
    """A row without the nulls that a table adds to give each row every other's fields."""
    check_value_depth(row)
    # Without its column, a row that lacks its completion would pass for a prompt on its own.
    kept = {column: None for column in ("prompt", "completion") if column in row}
    return kept | _without_nulls(row)


def _without_nulls(value: Any) -> Any:
    if type(value) is str:
        return value
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers.
        value = value.tolist()
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    if isinstance(value, float) and math.isnan(value):
        return None
    if not isinstance(value, dict):
        return value
    # `default: null` says something in a schema, and `name: null` marks Harmony JSON.
    meant = ("default", "name") if "role" in value else ("default",)
    return {
        key: _without_nulls(item) for key, item in value.items() if item is not None or key in meant
    }
