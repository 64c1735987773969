"""One run: read, encode, and write the examples and the rejects."""

import os
import tempfile
from collections.abc import Callable, Generator, Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain
from typing import BinaryIO, NamedTuple

from harmony.dataset.batches import BatchEncoder, Encoded, Statistics, batched
from harmony.dataset.cluster import Cluster
from harmony.dataset.engines import run_locally
from harmony.dataset.storage import (
    compressed,
    example_writer,
    holds_rejects,
    is_parquet,
    reject_line,
)
from harmony.errors import InputError
from harmony.files import Row, RowEncoder
from harmony.files.saving import STANDARD_STREAM, Destination


class Conversion(NamedTuple):
    encoder: RowEncoder
    output: Destination
    rejects: Destination
    max_length: int | None
    engine: str
    workers: int
    # The files whose rows these are, if others may read them in the place of this process.
    shard_files: list[str] | None = None


def convert(
    conversion: Conversion, rows: Iterable[Row], on_batch: Callable[[Statistics, Encoded], object]
) -> Statistics:
    """The output is written only if the run ends, and has at least one row.

    `on_batch` is given each batch, with the statistics of those before it.
    """
    output = conversion.output
    rejects = conversion.rejects
    statistics = Statistics()
    with output.replacing() as file, example_writer(file, output.path) as write:
        # The rejects are kept even if the output is not: they say why no row could be used.
        with closing(_encode(conversion, rows)) as batches, ExitStack() as stack:
            rejects_file: BinaryIO | None = None
            for encoded in batches:
                write(encoded)
                for reject in encoded.rejects:
                    if rejects_file is None:
                        plain = stack.enter_context(rejects.replacing())
                        rejects_file = stack.enter_context(compressed(plain, rejects.path))
                    rejects_file.write(reject_line(reject))
                on_batch(statistics, encoded)
                statistics.add(encoded)
        _check_usable(conversion, statistics)
    if rejects_file is None and holds_rejects(rejects.path):
        os.unlink(rejects.path)  # It is of an earlier run, and would mislead.
    return statistics


def _encode(conversion: Conversion, rows: Iterable[Row]) -> Generator[Encoded, None, None]:
    as_json = not is_parquet(conversion.output.path)
    encode = BatchEncoder(conversion.encoder, conversion.max_length, as_json)
    batches = batched(rows)
    first = next(batches, [])
    encode = replace(encode, kind=encode.usual_kind(first))
    batches = chain([first], batches)
    if conversion.engine != "ray":
        yield from run_locally(encode, batches, conversion.workers)
        return
    cluster = Cluster()
    path = conversion.output.path
    files = conversion.shard_files
    if files and path != STANDARD_STREAM and (os.path.isfile(path) or not os.path.exists(path)):
        beside = os.path.dirname(os.path.realpath(path))
        with tempfile.TemporaryDirectory(prefix=".parts-", dir=beside) as folder:
            if cluster.shares([folder, *files]):
                yield from cluster.encode_files(encode, files, folder, os.path.splitext(path)[1])
                return
    yield from cluster.encode_batches(encode, batches)


def _check_usable(conversion: Conversion, statistics: Statistics) -> None:
    not_written = f"so {conversion.output.path} was not written."
    if not statistics.written:
        problem = f"No row could be used, {not_written}"
        if statistics.bad_rows or statistics.long_rows:
            problem += f" The rows are in {conversion.rejects.path}, each with its reason."
        raise InputError(problem)
    for name in conversion.encoder.keep:
        if name not in statistics.columns:
            known = ", ".join(sorted(statistics.columns)[:20]) or "none"
            raise InputError(
                f'No row has the column "{name}" that --keep names, {not_written} '
                f"Their columns are: {known}."
            )
