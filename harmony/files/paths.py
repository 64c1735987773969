"""The rows behind a path: a file, standard input, or a folder of shards."""

import os
import re
import sys
from collections.abc import Iterator
from typing import BinaryIO

from harmony.errors import InputError
from harmony.files.errors import FileError
from harmony.files.rows import Row, stream_rows, suffix_of
from harmony.files.saving import STANDARD_STREAM
from harmony.files.tables import CSV_SUFFIXES, PARQUET_SUFFIXES

SHARD_SUFFIXES = (".jsonl", ".ndjson", ".json", ".har", *CSV_SUFFIXES, *PARQUET_SUFFIXES)
# What Hugging Face's tools, and ours, leave beside the data.
_NOT_SHARDS = re.compile(
    r"dataset_(?:infos?|dict)\.json|state\.json|(?:.*\.)?rejects(?:\.\d+)?\.jsonl"
)


def name_of(path: str) -> str:
    return "standard input" if path == STANDARD_STREAM else path


def open_file(path: str) -> BinaryIO:
    if path != STANDARD_STREAM:
        return open(path, "rb")
    if sys.stdin.isatty():
        raise InputError("Name a file, or pipe one in.")
    return open(sys.stdin.fileno(), "rb", closefd=False)


def files_at(path: str) -> list[str]:
    """The file itself, or the data files in a folder and below, with shard 2 before shard 10."""
    if not os.path.isdir(path):
        return [path]
    files = []
    for folder, folders, names in os.walk(path):
        folders[:] = [name for name in folders if not name.startswith((".", "__"))]
        files += [os.path.join(folder, name) for name in names if _is_shard(name)]
    if not files:
        raise FileError(f"the folder holds no file that ends in {', '.join(SHARD_SUFFIXES)}.", path)
    return sorted(files, key=_with_padded_numbers)


def _is_shard(name: str) -> bool:
    is_hidden = name.startswith((".", "_"))  # Spark marks its own files with an underscore.
    return suffix_of(name) in SHARD_SUFFIXES and not is_hidden and not _NOT_SHARDS.fullmatch(name)


def _with_padded_numbers(path: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), path)


class RowSource:
    """The rows of some files, and how far reading has come."""

    def __init__(self, files: list[str], shape: str = "auto") -> None:
        self.files = files
        self._shape = shape
        self._bytes_before = 0
        self._stream: BinaryIO | None = None

    @property
    def size(self) -> int | None:
        """The bytes in all the files, or None if one is a pipe."""
        are_files = all(file != STANDARD_STREAM and os.path.isfile(file) for file in self.files)
        return sum(map(os.path.getsize, self.files)) if are_files else None

    @property
    def bytes_read(self) -> int:
        stream = self._stream
        if stream is None or stream.closed or not stream.seekable():
            return self._bytes_before
        return self._bytes_before + stream.tell()

    def __iter__(self) -> Iterator[Row]:
        for file in self.files:
            with open_file(file) as self._stream:
                size = os.fstat(self._stream.fileno()).st_size
                if size or len(self.files) == 1:  # A job may leave an empty shard.
                    yield from stream_rows(self._stream, name_of(file), self._shape)
            self._bytes_before += size
