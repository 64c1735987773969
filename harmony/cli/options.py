"""Flags that several commands share."""

from __future__ import annotations

import argparse
import datetime

from harmony import defaults
from harmony.encoding import HarmonyEncoding
from harmony.loading import load_harmony_encoding_sync
from harmony.render.options import DIALECTS, SCHEMA_MODES


def add_encoding_options(
    parser: argparse.ArgumentParser, *, schemas: str = defaults.SCHEMAS
) -> None:
    parser.add_argument(
        "--dialect",
        choices=DIALECTS,
        default=defaults.DIALECT,
        help="whose tokens to write: openai-harmony's, vLLM's fork's, or the chat template's",
    )
    parser.add_argument(
        "--schemas",
        choices=SCHEMA_MODES,
        default=schemas,
        help=f"reference drops from tool schemas what openai-harmony drops (default: {schemas})",
    )


def add_date_option(parser: argparse.ArgumentParser, default: str | None = None) -> None:
    usual = default or "none, but today in the template's dialect"
    parser.add_argument(
        "--date",
        type=_date,
        default=default,
        help=f"for a conversation that has no date: today, none or YYYY-MM-DD (default: {usual})",
    )


def _date(text: str) -> str:
    if text in (defaults.TODAY, defaults.NO_DATE):
        return text
    try:
        return datetime.date.fromisoformat(text).isoformat()
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not today, none or YYYY-MM-DD") from None


def encoding_from(args: argparse.Namespace, tokenizer: str | None = None) -> HarmonyEncoding:
    return load_harmony_encoding_sync(
        tokenizer=tokenizer, dialect=args.dialect, schemas=args.schemas
    )


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above zero")
    return int(text)


def add_force_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--force", action="store_true", help="replace a file that this command did not write"
    )


class OnlyOnce(argparse.Action):
    """For a flag that names an input. If it were repeated, the first would be passed over."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: object,
        option_string: str | None = None,
    ) -> None:
        if getattr(namespace, self.dest) is not None:
            parser.error(f"{option_string} may be given only once")
        setattr(namespace, self.dest, values)
