"""Each scripted server has one habit of a real provider, as its source or docs describe it."""

import asyncio
import json
from contextlib import contextmanager

import pytest

import harmony
from harmony.files import read_output
from harmony.inference import BadRequestError, WorkerError
from harmony.inference.errors import ContextError
from tests.inference.loopback import mock_server
from tests.inference.scripted import FINAL, THOUGHT, Wire, events, run_turn
from tests.inference.test_generate import NUMBER, TOOLS
from tests.inference.test_servers import HELLO, backend_at, calling
from tests.wire import streams
from tests.wire.streams import chunk

MODEL = {"id": "openai/gpt-oss-20b"}
COUNTED = [("functions.count_jars", '{"shelf":2}')]


def streamed(*deltas, reason="stop", **last_fields):
    return events([*map(chunk, deltas), chunk({}, reason) | last_fields])


def refusal(status, error, **headers):
    return status, headers, json.dumps({"error": error}).encode()


HI = streamed({"content": "Hi."})


@contextmanager
def provider(reply, listing=None, probe=HI, routes=None):
    """A chat-only server. `reply` is a body, a whole response, or a function of the request."""
    requests = []

    def respond(request, content):
        path = request.path.removeprefix("/openai")
        body = json.loads(content or "{}")
        if path == "/v1/models":
            answer = json.dumps({"data": [MODEL]} if listing is None else listing)
        elif path in (routes or {}):
            answer = json.dumps(routes[path])
        elif path != "/v1/chat/completions":
            answer = refusal(404, "no such route")
        else:
            is_probe = body.get("max_tokens") == 1
            requests.extend([] if is_probe else [body])
            answer = probe if is_probe else reply
            answer = answer(body) if callable(answer) else answer
        return (200, {}, answer.encode()) if isinstance(answer, str) else answer

    with mock_server(respond) as url:
        yield url, requests


def in_turn(*replies):
    remaining = list(replies)
    return lambda _: remaining.pop(0)


@pytest.fixture
def ask(encoding):
    def ask(reply, listing=None, **fields):
        with provider(reply, listing) as (url, ask.requests):
            ask.backend = backend_at(url, encoding)
            return run_turn(encoding, ask.backend, **fields)

    return ask


@pytest.mark.parametrize("layout", streams.LAYOUTS)
def test_a_live_stream_gives_the_same_reply_as_the_saved_one(ask, encoding, layout):
    turn = ask(streams.LAYOUTS[layout], tools=TOOLS)
    live = [turn.reasoning, turn.answer, *(arguments for _, arguments in turn.calls)]
    saved = encoding.parse(read_output(streams.LAYOUTS[layout].encode()))
    assert live == [message.text for message in saved.messages]
    assert live == [streams.REASONING, streams.ANSWER, *streams.ARGUMENTS]


def test_calls_with_no_index_stay_apart(ask):
    pieces = [
        {"tool_calls": [{"function": {"name": "count_jars", "arguments": a}}]}
        for a in streams.ARGUMENTS
    ]
    turn = ask(streamed(*pieces, reason="tool_calls"), tools=TOOLS)
    assert [arguments for _, arguments in turn.calls] == streams.ARGUMENTS


@pytest.mark.parametrize(
    ("ending", "said"),
    [
        (chunk({}, "error"), "'error'"),
        (chunk({}, "abort"), "'abort'"),
        (chunk({}, "repetition"), "'repetition'"),
        ({"choices": [{"delta": {}, "finish_reason": "stop", "error": {"message": "OOM"}}]}, "OOM"),
        ({"choices": [], "x_groq": {"error": "over capacity"}}, "over capacity"),
    ],
)
def test_a_failure_is_never_a_finished_answer(ask, ending, said):
    with pytest.raises(WorkerError, match=said):
        ask(events([chunk({"content": "Half an"}), ending]))


