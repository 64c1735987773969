"""Flags that several commands share."""

from __future__ import annotations

import argparse

from harmony.encoding import HarmonyEncoding
from harmony.loading import load_harmony_encoding_sync
from harmony.render.options import DIALECTS, SCHEMA_MODES


def add_encoding_options(parser: argparse.ArgumentParser, *, schemas: str = "reference") -> None:
    parser.add_argument(
        "--dialect",
        choices=DIALECTS,
        default="reference",
        help="whose tokens to write: openai-harmony's, vLLM's fork's, or the chat template's",
    )
    parser.add_argument(
        "--schemas",
        choices=SCHEMA_MODES,
        default=schemas,
        help=f"full keeps what the reference drops from tool schemas (default: {schemas})",
    )


def encoding_from(args: argparse.Namespace, tokenizer: str | None = None) -> HarmonyEncoding:
    return load_harmony_encoding_sync(
        tokenizer=tokenizer, dialect=args.dialect, schemas=args.schemas
    )


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above zero")
    return int(text)
