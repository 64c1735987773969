"""`load_model`: finding the files, choosing the engine, and checking the weights."""

import asyncio
import json
import os
import shutil
from types import SimpleNamespace
from unittest.mock import Mock

import mlx.core as mx
import mlx.nn
import pytest
from huggingface_hub.utils._xet_progress_reporting import XetDownloadProgressReporter
from mlx.utils import tree_flatten

import harmony
from harmony.inference.request import Request
from harmony.worker import ModelError, extras, load_model, loading
from harmony.worker.hub import _reporting_bar
from tests.inference.loopback import free_port
from tests.worker.hub import mock_hub, use_hub
from tests.worker.script import GREETING, SCENES

both = pytest.mark.parametrize("engine", ["cpu", "mlx"])


def say(model, scene="greeting", **sampling):
    async def texts():
        events = model.stream(SCENES[scene].conversation, temperature=0, max_tokens=60, **sampling)
        return [event.message.text async for event in events if event.type == "message_end"]

    return asyncio.run(texts())[-1]


@pytest.fixture
def copy(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "my model")


def take_weights(folder):
    weights = mx.load(str(folder / "model.safetensors"))
    mx.eval(weights)
    (folder / "model.safetensors").unlink()
    return weights


def save(weights, path):
    path.parent.mkdir(exist_ok=True)
    mx.save_safetensors(str(path), weights, {"format": "pt"})


def configure(folder, **settings):
    config = json.loads((folder / "config.json").read_bytes())
    (folder / "config.json").write_text(json.dumps(config | settings), "utf-8-sig")


def as_published(folder):
    """Pack the experts as OpenAI does: MXFP4 blocks and scales."""
    weights = take_weights(folder)
    for name in [name for name in weights if name.endswith(("gate_up_proj", "down_proj"))]:
        packed, scales = mx.quantize(mx.contiguous(weights.pop(name).swapaxes(1, 2)), mode="mxfp4")
        weights[f"{name}_blocks"] = packed.view(mx.uint8).reshape(*scales.shape, 16)
        weights[f"{name}_scales"] = scales
    weights = {k: v.astype(mx.bfloat16) if v.dtype == mx.float32 else v for k, v in weights.items()}
    save(weights, folder / "model.safetensors")
    configure(folder, quantization_config={"quant_method": "mxfp4"}, dtype="bfloat16")


@both
def test_a_model_can_be_used_from_several_event_loops_and_then_closed(folder, engine):
    with load_model(folder, engine=engine) as model:
        assert (model.name, model.engine, model.speaks_harmony) == ("tiny-gpt-oss", engine, True)
        assert [say(model), say(model, stop="?")] == [GREETING, GREETING[:-1]]
    with pytest.raises(harmony.HarmonyError, match="closed"):
        say(model)


@both
def test_weights_are_found_under_any_name_and_in_sub_folders_but_not_in_second_copies(copy, engine):
    weights = take_weights(copy)
    save({"lm_head.weight": weights.pop("lm_head.weight")}, copy / "parts" / "head.safetensors")
    save(weights, copy / "weights.safetensors")
    save({"block.0.other": mx.zeros(1)}, copy / "original" / "model.safetensors")
    (copy / "._weights.safetensors").write_text("what macOS leaves on a memory stick")
    assert say(load_model(copy, engine=engine)) == GREETING


@both
def test_mxfp4_experts_load_as_openai_publishes_them(copy, engine):
    as_published(copy)
    assert say(load_model(copy, engine=engine)) == GREETING


