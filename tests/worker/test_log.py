"""The console's line for each request, the file of `--log`, and the route that follows it."""

import json
import re
import stat
from functools import partial

import pytest

from tests.inference.scripted import FINAL, THOUGHT, Wire, call, continuation
from tests.worker.script import ask
from tests.worker.serving import harmony_command, wait_until, worker

CHAT = "/v1/chat/completions"
TRAFFIC = "/v1/harmony/traffic"
ROUTES = {CHAT: "messages", "/v1/responses": "input", "/v1/messages": "messages"}
PAGE = "http://localhost:5173"
QUESTION = "How many jars?\n\x1b[31mERROR forged\u2028"
ANSWER = f"{THOUGHT}{FINAL}Three.<|return|>"
TOOLS = [{"name": "count_jars"}]


@pytest.fixture(scope="module")
def lasting_wire(encoding):
    wire = Wire("vllm", encoding, partial(continuation, writes=ANSWER))
    with wire.serve() as wire.url:
        yield wire


@pytest.fixture(scope="module")
def logging_worker(lasting_wire, tmp_path_factory):
    path = tmp_path_factory.mktemp("log") / "requests.jsonl"
    with worker("--model", lasting_wire.url, "--log", path, "--allow-origin", PAGE) as served:
        served.path = path
        served.token = re.search("#traffic=(.+)", served.announcement)[1]
        yield served
        assert "Traceback" not in served.log


@pytest.fixture
def wire(lasting_wire):
    lasting_wire.script = partial(continuation, writes=ANSWER)
    return lasting_wire


@pytest.fixture
def served(wire, logging_worker):
    return logging_worker


def line_of(served, response):
    """It is written just after the reply has ended."""
    request_id = response.headers["x-request-id"]

    def found():
        lines = served.path.read_bytes().split(b"\n")[:-1] if served.path.exists() else []
        return [line for line in lines if request_id.encode() in line]

    wait_until(found)
    (line,) = found()
    return json.loads(line)


def console_line_of(served, response):
    request_id = response.headers["x-request-id"]
    wait_until(lambda: request_id in served.log)
    (line,) = (line for line in served.log.splitlines() if request_id in line)
    return line


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("route", ROUTES)
def test_a_line_has_what_the_model_saw_and_wrote(served, wire, route, stream):
    slip = THOUGHT + call("functions.count_jars", "oops")
    wire.script = partial(continuation, writes=slip, again=call("functions.count_jars", "{}"))
    wire.requests.clear()
    body = {ROUTES[route]: ask(QUESTION)["messages"], "tools": TOOLS, "stream": stream}
    headers = {"User-Agent": "jars/1.0 (my-laptop)", "Authorization": "Bearer sk-private"}
    response = served.http.post(route, json=body, headers=headers)

    line = line_of(served, response)
    assert (line["harmony_log"], line["route"], line["status"]) == (1, route, 200)
    assert (line["client"], line["request"]) == ("jars/1.0", body)
    assert line["prompt_token_ids"] == wire.requests[0]["prompt"]
    assert line["prompt"] == wire.prompts[0]
    (turn,) = line["turns"]
    first_try, last_try = turn["tries"]
    assert first_try["text"] == slip
    assert wire.encoding.decode(last_try["token_ids"]).endswith("<|message|>{}<|call|>")
    assert [repair["code"] for repair in turn["repairs"]] == ["bad-arguments"]
    assert line["usage"]["prompt_tokens"] == len(line["prompt_token_ids"])
    assert set(line["seconds"]) == {"queue", "prompt", "writing", "total"}
    assert line["response"]["id"] in response.text
    assert stream or line["response"] == response.json()

    assert re.fullmatch(
        rf"\S+ \S+ {line['id']} POST {route} 200 \S+s prompt=\d+ cached=0 output=\d+ "
        "repairs=bad-arguments",
        console_line_of(served, response),
    )
    saved = served.path.read_text()
    assert not any(secret in saved for secret in ("sk-private", "my-laptop", "\x1b", "\u2028"))
    assert "forged" not in served.log


