"""Checkpoints with gpt-oss-20b's real shapes and random weights. What they write is noise."""

import json
import math

import gguf
import numpy as np

import harmony
from tests.training.tokenizer import gpt_oss_tokenizer
from tests.worker.gguf_export import gpt_oss_writer

LAYERS = 24
WIDTH = 2880
HEADS = 64
KV_HEADS = 8
HEAD_SIZE = 64
EXPERTS = 32
VOCABULARY = 201088
SHARDS = 3
# MXFP4's scale is a power of two, less 127.
SMALL_SCALE = 120

# With the keys that the published file has, which are older than those that transformers writes.
CONFIG = {
    "architectures": ["GptOssForCausalLM"],
    "model_type": "gpt_oss",
    "attention_bias": True,
    "eos_token_id": 200002,
    "head_dim": HEAD_SIZE,
    "hidden_size": WIDTH,
    "intermediate_size": WIDTH,
    "layer_types": ["sliding_attention", "full_attention"] * (LAYERS // 2),
    "max_position_embeddings": 131072,
    "num_attention_heads": HEADS,
    "num_experts_per_tok": 4,
    "num_hidden_layers": LAYERS,
    "num_key_value_heads": KV_HEADS,
    "num_local_experts": EXPERTS,
    "quantization_config": {"quant_method": "mxfp4"},
    "rms_norm_eps": 1e-5,
    "rope_scaling": {
        "rope_type": "yarn",
        "factor": 32.0,
        "beta_fast": 32.0,
        "beta_slow": 1.0,
        "original_max_position_embeddings": 4096,
        "truncate": False,
    },
    "rope_theta": 150000,
    "sliding_window": 128,
    "tie_word_embeddings": False,
    "vocab_size": VOCABULARY,
}
# Each projection's name in safetensors and in GGUF, and its shape.
ATTENTION = [
    ("q_proj", "attn_q", (HEADS * HEAD_SIZE, WIDTH)),
    ("k_proj", "attn_k", (KV_HEADS * HEAD_SIZE, WIDTH)),
    ("v_proj", "attn_v", (KV_HEADS * HEAD_SIZE, WIDTH)),
    ("o_proj", "attn_output", (WIDTH, HEADS * HEAD_SIZE)),
]

_random = np.random.default_rng(0)
_KINDS = gguf.GGMLQuantizationType


def write_gguf(path):
    rope = CONFIG["rope_scaling"] | {"rope_theta": CONFIG["rope_theta"]}
    config = CONFIG | {"rope_parameters": rope}
    writer = gpt_oss_writer(path, config, harmony.load_harmony_encoding_sync())
    tensors = list(_gguf_tensors())
    for name, shape, kind in tensors:
        block_weights, block_bytes = gguf.GGML_QUANT_SIZES[kind]
        size = math.prod(shape) // block_weights * block_bytes
        writer.add_tensor_info(name, shape, np.dtype(np.float32), size, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for name, shape, kind in tensors:  # One at a time, so that memory stays small.
        is_plain = kind == _KINDS.F32
        writer.write_tensor_data(_floats(name, shape) if is_plain else _blocks(shape, kind))
    writer.close()


def write_safetensors(folder):
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(CONFIG))
    gpt_oss_tokenizer().save_pretrained(folder)
    tensors = list(_safetensors_tensors())
    per_shard = math.ceil(len(tensors) / SHARDS)
    homes = {}
    for number in range(SHARDS):
        # The published shards count from zero, and are named for the last one's number.
        file_name = f"model-{number:05}-of-{SHARDS - 1:05}.safetensors"
        shard = tensors[number * per_shard :][:per_shard]
        _write_shard(folder / file_name, shard)
        homes |= {name: file_name for name, _ in shard}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": homes}))


def _gguf_tensors():
    yield "token_embd.weight", (VOCABULARY, WIDTH), _KINDS.Q8_0
    yield "output.weight", (VOCABULARY, WIDTH), _KINDS.Q8_0
    yield "output_norm.weight", (WIDTH,), _KINDS.F32
    for layer in (f"blk.{number}" for number in range(LAYERS)):
        yield f"{layer}.attn_norm.weight", (WIDTH,), _KINDS.F32
        yield f"{layer}.post_attention_norm.weight", (WIDTH,), _KINDS.F32
        yield f"{layer}.attn_sinks.weight", (HEADS,), _KINDS.F32
        yield f"{layer}.ffn_gate_inp.weight", (EXPERTS, WIDTH), _KINDS.F32
        yield f"{layer}.ffn_gate_inp.bias", (EXPERTS,), _KINDS.F32
        for _, name, shape in ATTENTION:
            yield f"{layer}.{name}.weight", shape, _KINDS.Q8_0
            yield f"{layer}.{name}.bias", shape[:1], _KINDS.F32
        for name in ("gate", "up", "down"):
            yield f"{layer}.ffn_{name}_exps.weight", (EXPERTS, WIDTH, WIDTH), _KINDS.MXFP4
            yield f"{layer}.ffn_{name}_exps.bias", (EXPERTS, WIDTH), _KINDS.F32


def _safetensors_tensors():
    yield "model.embed_tokens.weight", (VOCABULARY, WIDTH)
    for layer in (f"model.layers.{number}" for number in range(LAYERS)):
        yield f"{layer}.input_layernorm.weight", (WIDTH,)
        yield f"{layer}.post_attention_layernorm.weight", (WIDTH,)
        yield f"{layer}.self_attn.sinks", (HEADS,)
        yield f"{layer}.mlp.router.weight", (EXPERTS, WIDTH)
        yield f"{layer}.mlp.router.bias", (EXPERTS,)
        for name, _, shape in ATTENTION:
            yield f"{layer}.self_attn.{name}.weight", shape
            yield f"{layer}.self_attn.{name}.bias", shape[:1]
        for name, rows in (("gate_up_proj", 2 * WIDTH), ("down_proj", WIDTH)):
            yield f"{layer}.mlp.experts.{name}_blocks", (EXPERTS, rows, WIDTH // 32, 16)
            yield f"{layer}.mlp.experts.{name}_scales", (EXPERTS, rows, WIDTH // 32)
            yield f"{layer}.mlp.experts.{name}_bias", (EXPERTS, rows)
    yield "model.norm.weight", (WIDTH,)
    yield "lm_head.weight", (VOCABULARY, WIDTH)


def _write_shard(path, tensors):
    """The safetensors package wants a whole shard in memory."""
    header = {"__metadata__": {"format": "pt"}}
    offset = 0
    for name, shape in tensors:
        is_packed = name.endswith(("_blocks", "_scales"))
        end = offset + math.prod(shape) * (1 if is_packed else 2)
        kind = "U8" if is_packed else "BF16"
        header[name] = {"dtype": kind, "shape": shape, "data_offsets": [offset, end]}
        offset = end
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for name, shape in tensors:
            if name.endswith("_blocks"):
                file.write(_random.bytes(math.prod(shape)))
            elif name.endswith("_scales"):
                file.write(bytes([SMALL_SCALE]) * math.prod(shape))
            else:  # bfloat16 is the upper half of a float32.
                file.write(_floats(name, shape).view(np.uint16)[..., 1::2].tobytes())


def _floats(name, shape):
    if "norm" in name:
        return np.ones(shape, np.float32)
    values = _random.random(shape, np.float32)
    values -= 0.5
    values *= 0.05
    return values


def _blocks(shape, kind):
    block_weights, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    noise = bytearray(_random.bytes(math.prod(shape) // block_weights * block_bytes))
    blocks = np.frombuffer(noise, np.uint8).reshape(-1, block_bytes)
    if kind == _KINDS.MXFP4:
        blocks[:, 0] = SMALL_SCALE
    else:
        blocks[:, :2] = np.array([2e-4], np.float16).view(np.uint8)
    return blocks
