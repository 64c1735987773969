"""Input and output of the commands that work on files."""

import argparse
import json
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import chain, islice

from harmony.cli.terminal import printable
from harmony.files import SHAPES, Row
from harmony.files.paths import RowSource, files_at, name_of, open_file
from harmony.files.shapes.table import FORMATS
from harmony.limits import MAX_INPUT_BYTES, check_input_size

_STYLES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}


def add_file_argument(parser: argparse.ArgumentParser, what: str) -> None:
    parser.add_argument("file", nargs="?", default="-", help=f"{what} (default: standard input)")


def add_format_option(parser: argparse.ArgumentParser, choices: tuple[str, ...] = FORMATS) -> None:
    parser.add_argument(
        "--format", choices=choices, default="auto", help="the input's shape, if it was misread"
    )


def names_in(lists: list[str]) -> tuple[str, ...]:
    """The names in a flag that may be repeated, and may hold several."""
    return tuple(name for names in lists for name in names.replace(",", " ").split())


def read_file(path: str) -> tuple[bytes, str]:
    """The bytes of a file or of standard input, and what to call it in messages."""
    with open_file(path) as file:
        data = file.read(MAX_INPUT_BYTES + 1)
    check_input_size(len(data), name_of(path))
    return data, name_of(path)


def rows_at(path: str, shape: str) -> tuple[Iterator[Row], bool]:
    """The rows of a file or folder, as they are read, and whether there is more than one."""
    rows = iter(RowSource(files_at(path), shape))
    first = list(islice(rows, 2))
    return chain(first, rows), len(first) > 1


def note_shapes(name: str, shapes: Counter[str]) -> None:
    """Say how the input was read."""
    titles = []
    for shape, count in shapes.most_common():
        times = f", {count:,} times" if shapes.total() > 1 else ""
        titles.append(f"{SHAPES[shape]} ({shape}{times})")
    if titles:
        note(f"Read {name} as {' and '.join(titles)}.")


@contextmanager
def progress_bar(total: int | None) -> Iterator[Callable[[str, int], object]]:
    """On a terminal. Gives a function that takes a label, and how much of `total` is done."""
    if not sys.stderr.isatty() or find_spec("rich") is None:
        yield lambda label, done: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task("", total=total or None)
        yield lambda label, done: progress.update(task, description=label, completed=done)


def paint(text: str, style: str = "") -> str:
    """Text for standard output: exact in a pipe; harmless, and in colour, on a terminal."""
    if not sys.stdout.isatty():
        return text
    if not style or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return printable(text)
    return f"\x1b[{_STYLES[style]}m{printable(text)}\x1b[0m"


def write(text: str) -> None:
    """Always as UTF-8 with LF, whatever the locale: a prompt must come out byte for byte."""
    sys.stdout.buffer.write(text.encode(errors="backslashreplace"))


def write_json(value: object) -> None:
    write(json.dumps(value, ensure_ascii=sys.stdout.isatty()) + "\n")


def note(text: str) -> None:
    if sys.stdout.isatty():  # Both streams are on one screen, and must keep their order there.
        sys.stdout.buffer.flush()
    print(printable(text), file=sys.stderr)
