"""Checks a checkpoint's safetensors files, from their headers alone."""

from __future__ import annotations

from pathlib import Path

from safetensors import SafetensorError, safe_open

from harmony.worker.engines.checkpoint import Checkpoint
from harmony.worker.errors import ModelError


def tensor_homes(checkpoint: Checkpoint) -> dict[str, Path]:
    """The file that holds each tensor."""
    homes: dict[str, Path] = {}
    for path in checkpoint.weights:
        try:
            with safe_open(path, "numpy") as tensors:
                names = tensors.keys()
        except SafetensorError as error:
            raise ModelError(f"{path} is damaged or incomplete: {error}") from error
        for name in names:
            if homes.setdefault(name, path) != path:
                raise ModelError(f"{name} is in both {homes[name]} and {path}. Remove one.")
    return homes
