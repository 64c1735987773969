"""The speech routes of a real worker that has only a speech model, and `harmony speak`."""

import asyncio
import base64
import io
import shutil
import wave

import numpy as np
import openai
import pytest
import soundfile
from numpy.testing import assert_allclose

import harmony
from tests.inference.loopback import mock_server
from tests.speech import tiny
from tests.worker.mutations import faults
from tests.worker.serving import harmony_command, worker

TEXT = "Hello there."
SHORT = {"max_len": 10, "seed": 1}
SAMPLES = 10 * 1280


@pytest.fixture(scope="module")
def clip_server(files):
    asked = []

    def respond(request, _):
        asked.append(request.path)
        if request.path == "/moved":
            return 302, {"Location": "/clip.wav"}, b""
        return 200, {}, (files / "clip.wav").read_bytes()

    with mock_server(respond) as url:
        yield url, asked


@pytest.fixture(scope="module")
def served(files, clip_server):
    allowed = files / "allowed"
    allowed.mkdir()
    shutil.copy(files / "clip.wav", allowed / "my clip.wav")
    (allowed / "link.wav").symlink_to(files / "clip.wav")
    with worker(
        *("--speech-model", files / "endless"),
        *("--voice", "anna", files / "clip.wav", tiny.TRANSCRIPT),
        *("--allow-clip-folder", allowed),
        *("--allow-clip-host", clip_server[0].removeprefix("http://")),
    ) as served:
        yield served
        assert all("cannot follow instructions" in line for line in served.complaints)


@pytest.fixture(scope="module")
def cloned(endless, files):
    voice = endless.build_prompt_cache(tiny.TRANSCRIPT, files / "clip.wav")
    return endless.generate(TEXT, voice, **SHORT)


def inline(files):
    return base64.b64encode((files / "clip.wav").read_bytes()).decode()


def chat(served, *parts, route="/v1/chat/completions", metadata=None, **fields):
    content = [*parts, {"type": "text", "text": TEXT}]
    settings = {"prompt_text": tiny.TRANSCRIPT, "max_len": "10", "seed": 1, **(metadata or {})}
    body = {"messages": [{"role": "user", "content": content}], "metadata": settings}
    return served.http.post(route, json={"model": "OpenBMB/VoxCPM1.5", **body, **fields})


def clip_at(url):
    return {"type": "audio", "audio_url": {"url": url}}


def assert_speaks(response, expected):
    (choice,) = response.raise_for_status().json()["choices"]
    (part,) = choice["message"]["content"]
    head, _, data = part["audio_url"]["url"].partition(",")
    assert (choice["finish_reason"], part["type"], head) == (
        "stop",
        "audio",
        "data:audio/wav;base64",
    )
    assert_wav(base64.b64decode(data), expected)


def assert_wav(data, expected):
    with wave.open(io.BytesIO(data)) as file:
        assert file.getparams()[:4] == (1, 2, 16000, len(expected))
        samples = np.frombuffer(file.readframes(len(expected)), "<i2") / 32767
    assert_allclose(samples, expected, atol=2e-5)


def refusal(response):
    assert response.status_code == 400
    return response.json()["error"]["message"]


def test_the_model_list_has_the_rate_and_the_voices(served):
    (model,) = served.client.models.list().data
    assert (model.id, model.kind, model.sample_rate, model.voices) == (
        "endless",
        "speech",
        16000,
        ["anna"],
    )
    with pytest.raises(openai.NotFoundError, match="speech"):
        served.client.responses.create(model="gpt-oss", input="Hi")


@pytest.mark.parametrize("route", ["/v1/chat/completions", "/audio/speech"])
def test_a_chat_is_spoken_plainly_or_in_the_voice_of_its_clip(
    served, files, endless, cloned, route
):
    plain = endless.generate(TEXT, **SHORT)
    assert np.abs(plain - cloned).max() > 1e-4
    assert_speaks(chat(served, route=route, temperature=0.7), plain)
    assert_speaks(
        chat(served, clip_at(f"data:audio/wav;base64,{inline(files)}"), route=route), cloned
    )


def test_a_clip_may_come_in_openais_shape_or_as_a_named_voice(served, files, cloned):
    part = {"type": "input_audio", "input_audio": {"data": inline(files), "format": "wav"}}
    assert_speaks(chat(served, part), cloned)
    assert_speaks(chat(served, metadata={"voice": "anna", "cfg_value": "2.0"}), cloned)


def test_a_bad_chat_is_refused_by_name(served, files):
    assert "/v1/audio/speech streams" in refusal(chat(served, stream=True))
    assert "cfg_value" in refusal(chat(served, metadata={"cfg_value": "high"}))
    assert "messages[0].content" in refusal(chat(served, {"type": "image_url"}))
    assert "base64" in refusal(chat(served, clip_at("data:audio/wav;base64,A")))
    clip = clip_at(f"data:audio/wav;base64,{inline(files)}")
    assert "transcript" in refusal(chat(served, clip, metadata={"prompt_text": ""}))


