"""The figures of all the rows of a log or a dataset together, in bounded memory."""

from collections import Counter
from collections.abc import Iterable
from itertools import accumulate
from typing import Any

from harmony.encoding import HarmonyEncoding
from harmony.files.figures import MODEL_CONTEXT, RowFigures, RowMeasurer
from harmony.files.rows import Row

_PLACES_KEPT = 5
_SHORTEST_BUCKET = 128


class Summary:
    """The figures of all the rows that were added, in memory that does not grow with them."""

    def __init__(self, context_length: int = MODEL_CONTEXT) -> None:
        self.context_length = context_length
        self.rows = 0
        self.rows_with_faults = 0
        self.turns = 0
        self.shapes: Counter[str] = Counter()
        self._lengths: Counter[int] = Counter()
        self._by_channel: Counter[str] = Counter()
        self._by_tool: Counter[str] = Counter()
        self._calls: Counter[str] = Counter()
        self._faults: dict[str, dict[str, Any]] = {}

    def add(self, row: RowFigures) -> None:
        self.rows += 1
        self.turns += row.turns
        if row.findings:
            self.rows_with_faults += 1
        if row.shape:
            self.shapes[row.shape] += 1
        if row.tokens is not None:
            self._lengths[row.tokens] += 1
        self._by_channel.update(row.tokens_by_channel)
        self._by_tool.update(row.tokens_by_tool)
        self._calls.update(row.calls)
        severities = {finding.code: finding.severity for finding in row.findings}
        for code, severity in severities.items():
            fault = self._faults.setdefault(code, {"severity": severity, "rows": 0, "first": []})
            fault["rows"] += 1
            if fault["rows"] <= _PLACES_KEPT:
                fault["first"].append({"file": row.file, "line": row.line})

    def extend(self, later: "Summary") -> None:
        """Add the figures of the rows that follow."""
        self.rows += later.rows
        self.rows_with_faults += later.rows_with_faults
        self.turns += later.turns
        self.shapes.update(later.shapes)
        self._lengths.update(later._lengths)
        self._by_channel.update(later._by_channel)
        self._by_tool.update(later._by_tool)
        self._calls.update(later._calls)
        for code, more in later._faults.items():
            fault = self._faults.setdefault(code, more | {"rows": 0, "first": []})
            fault["rows"] += more["rows"]
            fault["first"] = (fault["first"] + more["first"])[:_PLACES_KEPT]

    def remove(self, row: RowFigures) -> None:
        """Take back a row that was added."""
        self.rows -= 1
        self.turns -= row.turns
        if row.findings:
            self.rows_with_faults -= 1
        if row.shape:
            self.shapes -= Counter([row.shape])
        if row.tokens is not None:
            self._lengths -= Counter([row.tokens])
        self._by_channel -= row.tokens_by_channel
        self._by_tool -= row.tokens_by_tool
        self._calls -= row.calls
        place = {"file": row.file, "line": row.line}
        for code in {finding.code for finding in row.findings}:
            fault = self._faults[code]
            fault["rows"] -= 1
            fault["first"] = [other for other in fault["first"] if other != place]
            if not fault["rows"]:
                del self._faults[code]

    def rows_with(self, code: str) -> int:
        return int(self._faults[code]["rows"]) if code in self._faults else 0

    def to_dict(self) -> dict[str, Any]:
        """The figures as JSON. Each table has its largest entry first."""
        buckets: Counter[int] = Counter()
        for length, count in sorted(self._lengths.items()):
            buckets[self._bucket_of(length)] += count
        return {
            "version": 1,
            "rows": self.rows,
            "rows_with_faults": self.rows_with_faults,
            "turns": self.turns,
            "shapes": dict(self.shapes.most_common()),
            "context_length": self.context_length,
            "length": spread_of(self._lengths),
            "lengths": [{"up_to": bound, "rows": count} for bound, count in buckets.items()],
            "tokens_by_channel": dict(self._by_channel.most_common()),
            "tools": {
                name: {"calls": self._calls[name], "tokens": tokens}
                for name, tokens in self._by_tool.most_common()
            },
            "faults": dict(sorted(self._faults.items(), key=lambda item: -item[1]["rows"])),
        }

    def _bucket_of(self, length: int) -> int:
        """The next power of two, or the context length, so that no bucket straddles that."""
        bound = max(_SHORTEST_BUCKET, 1 << (length - 1).bit_length())
        return min(bound, self.context_length) if length <= self.context_length else bound

    def _repr_html_(self) -> str:
        figures = self.to_dict()
        plots = {
            "Rows by length": {f"up to {b['up_to']:,}": b["rows"] for b in figures["lengths"]},
            "Tokens by channel": figures["tokens_by_channel"],
            "Tokens by tool": dict(self._by_tool.most_common()),
            "Rows by fault": {code: fault["rows"] for code, fault in figures["faults"].items()},
        }
        return (
            f"<p>{self.rows:,} rows, {self.rows_with_faults:,} with faults. "
            f"The context holds {self.context_length:,} tokens.</p>"
            f'<table class="tex2jax_ignore mathjax_ignore">'
            f"{''.join(_bars_html(*plot) for plot in plots.items() if plot[1])}</table>"
        )


def _bars_html(title: str, counts: dict[str, int]) -> str:
    from html import escape  # Its table of entities would slow every start-up.

    largest = max(counts.values())
    rows = (
        f"<tr><td>{escape(name)}</td><td>{count:,}</td><td><div "
        f'style="height:8px;width:{1 + 200 * count // largest}px;background:#6366f1">'
        "</div></td></tr>"
        for name, count in counts.items()
    )
    return f'<tr><th colspan="3" style="text-align:left">{title}</th></tr>{"".join(rows)}'


def summarise(
    encoding: HarmonyEncoding,
    rows: Iterable[Row],
    shape: str = "auto",
    context_length: int = MODEL_CONTEXT,
) -> Summary:
    return summary_of(RowMeasurer(encoding, shape, context_length), rows)


def summary_of(measure: RowMeasurer, rows: Iterable[Row]) -> Summary:
    summary = Summary(measure.context_length)
    for row in rows:
        summary.add(measure(row))
    return summary


def spread_of(counts: Counter[int]) -> dict[str, float]:
    """The least, median, mean, 95th percentile and most of the values that `counts` counts."""
    values = sorted(counts)
    total = counts.total()
    so_far = list(accumulate(counts[value] for value in values))

    def percentile(percent: int) -> int:
        reached = zip(values, so_far, strict=True)
        return next((value for value, count in reached if 100 * count >= percent * total), 0)

    mean = sum(value * count for value, count in counts.items()) / max(1, total)
    return {
        "min": percentile(0),
        "median": percentile(50),
        "mean": round(mean, 1),
        "p95": percentile(95),
        "max": percentile(100),
    }
