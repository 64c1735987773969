"""One run: read, encode, and write the examples and the rejects."""

import json
import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain, count
from typing import BinaryIO, NamedTuple

from harmony.dataset.batches import BatchEncoder, Encoded, Reject, batched
from harmony.dataset.engines import run_locally, run_on_ray
from harmony.dataset.statistics import Statistics
from harmony.dataset.storage import example_writer, is_parquet, whole_or_absent
from harmony.errors import InputError
from harmony.files import FileError, Row, RowEncoder
from harmony.files.paths import STANDARD_STREAM
from harmony.files.text import text_chunks


class Job(NamedTuple):
    encoder: RowEncoder
    output: str
    rejects: str
    max_length: int | None
    engine: str
    workers: int


def convert(
    job: Job, rows: Iterable[Row], on_batch: Callable[[Statistics, Encoded], object]
) -> Statistics:
    """The output is written only if the run ends, and has at least one row."""
    statistics = Statistics()
    with whole_or_absent(job.output) as output, example_writer(output, job.output) as write:
        encode = BatchEncoder(job.encoder, job.max_length, as_json=not is_parquet(job.output))
        batches = batched(rows)
        first = next(batches, [])
        encode, batches = replace(encode, kind=encode.usual_kind(first)), chain([first], batches)
        results = (
            run_on_ray(encode, batches)
            if job.engine == "ray"
            else run_locally(encode, batches, job.workers)
        )
        rejects: BinaryIO | None = None
        with closing(results), ExitStack() as files:
            for encoded in results:
                write(encoded)
                for reject in encoded.rejects:
                    rejects = rejects or files.enter_context(whole_or_absent(job.rejects))
                    rejects.write(_reject_line(reject))
                on_batch(statistics, encoded)
                statistics.add(encoded)
        if not statistics.written:
            kept = f" The rows are in {job.rejects}, each with its reason." if rejects else ""
            raise InputError(f"No row could be used, so {job.output} was not written.{kept}")
    if rejects is None and _is_our_rejects_file(job.rejects):
        os.unlink(job.rejects)  # It is of an earlier run, and would mislead.
    return statistics


def rejects_path(chosen: str | None, output: str) -> str:
    """Where rows are set aside. Only an earlier run's rejects for the same output are replaced."""
    if chosen is not None:
        if os.path.isfile(chosen) and os.path.getsize(chosen) and not _is_our_rejects_file(chosen):
            raise InputError(f"{chosen} is not a rejects file, so it is not overwritten.")
        return chosen
    stem = "rejects" if output == STANDARD_STREAM else f"{output}.rejects"
    names = (f"{stem}.{number}.jsonl" if number > 1 else f"{stem}.jsonl" for number in count(1))
    return next(
        name
        for name in names
        if not os.path.lexists(name) or (output != STANDARD_STREAM and _is_our_rejects_file(name))
    )


def _reject_line(reject: Reject) -> bytes:
    row = reject.row
    entry = {
        "version": 1,
        "line": row.line,
        "reason": reject.reason,
        "row": row.text,
        "file": row.name,
    }
    # A byte that was not UTF-8 is kept as the escape \udcXX.
    return json.dumps(entry, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"


def _is_our_rejects_file(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        try:
            return next(text_chunks(file, path), "").startswith('{"version": 1, "line": ')
        except FileError:
            return False
