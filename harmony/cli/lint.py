"""`harmony lint`"""

import argparse
import math
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

from harmony import defaults
from harmony.cli.options import add_encoding_options, encoding_from, positive_int
from harmony.cli.streams import (
    add_file_argument,
    add_format_option,
    note,
    note_shapes,
    paint,
    progress_bar,
    read_file,
    rows_at,
    write,
    write_json,
)
from harmony.dataset.batches import batched
from harmony.dataset.engines import all_cores, bulk_tokenizer, run_locally
from harmony.encoding import HarmonyEncoding
from harmony.errors import InputError
from harmony.files import FileError, Reading, Row, read_output
from harmony.files.figures import MODEL_CONTEXT, RowMeasurer, lint_reading
from harmony.files.paths import RowSource, files_at, name_of
from harmony.files.shapes.native import is_prompt
from harmony.files.summary import Summary, summary_of
from harmony.lint import Finding, compare_prompt
from harmony.render.options import PROMPT_MODES

_BARS_SHOWN = 20
_BAR_WIDTH = 20
_BYTES_THAT_REPAY_TIKTOKEN = 2_000_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_argument(parser, "a conversation, a prompt, a dataset or a folder of them")
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")
    parser.add_argument(
        "--summary", action="store_true", help="print figures for all rows, not each finding"
    )
    parser.add_argument(
        "--workers", type=positive_int, default=all_cores(), metavar="N", help="for --summary"
    )
    parser.add_argument("--context-length", type=positive_int, metavar="TOKENS")
    parser.add_argument(
        "--compare",
        action="append",
        default=[],
        metavar="PROMPT",
        help="a file with a prompt that was made elsewhere; may be repeated",
    )
    parser.add_argument(
        "--mode", choices=PROMPT_MODES, default=defaults.MODE, help="what --compare should match"
    )
    add_format_option(parser)
    add_encoding_options(parser)


def run(args: argparse.Namespace) -> int:
    if args.summary:
        return _summarise(args)
    rows, are_many = rows_at(args.file, args.format)
    if args.compare and are_many:
        raise InputError(f"--compare needs one conversation, but {name_of(args.file)} has more.")
    encoding = encoding_from(args)
    shapes: Counter[str] = Counter()
    found: list[tuple[Row, Finding]] = []
    rows_without_tools = 0
    for row in rows:
        try:
            reading = row.read(args.format, dialect=args.dialect, schemas=args.schemas)
        except FileError as error:
            if not are_many:
                raise
            findings = [Finding("cannot-read", "error", error.problem, error.message_index)]
        else:
            shapes[reading.shape] += 1
            has_calls = any(message.recipient for message in reading.conversation.messages)
            rows_without_tools += has_calls and not reading.knows_tools
            findings = list(_findings(encoding, reading, args))
        found += [(row._replace(text=""), finding) for finding in findings]
    note_shapes(name_of(args.file), shapes)
    if rows_without_tools:
        note(f"Rows with no tools, whose calls were checked only as JSON: {rows_without_tools:,}.")
    if args.json:
        entries = [{"file": row.name, "line": row.line, **f.to_dict()} for row, f in found]
        write_json({"findings": entries})
    else:
        write("".join(_line(row, finding) for row, finding in found) or "Nothing to report.\n")
    return int(bool(found))


def _summarise(args: argparse.Namespace) -> int:
    if args.compare:
        raise InputError("--summary and --compare cannot be used together.")
    source = RowSource(files_at(args.file), args.format)
    is_large = (source.size or 0) > _BYTES_THAT_REPAY_TIKTOKEN
    encoding = encoding_from(args, bulk_tokenizer() if is_large else None)
    summary = Summary(args.context_length or MODEL_CONTEXT)
    work = partial(summary_of, RowMeasurer(encoding, args.format, summary.context_length))
    with progress_bar(source.size) as show:
        for part in run_locally(work, batched(source), args.workers):
            summary.extend(part)
            show(f"{summary.rows:,} rows", source.bytes_read)
    note_shapes(name_of(args.file), summary.shapes)
    if args.json:
        write_json(summary.to_dict())
    else:
        write(paint("\n".join(_summary_lines(summary.to_dict(), len(source.files) > 1))) + "\n")
    return int(summary.rows_with_faults > 0)


def _summary_lines(figures: dict[str, Any], names_files: bool) -> Iterator[str]:
    yield "Rows: {rows:,}. With faults: {rows_with_faults:,}. Turns: {turns:,}.".format(**figures)
    lengths = ", ".join(f"{name} {value:,}" for name, value in figures["length"].items())
    yield f"Tokens in a row: {lengths}. The context holds {figures['context_length']:,}."
    yield from _bars(
        "Rows by length", [(f"up to {b['up_to']:,}", b["rows"], "") for b in figures["lengths"]]
    )
    by_channel = figures["tokens_by_channel"].items()
    yield from _bars("Tokens by channel", [(name, count, "") for name, count in by_channel])
    tools = figures["tools"].items()
    yield from _bars(
        "Tokens by tool", [(n, t["tokens"], f"calls: {t['calls']:,}") for n, t in tools]
    )
    faults = []
    for code, fault in figures["faults"].items():
        places = [
            f"{place['file']}:{place['line']}" if names_files else str(place["line"])
            for place in fault["first"]
        ]
        if fault["rows"] > len(places):
            places.append("...")
        faults.append((code, fault["rows"], f"line {', '.join(places)}"))
    yield from _bars("Rows by fault", faults)


def _bars(title: str, entries: list[tuple[str, int, str]]) -> Iterator[str]:
    if not entries:
        return
    yield f"\n{title}"
    shown = entries[:_BARS_SHOWN]
    width = max(len(name) for name, _, _ in shown)
    largest = max(count for _, count, _ in shown)
    for name, count, remark in shown:
        bar = "#" * math.ceil(_BAR_WIDTH * count / largest)
        number = f"{count:,}".rjust(len(f"{largest:,}"))
        yield f"  {name:{width}} {number} {bar:{_BAR_WIDTH}} {remark}".rstrip()
    if len(entries) > len(shown):
        yield f"  and {len(entries) - len(shown):,} more"


def _findings(
    encoding: HarmonyEncoding, reading: Reading, args: argparse.Namespace
) -> Iterator[Finding]:
    yield from lint_reading(encoding, reading, context_length=args.context_length)
    for path in args.compare:
        other = _prompt_in(path)
        if difference := compare_prompt(encoding, reading.conversation, other, mode=args.mode):
            text = f"{path} differs at character {difference.offset}. {difference.message}"
            yield Finding(f"differs-{difference.code}", "error", text, difference.message_index)


def _prompt_in(path: str) -> str | list[int]:
    """A bare prompt is compared as it stands, but for the line end that an editor adds."""
    data, name = read_file(path)
    prompt = read_output(data, name, exact=True)
    if not is_prompt(prompt):
        return read_output(data, name, on_guess=note)
    if isinstance(prompt, str) and prompt.endswith("\n"):
        note(f"The line end that closes {name} is not compared.")
        return prompt.removesuffix("\n").removesuffix("\r")
    return prompt


def _line(row: Row, finding: Finding) -> str:
    place = f"{row.name}, line {row.line}"
    if finding.message_index is not None:
        place += f", messages[{finding.message_index}]"
    colour = "red" if finding.severity == "error" else "yellow"
    label = paint(f"{finding.severity} {finding.code}", colour)
    return f"{paint(place, 'bold')}: {label}: {paint(finding.message)}\n"
