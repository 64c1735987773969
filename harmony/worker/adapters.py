"""A LoRA adapter on this disk. Each trainer's own engine loads it."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from harmony.worker.errors import ModelError
from harmony.worker.sources import Source

# By the name of its weights: PEFT's, which TRL and Unsloth write, and mlx-lm's.
_RUNNERS = {"adapter_model.safetensors": "cpu", "adapters.safetensors": "mlx"}


class Adapter(NamedTuple):
    path: Path
    # "cpu", "mlx" or "gguf".
    runner: str
    # The model that it was trained on, if it says.
    base: str | None = None


def find_adapter(place: str | os.PathLike[str]) -> Adapter:
    path = Path(os.path.abspath(os.path.expanduser(place)))
    if path.suffix == ".gguf" and path.is_file():
        return Adapter(path, "gguf")
    for weights, runner in _RUNNERS.items():
        if (path / weights).is_file():
            config = Source(path.name, path).read_json("adapter_config.json")
            return Adapter(
                path, runner, config.get("base_model_name_or_path") or config.get("model")
            )
    raise ModelError(
        f"{place} is no LoRA adapter. Name a folder with {' or '.join(_RUNNERS)}, or a GGUF file."
    )
