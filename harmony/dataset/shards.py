"""Cuts the input into shards that any machine with the same disk can read on its own."""

import io
import os
from collections.abc import Iterator
from typing import NamedTuple

from harmony.files import Row
from harmony.files.index import has_a_row_on_each_line
from harmony.files.records import json_lines
from harmony.files.rows import stream_rows

_SMALLEST_SHARD = 1024 * 1024
_LARGEST_SHARD = 32 * 1024 * 1024
# With several for each core, a slow one holds little up.
_SHARDS_A_CORE = 4


class Shard(NamedTuple):
    """A whole file, or with `end` those bytes of a file of JSON Lines, which are whole lines.

    `path` is absolute, and `name` is what the user called the file.
    """

    path: str
    name: str
    start: int = 0
    end: int | None = None
    first_line: int = 1

    @property
    def size(self) -> int:
        return os.path.getsize(self.path) if self.end is None else self.end - self.start

    def count_lines(self) -> int:
        return 0 if self.end is None else self._bytes().count(b"\n")

    def rows(self, shape: str) -> Iterator[Row]:
        if self.end is None:
            with open(self.path, "rb") as file:
                yield from stream_rows(file, self.name, shape)
            return
        text = self._bytes().decode(errors="surrogateescape")
        for record in json_lines(iter([text]), self.first_line):
            yield Row(record.text, record.line, self.name)

    def _bytes(self) -> bytes:
        with open(self.path, "rb") as file:
            file.seek(self.start)
            return file.read(self.size)


def shards_of(files: list[str], shape: str, cores: int) -> list[Shard]:
    """In the order of their rows. `numbered` then gives each its first line."""
    wanted_size = sum(map(os.path.getsize, files)) // (_SHARDS_A_CORE * cores)
    size = min(max(wanted_size, _SMALLEST_SHARD), _LARGEST_SHARD)
    shards: list[Shard] = []
    for name in files:
        whole = Shard(os.path.abspath(name), name)
        if whole.size > size and _can_be_cut(whole, shape):
            shards += _cut(whole, size)
        elif whole.size:  # A job may leave an empty shard.
            shards.append(whole)
    return shards


def numbered(shards: list[Shard], line_counts: list[int]) -> Iterator[Shard]:
    line = 1
    for shard, count in zip(shards, line_counts, strict=True):
        if shard.start == 0:
            line = 1
        yield shard._replace(first_line=line)
        line += count


def _can_be_cut(file: Shard, shape: str) -> bool:
    with open(file.path, "rb") as stream:
        return has_a_row_on_each_line(stream, file.size, file.name, shape)


def _cut(whole: Shard, size: int) -> Iterator[Shard]:
    total = whole.size
    start = 0
    with open(whole.path, "rb") as file:
        while start < total:
            file.seek(start + size)
            while (rest := file.readline(io.DEFAULT_BUFFER_SIZE)) and not rest.endswith(b"\n"):
                pass
            end = min(file.tell(), total)
            yield whole._replace(start=start, end=end)
            start = end
