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
from harmony.events import Begin, End, Event, Finish, Notice, Text, Tokens, with_text
from harmony.inference import Sampling
from harmony.inference.backend import Backend
from harmony.inference.generate import generate
from harmony.inference.request import Request
from harmony.inference.sampling import RANGES
from harmony.inference.stopwatch import Stopwatch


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
                f"{backend.model_name} on the {backend.kind} engine. "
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
        screen.note(f"\n{screen.stopwatch}, stopped")
    return screen.answers


class _Screen:
    """Answers go to standard output; reasoning and figures go to standard error, dimmed."""

    def __init__(self) -> None:
        self._dims = sys.stderr.isatty() and not os.environ.get("NO_COLOR")
        self._notices: list[str] = []
        self.stopwatch = Stopwatch()
        self.answers: list[Message] = []

    def show(self, event: Event) -> None:
        if isinstance(event, Tokens) and event.are_sampled:
            self.stopwatch.count(len(event.tokens))
        elif isinstance(event, Begin) and event.kind == "answer":
            self.answers.append(event.message)
        elif isinstance(event, Text | End):
            text = event.text if isinstance(event, Text) else ""
            if event.kind == "answer":
                self.answers[-1] = with_text(self.answers[-1], self.answers[-1].text + text)
                print(printable(text or "\n"), end="", flush=True)
            else:
                self.note(text or "\n", end="")
        elif isinstance(event, Notice):
            self._notices.append(event.message)
        elif isinstance(event, Finish):
            ending = ", cut short" if event.reason == "length" else ""
            self.note("\n".join([*self._notices, f"{self.stopwatch}{ending}"]))

    def note(self, text: str, end: str = "\n") -> None:
        shown = f"\x1b[2m{printable(text)}\x1b[0m" if self._dims and text else printable(text)
        print(shown, end=end, file=sys.stderr, flush=True)
