"""vLLM's own server, on the tiny models, behind the worker and the doctor."""

import json
import os
import shutil
from contextlib import contextmanager

import openai
import pytest

from tests.clients.running import check_codex_does_the_tiny_task
from tests.inference.loopback import free_port
from tests.training.tokenizer import gpt_oss_tokenizer
from tests.worker import serving, tiny
from tests.worker.script import SCENES, UNICODE, ask

CONTEXT = 16384
ENVIRONMENT = {
    "VLLM_TARGET_DEVICE": "cpu",
    "CUDA_VISIBLE_DEVICES": "",  # Or it insists on Triton.
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_OFFLINE": "1",
    "PYTHONPATH": str(serving.ROOT),
}


@contextmanager
def vllm(name, scratch):
    folder = shutil.copytree(tiny.ensure(serving.MODELS / "tiny") / name, scratch / name)
    gpt_oss_tokenizer().save_pretrained(folder)
    port = free_port()
    command = [
        *(os.environ["HARMONY_VLLM"], "serve", folder, "--host", "127.0.0.1", "--port", port),
        *("--served-model-name", "gpt-oss-20b", "--dtype", "float32", "--enforce-eager"),
        *("--worker-cls", "tests.real.vllm_worker.TransformersWorker"),
        *("--max-model-len", CONTEXT, "--max-num-batched-tokens", CONTEXT),
        *("--no-enable-prefix-caching", "--enable-auto-tool-choice"),
        *("--tool-call-parser", "openai"),
    ]
    with serving.server(command, port, "/health", ENVIRONMENT) as served:
        yield served


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with vllm(tiny.NAME, tmp_path_factory.mktemp("vllm")) as served:
        yield served


@pytest.fixture(scope="module")
def front(server):
    with serving.worker("--model", server.url) as served:
        yield served


def test_the_worker_sends_ids_and_knows_the_context(front):
    (model,) = front.http.get("/v1/models").json()["data"]
    assert (model["takes"], model["context_length"]) == ("tokens", CONTEXT)
    with pytest.raises(openai.BadRequestError, match="prompt is too long"):
        front.chat(ask("word " * CONTEXT))


def test_a_tool_call_makes_a_round_trip(front):
    request = SCENES["call"].request
    message = front.chat(request).choices[0].message
    (call,) = message.tool_calls
    assert call.function.arguments == '{"city":"Paris"}'
    result = {"role": "tool", "tool_call_id": call.id, "content": '{"celsius":21}'}
    reply = front.chat(request, messages=[*request["messages"], message, result])
    assert reply.choices[0].message.content == "It is 21 degrees in Paris."


def test_characters_formats_and_required_calls_hold(front):
    def message(scene, **fields):
        return front.chat(SCENES[scene].request, **fields).choices[0].message

    assert message("unicode").content == UNICODE
    assert message("json").content == '{"city":"Oslo"}'
    assert message("unwilling", tool_choice="required").tool_calls[0].function.name == "get_time"


@pytest.mark.parametrize("target", ["server", "front"])
def test_the_doctor_finds_no_fault(request, target):
    result = serving.harmony_command("doctor", request.getfixturevalue(target).url, "--json")
    assert result.returncode == 0, result.stdout + result.stderr
    verdicts = {probe["name"]: probe["ok"] for probe in json.loads(result.stdout)["probes"]}
    assert verdicts["template"] is True


def test_codex_does_a_tool_task(tmp_path):
    with vllm(tiny.AGENT, tmp_path) as server, serving.worker("--model", server.url) as served:
        check_codex_does_the_tiny_task(tmp_path, served.url)