@pytest.mark.parametrize("kind", ["vllm", "text"])
def test_the_same_endings_on_a_completions_route(encoding, kind):
    wire = Wire(kind, encoding, HELLO)
    half = f"{FINAL}Half an"
    choice = {"text": half, "token_ids": encoding.encode(half, allowed_special="all")}

    def ending(reason):
        setattr(
            wire,
            f"{kind}_v1_completions",
            lambda _: events([{"choices": [choice | {"finish_reason": reason}]}]),
        )
        return run_turn(encoding, backend)

    with wire.serve() as url:
        backend = backend_at(url, encoding)
        filtered = ending("content_filter")
        assert (filtered.answer, filtered.reason) == ("Half an", "content_filter")
        with pytest.raises(WorkerError, match="'abort'"):
            ending("abort")


def test_a_filtered_reply_says_so_and_its_unfinished_call_is_not_sent(ask):
    turn = ask(streamed(calling("count_jars", '{"shelf":2'), reason="content_filter"), tools=TOOLS)
    assert (turn.reason, turn.calls) == ("content_filter", [])


@pytest.mark.parametrize(
    "content",
    [
        "<reasoning>H</reasoning><reasoning>m.</reasoning>Three.",
        "<think>Hm.</think>\n\nThree.",
        "analysisHm.assistantfinalThree.",
        f"{THOUGHT}{FINAL}Three.",
    ],
)
def test_reasoning_in_the_content_is_never_the_answer(ask, content):
    turn = ask(streamed(*({"content": content[at : at + 3]} for at in range(0, len(content), 3))))
    assert (turn.reasoning, turn.answer, turn.reason) == ("Hm.", "Three.", "stop")


def test_an_answer_may_begin_with_a_channels_name(ask):
    assert ask(streamed({"content": "analysis_2.csv has it."})).answer == "analysis_2.csv has it."


def test_an_answer_that_is_asked_for_again_is_taken_out_of_raw_output_too(ask):
    turn = ask(in_turn(streamed({"reasoning": "Hm."}), streamed({"content": f"{THOUGHT}{FINAL}3"})))
    assert (turn.reasoning, turn.answer) == ("Hm.", "3")


def test_another_tools_arguments_never_go_to_the_one_that_is_asked_for_again(ask):
    replies = [
        calling("count_jars", "?"),
        calling("open_pantry", '{"shelf":9}'),
        calling("count_jars", '{"shelf":2}'),
    ]
    assert ask(in_turn(*map(streamed, replies)), tools=TOOLS).calls == COUNTED


@pytest.mark.parametrize("is_in_stream", [False, True])
@pytest.mark.parametrize(
    ("written", "requests"),
    [
        ('{"name": "count_jars<|channel|>commentary", "arguments": {"shelf":2}}', 1),
        ('{"name": "count_jars", "arguments": {"shelf":2}]}', 1),
        ('{"name": "count_jars", "arguments": {"shelf":"two"}}', 2),
        ('{"name": "browser.search", "arguments": {}}', 2),
        ("", 2),
    ],
)
def test_a_call_that_groq_refuses_is_repaired_like_any_other(ask, written, requests, is_in_stream):
    error = {"message": "Failed.", "code": "tool_use_failed", "failed_generation": written}
    first = (
        f"event: error\ndata: {json.dumps({'error': error})}\n\n"
        if is_in_stream
        else refusal(400, error)
    )
    turn = ask(in_turn(first, streamed(calling("count_jars", '{"shelf":2}'))), tools=TOOLS)
    assert (turn.calls, turn.answer, len(ask.requests)) == (COUNTED, "", requests)


def test_a_format_never_goes_with_tools_and_keeps_its_strict_mark(ask):
    strict = NUMBER | {"json_schema": NUMBER["json_schema"] | {"strict": True}}
    replies = in_turn(streamed({"content": "Seven."}), streamed({"content": "7"}))
    assert ask(replies, tools=TOOLS, response_format=strict).answer == "7"
    first, second = ask.requests
    assert "response_format" not in first
    assert '{"type": "integer"}' in first["messages"][0]["content"]
    assert "tools" not in second
    assert second["response_format"]["json_schema"]["strict"] is True


def refusing(*fields):
    def reply(body):
        for field in fields:
            if field in body or any(field in message for message in body["messages"]):
                return refusal(400, {"message": f"property '{field}' is unsupported"})
        return HI

    return reply


