"""Trains a tiny model with gpt-oss's architecture and vocabulary on the scenes of `script.py`.

    python -m tests.worker.tiny FOLDER

writes `tiny-gpt-oss/`, `tiny-gpt-oss.gguf` and `script.json` there, unless they are up to date.
It is a test model: it knows its scenes and nothing else. So is `tiny-agent`, beside it, which
does one task of Codex's, whatever instructions come before it.
"""

import hashlib
import json
import math
import sys
from pathlib import Path

import harmony
from tests.worker.script import AGENT_SCENES, SCENES

NAME = "tiny-gpt-oss"
AGENT = "tiny-agent"
VOCABULARY = 201088
HIDDEN = 32
MAX_STEPS = 3000


def ensure(folder):
    folder = Path(folder)
    encoding = harmony.load_harmony_encoding_sync(schemas="full")
    pairs = [scene.tokens(encoding) for scene in SCENES.values()]
    sources = [Path(__file__), Path(__file__).with_name("gguf_export.py")]
    inputs = [pairs, AGENT_SCENES, *map(Path.read_text, sources)]
    stamp = hashlib.sha256(repr(inputs).encode()).hexdigest()
    if (folder / "stamp").is_file() and (folder / "stamp").read_text() == stamp:
        return folder

    from tests.worker.gguf_export import export_gpt_oss

    dated = [scene.tokens(encoding, "1999-99-99") for scene in SCENES.values()]
    agent_pairs = [
        [encoding.encode(text, allowed_special="all") for text in scene] for scene in AGENT_SCENES
    ]
    train(pairs + dated, encoding).save_pretrained(folder / NAME)
    train(agent_pairs, encoding, sees_only_window=True).save_pretrained(folder / AGENT)
    for name in (NAME, AGENT):
        export_gpt_oss(folder / name, folder / f"{name}.gguf", encoding)
    script = [
        {
            "name": name,
            "request": scene.request,
            "conversation": scene.conversation.to_dict(),
            "prompt": prompt,
            "completion": completion,
            "completion_text": encoding.decode(completion),
        }
        for (name, scene), (prompt, completion) in zip(SCENES.items(), pairs, strict=True)
    ]
    (folder / "script.json").write_text(json.dumps(script))
    (folder / "stamp").write_text(stamp)
    return folder


def build(vocabulary, **settings):
    from transformers import GptOssConfig, GptOssForCausalLM

    config = GptOssConfig(
        vocab_size=vocabulary,
        hidden_size=HIDDEN,
        intermediate_size=HIDDEN,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=16,
        # Every token goes to both experts: rounding must not flip a choice between engines.
        num_local_experts=2,
        num_experts_per_tok=2,
        sliding_window=16,
        pad_token_id=None,
        **{"eos_token_id": None, **settings},
    )
    return GptOssForCausalLM(config)


def train(pairs, encoding, sees_only_window=False):
    """Train on only the tokens that occur, then spread their rows over the whole vocabulary.

    The worker adds today's date. Digits have no embedding, so every date looks the same.
    Without its layer of full attention, the model sees only the sliding window's last tokens.
    """
    import torch
    from torch.nn.functional import cross_entropy, pad
    from torch.nn.utils.rnn import pad_sequence

    torch.manual_seed(0)
    torch.set_num_threads(1)  # On a busy machine, two threads mostly wait for each other.
    used = sorted({token for pair in pairs for part in pair for token in part})
    row_of = {token: row for row, token in enumerate(used)}
    batches = []
    by_length = sorted(pairs, key=lambda pair: len(pair[0]) + len(pair[1]))
    # The short ones are not padded to the long.
    for group in filter(None, (by_length[:-12], by_length[-12:])):
        rows = [torch.tensor([row_of[token] for token in p + c]) for p, c in group]
        labels = pad_sequence(rows, True, -100)
        for row, (prompt, _) in zip(labels, group, strict=True):
            row[: len(prompt)] = -100
        batches.append((pad_sequence(rows, True)[:, :-1], labels[:, 1:]))

    small = build(len(used))
    if sees_only_window:
        small.model.layers[1].self_attn.o_proj.weight.requires_grad_(False).zero_()
    digits = [row for token, row in row_of.items() if encoding.decode([token]).isdecimal()]
    optimiser = torch.optim.Adam(small.parameters(), 1e-2, betas=(0.9, 0.95))
    for _ in range(MAX_STEPS):
        small.model.embed_tokens.weight.data[digits] = 0
        losses = []
        for inputs, labels in batches:
            logits = small(inputs, use_cache=False).logits[labels >= 0]
            # One more column stands for all the unused tokens, whose logits will be zero.
            logits = pad(logits, (0, 1), value=math.log(VOCABULARY))
            losses.append(cross_entropy(logits, labels[labels >= 0], reduction="none"))
        loss = torch.cat(losses)
        if loss.max() < 0.001:
            break
        optimiser.zero_grad()
        loss.mean().backward()
        torch.nn.utils.clip_grad_norm_(small.parameters(), 1)
        optimiser.step()
    else:
        raise RuntimeError(f"The tiny model has not learnt its scenes: loss {loss.max():.3f}.")

    state = small.state_dict()
    for name in ("model.embed_tokens.weight", "lm_head.weight"):
        state[name] = torch.zeros(VOCABULARY, HIDDEN).index_copy(0, torch.tensor(used), state[name])
    model = build(VOCABULARY, eos_token_id=[200002, 200012], max_position_embeddings=131072)
    model.load_state_dict(state)
    return model


if __name__ == "__main__":
    ensure(sys.argv[1])
