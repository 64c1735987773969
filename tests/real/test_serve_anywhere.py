"""`harmony serve` before a scripted server, with nothing that only POSIX has."""

import json
import subprocess
import sys
import time
from functools import partial

import httpx

from tests.inference.scripted import THOUGHT, Wire, call, continuation

ARGUMENTS = '{"shelf":"naïve 中文 🦀"}'
BODY = {"messages": [{"role": "user", "content": "Count 🦀."}], "tools": [{"name": "count_jars"}]}


def test_a_call_a_stream_and_the_log(encoding, tmp_path):
    writes = THOUGHT + call("functions.count_jars", ARGUMENTS)
    log = tmp_path / "requests.jsonl"
    with Wire("vllm", encoding, partial(continuation, writes=writes)).serve() as model:
        flags = ["--model", model, "--port", "0", "--log", log]
        process = subprocess.Popen(
            [sys.executable, "-m", "harmony", "serve", *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        try:
            greeting = process.stdout.readline().decode()
            assert greeting, process.stderr.read()
            with httpx.Client(base_url=greeting.split()[-1], trust_env=False, timeout=60) as http:
                reply = http.post("/v1/chat/completions", json=BODY).json()
                stream = http.post("/v1/messages", json=BODY | {"stream": True}).text
                assert http.get("/health").is_success
                assert "harmony_http_requests_total" in http.get("/metrics").text
            deadline = time.monotonic() + 60
            while log.read_bytes().count(b"\n") < 2 and time.monotonic() < deadline:
                time.sleep(0.1)
        finally:
            process.terminate()
            _, console = process.communicate()

    assert reply["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"] == ARGUMENTS
    assert "event: message_stop" in stream
    lines = map(json.loads, log.read_bytes().splitlines())
    assert [line["turns"][0]["tries"][0]["text"] for line in lines] == [writes] * 2
    assert b"Traceback" not in console
