"""A client of a model that is slow to start: headers, keep-alives, and a late failure."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

from tests.clients.running import KEY
from tests.clients.test_failures import BUSY, ROUTES
from tests.inference.test_providers import refusal

# What each API's clients count as a sign of life. Codex does not count a comment.
KEEP_ALIVES = {
    "/v1/chat/completions": "chat.completion.chunk",
    "/v1/responses": "response.in_progress",
    "/v1/messages": "ping",
}


def test_a_waiting_client_gets_headers_and_keep_alives_and_then_the_errors_own_code(agent):
    waiting_clients = threading.Barrier(len(ROUTES) + 1)

    def hold_and_refuse(body):
        may_answer.wait()
        return refusal(402, BUSY)

    def follow(route):
        body = {ROUTES[route]: [{"role": "user", "content": "Hello!"}], "stream": True}
        headers = {"x-api-key": KEY}
        with agent.served.http.stream("POST", route, json=body, headers=headers) as response:
            lines = (line[6:] for line in response.iter_lines() if line.startswith("data: {"))
            records = map(json.loads, lines)
            next(r for r in records if r.get("type", r.get("object")) == KEEP_ALIVES[route])
            waiting_clients.wait()
            return response.status_code, json.dumps(list(records)[-1])

    may_answer = threading.Event()
    agent.wire.vllm_v1_completions = hold_and_refuse
    try:
        with ThreadPoolExecutor(len(ROUTES)) as threads:
            endings = threads.map(follow, ROUTES)
            waiting_clients.wait(60)
            may_answer.set()
    finally:
        may_answer.set()
        del agent.wire.vllm_v1_completions
    for status, last_record in endings:
        assert status == 200
        assert '"code": "insufficient_quota"' in last_record
