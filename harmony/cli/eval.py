"""`harmony eval`"""

import argparse
import asyncio
import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, aclosing, contextmanager, nullcontext
from typing import Any, BinaryIO

from harmony import defaults
from harmony.cli import model_options
from harmony.cli.doctor import KEY_VARIABLE
from harmony.cli.options import encoding_from, positive_int
from harmony.cli.streams import add_format_option, note, progress_bar
from harmony.errors import InputError, InputWarning
from harmony.evaluation import Check, Report, Result, Suite, evaluate, read_suite
from harmony.files import FileError
from harmony.files.paths import RowSource, files_at
from harmony.files.saving import Destination
from harmony.inference import Sampling, StreamingModel, connect
from harmony.inference.sampling import RANGES
from harmony.nesting import load_json
from harmony.wire.requests.node import kind_of_warning
from harmony.worker.model import NativeModel

_LINE_START = b'{"version": 1, "passed": '
_USUAL = {"dialect": defaults.DIALECT, "schemas": defaults.SCHEMAS}
_CHECKS_SHOWN = 10
_FAILURES_SHOWN = 5
# The flags that change a reply without changing the model's name.
_OF_THE_MODEL = (
    "model",
    "remote_model",
    "adapter",
    "engine",
    "stop_token",
    "default_prompt",
    "date",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help="an evaluation, or any file of conversations")
    parser.add_argument(
        "--check",
        action="append",
        default=[],
        metavar="KIND=VALUE",
        help="for every row: calls, arguments_fit, contains, matches or python; may be repeated",
    )
    parser.add_argument("--runs", type=positive_int, metavar="N", help="of each row (default: 1)")
    parser.add_argument(
        "--output", metavar="FILE", help="add results here, and skip the runs that it already holds"
    )
    parser.add_argument("--concurrency", type=positive_int, default=4, metavar="N")
    parser.add_argument(
        "--min-pass-rate", type=float, default=1, metavar="SHARE", help="below it, exit with 1"
    )
    parser.add_argument(
        "--allow-python",
        action="store_true",
        help="run the file's Python, and the model's if the file asks for that, with your rights",
    )
    parser.add_argument(
        "--json", action="store_true", help="print the totals as JSON, not each run"
    )
    add_format_option(parser)
    model_options.add_language_options(parser)
    for name, allowed in RANGES.items():
        flag = "--" + name.replace("_", "-")
        parser.add_argument(
            flag, type=int if allowed.whole else float, metavar="N", help=allowed.about
        )


def run(args: argparse.Namespace) -> int:
    if not 0 <= args.min_pass_rate <= 1:
        raise InputError("--min-pass-rate must be from 0 to 1.")
    inputs = _input_files(args.file)
    rows = RowSource(inputs, args.format)
    checks = list(map(Check.parse, args.check))
    suite = read_suite(rows, checks, shape=args.format, allow_python=args.allow_python)
    suite = suite.with_sampling(Sampling.from_dict({name: getattr(args, name) for name in RANGES}))
    flags = {
        name: getattr(args, name) for name, usual in _USUAL.items() if getattr(args, name) != usual
    }
    suite = suite._replace(runs=args.runs or suite.runs, options={**suite.options, **flags})
    _note_each_kind_once(suite.warnings)
    if suite.caveat:
        note(f"warning: {suite.caveat}")
    with _results_file(args.output, inputs) as (output, done):
        model_options.show_warnings()
        with _model(args) as model:
            lines = None if args.json and not args.output else output
            totals, failures = asyncio.run(_run_all(model, suite, args, lines, done))
    if args.json:
        print(json.dumps({"version": 1, "variants": totals}))
    else:
        note("\n".join([*failures, *_table(totals)]))
    return int(any(variant["rate"] < args.min_pass_rate for variant in totals.values()))


def _input_files(path: str) -> list[str]:
    """The file, or those of a folder but for the results that earlier runs wrote there."""
    files = files_at(path)
    if os.path.isdir(path):
        return [file for file in files if not _holds_results(file)]
    return files


def _holds_results(path: str) -> bool:
    """A run may have been stopped within its first line, so any start of one counts."""
    with open(path, "rb") as file:
        start = file.read(len(_LINE_START))
    return bool(start) and _LINE_START.startswith(start)


def _note_each_kind_once(warnings: Iterable[InputWarning]) -> None:
    seen = set()
    for warning in warnings:
        _, _, kind = kind_of_warning(warning).partition(": ")  # Without its file and line.
        if kind not in seen:
            seen.add(kind)
            note(f"warning: {warning}")


