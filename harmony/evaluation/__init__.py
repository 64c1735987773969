"""Runs a model over rows, checks each reply, and says how often it passed."""

from harmony.evaluation.checks import Check
from harmony.evaluation.rates import PassRate, Report
from harmony.evaluation.runs import Result, evaluate
from harmony.evaluation.suite import Case, Suite, Variant, read_suite

__all__ = [
    "Case",
    "Check",
    "PassRate",
    "Report",
    "Result",
    "Suite",
    "Variant",
    "evaluate",
    "read_suite",
]
