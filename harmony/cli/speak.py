"""`harmony speak`: text to an audio file."""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path

from harmony.cli import model_options
from harmony.cli.options import OnlyOnce, add_force_option
from harmony.errors import InputError
from harmony.files import decode_text
from harmony.files.saving import STANDARD_STREAM, Destination
from harmony.limits import MAX_INPUT_BYTES
from harmony.worker.speech.settings import NAMES, SpeechSettings

DEFAULT_MODEL = "openbmb/VoxCPM1.5"
_KINDS = {".wav": "wav", ".flac": "flac", ".mp3": "mp3", ".ogg": "opus", ".opus": "opus"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("text", help="what to say; - reads it from standard input")
    parser.add_argument(
        "--model", default=DEFAULT_MODEL, help=f"a folder or a hub id (default: {DEFAULT_MODEL})"
    )
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="FILE", help=", ".join(_KINDS)
    )
    parser.add_argument(
        "--prompt-audio", action=OnlyOnce, metavar="CLIP", help="a recording of the voice to clone"
    )
    parser.add_argument(
        "--prompt-text", action=OnlyOnce, metavar="TEXT", help="what is said in that recording"
    )
    add_force_option(parser)
    model_options.add_speech_options(parser)
    for name in NAMES:
        flag = "--" + name.replace("_", "-")
        default = getattr(SpeechSettings, name)
        if default is False:
            parser.add_argument(flag, action="store_true", help="try again when audio runs on")
        elif name == "instructions":
            parser.add_argument(flag, metavar="TEXT", help="how to speak, for VoxCPM2")
        else:
            note = "the same seed gives the same audio" if name == "seed" else f"default: {default}"
            parser.add_argument(flag, metavar="N", help=note)


def run(args: argparse.Namespace) -> int:
    # Loading takes a while, so what can be refused is refused first.
    settings = vars(SpeechSettings.from_dict({name: getattr(args, name) for name in NAMES}))
    output: Path = args.output
    kind = _KINDS.get(output.suffix.lower())
    if kind is None:
        raise InputError(f"{output} must end in one of {', '.join(_KINDS)}.")
    if not output.parent.is_dir():
        raise InputError(f"There is no folder {output.parent}.")
    inputs = [args.prompt_audio] if args.prompt_audio else []
    if args.text == STANDARD_STREAM:
        inputs.append(STANDARD_STREAM)
    # An earlier take cannot be told from a recording, or made again, so it needs --force too.
    destination = Destination(str(output), inputs, force=args.force)
    if bool(args.prompt_audio) != bool(args.prompt_text):
        raise InputError(
            "Give the clip and its transcript together: --prompt-audio, --prompt-text."
        )
    raw = sys.stdin.buffer.read(MAX_INPUT_BYTES + 1) if args.text == "-" else os.fsencode(args.text)
    text = decode_text(raw, "the text")

    model_options.show_warnings()
    model = model_options.speech_model_from(args.model, args)
    from harmony.worker.speech.audio_files import audio_file

    voice = None
    if args.prompt_audio:
        voice = model.build_prompt_cache(args.prompt_text, args.prompt_audio)
    samples = model.generate(text, voice, **settings)
    with destination.replacing() as file:
        file.write(audio_file(samples, kind, model.sample_rate))
    model_options.tell(f"Wrote {len(samples) / model.sample_rate:.1f} s of speech to {output}.")
    return 0
