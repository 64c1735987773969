"""`harmony serve`: the worker."""

from __future__ import annotations

import argparse
import logging
import os
import shlex
import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from harmony.cli import model_options
from harmony.cli.options import encoding_from
from harmony.cli.terminal import printable
from harmony.worker import extras

if TYPE_CHECKING:
    from harmony.worker.api.app import Worker
    from harmony.worker.api.speech import SpeechRoutes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    model_options.add_language_options(parser)
    parser.add_argument("--host", default="127.0.0.1", help="any but loopback needs an API key")
    parser.add_argument("--port", type=_up_to(65535), default=8000, help="0 takes a free one")
    parser.add_argument(
        "--api-key",
        metavar="KEY",
        help="what clients must send; $HARMONY_API_KEY is safer, as other users can see a flag",
    )
    _add_list(parser, "--allow-origin", "ORIGIN", "let the pages of this origin use the worker")
    _add_list(
        parser, "--allow-host", "NAME", "answer to this name too, as behind a proxy; needs a key"
    )
    parser.add_argument(
        "--queue-size",
        type=_up_to(100_000),
        default=32,
        metavar="N",
        help="how many requests may wait before the answer is 429 (default: 32)",
    )
    parser.add_argument(
        "--log",
        metavar="FILE",
        help="append each request, its prompt and the model's raw output to this file, and show "
        "them in the page",
    )
    parser.add_argument("--no-playground", action="store_true", help="serve only the API")
    parser.add_argument(
        "--speech-model", metavar="MODEL", help="VoxCPM; without --model, the worker only speaks"
    )
    model_options.add_speech_options(parser, "speech-")
    parser.add_argument(
        "--voice",
        nargs=3,
        action="append",
        default=[],
        metavar=("NAME", "CLIP", "TRANSCRIPT"),
        help="a named voice; may be repeated",
    )
    _add_list(parser, "--allow-clip-host", "HOST", "let requests name clips on this host[:port]")
    _add_list(parser, "--allow-clip-folder", "FOLDER", "let requests name clips in this folder")
    parser.set_defaults(usage_error=parser.error)


def run(args: argparse.Namespace) -> int:
    if args.voice and not args.speech_model:
        args.usage_error("--voice needs --speech-model")
    if args.speech_model:
        extras.require("Speech", "speech")
    extras.require_engine(args.engine)
    model_options.show_warnings()
    logging.getLogger("harmony").setLevel(logging.INFO)  # Each request gets a line.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        _serve(args)
    return 0


def _serve(args: argparse.Namespace) -> None:
    from harmony.inference.threads import wait_for
    from harmony.worker.api import server
    from harmony.worker.api.app import Worker
    from harmony.worker.api.guard import KEY_VARIABLE, Access
    from harmony.worker.api.language import LanguageRoutes
    from harmony.worker.api.request_log import RequestLog

    key = args.api_key or os.environ.get(KEY_VARIABLE)
    access = Access(args.host, key, args.allow_origin, args.allow_host)
    with ExitStack() as stack:
        listener = stack.enter_context(server.reserve(args.host, args.port))
        log = None
        if args.log:
            log = RequestLog(args.log, encoding_from(args))
            stack.callback(log.close)
        speech = _speech_routes(args) if args.speech_model else None
        names = [speech.name] if speech else []
        language = None
        if args.model or not speech:
            language = LanguageRoutes(*model_options.backend_from(args))
            stack.callback(language.backend.close)
            wait_for(language.backend.check_health())
            names.insert(0, language.backend.model_name)
        command = _command(listener.getsockname()[1])
        has_page = not args.no_playground
        worker = Worker(language, speech, access, args.queue_size, has_page, command, log)
        listener.listen()
        greeting = _greeting(worker, names, server.url_of(listener))
        server.HttpServer(worker, lambda: print(greeting, flush=True)).run([listener])


def _greeting(worker: Worker, names: list[str], url: str) -> str:
    lines = [printable(f"Serving {' and '.join(names)} at {url}")]
    context_length = worker.language and worker.language.backend.capabilities.context_length
    if context_length:
        lines.append(f"Its context holds {context_length} tokens.")
    if worker.log and worker.playground:
        # After the `#`, the token is in no request and no proxy's log.
        token = worker.access.traffic_token
        fragment = f"traffic={token}" if token else "traffic"
        lines.append(f"Watch its traffic at {url}/#{fragment}")
    return "\n".join(lines)


def _command(port: int) -> str:
    """This command, on the port that it got, and without its key."""
    own = argparse.ArgumentParser(add_help=False)
    own.add_argument("--api-key")
    own.add_argument("--port")
    return shlex.join(["harmony", *own.parse_known_args(sys.argv[1:])[1], "--port", str(port)])


def _speech_routes(args: argparse.Namespace) -> SpeechRoutes:
    from harmony.worker.api.clip_sources import ClipSources
    from harmony.worker.api.speech import SpeechRoutes

    clips = ClipSources(args.allow_clip_host, args.allow_clip_folder)
    model = model_options.speech_model_from(args.speech_model, args)
    voices = {name: model.build_prompt_cache(words, clip) for name, clip, words in args.voice}
    return SpeechRoutes(model, voices, clips)


def _add_list(parser: argparse.ArgumentParser, flag: str, metavar: str, purpose: str) -> None:
    parser.add_argument(
        flag, action="append", default=[], metavar=metavar, help=f"{purpose}; may be repeated"
    )


def _up_to(limit: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not text.isdecimal() or int(text) > limit:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 to {limit}")
        return int(text)

    return read
