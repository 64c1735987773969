"""The file that `harmony eval --output` adds results to, and resumes from."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import BinaryIO

from harmony.evaluation.results import Result
from harmony.files import FileError
from harmony.files.saving import Destination
from harmony.nesting import load_json

_LINE_START = b'{"version": 1, "passed": '


class ResultsFile:
    """`done` has the results that it held, by key. Each one that is added is written at once."""

    def __init__(self, file: BinaryIO, done: dict[str, Result], starts_over: bool = False) -> None:
        self.done = done
        self._file = file
        self._starts_over = starts_over

    def add(self, result: Result) -> None:
        if self._starts_over:  # Not sooner, or a server that is down would cost the old results.
            self._file.truncate(0)
            self._starts_over = False
        self._file.write(json.dumps(result.to_dict()).encode() + b"\n")
        self._file.flush()


def holds_results(path: str) -> bool:
    """A run may have been stopped within its first line, so any start of one counts."""
    with open(path, "rb") as file:
        start = file.read(len(_LINE_START))
    return bool(start) and _LINE_START.startswith(start)


@contextmanager
def open_results(path: str, inputs: Sequence[str], force: bool) -> Iterator[ResultsFile]:
    """With `force`, what the file holds is not resumed, but replaced."""
    if not force and os.path.isfile(path) and os.path.getsize(path) and not holds_results(path):
        raise FileError("this is no result of harmony eval. Name another file.", path, 1)
    with Destination(path, inputs, is_ours=holds_results, force=force).appending() as file:
        yield ResultsFile(file, {} if force else _read_and_mend(file, path), starts_over=force)


def _read_and_mend(file: BinaryIO, path: str) -> dict[str, Result]:
    done = {}
    file.seek(0)
    whole_bytes = 0
    for number, line in enumerate(file, 1):
        is_cut = not line.endswith(b"\n")
        if is_cut and _LINE_START.startswith(line[: len(_LINE_START)]):
            file.truncate(whole_bytes)  # The last run was stopped as it wrote this.
            break
        try:
            result = Result.from_dict(load_json(line))
        except ValueError:
            raise FileError("this is no result of harmony eval.", path, number) from None
        done[result.key] = result
        whole_bytes += len(line)
    return done
