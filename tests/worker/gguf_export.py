"""Writes the test models as GGUF; llama.cpp's packages come without its converter."""

import json
from functools import cache

import gguf
from safetensors.torch import load_file

from harmony.tokens import FIRST_SPECIAL, RETURN
from tests.training.tokenizer import ranks_and_merges, trl_template


def gpt_oss_writer(target, config, encoding):
    """A writer that has all but the tensors: the settings, the tokenizer and the chat template."""
    writer = _writer(target, "gpt-oss", config)
    writer.add_expert_count(config["num_local_experts"])
    writer.add_expert_used_count(config["num_experts_per_tok"])
    writer.add_expert_feed_forward_length(config["intermediate_size"])
    writer.add_sliding_window(config["sliding_window"])
    writer.add_key_length(config["head_dim"])
    writer.add_value_length(config["head_dim"])
    rope = config["rope_parameters"]
    writer.add_rope_freq_base(rope["rope_theta"])
    writer.add_rope_scaling_type(gguf.RopeScalingType.YARN)
    writer.add_rope_scaling_factor(rope["factor"])
    writer.add_rope_scaling_orig_ctx_len(rope["original_max_position_embeddings"])

    ids = range(config["vocab_size"])
    pieces, merges = _vocabulary()
    pieces = pieces + [encoding.decode([id_]) for id_ in ids[FIRST_SPECIAL:]]
    _add_tokenizer(writer, "gpt-4o", pieces, ids[FIRST_SPECIAL:], merges)
    writer.add_eos_token_id(RETURN)
    writer.add_chat_template(trl_template())
    return writer


def export_gpt_oss(folder, target, encoding):
    config = json.loads((folder / "config.json").read_text())
    writer = gpt_oss_writer(target, config, encoding)
    weights = _weights(folder)
    tensors = _outer_tensors(weights)
    for layer in range(config["num_hidden_layers"]):
        theirs, ours = f"blk.{layer}.", f"model.layers.{layer}."
        plain = {
            "attn_norm.weight": "input_layernorm.weight",
            "post_attention_norm.weight": "post_attention_layernorm.weight",
            "attn_sinks.weight": "self_attn.sinks",
            "ffn_down_exps.bias": "mlp.experts.down_proj_bias",
        }
        for kind in ("weight", "bias"):
            plain[f"ffn_gate_inp.{kind}"] = f"mlp.router.{kind}"
            for part, name in _ATTENTION.items():
                plain[f"{name}.{kind}"] = f"self_attn.{part}.{kind}"
        tensors |= {theirs + name: weights[ours + source] for name, source in plain.items()}
        experts = ours + "mlp.experts."
        tensors[theirs + "ffn_down_exps.weight"] = weights[experts + "down_proj"].mT
        for first, name in enumerate(("ffn_gate_exps", "ffn_up_exps")):  # They are interleaved.
            tensors[f"{theirs}{name}.weight"] = weights[experts + "gate_up_proj"][..., first::2].mT
            tensors[f"{theirs}{name}.bias"] = weights[experts + "gate_up_proj_bias"][..., first::2]
    _finish(writer, tensors)


def export_llama(folder, target):
    config = json.loads((folder / "config.json").read_text())
    writer = _writer(target, "llama", config)
    writer.add_rope_freq_base(config["rope_theta"])
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    merges = [m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]]
    controls = {token["id"] for token in tokenizer["added_tokens"]}
    _add_tokenizer(writer, "smollm", sorted(vocabulary, key=vocabulary.get), controls, merges)
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_chat_template(
        json.loads((folder / "tokenizer_config.json").read_text())["chat_template"]
    )

    weights = _weights(folder)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    half_head = config["hidden_size"] // config["num_attention_heads"] // 2
    tensors = {}
    for name, value in weights.items():
        if ".q_proj." in name or ".k_proj." in name:
            # llama.cpp rotates neighbouring rows, where transformers pairs a head's two halves.
            value = value.unflatten(0, (-1, 2, half_head)).transpose(1, 2).flatten(0, 2)
        tensors[names.get_name(name, try_suffixes=[".weight"])] = value
    _finish(writer, tensors, gguf.GGMLQuantizationType.Q8_0)


_ATTENTION = {"q_proj": "attn_q", "k_proj": "attn_k", "v_proj": "attn_v", "o_proj": "attn_output"}


def _writer(target, architecture, config):
    writer = gguf.GGUFWriter(target, architecture)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    return writer


def _add_tokenizer(writer, splitter, pieces, controls, merges):
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitter)
    writer.add_token_list(pieces)
    writer.add_token_types(
        [kinds.CONTROL if id_ in controls else kinds.NORMAL for id_ in range(len(pieces))]
    )
    writer.add_token_merges(merges)
    writer.add_add_bos_token(False)


@cache
def _vocabulary():
    ranks, merges = ranks_and_merges()
    return list(ranks), [" ".join(pair) for pair in merges]


def _weights(folder):
    return {name: value.float() for name, value in load_file(folder / "model.safetensors").items()}


def _outer_tensors(weights):
    return {
        "token_embd.weight": weights["model.embed_tokens.weight"],
        "output_norm.weight": weights["model.norm.weight"],
        "output.weight": weights["lm_head.weight"],
    }


def _finish(writer, tensors, quantisation=None):
    for name, value in tensors.items():
        array = value.contiguous().numpy()
        if quantisation and array.ndim == 2:
            writer.add_tensor(name, gguf.quantize(array, quantisation), raw_dtype=quantisation)
        else:
            writer.add_tensor(name, array)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
