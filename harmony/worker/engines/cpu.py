"""Safetensors on the CPU, through transformers."""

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
from harmony.inference.backend import PENALTY_WINDOW, FullSampling, Job
from harmony.worker.engines.checkpoint import Checkpoint
from harmony.worker.engines.grammar import Grammar
from harmony.worker.engines.network import Network, Sampler
from harmony.worker.engines.packing import IMPLEMENTATION, Pack
from harmony.worker.engines.tensors import tensor_homes
from harmony.worker.errors import ModelError, check_weights

_INDEX = "model.safetensors.index.json"


class TorchNetwork(Network):
    chunk_size = 256
    samples_from_chunk = True
    pads = False

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._model = _load(checkpoint)
        self.vocabulary_size = self._model.config.get_text_config().vocab_size
        # transformers is renaming this argument.
        arguments = inspect.signature(self._model.forward).parameters
        self._cache_argument = "cache" if "cache" in arguments else "past_key_values"
        self._cache = DynamicCache(config=self._model.config)
        super().__init__()
        self._attention = self._model.config._attn_implementation
        self.can_batch = False
        kinds = {type(layer) for layer in self._layers}
        if kinds <= {DynamicLayer, DynamicSlidingWindowLayer} and _may_pack(self._model):
            self._try_packing()

    def _try_packing(self) -> None:
        """It stays on only if the model then gives the logits that it gives by itself."""
        tokens = list(range(1, 7))
        expected = self._forward(self._new_cache(), [tokens], [0])
        self.can_batch = True
        self._model.config._attn_implementation = IMPLEMENTATION
        try:
            layers = [list(pair) for pair in zip(self._new_cache(), self._new_cache(), strict=True)]
            self._forward(layers, [tokens[:2], tokens[:5]], [0, 0])
            found = self._forward(layers, [tokens[2:], tokens[5:]], [2, 5])
            self.can_batch = bool((found - expected).abs().max() <= 0.05 * expected.abs().max())
        except Exception:  # Each architecture fails in its own way.
            self.can_batch = False
        if not self.can_batch:
            self._model.config._attn_implementation = self._attention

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
        if self.can_batch:
            rows = layers if len(inputs) > 1 else [[layer] for layer in layers]
            return Pack(rows, inputs, self._attention).logits(self._model, lengths).float()
        cache = copy.copy(self._cache)
        cache.layers = layers
        arguments = {self._cache_argument: cache}
        output = self._model(torch.tensor(inputs), use_cache=True, logits_to_keep=1, **arguments)
        logits: torch.Tensor = output.logits[:, -1].float()
        return logits

    def _stack(self, layers: list[Any]) -> Any:
        return layers

    def _unstack(self, layer: Any, row: int) -> Any:
        return layer[row]


def _may_pack(model: Any) -> bool:
    """Not where the longest conversation would change the others, which no short trial shows."""
    config = model.config.get_text_config()
    rope = str(getattr(config, "rope_parameters", None))
    return (
        model.is_backend_compatible()
        and getattr(config, "attention_chunk_size", None) is None
        and "'dynamic'" not in rope
        and "'longrope'" not in rope
    )


class _TorchSampler(Sampler):
    def __init__(self, network: Network, job: Job, grammar: Grammar | None) -> None:
        super().__init__(network, job, grammar)
        self.input = list(job.prompt[len(network.tokens) :])
        self._random = torch.Generator().manual_seed(job.settings.seed)
        self._filters = _filters(job.settings)

    @torch.inference_mode()
    def advance(self, logits: torch.Tensor) -> int:
        job = self._job
        settings = self._job.settings
        grammar = self._grammar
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


def _filters(settings: FullSampling) -> list[Any]:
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
    verbosity = logs.get_verbosity()
    bars = logs.is_progress_bar_enabled()
    logs.set_verbosity_error()
    logs.disable_progress_bar()
    try:
        yield
    finally:
        logs.set_verbosity(verbosity)
        if bars:
            logs.enable_progress_bar()
