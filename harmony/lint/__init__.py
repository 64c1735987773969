"""Finds what is wrong with a conversation, and where a prompt made elsewhere departs from ours."""

from harmony.lint.checks import Finding, lint
from harmony.lint.compare import Difference, PromptDifference, compare_prompt, prompt_differences
from harmony.lint.dialects import encoding_of

__all__ = [
    "Difference",
    "Finding",
    "PromptDifference",
    "compare_prompt",
    "encoding_of",
    "lint",
    "prompt_differences",
]
