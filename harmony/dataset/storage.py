"""The files of a run: examples as JSON Lines or Parquet, and the rows that were set aside."""

import gzip
import importlib
import json
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from typing import Any, BinaryIO, cast

from harmony.dataset.batches import Encoded, Reject
from harmony.errors import HarmonyError, InputError
from harmony.files.records import split_records
from harmony.files.rows import suffix_of
from harmony.files.saving import STANDARD_STREAM
from harmony.files.tables import PARQUET_MAGIC, PARQUET_SUFFIXES, import_pyarrow
from harmony.files.text import COMPRESSIONS, first_bytes, text_chunks
from harmony.files.training import KINDS, Example, kind_of
from harmony.tokens import START

_ROW_GROUP_TOKENS = 1_000_000
_JSON_LINES_SUFFIXES = (".jsonl", ".ndjson", ".json", "")

# A line of examples as we write it: without spaces, its own columns first and in their order.
_EXAMPLE_LINE = re.compile(
    rf'{{"input_ids":\[{START},[0-9,]*\],"labels":\[[-0-9,]*\](?!,"attention_mask")'
    rf'|{{"prompt_ids":\[{START},'
)
_REJECT_LINE = re.compile(r'{"version": 1, "line": [0-9]+, "reason": ')


def is_parquet(path: str) -> bool:
    return path.lower().endswith(PARQUET_SUFFIXES)


def check_output_name(path: str) -> None:
    """Refuse a name that promises a format that is not written."""
    if not is_parquet(path) and suffix_of(path) not in _JSON_LINES_SUFFIXES:
        raise InputError(
            f"{path} cannot be written as {suffix_of(path)}. End its name in .jsonl, .jsonl.gz "
            "or .parquet."
        )


def holds_examples(path: str) -> bool:
    """Whether a file is an output of `harmony dataset`, and holds nothing else."""
    with open(path, "rb") as file:
        if first_bytes(file).startswith(PARQUET_MAGIC):
            return _is_our_parquet(file)
    return _has_only_lines_like(_EXAMPLE_LINE, path)


def holds_rejects(path: str) -> bool:
    """Whether a file is a rejects file of `harmony dataset`, and holds nothing else."""
    return os.path.isfile(path) and _has_only_lines_like(_REJECT_LINE, path)


def default_rejects_path(output: str) -> str:
    """A name that is free, or that holds the rejects of an earlier run for the same output."""
    is_piped = output == STANDARD_STREAM
    stem = "rejects" if is_piped else f"{output}.rejects"
    for number in count(1):
        path = f"{stem}.jsonl" if number == 1 else f"{stem}.{number}.jsonl"
        if not os.path.lexists(path) or (not is_piped and holds_rejects(path)):
            break
    return path


