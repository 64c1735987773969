"""`harmony chat`: a conversation in the terminal."""

from __future__ import annotations

import argparse
import asyncio
import os
import sys
from collections.abc import Iterator
from contextlib import aclosing, closing, suppress

from harmony.chat import (
    Conversation,
    DeveloperContent,
    Message,
    ReasoningEffort,
    Role,
    SystemContent,
)
from harmony.cli import model_options
from harmony.cli.terminal import printable
from harmony.errors import HarmonyError
from harmony.events import End, Event, Finish, Kind, Progress, Text, is_shown
from harmony.inference import Sampling
from harmony.inference.backend import Backend
from harmony.inference.generate import generate
from harmony.inference.request import Request
from harmony.inference.sampling import RANGES
from harmony.result import TurnResult

_ENDINGS = {"length": ", cut short", "content_filter": ", stopped by the server's content filter"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    model_options.add_language_options(parser)
    parser.add_argument("--system", metavar="TEXT", help="instructions for the model")
    parser.add_argument("--reasoning", choices=["low", "medium", "high"], default="medium")
    for name, allowed in RANGES.items():
        kind = int if allowed.whole else float
        parser.add_argument(
            "--" + name.replace("_", "-"), type=kind, metavar="N", help=allowed.about
        )
    parser.add_argument(
        "--stop", action="append", metavar="TEXT", help="ends an answer; may be repeated"
    )


def run(args: argparse.Namespace) -> int:
    sampling = Sampling.from_dict({name: getattr(args, name) for name in (*RANGES, "stop")})
    model_options.show_warnings()
    backend, encoding = model_options.backend_from(args)
    with closing(backend):
        if sys.stdin.isatty():
            model_options.tell(
                f"{backend.model_name} on the {backend.capabilities.engine} engine. "
                "Ctrl-C stops a reply, /clear starts again, and Ctrl-D or /exit leaves."
            )
        opening = _opening(args)
        history = list(opening)
        for line in _lines():
            if line == "/clear":
                history = list(opening)
                continue
            asked = [*history, Message.from_role_and_content(Role.USER, line)]
            try:
                request = Request(Conversation.from_messages(asked), encoding, sampling)
                history = asked + _reply(request, backend)
            except HarmonyError as error:
                if not sys.stdin.isatty():
                    raise
                model_options.tell(str(error))
    return 0


def _opening(args: argparse.Namespace) -> list[Message]:
    system = SystemContent(reasoning_effort=ReasoningEffort(args.reasoning.title()))
    messages = [Message.from_role_and_content(Role.SYSTEM, system)]
    if args.system:
        instructions = DeveloperContent(instructions=args.system)
        messages.append(Message.from_role_and_content(Role.DEVELOPER, instructions))
    return messages


def _lines() -> Iterator[str]:
    if sys.stdin.isatty():
        with suppress(ImportError):
            import readline  # noqa: F401 - importing it gives `input` line editing and history.
    with suppress(EOFError):
        while (line := input("> " if sys.stdin.isatty() else "").strip()) not in ("/exit", "/quit"):
            if line := os.fsencode(line).decode("utf-8-sig", "replace"):
                yield line


def _reply(request: Request, backend: Backend) -> list[Message]:
    """Show the model's turn, and give what of it stays in the history."""
    screen = _Screen()

    async def show() -> None:
        async with aclosing(generate(request, backend)) as events:
            async for event in events:
                screen.show(event)

    try:
        asyncio.run(show())
    except KeyboardInterrupt:
        screen.note(f"\n{screen.turn.stopwatch}, stopped")
    return [message for message in screen.turn.messages if is_shown(message)]


class _Screen:
    """Answers go to standard output; reasoning and figures go to standard error, dimmed."""

    def __init__(self) -> None:
        self.turn = TurnResult()
        self._dims = sys.stderr.isatty() and not os.environ.get("NO_COLOR")

    def show(self, event: Event) -> None:
        self.turn.add(event)
        if isinstance(event, Text):
            self._write(event.kind, event.text)
        elif isinstance(event, End):
            self._write(event.kind, "\n")
        elif isinstance(event, Progress):
            self._show_progress(event)
        elif isinstance(event, Finish):
            for notice in self.turn.notices:
                self.note(notice.message)
            self.note(f"{self.turn.stopwatch}{_ENDINGS.get(event.reason, '')}")

    def _write(self, kind: Kind, text: str) -> None:
        if kind == "answer":
            print(printable(text), end="", flush=True)
        else:
            self.note(text, end="")

    def _show_progress(self, progress: Progress) -> None:
        """On one line, which is cleared once the prompt has been read."""
        if not sys.stderr.isatty() or self.turn.stopwatch.tokens:
            return
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)
        if progress.done < progress.total:
            self.note(f"Reading the prompt: {progress.done:,} of {progress.total:,} tokens", end="")

    def note(self, text: str, end: str = "\n") -> None:
        shown = f"\x1b[2m{printable(text)}\x1b[0m" if self._dims and text else printable(text)
        print(shown, end=end, file=sys.stderr, flush=True)
