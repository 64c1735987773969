"""Requests that ask too much, each beside a well-behaved client that must not notice."""

import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import psutil

from harmony.worker.api.bodies import MAX_TEXT_BYTES
from tests.inference.scripted import FINAL, Wire, call
from tests.worker.script import SCENES, ask
from tests.worker.serving import HARMONY, wait_until, worker

CHAT = "/v1/chat/completions"
ENDLESS = {**SCENES["endless"].request, "temperature": 0, "max_tokens": 100_000}
# macOS's default.
FEW_FILES = ["bash", "-c", 'ulimit -n 256; exec "$@"', "-", *HARMONY]


def beside_a_good_client(served, neighbour):
    """Run `neighbour(served)`. Gives the good client's longest wait, and the MB that it cost."""
    process = psutil.Process(served.process.pid)
    is_over = threading.Event()

    def good_client():
        waits = []
        sizes = []
        while not waits or not is_over.wait(0.05):
            start = time.monotonic()
            reply = served.chat(SCENES["apple"].request)
            waits.append(time.monotonic() - start)
            sizes.append(process.memory_info().rss)
            assert reply.choices[0].message.content == "I say apple, just apple."
        return max(waits), max(sizes)

    size_before = process.memory_info().rss
    with ThreadPoolExecutor(1) as thread:
        good = thread.submit(good_client)
        try:
            neighbour(served)
        finally:
            is_over.set()
        longest_wait, largest_size = good.result()
    served.wait_for_requests(0)
    assert "Traceback" not in served.log, served.log
    return longest_wait, max(largest_size - size_before, 0) / 1e6


@contextmanager
def scripted_worker(encoding, *flags):
    """No test model can write fast enough to fill a socket, or against a schema's pattern."""

    def script(prompt, is_constrained):
        if "Say apple." in prompt:
            return f"{FINAL}I say apple, just apple.<|return|>"
        if "Count for ever." in prompt:
            return FINAL + ("=" * 64 + "\n") * 20_000
        arguments = json.dumps({"name": "a" * 40 + "!"})
        if prompt.endswith("<|message|>"):
            return f"{arguments}<|call|>"
        return call("functions.greet", arguments)

    wire = Wire("vllm", encoding, script)
    with wire.serve() as url, worker("--model", url, *flags, harmony=FEW_FILES) as served:
        yield served


def refusal(served, route, body):
    response = served.http.post(route, json=body)
    return response.status_code, response.json()["error"]["code"]


def connect(served, stack):
    connection = stack.enter_context(socket.socket())
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.connect((served.http.base_url.host, served.http.base_url.port))
    return connection


def head(length):
    return f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n".encode()


def a_pattern_that_backtracks(served):
    for pattern in ("^([A-Za-z0-9]+ ?)+$", "^(a|aa|a?)+$"):
        name = {"type": "string", "pattern": pattern}
        tool = {"name": "greet", "parameters": {"type": "object", "properties": {"name": name}}}
        reply = served.http.post(CHAT, json=ask("Greet.", tools=[tool])).json()
        (warning,) = reply["harmony"]["warnings"]
        assert warning["code"] in ("arguments-break-schema", "arguments-not-checked")


def schemas_that_overwhelm_a_grammar(served):
    links = {str(at): {"$ref": f"#/$defs/{at + 1}"} for at in range(3000)}
    chain = {"$ref": "#/$defs/0", "$defs": links | {"3000": {"type": "object"}}}
    brackets = {"type": "string", "pattern": f"^{'(' * 20_000}a{')' * 20_000}$"}
    for schema in (chain, {"type": "object", "properties": {"a": brackets}}):
        shape = {"type": "json_schema", "json_schema": {"name": "shape", "schema": schema}}
        tool = {"name": "count", "strict": True, "parameters": schema}
        assert refusal(served, CHAT, ask("Hi", response_format=shape))[0] == 400
        assert refusal(served, CHAT, ask("Hi", tools=[tool], tool_choice="required"))[0] == 400


def requests_that_expand(served):
    stored = served.http.post("/v1/responses", json={"input": "Say melon.", "temperature": 0})
    reference = {"type": "item_reference", "id": stored.json()["output"][0]["id"]}
    too_large = (413, "request_too_large")
    assert refusal(served, "/v1/responses", {"input": [reference] * 25_000}) == too_large
    assert refusal(served, CHAT, {"messages": ask("a")["messages"] * 200_000}) == too_large
    # As many as a body may hold.
    assert refusal(served, CHAT, {"messages": ask("a")["messages"] * 49_000})[0] == 400


def unfinished_uploads(served):
    with ExitStack() as stack:
        for _ in range(60):
            with suppress(ConnectionError):
                connect(served, stack).sendall(head(MAX_TEXT_BYTES) + b" " * (MAX_TEXT_BYTES - 1))
        wait_until(lambda: served.log.count("too_many_uploads") >= 50)


def idle_sockets(served):
    with ExitStack() as stack:
        for _ in range(260):
            connect(served, stack)
        with served.http.stream("GET", "/health", headers={"Connection": "close"}) as health:
            assert health.status_code == 200


def clients_that_stop_reading(served):
    """The worker hangs up on them after a minute."""
    body = json.dumps({**ENDLESS, "stream": True}).encode()
    with ExitStack() as stack:
        for _ in range(3):
            connect(served, stack).sendall(head(len(body)) + body)
        wait_until(lambda: served.http.get("/health").json()["requests"] >= 3)
        wait_until(lambda: served.log.count(f"{CHAT} 499") >= 3)


def long_requests_that_overlap(served):
    """Each takes two thirds of the context."""
    (model,) = served.http.get("/v1/models").json()["data"]

    def send(word):
        return served.chat(ask(f" {word}" * (model["context_length"] * 2 // 3)), max_tokens=4)

    with ThreadPoolExecutor(3) as threads:
        for reply in threads.map(send, ("cat", "dog", "bird")):
            assert reply.usage.completion_tokens


ON_ANY_ENGINE = (
    schemas_that_overwhelm_a_grammar,
    requests_that_expand,
    unfinished_uploads,
    idle_sockets,
)
ON_A_SCRIPTED_MODEL = (a_pattern_that_backtracks, clients_that_stop_reading)