def reject_line(reject: Reject) -> bytes:
    row = reject.row
    entry = {
        "version": 1,
        "line": row.line,
        "reason": reject.reason,
        "row": row.text,
        "file": row.name,
    }
    # A byte that was not UTF-8 is kept as the escape \udcXX.
    return json.dumps(entry, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"


@contextmanager
def example_writer(file: BinaryIO, path: str) -> Iterator[Callable[[Encoded], object]]:
    """Gives a function that writes a batch's examples in the format that `path` names."""
    if not is_parquet(path):
        with ExitStack() as stack:
            yield _JsonLinesWriter(file, path, stack).add
        return
    writer = _ParquetWriter(file)
    try:
        yield writer.add
        writer.flush()
    finally:
        writer.close()


@contextmanager
def compressed(file: BinaryIO, path: str) -> Iterator[BinaryIO]:
    """The file, behind the compression that the suffix of `path` names, if it names one."""
    suffix = os.path.splitext(path.lower())[1]
    if suffix not in COMPRESSIONS:
        yield file
    elif suffix == ".gz":  # With no name or time inside, the same rows give the same bytes.
        with gzip.GzipFile("", "wb", 6, file, mtime=0) as zipped:
            yield cast(BinaryIO, zipped)
    else:
        module, _ = COMPRESSIONS[suffix]
        with importlib.import_module(module).open(file, "wb") as packed:
            yield packed


def _has_only_lines_like(pattern: re.Pattern[str], path: str) -> bool:
    has_lines = False
    with open(path, "rb") as file:
        try:
            for record in split_records(text_chunks(file, path), path):
                if not pattern.match(record.text):
                    return False
                has_lines = True
        except HarmonyError:
            return False
    return has_lines


def _is_our_parquet(file: BinaryIO) -> bool:
    pyarrow = import_pyarrow()
    try:
        schema = pyarrow.parquet.read_schema(file)
    except pyarrow.ArrowException:
        return False
    if schema.metadata:  # pandas and `datasets` sign their files, and we do not.
        return False
    starts_as_ours = any(tuple(schema.names[: len(names)]) == names for names in KINDS.values())
    return starts_as_ours and schema.types[0] == pyarrow.list_(pyarrow.int32())


class _JsonLinesWriter:
    """Compressed files may simply follow one another, so a part is copied as it is."""

    def __init__(self, file: BinaryIO, path: str, stack: ExitStack) -> None:
        self._file = file
        self._path = path
        self._stack = stack
        self._packed: BinaryIO | None = None

    def add(self, encoded: Encoded) -> None:
        if encoded.part:
            with open(encoded.part, "rb") as part:
                shutil.copyfileobj(part, self._file)
            os.unlink(encoded.part)
        elif encoded.json_lines:
            if self._packed is None:
                self._packed = self._stack.enter_context(compressed(self._file, self._path))
            self._packed.write("".join(encoded.json_lines).encode())


class _ParquetWriter:
    """Writes a group of rows at a time. The first group decides the types of kept columns."""

    def __init__(self, file: BinaryIO) -> None:
        self._pyarrow = import_pyarrow()
        self._file = file
        self._writer: Any = None
        self._examples: list[Example] = []
        self._tokens = 0

    def add(self, encoded: Encoded) -> None:
        if encoded.part:
            self._add_part(encoded.part)
        self._examples += encoded.examples
        self._tokens += sum(encoded.lengths)
        if self._tokens >= _ROW_GROUP_TOKENS:
            self.flush()

    def flush(self) -> None:
        if not self._examples:
            return
        with self._writing(self._schema) as writer:
            writer.write_table(self._pyarrow.Table.from_pylist(self._examples, writer.schema))
        self._examples = []
        self._tokens = 0

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()

    def _add_part(self, path: str) -> None:
        if os.path.getsize(path):  # A shard may have had no usable row.
            with self._pyarrow.parquet.ParquetFile(path) as part:
                for group in range(part.num_row_groups):
                    with self._writing(lambda: part.schema_arrow) as writer:
                        writer.write_table(_with_schema(part.read_row_group(group), writer.schema))
        os.unlink(path)

    @contextmanager
    def _writing(self, first_schema: Callable[[], Any]) -> Iterator[Any]:
        try:
            if self._writer is None:
                self._writer = self._pyarrow.parquet.ParquetWriter(self._file, first_schema())
            yield self._writer
        except self._pyarrow.ArrowException as error:
            raise InputError(
                f"a kept column has no one type, as Parquet needs ({error}). Write JSON Lines."
            ) from None

    def _schema(self) -> Any:
        pyarrow = self._pyarrow
        first = self._examples[0]
        token_columns = set(KINDS[kind_of(first)]) - {"label"}
        columns = []
        for name in first:
            if name in token_columns:
                columns.append((name, pyarrow.list_(pyarrow.int32())))
            else:
                values = [example[name] for example in self._examples]
                columns.append((name, pyarrow.array(values).type))
        return pyarrow.schema(columns)


def _with_schema(table: Any, schema: Any) -> Any:
    """Not by a cast, which would make text of a number."""
    return table if table.schema == schema else table.from_pylist(table.to_pylist(), schema)
