"""Our speech model beside the makers' own, on the same tiny checkpoints."""

import asyncio
import io

import numpy as np
import pytest
import soundfile
import torch
import torchaudio
from numpy.testing import assert_array_equal
from voxcpm.model.voxcpm import VoxCPMModel
from voxcpm.model.voxcpm2 import VoxCPM2Model

from harmony import InputError, LimitError
from harmony.worker import load_speech_model
from tests.speech import tiny

TEXT = "Hello world. 你好。"
PATCH = 1280


@pytest.fixture(scope="module", params=["tiny-voxcpm", "tiny-voxcpm-bin"])
def pair(request, files):
    folder = files / request.param
    return load_speech_model(folder), VoxCPMModel.from_local(folder, optimize=False, device="cpu")


def clip(samples, rate=16000, **options):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, **{"format": "WAV", **options})
    return file.getvalue()


def calls_of(layer):
    calls = []
    return calls, layer.register_forward_pre_hook(lambda *_: calls.append(1))


@pytest.mark.parametrize(
    "settings", [{}, {"min_len": 6, "inference_timesteps": 4, "cfg_value": 1.5}]
)
def test_plain_speech_equals_the_makers(pair, settings):
    ours, theirs = pair
    torch.manual_seed(7)
    expected = theirs.generate(target_text=TEXT, **settings)[0].numpy()
    assert expected.std() > 0
    assert_array_equal(ours.generate(TEXT, seed=7, **settings), expected)
    torch.manual_seed(7)
    assert_array_equal(ours.generate(TEXT, **settings), expected)
    assert not np.array_equal(ours.generate(TEXT, seed=8, **settings), expected)


def test_a_cloned_voice_equals_the_makers(pair, files):
    ours, theirs = pair
    # The makers' `build_prompt_cache` needs FFmpeg to read a file; these are its other steps.
    samples = torch.from_numpy(soundfile.read(files / "clip.wav", dtype="float32")[0])[None]
    samples = torchaudio.functional.resample(samples, 16000, theirs.sample_rate)
    samples = torch.nn.functional.pad(samples, (-samples.shape[1] % PATCH, 0))
    with torch.inference_mode():
        features = theirs.audio_vae.encode(samples, theirs.sample_rate).view(8, -1, 2)
    cache = {"prompt_text": tiny.TRANSCRIPT, "audio_feat": features.permute(1, 2, 0)}
    torch.manual_seed(7)
    expected = theirs.generate_with_prompt_cache(TEXT, cache)[0][0].numpy()

    voice = ours.build_prompt_cache(tiny.TRANSCRIPT, files / "clip.wav")
    assert_array_equal(ours.generate(TEXT, voice, seed=7), expected)
    assert not np.array_equal(ours.generate(TEXT, seed=7), expected)


def test_a_voice_is_encoded_once_and_sounds_the_same_the_second_time(model):
    data = clip(tiny.hum(pitch=301))
    calls, hook = calls_of(model._network.audio_vae.encoder)
    with hook:
        first = model.generate(TEXT, model.build_prompt_cache("Hum.", data), seed=1)
        second = model.generate(TEXT, model.build_prompt_cache("Hum.", data), seed=1)
    assert_array_equal(first, second)
    assert len(calls) == 1


def test_a_request_after_a_failed_one_is_unchanged(model):
    before = model.generate(TEXT, seed=1)
    network = model._network

    def fail(*_):
        if network.base_lm.kv_cache.current_length > len(TEXT) + 12:
            raise MemoryError

    with network.feat_decoder.register_forward_pre_hook(fail), pytest.raises(MemoryError):
        model.generate(TEXT, min_len=40)
    for cache in (network.base_lm.kv_cache, network.residual_lm.kv_cache):
        assert (cache.current_length, cache.kv_cache.count_nonzero()) == (0, 0)
    assert_array_equal(model.generate(TEXT, seed=1), before)


@pytest.mark.parametrize(("retry", "runs"), [(False, 1), (True, 3)])
def test_audio_that_runs_on_is_tried_again_only_if_asked(endless, retry, runs):
    calls, hook = calls_of(endless._network.base_lm)
    with hook:
        endless.generate("Hi", retry_badcase=retry, retry_badcase_ratio_threshold=1)
    assert len(calls) == runs


def test_audio_stops_at_max_len_and_at_the_end_of_the_context(endless, tmp_path):
    assert len(endless.generate("Hi", max_len=5)) == 5 * PATCH
    folder = tiny.write_checkpoint(tmp_path, tiny.settings(context=48), stops=False)
    samples = load_speech_model(folder).generate("Hello world", inference_timesteps=1)
    assert 30 * PATCH < len(samples) < 48 * PATCH


@pytest.mark.parametrize(
    "sentence", ["This is a sentence of some length. ", "这是一个不长不短的句子。"]
)
def test_text_far_longer_than_the_context_is_spoken_in_pieces(endless, sentence):
    samples = endless.generate(sentence * 36, max_len=2, inference_timesteps=1)
    assert len(samples) == 12 * 2 * PATCH


def test_later_pieces_keep_the_speaker_of_the_first(endless):
    first, second = "A" + "a" * 100 + ".", "B" + "b" * 100 + "."
    both = endless.generate(f"{first} {second}", max_len=3, seed=1)
    torch.manual_seed(1)
    apart = [endless.generate(text, max_len=3) for text in (first, second)]
    assert_array_equal(both[: 3 * PATCH], apart[0])
    assert not np.array_equal(both[3 * PATCH :], apart[1])