def test_an_unusable_reply_is_in_the_log_but_not_on_the_console(served, wire):
    wire.script = partial(continuation, writes=call("functions.count_jars", "oops"))
    response = served.http.post(CHAT, json=ask("Hi", tools=TOOLS))
    line = line_of(served, response)
    assert (line["status"], line["error"]["code"]) == (502, "unusable_reply")
    assert len(line["turns"][0]["tries"]) == 5
    assert all("oops" in attempt["text"] for attempt in line["turns"][0]["tries"])
    assert console_line_of(served, response).endswith("error=unusable_reply")
    assert "oops" not in served.log


def test_a_cancelled_request_has_what_was_written(served, wire):
    wire.script = lambda *_: FINAL + "On and on. " * 20_000
    with served.http.stream("POST", CHAT, json=ask("Hi", stream=True)) as response:
        next(line for line in response.iter_lines() if "On" in line)
    line = line_of(served, response)
    assert line["status"] == 499
    assert line["turns"][0]["tries"][0]["text"].startswith(f"{FINAL}On")


def test_refusals_have_an_id_a_line_and_a_count(served):
    not_json = served.http.post(CHAT, content=b"{oops")
    assert line_of(served, not_json)["request"] == "{oops"
    assert " 400 " in console_line_of(served, not_json)
    unknown = served.http.get("/v1/%0Aforged")
    assert "GET '/v1/\\nforged' 404" in console_line_of(served, unknown)
    foreign = served.http.get("/health", headers={"Origin": "http://site.test"})
    assert " 403 " in console_line_of(served, foreign)
    metrics = served.http.get("/metrics").text
    assert f'harmony_http_requests_total{{route="{CHAT}",status="400"}}' in metrics
    assert "forged" not in metrics


def test_the_file_is_private_and_survives_logrotate_and_a_cut_line(served):
    line_of(served, served.http.post(CHAT, json=ask("Hi")))
    served.path.rename(served.path.with_suffix(".1"))
    line_of(served, served.http.post(CHAT, json=ask("Hi")))
    assert stat.S_IMODE(served.path.stat().st_mode) == 0o600

    served.path.write_bytes(served.path.read_bytes()[:50])
    assert line_of(served, served.http.post(CHAT, json=ask("Hi")))["status"] == 200


def test_a_full_disk_warns_once_and_fails_no_request(wire):
    with worker("--model", wire.url, "--log", "/dev/full") as served:
        for _ in range(3):
            assert served.chat(ask("Hi")).choices[0].message.content == "Three."
        served.process.terminate()
        served.process.wait(60)
        (warning,) = served.complaints
    assert "No space left" in warning


def test_another_file_is_never_appended_to(wire, tmp_path):
    (tmp_path / "train.jsonl").write_text('{"messages": []}\n')
    result = harmony_command("serve", "--model", wire.url, "--log", tmp_path / "train.jsonl")
    assert result.returncode == 2
    assert "is not a log" in result.stderr


def test_the_traffic_needs_the_token_and_the_workers_own_page(served):
    secret = {"Authorization": f"Bearer {served.token}"}
    for headers, status in (
        ({}, 401),
        ({"Authorization": "Bearer none"}, 401),
        (secret | {"Origin": PAGE}, 403),
        (secret | {"Sec-Fetch-Site": "same-site"}, 403),
    ):
        assert served.http.get(TRAFFIC, headers=headers).status_code == status

    with served.http.stream("GET", TRAFFIC, headers=secret) as traffic:
        lines = traffic.iter_lines()
        next(line for line in lines if not line)
        sent = served.http.post(CHAT, json=ask("Hi"))
        assert json.loads(next(filter(None, lines)))["id"] == sent.headers["x-request-id"]
    assert served.token not in served.log + served.path.read_text()


def test_without_a_log_there_is_no_traffic_and_a_key_takes_the_tokens_place(wire):
    with worker("--model", wire.url, "--api-key", "secret") as served:
        assert "traffic" not in served.announcement
        assert served.http.get(TRAFFIC).status_code == 401
        assert served.http.get(TRAFFIC, headers={"x-api-key": "secret"}).status_code == 404
