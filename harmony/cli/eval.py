"""`harmony eval`"""

import argparse
import asyncio
import json
import os
import signal
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, aclosing, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from harmony import defaults
from harmony.cli import model_options
from harmony.cli.doctor import KEY_VARIABLE
from harmony.cli.eval_report import report_lines
from harmony.cli.options import OnlyOnce, positive_int
from harmony.cli.streams import add_format_option, names_in, note, progress_bar
from harmony.errors import HarmonyError, InputError, InputWarning
from harmony.evaluation import Check, Report, Suite, Variant, evaluate, read_suite
from harmony.evaluation.storage import ResultsFile, holds_results, open_results
from harmony.files.paths import RowSource, files_at
from harmony.inference import Sampling, StreamingModel, connect
from harmony.inference.sampling import RANGES
from harmony.inference.servers.server import server_root
from harmony.wire.requests.node import kind_of_warning
from harmony.worker.model import NativeModel

_FAILURES_SHOWN = 5
_WARNINGS_SHOWN = 10
# The file may set these too. Their flags default to None, so that any value can overrule it.
_DEFAULTS = {"dialect": defaults.DIALECT, "schemas": defaults.SCHEMAS, "date": defaults.LIVE_DATE}
# The flags that change a reply without changing the model's name.
_OF_THE_MODEL = ("model", "remote_model", "adapter", "engine", "stop_token", "default_prompt")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", help="an evaluation, a benchmark, or any file of conversations")
    add(
        "--check",
        action="append",
        default=[],
        metavar="KIND=VALUE",
        help="for every row: correct, calls, arguments_fit, contains, matches or python; "
        "may be repeated",
    )
    add("--answers", action=OnlyOnce, metavar="FILE", help="BFCL's, if not in possible_answer/")
    add("--limit", type=positive_int, metavar="N", help="only the first N rows")
    add("--runs", type=positive_int, metavar="N", help="of each row (default: 1)")
    add("--effort", action="append", default=[], metavar="EFFORT,...", help="compare these efforts")
    add(
        "--server",
        action="append",
        default=[],
        metavar="URL",
        help="compare this server too; may be repeated",
    )
    add("--direct", action="store_true", help="compare each server's own chat API with our loop")
    add(
        "--allow-key",
        action="append",
        default=[],
        type=_variable_and_address,
        metavar="VARIABLE=URL",
        help="let the key in this variable be sent to that server; may be repeated",
    )
    add(
        "--allow-python",
        action="store_true",
        help="run the file's Python, and the model's if the file asks for that, with your rights",
    )
    add("--output", metavar="FILE", help="add results here; an unfinished file is resumed")
    earlier = parser.add_mutually_exclusive_group()
    earlier.add_argument("--resume", action="store_true", help="report a finished --output again")
    earlier.add_argument("--force", action="store_true", help="replace what --output holds")
    add("--concurrency", type=positive_int, default=4, metavar="N")
    add("--min-pass-rate", type=float, metavar="SHARE", help="below it, exit with 1 (default: 1)")
    add(
        "--fail-if-worse",
        action="store_true",
        help="exit with 1 if a variant is worse than the first; --min-pass-rate then defaults to 0",
    )
    add("--json", action="store_true", help="print the totals as JSON, not each run")
    add_format_option(parser)
    model_options.add_language_options(parser)
    for name, allowed in RANGES.items():
        flag = "--" + name.replace("_", "-")
        add(flag, type=int if allowed.whole else float, metavar="N", help=allowed.about)
    parser.set_defaults(format=None, **dict.fromkeys(_DEFAULTS))


