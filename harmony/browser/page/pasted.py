"""Pasted text as Parse and Compare read it: as it stands, or unwrapped with a note saying so.

To unwrap is to take a model's output out of what holds it: a server's reply, a log line, quotes.
"""

from __future__ import annotations

from typing import NamedTuple

from harmony.errors import InputError
from harmony.files import SHAPES, Output, read_outputs

_MAX_CHOICES = 1000


class Pasted(NamedTuple):
    output: Output
    # What unwrapping does to the text, or would do.
    unwrapping: list[str]
    # The name of each output, where the text holds several, and which of them this is.
    labels: list[str]
    choice: int


def read_pasted(
    text: str, name: str, *, unwrap: bool, choice: int = 0, may_be_a_number: bool = False
) -> Pasted:
    """Read text that errors call `name`. Where it holds several outputs, `choice` picks one.

    A model's answer `may_be_a_number`, and to read that as token ids then counts as unwrapping.
    """
    exact = Output(text, "text") if may_be_a_number else _as_it_stands(text, name, may_fail=unwrap)
    try:
        outputs = read_outputs(text, name)
    except InputError as error:
        if unwrap:
            raise
        return Pasted(exact, [f"It would fail: {error}"], [], 0)

    if choice >= len(outputs):
        choice = 0
    output = outputs[choice]
    if len(outputs) == 1 and output.value in (exact.value, text.strip("\n")):
        return Pasted(exact, [], [], 0)

    notes = _describe_unwrapping(output, len(outputs))
    if not unwrap:
        return Pasted(exact, notes, [], 0)
    labels = [each.label for each in outputs[:_MAX_CHOICES]] if len(outputs) > 1 else []
    return Pasted(output, notes, labels, choice)


def _as_it_stands(text: str, name: str, may_fail: bool) -> Output:
    """The token ids that the text lists, or else the text itself to the last space."""
    try:
        (output,) = read_outputs(text, name, "text")
    except InputError:
        if may_fail:
            raise
        return Output(text, "text")
    # The reader tidies a file's byte order mark and line ends. Here those are differences.
    return Output(text, "text") if isinstance(output.value, str) else output


def _describe_unwrapping(output: Output, output_count: int) -> list[str]:
    if output.error:
        notes = [f"This one cannot be read. {output.error}"]
    else:
        notes = [str(warning) for warning in output.warnings]
        if output.shape != "text" or not notes:
            notes.insert(0, f"It is read as {SHAPES[output.shape]}.")
    if output_count > 1:
        notes.append(f"It holds {output_count:,} outputs, of which this is {output.label}.")
    return notes
