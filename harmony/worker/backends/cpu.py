"""Safetensors on the CPU, through transformers."""

from __future__ import annotations

import inspect
import json
import tempfile
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.cache_utils import DynamicCache, DynamicLayer

from harmony.errors import MissingExtraError
from harmony.inference.backends.base import PENALTY_WINDOW, Job, Settings
from harmony.worker.backends.checkpoint import Checkpoint
from harmony.worker.backends.grammar import Grammar
from harmony.worker.backends.network import Network
from harmony.worker.backends.tensors import tensor_homes
from harmony.worker.errors import ModelError, check_weights

_INDEX = "model.safetensors.index.json"


class TorchNetwork(Network):
    chunk_size = 256

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._model = _load(checkpoint)
        self.vocabulary_size = self._model.config.get_text_config().vocab_size
        # transformers is renaming this argument.
        arguments = inspect.signature(self._model.forward).parameters
        self._cache_argument = "cache" if "cache" in arguments else "past_key_values"
        super().__init__()

    def _new_cache(self) -> list[Any]:
        self._cache = DynamicCache(config=self._model.config)
        return self._cache.layers

    def _can_cut(self, layer: Any) -> bool:
        return type(layer) is DynamicLayer

    def _cut(self, layer: Any, count: int) -> None:
        layer.crop(-count)

    @torch.inference_mode()
    def _feed(self, tokens: Sequence[int]) -> torch.Tensor:
        cache = {self._cache_argument: self._cache}
        output = self._model(torch.tensor([tokens]), use_cache=True, logits_to_keep=1, **cache)
        self.tokens += tokens
        logits: torch.Tensor = output.logits[:, -1].float()
        return logits

    @torch.inference_mode()
    def _sample(self, job: Job, grammar: Grammar | None) -> Generator[int, None, None]:
        settings = job.settings
        random = torch.Generator().manual_seed(settings.seed)
        filters = _filters(settings)
        pending = job.prompt[len(self.tokens) :]
        while True:
            logits = self._feed(pending)
            scores = None if job.logprobs is None else logits[0].log_softmax(0)
            if grammar:
                logits.masked_fill_(torch.from_numpy(~grammar.allowed(logits.shape[1])), -torch.inf)
            if settings.frequency_penalty or settings.presence_penalty:
                used = torch.tensor(self.tokens[job.reply_start :], dtype=torch.long)
                counts = used.bincount(minlength=logits.shape[1])
                logits -= (
                    counts * settings.frequency_penalty + (counts > 0) * settings.presence_penalty
                )
            recent = torch.tensor([self.tokens[-PENALTY_WINDOW:]])
            for apply in filters:
                logits = apply(recent, logits)
            token = _draw(logits[0], random) if settings.temperature else int(logits.argmax())
            if grammar:
                grammar.accept(token)
            if scores is not None:
                ids = [token, *scores.topk(job.logprobs or 0).indices.tolist()]
                self.logprobs = list(zip(ids, scores[ids].tolist(), strict=True))
            yield token
            pending = [token]


def _filters(settings: Settings) -> list[Any]:
    filters: list[Any] = []
    if settings.repetition_penalty != 1:
        filters.append(
            transformers.RepetitionPenaltyLogitsProcessor(float(settings.repetition_penalty))
        )
    if settings.temperature:
        filters.append(transformers.TemperatureLogitsWarper(float(settings.temperature)))
        if settings.top_k:
            filters.append(transformers.TopKLogitsWarper(settings.top_k))
        if settings.top_p < 1:
            filters.append(transformers.TopPLogitsWarper(settings.top_p))
        if settings.min_p:
            filters.append(transformers.MinPLogitsWarper(settings.min_p))
    return filters


def _draw(logits: torch.Tensor, random: torch.Generator) -> int:
    # One random number, where torch.multinomial draws one for each token of the vocabulary.
    bounds = logits.softmax(0).cumsum(0, dtype=torch.float64)
    point = (1 - torch.rand((), generator=random, dtype=torch.float64)) * bounds[-1]
    return int(torch.searchsorted(bounds, point))


def _load(checkpoint: Checkpoint) -> Any:
    library: Any = transformers  # Its annotations do not cover these calls.
    kind = checkpoint.config.get("model_type")
    if kind not in library.CONFIG_MAPPING:
        raise ModelError(f'transformers does not know the model type "{kind}".')
    config = dict(checkpoint.config)
    if (quantisation := config.get("quantization_config") or {}).get("quant_method") == "mxfp4":
        # Where triton is installed, transformers would fetch kernels from the hub instead.
        config["quantization_config"] = quantisation | {"dequantize": True}
    with _standard_folder(checkpoint) as folder, _quiet():
        model, report = library.AutoModelForCausalLM.from_pretrained(
            folder,
            config=library.CONFIG_MAPPING[kind].from_dict(config),
            generation_config=library.GenerationConfig(),  # The sampling is ours.
            dtype="auto",
            use_safetensors=True,
            trust_remote_code=False,
            ignore_mismatched_sizes=True,  # They are named below, with the other faults.
            output_loading_info=True,
        )
    check_weights(
        checkpoint.name,
        missing=report["missing_keys"],
        surplus=report["unexpected_keys"],
        misshapen=report["mismatched_keys"],
    )
    return (_with_adapter(model, checkpoint.adapter) if checkpoint.adapter else model).eval()


def _with_adapter(model: Any, folder: Path) -> Any:
    if not find_spec("peft"):
        raise MissingExtraError("An adapter", "cpu")
    import peft

    adapted: Any = peft.PeftModel(model, peft.PeftConfig.from_pretrained(str(folder)))
    report = adapted.load_adapter(str(folder), "default", torch_device="cpu")
    check_weights(
        str(folder), missing=report.missing_keys, surplus=report.unexpected_keys, misshapen=()
    )
    return adapted.merge_and_unload()


@contextmanager
def _standard_folder(checkpoint: Checkpoint) -> Iterator[Path]:
    """transformers reads weights only under their usual name, or as an index lists them."""
    homes = tensor_homes(checkpoint)
    files = {name: path.relative_to(checkpoint.folder).as_posix() for name, path in homes.items()}
    if set(files.values()) == {"model.safetensors"} or files == _listed_files(checkpoint.folder):
        yield checkpoint.folder
        return
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        links = {path: f"{number}.safetensors" for number, path in enumerate(checkpoint.weights)}
        for path, link in links.items():
            (folder / link).symlink_to(path)
        index = {"metadata": {}, "weight_map": {name: links[path] for name, path in homes.items()}}
        (folder / _INDEX).write_text(json.dumps(index))
        yield folder


def _listed_files(folder: Path) -> object:
    with suppress(OSError, ValueError, LookupError, TypeError):
        return json.loads((folder / _INDEX).read_text())["weight_map"]
    return None


@contextmanager
def _quiet() -> Iterator[None]:
    logs: Any = transformers.logging
    verbosity, bars = logs.get_verbosity(), logs.is_progress_bar_enabled()
    logs.set_verbosity_error()
    logs.disable_progress_bar()
    try:
        yield
    finally:
        logs.set_verbosity(verbosity)
        if bars:
            logs.enable_progress_bar()
