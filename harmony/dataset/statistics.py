"""Counts of a run, in memory that does not grow with the number of rows."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from harmony.dataset.batches import Encoded
from harmony.files.summary import spread_of

_KINDS_OF_WARNING_KEPT = 50


@dataclass
class Statistics:
    lengths: Counter[int] = field(default_factory=Counter)
    taught_tokens: int = 0
    bad_rows: int = 0
    long_rows: int = 0
    shapes: Counter[str] = field(default_factory=Counter)
    warning_counts: Counter[str] = field(default_factory=Counter)
    first_warnings: dict[str, str] = field(default_factory=dict)

    @property
    def written(self) -> int:
        return self.lengths.total()

    def add(self, encoded: Encoded) -> None:
        self.lengths.update(encoded.lengths)
        self.taught_tokens += encoded.taught_tokens
        self.shapes += encoded.shapes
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
