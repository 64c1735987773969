"""A model on this disk."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Checkpoint:
    """`config` and `generation` are its two JSON files of settings."""

    name: str
    folder: Path
    weights: Sequence[Path]
    config: dict[str, Any]
    generation: dict[str, Any]
    # A LoRA adapter, in the format of the engine.
    adapter: Path | None = None
