"""Matches the regular expressions of a schema.

A pattern comes from a client and the text from a model, and together they can take for ever. So
natively the `regex` package matches them: it has a time limit, and knows `\\p{L}`. Pyodide has
only `re`, which has neither; the playground gives it a time limit through `search_with_re`.
"""

import importlib
import importlib.util
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from harmony.limits import MAX_PATTERN_LENGTH, MAX_PATTERN_SECONDS

# An escape, a character class, or any other single character.
PATTERN_PIECE = re.compile(r"\[(?:\\.|[^\]\\])*\]|\\.|.", re.DOTALL)
_REPEAT_COUNT = re.compile(r"\{(\d+)")
# `regex` compiles `x{n}` by writing `x` out n times, and nested counts multiply.
_MAX_WRITTEN_OUT = 100_000


class PatternError(Exception):
    """A pattern could not be read, or not be matched in time. The text says which."""


def _search_without_limit(compiled: re.Pattern[str], text: str, seconds: float) -> bool:
    return compiled.search(text) is not None


# A host that can interrupt `re` puts a function here that raises `TimeoutError`.
search_with_re: Callable[[re.Pattern[str], str, float], bool] = _search_without_limit


def matches(pattern: str, text: str, seconds: float = MAX_PATTERN_SECONDS) -> bool:
    """Whether the pattern is found anywhere in the text, as JSON Schema asks."""
    compiled = compile_pattern(pattern)
    try:
        if isinstance(compiled, re.Pattern):
            return search_with_re(compiled, text, max(seconds, 0))
        # `concurrent` lets other threads run meanwhile.
        return compiled.search(text, timeout=max(seconds, 0), concurrent=True) is not None
    except TimeoutError:
        raise PatternError(f"the pattern {pattern!r:.80} takes too long to match") from None


@lru_cache(maxsize=256)
def compile_pattern(pattern: str) -> Any:
    """The compiled pattern, or a `PatternError`."""
    if len(pattern) > MAX_PATTERN_LENGTH:
        raise PatternError(f"a pattern is over the limit of {MAX_PATTERN_LENGTH:,} characters")
    if _written_out_length(pattern) > _MAX_WRITTEN_OUT:
        raise PatternError(f"the pattern {pattern!r:.80} repeats too many times")
    # Python's `$` also matches before a last line break. JSON Schema's does not.
    pieces = [r"\Z" if piece == "$" else piece for piece in PATTERN_PIECE.findall(pattern)]
    engine = importlib.import_module("regex") if importlib.util.find_spec("regex") else re
    try:
        return engine.compile("".join(pieces))
    except (engine.error, RecursionError, OverflowError, ValueError):
        raise PatternError(f"the pattern {pattern!r:.80} cannot be read") from None


def _written_out_length(pattern: str) -> int:
    """About how many pieces the pattern has once each `{n}` is written out."""
    open_groups = [0]
    last_length = 0
    for piece in PATTERN_PIECE.finditer(pattern):
        count = _REPEAT_COUNT.match(pattern, piece.start())
        if piece[0] == "(":
            open_groups.append(0)
            continue
        if count:
            last_length *= max(int(count[1][:9]) - 1, 0)
        elif piece[0] == ")" and len(open_groups) > 1:
            last_length = open_groups.pop()
        else:
            last_length = 1
        open_groups[-1] += last_length
    return sum(open_groups)