def test_mlx_quantises_exactly_the_layers_that_have_scales(copy):
    def chosen(path, _):
        if path.endswith("experts.up_proj"):
            return {"group_size": 32, "bits": 4, "mode": "mxfp4"}
        return path.endswith(("o_proj", "lm_head")) and {"group_size": 32, "bits": 8}

    with load_model(copy, engine="mlx") as plain:
        network = plain._backend._network._model
        mlx.nn.quantize(network, class_predicate=chosen)
        take_weights(copy)
        save(dict(tree_flatten(network.parameters())), copy / "model.safetensors")
    configure(copy, quantization={"group_size": 64, "bits": 4})

    model = load_model(copy)
    layers = model._backend._network._model.named_modules()
    modes = {(path.rpartition(".")[2], layer.mode) for path, layer in layers if "scales" in layer}
    assert modes == {("up_proj", "mxfp4"), ("o_proj", "affine"), ("lm_head", "affine")}
    assert (model.engine, say(model)) == ("mlx", GREETING)
    with pytest.raises(ModelError, match="quantised for MLX"):
        load_model(copy, engine="cpu")


@both
def test_missing_surplus_and_misshapen_weights_are_named(copy, engine):
    weights = take_weights(copy)
    weights["model.spare.weight"] = weights.pop("model.layers.1.input_layernorm.weight")
    weights["model.norm.weight"] = mx.zeros(3)
    save(weights, copy / "model.safetensors")
    with pytest.raises(ModelError) as raised:
        load_model(copy, engine=engine)
    assert str(raised.value).splitlines()[1:] == [
        "  missing: model.layers.1.input_layernorm.weight",
        "  surplus: model.spare.weight",
        "  misshapen: model.norm.weight is [3], not [32]",
    ]


@both
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda f: (f / "config.json").unlink(), "has no config.json"),
        (lambda f: (f / "config.json").write_text("{"), "config.json is not valid JSON"),
        (lambda f: configure(f, model_type="abacus"), "abacus"),
        (lambda f: (f / "model.safetensors").unlink(), "has no safetensors"),
        (lambda f: os.truncate(f / "model.safetensors", 99_999), "model.safetensors is damaged"),
        (
            lambda f: (f / "model.safetensors").rename(f / "model-00001-of-00002.safetensors"),
            "has no model-00002-of-00002.safetensors",
        ),
    ],
)
def test_a_damaged_folder_is_explained(copy, engine, damage, cause):
    damage(copy)
    with pytest.raises(ModelError, match=cause):
        load_model(copy, engine=engine)


def test_something_that_names_no_model_is_explained(tmp_path):
    with pytest.raises(ModelError, match="neither a folder nor a hub id"):
        load_model(str(tmp_path / "absent"))
    with pytest.raises(harmony.InputError, match="auto, mlx, cpu, remote"):
        load_model(tmp_path, engine="gpu")
    with pytest.raises(harmony.InputError, match="address"):
        load_model(str(tmp_path), engine="remote")


def test_extra_stop_tokens_end_a_turn(folder, encoding):
    assert say(load_model(folder, stop_tokens=[" can"])) == "Hello! How"
    with pytest.raises(harmony.InputError, match="not one token"):
        load_model(folder, stop_tokens=["several words"])


def test_the_default_prompt_instructs_only_a_conversation_without_instructions(folder, encoding):
    defaults = load_model(folder, default_prompt="Be brief.")._backend.defaults

    def prompt(conversation):
        request = Request(conversation, encoding).with_defaults(defaults)
        return encoding.render_prompt(request.conversation).text

    with_tools = SCENES["call"].conversation
    assert "developer<|message|># Instructions\n\nBe brief.\n\n# Tools" in prompt(with_tools)
    assert with_tools == SCENES["call"].conversation
    assert "Be brief.<|end|><|start|>user" in prompt(SCENES["greeting"].conversation)
    assert "Be brief." not in prompt(harmony.from_openai([{"role": "system", "content": "Rhyme."}]))


