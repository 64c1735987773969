"""`harmony render`"""

import argparse
import sys
from collections import Counter

from harmony import defaults
from harmony.chat import Conversation
from harmony.cli.options import add_date_option, add_encoding_options, encoding_from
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
from harmony.errors import HarmonyError, InputError, InputWarning, SpeltTokenError
from harmony.files import FileError, Reading, Row
from harmony.files.paths import name_of
from harmony.lint.checks import rendering_losses
from harmony.render.options import PROMPT_MODES
from harmony.render.prompt import RenderedPrompt, prompt_of_ids


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_argument(parser, "a conversation, a request, a dataset or a folder of them")
    parser.add_argument("--tokens", action="store_true", help="print a JSON list of token ids")
    parser.add_argument("--json", action="store_true", help="print text, tokens, mask and spans")
    parser.add_argument(
        "--mode", choices=PROMPT_MODES, default=defaults.MODE, help="default: %(default)s"
    )
    add_format_option(parser)
    add_date_option(parser)
    add_encoding_options(parser)


def run(args: argparse.Namespace) -> int:
    rows, are_many = rows_at(args.file, args.format)
    encoding = defaults.for_model(encoding_from(args), args.date)
    shapes: Counter[str] = Counter()
    bad_rows = 0
    for row in rows:
        try:
            reading = row.read(args.format, dialect=args.dialect, schemas=args.schemas)
            _print_row(encoding, row, reading, args)
        except FileError as error:
            if not are_many:
                raise
            note(str(error))
            bad_rows += 1
            continue
        shapes[reading.shape] += 1
        is_text = not (args.tokens or args.json)
        # After a lone prompt, a line break would become part of what is piped on.
        if is_text and (are_many or sys.stdout.isatty()):
            write("\n")
    if not shapes:
        raise InputError("No row could be read.")
    note_shapes(name_of(args.file), shapes)
    return int(bad_rows > 0)


def _print_row(
    encoding: HarmonyEncoding, row: Row, reading: Reading, args: argparse.Namespace
) -> None:
    try:
        prompt = _prompt_of(encoding, reading, args)
        for warning in _warnings(encoding, reading):
            note(f"warning: {row.placed(warning)}")
        if args.tokens:
            write_json(prompt.tokens)
        elif args.json:
            write_json({**_described(prompt, row), "shape": reading.shape, "line": row.line})
        elif sys.stdout.isatty():
            for text, is_control, _ in prompt.runs():
                write(paint(text, "cyan") if is_control else paint(text))
        else:
            write(prompt.exact_text("Pass --tokens or --json, which keep the two apart."))
    except HarmonyError as error:
        raise FileError(str(error), row.name, row.line) from None


def _prompt_of(
    encoding: HarmonyEncoding, reading: Reading, args: argparse.Namespace
) -> RenderedPrompt:
    """Of a logged request, the prompt that was served, unless a flag asks for another."""
    conversation = reading.conversation
    served = reading.served
    if served and args.mode == "completion":
        flags = (args.dialect, args.schemas, args.date)
        if served.prompt and flags == (defaults.DIALECT, defaults.SCHEMAS, None):
            return prompt_of_ids(served.prompt, encoding.decode)
        conversation = Conversation(messages=conversation.messages[: served.history_length])
    return encoding.render_prompt(defaults.with_date(conversation, args.date), args.mode)


def _warnings(encoding: HarmonyEncoding, reading: Reading) -> list[InputWarning]:
    warnings = reading.warnings
    if reading.rejected is not None:
        warnings.append(InputWarning("rejected: only the chosen answer is rendered."))
    for loss in rendering_losses(encoding, reading.conversation):
        warnings.append(InputWarning(loss.message, message_index=loss.message_index))
    return warnings


def _described(prompt: RenderedPrompt, row: Row) -> dict[str, object]:
    text: str | None
    try:
        text = prompt.exact_text('So "text" is null; use "tokens".')
    except SpeltTokenError as error:
        text = None
        note(f"warning: {row.placed(InputWarning(str(error)))}")
    spans = [span._asdict() for span in prompt.spans]
    return {"text": text, "tokens": prompt.tokens, "mask": prompt.mask, "spans": spans}
