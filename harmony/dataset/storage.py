"""Writes examples as JSON Lines or Parquet, to a file that appears whole or not at all."""

import gzip
import importlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, cast

from harmony.dataset.batches import Encoded
from harmony.errors import InputError
from harmony.files.paths import STANDARD_STREAM
from harmony.files.tables import PARQUET_SUFFIXES, import_pyarrow
from harmony.files.text import COMPRESSIONS
from harmony.files.training import KINDS, Example, kind_of

_ROW_GROUP_TOKENS = 1_000_000


def is_parquet(path: str) -> bool:
    return path.lower().endswith(PARQUET_SUFFIXES)


@contextmanager
def whole_or_absent(path: str) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only if the block ends well."""
    target = Path(os.path.realpath(path))
    if path != STANDARD_STREAM and (target.is_dir() or not target.parent.is_dir()):
        fault = "it is a folder" if target.is_dir() else "its folder does not exist"
        raise InputError(f"{path} cannot be written: {fault}.")
    if path == STANDARD_STREAM or (os.path.exists(path) and not target.is_file()):
        with tempfile.TemporaryFile() as spool:  # A pipe or a device cannot be replaced.
            with _compressed(spool, path) as packed:
                yield packed
            spool.seek(0)
            is_stdout = path == STANDARD_STREAM
            with open(
                sys.stdout.fileno() if is_stdout else path, "wb", closefd=not is_stdout
            ) as out:
                shutil.copyfileobj(spool, out)
        return
    part = target.with_name(f".{target.name}.{os.getpid()}.part")
    try:
        with part.open("wb") as file:
            if target.exists():  # Before any row is written: the file may be private.
                shutil.copymode(target, part)
            with _compressed(file, path) as packed:
                yield packed
            file.flush()
            os.fsync(file.fileno())
        part.replace(target)
    finally:
        part.unlink(missing_ok=True)


@contextmanager
def example_writer(file: BinaryIO, path: str) -> Iterator[Callable[[Encoded], object]]:
    if not is_parquet(path):
        yield lambda encoded: file.write("".join(encoded.json_lines).encode())
        return
    writer = _ParquetWriter(file)
    try:
        yield writer.add
        writer.flush()
    finally:
        writer.close()


@contextmanager
def _compressed(file: BinaryIO, path: str) -> Iterator[BinaryIO]:
    """As the name's suffix says."""
    kind, _ = COMPRESSIONS.get(os.path.splitext(path.lower())[1], (None, None))
    if kind is None:
        yield file
    elif kind == "gzip":  # With no name or time inside, the same rows give the same bytes.
        with gzip.GzipFile("", "wb", 6, file, mtime=0) as zipped:
            yield cast(BinaryIO, zipped)
    else:
        with importlib.import_module(kind).open(file, "wb") as packed:
            yield packed


class _ParquetWriter:
    """Writes a group of rows at a time. The first group decides the types of kept columns."""

    def __init__(self, file: BinaryIO) -> None:
        self._pyarrow = import_pyarrow()
        self._file = file
        self._writer: Any = None
        self._examples: list[Example] = []
        self._tokens = 0

    def add(self, encoded: Encoded) -> None:
        self._examples += encoded.examples
        self._tokens += sum(encoded.lengths)
        if self._tokens >= _ROW_GROUP_TOKENS:
            self.flush()

    def flush(self) -> None:
        pyarrow, examples = self._pyarrow, self._examples
        self._examples, self._tokens = [], 0
        if not examples:
            return
        try:
            if self._writer is None:
                self._writer = pyarrow.parquet.ParquetWriter(self._file, self._schema(examples))
            self._writer.write_table(pyarrow.Table.from_pylist(examples, self._writer.schema))
        except pyarrow.ArrowException as error:
            raise InputError(
                f"a kept column has no one type, as Parquet needs ({error}). Write JSON Lines."
            ) from None

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()

    def _schema(self, examples: list[Example]) -> Any:
        pyarrow = self._pyarrow
        ids = set(KINDS[kind_of(examples[0])]) - {"label"}
        return pyarrow.schema(
            (
                name,
                pyarrow.list_(pyarrow.int32())
                if name in ids
                else pyarrow.array([e[name] for e in examples]).type,
            )
            for name in examples[0]
        )
