"""What the server behind the worker refuses reaches each client in the form that it acts on."""

import json
import re

import anthropic
import openai
import pytest

from tests.clients.running import KEY
from tests.inference.test_providers import refusal

HELLO = [{"role": "user", "content": "Hello!"}]
ROUTES = {"/v1/chat/completions": "messages", "/v1/responses": "input", "/v1/messages": "messages"}
BUSY = {"message": "Busy."}
TOO_LONG = refusal(400, "The number of tokens to keep is greater than the context length")


def post(agent, route, content="Hello!", **fields):
    body = {ROUTES[route]: [{"role": "user", "content": content}], **fields}
    return agent.served.http.post(route, json=body, headers={"x-api-key": KEY})


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("upstream", "status", "code"),
    [
        (429, 429, "rate_limit_exceeded"),
        (503, 503, "server_is_overloaded"),
        (401, 401, "upstream_key_refused"),
        (402, 402, "insufficient_quota"),
        (500, 502, "engine_error"),
    ],
)
def test_a_status_is_passed_on_with_its_delay(agent, route, upstream, status, code):
    agent.wire.refusals = [refusal(upstream, BUSY, **{"Retry-After": 40})]
    response = post(agent, route, stream=True)
    assert (response.status_code, response.json()["error"]["code"]) == (status, code)
    assert response.headers.get("retry-after") == ("40" if status in (429, 503) else None)


def test_the_sdks_wait_and_try_again(agent):
    agent.wire.refusals = [refusal(429, BUSY)]
    client = openai.OpenAI(base_url=f"{agent.url}/v1", api_key=KEY, max_retries=1)
    with client.responses.stream(model="gpt-oss", input=HELLO) as stream:
        assert stream.get_final_response().output_text == "Done."

    agent.wire.refusals = [refusal(503, BUSY)]
    messages = anthropic.Anthropic(base_url=agent.url, api_key=KEY, max_retries=1).messages
    assert (
        messages.create(model="gpt-oss", max_tokens=99, messages=HELLO).content[-1].text == "Done."
    )


def test_codex_waits_for_a_busy_server_and_tries_again(agent, codex):
    agent.wire.refusals = [refusal(429, BUSY), refusal(503, BUSY)]
    assert codex() == ["Done.", "You are welcome."]


def test_codex_is_told_that_its_context_is_full(agent, codex):
    agent.wire.refusals = [TOO_LONG]
    with pytest.raises(AssertionError, match="ran out of room in the model's context window"):
        codex()


@pytest.mark.parametrize("route", ROUTES)
def test_an_over_long_prompt_has_the_words_that_agents_look_for(agent, route):
    response = post(agent, route, "word " * 132_000)
    error = response.json()["error"]
    assert (response.status_code, error["code"]) == (400, "context_length_exceeded")
    assert re.match(r"prompt is too long: 132\d{3} tokens > 131072 maximum\.", error["message"])
    assert "this model's maximum context length is 131072 tokens" in error["message"].lower()


def test_a_stream_of_responses_tells_of_an_over_long_prompt_as_its_failure(agent):
    agent.wire.refusals = [TOO_LONG]
    lines = post(agent, "/v1/responses", stream=True).text.splitlines()
    last = json.loads([line for line in lines if line][-1].removeprefix("data: "))
    assert last["type"] == "response.failed"
    assert last["response"]["error"]["code"] == "context_length_exceeded"


def test_a_context_that_the_server_does_not_state_is_not_advertised(agent):
    (model,) = agent.served.http.get("/v1/models", headers={"x-api-key": KEY}).json()["data"]
    assert model["context_length"] is None
