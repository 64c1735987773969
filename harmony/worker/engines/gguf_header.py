"""Reads the few numbers of a GGUF file that say how much memory its context takes.

The `gguf` package reads the whole vocabulary first, which for gpt-oss takes many seconds.
"""

from __future__ import annotations

import struct
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

# The formats of `struct`, by GGUF's number for a type.
_NUMBERS = {
    0: "B",
    1: "b",
    2: "H",
    3: "h",
    4: "I",
    5: "i",
    6: "f",
    7: "?",
    10: "Q",
    11: "q",
    12: "d",
}
_STRING = 8
_ARRAY = 9
_LONGEST_STRING = 1 << 24
_CACHE_BYTES_PER_NUMBER = 2


class ModelShape(NamedTuple):
    layers: int
    context_length: int
    # What each token of the context takes in the KV cache.
    bytes_per_token: int


def read_shape(path: Path) -> ModelShape | None:
    """None if the file does not tell. What is wrong with such a file is for llama.cpp to say."""
    try:
        with path.open("rb") as file:
            return _shape(_read_settings(file))
    except (struct.error, ArithmeticError, LookupError, TypeError, ValueError):
        return None


def _shape(settings: dict[str, Any]) -> ModelShape:
    architecture = settings["general.architecture"]
    own = {key.removeprefix(f"{architecture}."): value for key, value in settings.items()}
    layers = own["block_count"]
    heads = own.get("attention.head_count_kv") or own["attention.head_count"]
    heads_in_all_layers = sum(heads) if isinstance(heads, list) else heads * layers
    if architecture == "gpt-oss":  # Every other layer keeps only its last 128 tokens.
        heads_in_all_layers //= 2
    key_size = own.get("attention.key_length")
    if key_size is None:
        key_size = own["embedding_length"] // own["attention.head_count"]
    value_size = own.get("attention.value_length", key_size)
    bytes_per_token = heads_in_all_layers * (key_size + value_size) * _CACHE_BYTES_PER_NUMBER
    return ModelShape(layers, own["context_length"], max(bytes_per_token, 1))


def _read_settings(file: BinaryIO) -> dict[str, Any]:
    """Those before the vocabulary, which is where converters put them."""
    magic, _version, _tensor_count, setting_count = struct.unpack("<4sIQQ", file.read(24))
    if magic != b"GGUF":
        raise ValueError("not GGUF")
    settings = {}
    for _ in range(setting_count):
        key = _read_value(file, _STRING)
        if key == "tokenizer.ggml.tokens":
            break
        settings[key] = _read_value(file, _read_number(file, "I"))
    return settings


def _read_value(file: BinaryIO, kind: int) -> Any:
    if kind == _STRING:
        return file.read(min(_read_number(file, "Q"), _LONGEST_STRING)).decode()
    if kind == _ARRAY:
        item_kind = _read_number(file, "I")
        return [_read_value(file, item_kind) for _ in range(_read_number(file, "Q"))]
    return _read_number(file, _NUMBERS[kind])


def _read_number(file: BinaryIO, layout: str) -> Any:
    return struct.unpack(f"<{layout}", file.read(struct.calcsize(layout)))[0]
