"""Follows docs/training.md with the tiny model, which then answers as it was taught."""

import json
import math
import re
import shlex
import shutil

import pytest

from tests.support import ROOT, run_harmony
from tests.worker import serving, tiny
from tests.worker.script import GREETING, ask

PAGE = (ROOT / "docs" / "training.md").read_text(encoding="utf-8")
MODEL = "openai/gpt-oss-20b"
# To learn an answer by heart, the tiny model needs other steps.
FOR_THE_TINY_MODEL = {
    "num_train_epochs=3, learning_rate=2e-4": "num_train_epochs=25, learning_rate=2e-2",
    '"iters": 1000, "learning_rate": 1e-5': '"iters": 12, "learning_rate": 3e-4',
}


def block(language, holding):
    blocks = re.findall(rf"(?ms)^```{language}\n(.*?)^```$", PAGE)
    return next(code for code in blocks if holding in code)


@pytest.fixture(scope="module")
def model(tokenizer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    shutil.copytree(tiny.ensure(serving.MODELS / "tiny") / tiny.NAME, folder, dirs_exist_ok=True)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def mlx_model(model, tmp_path_factory):
    """mlx-lm reads gpt-oss's experts as published, in MXFP4, or in its own layout, as here."""
    import mlx.core as mx

    folder = shutil.copytree(model, tmp_path_factory.mktemp("mlx"), dirs_exist_ok=True)
    weights = mx.load(str(model / "model.safetensors"))
    for name in [name for name in weights if name.endswith(("gate_up_proj", "down_proj"))]:
        weights[f"{name}.weight"] = mx.contiguous(weights.pop(name).swapaxes(1, 2))
    mx.save_safetensors(str(folder / "model.safetensors"), weights)
    config = json.loads((model / "config.json").read_text())
    rope = config["rope_parameters"]
    config |= {"rope_theta": rope["rope_theta"], "rope_scaling": rope}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """Makes the page's `train.jsonl`, and gives a function that runs its Python."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    (tmp_path / "chats.jsonl").write_text(block("json", "messages"))
    status, _, said = run_harmony(*shlex.split(block("sh", "harmony dataset"))[1:])
    assert (status, said) == (0, block("text", "Wrote"))

    def run(holding, model, changes=FOR_THE_TINY_MODEL):
        code = block("python", holding)
        if MODEL not in code:  # It loads the model as the first example does.
            code = block("python", MODEL).partition("trainer = ")[0] + code
        code = code.replace(MODEL, str(model))
        for written, used in changes.items():
            code = code.replace(written, used)
        exec(code, namespace := {"__name__": __name__})
        return namespace

    return run


@pytest.mark.parametrize(("trainer", "folder"), [("SFTConfig", "model"), ("mlx_lm", "mlx_model")])
def test_a_trained_adapter_answers_as_it_was_taught(follow, request, trainer, folder):
    follow(trainer, model := request.getfixturevalue(folder))
    taught = json.loads(block("json", "messages"))["messages"][-1]["content"]
    arguments = shlex.split(block("sh", "harmony serve").replace(MODEL, str(model)))[2:]
    with serving.worker(*arguments) as served:
        assert served.chat(ask("Hello!")).choices[0].message.content == taught != GREETING


def test_the_trl_example_runs_as_printed_and_adapts_only_attention(follow, model):
    weights = dict(follow("SFTConfig", model, changes={})["trainer"].model.named_parameters())
    trained = {name.split(".")[-4] for name, w in weights.items() if "lora_B" in name and w.any()}
    assert trained == {"q_proj", "k_proj", "v_proj", "o_proj"}
    assert all("self_attn" in name for name, weight in weights.items() if weight.requires_grad)


def test_a_step_of_dpo_runs_on_our_tokens(follow, model, tmp_path):
    row = {"prompt": "Hello!", "chosen": "You are welcome.", "rejected": GREETING}
    assert run_harmony("dataset", "-", "pairs.jsonl", stdin=json.dumps(row).encode())[0] == 0
    pair = json.loads((tmp_path / "pairs.jsonl").read_text())
    names = follow("DPOConfig", model)
    (batch,) = names["trainer"].get_train_dataloader()
    chosen = pair["prompt_ids"] + pair["chosen_ids"]
    assert batch["input_ids"][0, : len(chosen)].tolist() == chosen
    # Before its first step the model is its own reference, and prefers neither.
    assert names["result"].training_loss == pytest.approx(math.log(2), abs=0.01)
    weights = dict(names["trainer"].model.named_parameters())
    assert any(weight.any() for name, weight in weights.items() if "lora_B" in name)


def test_the_rollout_prints_what_the_page_says(capsys):
    exec(block("python", "Rollout("), {})
    assert capsys.readouterr().out == block("text", "<|call|>")


def test_the_workers_log_is_filtered_as_the_page_says(tmp_path):
    shutil.copy(ROOT / "tests/cases/request-log-1.jsonl", tmp_path / "requests.jsonl")
    _, _, said = run_harmony(*shlex.split(block("sh", "--where"))[1:], cwd=tmp_path)
    assert "Wrote 8 rows" in said
