"""Pass rates with their intervals, and variants compared in pairs, so that luck is no progress."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import erfc, gcd, sqrt
from typing import Any

from harmony.evaluation.results import Result

_Z = 1.959964  # For 95%.
_SIGNIFICANCE = 0.05
# With more changed rows than this, the normal approximation is close, and much quicker.
_MOST_FOR_AN_EXACT_TEST = 100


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
        rate = self.rate
        pull = _Z**2 / trials
        middle = (rate + pull / 2) / (1 + pull)
        margin = sqrt(pull * rate * (1 - rate) + pull**2 / 4) / (1 + pull)
        return max(0.0, middle - margin), min(1.0, middle + margin)

    def to_dict(self) -> dict[str, Any]:
        interval = [round(end, 4) for end in self.interval]
        return {"passed": self.passed, "runs": self.runs, "rate": self.rate, "interval": interval}


def paired_p_value(differences: Sequence[int]) -> float:
    """The chance of a sum this far from zero, were each difference as likely to go either way.

    This is a permutation test. Where each is 1 or -1, it is McNemar's exact test.
    """
    sizes = [abs(difference) for difference in differences if difference]
    observed = abs(sum(differences))
    if not observed:
        return 1.0
    if len(sizes) > _MOST_FOR_AN_EXACT_TEST:
        spread = sqrt(sum(size**2 for size in sizes))
        return min(1.0, erfc((observed - gcd(*sizes)) / spread / sqrt(2)))
    ways = Counter({0: 1})
    for size in sizes:
        following: Counter[int] = Counter()
        for total, count in ways.items():
            following[total + size] += count
            following[total - size] += count
        ways = following
    as_far = sum(count for total, count in ways.items() if abs(total) >= observed)
    return float(as_far / 2 ** len(sizes))


class _Pairs:
    """The runs of a variant, each beside the first variant's run of the same row and number."""

    def __init__(self) -> None:
        self._rows: set[int] = set()
        # For each row, the runs in which the two differ: 1 if only this variant passed, or else -1.
        self._changes: dict[int, dict[int, int]] = {}
        self._labels: dict[int, str] = {}

    def add(self, result: Result, change: int) -> None:
        self._rows.add(result.row)
        if change:
            self._changes.setdefault(result.row, {})[result.run] = change
            self._labels[result.row] = result.label

    def to_dict(self) -> dict[str, Any]:
        """Runs of one row tend to agree, so where there are several rows, each is one trial."""
        if len(self._rows) > 1:
            differences = [sum(runs.values()) for runs in self._changes.values()]
        else:
            differences = [change for runs in self._changes.values() for change in runs.values()]
        p_value = paired_p_value(differences)
        verdict = "unclear"
        if p_value < _SIGNIFICANCE:
            verdict = "better" if sum(differences) > 0 else "worse"
        return {
            "against_first": verdict,
            "p_value": float(f"{p_value:.3g}"),
            "gained": self._rows_that_went(1),
            "lost": self._rows_that_went(-1),
        }

    def _rows_that_went(self, way: int) -> list[dict[str, Any]]:
        """Each with a run that shows it."""
        rows = []
        for row, runs in sorted(self._changes.items()):
            if way * sum(runs.values()) > 0:
                run = min(number for number, change in runs.items() if change == way)
                rows.append({"row": row, "label": self._labels[row], "run": run})
        return rows


@dataclass
class _Tally:
    overall: PassRate = field(default_factory=PassRate)
    by_check: dict[str, PassRate] = field(default_factory=dict)
    # Whether each run passed, by its row and number.
    passes: dict[tuple[int, int], bool] = field(default_factory=dict)
    pairs: _Pairs = field(default_factory=_Pairs)
    errors: int = 0
    repairs: Counter[str] = field(default_factory=Counter)
    finish_reasons: Counter[str] = field(default_factory=Counter)
    tokens: int = 0
    seconds: float = 0


class Report:
    """Totals for each variant. Each is compared with the first of `variants`.

    A run that was an error is in no rate, and its counterpart in no comparison.
    """

    def __init__(self, variants: list[str]) -> None:
        self._tallies = {name: _Tally() for name in variants}

    def add(self, result: Result) -> None:
        tally = self._tallies[result.variant]
        if result.is_error:
            tally.errors += 1
            return
        tally.overall.add(result.row, result.passed)
        for check, fault in result.checks.items():
            has_passed = result.is_whole and fault is None
            tally.by_check.setdefault(check, PassRate()).add(result.row, has_passed)
        tally.repairs.update(result.repairs)
        tally.finish_reasons[result.finish_reason] += 1
        tally.tokens += result.tokens
        tally.seconds += result.seconds
        self._pair(result, tally)

    def to_dict(self) -> dict[str, Any]:
        first = next(iter(self._tallies.values()))
        not_compared: dict[str, Any] = {
            "against_first": None,
            "p_value": None,
            "gained": [],
            "lost": [],
        }
        return {
            name: {
                **tally.overall.to_dict(),
                "errors": tally.errors,
                **(not_compared if tally is first else tally.pairs.to_dict()),
                "checks": {check: rate.to_dict() for check, rate in tally.by_check.items()},
                "mean_tokens": round(tally.tokens / max(1, tally.overall.runs), 1),
                "mean_seconds": round(tally.seconds / max(1, tally.overall.runs), 3),
                "repairs": dict(tally.repairs.most_common()),
                "finish_reasons": dict(tally.finish_reasons.most_common()),
            }
            for name, tally in self._tallies.items()
        }

    def _pair(self, result: Result, tally: _Tally) -> None:
        place = (result.row, result.run)
        tally.passes[place] = result.passed
        first, *others = self._tallies.values()
        for other in others if tally is first else [tally]:
            if place in first.passes and place in other.passes:
                other.pairs.add(result, other.passes[place] - first.passes[place])
