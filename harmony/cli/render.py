"""`harmony render`"""

import argparse
import sys
from collections import Counter

from harmony.cli.options import add_encoding_options, encoding_from
from harmony.cli.streams import (
    add_file_argument,
    add_format_option,
    note,
    note_shapes,
    paint,
    rows_at,
    write,
    write_json,
)
from harmony.encoding import HarmonyEncoding
from harmony.errors import HarmonyError, InputError, InputWarning
from harmony.files import FileError, Row
from harmony.files.paths import name_of
from harmony.lint.checks import rendering_losses
from harmony.render.options import PROMPT_MODES
from harmony.render.prompt import RenderedPrompt


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_argument(parser, "a conversation, a request, a dataset or a folder of them")
    parser.add_argument("--tokens", action="store_true", help="print a JSON list of token ids")
    parser.add_argument("--json", action="store_true", help="print text, tokens, mask and spans")
    parser.add_argument(
        "--mode", choices=PROMPT_MODES, default="completion", help="default: completion"
    )
    add_format_option(parser)
    add_encoding_options(parser)


def run(args: argparse.Namespace) -> int:
    rows, are_many = rows_at(args.file, args.format)
    encoding = encoding_from(args)
    shapes: Counter[str] = Counter()
    bad_rows = 0
    for row in rows:
        try:
            prompt, shape = _render(encoding, row, args)
        except FileError as error:
            if not are_many:
                raise
            note(str(error))
            bad_rows += 1
            continue
        shapes[shape] += 1
        if args.tokens:
            write_json(prompt.tokens)
        elif args.json:
            write_json({**_described(prompt), "shape": shape, "line": row.line})
        else:
            runs = prompt.runs() if sys.stdout.isatty() else [(prompt.text, False, False)]
            write("".join(paint(text, "cyan" * is_control) for text, is_control, _ in runs))
            # A line break would become part of a prompt that is piped on.
            write("\n" * (are_many or sys.stdout.isatty()))
    if not shapes:
        raise InputError("No row could be read.")
    if sys.stdout.isatty():
        sys.stdout.buffer.flush()
    note_shapes(name_of(args.file), shapes)
    return int(bad_rows > 0)


def _render(
    encoding: HarmonyEncoding, row: Row, args: argparse.Namespace
) -> tuple[RenderedPrompt, str]:
    reading = row.read(args.format, dialect=args.dialect, schemas=args.schemas)
    try:
        prompt = encoding.render_prompt(reading.conversation, args.mode)
    except HarmonyError as error:
        raise FileError(str(error), row.name, row.line) from None
    warnings = reading.warnings
    if reading.rejected is not None:
        warnings.append(InputWarning("rejected: only the chosen answer is rendered."))
    losses = rendering_losses(encoding, reading.conversation)
    warnings += (InputWarning(loss.message, message_index=loss.message_index) for loss in losses)
    for warning in warnings:
        note(f"warning: {row.placed(warning)}")
    return prompt, reading.shape


def _described(prompt: RenderedPrompt) -> dict[str, object]:
    spans = [span._asdict() for span in prompt.spans]
    return {"text": prompt.text, "tokens": prompt.tokens, "mask": prompt.mask, "spans": spans}
