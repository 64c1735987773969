"""The doctor on scripted servers: one with no fault, and one with each fault alone."""

import asyncio
import json
from contextlib import contextmanager

import pytest

from harmony import from_openai
from harmony.cli import main
from harmony.defaults import with_date
from harmony.doctor import examine
from harmony.doctor.probes import PROBES
from harmony.inference import retries
from tests.inference.loopback import mock_server
from tests.inference.scripted import events

CALL = {"name": "get_weather", "arguments": '{"city":"Paris"}'}
CHATML = (
    "<|im_start|>system\nYou are a helpful assistant who gives long, kind and careful answers. "
    "You never guess, and you say so when you do not know."
    "<|im_end|>\n<|im_start|>user\nHello!<|im_end|>\n<|im_start|>assistant\n"
)


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr(retries, "BACKOFF_SECONDS", (0, 0))


def refusal(status, message="No.", **headers):
    return status, headers, json.dumps({"error": {"message": message}}).encode()


class Provider:
    """A chat API that is right but for `fault`, which is a probe's name. It runs no model."""

    def __init__(self, encoding, fault=None, shows_prompt=True, owner="someone"):
        self.encoding = encoding
        self.fault = fault
        self.shows_prompt = shows_prompt
        self.owner = owner
        self.chats = 0

    @contextmanager
    def serve(self):
        with mock_server(self._respond) as url:
            yield url

    def examined(self):
        async def collect(url):
            return {result.name: result async for result in examine(url, encoding=self.encoding)}

        with self.serve() as url:
            return asyncio.run(collect(url))

    def refuses(self, body):
        return None

    def count(self, prompt):
        return 77 if self.fault == "token-count" else len(prompt)

    def prompt(self, body):
        body = json.loads(json.dumps(body))
        messages = body["messages"]
        if self.fault == "instructions":
            body["messages"] = [message for message in messages if message["role"] != "system"]
        if self.fault == "effort":
            body.pop("reasoning_effort", None)
        if self.fault == "carried-reasoning":
            for message in messages:
                message.pop("reasoning", None)
                message.pop("reasoning_content", None)
        if self.fault == "nested-schema":
            for tool in body.get("tools", ()):
                tool["function"]["parameters"]["properties"].get("stops", {}).pop("items", None)
        conversation = from_openai(body, keep_reasoning=True, on_warning=lambda _: None)
        if self.fault == "old-reasoning":
            for message in conversation.messages:
                message.channel = message.channel and "final"
        if self.fault == "template":
            conversation.messages[0].content[0].model_identity = "You help. " * 20
        prompt = self.encoding.render_prompt(with_date(conversation, "2031-05-06"))
        if self.fault == "spelt-tokens":
            return self.encoding.encode(prompt.text, allowed_special="all")
        return prompt.tokens[-4096:] if self.fault == "long-prompt" else prompt.tokens

    def message(self, body):
        effort = "medium" if self.fault == "effort" else body.get("reasoning_effort")
        message = {"reasoning": f"Thinking with {effort} effort.", "content": "Hi."}
        if "response_format" in body and self.fault != "strict-reply":
            message["content"] = '{"colour":"teal","urgent":false}'
        if self.fault == "answer" and "response_format" not in body:
            message["content"] = ""
        if self.fault == "reasoning":
            message["content"] = f"<reasoning>{message.pop('reasoning')}</reasoning>Hi."
            if "response_format" in body:
                message["content"] = message["content"][:-3] + '{"colour":"teal","urgent":true}'
        if self.fault == "leaked-tokens":
            message["reasoning"] += "<|end|>"

        if "tool_choice" in body:
            way = "required-call"
        else:
            way = "streamed-call" if body.get("stream") else "tool-call"
        if "tools" in body and not (self.fault == way == "required-call"):
            call = {**CALL, "arguments": '{"city":'} if self.fault == way else CALL
            message["tool_calls"] = [{"index": 0, "id": "a", "function": call}]
        return message

    def _respond(self, request, content):
        if request.path == "/v1/models":
            models = [{"id": "gpt-oss-20b", "owned_by": self.owner}]
            return 200, {}, json.dumps({"data": models}).encode()
        if request.path != "/v1/chat/completions":
            return refusal(404)
        body = json.loads(content)
        self.chats += 1
        return self.refuses(body) or (200, {}, self._reply(body).encode())

    def _reply(self, body):
        prompt = self.prompt(body)
        message = self.message(body)
        ending = {"finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
        if body.get("stream"):
            return events([{"choices": [{"delta": message}]}, {"choices": [ending]}])
        reply = {"choices": [{"message": message, **ending}]}
        if self.count(prompt) is not None:
            reply["usage"] = {"prompt_tokens": self.count(prompt), "completion_tokens": 9}
        if self.shows_prompt and body.get("return_token_ids"):
            reply["prompt_token_ids"] = prompt
        return json.dumps(reply)


def faults_in(results):
    return [name for name, result in results.items() if result.ok is False]


@pytest.mark.parametrize("shows_prompt", [True, False])
def test_a_server_with_no_fault_passes_every_probe(encoding, shows_prompt):
    results = Provider(encoding, shows_prompt=shows_prompt).examined()
    assert [result for result in results.values() if not result.ok or result.fix] == []
    assert len(results) == len(PROBES)


@pytest.mark.parametrize("shows_prompt", [True, False])
@pytest.mark.parametrize("fault", [probe.name for probe in PROBES])
def test_each_fault_is_found_by_its_own_probe_alone(encoding, fault, shows_prompt):
    results = Provider(encoding, fault, shows_prompt).examined()
    assert faults_in(results) == [fault]
    assert results[fault].fix


@pytest.mark.parametrize(("shows_prompt", "ok"), [(True, False), (False, None)])
def test_a_prompt_of_nearly_the_right_length_is_not_passed(encoding, shows_prompt, ok):
    class ChatMl(Provider):
        def prompt(self, body):
            return encoding.encode(CHATML.replace("Hello!", body["messages"][-1]["content"]))

    server = ChatMl(encoding, shows_prompt=shows_prompt)
    assert 58 < len(server.prompt({"messages": [{"content": "Hello!"}]})) < 69
    result = server.examined()["template"]
    assert result.ok is ok
    assert ("<|im_start|>" in result.did) == shows_prompt


@pytest.mark.parametrize(
    ("count", "faults"),
    [
        (lambda length: -5, ["token-count"]),
        (lambda length: "many", ["token-count"]),
        (lambda length: 10**9 + length, ["token-count"]),
        (lambda length: 10**9 if length > 4000 else length, ["long-prompt"]),
        (str, []),
        (lambda length: None, []),
    ],
)
def test_a_count_that_cannot_be_true_is_one_fault(encoding, count, faults):
    server = Provider(encoding, shows_prompt=False)
    server.count = lambda prompt: count(len(prompt))
    assert faults_in(server.examined()) == faults


@pytest.mark.parametrize(
    ("field", "faults"),
    [("reasoning_content", []), ("reasoning", []), ("reasoning_effort", ["effort"])],
)
def test_a_refused_field_fails_only_a_probe_that_needs_it(encoding, field, faults):
    server = Provider(encoding)
    server.refuses = lambda body: f'"{field}":' in json.dumps(body) and refusal(400)
    assert faults_in(server.examined()) == faults


def test_a_long_prompt_may_be_refused(encoding):
    server = Provider(encoding)
    server.refuses = lambda body: len(json.dumps(body)) > 9000 and refusal(400)
    assert server.examined()["long-prompt"].ok


@pytest.mark.parametrize("healthy_chats", [0, 6])
@pytest.mark.parametrize("status", [400, 404, 429, 500, 503])
def test_an_outage_is_one_cause_and_status_2(encoding, capsys, status, healthy_chats):
    server = Provider(encoding, owner="vllm")
    server.refuses = lambda body: server.chats > healthy_chats and refusal(status, "Engine dead.")
    with server.serve() as url:
        assert main(["doctor", url]) == 2
    printed, said = capsys.readouterr()
    assert "FAULT" not in printed
    assert said.count("Engine dead.") == 1
    assert "harmony serve" not in said


def test_a_busy_server_is_waited_for(encoding):
    server = Provider(encoding, owner="vllm")
    server.refuses = lambda body: server.chats % 2 and refusal(429, **{"Retry-After": "0"})
    assert all(result.ok for result in server.examined().values())


def test_an_error_that_only_one_probe_meets_is_its_fault_and_status_1(encoding, capsys):
    server = Provider(encoding, owner="vllm")
    server.refuses = lambda body: "response_format" in body and refusal(500, "No\nFAULT forged")
    with server.serve() as url:
        assert main(["doctor", url]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[1] for line in lines if line.startswith("FAULT")] == ["strict-reply"]
    assert lines[-1] == "16 probes: 1 at fault, 0 unsure."
