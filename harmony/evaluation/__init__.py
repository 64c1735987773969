"""Runs a model with its tools, checks each reply, and says how often it passed."""

from harmony.evaluation.agent import Episode, run_to_end
from harmony.evaluation.answers import Answer
from harmony.evaluation.checks import Check
from harmony.evaluation.differences import mark_differences
from harmony.evaluation.rates import PassRate, Report
from harmony.evaluation.reading import read_suite
from harmony.evaluation.results import Result, read_results
from harmony.evaluation.runs import evaluate
from harmony.evaluation.suite import Case, Suite, Variant
from harmony.evaluation.tools import Tools

__all__ = [
    "Answer",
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
    "read_results",
    "read_suite",
    "run_to_end",
]