def test_a_setting_that_the_server_lacks_is_left_out_with_a_warning(ask):
    turn = ask(refusing("top_k", "min_p"), top_k=5, min_p=0.1, top_p=0.5)
    assert (turn.answer, turn.notices.count("unsupported-setting")) == ("Hi.", 2)
    assert ask.requests[-1]["top_p"] == 0.5
    with pytest.raises(BadRequestError):
        ask(refusal(400, {"message": "top_k must be at most 3"}), top_k=5)


def test_logprobs_are_not_claimed_of_a_server_that_refuses_them(encoding):
    with provider(HI, probe=refusing("logprobs")) as (url, _):
        assert not backend_at(url, encoding).capabilities.gives_logprobs


STEPS = [
    {"role": "user", "content": "Hi"},
    {
        "role": "assistant",
        "reasoning": "Hm.",
        "tool_calls": [{"id": "a", "function": {"name": "f"}}],
    },
    {"role": "tool", "tool_call_id": "a", "content": "3"},
]


def test_reasoning_goes_back_under_the_name_that_the_server_knows(ask, encoding):
    ask(refusing("reasoning"), messages=STEPS)
    assert ask.requests[-1]["messages"][1]["reasoning_content"] == "Hm."
    with provider(HI, probe=streamed({"reasoning_content": "We"})) as (url, requests):
        run_turn(encoding, backend_at(url, encoding), messages=STEPS)
    assert requests[0]["messages"][1]["reasoning_content"] == "Hm."


def test_our_count_stands_in_where_the_server_sends_no_usage(ask):
    assert ask(HI).usage.prompt_tokens > 50


@pytest.mark.parametrize(
    ("reply", "status", "delay", "said"),
    [
        (
            refusal(429, {"message": "Slow", "metadata": {"raw": "Why"}}, **{"Retry-After": 40}),
            429,
            40,
            "Why",
        ),
        (
            refusal(413, {"message": "Try again in 1m2.5s", "code": "rate_limit_exceeded"}),
            429,
            62.5,
            "Try",
        ),
        (refusal(429, {"message": "Pay", "code": "insufficient_quota"}), 402, None, "no credit"),
        ((503, {"Retry-After": 7}, b"<html>Down</html>"), 503, 7, "HTTP 503"),
        ((401, {}, b""), 401, None, "needs a key"),
        (events([{"error": {"message": "Busy", "code": 429}}]), 429, None, "Busy"),
    ],
)
def test_a_refusal_keeps_its_meaning_and_its_delay(ask, reply, status, delay, said):
    with pytest.raises(WorkerError, match=said) as raised:
        ask(reply)
    assert (raised.value.status, raised.value.retry_after) == (status, delay)


@pytest.mark.parametrize(
    ("reply", "limit"),
    [
        (
            refusal(
                400,
                {"code": 400, "message": "This endpoint's maximum context length is 40 tokens."},
            ),
            40,
        ),
        (refusal(400, "The number of tokens to keep is greater than the context length"), None),
        (
            events([{"error": "It is loaded with context length of only 32 tokens"}]),
            32,
        ),
        (refusal(400, "the prompt is longer than the context length currently available"), None),
        (refusal(400, {"type": "exceed_context_size_error", "message": "No.", "n_ctx": 48}), 48),
    ],
)
def test_each_servers_overflow_becomes_the_error_that_agents_know(ask, reply, limit):
    with pytest.raises(
        ContextError, match=r"^prompt is too long.*maximum context length is"
    ) as raised:
        ask(reply)
    assert (f"> {limit} maximum" in str(raised.value)) == (limit is not None)
    assert ask.backend.capabilities.context_length == limit


@pytest.mark.parametrize("is_listed", [True, False])
def test_a_token_limit_is_lowered_to_what_the_context_leaves(ask, is_listed):
    def reply(body):
        if body["max_tokens"] > 19_950:
            return refusal(400, {"message": "This model's maximum context length is 20000 tokens."})
        return HI

    listing = {"data": [MODEL | {"context_length": 20_000}]} if is_listed else None
    assert ask(reply, listing, max_tokens=32_000).answer == "Hi."
    assert len(ask.requests) == (1 if is_listed else 2)


