"""Splits a stream into records: server-sent events, JSON Lines, or one JSON document.

The records do not depend on where the stream is cut, so a live server, a saved file and a body
that a page hands over are all read alike.
"""

from __future__ import annotations

import codecs
import re
from typing import NamedTuple

from harmony.limits import check_input_size
from harmony.nesting import Json, load_json

DONE = "[DONE]"

# How a saved stream starts. `curl -i` puts the headers first, and some servers open with comments.
EVENT_STREAM = re.compile(
    r"\s*(?:HTTP/[^\n]*\n(?:\S[^\n]*\n)*\s*)?(?:(?::|id:|retry:)[^\r\n]*[\r\n]\s*)*(?:data|event):"
)

# Only these end a line. `str.splitlines` would also split at U+2028, which JSON may hold raw.
_LINE_END = re.compile(r"\r\n?|\n")


class Frame(NamedTuple):
    """One record of a stream, and the line on which it starts."""

    line: int
    text: str
    # None if the text is no JSON object: it is `[DONE]`, or it is damaged.
    value: Json | None

    @property
    def is_done(self) -> bool:
        return self.text == DONE


class Framer:
    """Takes a stream in pieces of bytes or text, and gives each record once it is whole."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")("replace")
        self._line_pieces: list[str] = []
        self._line_number = 0
        # A line feed right after a carriage return ends no second line, even in the next piece.
        self._is_after_return = False
        self._record_lines: list[str] = []
        self._record_start = 0
        # Whether the open record began with no `data:`, as an indented JSON document does.
        self._is_bare = False
        self._held_length = 0

    def feed(self, piece: bytes | str) -> list[Frame]:
        """The records that this piece completes. One that grows too large is a `LimitError`."""
        text = piece if isinstance(piece, str) else self._decoder.decode(piece)
        if not text:
            return []
        ends_with_return = text.endswith("\r")
        if self._is_after_return:
            text = text.removeprefix("\n")
        self._is_after_return = ends_with_return

        frames: list[Frame] = []
        *line_endings, unfinished = _LINE_END.split(text)
        for ending in line_endings:
            line = "".join(self._line_pieces) + ending
            self._line_pieces = []
            frames += self._read_line(line)
        self._line_pieces.append(unfinished)

        if frames or (line_endings and not self._record_lines):
            self._held_length = 0
        self._held_length += len(text)
        if isinstance(piece, bytes):
            check_input_size(self._held_length, "A record of the stream", "characters")
        return frames

    def finish(self) -> list[Frame]:
        """The last record, which may lack its line break."""
        frames = self.feed(self._decoder.decode(b"", final=True))
        return frames + self.feed("\n\n\n")

    def _read_line(self, line: str) -> list[Frame]:
        self._line_number += 1
        line = line.strip(" \t")
        if not line:
            return self._close_record()
        if line.startswith("data:"):
            return self._add_data(line.removeprefix("data:").lstrip(" \t"), is_bare=False)
        if line.startswith("error:"):  # As older releases of llama-server report a failure.
            return self._add_data(f'{{"error":{line.removeprefix("error:")}}}', is_bare=False)
        if line.startswith("{") or (self._record_lines and self._is_bare):
            return self._add_data(line, is_bare=True)
        # An event's name or id, a comment, or an HTTP header. The data repeats what matters.
        return []

    def _add_data(self, data: str, is_bare: bool) -> list[Frame]:
        if not data:  # Gateways send an empty `data:` to keep a stream alive.
            return []
        frames = self._close_record() if self._starts_next_record(data) else []
        if not self._record_lines:
            # Nearly every record is one line. It need not wait for a blank line, which people
            # drop when they save a stream.
            frame = _frame(self._line_number, data)
            if frame.value is not None or frame.is_done:
                return [*frames, frame]
            self._record_start = self._line_number
            self._is_bare = is_bare
        self._record_lines.append(data)
        return frames

    def _starts_next_record(self, data: str) -> bool:
        """Inside one JSON value, a brace cannot open right after one has closed."""
        if not self._record_lines:
            return False
        return data == DONE or (data.startswith("{") and self._record_lines[-1].endswith("}"))

    def _close_record(self) -> list[Frame]:
        if not self._record_lines:
            return []
        text = "\n".join(self._record_lines)
        self._record_lines = []
        return [_frame(self._record_start, text)]


def frames_of(stream: bytes | str) -> list[Frame]:
    """The records of a whole stream."""
    framer = Framer()
    return framer.feed(stream) + framer.finish()


def _frame(line: int, text: str) -> Frame:
    try:
        value = load_json(text, strict=False)
    except ValueError:
        value = None
    return Frame(line, text, value if isinstance(value, dict) else None)
