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
_ZIP_MAGIC = b"PK\x03\x04"
_FENCE_OPENING = re.compile(r"\s*```(?P<language>[\w-]*)[ \t\r]*(?=\n)")
# How Harmony, token ids, a stream or a curl command starts; or JSON, from its start to its end.
_PASTED = re.compile(
    r"\s*(?:<\|(?:start|channel|startoftext)\|>|analysis\S|data:|event:|curl .*'\Z"
    r"|[0-9][0-9\s,]*\Z|[\[{].*[\]}]\Z)",
    re.DOTALL,
)
# What `surrogateescape` makes of a bad byte, unless it is the second half of a real pair.
_UNDECODED = re.compile("[\udc80-\udcff](?<![\ud800-\udbff].)")


def decode_text(data: bytes | str, name: str = "input") -> str:
    """The text of a file. Line ends are left as they are."""
    text = "".join(bounded_chunks(data, name))
    if isinstance(data, bytes):
        check_decoded(text, name, 1)
    return text


def bounded_chunks(data: bytes | str, name: str) -> Iterator[str]:
    """The text of a whole file in pieces. Past the limit on its size comes a `LimitError`."""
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
    """Refuse a text in which `text_chunks` let a byte pass that is not UTF-8."""
    bad = None if text.isascii() else _UNDECODED.search(text)
    if bad:
        raise FileError(
            f"the byte 0x{ord(bad[0]) - 0xDC00:02X} is not UTF-8. Save the file as UTF-8.",
            name,
            first_line + text.count("\n", 0, bad.start()),
            bad.start() - text.rfind("\n", 0, bad.start()),
        )


def without_fence(text: str) -> str:
    """Drop a Markdown code fence around the whole text. Line numbers stay as they are.

    People who paste into a fence often leave it open. That counts too, if what follows cannot be a
    model's own block of code.
    """
    opening = _FENCE_OPENING.match(text)
    if opening is None:
        return text
    inside = text[opening.end() :].rstrip()
    blank_lines = "\n" * opening[0].count("\n")
    if inside.endswith("\n```"):
        return blank_lines + inside.removesuffix("```")
    is_open = inside.count("\n```") % 2 == 0
    if is_open and (opening["language"] in ("csv", "tsv") or _PASTED.match(inside)):
        return blank_lines + inside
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
    if start.startswith(_ZIP_MAGIC):
        raise FileError(
            "it is a zip file. Save a spreadsheet as CSV, convert a log of inspect-ai with "
            "`inspect log convert --to json`, and unpack anything else.",
            name,
        )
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
