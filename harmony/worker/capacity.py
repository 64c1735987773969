"""Fits a model's context and slots to the machine, and says beforehand when it cannot fit."""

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
# What an engine holds beside the weights and the KV cache: its code, vocabulary and buffers.
ENGINE_BYTES = 400_000_000
# Left to the system and its other programs, so that nothing swaps: a sixth, up to this much.
_LEFT_TO_OTHERS = 2_500_000_000
# An agent's first prompt alone has up to 10,000 tokens, so a shorter context would be of no use.
_SHORTEST_CONTEXT = 16_384
_CONTEXT_STEP = 4096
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


def usable_memory() -> int:
    limit = memory_limit()
    return limit - min(limit // 6, _LEFT_TO_OTHERS)


def context_for(room: int, bytes_per_token: int, longest: int) -> int:
    """The longest context, up to the model's own, whose KV cache fits in `room` bytes."""
    fitting = room // max(bytes_per_token, 1)
    if fitting >= longest:
        return longest
    return min(max(fitting - fitting % _CONTEXT_STEP, _SHORTEST_CONTEXT), longest)


def room_beside_loaded_model() -> int:
    """The bytes that a model in this process has left for the KV caches of running turns."""
    return min(metal_limit(), usable_memory()) - int(psutil.Process().memory_info().rss)


def announce(model: str, memory: int, context_length: int | None = None) -> None:
    context = f", with a context of {context_length:,} tokens" if context_length else ""
    log.info("Loading %s. It will take about %s of memory%s.", model, size(memory), context)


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
