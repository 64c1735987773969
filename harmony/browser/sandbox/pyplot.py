"""The commonest calls of `matplotlib.pyplot`, drawn by leather, for a site with no matplotlib.

Styling is ignored. Whatever would change the meaning of a plot is an error instead.
"""

from __future__ import annotations

import io
import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

# Calls that change only how a plot looks.
_STYLING = {"grid", "tight_layout", "tick_params"}
# Arguments that change what a plot means.
_MEANINGS = {"bottom", "density", "weights", "log", "cumulative", "range", "data", "yerr", "xerr"}
_WIDTH = 560
_HEIGHT = 380


def _lacks(what: str) -> str:
    return (
        f"matplotlib is not installed, and its stand-in has no {what}. It has plot, scatter, bar, "
        "barh, hist, title, xlabel, ylabel, figure and subplots."
    )


@dataclass
class _Series:
    # leather's name for it: "line", "dots", "columns" or "bars".
    shape: str
    points: list[tuple[Any, Any]]
    label: str | None


class Axes:
    """One chart, which is also its own figure."""

    def __init__(self) -> None:
        self.series: list[_Series] = []
        # Whether the code has asked to see it, so that closing it must not take it away.
        self.is_wanted = False
        self._labels: dict[str, str] = {}

    def __repr__(self) -> str:
        return "<Figure with 1 Axes>"

    def __getattr__(self, name: str) -> Callable[..., None]:
        """Where pyplot has `title`, an Axes has `set_title`. This class stands in for both."""
        plain_name = name.removeprefix("set_")
        if plain_name in ("title", "xlabel", "ylabel"):
            return lambda text, **_: self._labels.update({plain_name: str(text)})
        if plain_name in ("xticks", "yticks"):
            return partial(self._set_ticks, plain_name[0])
        if plain_name in _STYLING:
            return lambda *_, **__: None
        raise AttributeError(_lacks(name))

    def plot(self, *arguments: Any, **options: Any) -> None:
        # A string among the arguments is a style, such as "r--".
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
        values = [float(value) for value in x]
        if isinstance(bins, int):
            low = min(values)
            width = (max(values) - low) / bins or 1
            # The last edge is open, so that rounding cannot leave out the largest value.
            edges = [low + width * index for index in range(bins)] + [math.inf]
        else:
            edges = [float(edge) for edge in bins]

        bin_count = len(edges) - 1
        counts: Counter[int] = Counter()
        for value in values:
            if edges[0] <= value <= edges[-1]:
                counts[bisect_right(edges, value, hi=bin_count) - 1] += 1
        names = [f"{edge:.4g}" for edge in edges[:-1]]
        self.bar(names, [counts[index] for index in range(bin_count)], **options)

    def legend(self, *arguments: Any, labels: Any = None, **_: Any) -> None:
        """Labels that are given name the series in order. leather draws the legend by itself."""
        if len(arguments) > 1:
            raise TypeError(_lacks("legend with handles"))
        given = arguments[0] if arguments else labels
        if given is not None:
            for series, label in zip(self.series, given, strict=False):
                series.label = str(label)

    def show(self, *_: Any, **__: Any) -> None:
        self.is_wanted = True

    savefig = show

    def _set_ticks(self, axis: str, ticks: Any = None, labels: Any = None, **_: Any) -> None:
        """Labels can name the bars that stand at `ticks`. Without labels, ticks are styling."""
        if labels is None:
            return
        names = {str(tick): str(label) for tick, label in zip(ticks, labels, strict=True)}
        for series in self.series:
            shape, column = ("columns", 0) if axis == "x" else ("bars", 1)
            if series.shape != shape or any(point[column] not in names for point in series.points):
                raise TypeError(_lacks("tick labels, other than one for each bar"))
            if axis == "x":
                series.points = [(names[x], y) for x, y in series.points]
            else:
                series.points = [(x, names[y]) for x, y in series.points]

    def _add(self, shape: str, x: Any, y: Any, options: dict[str, Any]) -> None:
        unknown = _MEANINGS.intersection(options)
        if unknown:
            raise TypeError(_lacks(f"argument {min(unknown)}"))
        points = list(zip(map(_plain_value, x), map(_plain_value, y), strict=True))
        self.series.append(_Series(shape, points, options.get("label")))

    def _repr_svg_(self) -> str:
        import leather  # The sandbox loads it only for code that names matplotlib.

        chart = leather.Chart(self._labels.get("title"))
        chart.add_x_axis(name=self._labels.get("xlabel"))
        chart.add_y_axis(name=self._labels.get("ylabel"))
        for series in self.series:
            add_series = getattr(chart, f"add_{series.shape}")
            add_series(series.points, name=series.label)
        svg = io.StringIO()
        chart.to_svg(svg, _WIDTH, _HEIGHT)
        return svg.getvalue()


def _plain_value(value: Any) -> str | float | None:
    """A value as leather takes it: none of numpy's types, and None for a gap."""
    if isinstance(value, str):
        return str(value)
    if value is None or not math.isfinite(value):
        return None
    return float(value)


# The last one is current.
_open_charts: list[Axes] = []
# Those that were shown or saved and then closed. The kernel has yet to take their pictures.
_closed_charts: list[Axes] = []


def take_charts() -> list[Axes]:
    """All the charts that the code has drawn and not thrown away. They are then forgotten."""
    charts = [chart for chart in _closed_charts + _open_charts if chart.series]
    _closed_charts.clear()
    _open_charts.clear()
    return charts


def figure(number: int | None = None, **_: Any) -> Axes:
    if number is not None and number < len(_open_charts):
        return _open_charts[number]
    _open_charts.append(Axes())
    return _open_charts[-1]


def subplot(*_: Any, **__: Any) -> Axes:
    return figure()


def subplots(nrows: int = 1, ncols: int = 1, **_: Any) -> tuple[Axes, Any]:
    """A figure and its axes: one, a list or a grid. Each is drawn as a chart of its own."""
    grid = [[figure() for _ in range(ncols)] for _ in range(nrows)]
    charts = [chart for row in grid for chart in row]
    if len(charts) == 1:
        return charts[0], charts[0]
    if nrows == 1 or ncols == 1:
        return charts[0], charts
    return charts[0], grid


def gca() -> Axes:
    return _open_charts[-1] if _open_charts else figure()


def close(which: object = None) -> None:
    if which == "all":
        closing = list(_open_charts)
    elif which in _open_charts:
        closing = [chart for chart in _open_charts if chart is which]
    else:
        closing = _open_charts[-1:]
    for chart in closing:
        _open_charts.remove(chart)
        if chart.is_wanted:
            _closed_charts.append(chart)


def __getattr__(name: str) -> Any:
    """Any other function of pyplot is that method of the current chart."""
    getattr(Axes(), name)  # What is lacking fails here, and starts no chart.
    return lambda *arguments, **options: getattr(gca(), name)(*arguments, **options)
