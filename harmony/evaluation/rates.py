"""Pass rates with their intervals, so that 7 of 10 against 8 of 10 does not look like progress."""

from collections import Counter
from dataclasses import dataclass, field
from math import hypot, sqrt
from typing import Any

from harmony.evaluation.runs import Result

_Z = 1.959964  # For 95%.


@dataclass
class PassRate:
    passed: int = 0
    runs: int = 0
    rows: set[int] = field(default_factory=set, repr=False)

    def add(self, row: int, has_passed: bool) -> None:
        self.passed += has_passed
        self.runs += 1
        self.rows.add(row)

    @property
    def rate(self) -> float:
        return self.passed / self.runs if self.runs else 0.0

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's. Runs of one row tend to agree, so where there are several rows, only they
        count as trials."""
        trials = len(self.rows) if len(self.rows) > 1 else self.runs
        if not trials:
            return 0.0, 1.0
        rate, pull = self.rate, _Z**2 / trials
        middle = (rate + pull / 2) / (1 + pull)
        margin = sqrt(pull * rate * (1 - rate) + pull**2 / 4) / (1 + pull)
        return max(0.0, middle - margin), min(1.0, middle + margin)

    def against(self, other: "PassRate") -> str:
        """One of "better", "worse" and "unclear", by Newcombe's interval for the difference."""
        (low, high), (other_low, other_high) = self.interval, other.interval
        difference = self.rate - other.rate
        if difference > hypot(self.rate - low, other_high - other.rate):
            return "better"
        return (
            "worse" if -difference > hypot(high - self.rate, other.rate - other_low) else "unclear"
        )

    def to_dict(self) -> dict[str, Any]:
        interval = [round(end, 4) for end in self.interval]
        return {"passed": self.passed, "runs": self.runs, "rate": self.rate, "interval": interval}


@dataclass
class _Tally:
    overall: PassRate = field(default_factory=PassRate)
    by_check: dict[str, PassRate] = field(default_factory=dict)
    repairs: Counter[str] = field(default_factory=Counter)
    finish_reasons: Counter[str] = field(default_factory=Counter)
    tokens: int = 0
    seconds: float = 0


class Report:
    """Totals for each variant. Each is compared with the first of `variants`."""

    def __init__(self, variants: list[str]) -> None:
        self._tallies = {name: _Tally() for name in variants}

    def add(self, result: Result) -> None:
        tally = self._tallies[result.variant]
        tally.overall.add(result.row, result.passed)
        for check, fault in result.checks.items():
            tally.by_check.setdefault(check, PassRate()).add(result.row, fault is None)
        tally.repairs.update(result.repairs)
        tally.finish_reasons[result.finish_reason] += 1
        tally.tokens += result.tokens
        tally.seconds += result.seconds

    def to_dict(self) -> dict[str, Any]:
        first = next(iter(self._tallies.values()))
        return {
            name: {
                **tally.overall.to_dict(),
                "against_first": None if tally is first else tally.overall.against(first.overall),
                "checks": {check: rate.to_dict() for check, rate in tally.by_check.items()},
                "mean_tokens": round(tally.tokens / max(1, tally.overall.runs), 1),
                "mean_seconds": round(tally.seconds / max(1, tally.overall.runs), 3),
                "repairs": dict(tally.repairs.most_common()),
                "finish_reasons": dict(tally.finish_reasons.most_common()),
            }
            for name, tally in self._tallies.items()
        }
