"""Safetensors on the CPU, through transformers.

Its continuous batching samples by itself, with no grammar or seed for each request, and on a CPU
is slower than a padded batch. So jobs share the model's plain forward pass.
"""

from __future__ import annotations

import copy
import inspect
import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.cache_utils import DynamicCache, DynamicLayer, DynamicSlidingWindowLayer

from harmony.errors import MissingExtraError
from harmony.inference.backends.base import PENALTY_WINDOW, Job, Settings
from harmony.worker.backends.checkpoint import Checkpoint
from harmony.worker.backends.grammar import Grammar
from harmony.worker.backends.network import Network, Sampler
from harmony.worker.backends.tensors import tensor_homes
from harmony.worker.errors import ModelError, check_weights

_INDEX = "model.safetensors.index.json"


class TorchNetwork(Network):
    chunk_size = 256
    samples_from_chunk = True

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._model = _load(checkpoint)
        self.vocabulary_size = self._model.config.get_text_config().vocab_size
        # transformers is renaming this argument.
        arguments = inspect.signature(self._model.forward).parameters
        self._cache_argument = "cache" if "cache" in arguments else "past_key_values"
        self._cache = DynamicCache(config=self._model.config)
        super().__init__()
        self.can_batch = (
            "position_ids" in arguments
            and {type(layer) for layer in self._layers} <= {DynamicLayer, DynamicSlidingWindowLayer}
            and not _depends_on_longest_row(self._model.config.get_text_config())
        )

    def sampler(self, job: Job, grammar: Grammar | None) -> Sampler:
        return _TorchSampler(self, job, grammar)

    def _new_cache(self) -> list[Any]:
        return copy.deepcopy(self._cache.layers)

    def _can_cut(self, layer: Any) -> bool:
        return type(layer) is DynamicLayer

    def _cut(self, layer: Any, count: int) -> None:
        layer.crop(-count)

    def _feed(self, tokens: Sequence[int]) -> None:
        self._forward(self._layers, [tokens], [len(self.tokens)])

    @torch.inference_mode()
    def _forward(self, layers: list[Any], inputs: list[Any], lengths: list[int]) -> torch.Tensor:
        cache = copy.copy(self._cache)
        cache.layers = layers
        arguments: dict[str, Any] = {self._cache_argument: cache}
        if len(set(lengths)) > 1:
            positions, longest = torch.tensor(lengths)[:, None], max(lengths)
            arguments["position_ids"] = positions
            arguments["attention_mask"] = torch.arange(longest + 1) >= longest - positions
        output = self._model(torch.tensor(inputs), use_cache=True, logits_to_keep=1, **arguments)
        logits: torch.Tensor = output.logits[:, -1].float()
        return logits

    @torch.inference_mode()
    def _stack(self, layers: list[Any]) -> Any:
        stacked = copy.copy(max(layers, key=lambda layer: layer.get_seq_length()))
        width = stacked.keys.shape[2]
        for name in ("keys", "values"):
            rows = [getattr(layer, name) for layer in layers]
            padded = [torch.nn.functional.pad(r, (0, 0, width - r.shape[2], 0)) for r in rows]
            setattr(stacked, name, torch.cat(padded))
        return stacked

    @torch.inference_mode()
    def _unstack(self, layer: Any, row: int, length: int) -> Any:
        own = copy.copy(layer)
        own.keys = layer.keys[row : row + 1, :, -length:].clone()
        own.values = layer.values[row : row + 1, :, -length:].clone()
        if own.is_sliding:
            own.cumulative_length = length
        return own


def _depends_on_longest_row(config: Any) -> bool:
    rope = str(getattr(config, "rope_parameters", None))
    is_chunked = getattr(config, "attention_chunk_size", None) is not None
    return is_chunked or "'dynamic'" in rope or "'longrope'" in rope


class _TorchSampler(Sampler):
    def __init__(self, network: Network, job: Job, grammar: Grammar | None) -> None:
        super().__init__(network, job, grammar)
        self.input = list(job.prompt[len(network.tokens) :])
        self._random = torch.Generator().manual_seed(job.settings.seed)
        self._filters = _filters(job.settings)

    @torch.inference_mode()
    def advance(self, logits: torch.Tensor) -> int:
        job, settings, grammar = self._job, self._job.settings, self._grammar
        tokens = self.network.tokens
        tokens += self.input
        scores = None if job.logprobs is None else logits.log_softmax(0)
        if grammar:
            logits.masked_fill_(torch.from_numpy(~grammar.allowed(len(logits))), -torch.inf)
        if settings.frequency_penalty or settings.presence_penalty:
            used = torch.tensor(tokens[job.reply_start :], dtype=torch.long)
            counts = used.bincount(minlength=len(logits))
            logits -= counts * settings.frequency_penalty + (counts > 0) * settings.presence_penalty
        for apply in self._filters:
            logits = apply(torch.tensor([tokens[-PENALTY_WINDOW:]]), logits[None])[0]
        # NumPy finds the largest many times faster than torch does.
        token = (
            _draw(logits, self._random) if settings.temperature else int(logits.numpy().argmax())
        )
        if grammar:
            grammar.accept(token)
        if scores is not None:
            ids = [token, *scores.topk(job.logprobs or 0).indices.tolist()]
            self.logprobs = list(zip(ids, scores[ids].tolist(), strict=True))
        self.input = [token]
        return token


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
