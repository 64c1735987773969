"""The unit of work: a batch of rows in, their examples and rejects out."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from harmony.errors import HarmonyError, InputError, InputWarning
from harmony.files import FileError, Row, RowEncoder
from harmony.files.training import Example, kind_of, length_of, taught_in
from harmony.openai.node import kind_of_warning

_BATCH_CHARACTERS = 256 * 1024
_ROWS_SAMPLED = 25


class Reject(NamedTuple):
    row: Row
    reason: str
    is_too_long: bool = False


@dataclass
class Encoded:
    examples: list[Example] = field(default_factory=list)
    json_lines: list[str] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    taught_tokens: int = 0
    rejects: list[Reject] = field(default_factory=list)
    shapes: Counter[str] = field(default_factory=Counter)
    # By kind of warning: how many rows gave it, and the first, with its place.
    warning_counts: Counter[str] = field(default_factory=Counter)
    first_warnings: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class BatchEncoder:
    encoder: RowEncoder
    max_length: int | None
    # JSON is written where the rows are encoded, or the one writing process would hold all back.
    as_json: bool
    kind: str | None = None  # No trainer takes a mix of kinds, so rows of another are set aside.

    def __call__(self, rows: list[Row]) -> Encoded:
        encoded = Encoded()
        for row in rows:
            try:
                examples, shape, warnings = self._encode(row)
            except HarmonyError as error:
                reason = error.problem if isinstance(error, FileError) else str(error)
                encoded.rejects.append(Reject(row, reason))
                continue
            encoded.shapes[shape] += 1
            for warning in warnings:
                encoded.warning_counts[kind := kind_of_warning(warning)] += 1
                encoded.first_warnings.setdefault(kind, str(row.placed(warning)))
            self._add(encoded, row, examples)
        return encoded

    def usual_kind(self, rows: list[Row]) -> str | None:
        """The kind that most of the first rows have."""
        kinds: Counter[str] = Counter()
        for row in rows:
            try:
                kinds[kind_of(self._encode(row)[0][0])] += 1
            except HarmonyError:
                continue
            if kinds.total() == _ROWS_SAMPLED:
                break
        # A row that lacks its answer looks like a prompt, so a tie goes to any other kind.
        return max(kinds, key=lambda kind: (kinds[kind], kind != "prompt"), default=None)

    def _encode(self, row: Row) -> tuple[list[Example], str, list[InputWarning]]:
        encoder, encoding = self.encoder, self.encoder.encoding
        reading = row.read(
            encoder.shape, dialect=encoding.dialect, schemas=encoding.schemas, keep_reasoning=True
        )
        try:
            examples, warnings = encoder.encode_reading(reading, encoder.keep and row.value())
        except InputError as error:  # A misspelt field is often the cause.
            raise InputError(" ".join(map(str, (error, *reading.losses[:1])))) from None
        if self.kind and (kind := kind_of(examples[0])) != self.kind:
            raise InputError(f"it is a {kind} row among {self.kind} rows.")
        return examples, reading.shape, warnings

    def _add(self, encoded: Encoded, row: Row, examples: list[Example]) -> None:
        too_long = []
        for turn, example in enumerate(examples, 1):
            length = length_of(example)
            if self.max_length is not None and length > self.max_length:
                which = f"turn {turn}" if self.encoder.per_turn else "the row"
                too_long.append(f"{which} has {length:,} tokens")
                continue
            encoded.lengths.append(length)
            encoded.taught_tokens += taught_in(example)
            if self.as_json:
                encoded.json_lines.append(json.dumps(example, separators=(",", ":")) + "\n")
            else:
                encoded.examples.append(example)
        if too_long:
            excess = f"{', '.join(too_long)}, over the maximum length of {self.max_length}."
            encoded.rejects.append(Reject(row, excess, is_too_long=True))


def batched(rows: Iterable[Row]) -> Iterator[list[Row]]:
    batch: list[Row] = []
    size = 0
    for row in rows:
        batch.append(row)
        size += len(row.text)
        if size >= _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