def run(args: argparse.Namespace) -> int:
    min_pass_rate = args.min_pass_rate
    if min_pass_rate is None:
        min_pass_rate = 0 if args.fail_if_worse else 1
    if not 0 <= min_pass_rate <= 1:
        raise InputError("--min-pass-rate must be from 0 to 1.")
    inputs = _input_files(args.file)
    answer_files = files_at(args.answers) if args.answers else _answers_beside(inputs)
    suite = read_suite(
        RowSource(inputs, args.format or "auto"),
        list(map(Check.parse, args.check)),
        shape=args.format,
        allow_python=args.allow_python,
        answers=RowSource(answer_files),
        limit=args.limit,
    )
    suite = _with_flags(suite, args)
    if args.fail_if_worse and len(suite.variants) < 2:
        raise InputError("--fail-if-worse needs two variants to compare.")
    _note_what_was_read(suite)

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that no tool's code runs on.
    model_options.show_warnings()
    with _output(args, [*inputs, *answer_files]) as output, _model(args, suite) as model:
        totals, failures = asyncio.run(_run_all(model, suite, args, output))
    if args.json:
        print(json.dumps({"version": 1, "variants": totals, "left_out": dict(suite.left_out)}))
    else:
        note("\n".join([*failures, *report_lines(totals)]))

    errors = sum(variant["errors"] for variant in totals.values())
    if errors:
        remedy = "The same command repeats just those." if args.output else None
        raise HarmonyError(f"Runs that ended in an error: {errors:,}.", remedy=remedy)
    is_worse = any(variant["against_first"] == "worse" for variant in totals.values())
    is_too_low = any(variant["rate"] < min_pass_rate for variant in totals.values())
    return int(is_too_low or (is_worse and args.fail_if_worse))


def _variable_and_address(text: str) -> tuple[str, str]:
    variable, _, url = text.partition("=")
    if not variable.isidentifier() or not url.startswith(("http://", "https://")):
        # The text is not quoted, since it may be a key that was typed by mistake.
        raise argparse.ArgumentTypeError("write it as VARIABLE=https://address")
    return variable, url


def _input_files(path: str) -> list[str]:
    """The file, or those of a folder but for the results that earlier runs wrote there."""
    files = files_at(path)
    if os.path.isdir(path):
        return [file for file in files if not holds_results(file)]
    return files


def _answers_beside(inputs: list[str]) -> list[str]:
    """Where BFCL keeps the answers to each of its files."""
    paths = (Path(file).parent / "possible_answer" / Path(file).name for file in inputs)
    return [str(path) for path in paths if path.is_file()]


def _with_flags(suite: Suite, args: argparse.Namespace) -> Suite:
    suite = suite.with_sampling(Sampling.from_dict({name: getattr(args, name) for name in RANGES}))
    options = {name: getattr(args, name) for name in ("dialect", "schemas") if getattr(args, name)}
    suite = suite._replace(
        runs=args.runs or suite.runs,
        options={**suite.options, **options},
        variants=_variants(list(suite.variants), args),
    )
    if args.date is None:
        return suite
    cases = suite.cases
    if _address(args) or args.server:  # A model on this machine adds the date itself.
        cases = [
            case._replace(conversation=defaults.with_date(case.conversation, args.date))
            for case in cases
        ]
    return suite._replace(cases=cases, add_date=args.date != defaults.NO_DATE)


def _variants(variants: list[Variant], args: argparse.Namespace) -> list[Variant]:
    """Each of the file's variants, in each of the ways that the flags ask to compare."""
    servers: dict[str, dict[str, Any]] = {}
    if args.server and args.model:
        servers[args.model] = {}
    variables = {server_root(url): variable for variable, url in args.allow_key}
    for url in args.server:
        key = variables.get(server_root(url))
        servers[url] = {"server": url, "model": args.remote_model, "api_key_env": key}
    efforts = {effort: {"reasoning_effort": effort} for effort in names_in(args.effort)}
    routes = {"direct": {"direct": True}, "repaired": {"direct": False}} if args.direct else {}
    for ways in (servers, efforts, routes):
        if ways:
            variants = [
                replace(variant, name=_joined(variant.name, name), **fields)
                for variant in variants
                for name, fields in ways.items()
            ]
    return variants


def _joined(name: str, more: str) -> str:
    return more if name == Variant.name else f"{name}, {more}"


def _note_what_was_read(suite: Suite) -> None:
    for warning in _first_of_each_kind(suite.warnings)[:_WARNINGS_SHOWN]:
        note(f"warning: {warning}")
    for reason, count in suite.left_out.items():
        rows = "1 row is left out:" if count == 1 else f"{count:,} rows are left out. Of each:"
        note(f"{rows} {reason}.")
    if suite.caveat:
        note(f"warning: {suite.caveat}")


