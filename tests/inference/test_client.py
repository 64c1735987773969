"""What `connect` makes of a server that misbehaves. tests/worker has it against a real worker."""

import asyncio
import json

import pytest

import harmony
from harmony.inference import WorkerError
from tests.inference.loopback import free_port, mock_server

CHAT = harmony.Conversation.from_messages([harmony.Message.from_role_and_content("user", "Hi")])
OPENING = b'data: {"choices":[{"token_ids":[200005,17196,200008,13225]}]}\n\n'
MODELS = b'{"data":[{"id":"gpt-oss","owned_by":"harmony","harmony":true}]}'


def worker_that(respond):
    return mock_server(lambda asked, body: respond(asked, body) if body else (200, {}, MODELS))


def failure(url, **options):
    """The text that came, and the error after it."""
    texts = []

    async def read():
        async for event in harmony.connect(url, **options).stream(CHAT, temperature=0):
            texts.append(getattr(event, "text", ""))

    with pytest.raises(WorkerError) as raised:
        asyncio.run(read())
    return "".join(texts), raised.value


def test_a_worker_that_is_down_says_how_to_start_it():
    _, error = failure(f"http://127.0.0.1:{free_port()}")
    assert error.code == "unreachable"
    assert "harmony serve" in str(error)


@pytest.mark.parametrize("rest", [b"", b'data: {"cho'])
def test_a_reply_that_breaks_off_is_an_error_and_what_came_is_kept(rest):
    with worker_that(lambda *_: (200, {"Content-Length": 999}, OPENING + rest)) as url:
        text, error = failure(url)
    assert (text, error.code) == ("Hello", "disconnected")


def test_a_refusal_keeps_the_workers_words_and_the_request_carries_the_key():
    seen = []

    def refuse(request, body):
        seen.extend(
            [request.path, request.headers["Authorization"], json.loads(body)["temperature"]]
        )
        return 429, {}, b'{"error":{"message":"Full.","code":"queue_full"}}'

    with worker_that(refuse) as url:
        _, error = failure(f" {url}/behind/v1/ ", api_key="secret\n")
    assert (str(error)[-5:], error.code, error.status) == ("Full.", "queue_full", 429)
    assert seen == ["/behind/v1/completions", "Bearer secret", 0]


@pytest.mark.parametrize("status", [200, 302, 404])
def test_another_kind_of_server_is_named_as_such(status):
    with mock_server(lambda *_: (status, {}, b"<html>\n</html>")) as url:
        assert failure(url)[1].code == "not_a_worker"


@pytest.mark.parametrize(
    "url", ["", "ftp://x", "http://", "http://a:b@c", "http://x:y", "http://[x"]
)
def test_a_bad_address_is_refused_at_once(url):
    with pytest.raises(harmony.InputError, match="address"):
        harmony.connect(url)


def test_a_key_cannot_add_a_header_and_is_not_shown():
    with pytest.raises(harmony.InputError, match="API key"):
        harmony.connect("localhost:8000", api_key="a\r\nX-Other: b")
    assert "secret" not in repr(harmony.connect("localhost:8000", api_key="secret"))
