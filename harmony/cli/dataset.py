"""`harmony dataset`"""

import argparse
import os
import signal
from importlib.util import find_spec

from harmony.cli.options import add_date_option, add_encoding_options, encoding_from, positive_int
from harmony.cli.streams import (
    add_format_option,
    names_in,
    note,
    note_shapes,
    progress_bar,
    write_json,
)
from harmony.dataset.batches import Encoded
from harmony.dataset.convert import Job, convert, rejects_path
from harmony.dataset.engines import ENGINES, all_cores
from harmony.dataset.hub import hub_rows, is_hub_id
from harmony.dataset.statistics import Statistics
from harmony.errors import InputError
from harmony.files import RowEncoder
from harmony.files.paths import STANDARD_STREAM, Source, files_at, name_of

_BAD_ROWS_SHOWN = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "input", metavar="IN", help="a file, a folder of shards or a dataset on the Hub; - is stdin"
    )
    parser.add_argument(
        "output", metavar="OUT", help="*.jsonl, *.jsonl.gz or *.parquet; - is stdout"
    )
    parser.add_argument(
        "--max-length", type=positive_int, metavar="TOKENS", help="set longer rows aside"
    )
    parser.add_argument(
        "--per-turn",
        action="store_true",
        help="one row for each assistant turn, with its reasoning",
    )
    parser.add_argument(
        "--keep", action="append", default=[], metavar="COLUMN,...", help="copy these columns"
    )
    parser.add_argument("--text", action="store_true", help="also write each chat as text")
    parser.add_argument("--split", help="of a dataset on the Hub (default: train)")
    parser.add_argument("--subset", metavar="NAME", help="of a dataset on the Hub that has several")
    parser.add_argument("--rejects", metavar="FILE", help="default: OUT.rejects.jsonl")
    parser.add_argument("--engine", choices=ENGINES, default="local")
    parser.add_argument("--workers", type=positive_int, default=all_cores(), metavar="N")
    parser.add_argument("--json", action="store_true", help="print the statistics as JSON")
    add_format_option(parser)
    add_date_option(parser)
    add_encoding_options(parser)


def run(args: argparse.Namespace) -> int:
    if args.json and args.output == STANDARD_STREAM:
        raise InputError("--json and OUT cannot both use standard output.")
    is_on_hub = is_hub_id(args.input)
    if (args.split or args.subset) and not is_on_hub:
        raise InputError(
            "--split and --subset are for a dataset on the Hub. Name the split's file."
        )
    source = Source([] if is_on_hub else files_at(args.input), args.format)
    rows = hub_rows(args.input, args.split or "train", args.subset) if is_on_hub else source
    _check_distinct(source.files, args.output, *filter(None, [args.rejects]))
    rejects = rejects_path(args.rejects, args.output)
    _check_distinct(source.files, args.output, rejects)
    encoding = encoding_from(args, _tokenizer())
    encoder = RowEncoder(
        encoding, args.per_turn, args.format, names_in(args.keep), args.text, args.date
    )
    job = Job(encoder, args.output, rejects, args.max_length, args.engine, args.workers)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that no part file is left.
    with progress_bar(source.size) as show_progress:

        def on_batch(so_far: Statistics, encoded: Encoded) -> None:
            bad = [reject for reject in encoded.rejects if not reject.is_too_long]
            for reject in bad[: max(0, _BAD_ROWS_SHOWN - so_far.bad_rows)]:
                note(f"{reject.row.name}, line {reject.row.line}: {reject.reason}")
            show_progress(f"{so_far.written + len(encoded.lengths):,} rows", source.bytes_read)

        statistics = convert(job, rows, on_batch)
    note_shapes(name_of(args.input), statistics.shapes)
    for kind, first in statistics.first_warnings.items():
        others = statistics.warning_counts[kind] - 1
        note(f"warning: {first}" + f" Rows with this warning: {others + 1:,}." * bool(others))
    if args.json:
        write_json(statistics.to_dict())
    else:
        note(_summary(statistics, job))
    return int(statistics.bad_rows > 0)


def _tokenizer() -> str | None:
    """A dataset always repays setting tiktoken up, so no process need wait to find that out."""
    return "tiktoken" if find_spec("tiktoken") and not os.environ.get("HARMONY_TOKENIZER") else None


def _check_distinct(inputs: list[str], *outputs: str) -> None:
    real = [os.path.realpath(path) for path in outputs if path != STANDARD_STREAM]
    if len(set(real)) < len(real) or set(real) & set(map(os.path.realpath, inputs)):
        raise InputError("IN, OUT and the rejects file must be three different files.")


def _summary(statistics: Statistics, job: Job) -> str:
    counts = statistics.to_dict()
    lengths = ", ".join(f"{name} {value:,}" for name, value in counts["length"].items())
    lines = [
        f"Wrote {counts['rows']:,} row{'s' * (counts['rows'] != 1)} to {job.output}: "
        f"{counts['tokens']:,} tokens, "
        f"{counts['taught_tokens']:,} of them taught.",
        f"Tokens in a row: {lengths}.",
    ]
    if statistics.bad_rows or statistics.long_rows:
        lines.append(
            f"Set aside in {job.rejects}: {statistics.bad_rows:,} bad, "
            f"{statistics.long_rows:,} too long."
        )
    return "\n".join(lines)
