"""Fits `llama-server` to this machine. Left to itself, it takes a CPU's memory to be endless."""

from __future__ import annotations

import math
import os
from typing import NamedTuple

from harmony.worker import capacity, extras
from harmony.worker.engines.checkpoint import Checkpoint
from harmony.worker.engines.gguf_header import read_shape

# It reports its progress, and serves others, only between two batches of a prompt. Its default of
# 2,048 tokens can take a CPU ten minutes, and it computes 512 at a time anyway.
BATCH_TOKENS = 512
# Its own default for the caches of earlier conversations.
_LARGEST_PROMPT_CACHE = 8 << 30
# Of a sliding window, for each slot. Its default of 32 can take a gigabyte in all.
_CHECKPOINTS_WHEN_SHORT = 4


class LlamaPlan(NamedTuple):
    flags: list[str]
    # The bytes that it will hold once it has loaded.
    memory: int
    context_length: int | None


def plan_for(checkpoint: Checkpoint, parallel: int | None) -> LlamaPlan:
    """A flag is left out where the user has set llama.cpp's own variable for it."""
    # The slots share one KV cache, so they cost next to no memory.
    flags = ["--parallel", str(parallel or capacity.DEFAULT_SLOTS), "--kv-unified"]
    if checkpoint.adapter:
        flags += ["--lora", str(checkpoint.adapter)]

    def add(flag: str, variable: str, value: int) -> None:
        if f"LLAMA_ARG_{variable}" not in os.environ:
            flags.extend([flag, str(value)])

    add("--batch-size", "BATCH", BATCH_TOKENS)
    weights = sum(path.stat().st_size for path in checkpoint.weights)
    memory = weights + capacity.ENGINE_BYTES
    shape = read_shape(checkpoint.weights[0])
    if shape is None:
        return LlamaPlan(flags, memory, None)

    room = capacity.usable_memory() - memory
    context_length = capacity.context_for(room, shape.bytes_per_token, shape.context_length)
    if context_length < shape.context_length:
        add("--ctx-size", "CTX_SIZE", context_length)
        add("--ctx-checkpoints", "CTX_CHECKPOINTS", _CHECKPOINTS_WHEN_SHORT)
    stated_length = os.environ.get("LLAMA_ARG_CTX_SIZE", "")
    if stated_length.isdecimal():
        context_length = int(stated_length) or shape.context_length
    memory += context_length * shape.bytes_per_token

    spare = max(capacity.usable_memory() - memory, 0)
    add("--cache-ram", "CACHE_RAM", min(spare // 2, _LARGEST_PROMPT_CACHE) >> 20)
    beyond_metal = memory + capacity.ENGINE_BYTES - capacity.metal_limit()
    if extras.APPLE_SILICON and beyond_metal > 0:
        # Experts are nearly all of gpt-oss's weights.
        layers_on_cpu = math.ceil(shape.layers * beyond_metal / weights)
        add("--n-cpu-moe", "N_CPU_MOE", min(layers_on_cpu, shape.layers))
    return LlamaPlan(flags, memory, context_length)
