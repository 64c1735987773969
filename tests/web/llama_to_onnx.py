"""Converts a Llama model to ONNX, with the operators that the hub's builds for browsers use."""

import json

import numpy as np
import onnx
import onnx.parser
import safetensors


def read_bfloat16(file):
    return {
        name: (np.frombuffer(tensor["data"], np.uint16).astype(np.uint32) << 16)
        .view(np.float32)
        .reshape(tensor["shape"])
        for name, tensor in safetensors.deserialize(file.read_bytes())
    }


def convert(folder, config, weights, *, only_last_logits=False):
    heads, kv_heads = config["num_attention_heads"], config["num_key_value_heads"]
    width = config["hidden_size"] // heads
    angles = np.outer(
        np.arange(config["max_position_embeddings"]),
        config["rope_theta"] ** -(np.arange(0, width, 2) / width),
    )
    tensors = {
        "cos": np.cos(angles),
        "sin": np.sin(angles),
        "table": weights["model.embed_tokens.weight"],
    }

    def weight(name):
        tensors[key := name.replace(".", "_")] = weights[f"model.{name}.weight"].T
        return key

    def norm(source, name):
        epsilon = config["rms_norm_eps"]
        return f"SimplifiedLayerNormalization<epsilon={epsilon:f}>({source}, {weight(name)})"

    lines = [
        "x0 = Gather(table, input_ids)",
        "total64 = ReduceSum<keepdims=0>(attention_mask, one)",
        "totals = Cast<to=6>(total64)",
        "last = Sub(totals, one32)",
        "total = ReduceMax<keepdims=0>(totals)",
    ]
    inputs, outputs = [], []
    for n in range(count := config["num_hidden_layers"]):
        past, present = (
            [f'"{stem}.{n}.{kind}"' for kind in ("key", "value")]
            for stem in ("past_key_values", "present")
        )
        inputs += [
            f"float[batch_size,{kv_heads},past_sequence_length,{width}] {name}" for name in past
        ]
        outputs += [
            f"float[batch_size,{kv_heads},total_sequence_length,{width}] {name}" for name in present
        ]
        layer = f"layers.{n}"
        lines += [
            f"a{n} = {norm(f'x{n}', f'{layer}.input_layernorm')}",
            *(f"{p}{n} = MatMul(a{n}, {weight(f'{layer}.self_attn.{p}_proj')})" for p in "qkv"),
            f"b{n}, {', '.join(present)} = com.microsoft.GroupQueryAttention"
            f"<num_heads={heads}, kv_num_heads={kv_heads}, do_rotary=1>"
            f"(q{n}, k{n}, v{n}, {', '.join(past)}, last, total, cos, sin)",
            f"o{n} = MatMul(b{n}, {weight(f'{layer}.self_attn.o_proj')})",
            f"h{n} = Add(x{n}, o{n})",
            f"m{n} = {norm(f'h{n}', f'{layer}.post_attention_layernorm')}",
            *(f"{p}{n} = MatMul(m{n}, {weight(f'{layer}.mlp.{p}_proj')})" for p in ("gate", "up")),
            f"s{n} = Sigmoid(gate{n})",
            f"g{n} = Mul(s{n}, gate{n})",
            f"u{n} = Mul(g{n}, up{n})",
            f"d{n} = MatMul(u{n}, {weight(f'{layer}.mlp.down_proj')})",
            f"x{n + 1} = Add(h{n}, d{n})",
        ]
    lines += [
        f"kept = Gather<axis=1>(x{count}, minus_one)"
        if only_last_logits
        else f"kept = Identity(x{count})",
        f"final = {norm('kept', 'norm')}",
        "head = Transpose(table)",
        "logits = MatMul(final, head)",
    ]
    length = 1 if only_last_logits else "sequence_length"
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1]>
        llama (int64[batch_size,sequence_length] input_ids,
               int64[batch_size,total_sequence_length] attention_mask, {", ".join(inputs)})
        => (float[batch_size,{length},{config["vocab_size"]}] logits, {", ".join(outputs)})
        <int64[1] one = {{1}}, int64[1] minus_one = {{-1}}, int32 one32 = {{1}}>
        {{ {" ".join(lines)} }}""")
    for name, value in tensors.items():
        arrays = {name: value.astype(np.float32)}
        if value.ndim == 2 and name not in ("cos", "sin"):  # Eight bits, with a scale for each row.
            scale = np.abs(arrays.pop(name)).max(axis=1, keepdims=True) / 127
            arrays = {f"{name}_8": np.round(value / scale).astype(np.int8), f"{name}_scale": scale}
            widen = onnx.helper.make_node("Cast", [f"{name}_8"], [f"{name}_32"], to=1)
            model.graph.node.insert(
                0, onnx.helper.make_node("Mul", [f"{name}_32", f"{name}_scale"], [name])
            )
            model.graph.node.insert(0, widen)
        for key, array in arrays.items():
            model.graph.initializer.append(
                onnx.numpy_helper.from_array(np.ascontiguousarray(array), key)
            )
    (folder / "onnx").mkdir(parents=True)
    onnx.save(model, folder / "onnx/model.onnx")
    kept = {key: value for key, value in config.items() if key != "transformers.js_config"}
    (folder / "config.json").write_text(json.dumps(kept))
