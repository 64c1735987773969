"""`harmony dataset`"""

import argparse
import os
import signal

from harmony.cli.options import (
    OnlyOnce,
    add_date_option,
    add_encoding_options,
    add_force_option,
    encoding_from,
    positive_int,
)
from harmony.cli.streams import (
    add_format_option,
    names_in,
    note,
    note_shapes,
    progress_bar,
    write_json,
)
from harmony.dataset.batches import Encoded, Statistics
from harmony.dataset.convert import Conversion, convert
from harmony.dataset.engines import ENGINES, all_cores, bulk_tokenizer
from harmony.dataset.hub import hub_rows, is_hub_id
from harmony.dataset.storage import (
    check_output_name,
    default_rejects_path,
    holds_examples,
    holds_rejects,
)
from harmony.defaults import for_model
from harmony.errors import InputError
from harmony.files import RowEncoder
from harmony.files.filters import RowFilter
from harmony.files.paths import RowSource, files_at, name_of
from harmony.files.saving import STANDARD_STREAM, Destination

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
    parser.add_argument(
        "--where", metavar="FILTER", help="only rows that match, as in the page: 'repairs == 0'"
    )
    parser.add_argument("--text", action="store_true", help="also write each chat as text")
    parser.add_argument("--split", action=OnlyOnce, help="of a dataset on the Hub (default: train)")
    parser.add_argument(
        "--subset", action=OnlyOnce, metavar="NAME", help="of a dataset on the Hub that has several"
    )
    parser.add_argument("--rejects", metavar="FILE", help="default: OUT.rejects.jsonl")
    parser.add_argument("--engine", choices=ENGINES, default="local")
    parser.add_argument("--workers", type=positive_int, default=all_cores(), metavar="N")
    parser.add_argument("--json", action="store_true", help="print the statistics as JSON")
    add_force_option(parser)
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
    source = RowSource([] if is_on_hub else _input_files(args.input), args.format)
    rows = hub_rows(args.input, args.split or "train", args.subset) if is_on_hub else source
    output, rejects = _destinations(args, source.files)
    encoder = RowEncoder(
        encoding_from(args, bulk_tokenizer()),
        per_turn=args.per_turn,
        shape=args.format,
        keep=names_in(args.keep),
        text=args.text,
        date=args.date,
    )
    row_filter = RowFilter(args.where) if args.where is not None else None
    if row_filter:
        rows = row_filter.matching(for_model(encoder.encoding), rows, args.format)
    # A pipe can be read only once, and a filter may need the rows before.
    shard_files = source.files if source.size and not row_filter else None
    conversion = Conversion(
        encoder, output, rejects, args.max_length, args.engine, args.workers, shard_files
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that no part file is left.
    with progress_bar(source.size) as show_progress:

        def on_batch(so_far: Statistics, encoded: Encoded) -> None:
            bad = [reject for reject in encoded.rejects if not reject.is_too_long]
            for reject in bad[: max(0, _BAD_ROWS_SHOWN - so_far.bad_rows)]:
                note(f"{reject.row.name}, line {reject.row.line}: {reject.reason}")
            bytes_read = max(source.bytes_read, so_far.input_bytes)
            show_progress(f"{so_far.written + len(encoded.lengths):,} rows", bytes_read)

        statistics = convert(conversion, rows, on_batch)
    note_shapes(name_of(args.input), statistics.shapes)
    if row_filter:
        note(f"The filter kept {row_filter.matched:,} of {row_filter.checked:,} rows.")
    for kind, first in statistics.first_warnings.items():
        count = statistics.warning_counts[kind]
        others = f" Rows with this warning: {count:,}." if count > 1 else ""
        note(f"warning: {first}{others}")
    if args.json:
        write_json(statistics.to_dict())
    else:
        note(_summary(statistics, conversion))
    return int(statistics.bad_rows > 0)


def _input_files(path: str) -> list[str]:
    """The files of IN. What earlier runs wrote into a folder would repeat the rows beside it."""
    files = files_at(path)
    if not os.path.isdir(path):
        return files
    earlier = [file for file in files if holds_examples(file) or holds_rejects(file)]
    if len(earlier) == len(files):
        return files
    for file in earlier:
        note(f"{file} is not read: an earlier run of harmony dataset wrote it.")
    return [file for file in files if file not in earlier]


def _destinations(args: argparse.Namespace, inputs: list[str]) -> tuple[Destination, Destination]:
    """Where the examples go, and where the rejects."""
    check_output_name(args.output)
    output = Destination(args.output, inputs, is_ours=holds_examples, force=args.force)
    rejects_path = args.rejects or default_rejects_path(args.output)
    if os.path.realpath(rejects_path) == os.path.realpath(args.output):
        raise InputError("OUT and the rejects file must be different files.")
    return output, Destination(rejects_path, inputs, is_ours=holds_rejects, force=args.force)


def _summary(statistics: Statistics, conversion: Conversion) -> str:
    counts = statistics.to_dict()
    rows = "1 row" if counts["rows"] == 1 else f"{counts['rows']:,} rows"
    lengths = ", ".join(f"{name} {value:,}" for name, value in counts["length"].items())
    lines = [
        f"Wrote {rows} to {conversion.output.path}: {counts['tokens']:,} tokens, "
        f"{counts['taught_tokens']:,} of them taught.",
        f"Tokens in a row: {lengths}.",
    ]
    if statistics.bad_rows or statistics.long_rows:
        lines.append(
            f"Set aside in {conversion.rejects.path}: {statistics.bad_rows:,} bad, "
            f"{statistics.long_rows:,} too long."
        )
    return "\n".join(lines)
