"""Finds the rows of a file once, and then reads any of them without holding their text.

A row that stands in the file as it is, as in JSON Lines, is kept as its offset. Any other, as of
gzip or CSV, is written to a spool file and kept as its offset there. Where a file's first rows
show that each line is a row, the rest are found by their line ends alone, with nothing decoded.
"""

import codecs
import io
import operator
import tempfile
from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, BinaryIO

from harmony.errors import HarmonyError
from harmony.files import lines
from harmony.files.records import PADDING, trimmed, value_or_none
from harmony.files.rows import Row, stream_rows
from harmony.limits import MAX_INPUT_BYTES

BLOCK = 512 * 1024  # In a browser, each read waits for another process.
_PADDING = 4096  # How much may stand between two rows that are read in place.
_SCANNED_AT_ONCE = BLOCK
_LINES_SAMPLED = 4
_BLANK = PADDING.encode() + b","
_OPENINGS = b"{["


def temporary_file() -> BinaryIO:
    return tempfile.TemporaryFile()


class RowIndex:
    """The rows of a seekable file, by number. They are found only as far as they are asked for.

    `fault` is what ended the reading before the end of the file.
    """

    def __init__(
        self, stream: BinaryIO, name: str, shape: str, new_spool: Callable[[], BinaryIO]
    ) -> None:
        self.size = stream.seek(0, io.SEEK_END)
        self.is_whole = False
        self.fault: HarmonyError | None = None
        self.lines = array("I")
        self._name = name
        self._stream = stream
        self._scanned = _Cursor(stream, self.size)
        self._file = io.BufferedReader(_Cursor(stream, self.size), BLOCK)
        self._is_plain = has_a_row_on_each_line(stream, self.size, name, shape)
        self._rows: Iterator[Row] = iter(())
        if not self._is_plain:
            self._rows = stream_rows(io.BufferedReader(self._scanned), name, shape)
        # Of the line that the scan of a plain file is in.
        self._line = 1
        self._line_start = 0
        self._new_spool = new_spool
        self._spool: BinaryIO | None = None
        # The first rows are in the file. From the first that is not, all are in the spool.
        self._rows_in_file = 0
        self._starts = array("q")
        self._sizes = array("I")
        self._last_end = 0
        # Rows without their text and line. Nearly all are alike, and so are one object.
        self._blanks: list[Row] = []

    def __len__(self) -> int:
        return len(self._starts)

    @property
    def bytes_read(self) -> int:
        return self.size if self.is_whole else self._scanned.tell()

    def find_next(self) -> bool:
        """Find one more row at least, and say whether there was one.

        A file with none raises its fault.
        """
        if self._is_plain:
            return self._find_lines()
        try:
            row = next(self._rows, None)
        except HarmonyError as error:
            self.fault = error
            if not self._starts:
                raise
            row = None
        if row is None:
            self.is_whole = True
            return False
        start, size = self._find_in_file(row.text) or self._write_to_spool(row.text)
        self._last_end = start + size
        self._starts.append(start)
        self._sizes.append(size)
        self.lines.append(row.line)
        blank = Row("", 0, *row[2:])  # Twice as quick as `_replace`.
        if self._blanks and self._blanks[-1] == blank:
            blank = self._blanks[-1]
        self._blanks.append(blank)
        return True

    def follow(self) -> bool:
        """Take in the lines that have been added to the file. False unless it is plain JSON Lines.

        The file must have ended in a whole line.
        """
        if not self._is_plain:
            return False
        self.size = self._stream.seek(0, io.SEEK_END)
        self._scanned.size = self.size
        self._file = io.BufferedReader(_Cursor(self._stream, self.size), BLOCK)
        self.is_whole = False
        return True

    def add_lines(self, start: int, ends: list[int], all_open_json: bool) -> None:
        """Take the offsets of all the line feeds from `start` on, as a faster reader found them.

        `all_open_json` says that each of those lines starts with a bracket, and so is not blank.
        """
        ends = ends[bisect_left(ends, self._line_start) :]
        if not self._is_plain or self.is_whole or start > self._line_start or not ends:
            return
        starts = [self._line_start, *(end + 1 for end in ends)]
        self._line_start = self._scanned.position = starts.pop()
        sizes = list(map(operator.sub, ends, starts))
        if all_open_json and max(sizes) <= MAX_INPUT_BYTES:
            self._starts.extend(starts)
            self._sizes.extend(sizes)
            self.lines.extend(range(self._line, self._line + len(ends)))
            self._line += len(ends)
        else:
            for line_start, size in zip(starts, sizes, strict=True):
                self._add_line(line_start, size, False)

    def _find_lines(self) -> bool:
        known = len(self._starts)
        while len(self._starts) == known and not self.is_whole:
            self._scan_block()
        return len(self._starts) > known

    def _scan_block(self) -> None:
        offset = self._scanned.position
        self._stream.seek(offset)
        block = self._stream.read(min(_SCANNED_AT_ONCE, self.size - offset))
        self._scanned.position += len(block)

        # These count from the block's start, so a line that began before it starts below zero.
        start = self._line_start - offset
        end = block.find(b"\n")
        while end >= 0:
            is_row = start >= 0 and block[start] in _OPENINGS
            self._add_line(offset + start, end - start, is_row)
            start = end + 1
            end = block.find(b"\n", start)
        self._line_start = offset + start

        if not block or self._scanned.position >= self.size:
            self.is_whole = True
            if start < len(block):
                self._add_line(self._line_start, len(block) - start, False)

    def _add_line(self, start: int, size: int, is_surely_a_row: bool) -> None:
        # Enough of an endless line is kept for it to be refused.
        size = min(size, MAX_INPUT_BYTES + BLOCK)
        if is_surely_a_row or self._holds_text(start, size):
            self._starts.append(start)
            self._sizes.append(size)
            self.lines.append(self._line)
        self._line += 1

    def _holds_text(self, start: int, size: int) -> bool:
        self._file.seek(start)
        data = self._file.read(size)
        return bool(data.strip(_BLANK) or trimmed(data.decode("utf-8", "surrogateescape")))

    def has(self, number: int) -> bool:
        """Whether there is such a row. The file is read as far as it takes to tell."""
        while len(self._starts) <= number and self.find_next():
            pass
        return 0 <= number < len(self._starts)

    def __getitem__(self, number: int) -> Row:
        if not self.has(number):
            raise IndexError(f"There is no row {number}.")
        if self._is_plain:
            text = self._read(self._file, number).decode("utf-8", "surrogateescape")
            return Row(trimmed(text), self.lines[number], self._name)
        if self._spool is not None and number >= self._rows_in_file:
            text = self._read(self._spool, number).decode("utf-8", "surrogatepass")
        else:
            text = self._read(self._file, number).decode("utf-8", "surrogateescape")
        return Row(text, self.lines[number], *self._blanks[number][2:])

    def close(self) -> None:
        if self._spool is not None:
            self._spool.close()

    def _read(self, file: BinaryIO, number: int) -> bytes:
        file.seek(self._starts[number])
        return file.read(self._sizes[number])

    def _find_in_file(self, text: str) -> tuple[int, int] | None:
        """The start and size of the text, if the file has it just after the last row."""
        if self._spool is not None:
            return None
        try:
            data = text.encode("utf-8", "surrogateescape")
        except UnicodeEncodeError:
            return None
        self._file.seek(self._last_end)
        offset = self._file.read(len(data) + _PADDING).find(data)
        if offset < 0:
            return None
        self._rows_in_file += 1
        return self._last_end + offset, len(data)

    def _write_to_spool(self, text: str) -> tuple[int, int]:
        if self._spool is None:
            self._spool = self._new_spool()
            self._last_end = 0
        if self._spool.tell() != self._last_end:  # Seeking would flush the buffer.
            self._spool.seek(self._last_end)
        return self._last_end, self._spool.write(text.encode("utf-8", "surrogatepass"))


