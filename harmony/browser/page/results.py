"""An evaluation's results and totals, as the page gets them."""

from __future__ import annotations

from typing import Literal, TypedDict


class ResultLine(TypedDict):
    """A line of `harmony eval`'s output, as far as the page reads it. The rest goes along."""

    key: str
    passed: bool
    row: int
    label: str
    variant: str
    run: int
    checks: dict[str, str | None]
    finish_reason: str
    repairs: list[str]
    tokens: int
    seconds: float
    error: str | None


class RateFigures(TypedDict):
    passed: int
    runs: int
    rate: float
    interval: tuple[float, float]


class ChangedRow(TypedDict):
    """`run` is a repeat in which the variant and the first one differ."""

    row: int
    label: str
    run: int


class VariantTotals(RateFigures):
    against_first: Literal["better", "worse", "unclear"] | None
    gained: list[ChangedRow]
    lost: list[ChangedRow]
    checks: dict[str, RateFigures]
    errors: int
    mean_tokens: float
    mean_seconds: float
    repairs: dict[str, int]
