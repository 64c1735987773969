"""Reusing the KV cache never changes a reply, and nor does sharing a pass.

These models have large random weights: unlike the trained one, they notice every wrong token.
"""

import asyncio
import json
import random
from contextlib import aclosing

import numpy
import pytest
import torch
from transformers import AutoModelForCausalLM, GptOssForCausalLM, LlamaConfig, LlamaForCausalLM

from harmony.inference import Sampling
from harmony.inference.backend import Job
from harmony.worker.engines.batcher import Batcher, RunningJob
from harmony.worker.engines.caches import Caches
from harmony.worker.engines.checkpoint import Checkpoint
from harmony.worker.engines.cpu import TorchNetwork
from harmony.worker.engines.mlx import MlxNetwork
from harmony.worker.engines.network import SharedPass
from harmony.worker.loading import LoadOptions, load_backend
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
        shape = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 4}
        config = LlamaConfig(
            num_key_value_heads=2,
            vocab_size=VOCABULARY,
            num_hidden_layers=2,
            initializer_range=0.3,
            **shape,
        )
        model = LlamaForCausalLM(config)
    folder = tmp_path_factory.mktemp("random")
    model.save_pretrained(folder)
    config = json.loads((folder / "config.json").read_text())
    return Checkpoint("random", folder, [folder / "model.safetensors"], config, {})


def job(prompt, max_tokens=0, **settings):
    return Job(prompt, Sampling(**{"temperature": 0, **settings}), max_tokens, logprobs=1)


def reply(network, prompt, length=6):
    cached, written = network.rewind_for(prompt), []
    while network.feed_chunk(prompt):
        pass
    batch = SharedPass([network.sampler(job(prompt), None)])
    while len(written) < length:
        written += [token for token in batch.step() if token is not None]
    return cached, written


class Recorded(RunningJob):
    def __init__(self, job, grammar=None):
        super().__init__(job)
        self.grammar, self.tokens, self.logprobs, self.error = grammar, [], [], None

    def begin(self):
        pass

    def report(self, *progress):
        pass

    def take(self, token):
        self.tokens.append(token)
        self.logprobs.append(self.sampler.logprobs[0][1])
        return len(self.tokens) < self.job.max_tokens

    def end(self, error):
        self.error = error


def run_all(batcher, runs, gap=0):
    """Each joins `gap` rounds after the one before. Gives the count of rounds."""
    waiting, rounds = list(runs), 0
    while waiting or batcher.runs:
        while waiting and (len(runs) - len(waiting)) * gap <= rounds:
            batcher.add(waiting.pop(0))
        batcher.advance()
        rounds += 1
    return rounds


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
    assert [network.feed_chunk(prompt), network.feed_chunk(prompt)] == [True, True]
    assert reply(network, prompt) == (16, reply(kind(checkpoint), prompt)[1])


@pytest.mark.parametrize("kind", [TorchNetwork, MlxNetwork])
@pytest.mark.parametrize("budget", [0, 1 << 30])
def test_interleaved_conversations_keep_their_caches_within_the_budget(checkpoint, kind, budget):
    chance, fresh = random.Random(4), kind(checkpoint)
    caches, opening = Caches(kind(checkpoint), budget), words(chance, 30)
    prompts, reused = [opening + words(chance, 60) for _ in range(4)], []
    for _ in range(3):
        for prompt in prompts:
            cached, written = reply(network := caches.take(prompt), prompt)
            caches.keep(network, prompt)
            fresh.reset()
            assert written == reply(fresh, prompt)[1]
            prompt += written[:3] + words(chance, 2)
            reused.append(cached >= len(prompt) - 12)
    assert reused == [False] * 4 + [budget > 0] * 8


