"""Runs a model with its tools, checks each reply, and says how often it passed."""

from harmony.evaluation.agent import Episode, run_to_end
from harmony.evaluation.checks import Check
from harmony.evaluation.differences import mark_differences
from harmony.evaluation.rates import PassRate, Report
from harmony.evaluation.runs import Result, evaluate
from harmony.evaluation.suite import Case, Suite, Variant, read_suite
from harmony.evaluation.tools import Tools

__all__ = [
    "Case",
    "Check",
    "Episode",
    "PassRate",
    "Report",
    "Result",
    "Suite",
    "Tools",
    "Variant",
    "evaluate",
    "mark_differences",
    "read_suite",
    "run_to_end",
]