def has_a_row_on_each_line(stream: BinaryIO, size: int, name: str, shape: str) -> bool:
    """Whether the file is JSON Lines in UTF-8, whose lines the reader neither joins nor splits."""
    file = io.BufferedReader(_Cursor(stream, size), BLOCK)
    if not file.peek(1).removeprefix(codecs.BOM_UTF8).startswith((b"{", b"[")):
        return False
    raw_lines = iter(lambda: file.readline(MAX_INPUT_BYTES), b"")
    texts = (trimmed(line.decode("utf-8", "surrogateescape")) for line in raw_lines)
    numbered = (Row(text, line, name) for line, text in enumerate(texts, 1) if text)
    expected = list(islice(numbered, _LINES_SAMPLED))
    values = [value_or_none(row.text) for row in expected]
    if any(lines.is_bundle(value) or lines.is_part_of_a_row(value) for value in values):
        return False
    try:
        rows = stream_rows(io.BufferedReader(_Cursor(stream, size)), name, shape)
        # Indented JSON may be on one line at first, but its reader takes over only if that is bad.
        return values[0] is not None and list(islice(rows, _LINES_SAMPLED)) == expected
    except HarmonyError:
        return False


class Positioned(io.RawIOBase):
    """A raw file of `size` bytes, for a subclass to read at `position`."""

    position = 0
    size = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self.position, io.SEEK_END: self.size}
        self.position = origins[whence] + offset
        return self.position


class _Cursor(Positioned):
    """One of several readers of a stream, each with a position of its own."""

    def __init__(self, stream: BinaryIO, size: int) -> None:
        self._stream = stream
        self.size = size

    def readinto(self, buffer: Any) -> int:
        self._stream.seek(self.position)
        data = self._stream.read(len(buffer))
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)
