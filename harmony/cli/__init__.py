"""The `harmony` command. Each subcommand is a module with `add_arguments` and `run`."""

from __future__ import annotations

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from harmony.cli.terminal import printable
from harmony.errors import HarmonyError
from harmony.version import __version__

COMMANDS = {
    "render": "turn a conversation into a prompt",
    "parse": "turn model output or a logged prompt into messages",
    "lint": "check a conversation, or compare it with a prompt made elsewhere",
    "dataset": "turn a chat dataset into input_ids and labels",
    "eval": "run a model over rows, and check its replies",
    "playground": "serve the playground",
    "serve": "serve a model behind OpenAI's and Anthropic's APIs",
    "chat": "chat with a model in the terminal",
    "doctor": "probe how a server handles Harmony",
    "speak": "turn text into speech",
}

EXIT_ERROR = 2
EXIT_INTERRUPTED = 130
EXIT_BROKEN_PIPE = 141


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    args = _parser(arguments[0] if arguments else None).parse_args(arguments)
    try:
        status: int = args.run(args)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes again at exit; that must not print a second error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_BROKEN_PIPE
    except (HarmonyError, OSError) as error:
        print(f"harmony {args.command}: {printable(_explain(error))}", file=sys.stderr)
        return EXIT_ERROR
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    return status


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="harmony", description="Write, read, debug and run Harmony, the gpt-oss chat format."
    )
    parser.add_argument("--version", action="version", version=f"harmony {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name == chosen:  # One command never pays for another's imports.
            module = importlib.import_module(f"harmony.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}."
    return str(error)