def test_a_file_is_read_only_inside_an_allowed_folder(served, files, cloned):
    allowed = (files / "allowed").as_uri()
    assert_speaks(chat(served, clip_at(f"{allowed}/my%20clip.wav")), cloned)
    for outside in ("/../clip.wav", "/%2e%2e/clip.wav", "/link.wav", "-too/clip.wav"):
        assert "--allow-clip-folder" in refusal(chat(served, clip_at(allowed + outside)))
    assert "data:" in refusal(chat(served, clip_at(str(files / "clip.wav"))))


def test_a_url_is_fetched_only_from_an_allowed_host_and_never_redirected(
    served, clip_server, cloned
):
    url, asked = clip_server
    assert_speaks(chat(served, clip_at(f"{url}/clip.wav")), cloned)
    assert "302" in refusal(chat(served, clip_at(f"{url}/moved")))
    with mock_server(lambda *_: asked.append("the other server")) as other:
        assert "--allow-clip-host" in refusal(chat(served, clip_at(f"{other}/clip.wav")))
    assert asked == ["/clip.wav", "/moved"]


def speech(served, **fields):
    extra = {**SHORT, **fields.pop("extra_body", {})}
    fields = {"model": "tts-1", "voice": "alloy", "input": TEXT, **fields}
    return served.client.audio.speech.with_streaming_response.create(**fields, extra_body=extra)


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(
    ("kind", "container"),
    [(openai.omit, "MP3"), ("wav", "WAV"), ("flac", "FLAC"), ("opus", "OGG")],
)
def test_the_openai_client_gets_each_format(served, kind, container, stream):
    with speech(served, response_format=kind, extra_body={"stream": stream}) as response:
        data = response.read()
    with soundfile.SoundFile(io.BytesIO(data)) as file:
        assert (file.format, file.samplerate) == (container, 16000)
        assert SAMPLES <= len(file.read()) < SAMPLES + 3000


def test_raw_samples_say_their_rate_and_can_be_had_at_another(served):
    with speech(served, response_format="pcm", instructions="Read it out.") as response:
        assert response.headers["content-type"] == "audio/pcm;rate=24000"
        assert len(response.read()) == SAMPLES * 3


def test_a_named_or_uploaded_voice_is_used_and_an_unknown_one_is_refused(served, files, cloned):
    upload = {"prompt_audio": f"data:;base64,{inline(files)}", "prompt_text": tiny.TRANSCRIPT}
    for voice, extra in (("anna", {}), ("default", upload)):
        extra = {**extra, "stream": False}
        with speech(served, voice=voice, response_format="wav", extra_body=extra) as response:
            assert_wav(response.read(), cloned)
    with pytest.raises(openai.BadRequestError, match="default, anna"), speech(served, voice="bob"):
        pass
    with pytest.raises(openai.BadRequestError, match="speed"), speech(served, speed=2):
        pass


def test_connect_speaks_too(served, cloned):
    model = harmony.connect(served.url)
    assert_wav(asyncio.run(model.speak(TEXT, voice="anna", **SHORT)), cloned)
    with pytest.raises(harmony.inference.WorkerError, match="no text"):
        asyncio.run(model.speak(" "))


def test_audio_arrives_while_it_is_made_and_a_listener_who_leaves_stops_it(served, cloned):
    hours = {"input": TEXT * 3000, "response_format": "pcm", "extra_body": {"max_len": 4096}}
    with speech(served, **hours) as response:
        assert next(response.iter_bytes())
    assert_speaks(chat(served, metadata={"voice": "anna"}), cloned)


def test_damaged_requests_never_fail_the_worker(served, files):
    clip = f"data:audio/wav;base64,{inline(files)}"
    settings = {"prompt_text": "Hum.", "voice": "anna", "cfg_value": 2, "retry_badcase": True}
    message = {"role": "user", "content": [clip_at(clip), {"type": "text", "text": "a"}]}
    audio = {"input": "a", "prompt_audio": clip, "sample_rate": 9000, "response_format": "opus"}
    chats = [("/audio/speech", {"messages": [message], "metadata": {**settings, "max_len": 1}})]
    assert faults(served, chats, 60) == []
    assert faults(served, [("/v1/audio/speech", audio | settings)], 100, limit={"max_len": 1}) == []


def test_the_command_writes_a_file_in_a_cloned_voice(files, cloned, tmp_path):
    result = harmony_command(
        *("speak", "-", "--model", files / "endless", "-o", tmp_path / "out.wav"),
        *("--prompt-audio", files / "clip.wav", "--prompt-text", tiny.TRANSCRIPT),
        *("--max-len", 10, "--seed", 1),
        input=f"\ufeff{TEXT}\r\n",
    )
    assert result.stderr == f"Wrote 0.8 s of speech to {tmp_path / 'out.wav'}.\n"
    assert_wav((tmp_path / "out.wav").read_bytes(), cloned)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-o", "out.txt"], "must end in one of .wav"),
        (["-o", "absent/out.wav"], "no folder absent"),
        (["-o", "out.wav", "--cfg-value", "99"], "cfg_value must be"),
        (["-o", "out.wav", "--prompt-audio", "clip.wav"], "--prompt-text"),
    ],
)
def test_the_command_refuses_a_mistake_before_it_loads_the_model(arguments, cause):
    result = harmony_command("speak", TEXT, "--model", "absent", *arguments)
    assert result.returncode == 2
    assert cause in result.stderr
