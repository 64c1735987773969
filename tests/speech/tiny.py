"""Writes VoxCPM checkpoints with the real architecture and a few random weights. They speak noise.

    python -m tests.speech.tiny FOLDER

writes `tiny-voxcpm/` (safetensors, as VoxCPM1.5), `tiny-voxcpm-bin/` (as VoxCPM-0.5B) and a clip.
"""

import json
import sys
from pathlib import Path

import numpy as np
import soundfile
import torch
from safetensors.torch import save_file
from transformers import LlamaTokenizerFast
from voxcpm.model import voxcpm2
from voxcpm.model.voxcpm import AudioVAE, VoxCPMConfig, VoxCPMModel

TRANSCRIPT = "This is my voice."


def settings(hidden=32, layers=1, context=1024, sample_rate=16000, dtype="float32"):
    heads = hidden // 16
    block = {"hidden_dim": hidden, "ffn_dim": 2 * hidden, "num_heads": heads, "num_layers": layers}
    rope = {"long_factor": [1.0] * 8, "short_factor": [1.0] * 8}
    language_model = {
        "vocab_size": 260,
        "bos_token_id": 1,
        "eos_token_id": 2,
        "hidden_size": hidden,
        "intermediate_size": 2 * hidden,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": 1,
        "max_position_embeddings": context,
        "rms_norm_eps": 1e-5,
        "rope_theta": 10000,
        "rope_scaling": {"type": "longrope", "original_max_position_embeddings": context, **rope},
        "use_mup": False,
        "scale_emb": 12,
        "scale_depth": 1.4,
        "dim_model_base": 256,
    }
    return {
        "architecture": "voxcpm",
        "lm_config": language_model,
        "encoder_config": block,
        "dit_config": {**block, "cfm_config": {}},
        "audio_vae_config": {
            "encoder_dim": hidden // 8,
            "decoder_dim": hidden,
            "latent_dim": 8,
            "sample_rate": sample_rate,
        },
        "feat_dim": 8,
        "patch_size": 2,
        "residual_lm_num_layers": 1,
        "scalar_quantization_latent_dim": 8,
        "max_length": context,
        "device": "cpu",
        "dtype": dtype,
    }


def write_checkpoint(folder, config, *, pickled=False, stops=True):
    """With `stops` false, the model never ends by itself."""
    folder.mkdir(parents=True, exist_ok=True)
    pieces = ["<unk>", "<s>", "</s>", "▁", *(f"<0x{byte:02X}>" for byte in range(256))]
    tokenizer = LlamaTokenizerFast(vocab={piece: at for at, piece in enumerate(pieces)}, merges=[])
    tokenizer.save_pretrained(folder)
    (folder / "config.json").write_text(json.dumps(config))

    torch.manual_seed(0)
    kinds = VoxCPMConfig, VoxCPMModel, AudioVAE
    if config["architecture"] == "voxcpm2":
        kinds = voxcpm2.VoxCPMConfig, voxcpm2.VoxCPM2Model, voxcpm2.AudioVAEV2
    parsed = kinds[0](**config)
    model = kinds[1](parsed, tokenizer, kinds[2](parsed.audio_vae_config), device="cpu")
    state = {k: v for k, v in model.state_dict().items() if not k.startswith("audio_vae.")}
    # The stop head sees a constant, so the length of the audio does not hang on chance.
    state["stop_proj.weight"].zero_()
    state["stop_proj.bias"].fill_(1)
    state["stop_head.weight"].zero_()[int(stops)] = 1
    torch.save({"state_dict": model.audio_vae.state_dict()}, folder / "audiovae.pth")
    if pickled:
        torch.save({"state_dict": state}, folder / "pytorch_model.bin")
    else:
        save_file(state, folder / "model.safetensors")
    return folder


def hum(seconds=1.0, rate=16000, pitch=220):
    times = np.arange(int(seconds * rate)) / rate
    return (0.4 * np.sin(2 * np.pi * pitch * times)).astype(np.float32)


def write_all(folder):
    write_checkpoint(folder / "tiny-voxcpm", settings())
    write_checkpoint(folder / "tiny-voxcpm-bin", settings(sample_rate=44100), pickled=True)
    soundfile.write(folder / "clip.wav", hum(), 16000)
    return folder


if __name__ == "__main__":
    write_all(Path(sys.argv[1]))
