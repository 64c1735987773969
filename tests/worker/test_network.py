"""Reusing the KV cache never changes a reply.

These models have large random weights: unlike the trained one, they notice every wrong token.
"""

import asyncio
import json
import random
from contextlib import aclosing
from itertools import islice

import pytest
import torch
from transformers import GptOssForCausalLM, LlamaConfig, LlamaForCausalLM

from harmony.inference import Sampling
from harmony.inference.backends.base import Job
from harmony.worker.backends.caches import Caches
from harmony.worker.backends.checkpoint import Checkpoint
from harmony.worker.backends.cpu import TorchNetwork
from harmony.worker.backends.mlx import MlxNetwork
from harmony.worker.loading import Wishes, load_backend
from tests.worker import tiny

VOCABULARY = 64


@pytest.fixture(scope="module", params=["sliding windows", "full attention"])
def checkpoint(request, tmp_path_factory):
    torch.manual_seed(0)
    if request.param == "sliding windows":
        config = tiny.build(VOCABULARY, initializer_range=0.3).config
        config.rope_parameters["truncate"] = True  # mlx-lm's YaRN knows no other way.
        model = GptOssForCausalLM(config)
    else:
        shape = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
        config = LlamaConfig(
            vocab_size=VOCABULARY, num_hidden_layers=2, initializer_range=0.3, **shape
        )
        model = LlamaForCausalLM(config)
    folder = tmp_path_factory.mktemp("random")
    model.save_pretrained(folder)
    config = json.loads((folder / "config.json").read_text())
    return Checkpoint("random", folder, [folder / "model.safetensors"], config, {})


def job(prompt, max_tokens=0):
    return Job(prompt, Sampling(temperature=0), max_tokens)


def reply(network, prompt, length=6):
    cached = network.rewind_for(prompt)
    tokens = network.generate(job(prompt), None)
    written = list(islice((token for token in tokens if token is not None), length))
    tokens.close()
    return cached, written


def words(chance, count):
    return chance.choices(range(VOCABULARY), k=count)


@pytest.mark.parametrize("kind", [TorchNetwork, MlxNetwork])
def test_any_sequence_of_prompts_gets_the_replies_of_an_empty_cache(checkpoint, kind):
    reused, fresh = kind(checkpoint), kind(checkpoint)
    reused.chunk_size = 8  # Enough checkpoints that some are thinned out.
    chance = random.Random(0)
    history, saved = words(chance, 150), 0
    for _ in range(25):
        cut = chance.choice([len(history), len(history) - 6, chance.randrange(1, len(history))])
        prompt = history[:cut] + words(chance, chance.choice([0, 1, 20]))
        length = chance.choice([6, 6, 70])
        cached, written = reply(reused, prompt, length)
        fresh.reset()
        assert written == reply(fresh, prompt, length)[1]
        history, saved = prompt + written, saved + cached
    assert saved > 1000


@pytest.mark.parametrize("kind", [TorchNetwork, MlxNetwork])
def test_a_turn_that_drops_the_last_reply_keeps_the_whole_last_prompt(checkpoint, kind):
    network, prompt = kind(checkpoint), words(random.Random(1), 100)
    _, written = reply(network, prompt, 40)
    assert reply(network, [*prompt, (written[0] + 1) % VOCABULARY, 5])[0] >= len(prompt) - 1


@pytest.mark.parametrize("kind", [TorchNetwork, MlxNetwork])
def test_a_cancel_inside_a_long_prompt_is_noticed_and_leaves_a_true_cache(checkpoint, kind):
    network, prompt = kind(checkpoint), words(random.Random(2), 100)
    network.chunk_size = 8
    assert list(islice(network.generate(job(prompt), None), 2)) == [None, None]
    assert reply(network, prompt) == (16, reply(kind(checkpoint), prompt)[1])


@pytest.mark.parametrize("kind", [TorchNetwork, MlxNetwork])
@pytest.mark.parametrize("budget", [0, 1 << 30])
def test_interleaved_conversations_keep_their_caches_within_the_budget(checkpoint, kind, budget):
    chance, fresh = random.Random(4), kind(checkpoint)
    caches, opening = Caches(kind(checkpoint), budget), words(chance, 30)
    prompts, reused = [opening + words(chance, 60) for _ in range(4)], []
    for _ in range(3):
        for prompt in prompts:
            with caches.lend(prompt) as network:
                cached, written = reply(network, prompt)
            fresh.reset()
            assert written == reply(fresh, prompt)[1]
            prompt += written[:3] + words(chance, 2)
            reused.append(cached >= len(prompt) - 12)
    assert reused == [False] * 4 + [budget > 0] * 8


def test_mlx_and_transformers_agree_on_a_checkpoint_that_transformers_saved(checkpoint):
    prompt = words(random.Random(3), 300)
    assert reply(MlxNetwork(checkpoint), prompt, 30) == reply(TorchNetwork(checkpoint), prompt, 30)


def test_a_failure_between_two_layers_leaves_no_trace(folder, encoding):
    engine = load_backend(folder, Wishes("cpu"), encoding)

    async def run(prompt):
        async with aclosing(engine.generate(job(prompt, 5))) as steps:
            return [step async for step in steps]

    def fail(*_):
        raise MemoryError

    expected = asyncio.run(run([1, 2, 3]))
    hook = engine._network._model.model.layers[1].register_forward_pre_hook(fail)
    with hook, pytest.raises(MemoryError):
        asyncio.run(run([1, 2, 3, 4]))
    assert asyncio.run(run([1, 2, 3])) == expected
