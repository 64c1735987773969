"""`harmony lint`"""

import argparse
from collections import Counter
from collections.abc import Iterator

from harmony.cli.options import add_encoding_options, encoding_from, positive_int
from harmony.cli.streams import (
    add_file_argument,
    add_format_option,
    note,
    note_shapes,
    paint,
    read_file,
    rows_at,
    write,
    write_json,
)
from harmony.encoding import HarmonyEncoding
from harmony.errors import InputError
from harmony.files import FileError, Reading, Row, read_output
from harmony.files.native import is_prompt
from harmony.files.paths import name_of
from harmony.lint import Finding, compare_prompt, lint
from harmony.render.options import PROMPT_MODES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_argument(parser, "a conversation, a prompt, a dataset or a folder of them")
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")
    parser.add_argument("--context-length", type=positive_int, metavar="TOKENS")
    parser.add_argument(
        "--compare", metavar="PROMPT", help="a file with the prompt that was made elsewhere"
    )
    parser.add_argument(
        "--mode", choices=PROMPT_MODES, default="completion", help="what --compare should match"
    )
    add_format_option(parser)
    add_encoding_options(parser)


def run(args: argparse.Namespace) -> int:
    rows, are_many = rows_at(args.file, args.format)
    if args.compare and are_many:
        raise InputError(f"--compare needs one conversation, but {name_of(args.file)} has more.")
    encoding = encoding_from(args)
    shapes: Counter[str] = Counter()
    found: list[tuple[Row, Finding]] = []
    for row in rows:
        try:
            reading = row.read(args.format, dialect=args.dialect, schemas=args.schemas)
        except FileError as error:
            if not are_many:
                raise
            findings = [Finding("cannot-read", "error", error.problem, error.message_index)]
        else:
            shapes[reading.shape] += 1
            findings = list(_findings(encoding, reading, args))
        found += [(row._replace(text=""), finding) for finding in findings]
    note_shapes(name_of(args.file), shapes)
    if args.json:
        entries = [{"file": row.name, "line": row.line, **f.to_dict()} for row, f in found]
        write_json({"findings": entries})
    else:
        write("".join(_line(row, finding) for row, finding in found) or "Nothing to report.\n")
    return int(bool(found))


def _findings(
    encoding: HarmonyEncoding, reading: Reading, args: argparse.Namespace
) -> Iterator[Finding]:
    yield from (Finding("left-out", "warning", str(loss), None) for loss in reading.losses)
    for repair in reading.repairs:
        text = f"{repair.message} (character {repair.start})"
        yield Finding(repair.code, "warning", text, repair.message_index)
    findings = lint(encoding, reading.conversation, context_length=args.context_length)
    yield from findings
    if reading.rejected is not None:
        for finding in lint(encoding, reading.rejected, context_length=args.context_length):
            if finding not in findings:
                yield finding._replace(message=f"In the rejected answer: {finding.message}")
    if args.compare:
        other = _prompt_in(args.compare)
        if difference := compare_prompt(encoding, reading.conversation, other, mode=args.mode):
            text = f"{args.compare} differs at character {difference.offset}. {difference.message}"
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
