"""Builds an mlx-lm model from a checkpoint.

mlx-lm's own loader reads only `model*.safetensors` at the top of a folder, and does not read
gpt-oss as transformers saves it.
"""

from __future__ import annotations

import importlib
from typing import Any

import mlx.core as mx
from mlx.nn.layers.quantized import quantize
from mlx.utils import tree_flatten
from mlx_lm.models.switch_layers import SwitchLinear
from mlx_lm.tuner.utils import load_adapters
from mlx_lm.utils import MODEL_REMAPPING, infer_quant_config

from harmony.worker.engines.checkpoint import Checkpoint
from harmony.worker.engines.tensors import tensor_homes
from harmony.worker.errors import ModelError, check_shapes

Weights = dict[str, mx.array]


def load_mlx_model(checkpoint: Checkpoint) -> Any:
    model = _build(checkpoint)
    weights = _read(checkpoint)
    if checkpoint.config["model_type"] == "gpt_oss":
        weights = _turn_experts(weights)
    if hasattr(model, "sanitize"):
        weights = model.sanitize(weights)
    _quantise(model, weights)
    expected = {name: value.shape for name, value in dict(tree_flatten(model.parameters())).items()}
    check_shapes(checkpoint.name, expected, {name: value.shape for name, value in weights.items()})
    _check_types(checkpoint.name, model, weights)
    model.load_weights(list(weights.items()))
    if checkpoint.adapter:
        load_adapters(model, str(checkpoint.adapter))
    if not mx.metal.is_available() and any(type(part) is SwitchLinear for part in model.modules()):
        model.set_dtype(mx.float32)  # MLX's CPU code for unquantised experts has no other type.
    del weights  # Or the arrays as read would stay in memory beside the sanitised ones.
    mx.eval(model.parameters())
    return model.eval()


def _build(checkpoint: Checkpoint) -> Any:
    config = dict(checkpoint.config)
    kind = config.get("model_type")
    if not isinstance(kind, str):
        raise ModelError(f"The config.json of {checkpoint.name} names no model_type.")
    name = f"mlx_lm.models.{MODEL_REMAPPING.get(kind, kind)}"
    try:
        module = importlib.import_module(name)
        model = module.Model
        arguments = module.ModelArgs
    except (ImportError, AttributeError) as error:
        raise ModelError(f'mlx-lm does not know the model type "{kind}".') from error
    rope = config.get("rope_parameters") or {}
    if "rope_theta" in rope:  # transformers 5 writes this; unread, YaRN would silently be off.
        config.setdefault("rope_theta", rope["rope_theta"])
        if rope.get("rope_type", "default") != "default" and not config.get("rope_scaling"):
            config["rope_scaling"] = rope
    return model(arguments.from_dict(config))


def _read(checkpoint: Checkpoint) -> Weights:
    weights: Weights = {}
    for path in sorted(set(tensor_homes(checkpoint).values())):
        part: Any = mx.load(str(path), format="safetensors")
        weights |= part
    return weights


def _turn_experts(weights: Weights) -> Weights:
    """transformers stores unquantised experts transposed, and with no `.weight` in their names."""
    turned = {}
    for name, value in weights.items():
        if name.endswith(("experts.gate_up_proj", "experts.down_proj")) and value.ndim == 3:
            turned[f"{name}.weight"] = mx.contiguous(value.swapaxes(1, 2))
        else:
            turned[name] = value
    return turned


def _quantise(model: Any, weights: Weights) -> None:
    """Quantise exactly the layers that have scales, each in the way that its shapes show."""

    def settings(path: str, layer: Any) -> Any:
        if (
            hasattr(layer, "to_quantized")
            and {f"{path}.scales", f"{path}.weight"} <= weights.keys()
        ):
            try:
                return infer_quant_config(path, layer, weights)
            except (ValueError, ZeroDivisionError) as error:
                raise ModelError(f"{path}.scales is misshapen for {path}.weight.") from error
        return False

    quantize(model, class_predicate=settings)


def _check_types(name: str, model: Any, weights: Weights) -> None:
    for key, value in dict(tree_flatten(model.parameters())).items():
        if mx.issubdtype(value.dtype, mx.floating) > mx.issubdtype(weights[key].dtype, mx.floating):
            raise ModelError(f"In {name}, {key} holds {weights[key].dtype} and has no scales.")
