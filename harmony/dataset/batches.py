"""The unit of work: a batch of rows in, their examples and rejects out. And the totals of a run."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from harmony.defaults import for_model
from harmony.encoding import HarmonyEncoding
from harmony.errors import HarmonyError, InputError, InputWarning
from harmony.files import FileError, Reading, Row, RowEncoder
from harmony.files.layouts import Layouts, Slot, check_plain, find_slots, tokens_for
from harmony.files.summary import spread_of
from harmony.files.training import IGNORED_LABEL, Example, kind_of, length_of, taught_in
from harmony.wire.requests.node import kind_of_warning

_BATCH_CHARACTERS = 256 * 1024
_ROWS_SAMPLED = 25
_KINDS_OF_WARNING_KEPT = 50


class Reject(NamedTuple):
    row: Row
    reason: str
    is_too_long: bool = False


@dataclass
class Encoded:
    """What one batch came to. Its examples are in `part`, `examples` or `json_lines`."""

    # A file that a worker on the cluster wrote, and the size of what it read for that.
    part: str | None = None
    input_bytes: int = 0
    examples: list[Example] = field(default_factory=list)
    json_lines: list[str] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    taught_tokens: int = 0
    rejects: list[Reject] = field(default_factory=list)
    shapes: Counter[str] = field(default_factory=Counter)
    # The rows' own columns. They are noted only if some are to be kept.
    columns: set[str] = field(default_factory=set)
    # By kind of warning: how many rows gave it, and the first, with its place.
    warning_counts: Counter[str] = field(default_factory=Counter)
    first_warnings: dict[str, str] = field(default_factory=dict)


class _EncodedRow(NamedTuple):
    examples: list[Example]
    shape: str
    warnings: list[InputWarning]
    columns: Iterable[str]


class _Plan(NamedTuple):
    """What a layout's row of stand-ins came to, and where its texts go in each example."""

    stand_ins: _EncodedRow
    slots: list[list[Slot]]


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
                done = self._encode(row)
            except HarmonyError as error:
                reason = error.problem if isinstance(error, FileError) else str(error)
                encoded.rejects.append(Reject(row, reason))
                continue
            encoded.shapes[done.shape] += 1
            encoded.columns.update(done.columns)
            for warning in done.warnings:
                kind = kind_of_warning(warning)
                encoded.warning_counts[kind] += 1
                encoded.first_warnings.setdefault(kind, str(row.placed(warning)))
            self._add(encoded, row, done.examples)
        return encoded

    def usual_kind(self, rows: list[Row]) -> str | None:
        """The kind that most of the first rows have."""
        kinds: Counter[str] = Counter()
        for row in rows:
            try:
                kinds[kind_of(self._encode(row).examples[0])] += 1
            except HarmonyError:
                continue
            if kinds.total() == _ROWS_SAMPLED:
                break
        # A row that lacks its answer looks like a prompt, so a tie goes to any other kind.
        return max(kinds, key=lambda kind: (kinds[kind], kind != "prompt"), default=None)

    @cached_property
    def _layouts(self) -> Layouts[_Plan]:
        return Layouts(self._make_plan)

    def _encode(self, row: Row) -> _EncodedRow:
        # Kept columns and the text are each row's own, and no plan has a place for them.
        found = None if self.encoder.keep or self.encoder.text else self._layouts.find(row)
        if found is None:
            return self._encode_reading(row, self._read(row))
        plan, texts = found
        examples = [
            _filled(self.encoder.encoding, example, slots, texts)
            for example, slots in zip(plan.stand_ins.examples, plan.slots, strict=True)
        ]
        return _EncodedRow(examples, plan.stand_ins.shape, plan.stand_ins.warnings, ())

    def _make_plan(self, stand_ins: Row) -> _Plan:
        reading = self._read(stand_ins)
        check_plain(reading)
        encoded = self._encode_reading(stand_ins, reading)
        encoding = self.encoder.encoding
        return _Plan(
            encoded, [find_slots(encoding, each["input_ids"]) for each in encoded.examples]
        )

    def _read(self, row: Row) -> Reading:
        encoding = for_model(self.encoder.encoding)
        return row.read(
            self.encoder.shape,
            dialect=encoding.dialect,
            schemas=encoding.schemas,
            keep_reasoning=True,
        )

    def _encode_reading(self, row: Row, reading: Reading) -> _EncodedRow:
        encoder = self.encoder
        value = row.value() if encoder.keep else None
        try:
            examples, warnings = encoder.encode_reading(reading, value)
        except InputError as error:
            if not reading.losses:
                raise
            # A misspelt field is often the cause.
            raise InputError(f"{error} {reading.losses[0]}") from None
        kind = kind_of(examples[0])
        if self.kind and kind != self.kind:
            raise InputError(f"it is a {kind} row among {self.kind} rows.")
        columns = value if isinstance(value, Mapping) else ()
        return _EncodedRow(examples, reading.shape, warnings, columns)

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


def _filled(
    encoding: HarmonyEncoding, example: Example, slots: list[Slot], texts: list[str]
) -> Example:
    """An example of stand-ins, with a row's own texts in their place."""
    old_tokens = example["input_ids"]
    old_labels = example["labels"]
    tokens: list[int] = []
    labels: list[int] = []
    position = 0
    for slot in slots:
        body = tokens_for(encoding, slot, texts)
        tokens += old_tokens[position : slot.start]
        tokens += body
        labels += old_labels[position : slot.start]
        labels += [IGNORED_LABEL] * len(body) if old_labels[slot.start] == IGNORED_LABEL else body
        position = slot.end
    tokens += old_tokens[position:]
    labels += old_labels[position:]
    return {"input_ids": tokens, "labels": labels}


def batched(rows: Iterable[Row]) -> Iterator[list[Row]]:
    batch: list[Row] = []
    size = 0
    for row in rows:
        batch.append(row)
        size += len(row.text)
        if size >= _BATCH_CHARACTERS:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch


@dataclass
class Statistics:
    """The totals of a run, in memory that does not grow with the number of rows."""

    lengths: Counter[int] = field(default_factory=Counter)
    taught_tokens: int = 0
    input_bytes: int = 0  # That workers on the cluster have read.
    bad_rows: int = 0
    long_rows: int = 0
    shapes: Counter[str] = field(default_factory=Counter)
    columns: set[str] = field(default_factory=set)
    warning_counts: Counter[str] = field(default_factory=Counter)
    first_warnings: dict[str, str] = field(default_factory=dict)

    @property
    def written(self) -> int:
        return self.lengths.total()

    def add(self, encoded: Encoded) -> None:
        self.lengths.update(encoded.lengths)
        self.taught_tokens += encoded.taught_tokens
        self.input_bytes += encoded.input_bytes
        self.shapes += encoded.shapes
        self.columns |= encoded.columns
        for kind, count in encoded.warning_counts.items():
            if kind in self.first_warnings or len(self.first_warnings) < _KINDS_OF_WARNING_KEPT:
                self.first_warnings.setdefault(kind, encoded.first_warnings[kind])
                self.warning_counts[kind] += count
        too_long = sum(reject.is_too_long for reject in encoded.rejects)
        self.long_rows += too_long
        self.bad_rows += len(encoded.rejects) - too_long

    def to_dict(self) -> dict[str, Any]:
        tokens = sum(length * count for length, count in self.lengths.items())
        return {
            "rows": self.written,
            "bad_rows": self.bad_rows,
            "long_rows": self.long_rows,
            "tokens": tokens,
            "taught_tokens": self.taught_tokens,
            "length": spread_of(self.lengths),
        }
