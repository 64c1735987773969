"""`harmony doctor`: how a server handles Harmony."""

from __future__ import annotations

import argparse
import asyncio
import json
import os

from harmony.cli.terminal import printable
from harmony.doctor import Finding, examine

KEY_VARIABLE = "HARMONY_REMOTE_API_KEY"
_MARKS = {True: "ok", False: "FAULT", None: "unsure"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("url", help=f"the server's address; its key goes in {KEY_VARIABLE}")
    parser.add_argument(
        "--remote-model", metavar="NAME", help="which of the server's models, if it has several"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> int:
    async def collect() -> list[Finding]:
        findings = []
        async for finding in examine(args.url, args.remote_model, os.environ.get(KEY_VARIABLE)):
            findings.append(finding)
            if not args.json:
                _show(finding)
        return findings

    findings = asyncio.run(collect())
    faults = sum(finding.ok is False for finding in findings)
    if args.json:
        probes = [finding.to_dict() for finding in findings]
        print(json.dumps({"version": 1, "ok": not faults, "probes": probes}, indent=2))
    else:
        unsure = sum(finding.ok is None for finding in findings)
        print(f"\n{len(findings)} probes: {faults} at fault, {unsure} unsure.")
    return 1 if faults else 0


def _show(finding: Finding) -> None:
    print(printable(f"{_MARKS[finding.ok]:7}{finding.name:19}{finding.did}"), flush=True)
    if finding.ok is False:
        print(printable(f"{'':7}right: {finding.right}\n{'':7}fix:   {finding.fix}"), flush=True)