def _first_of_each_kind(warnings: Iterable[InputWarning]) -> list[InputWarning]:
    firsts: dict[str, InputWarning] = {}
    for warning in warnings:
        _, _, kind = kind_of_warning(warning).partition(": ")  # Without its file and line.
        firsts.setdefault(kind, warning)
    return list(firsts.values())


def _output(
    args: argparse.Namespace, inputs: list[str]
) -> AbstractContextManager[ResultsFile | None]:
    if args.output:
        return open_results(args.output, inputs, args.force)
    # On a terminal, the lines would bury the progress bar and the totals.
    if args.json or sys.stdout.isatty():
        return nullcontext()
    return nullcontext(ResultsFile(sys.stdout.buffer, {}))


async def _run_all(
    model: StreamingModel, suite: Suite, args: argparse.Namespace, output: ResultsFile | None
) -> tuple[dict[str, Any], list[str]]:
    """The totals, and a line on each of the first runs that did not pass."""
    report = Report([variant.name for variant in suite.variants])
    failures: list[str] = []
    done = output.done if output else {}
    results = evaluate(
        model,
        suite,
        concurrency=args.concurrency,
        done=done,
        identity=_identity(args),
        allowed_keys=args.allow_key,
    )
    total = len(suite.cases) * len(suite.variants) * suite.runs
    count = 0
    reused = 0
    with progress_bar(total) as show:
        show(f"0 of {total:,} runs", 0)
        async with aclosing(results):
            async for result in results:
                report.add(result)
                count += 1
                earlier = done.get(result.key)
                if earlier and earlier.messages is result.messages:  # It is that very one.
                    reused += 1
                elif output:
                    output.add(result)
                if not result.passed and len(failures) < _FAILURES_SHOWN:
                    place = f"{result.label} ({result.variant})"
                    failures.append(f"{result.outcome}: {place}: {result.fault}")
                show(f"{count:,} of {total:,} runs", count)
    if reused == total and not args.resume:
        raise InputError(
            f"{args.output} is finished: it holds all {total:,} runs already, so none was made. "
            "Pass --force to run them again, or --resume to report the old results."
        )
    if reused:
        note(f"{reused:,} of {count:,} runs were in {args.output} already, and were not repeated.")
    return report.to_dict(), failures


def _identity(args: argparse.Namespace) -> str:
    """What tells this model's results from another's. It is part of the key of a saved result."""
    parts = [getattr(args, name) for name in _OF_THE_MODEL]
    # As the first results spell it.
    parts.append(None if args.date == defaults.NO_DATE else args.date or defaults.LIVE_DATE)
    for path in (args.model, args.adapter):
        if path and os.path.exists(path):  # New weights may be saved under the old name.
            files = [Path(path)] if os.path.isfile(path) else _weights_in(Path(path))
            parts += [(file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return repr(parts)


def _weights_in(folder: Path) -> list[Path]:
    suffixes = (".safetensors", ".gguf", ".bin", ".npz")
    return sorted(file for file in folder.iterdir() if file.suffix in suffixes)


def _address(args: argparse.Namespace) -> str | None:
    is_address = (args.model or "").startswith(("http://", "https://"))
    return args.model if is_address else None


def _model(args: argparse.Namespace, suite: Suite) -> AbstractContextManager[StreamingModel]:
    """A server is reached without any engine, so that CI needs none."""
    servers = [variant.server for variant in suite.variants]
    if args.model is None and servers[0] and all(servers):
        return nullcontext(connect(servers[0]))  # With no key: only --model names where that goes.
    url = _address(args)
    if url is None:
        flags = vars(args) | {
            name: getattr(args, name) or usual for name, usual in _DEFAULTS.items()
        }
        return NativeModel(*model_options.backend_from(argparse.Namespace(**flags)))
    if args.adapter or args.stop_token or args.default_prompt:
        raise InputError(
            "--adapter, --stop-token and --default-prompt are for a model on this machine."
        )
    return nullcontext(connect(url, model=args.remote_model, api_key=os.environ.get(KEY_VARIABLE)))
