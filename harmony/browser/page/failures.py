"""An error as the page gets it: a sentence for its user, with the code and the place as data."""

from __future__ import annotations

import traceback
from typing import TypedDict

from harmony.errors import HarmonyError, InputError

# By an error's code. The library speaks of its classes; a user of the page sees cards.
_PROBLEMS = {
    "tool-without-name": "A tool's result needs the name of its tool.",
    "misplaced-system-content": "These settings belong in a system message.",
    "misplaced-developer-content": "Instructions and tools belong in a developer message.",
}
# By an error's code, where the library's own remedy takes a flag, a variable or a line of Python.
_REMEDIES = {
    "tool-without-name": "Fill in its name.",
    "misplaced-system-content": "Change the role back, or delete the message.",
    "misplaced-developer-content": "Change the role back, or delete the message.",
    "model_not_found": "Choose one of its models.",
    "stalled": "Restart it.",
}


class _FailureText(TypedDict):
    message: str


class Failure(_FailureText, total=False):
    """`line` and `column` count from 1, in code points. `message_index` counts from 0."""

    code: str | None
    line: int | None
    column: int | None
    message_index: int | None


def describe_error(error: HarmonyError) -> str:
    """An error's text for a user of the page."""
    code = error.code or ""
    if code in _PROBLEMS:
        return f"{_PROBLEMS[code]} {_REMEDIES[code]}"
    text = error.problem
    if error.remedy:
        text += f" {_REMEDIES.get(code, error.remedy)}"
    # The page names a message by itself, counting from 1, and links to its card.
    is_about_a_message = isinstance(error, InputError) and error.message_index is not None
    if error.place and not is_about_a_message:
        return f"{error.place}: {text}"
    return text


def failure_of(error: Exception, *, is_for_programmer: bool) -> Failure:
    """Callers of harmony.js are programmers, and get the library's own words."""
    if isinstance(error, MemoryError):
        return {"message": "The browser ran out of memory. Work on a smaller part."}
    if not isinstance(error, HarmonyError):
        if isinstance(error, ValueError):
            return {"message": str(error)}
        traceback.print_exception(error)
        cause = f"{type(error).__name__}: {error}"
        return {"message": f"The playground has a fault of its own here. Please report: {cause}"}

    message = str(error) if is_for_programmer else describe_error(error)
    failure: Failure = {"message": message, "code": error.code}
    if isinstance(error, InputError):
        failure["line"] = error.line
        failure["column"] = error.column
        failure["message_index"] = error.message_index
    return failure
