"""Bytes to text: UTF-8, UTF-16 or UTF-32, plain or in gzip, bz2 or xz."""

import codecs
import importlib
import io
import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO

from harmony.files.errors import FileError
from harmony.limits import check_input_size

CHUNK = 64 * 1024

# By the suffix that a file of the kind has: the module that opens it, and how the file starts.
COMPRESSIONS = {
    ".gz": ("gzip", rb"\x1f\x8b"),
    ".bz2": ("bz2", rb"BZh[1-9](?:1AY|\x17rE)"),
    ".xz": ("lzma", rb"\xfd7zXZ\0"),
}
_UNDECODED = re.compile("[\udc80-\udcff](?<![\ud800-\udbff].)")


def decode_text(data: bytes | str, name: str = "input") -> str:
    """The text of a file. Line ends are left as they are."""
    text = "".join(bounded_chunks(data, name))
    if isinstance(data, bytes):
        check_decoded(text, name, 1)
    return text


def bounded_chunks(data: bytes | str, name: str) -> Iterator[str]:
    check_input_size(len(data), name)
    if isinstance(data, str):
        return iter([data.removeprefix("\ufeff")])
    return bounded(text_chunks(io.BytesIO(data), name), name)


def bounded(chunks: Iterator[str], name: str) -> Iterator[str]:
    size = 0
    for chunk in chunks:
        size += len(chunk)
        check_input_size(size, name)
        yield chunk


def text_chunks(stream: BinaryIO, name: str) -> Iterator[str]:
    """Bytes that are not UTF-8 pass as escapes, for `check_decoded` to refuse one row at a time."""
    chunks = _byte_chunks(stream, name)
    head = next(chunks, b"")
    charset = json.detect_encoding(head)
    errors = "surrogateescape" if charset.startswith("utf-8") else "strict"
    try:
        yield from codecs.iterdecode(chain([head], chunks), charset, errors)
    except UnicodeError:
        raise FileError(f"it starts as {charset.upper()} but is damaged or cut.", name) from None


def check_decoded(text: str, name: str, first_line: int) -> None:
    if not text.isascii() and (bad := _UNDECODED.search(text)):
        raise FileError(
            f"the byte 0x{ord(bad[0]) - 0xDC00:02X} is not UTF-8. Save the file as UTF-8.",
            name,
            first_line + text.count("\n", 0, bad.start()),
            bad.start() - text.rfind("\n", 0, bad.start()),
        )


def without_fence(text: str) -> str:
    """Drop a Markdown code fence around the whole text. Line numbers stay as they are."""
    opening = re.match(r"\s*```[\w-]*[ \t\r]*(?=\n)", text)
    inside = text[opening.end() :].rstrip() if opening else ""
    if opening and inside.endswith("\n```"):
        return "\n" * opening[0].count("\n") + inside.removesuffix("```")
    return text


def first_bytes(stream: BinaryIO) -> bytes:
    """The start of a file, which is left to be read."""
    if isinstance(stream, io.BufferedReader):  # A pipe, too.
        return stream.peek(8)[:8]
    start = stream.read(8)
    stream.seek(-len(start), io.SEEK_CUR)
    return start


def _byte_chunks(stream: BinaryIO, name: str) -> Iterator[bytes]:
    start = first_bytes(stream)
    kind = next((kind for kind, magic in COMPRESSIONS.values() if re.match(magic, start)), None)
    if kind is None:
        yield from iter(lambda: stream.read(CHUNK), b"")
        return
    try:
        with importlib.import_module(kind).open(stream) as inflated:
            yield from iter(lambda: inflated.read(CHUNK), b"")
    except ImportError:
        raise FileError(f"this Python has no {kind} module. Unpack the file.", name) from None
    except EOFError:
        raise FileError(f"its {kind} data is cut short.", name) from None
    except Exception as error:  # Each module has classes of its own.
        raise FileError(f"its {kind} data is damaged ({error}).", name) from None
