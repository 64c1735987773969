import json
import os
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from voxcpm.model.voxcpm import AudioVAE

from harmony import InputError
from harmony.worker import ModelError, load_speech_model
from tests.speech import tiny


@pytest.fixture
def folder(files, tmp_path):
    return shutil.copytree(files / "tiny-voxcpm", tmp_path / "My Voice Model")


def test_the_name_is_the_folders_and_the_rate_is_the_configs(folder, files):
    assert load_speech_model(f"{folder}/").name == "My Voice Model"
    assert load_speech_model(files / "tiny-voxcpm-bin").sample_rate == 44100


def test_a_config_without_a_vae_gets_that_of_the_first_voxcpm(tmp_path):
    config = tiny.settings() | {"feat_dim": 64}
    del config["audio_vae_config"]
    model = load_speech_model(tiny.write_checkpoint(tmp_path, config))
    vae = model._network.audio_vae
    assert (vae.encoder_dim, vae.encoder_rates, vae.latent_dim) == (128, [2, 5, 8, 8], 64)
    assert (vae.decoder_dim, vae.decoder_rates, model.sample_rate) == (1536, [8, 8, 5, 2], 16000)
    assert isinstance(vae, AudioVAE)


@pytest.mark.parametrize("dtype", ["bfloat16", torch.bfloat16])
def test_the_dtype_can_be_chosen(folder, dtype):
    model = load_speech_model(folder, device="cpu", dtype=dtype)
    assert model._network.stop_head.weight.dtype == torch.bfloat16
    assert model.generate("Hi").std() > 0


def test_a_dtype_or_device_that_does_not_exist_is_refused(folder):
    with pytest.raises(InputError, match="dtype must be one of"):
        load_speech_model(folder, dtype="int4")
    with pytest.raises(ModelError, match="abacus"):
        load_speech_model(folder, device="abacus")


@pytest.mark.parametrize(
    "file", ["config.json", "model.safetensors", "audiovae.pth", "tokenizer.json"]
)
def test_a_missing_file_is_named(folder, file):
    (folder / file).unlink()
    with pytest.raises(ModelError, match=f"has no .*{file}"):
        load_speech_model(folder)


@pytest.mark.parametrize("file", ["config.json", "model.safetensors", "audiovae.pth"])
def test_a_file_that_was_cut_short_is_named(folder, file):
    os.truncate(folder / file, 200)
    with pytest.raises(ModelError, match=file):
        load_speech_model(folder)


def test_missing_surplus_and_misshapen_weights_are_named(folder):
    weights = load_file(folder / "model.safetensors")
    weights["spare.weight"] = weights.pop("stop_head.weight")
    weights["stop_proj.bias"] = torch.zeros(3)
    save_file(weights, folder / "model.safetensors")
    vae = torch.load(folder / "audiovae.pth")
    lost, _ = vae["state_dict"].popitem()
    torch.save(vae, folder / "audiovae.pth")
    with pytest.raises(ModelError) as raised:
        load_speech_model(folder)
    assert str(raised.value).splitlines()[1:] == [
        f"  missing: audio_vae.{lost}; stop_head.weight",
        "  surplus: spare.weight",
        "  misshapen: stop_proj.bias is [3], not [32]",
    ]


def test_a_pickle_that_holds_more_than_weights_is_not_run(folder, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"state_dict": MakesAFolder()}, folder / "audiovae.pth")
    with pytest.raises(ModelError, match="more than weights"):
        load_speech_model(folder)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("config", "cause"),
    [({"model_type": "llama"}, "lm_config"), ({"architecture": "voxcpm9"}, "voxcpm9")],
)
def test_another_kind_of_model_is_refused(folder, config, cause):
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(ModelError, match=cause):
        load_speech_model(folder)


def test_a_hub_id_fetches_only_what_is_needed(folder, tmp_path, monkeypatch):
    from tests.worker.hub import mock_hub

    (folder / "pytorch_model.bin").write_text("a second copy")
    (folder / "demo.wav").write_text("a sample")
    with mock_hub(folder, tmp_path / "cache", monkeypatch) as hub:
        assert load_speech_model("makers/Vox").name == "Vox"
    assert {"model.safetensors", "audiovae.pth"} <= hub.fetched
    assert not {"pytorch_model.bin", "demo.wav"} & hub.fetched