def test_a_stream_comes_patch_by_patch_and_leaving_it_frees_the_model(endless):
    async def listen():
        return len(await anext(endless.stream(TEXT * 3, inference_timesteps=2)))

    before = endless.generate(TEXT, max_len=3, seed=1)
    assert asyncio.run(listen()) == PATCH
    assert_array_equal(endless.generate(TEXT, max_len=3, seed=1), before)


def test_text_that_spells_a_control_token_stays_text(model):
    assert 2 not in model._network.text_tokenizer("a </s> b")


@pytest.mark.parametrize(
    "settings",
    [
        {"min_len": -1},
        {"min_len": 9, "max_len": 8},
        {"max_len": 0},
        {"max_len": "many"},
        {"inference_timesteps": 0},
        {"inference_timesteps": 2.5},
        {"cfg_value": "nan"},
        {"retry_badcase": "perhaps"},
        {"retry_badcase_ratio_threshold": 0},
        {"pitch": 2},
    ],
)
def test_a_bad_setting_is_refused_by_name(model, settings):
    with pytest.raises(InputError, match=f"^{next(iter(settings))} "):
        model.generate(TEXT, **settings)


def test_no_text_and_too_much_text_are_refused(model):
    with pytest.raises(InputError, match="no text"):
        model.generate(" \n")
    with pytest.raises(LimitError, match="50,000"):
        model.generate("a" * 50_001)


@pytest.mark.parametrize(
    ("rate", "channels", "options"),
    [
        (8000, 1, {"subtype": "PCM_U8"}),
        (44101, 2, {"subtype": "FLOAT"}),
        (96000, 2, {"format": "FLAC", "subtype": "PCM_24"}),
        (22050, 1, {"format": "OGG"}),
        (48000, 2, {"format": "OGG", "subtype": "OPUS"}),
        (44100, 2, {"format": "MP3"}),
    ],
)
def test_a_clip_may_have_any_format_rate_and_channels(rate, channels, options):
    from harmony.worker.speech.clips import decode_clip

    data = clip(np.stack([tiny.hum(rate=rate)] * channels, axis=1), rate, **options)
    samples = decode_clip(data, 16000, "The clip").numpy()
    assert len(samples) == pytest.approx(16000, abs=2)
    assert np.corrcoef(samples[:15000], tiny.hum()[:15000])[0, 1] > 0.99


@pytest.mark.parametrize(
    ("transcript", "data", "cause"),
    [
        (" ", clip(tiny.hum()), "transcript"),
        ("Hum.", b"", "cannot be read as audio"),
        ("Hum.", b"RIFF and no more", "cannot be read as audio"),
        ("Hum.", clip(tiny.hum() * np.nan, subtype="FLOAT"), "cannot be read as audio"),
        ("Hum.", clip(tiny.hum() * 0 + 0.1), "silent"),
        ("Hum.", clip(tiny.hum(0)), "silent"),
        ("Hum.", clip(tiny.hum(0.05)), "too short"),
        ("Hum.", clip(tiny.hum(31), format="FLAC"), "too long. Use at most 30 seconds"),
        ("Hum. " * 210, clip(tiny.hum()), "too long for tiny-voxcpm"),
        ("Hum.", "absent.wav", "absent.wav cannot be read"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_a_clip_that_cannot_serve_gets_a_clear_error(model, transcript, data, cause):
    with pytest.raises(InputError, match=cause):
        model.build_prompt_cache(transcript, data)


def test_voxcpm2_equals_the_makers_plain_cloned_and_with_instructions(files, tmp_path):
    config = tiny.settings() | {"architecture": "voxcpm2"}
    config["audio_vae_config"]["decoder_dim"] = 128
    folder = tiny.write_checkpoint(tmp_path, config)
    ours, theirs = (
        load_speech_model(folder),
        VoxCPM2Model.from_local(folder, optimize=False, device="cpu"),
    )
    assert ours.sample_rate == 48000
    voice = ours.build_prompt_cache(tiny.TRANSCRIPT, files / "clip.wav")
    cloned = theirs.build_prompt_cache(tiny.TRANSCRIPT, str(files / "clip.wav"))
    timbre = {"mode": "reference", "ref_audio_feat": cloned["audio_feat"]}
    for own, cache, manner in [
        (None, None, ""),
        (voice, cloned, ""),
        (None, None, "calm"),
        (voice, timbre, "calm"),
    ]:
        torch.manual_seed(7)
        text = f"({manner}){TEXT}" if manner else TEXT
        expected = theirs.generate_with_prompt_cache(text, cache)[0][0].numpy()
        assert_array_equal(ours.generate(TEXT, own, seed=7, instructions=manner), expected)

    async def streamed():
        return [
            piece async for piece in ours.stream("One more sentence. " * 12, instructions="calm")
        ]

    assert len(asyncio.run(streamed())) > 4


def test_an_older_model_does_not_read_its_instructions_out(model, caplog):
    assert_array_equal(
        model.generate(TEXT, seed=1, instructions="calm"), model.generate(TEXT, seed=1)
    )
    assert "cannot follow instructions" in caplog.text
