"""Pasted text as Parse and Compare read it: as it stands, or unwrapped with a note saying so."""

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


def read_pasted(text: str, name: str, *, unwrap: bool, choice: int = 0) -> Pasted:
    try:
        (exact,) = read_outputs(text, name, "text")
    except InputError:
        if unwrap:
            raise
        exact = Output(text, "text")
    # The readers pass over these in silence, as they should in a file.
    if isinstance(exact.value, str):
        exact = Output(text, "text")
    try:
        outputs = read_outputs(text, name)
    except InputError as error:
        if unwrap:
            raise
        return Pasted(exact, [f"It would fail: {error}"], [], 0)
    choice = choice if choice < len(outputs) else 0
    output = outputs[choice]
    if len(outputs) == 1 and output.value in (exact.value, text.strip("\n")):
        return Pasted(exact, [], [], 0)
    notes = [str(warning) for warning in output.warnings]
    if output.shape != "text" or not notes:
        notes.insert(0, f"It is read as {SHAPES[output.shape]}.")
    if output.error:
        notes = [f"This one cannot be read. {output.error}"]
    if len(outputs) > 1:
        notes.append(f"It holds {len(outputs):,} outputs, of which this is {output.label}.")
    if not unwrap:
        return Pasted(exact, notes, [], 0)
    labels = [each.label for each in outputs[:_MAX_CHOICES]] if len(outputs) > 1 else []
    return Pasted(output, notes, labels, choice)