async def _run_all(
    model: StreamingModel,
    suite: Suite,
    args: argparse.Namespace,
    output: BinaryIO | None,
    done: dict[str, Result],
) -> tuple[dict[str, Any], list[str]]:
    report = Report([variant.name for variant in suite.variants])
    failures: list[str] = []
    identity = _identity(args)
    results = evaluate(model, suite, concurrency=args.concurrency, done=done, identity=identity)
    count = reused = 0
    with progress_bar(len(suite.cases) * len(suite.variants) * suite.runs) as show:
        async with aclosing(results):
            async for result in results:
                report.add(result)
                count += 1
                if result.key in done:
                    reused += 1
                if output and result.key not in done:
                    output.write(json.dumps(result.to_dict()).encode() + b"\n")
                    output.flush()
                if not result.passed and len(failures) < _FAILURES_SHOWN:
                    check, why = next((c, why) for c, why in result.checks.items() if why)
                    failures.append(f"failed: {result.label} ({result.variant}): {check}: {why}")
                show(f"{count:,} runs", count)
    if reused:
        note(f"{reused:,} of {count:,} runs were in {args.output} already.")
    return report.to_dict(), failures


def _identity(args: argparse.Namespace) -> str:
    """What tells this model's results from another's. It is part of the key of a saved result."""
    flags = {name: getattr(args, name) for name in _OF_THE_MODEL}
    if flags["date"] == defaults.NO_DATE:
        flags["date"] = None  # As version 1 of the results spells it.
    return repr(list(flags.values()))


def _model(args: argparse.Namespace) -> AbstractContextManager[StreamingModel]:
    """A server is reached with the standard library alone, so that CI needs no engine."""
    if not (args.model or "").startswith(("http://", "https://")):
        return NativeModel(*model_options.backend_from(args))
    if args.adapter or args.stop_token or args.default_prompt or args.date != defaults.LIVE_DATE:
        raise InputError(
            "--adapter, --stop-token, --default-prompt and --date are for a model on this machine."
        )
    key = os.environ.get(KEY_VARIABLE)
    model = connect(args.model, model=args.remote_model, api_key=key, encoding=encoding_from(args))
    # Our own worker says which dialect it serves, and only a flag overrules that.
    model.follows_server = {"dialect": args.dialect, "schemas": args.schemas} == _USUAL
    return nullcontext(model)


@contextmanager
def _results_file(
    path: str | None, inputs: list[str]
) -> Iterator[tuple[BinaryIO, dict[str, Result]]]:
    """A file to add results to, and those that it holds."""
    if path is None:
        yield sys.stdout.buffer, {}
        return
    done: dict[str, Result] = {}
    if os.path.isfile(path) and os.path.getsize(path) and not _holds_results(path):
        raise FileError("this is no result of harmony eval. Name another file.", path, 1)
    with Destination(path, inputs, is_ours=_holds_results).appending() as file:
        file.seek(0)
        whole = 0
        for number, line in enumerate(file, 1):
            is_cut = not line.endswith(b"\n")
            if is_cut and _LINE_START.startswith(line[: len(_LINE_START)]):
                file.truncate(whole)  # The last run was stopped as it wrote this.
                break
            try:
                result = Result.from_dict(load_json(line))
            except ValueError:
                raise FileError("this is no result of harmony eval.", path, number) from None
            done[result.key] = result
            whole += len(line)
        yield file, done


def _table(totals: dict[str, Any]) -> Iterator[str]:
    first = next(iter(totals))
    verdicts = {
        None: "",
        "better": f"; better than {first}",
        "worse": f"; worse than {first}",
        "unclear": f"; no clear difference from {first}",
    }
    for name, variant in totals.items():
        yield f"{name}: {_rate(variant)}{verdicts[variant['against_first']]}"
        worst_first = sorted(variant["checks"].items(), key=lambda item: item[1]["rate"])
        yield from (f"  {check}: {_rate(rate)}" for check, rate in worst_first[:_CHECKS_SHOWN])
        cut = variant["finish_reasons"].get("length", 0)
        yield (
            f"  a run takes {variant['mean_tokens']:,} tokens and {variant['mean_seconds']:.1f} s; "
            f"repairs in all: {sum(variant['repairs'].values()):,}; runs cut short: {cut:,}"
        )


def _rate(rate: dict[str, Any]) -> str:
    low, high = rate["interval"]
    counts = f"{rate['passed']:,} of {rate['runs']:,} passed"
    return f"{counts}, {rate['rate']:.0%} ({low:.0%} to {high:.0%})"
