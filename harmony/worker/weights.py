"""Picks, from a language model's files, those that an engine needs."""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import PurePosixPath
from typing import Any

from harmony.worker.sources import Source

TOKENIZER_FILES = ("tokenizer.json", "tokenizer.model", "vocab.json")
_TOKENIZER_SETTINGS = (
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "merges.txt",
    "chat_template.jinja",
    "chat_template.json",
)
_SHARD = re.compile(r"(?P<stem>.*)-\d{5}-of-(?P<count>\d{5})(?P<suffix>\.\w+)")
_INDEX = "model.safetensors.index.json"
# Repositories keep these beside the model: projectors, draft heads and quantisation statistics.
_NOT_A_MODEL = re.compile(
    r"(?<![a-z0-9])(mmproj|eagle3|dflash|imatrix)|(^|/)mtp[-/]", re.IGNORECASE
)
_PREFERRED_GGUF = ("mxfp4", "q4_k_m", "q8_0")


def safetensors_files(source: Source) -> list[str]:
    """Every safetensors file, sub-folders too, but for second copies of the model."""
    # gpt-oss ships a copy in `original/`; a trainer leaves copies, each with its config.json.
    others = {"original/"} | {
        file.removesuffix("config.json") for file in source.sizes if file.endswith("/config.json")
    }
    files = sorted(file for file in source.sizes if file.endswith(".safetensors"))
    files = [file for file in files if not file.startswith(tuple(others))]
    files = [file for file in files if not file.startswith("consolidated")] or files
    _check_shards(source, files)
    return files


def gguf_files(source: Source, variant: str | None) -> list[str]:
    """The parts of one GGUF model, the first part first. `variant` is part of its file name."""
    models: dict[str, list[str]] = {}
    companions = {file for file in source.sizes if _NOT_A_MODEL.search(file)}
    if all(file in companions for file in source.sizes if file.lower().endswith(".gguf")):
        # A model that was quantised with such statistics may have that word in its name.
        companions = {
            file for file in companions if not re.search(r"imatrix.*q\d|q\d.*imatrix", file.lower())
        }
    for file in sorted(source.sizes):
        if file.lower().endswith(".gguf") and (file == variant or file not in companions):
            shard = _SHARD.fullmatch(file)
            models.setdefault(shard["stem"] if shard else file, []).append(file)
    by_size = sorted(models.values(), key=lambda parts: total_size(source, parts))
    if variant:
        exact = [parts for parts in by_size if variant in parts]
        by_size = exact or [parts for parts in by_size if variant.lower() in parts[0].lower()]
        if not by_size:
            raise source.missing(f'GGUF file with "{variant}" in its name')
    preferred = [parts for tag in _PREFERRED_GGUF for parts in by_size if tag in parts[0].lower()]
    files = next(iter(preferred + by_size), [])
    _check_shards(source, files)
    return files


def tokenizer_files(source: Source, config: dict[str, Any]) -> list[str]:
    if config.get("model_type") == "gpt_oss":  # The library has its vocabulary.
        return []
    return [file for file in (*TOKENIZER_FILES, *_TOKENIZER_SETTINGS) if file in source.sizes]


def total_size(source: Source, files: Collection[str]) -> int:
    return sum(source.sizes[file] for file in files)


def dequantised_growth(config: dict[str, Any]) -> int:
    """The bytes added when transformers unpacks MXFP4 experts to bfloat16, as it does on a CPU."""
    if (config.get("quantization_config") or {}).get("quant_method") != "mxfp4":
        return 0
    values = 3  # The gate, up and down projections.
    for key in ("num_hidden_layers", "num_local_experts", "hidden_size", "intermediate_size"):
        values *= config.get(key, 0)
    return int(values * (2 - 17 / 32))


def _check_shards(source: Source, files: Collection[str]) -> None:
    names = {PurePosixPath(file).name for file in files}
    for stem, count, suffix in {m.groups() for m in map(_SHARD.fullmatch, names) if m}:
        series = [f"{stem}-{number:05}-of-{count}{suffix}" for number in range(int(count) + 1)]
        index = source.read_json(_INDEX, required=False).get("weight_map") or {}
        if not (wanted := [name for name in series if name in index.values()]):
            wanted = series[1:]
            if series[0] in names:  # Counting from 0, gpt-oss ends at the count, others before it.
                kind = source.read_json("config.json", required=False).get("model_type", "gpt_oss")
                wanted = series if kind == "gpt_oss" else series[:-1]
        for name in wanted:
            if name not in names:
                raise source.missing(name)
