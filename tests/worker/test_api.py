"""What the API accepts and refuses, and how requests end."""

import json
import signal
import socket
from collections import Counter
from contextlib import ExitStack

import openai
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.worker.load import hold
from tests.worker.mutations import faults, good_requests
from tests.worker.script import GREETING, SCENES, UNICODE, WEATHER, ask
from tests.worker.serving import harmony_command, worker

HELLO = SCENES["greeting"].request
ENDLESS = {**SCENES["endless"].request, "stream": True, "max_tokens": 100_000}
CHAT = "/v1/chat/completions"


def refusal(response, status=400):
    assert response.status_code == status, response.text
    error = response.json()["error"]
    assert error.keys() == {"message", "type", "param", "code"}
    return error


def test_the_model_list_says_what_is_served(served):
    (model,) = served.client.models.list().data
    assert (model.id, model.kind, model.harmony, model.engine) == (
        "tiny-gpt-oss",
        "language",
        True,
        "cpu",
    )
    assert served.client.models.retrieve(model.id) == model


@pytest.mark.parametrize(
    "name", ["tiny-gpt-oss", "/any/path/Tiny-GPT-OSS/", "gpt-oss", "gpt-oss:20b"]
)
def test_the_model_answers_to_its_names(served, name):
    assert served.chat(HELLO, model=name).model == "tiny-gpt-oss"


def test_another_model_is_not_found_and_the_error_says_what_is_there(served):
    with pytest.raises(openai.NotFoundError, match="tiny-gpt-oss"):
        served.chat(HELLO, model="gpt-4o")
    with pytest.raises(openai.NotFoundError, match="--speech-model"):
        served.client.audio.speech.create(model="tts-1", voice="alloy", input="Hi")


def test_fields_that_change_nothing_are_accepted(served):
    fields = {"user": "me", "store": True, "metadata": {"a": "b"}, "parallel_tool_calls": False}
    fields |= {"n": 1, "presence_penalty": 0.0, "logit_bias": {}, "logprobs": None, "stop": []}
    assert served.chat(HELLO, **fields).choices[0].message.content == GREETING
    response = served.client.responses.create(
        input="Hello!",
        temperature=0,
        store=False,
        include=["reasoning.encrypted_content"],
        reasoning={"effort": "medium", "summary": "auto"},
    )
    assert response.output_text == GREETING


