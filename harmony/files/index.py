"""Finds the rows of a file once, and then reads any of them without holding their text.

A row that stands in the file as it is, as in JSON Lines, is kept as its offset. Any other, as of
gzip or CSV, is written to a spool file and kept as its offset there.
"""

import io
import tempfile
from array import array
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, BinaryIO

from harmony.errors import HarmonyError
from harmony.files.rows import Row, stream_rows

BLOCK = 128 * 1024
_PADDING = 4096  # How much may stand between two rows that are read in place.


def temporary_file() -> BinaryIO:
    return tempfile.TemporaryFile()


class RowIndex:
    """`fault` is what ended the reading before the end of the file."""

    def __init__(
        self, stream: BinaryIO, name: str, shape: str, new_spool: Callable[[], BinaryIO]
    ) -> None:
        self.size = stream.seek(0, io.SEEK_END)
        self.is_whole = False
        self.fault: HarmonyError | None = None
        self._scanned = _Cursor(stream, self.size)
        self._rows: Iterator[Row] = stream_rows(io.BufferedReader(self._scanned), name, shape)
        self._file = io.BufferedReader(_Cursor(stream, self.size), BLOCK)
        self._new_spool = new_spool
        self._spool: BinaryIO | None = None
        self._in_place = self._end = 0
        self._starts, self._sizes, self.lines = array("q"), array("I"), array("I")
        # Rows without their text and line. Nearly all are alike, and so are one object.
        self._kinds: list[Row] = []

    def __len__(self) -> int:
        return len(self._starts)

    @property
    def bytes_read(self) -> int:
        return self.size if self.is_whole else self._scanned.tell()

    def find_next(self) -> bool:
        """Whether there was another row. A file that has none at all raises its fault."""
        try:
            row = next(self._rows, None)
        except HarmonyError as error:
            row, self.fault = None, error
            if not self._starts:
                raise
        if row is None:
            self.is_whole = True
            return False
        start, size = self._find_in_file(row.text) or self._write_to_spool(row.text)
        self._end = start + size
        self._starts.append(start)
        self._sizes.append(size)
        self.lines.append(row.line)
        kind = Row("", 0, *row[2:])
        self._kinds.append(self._kinds[-1] if self._kinds and self._kinds[-1] == kind else kind)
        return True

    def has(self, number: int) -> bool:
        while len(self._starts) <= number and self.find_next():
            pass
        return 0 <= number < len(self._starts)

    def __getitem__(self, number: int) -> Row:
        if not self.has(number):
            raise IndexError(f"There is no row {number}.")
        file, errors = self._file, "surrogateescape"
        if self._spool is not None and number >= self._in_place:
            file, errors = self._spool, "surrogatepass"  # type: ignore[assignment]
        file.seek(self._starts[number])
        text = file.read(self._sizes[number]).decode("utf-8", errors)
        return Row(text, self.lines[number], *self._kinds[number][2:])

    def close(self) -> None:
        if self._spool is not None:
            self._spool.close()

    def _find_in_file(self, text: str) -> tuple[int, int] | None:
        if self._spool is None:
            with suppress(UnicodeEncodeError):
                data = text.encode("utf-8", "surrogateescape")
                self._file.seek(self._end)
                if (at := self._file.read(len(data) + _PADDING).find(data)) >= 0:
                    self._in_place += 1
                    return self._end + at, len(data)
        return None

    def _write_to_spool(self, text: str) -> tuple[int, int]:
        if self._spool is None:
            self._spool, self._end = self._new_spool(), 0
        if self._spool.tell() != self._end:  # Seeking would flush the buffer.
            self._spool.seek(self._end)
        return self._end, self._spool.write(text.encode("utf-8", "surrogatepass"))


class Positioned(io.RawIOBase):
    """A raw file of `size` bytes, for a subclass to read at `position`."""

    position = size = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.position = offset + (0, self.position, self.size)[whence]
        return self.position


class _Cursor(Positioned):
    """One of several readers of a stream, each with a position of its own."""

    def __init__(self, stream: BinaryIO, size: int) -> None:
        self._stream, self.size = stream, size

    def readinto(self, buffer: Any) -> int:
        self._stream.seek(self.position)
        data = self._stream.read(len(buffer))
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)