@pytest.mark.parametrize("kind", [TorchNetwork, MlxNetwork])
def test_jobs_that_join_and_leave_a_batch_get_the_replies_that_they_get_alone(checkpoint, kind):
    chance, network = random.Random(5), kind(checkpoint)
    settings = [
        {},
        {"temperature": 1, "seed": 7},
        {"repetition_penalty": 1.5, "presence_penalty": 1},
    ]
    prompts = [words(chance, length) for length in (40, 1, 2, 15, 700, 17, 90)]
    together = Batcher(Caches(network, 1 << 30))
    for turn in range(2):
        jobs = [job(p, chance.choice([3, 30, 70]), **chance.choice(settings)) for p in prompts]
        runs, alone = list(map(Recorded, jobs)), list(map(Recorded, jobs))
        run_all(together, runs, gap=2)
        for run, lone in zip(runs, alone, strict=True):
            run_all(Batcher(Caches(network, 0)), [lone])
            assert (run.error, run.tokens) == (None, lone.tokens)
            assert run.logprobs == pytest.approx(lone.logprobs, abs=1e-3)
            assert run.cached >= turn * (len(run.job.prompt) - 4 - 64)
        # The last reply goes on whole, or from before its end.
        kept = [run.tokens[: chance.choice([None, -2])] for run in runs]
        prompts = [p + said + words(chance, 2) for p, said in zip(prompts, kept, strict=True)]


@pytest.mark.parametrize("kind", [TorchNetwork, MlxNetwork])
def test_jobs_share_their_passes_and_one_that_fails_or_is_cancelled_harms_no_other(
    checkpoint, kind, monkeypatch
):
    class Failing:
        left = 5

        def allowed(self, size):
            self.left -= 1
            if not self.left:
                raise ValueError("No token fits.")
            return numpy.arange(size) < 8

        def accept(self, token):
            pass

    chance, network, rows = random.Random(6), kind(checkpoint), []
    jobs = [job(words(chance, 20 + 3 * at), 20) for at in range(4)]
    expected = [reply(network.copy(), each.prompt, 20)[1] for each in jobs]
    forward = kind._forward
    monkeypatch.setattr(kind, "_forward", lambda *a: rows.append(len(a[2])) or forward(*a))
    failing, cancelled, *others = Recorded(jobs[0], Failing()), *map(Recorded, jobs[1:])
    batcher = Batcher(Caches(network, 1 << 30))
    for run in (failing, cancelled, *others):
        batcher.add(run)
    for _ in range(10):
        batcher.advance()
    cancelled.cancelled.set()
    run_all(batcher, [])
    assert (str(failing.error), max(failing.tokens) < 8) == ("No token fits.", True)
    assert [run.tokens for run in others] == expected[2:]
    assert (rows[-1], max(rows), len(rows) <= 26) == (2, 4, True)
    again = Recorded(job(jobs[1].prompt + cancelled.tokens, 3))
    run_all(batcher, [again])
    assert cancelled.tokens + again.tokens == expected[1][: len(cancelled.tokens) + 3]
    assert again.cached >= len(jobs[1].prompt) - 1


def test_a_packed_pass_gives_the_reply_of_transformers_own_generate(checkpoint):
    network, prompt = TorchNetwork(checkpoint), words(random.Random(7), 300)
    plain = AutoModelForCausalLM.from_pretrained(checkpoint.folder)
    expected = plain.generate(torch.tensor([prompt]), max_new_tokens=30, eos_token_id=None)
    assert (network.can_batch, reply(network, prompt, 30)[1]) == (True, expected[0, 300:].tolist())


def test_jobs_of_a_model_that_cannot_share_a_pass_take_turns(tmp_path):
    shape = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    rope = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 100.0}
    config = LlamaConfig(vocab_size=VOCABULARY, num_hidden_layers=1, rope_parameters=rope, **shape)
    LlamaForCausalLM(config).save_pretrained(tmp_path)
    weights = [tmp_path / "model.safetensors"]
    network = TorchNetwork(Checkpoint("random", tmp_path, weights, config.to_dict(), {}))
    runs = [Recorded(job([5] * length, 6)) for length in (3, 9)]
    assert (network.can_batch, run_all(Batcher(Caches(network, 0)), runs)) == (False, 6)
    assert [run.tokens for run in runs] == [reply(network, run.job.prompt)[1] for run in runs]


def test_mlx_and_transformers_agree_on_a_checkpoint_that_transformers_saved(checkpoint):
    prompt = words(random.Random(3), 300)
    assert reply(MlxNetwork(checkpoint), prompt, 30) == reply(TorchNetwork(checkpoint), prompt, 30)


def test_a_failure_between_two_layers_leaves_no_trace(folder, encoding):
    engine = load_backend(folder, LoadOptions("cpu"), encoding)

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
