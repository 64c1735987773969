"""`harmony doctor`: how a server handles Harmony."""

from __future__ import annotations

import argparse
import asyncio
import json
import os

from harmony.cli.terminal import printable
from harmony.doctor import ProbeResult, examine

KEY_VARIABLE = "HARMONY_REMOTE_API_KEY"
_MARKS = {True: "ok", False: "FAULT", None: "unsure"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("url", help=f"the server's address; its key goes in {KEY_VARIABLE}")
    parser.add_argument(
        "--remote-model", metavar="NAME", help="which of the server's models, if it has several"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> int:
    results = asyncio.run(_examine(args))
    faults = sum(result.ok is False for result in results)
    if args.json:
        probes = [result.to_dict() for result in results]
        print(json.dumps({"version": 1, "ok": not faults, "probes": probes}, indent=2))
    else:
        unsure = sum(result.ok is None for result in results)
        print(f"\n{len(results)} probes: {faults} at fault, {unsure} unsure.")
    return 1 if faults else 0


async def _examine(args: argparse.Namespace) -> list[ProbeResult]:
    results = []
    async for result in examine(args.url, args.remote_model, os.environ.get(KEY_VARIABLE)):
        results.append(result)
        if not args.json:
            _show(result)
    return results


def _show(result: ProbeResult) -> None:
    lines = [f"{_MARKS[result.ok]:7}{result.name:19}{result.did}"]
    if result.ok is False:
        lines.append(f"       right: {result.right}")
        lines.append(f"       fix:   {result.fix}")
    for line in lines:
        # A server's own words are in it, and must not pass for a line of ours.
        print(printable(line).replace("\n", "\\n"), flush=True)
