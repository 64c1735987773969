"""The flags that choose a model, and what the terminal shows while it loads."""

from __future__ import annotations

import argparse
import logging
import sys
import textwrap
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from harmony.cli.options import add_date_option, add_encoding_options, encoding_from
from harmony.cli.terminal import printable
from harmony.defaults import LIVE_DATE
from harmony.worker import extras, load_speech_model
from harmony.worker.engines import ENGINES

if TYPE_CHECKING:
    from rich.progress import Progress

    from harmony.encoding import HarmonyEncoding
    from harmony.inference.backend import Backend
    from harmony.worker.speech.model import SpeechModel


def add_language_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        help="a folder, a GGUF file, a hub id, or the address of a server such as Ollama "
        "(default: gpt-oss-20b)",
    )
    parser.add_argument(
        "--remote-model", metavar="NAME", help="which of the server's models, if it has several"
    )
    parser.add_argument(
        "--adapter", metavar="DIR", help="a LoRA adapter, as PEFT or mlx-lm saved it, or in GGUF"
    )
    parser.add_argument(
        "--engine", choices=ENGINES, default="auto", help="auto picks the fastest that fits"
    )
    parser.add_argument(
        "--parallel",
        type=int,
        metavar="N",
        help="how many turns run at a time (default: 8, or as many as fit the memory)",
    )
    parser.add_argument(
        "--stop-token",
        action="append",
        default=[],
        metavar="TOKEN",
        help="one more token that ends a turn, by its id or its spelling; may be repeated",
    )
    parser.add_argument(
        "--default-prompt", metavar="TEXT", help="instructions for a conversation that has none"
    )
    add_date_option(parser, LIVE_DATE)
    add_encoding_options(parser)


def add_speech_options(parser: argparse.ArgumentParser, prefix: str = "") -> None:
    parser.add_argument(f"--{prefix}device", dest="device", help="cpu, cuda, cuda:N or mps")
    parser.add_argument(f"--{prefix}dtype", dest="dtype", help="float32, bfloat16 or float16")


def backend_from(args: argparse.Namespace) -> tuple[Backend, HarmonyEncoding]:
    extras.require_engine(args.engine)
    from harmony.inference.request import Defaults
    from harmony.worker.loading import LoadOptions, load_backend

    stop_tokens = [int(token) if token.isdecimal() else token for token in args.stop_token]
    defaults = Defaults(args.default_prompt, args.date)
    encoding = encoding_from(args)
    with _download_bar() as on_progress:
        load_options = LoadOptions(
            args.engine, stop_tokens, defaults, args.remote_model, args.adapter, args.parallel
        )
        backend = load_backend(args.model, load_options, encoding, on_progress)
    if backend.capabilities.takes == "messages":
        tell(f"The server takes only messages for {backend.model_name}: it renders the prompt.")
    elif not backend.capabilities.speaks_harmony:
        tell(f"{backend.model_name} does not speak Harmony, so its own chat template is used.")
    return backend, encoding


def speech_model_from(model: str, args: argparse.Namespace) -> SpeechModel:
    warnings.simplefilter("ignore", FutureWarning)  # torch has advice for VoxCPM's makers.
    with _download_bar() as on_progress:
        return load_speech_model(
            model, device=args.device, dtype=args.dtype, on_progress=on_progress
        )


def tell(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


class _PrintableFormatter(logging.Formatter):
    """A client's or a model's text may be in a message, and must not pass for a line of ours."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record)).replace("\n", "\\n")

    def formatException(self, exc_info: Any) -> str:
        return textwrap.indent(printable(super().formatException(exc_info)), "    ")


def show_warnings() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_PrintableFormatter())
    logging.basicConfig(handlers=[handler])


@contextmanager
def _download_bar() -> Iterator[Callable[[int, int | None], None]]:
    """It is made at the first byte, so a model that is on the disk is spared rich's memory."""
    bar: Progress | None = None

    def show(done: int, total: int | None) -> None:
        nonlocal bar
        if bar is None:
            bar = _new_bar()
        if not bar.live.is_started and not bar.finished:
            bar.start()
        bar.update(bar.task_ids[0], completed=done, total=total)
        if bar.finished and bar.live.is_started:
            bar.stop()

    try:
        yield show
    finally:
        if bar is not None and bar.live.is_started:
            bar.stop()


def _new_bar() -> Progress:
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        "Downloading",
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
    )
    bar.add_task("")
    return bar
