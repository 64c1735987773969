"""The commonest calls of `matplotlib.pyplot`, drawn by leather, for a site with no matplotlib.

Styling is ignored. Whatever would change the meaning of a plot is an error instead.
"""

from __future__ import annotations

import io
import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable
from typing import Any

_STYLING = {"grid", "legend", "tight_layout", "show", "savefig", "xticks", "yticks", "tick_params"}
_MEANINGS = {"bottom", "density", "weights", "log", "cumulative", "range", "data", "yerr", "xerr"}


def _lacks(what: str) -> str:
    return (
        f"matplotlib is not installed, and its stand-in has no {what}. It has plot, scatter, bar, "
        "barh, hist, title, xlabel, ylabel, figure and subplots."
    )


class Axes:
    """One chart, which is also its own figure."""

    def __init__(self) -> None:
        self._series: list[tuple[str, list[tuple[Any, Any]], str | None]] = []
        self._labels: dict[str, str] = {}

    def __repr__(self) -> str:
        return "<Figure with 1 Axes>"

    def __getattr__(self, name: str) -> Callable[..., None]:
        if (label := name.removeprefix("set_")) in ("title", "xlabel", "ylabel"):
            return lambda text, **_: self._labels.update({label: str(text)})
        if label in _STYLING:
            return lambda *_, **__: None
        raise AttributeError(_lacks(name))

    def plot(self, *arguments: Any, **options: Any) -> None:
        columns = [column for column in arguments if not isinstance(column, str)]
        if len(columns) == 1:
            columns.insert(0, range(len(columns[0])))
        for x, y in zip(columns[::2], columns[1::2], strict=True):
            self._add("line", x, y, options)

    def scatter(self, x: Any, y: Any, *_: Any, **options: Any) -> None:
        self._add("dots", x, y, options)

    def bar(self, x: Any, height: Any, *_: Any, **options: Any) -> None:
        self._add("columns", map(str, x), height, options)

    def barh(self, y: Any, width: Any, *_: Any, **options: Any) -> None:
        self._add("bars", width, map(str, y), options)

    def hist(self, x: Any, bins: Any = 10, **options: Any) -> None:
        values = list(map(float, x))
        if isinstance(bins, int):
            low, width = min(values), (max(values) - min(values)) / bins or 1
            bins = [low + width * at for at in range(bins)] + [math.inf]
        edges = list(map(float, bins))
        inside = (value for value in values if edges[0] <= value <= edges[-1])
        counts = Counter(bisect_right(edges, value, hi=len(edges) - 1) - 1 for value in inside)
        heights = [counts[at] for at in range(len(edges) - 1)]
        self.bar([f"{edge:.4g}" for edge in edges[:-1]], heights, **options)

    def _add(self, shape: str, x: Any, y: Any, options: dict[str, Any]) -> None:
        if unknown := _MEANINGS.intersection(options):
            raise TypeError(_lacks(f"argument {min(unknown)}"))
        points = list(zip(map(_value, x), map(_value, y), strict=True))
        self._series.append((shape, points, options.get("label")))

    def _repr_svg_(self) -> str:
        import leather

        chart = leather.Chart(self._labels.get("title"))
        chart.add_x_axis(name=self._labels.get("xlabel"))
        chart.add_y_axis(name=self._labels.get("ylabel"))
        for shape, points, label in self._series:
            getattr(chart, f"add_{shape}")(points, name=label)
        chart.to_svg(svg := io.StringIO(), 560, 380)
        return svg.getvalue()


def _value(value: Any) -> str | float | None:
    if isinstance(value, str):
        return str(value)
    return float(value) if value is not None and math.isfinite(value) else None


_charts: list[Axes] = []


def figure(number: int | None = None, **_: Any) -> Axes:
    if number is None or number >= len(_charts):
        _charts.append(Axes())
        return _charts[-1]
    return _charts[number]


def subplot(*_: Any, **__: Any) -> Axes:
    return figure()


def subplots(nrows: int = 1, ncols: int = 1, **_: Any) -> tuple[Axes, Any]:
    rows = [[figure() for _ in range(ncols)] for _ in range(nrows)]
    charts = [chart for row in rows for chart in row]
    return charts[0], charts[0] if len(charts) == 1 else charts if 1 in (nrows, ncols) else rows


def gca() -> Axes:
    return _charts[-1] if _charts else figure()


def get_fignums() -> list[int]:
    return [at for at, chart in enumerate(_charts) if chart._series]


def close(which: object = None) -> None:
    del _charts[0 if which == "all" else -1 :]


def __getattr__(name: str) -> Any:
    getattr(Axes(), name)  # What is lacking fails here, and starts no chart.
    return lambda *arguments, **options: getattr(gca(), name)(*arguments, **options)
