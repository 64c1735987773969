"""Opens the page's own exports that no reader of conversations takes."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import TypedDict, cast

from harmony.browser.page.cards import to_card
from harmony.browser.page.files import OpenedConversation
from harmony.browser.page.restoring import OpenedDraft, shorten_list
from harmony.browser.page.results import ResultLine, VariantTotals
from harmony.browser.page.script_reading import read_script
from harmony.browser.page.session import Call, Switches, method
from harmony.errors import HarmonyError, InputError
from harmony.files import Row, decode_text, read_rows
from harmony.files.shapes.table import EVALUATION_KEY
from harmony.nesting import Json

_HEAD_BYTES = 400
_CHECKS_WITH_NO_FIELD = ("not_arguments_fit", "not_python", "not_correct")
_SUITE = re.compile(rf'\W*\{{\s*"{EVALUATION_KEY}"\s*:'.encode())
_RESULTS = re.compile(rb'\W*\{\s*"version"\s*:\s*\d+,\s*"passed"\s*:')
_SCRIPT = re.compile(rb"\W*from harmony import ")


class OpenedSuite(TypedDict):
    """`workbench` has the draft's fields of that name. Several `rows` come as JSON Lines."""

    draft: OpenedDraft
    workbench: Json
    rows: str | None


class OpenedResults(TypedDict):
    results: list[ResultLine]
    totals: list[tuple[str, VariantTotals]]
    notes: list[str]


@method
async def open(
    call: Call, options: Switches
) -> OpenedSuite | OpenedResults | OpenedConversation | None:
    """None if the request's file is not one of these."""
    _, blob = call.only_file()
    head = (await blob.slice(0, _HEAD_BYTES).arrayBuffer()).to_bytes()
    if not any(start.match(head) for start in (_SUITE, _RESULTS, _SCRIPT)):
        return None
    name, data = await call.read_file()
    if _SUITE.match(head):
        return _open_suite(read_rows(data, name), options)
    if _RESULTS.match(head):
        return _open_results(read_rows(data, name))
    conversation, switches = read_script(decode_text(data, name), name)
    draft: OpenedDraft = {
        "messages": [to_card(message) for message in conversation.messages],
        "options": cast(Switches, {**options, **switches}),
    }
    return {"draft": draft, "read_as": "the Python that Export writes", "metadata": []}


def _open_results(rows: Sequence[Row]) -> OpenedResults:
    from harmony.evaluation import Report, Result  # Too slow an import for every file.

    results = []
    notes = []
    for row in rows:
        try:
            results.append(Result.from_dict(row.value()))
        except HarmonyError as error:
            notes.append(f"Line {row.line} is left out: {error.problem}")
    if not results:
        raise InputError(f"{rows[0].name} has no result that can be read. {notes[0]}")

    results = list({result.key: result for result in results}.values())  # The last try counts.

    # Results come in the order that they finished, and the page's own variant is the baseline.
    variants = sorted({result.variant: None for result in results}, key="As shown".__ne__)
    report = Report(variants)
    for result in results:
        report.add(result)
    return {
        "results": [cast(ResultLine, result.to_dict()) for result in results],
        "totals": list(report.to_dict().items()),
        "notes": shorten_list(notes),
    }


def _open_suite(rows: Sequence[Row], options: Switches) -> OpenedSuite:
    from harmony.evaluation import Variant, read_suite  # Too slow an import for every file.

    # Its Python goes into the page's fields, and runs in the sandbox only after a click.
    suite = read_suite(rows, allow_python=True, needs_checks=False)
    first = suite.cases[0]
    shared = [check for check in first.checks if all(check in c.checks for c in suite.cases)]
    checks = [check for check in shared if check.kind not in _CHECKS_WITH_NO_FIELD]
    # Only a row has a place for its own answer, or for such a check.
    is_one_case = len(suite.cases) == 1 and first.answer is None and checks == shared
    answers = {name: {"kind": "python", "text": code} for name, code in first.tools.code.items()}
    if is_one_case:
        answers |= {name: {"kind": "fixed", "text": t} for name, t in first.tools.results.items()}

    sampling = suite.variants[0].sampling
    variants = [v for v in suite.variants if v != Variant(v.name, sampling=v.sampling)]
    notes = [str(warning) for warning in suite.warnings]
    if any(variant.sampling != sampling for variant in suite.variants):
        notes.append("Every variant gets the first one's sampling: the page has one for all.")
    if any(variant.server for variant in variants):
        notes.append("Variants lose their servers' addresses, so type those again.")

    if any(variant.direct or variant.api_key_env for variant in variants):
        notes.append('The page has no "direct" and no "api_key_env", so those are left out.')

    lines = []
    for written in suite.to_dict()["rows"]:
        own_checks = [text for text in written["checks"] if text not in map(str, checks)]
        lines.append(json.dumps({**written, "checks": own_checks}) + "\n")
    return {
        "draft": {
            "messages": [to_card(message) for message in first.conversation.messages],
            "options": cast(Switches, {**options, **suite.options}),
            "sampling": {name: str(value) for name, value in sampling.to_dict().items()},
            "notes": shorten_list(notes),
        },
        "workbench": {
            "answers": answers,
            "checks": [{"kind": check.kind, "value": check.value} for check in checks],
            "variants": [_variant_fields(vars(variant)) for variant in variants],
            "runs": str(suite.runs),
            "max_steps": str(suite.max_steps),
            "seconds": f"{first.tools.seconds:g}",
        },
        "rows": None if is_one_case else "".join(lines),
    }


def _variant_fields(variant: Json) -> Json:
    """No file says where to send a prompt, so it has no server."""
    return {
        "name": variant["name"],
        "effort": variant["reasoning_effort"] or "",
        "instructions": variant["instructions"] or "",
        "model": variant["model"] or "",
        "server": "",
    }