@pytest.mark.parametrize(
    ("apple", "installed", "expected"),
    [
        (False, {"gguf", "cpu", "mlx"}, "gguf"),
        (False, {"cpu", "mlx"}, "cpu"),
        (False, {"mlx"}, "mlx"),
        (True, {"gguf", "cpu", "mlx"}, "mlx"),
    ],
)
def test_auto_picks_the_fastest_engine_that_is_there(copy, monkeypatch, apple, installed, expected):
    (copy / "model.gguf").touch()
    monkeypatch.setattr(loading.capacity, "metal_limit", loading.capacity.memory_limit)
    monkeypatch.setattr(extras, "APPLE_SILICON", apple)
    monkeypatch.setattr(loading, "_is_installed", installed.__contains__)
    assert loading._choose(loading.Source("model", copy), "auto", None).runner == expected


def test_auto_passes_over_an_engine_that_would_not_fit(copy, monkeypatch):
    as_published(copy)
    configure(copy, num_local_experts=1_000_000)  # Unpacked by transformers, they would take 9 GB.
    monkeypatch.setenv("HARMONY_MEMORY_GB", "1")
    assert loading._choose(loading.Source("model", copy), "auto", None).runner == "mlx"
    with pytest.raises(ModelError, match=r"needs about 9\.0 GB of memory"):
        load_model(copy, engine="cpu")


@both
def test_a_missing_engine_names_its_extra(folder, engine, monkeypatch):
    monkeypatch.setitem(extras._MODULES, engine, ("not_installed",))
    with pytest.raises(harmony.MissingExtraError, match=rf'pip install "\.\[{engine}\]"'):
        load_model(folder, engine=engine)


def test_one_gguf_file_is_chosen_among_many(tmp_path):
    parts = ["big/m-F16-00001-of-00002.gguf", "big/m-F16-00002-of-00002.gguf"]
    sizes = {
        "mmproj-Q4_K_M.gguf": 1,
        "m-Q2_K.gguf": 2,
        "m-Q4_K_M.gguf": 4,
        **dict.fromkeys(parts, 8),
    }
    source = loading.Source("model", tmp_path, sizes)
    assert loading.weights.gguf_files(source, None) == ["m-Q4_K_M.gguf"]
    assert loading.weights.gguf_files(source, "f16") == parts
    with pytest.raises(ModelError, match="Q5"):
        loading.weights.gguf_files(source, "Q5")


@pytest.fixture
def hub(copy, tmp_path, monkeypatch):
    save({"block.0.other": mx.zeros(1)}, copy / "original" / "model.safetensors")
    for unneeded in ("README.md", "tokenizer.json", "pytorch_model.bin"):
        (copy / unneeded).write_text("not needed")
    with mock_hub(copy, tmp_path / "cache", monkeypatch) as hub:
        yield hub


def test_a_hub_id_fetches_only_the_files_needed_and_reports_progress(hub, copy):
    progress = []
    model = load_model("someone/tiny", on_progress=lambda *counts: progress.append(counts))
    assert (model.name, say(model)) == ("someone/tiny", GREETING)
    assert hub.fetched == {"config.json", "generation_config.json", "model.safetensors"}
    size = (copy / "model.safetensors").stat().st_size
    assert progress == sorted(progress)
    assert progress[0] < progress[-1] == (size, size)


@pytest.mark.parametrize("refusal", [401, 403, None])
def test_the_local_copy_serves_when_the_hub_does_not(hub, tmp_path, monkeypatch, caplog, refusal):
    load_model("someone/tiny").close()
    hub.refusal = refusal
    if refusal is None:
        use_hub(f"http://127.0.0.1:{free_port()}", tmp_path / "cache", monkeypatch)
    assert say(load_model("someone/tiny")) == GREETING
    assert ("refused access" if refusal else "out of reach") in caplog.text
    assert "Using the local copy of someone/tiny" in caplog.text
    with pytest.raises(ModelError, match="no local copy"):
        load_model("someone/other")


@pytest.mark.parametrize(("memory", "cause"), [("8", "of memory"), ("1e9", "the disk of")])
def test_a_model_that_cannot_fit_is_refused_before_its_download(hub, monkeypatch, memory, cause):
    hub.sizes["model.safetensors"] = 10**17
    monkeypatch.setenv("HARMONY_MEMORY_GB", memory)
    with pytest.raises(ModelError, match=cause):
        load_model("someone/tiny")
    assert "model.safetensors" not in hub.fetched


