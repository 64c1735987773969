"""What `harmony eval` tells a person at its end."""

from collections.abc import Iterator
from typing import Any

_CHECKS_SHOWN = 10
_ROWS_SHOWN = 10
_VERDICTS = {
    "better": "better than",
    "worse": "worse than",
    "unclear": "no clear difference from",
}


def report_lines(totals: dict[str, Any]) -> Iterator[str]:
    """`totals` are a `Report`'s."""
    first = next(iter(totals))
    for name, variant in totals.items():
        verdict = variant["against_first"]
        yield f"{name}: {_rate(variant)}" + (f"; {_VERDICTS[verdict]} {first}" if verdict else "")
        worst_first = sorted(variant["checks"].items(), key=lambda item: item[1]["rate"])
        for check, rate in worst_first[:_CHECKS_SHOWN]:
            yield f"  {check}: {_rate(rate)}"
        if variant["errors"]:
            yield f"  errors, which are not counted: {variant['errors']:,}"
        endings = variant["finish_reasons"]
        yield (
            f"  a run takes {variant['mean_tokens']:,} tokens and {variant['mean_seconds']:.1f} s; "
            f"repairs in all: {sum(variant['repairs'].values()):,}; "
            f"runs cut short: {endings.get('length', 0):,}; "
            f"unusable: {endings.get('unusable', 0):,}"
        )
        yield from _changed_rows(f"rows better than in {first}", variant["gained"])
        yield from _changed_rows(f"rows worse than in {first}", variant["lost"])


def _changed_rows(title: str, rows: list[dict[str, Any]]) -> Iterator[str]:
    if not rows:
        return
    yield f"  {title}: {len(rows):,}"
    for row in rows[:_ROWS_SHOWN]:
        yield f"    {row['label']}"
    if len(rows) > _ROWS_SHOWN:
        yield "    and more, which --json lists"


def _rate(rate: dict[str, Any]) -> str:
    if not rate["runs"]:
        return "no run has a verdict"
    low, high = rate["interval"]
    counts = f"{rate['passed']:,} of {rate['runs']:,} passed"
    return f"{counts}, {rate['rate']:.0%} ({low:.0%} to {high:.0%})"