def test_an_empty_reply_is_no_answer(ask):
    with pytest.raises(WorkerError, match="nothing usable"):
        ask(streamed())


ROUTES = [
    {"provider": "groq", "context_length": 9000},
    {"provider": "other", "context_length": 5000},
]
LOADED = {"key": MODEL["id"], "loaded_instances": [{"config": {"context_length": 4096}}]}


@pytest.mark.parametrize(
    ("listing", "name", "routes", "context"),
    [
        ([MODEL | {"context_length": 8000}], None, None, 8000),
        ({"data": [MODEL | {"providers": ROUTES}]}, f"{MODEL['id']}:groq", None, 9000),
        ({"data": [MODEL | {"providers": ROUTES}]}, f"{MODEL['id']}:fastest", None, 5000),
        ({"data": [MODEL]}, None, {"/api/v1/models": {"models": [LOADED]}}, 4096),
        ({"data": [MODEL]}, None, None, None),
    ],
)
def test_only_a_context_that_the_server_states_is_known(encoding, listing, name, routes, context):
    with provider(HI, listing, routes=routes) as (url, _):
        backend = backend_at(url, encoding, name)
    assert (backend.remote_name, backend.capabilities.context_length) == (
        name or MODEL["id"],
        context,
    )


def test_a_deployment_is_found_by_its_name_or_its_address_and_known_by_its_replies(encoding):
    def probe(body):
        if body["model"] != "prod":
            return refusal(404, {"code": "DeploymentNotFound", "message": "None."})
        return streamed({"content": "Hi."}, model="gpt-oss-120b")

    with provider(HI, {"data": [{"id": "gpt-4o"}, MODEL]}, probe) as (url, _):
        assert backend_at(f"{url}/openai/v1/", encoding, "prod").capabilities.speaks_harmony
        pasted = f"{url}/openai/deployments/prod/chat/completions?api-version=2025-01-01"
        assert backend_at(pasted, encoding).remote_name == "prod"
        with pytest.raises(WorkerError, match=r'no model "test".*gpt-4o'):
            backend_at(f"{url}/openai", encoding, "test")


@pytest.mark.parametrize("key", ["sk-a-long-secret-key", "abc"])
def test_a_key_that_a_server_quotes_is_hidden(key):
    error = {"message": f"Wrong key: {key}. See abcdef.", "code": key}
    with mock_server(lambda *_: refusal(401, error)) as url, pytest.raises(WorkerError) as raised:
        asyncio.run(harmony.connect(url, api_key=key).models())
    assert "Wrong key: [the key]. See abcdef." in str(raised.value)
    assert raised.value.code == "[the key]"


def test_a_key_goes_to_another_model_of_its_server_and_to_no_other_server():
    keys = []

    def respond(request, _):
        keys.append(request.headers["Authorization"])
        return 200, {}, b'{"data":[]}'

    with mock_server(respond) as first, mock_server(respond) as second:
        model = harmony.connect(first, api_key="secret")
        for url in (None, f"{first}/v1", second):
            asyncio.run(model.beside(url, "other").models())
    assert keys == ["Bearer secret", "Bearer secret", None]


def test_a_proxy_carries_requests_to_other_machines_and_none_to_this_one(monkeypatch):
    seen = []

    def relay(request, _):
        seen.append((request.path, request.headers["Proxy-Authorization"]))
        return 200, {}, b'{"data":[{"id":"far"}]}'

    with mock_server(relay) as proxy, provider(HI) as (near, _):
        for name in ("no_proxy", "NO_PROXY", "HTTP_PROXY", "all_proxy", "ALL_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy.replace("//", "//me:pw@"))
        assert asyncio.run(harmony.connect("http://model.test").models()) == [{"id": "far"}]
        assert asyncio.run(harmony.connect(near).models()) == [MODEL]
    assert seen == [("http://model.test/v1/models", "Basic bWU6cHc=")]