def test_draft_heads_and_other_companions_are_not_taken_for_the_model(tmp_path):
    others = ["eagle3-m-Q8_0.gguf", "mtp-m-Q8_0.gguf", "m-dflash-Q8_0.gguf", "imatrix.gguf"]
    source = loading.Source("model", tmp_path, {**dict.fromkeys(others, 1), "m-Q8_0.gguf": 9})
    for variant in (None, "Q8_0"):
        assert loading.weights.gguf_files(source, variant) == ["m-Q8_0.gguf"]
    del source.sizes["m-Q8_0.gguf"]
    with pytest.raises(ModelError, match="Q8_0"):
        loading.weights.gguf_files(source, "Q8_0")


@pytest.mark.parametrize(("lost", "has_index"), [(2, False), (2, True), (0, True)])
def test_a_lost_shard_is_named_where_they_count_from_zero(tmp_path, lost, has_index):
    names = [f"model-{number:05}-of-00002.safetensors" for number in range(3)]
    for name in {*names} - {names[lost]}:
        (tmp_path / name).touch()
    if has_index:
        index = {"weight_map": dict(enumerate(names))}
        (tmp_path / "model.safetensors.index.json").write_text(json.dumps(index))
    with pytest.raises(ModelError, match=names[lost]):
        loading.weights.safetensors_files(loading.Source("model", tmp_path))


def test_a_new_commit_upstream_needs_no_room_for_what_is_cached(hub, monkeypatch, caplog):
    load_model("someone/tiny").close()
    hub.commit = "beef" + "0" * 36
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    assert say(load_model("someone/tiny")) == GREETING
    assert "local copy" not in caplog.text


def test_progress_only_grows_when_xet_reports_two_counts():
    seen = []
    bars = {"reconstruction_desc": "", "transfer_desc": "", "total": 100, "log_level": 30}
    with XetDownloadProgressReporter(
        **bars, name="x", tqdm_class=_reporting_bar(seen.append)
    ) as xet:
        for written, arrived in [(0, 30), (10, 60), (64, 90), (100, 90)]:
            counts = {"total_bytes_completed": written, "total_transfer_bytes_completed": arrived}
            xet.update_progress(
                Mock(
                    **counts,
                    total_bytes=100,
                    total_bytes_completion_rate=1,
                    total_transfer_bytes_completion_rate=1,
                )
            )
    assert seen == sorted(seen)
    assert {30, 60, 90, 100} <= set(seen)


def test_mxfp4_is_unpacked_even_where_triton_is_installed(copy, monkeypatch):
    as_published(copy)
    for name in ("is_triton_available", "is_kernels_available"):
        monkeypatch.setattr(f"transformers.quantizers.quantizer_mxfp4.{name}", lambda *_: True)
    assert say(load_model(copy, engine="cpu")) == GREETING


def test_a_mac_budgets_on_what_metal_may_use(hub, gguf, monkeypatch):
    """With a 16 GB Mac's figures. This runs on no Mac."""
    monkeypatch.setattr(extras, "APPLE_SILICON", True)
    monkeypatch.setattr(loading.capacity, "memory_limit", lambda: 16 << 30)
    monkeypatch.setattr(mx, "device_info", lambda: {"max_recommended_working_set_size": 11 << 30})
    assert loading.default_model() == loading.GGUF_MODEL
    hub.sizes["model.safetensors"] = 13_800_000_000
    with pytest.raises(ModelError, match=r"Metal may use 11.8 GB.*GGUF.*--n-cpu-moe"):
        load_model("someone/tiny", engine="mlx")
    assert "model.safetensors" not in hub.fetched

    monkeypatch.setattr(mx, "device_info", lambda: {"max_recommended_working_set_size": 1 << 29})
    with load_model(gguf) as model:
        assert "--n-cpu-moe" in model._backend._flags
        assert say(model) == GREETING
