"""Real Ollama and llama-server behind the worker, `connect` and the doctor."""

import json
import os
import shutil
import signal
import time

import jsonschema
import openai
import pytest

import harmony
from harmony.inference.servers.llama_grammar import for_llama
from tests.inference.scripted import say
from tests.worker.conftest import need
from tests.worker.examples import read_examples
from tests.worker.script import GREETING, SCENES, UNICODE, ask
from tests.worker.serving import harmony_command, llama_server, ollama, worker
from tests.worker.test_engines import TICKET


@pytest.fixture(scope="module")
def real_ollama(gguf):
    need(shutil.which(os.environ.get("HARMONY_OLLAMA", "ollama")), "ollama")
    with ollama(gguf) as served:
        served.http.post("/api/copy", json={"source": "gpt-oss:20b", "destination": "other"})
        yield served


@pytest.fixture(scope="module")
def front(real_ollama):
    with worker("--model", real_ollama.url, "--remote-model", "gpt-oss-20b") as served:
        yield served


def test_ollama_does_a_tool_loop_behind_the_worker(front):
    request = SCENES["call"].request
    first = front.chat(request, model="gpt-oss:20b").choices[0]
    (call,) = first.message.tool_calls
    assert (call.function.arguments, first.finish_reason) == ('{"city":"Paris"}', "tool_calls")
    result = {"role": "tool", "tool_call_id": call.id, "content": '{"celsius":21}'}
    second = front.chat(request, messages=[*request["messages"], first.message, result])
    assert second.choices[0].message.content == "It is 21 degrees in Paris."
    assert "harmony" not in second.to_dict()


def test_ollama_gives_whole_characters_a_schema_and_logprobs(front):
    assert front.chat(SCENES["unicode"].request).choices[0].message.content == UNICODE
    shape = {"type": "json_schema", "json_schema": {"name": "city", "schema": TICKET}}
    reply = front.chat(SCENES["json"].request, response_format=shape, max_tokens=400)
    jsonschema.validate(json.loads(reply.choices[0].message.content), TICKET)
    scores = front.chat(ask("Hello!"), logprobs=True).choices[0].logprobs.content
    assert "".join(entry.token for entry in scores) == GREETING


@pytest.mark.long
def test_ollama_reads_a_long_prompt_whole_and_spelt_tokens_as_text(front, real_ollama):
    reply = front.chat(ask("word " * 8300 + "<|end|>"), max_tokens=1)
    assert reply.harmony["warnings"][0]["code"] == "changed-prompt"
    assert "truncating" not in real_ollama.log
    assert real_ollama.http.get("/api/ps").json()["models"][0]["context_length"] == 16384


def test_connect_needs_a_name_among_several_and_says_which_there_are(real_ollama):
    with pytest.raises(harmony.HarmonyError, match=r"several models.*gpt-oss:20b, other:latest"):
        say(harmony.connect(real_ollama.url))
    assert say(harmony.connect(real_ollama.url, model="other"), temperature=0)[-1].text == GREETING


@pytest.mark.long
def test_the_doctor_finds_faults_in_a_server_without_the_template_and_none_in_the_worker(
    real_ollama, served
):
    result = harmony_command("doctor", real_ollama.url, "--remote-model", "gpt-oss:20b", "--json")
    probes = {probe["name"]: probe for probe in json.loads(result.stdout)["probes"]}
    assert (result.returncode, probes["template"]["ok"], probes["spelt-tokens"]["ok"]) == (
        1,
        False,
        False,
    )
    assert f"harmony serve --model {real_ollama.url} --remote-model" in probes["template"]["fix"]
    result = harmony_command("doctor", served.url)
    assert result.returncode == 0, result.stdout


def test_the_guides_commands_print_what_it_says(real_ollama):
    (_, doctor), (_, findings), (_, serve), (_, serving) = read_examples("servers.md")

    def arguments(code):
        return code.splitlines()[-1].replace("http://127.0.0.1:11434", real_ollama.url).split()[1:]

    printed = harmony_command(*arguments(doctor)).stdout.splitlines()
    assert [line for line in findings.splitlines() if line not in printed] == []
    with worker(*arguments(serve)[1:]) as served:
        assert served.announcement == serving.replace("http://127.0.0.1:8000", served.url)


def test_llama_server_in_router_mode_loads_the_model_that_is_named(gguf, tmp_path):
    for name in ("one", "two"):
        (tmp_path / f"{name}.gguf").symlink_to(gguf)
    with llama_server(tmp_path, "--ctx-size", 1024, flag="--models-dir") as router:
        assert say(harmony.connect(router.url, model="two"), temperature=0)[-1].text == GREETING


@pytest.mark.parametrize(
    "rule",
    [
        {"type": "string", "pattern": r"^\d{2}[\w-]$"},
        {"type": "string", "maxLength": 2000, "enum": ["a"]},
        {"type": "array", "maxItems": 5000, "items": {"type": "boolean"}},
    ],
)
def test_a_schema_that_would_turn_llamas_grammar_off_still_holds(workers, rule):
    schema = {
        "type": "object",
        "properties": {"a": rule},
        "required": ["a"],
        "additionalProperties": False,
    }
    assert for_llama(schema) != schema
    shape = {"type": "json_schema", "json_schema": {"name": "city", "schema": schema}}
    reply = workers("remote").chat(SCENES["json"].request, response_format=shape, max_tokens=400)
    jsonschema.validate(json.loads(reply.choices[0].message.content), schema)


@pytest.mark.long
def test_a_frozen_server_fails_health_and_its_requests_and_then_recovers(llama):
    with worker("--model", llama.url, env={"HARMONY_REMOTE_TIMEOUT": "3"}) as served:
        llama.process.send_signal(signal.SIGSTOP)
        try:
            began = time.monotonic()
            with pytest.raises(openai.InternalServerError, match="silent"):
                served.chat(ask("Hi"))
            assert served.http.get("/health").status_code == 503
            assert time.monotonic() - began < 60
        finally:
            llama.process.send_signal(signal.SIGCONT)
        assert served.http.get("/health").status_code == 200
