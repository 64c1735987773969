"""Says beforehand when a model cannot fit the disk or the memory."""

from __future__ import annotations

import logging
import os
import shutil
from contextlib import suppress
from pathlib import Path

import psutil

from harmony.worker import extras
from harmony.worker.errors import ModelError

log = logging.getLogger(__name__)

MEMORY_VARIABLE = "HARMONY_MEMORY_GB"
DEFAULT_SLOTS = 8
_TURN_TOKENS = 16_384
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_limit() -> int:
    """The bytes that this process may use: the machine's, its container's, or as the user says."""
    if stated := os.environ.get(MEMORY_VARIABLE):
        try:
            return int(float(stated) * 1e9)
        except (ValueError, OverflowError):
            raise ModelError(f"{MEMORY_VARIABLE} must be a number, not {stated!r}.") from None
    limits = [int(psutil.virtual_memory().total)]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # "max" means no limit.
            limits.append(int(Path(path).read_text()))
    return min(limits)


def metal_limit() -> int:
    """The bytes that Metal lets a model take, which on a Mac is only part of the memory."""
    if not extras.APPLE_SILICON or os.environ.get(MEMORY_VARIABLE):
        return memory_limit()
    if not extras.installed("mlx"):
        return memory_limit() * 2 // 3  # What macOS allows on the smaller machines.
    import mlx.core as mx

    return int(mx.device_info()["max_recommended_working_set_size"])


def cache_budget() -> int:
    """The bytes for the KV caches of idle conversations: a quarter of what the model has left."""
    return max(metal_limit() - int(psutil.Process().memory_info().rss), 0) // 4


def slots_for(bytes_per_token: int, context_length: int) -> int:
    """How many turns of an agent's length fit in half of the memory that the model has left."""
    turn = bytes_per_token * min(context_length, _TURN_TOKENS)
    return max(1, min(DEFAULT_SLOTS, 2 * cache_budget() // max(1, turn)))


def check_memory(
    model: str, needed: int, advice: str = "Choose a smaller model", limit: int | None = None
) -> None:
    holder = "this machine has" if limit in (None, memory_limit()) else "Metal may use"
    if needed > (limit := limit or memory_limit()):
        raise ModelError(
            f"{model} needs about {size(needed)} of memory, and {holder} {size(limit)}. "
            f"{advice}, or set {MEMORY_VARIABLE} to try all the same."
        )
    if needed > (free := psutil.virtual_memory().available):
        log.warning("%s needs about %s of memory, and %s is free.", model, size(needed), size(free))


def check_disk(model: str, needed: int, folder: Path) -> None:
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if needed > (free := shutil.disk_usage(existing).free):
        raise ModelError(
            f"Downloading {model} needs {size(needed)}, and the disk of {folder} has {size(free)} "
            "free. Make room, or set HF_HOME to a folder on a larger disk."
        )


def size(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"
