"""One request never hurts another. The load run also times the well-behaved client."""

import json
from contextlib import ExitStack

import pytest

from tests.worker import neighbours
from tests.worker.neighbours import beside_a_good_client
from tests.worker.script import SCENES
from tests.worker.serving import llama_server, wait_until, worker


@pytest.fixture(scope="module")
def scripted(encoding):
    with neighbours.scripted_worker(encoding, "--parallel", 4, "--queue-size", 0) as served:
        yield served


@pytest.mark.parametrize(
    "neighbour", [*neighbours.ON_ANY_ENGINE, neighbours.a_pattern_that_backtracks]
)
def test_a_good_client_sees_no_error(scripted, neighbour):
    _, megabytes = beside_a_good_client(scripted, neighbour)
    assert megabytes < 250


def test_no_engine_sees_a_schema_that_would_overwhelm_it(each):
    beside_a_good_client(each, neighbours.schemas_that_overwhelm_a_grammar)


def test_clients_that_stop_reading_give_up_their_places(scripted):
    body = json.dumps({**neighbours.ENDLESS, "stream": True}).encode()
    with ExitStack() as stack:
        for _ in range(4):
            neighbours.connect(scripted, stack).sendall(neighbours.head(len(body)) + body)
        scripted.wait_for_requests(4)
        wait_until(
            lambda: scripted.http.post(neighbours.CHAT, json=SCENES["apple"].request).is_success
        )


def test_long_requests_on_gguf_wait_for_room(gguf):
    with worker("--model", gguf, env={"LLAMA_ARG_CTX_SIZE": "8192"}) as served:
        beside_a_good_client(served, neighbours.long_requests_that_overlap)


def test_so_do_those_on_a_llama_server_whose_slots_turn_out_to_share_their_context(gguf):
    with (
        llama_server(gguf, "--ctx-size", 8192, "--parallel", 4, "--kv-unified") as server,
        worker("--model", server.url) as served,
    ):
        beside_a_good_client(served, neighbours.long_requests_that_overlap)