@pytest.mark.parametrize(
    ("route", "field"),
    [
        (CHAT, {"n": 99}),
        (CHAT, {"top_logprobs": 21}),
        (CHAT, {"logit_bias": {"1": 5}}),
        (CHAT, {"frequency_penalty": 5}),
        (CHAT, {"audio": {"voice": "alloy"}}),
        (CHAT, {"temprature": 0}),
        (CHAT, {"temperature": 9}),
        (CHAT, {"temperature": "0"}),
        (CHAT, {"max_completion_tokens": 0}),
        (CHAT, {"stop": ["x"] * 99}),
        (CHAT, {"messages": []}),
        (CHAT, {"messages": None}),
        (CHAT, {"tool_choice": "required"}),
        (CHAT, {"tool_choice": "always"}),
        (CHAT, {"tool_choice": {"type": "function", "function": {"name": "undeclared"}}}),
        ("/v1/responses", {"background": True}),
        ("/v1/completions", {"echo": True}),
        ("/v1/completions", {"logprobs": -1}),
        ("/v1/completions", {"prompt": ["one", "two"]}),
        ("/v1/completions", {"prompt": []}),
        ("/v1/harmony/generate", {"prompt": [1, 201088]}),
        ("/v1/harmony/generate", {"prompt": [-1]}),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_field_that_cannot_be_honoured_is_refused_by_name(served, route, field):
    base = {CHAT: HELLO, "/v1/responses": {"input": "Hello!"}}.get(route, {"prompt": [1]})
    error = refusal(served.http.post(route, json={**base, "max_tokens": 1, **field}))
    (name,) = field
    assert error["param"] == name
    assert name in error["message"]


def test_what_harmony_cannot_say_is_refused_before_a_stream_begins(served):
    image = {"type": "image_url", "image_url": {"url": "data:,"}}
    with pytest.raises(openai.BadRequestError, match="image"):
        served.chat(ask([image]), stream=True)


def test_a_schema_that_cannot_be_enforced_is_refused(served):
    schema = {"type": "array", "uniqueItems": True}
    shape = {"type": "json_schema", "json_schema": {"name": "list", "schema": schema}}
    with pytest.raises(openai.BadRequestError, match="uniqueItems"):
        served.chat(HELLO, response_format=shape, stream=True)


@pytest.mark.parametrize("parameters", [None, {}, " "])
def test_a_strict_tool_without_parameters_is_called_with_none(served, parameters):
    tool = {"type": "function", "function": {"name": "f", "parameters": parameters, "strict": True}}
    reply = served.chat(SCENES["call"].request, tools=[tool], tool_choice="required")
    assert json.loads(reply.choices[0].message.tool_calls[0].function.arguments) == {}


def test_allowed_tools_narrow_the_choice(served):
    allowed = {
        "mode": "required",
        "tools": [{"type": "function", "function": {"name": "get_weather"}}],
    }
    choice = {"type": "allowed_tools", "allowed_tools": allowed}
    reply = served.chat(SCENES["forced"].request, tool_choice=choice)
    assert reply.choices[0].message.tool_calls[0].function.name == WEATHER["function"]["name"]


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{",
        b"[]",
        b"\xff",
        b'{"seed":NaN}',
        b'{"top_p":1e999}',
        b"[" * 99_999,
        b'{"a":' * 300 + b"1" + b"}" * 300,
    ],
    ids=lambda body: repr(body[:12]),
)
def test_a_body_that_is_not_a_json_object_is_refused(served, body):
    assert refusal(served.http.post(CHAT, content=body))["code"] == "invalid_json"


@pytest.mark.parametrize("charset", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_body_is_read_as_editors_save_it_and_with_no_content_type(served, charset):
    body = json.dumps({**HELLO, "temperature": 0}, indent=1).replace("\n", "\r\n").encode(charset)
    assert (
        served.http.post(CHAT, content=body).json()["choices"][0]["message"]["content"] == GREETING
    )


def test_half_a_surrogate_pair_is_not_an_error(served):
    body = json.dumps({**ask("\ud83e"), "max_tokens": 1})
    assert served.http.post(CHAT, content=body).status_code == 200


def test_unknown_routes_and_methods_have_the_same_shape(served):
    refusal(served.http.get("/v1/embeddings"), 404)
    refusal(served.http.post("/nowhere"), 404)
    refusal(served.http.get(CHAT), 405)


def test_an_oversized_body_is_refused_before_it_is_sent(served):
    address = served.http.base_url
    with socket.create_connection((address.host, address.port), timeout=60) as connection:
        connection.sendall(
            f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99999999\r\n\r\n".encode()
        )
        assert connection.recv(12) == b"HTTP/1.1 413"
    refusal(served.http.post(CHAT, content=iter([b" " * (1 << 20)] * 9)), 413)


@pytest.mark.parametrize(
    ("words", "counted"), [(140_000, "too long: 1400"), (1_500_000, "stopped counting")]
)
def test_a_prompt_longer_than_the_context_is_refused(served, words, counted):
    error = refusal(served.http.post(CHAT, json=ask("word " * words)))
    assert error["code"] == "context_length_exceeded"
    assert counted in error["message"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_completions_take_ids_or_text_and_keep_the_control_tokens(served, encoding):
    prompt, completion = SCENES["unicode"].tokens(encoding)
    create = served.client.completions.create
    choice = create(model="", prompt=prompt, temperature=0).choices[0]
    assert (choice.text, choice.token_ids) == (SCENES["unicode"].reply, completion)
    chunks = list(
        create(model="", prompt=encoding.decode(prompt), temperature=0, stop="!", stream=True)
    )
    assert "".join(chunk.choices[0].text for chunk in chunks).endswith(UNICODE.removesuffix("!"))
    assert chunks[-1].choices[0].finish_reason == "stop"


def test_the_raw_route_streams_ids_and_then_the_reason_and_usage(served, encoding):
    prompt, completion = SCENES["call"].tokens(encoding)
    response = served.http.post("/v1/harmony/generate", json={"prompt": prompt, "temperature": 0})
    *records, last = map(json.loads, response.text.splitlines())
    assert [token for record in records for token in record["tokens"]] == completion
    assert (last["finish_reason"], last["usage"]["completion_tokens"]) == ("stop", len(completion))


def test_a_client_that_leaves_a_request_that_is_not_streamed_stops_it_too(served):
    body = json.dumps({**ENDLESS, "stream": False, "temperature": 0})
    address = served.http.base_url
    with socket.create_connection((address.host, address.port)) as connection:
        head = f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
        connection.sendall((head + body).encode())
        served.wait_for_requests(1)
    served.wait_for_requests(0)
    assert served.chat(HELLO).choices[0].message.content == GREETING


def test_metrics_count_tokens_repairs_and_open_requests(served):
    def read():
        families = text_string_to_metric_families(served.http.get("/metrics").text)
        return Counter({(s.name, *s.labels.values()): s.value for f in families for s in f.samples})

    served.wait_for_requests(0)
    before = read()
    usage = served.chat(SCENES["unasked call"].request).usage
    with served.chat(ENDLESS):
        added = read() - before
    assert added["harmony_tokens_total", "completion"] == usage.completion_tokens
    assert added["harmony_tokens_total", "cached"] == usage.prompt_tokens_details.cached_tokens
    assert added["harmony_repairs_total", "undeclared-tool"] == 1
    assert added["harmony_requests", "running"] == 1
    assert added["harmony_time_to_first_token_seconds_count",] == 1
    assert added["harmony_tokens_per_second_sum",] > 0


def test_a_full_queue_answers_429_and_ctrl_c_ends_open_streams_cleanly(folder):
    one_at_a_time = ("--parallel", 1, "--queue-size", 0)
    with worker("--model", folder, *one_at_a_time) as served, ExitStack() as stack:
        with served.chat(ENDLESS), pytest.raises(openai.RateLimitError) as raised:
            served.chat(HELLO)
        assert raised.value.response.headers["retry-after"]
        served.wait_for_requests(0)

        stream = stack.enter_context(served.chat(ENDLESS))
        served.process.send_signal(signal.SIGINT)
        with pytest.raises(openai.APIError, match="shutting down"):
            list(stream)
        assert (served.process.wait(60), served.complaints) == (0, [])


def test_a_crowd_that_streams_cancels_and_disconnects_gets_its_own_replies(each):
    assert len(hold(each, clients=8, requests=30)) == 6


def test_damaged_requests_never_fail_the_worker(served):
    assert faults(served, good_requests(), 200, limit={"max_tokens": 2}) == []


def test_a_port_in_use_is_refused_before_the_model_loads(served):
    result = harmony_command("serve", "--model", "absent", "--port", served.http.base_url.port)
    assert result.returncode == 2
    assert "Choose another with --port" in result.stderr
