"""An engine with nothing of ours around it, for `benchmarks.worker` to compare with.

Each line in is `[prompts as ids, token count]`; each line out is the tokens per second in all.
transformers gets the prompts as one padded batch, which on a CPU is faster than its continuous
batching. mlx-lm gets them through its `BatchGenerator`.
"""

import json
import sys
import time
from pathlib import Path


def transformers_engine(folder):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(folder, dtype="auto")
    if (folder / "tokenizer.json").exists():  # Any user holds one, as mlx-lm's `load` does.
        model.tokenizer = AutoTokenizer.from_pretrained(folder)

    def generate(prompts, count):
        width = max(map(len, prompts))
        ids = torch.tensor([[0] * (width - len(prompt)) + prompt for prompt in prompts])
        mask = torch.tensor([[0] * (width - len(p)) + [1] * len(p) for p in prompts])
        options = {"attention_mask": mask, "do_sample": False, "pad_token_id": 0}
        return model.generate(ids, max_new_tokens=count, **options)[:, width:].numel()

    return generate


def mlx_engine(folder):
    from mlx_lm.generate import BatchGenerator
    from mlx_lm.utils import load_model, load_tokenizer

    if (folder / "tokenizer.json").exists():
        model, _ = load_model(folder)
        model.tokenizer = load_tokenizer(folder)
    else:
        model = tiny_mlx_model(folder)

    def generate(prompts, count):
        batches = BatchGenerator(model, max_tokens=count)
        batches.insert(prompts)
        written = 0
        while responses := batches.next_generated():
            written += len(responses)
        batches.close()
        return written

    return generate


def tiny_mlx_model(folder):
    """mlx-lm cannot load gpt-oss as transformers saves it, so our loader makes its model."""
    from harmony.worker.engines.checkpoint import Checkpoint
    from harmony.worker.engines.mlx_loading import load_mlx_model

    config = json.loads((folder / "config.json").read_text())
    return load_mlx_model(Checkpoint("tiny", folder, [folder / "model.safetensors"], config, {}))


if __name__ == "__main__":
    generate = {"cpu": transformers_engine, "mlx": mlx_engine}[sys.argv[1]](Path(sys.argv[2]))
    for line in sys.stdin:
        start = time.perf_counter()
        written = generate(*json.loads(line))
        print(written / (time.perf_counter() - start), flush=True)
