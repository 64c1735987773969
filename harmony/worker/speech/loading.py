"""Loads a VoxCPM checkpoint, and checks the weights that its makers' loader takes on trust."""

from __future__ import annotations

import io
import os
import pickle
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any

import torch
import voxcpm.model.voxcpm as makers
import voxcpm.model.voxcpm2 as makers2
from pydantic import ValidationError
from safetensors.torch import load_file
from transformers import LlamaTokenizerFast

from harmony.errors import InputError
from harmony.worker import capacity, weights
from harmony.worker.errors import ModelError, check_shapes
from harmony.worker.finding import with_source
from harmony.worker.sources import Progress, Source
from harmony.worker.speech.model import SpeechModel

DTYPES = ("float32", "bfloat16", "float16")
_MODEL_FILES = ("model.safetensors", "pytorch_model.bin")
_VAE_FILES = ("audiovae.safetensors", "audiovae.pth")
# Those of VoxCPM-0.5B, whose config.json has none.
_DEFAULT_VAE = {
    "encoder_dim": 128,
    "encoder_rates": [2, 5, 8, 8],
    "latent_dim": 64,
    "decoder_dim": 1536,
    "decoder_rates": [8, 8, 5, 2],
    "sample_rate": 16000,
}

# The makers draw a progress bar for every request, and have no switch for it.
makers.tqdm = makers2.tqdm = iter


def load_voxcpm(
    model: str | os.PathLike[str], device: str | None, dtype: object, on_progress: Progress | None
) -> SpeechModel:
    dtype_name = None if dtype is None else str(dtype).removeprefix("torch.")
    if dtype_name not in (None, *DTYPES):
        raise InputError(f"dtype must be one of {', '.join(DTYPES)}, not {dtype_name}.")

    def prepare(source: Source) -> tuple[Source, Any, list[str]]:
        config = _read_config(source)
        files = [_first_of(source, _MODEL_FILES), _first_of(source, _VAE_FILES)]
        _first_of(source, weights.TOKENIZER_FILES[:2])
        # The weights as read lie beside the model that they are copied into.
        capacity.check_memory(source.name, 2 * weights.total_size(source, files))
        source.fetch([*files, *weights.tokenizer_files(source, {})], on_progress)
        return source, config, files

    source, config, (model_file, vae_file) = with_source(model, prepare)
    config.dtype = dtype_name or config.dtype
    network = _build(source, config, device)
    state = _read_weights(source.folder / model_file)
    state |= {f"audio_vae.{k}": v for k, v in _read_weights(source.folder / vae_file).items()}
    check_shapes(source.name, _shapes(network.state_dict()), _shapes(state))
    network.load_state_dict(state)
    return SpeechModel(source.name.rpartition("/")[2], network.to(network.device).eval())


def _read_config(source: Source) -> Any:
    settings = source.read_json("config.json")
    architecture = str(settings.get("architecture", "voxcpm")).lower()
    if architecture not in ("voxcpm", "voxcpm2"):
        raise ModelError(f'{source.name} has the architecture "{architecture}". Use VoxCPM.')
    module, vae = (makers, _DEFAULT_VAE) if architecture == "voxcpm" else (makers2, {})
    settings["audio_vae_config"] = settings.get("audio_vae_config") or vae
    try:
        return module.VoxCPMConfig.model_validate(settings)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"]))
        raise ModelError(
            f"The config.json of {source.name} is not VoxCPM's: {place}: {fault['msg']}."
        ) from None


def _first_of(source: Source, files: tuple[str, ...]) -> str:
    for file in files:
        if file in source.sizes:
            return file
    raise source.missing(" or ".join(files))


def _build(source: Source, config: Any, device: str | None) -> Any:
    try:
        # Text that spells a control token stays text.
        tokenizer = LlamaTokenizerFast.from_pretrained(source.folder, split_special_tokens=True)
        with redirect_stderr(io.StringIO()):  # The makers print their device, and warnings.
            is_second = isinstance(config, makers2.VoxCPMConfig)
            vae = (makers2.AudioVAEV2 if is_second else makers.AudioVAE)(config.audio_vae_config)
            kind = makers2.VoxCPM2Model if is_second else makers.VoxCPMModel
            network = kind(config, tokenizer, vae, device=device and str(device))
    except Exception as error:
        raise ModelError(f"{source.name} could not be set up: {error}") from error
    network.to(makers.get_dtype(config.dtype))
    network.audio_vae.to(torch.float32)
    return network


def _read_weights(path: Path) -> dict[str, torch.Tensor]:
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        state = dict(checkpoint.get("state_dict", checkpoint))
    except pickle.UnpicklingError as error:
        raise ModelError(
            f"{path} is damaged, or holds more than weights. It was not loaded: it could run code."
        ) from error
    except Exception as error:
        raise ModelError(f"{path} is damaged or incomplete: {error}") from error
    return state


def _shapes(state: dict[str, Any]) -> dict[str, tuple[int, ...]]:
    return {name: tuple(getattr(value, "shape", ())) for name, value in state.items()}
