"""The engines that are servers: how they start, fail and stop, and what vLLM is sent."""

import json

import openai
import psutil
import pytest

from harmony.worker import EngineError, ModelError, load_model
from tests.inference.loopback import free_port, mock_server
from tests.worker.script import GREETING, SCENES
from tests.worker.serving import llama_server, wait_until, worker
from tests.worker.test_loading import say

HELLO = SCENES["greeting"].request
ENDLESS = {**SCENES["endless"].request, "stream": True, "max_tokens": 100_000}


def children(served):
    return psutil.Process(served.process.pid).children()


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_worker_that_is_stopped_as_soon_as_it_serves_ends_quietly(gguf):
    with worker("--model", gguf) as served:
        served.process.terminate()
        assert (served.process.wait(60), served.complaints) == (0, [])


@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_llama_server_never_outlives_the_worker(gguf, ending):
    with worker("--model", gguf) as served:
        started = children(served)
        assert any(child.name() == "llama-server" for child in started)
        getattr(served.process, ending)()
        wait_until(lambda: all(map(gone, started)))


def test_a_llama_server_that_dies_fails_one_request_and_is_started_again(gguf):
    with worker("--model", gguf) as served, served.chat(ENDLESS) as stream:
        (server,) = (child for child in children(served) if child.name() == "llama-server")
        server.kill()
        with pytest.raises(openai.APIError, match="model's server"):
            list(stream)
        wait_until(lambda: gone(server))
        assert served.chat(HELLO).choices[0].message.content == GREETING


def test_a_damaged_gguf_file_is_explained_in_llama_servers_words(gguf, tmp_path):
    (tmp_path / "bad.gguf").write_bytes(b"GGUF and no more")
    with pytest.raises(ModelError, match=r"(?s)could not load.*bad\.gguf.*failed to load"):
        load_model(tmp_path)


def test_gguf_without_llama_server_says_how_to_install_it(gguf, monkeypatch):
    monkeypatch.setenv("HARMONY_LLAMA_SERVER", "not-installed")
    with pytest.raises(ModelError, match="conda install"):
        load_model(gguf)


def test_a_remote_server_needs_its_key_and_its_loss_is_a_502(gguf, monkeypatch):
    with llama_server(gguf, "--api-key", "secret", "--ctx-size", 512) as llama:
        with pytest.raises(EngineError, match="HARMONY_REMOTE_API_KEY"):
            load_model(llama.url)
        with worker(
            "--model", f"{llama.url}/v1", env={"HARMONY_REMOTE_API_KEY": "secret"}
        ) as served:
            reply = served.chat(ENDLESS, stream=False)
            assert (reply.choices[0].finish_reason, reply.usage.total_tokens) == ("length", 512)
            llama.process.kill()
            llama.process.wait()
            with pytest.raises(openai.InternalServerError, match="could not be reached") as raised:
                served.chat(HELLO, stream=True)
            assert raised.value.status_code == 502


def test_a_remote_server_that_is_down_is_named():
    with pytest.raises(EngineError, match="could not be reached"):
        load_model(f"http://127.0.0.1:{free_port()}", engine="remote")


def test_a_worker_serves_as_another_workers_remote_in_vllms_dialect(served):
    with worker("--model", served.url) as front:
        call = front.chat(SCENES["call"].request).choices[0].message.tool_calls[0]
        assert call.function.arguments == '{"city":"Paris"}'
        assert front.chat(SCENES["json"].request).choices[0].message.content == '{"city":"Oslo"}'


def scripted_vllm(requests, tokens):
    """Answers in the shapes of vLLM's `CompletionRequest` and its stream. It is not vLLM."""

    def respond(request, body):
        if request.path == "/v1/models":
            answer = {
                "data": [{"id": "openai/gpt-oss-20b", "owned_by": "vllm", "max_model_len": 999}]
            }
        elif request.path == "/tokenize":
            answer = {"tokens": [200005]}
        else:
            requests.append(json.loads(body))
            choices = [{"text": "x", "token_ids": batch, "finish_reason": None} for batch in tokens]
            choices[-1]["finish_reason"] = "stop"
            events = [f"data: {json.dumps({'choices': [choice]})}\n\n" for choice in choices]
            return 200, {}, "".join([*events, "data: [DONE]\n\n"]).encode()
        return 200, {}, json.dumps(answer).encode()

    return mock_server(respond)


def test_vllm_is_sent_token_ids_and_only_fields_that_it_has(encoding):
    prompt, completion = SCENES["greeting"].tokens(encoding)
    requests = []
    with scripted_vllm(requests, [completion[:4], completion[4:]]) as url:
        assert say(load_model(url), seed=7, top_k=5, repetition_penalty=1.5) == GREETING
    assert requests == [
        {
            "model": "openai/gpt-oss-20b",
            "prompt": prompt,
            "max_tokens": 60,
            "stream": True,
            "return_token_ids": True,
            "stop_token_ids": [199999, 200002, 200012],
            "temperature": 0,
            "top_p": 1,
            "top_k": 5,
            "repetition_penalty": 1.5,
            "seed": 7,
        }
    ]


def test_a_server_that_returns_no_ids_is_explained():
    with scripted_vllm([], [None]) as url, pytest.raises(EngineError, match="sends no token ids"):
        say(load_model(url))
