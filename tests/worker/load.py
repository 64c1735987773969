"""Holds a worker under many clients that stream, cancel and disconnect, on loopback.

    python -m tests.worker.load [cpu mlx gguf scripted]

Each request has a right answer of its own, so a mixed-up reply shows. Then come the requests of
`neighbours.py`, each beside a well-behaved client.
"""

import asyncio
import json
import random
import sys
import time
from collections import Counter

import httpx
import psutil

import harmony
from tests.worker import neighbours, serving, tiny
from tests.worker.neighbours import CHAT, ENDLESS
from tests.worker.script import FRUITS, SCENES

CLIENTS = 50
REQUESTS = 1000
MAX_SECONDS = 900
MAX_GROWTH_MB = 40
MAX_PAUSE_SECONDS = 5


async def whole(http, chance):
    fruit = chance.choice(FRUITS)
    body = {"input": f"Say {fruit}.", "temperature": 0}
    response = (await http.post("/v1/responses", json=body)).raise_for_status()
    assert response.json()["output"][0]["content"][0]["text"] == f"I say {fruit}, just {fruit}."


async def streamed(http, chance):
    fruit = chance.choice(FRUITS)
    body = {**SCENES[fruit].request, "temperature": 0, "stream": True}
    *events, done = (await http.post(CHAT, json=body)).raise_for_status().text.split("\n\n")[:-1]
    chunks = [json.loads(event.removeprefix("data: ")) for event in events]
    text = "".join(chunk["choices"][0]["delta"].get("content") or "" for chunk in chunks)
    assert (text, done) == (f"I say {fruit}, just {fruit}.", "data: [DONE]")
    assert len({chunk["id"] for chunk in chunks}) == 1


async def constrained(http, chance):
    response = await http.post(CHAT, json={**SCENES["json"].request, "temperature": 0})
    assert (
        response.raise_for_status().json()["choices"][0]["message"]["content"] == '{"city":"Oslo"}'
    )


async def cancelled(http, chance):
    async with http.stream("POST", CHAT, json={**ENDLESS, "stream": True}) as response:
        lines = response.raise_for_status().aiter_lines()
        for _ in range(chance.randint(1, 12)):
            line = await anext(lines)
            assert not any(word in line for word in (*FRUITS, "Oslo", "error"))


async def disconnected(http, chance):
    """Hangs up inside the body, in the queue, or during the reply."""
    body = json.dumps({**ENDLESS, "stream": chance.random() < 0.5})
    head = f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
    _, writer = await asyncio.open_connection(http.base_url.host, http.base_url.port)
    writer.write((head + body[: chance.choice([10, None, None])]).encode())
    await asyncio.sleep(chance.random() / 5)
    writer.transport.abort()


async def refused(http, chance):
    response = await http.post(CHAT, json={**ENDLESS, "messages": [{"role": "nobody"}]})
    if response.status_code != 400:
        raise httpx.HTTPStatusError("not refused", request=response.request, response=response)


KINDS = (whole, whole, streamed, streamed, constrained, cancelled, cancelled, disconnected, refused)


async def crowd(url, clients, requests):
    tally, numbers = Counter(), iter(range(requests))

    async def client(http):
        for number in numbers:
            chance = random.Random(number)
            kind = chance.choice(KINDS)
            while True:
                try:
                    await kind(http, chance)
                    break
                except httpx.HTTPStatusError as error:
                    if error.response.status_code != 429:
                        raise
                    tally["told to wait"] += 1
                    await asyncio.sleep(float(error.response.headers["retry-after"]))
            tally[kind.__name__] += 1

    limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
    async with httpx.AsyncClient(
        base_url=url, timeout=None, limits=limits, trust_env=False
    ) as http:
        await asyncio.wait_for(asyncio.gather(*(client(http) for _ in range(clients))), MAX_SECONDS)
    return tally


def hold(served, clients, requests):
    """Run the crowd, and give its tally once the worker is idle again."""
    tally = asyncio.run(crowd(served.url, clients, requests))
    served.wait_for_requests(0)
    assert "Traceback" not in served.log, served.log
    return tally


def resources(served):
    time.sleep(1)
    process = psutil.Process(served.process.pid)
    return process.memory_info().rss / 1e6, process.num_fds(), process.num_threads()


def check_crowd(served):
    hold(served, CLIENTS, 100)  # Pools and caches fill first; only growth after that is a leak.
    before = resources(served)
    start = time.monotonic()
    tally = hold(served, CLIENTS, REQUESTS)
    seconds = time.monotonic() - start
    after = resources(served)
    print(f"  {REQUESTS} requests, {CLIENTS} clients, {seconds:.0f} s: {dict(tally)}")
    for name, old, new in zip(("MB", "open files", "threads"), before, after, strict=True):
        print(f"  {name}: {old:.0f} before, {new:.0f} after", flush=True)
    assert after[0] - before[0] < MAX_GROWTH_MB
    assert after[1] <= before[1]
    assert after[2] <= before[2] + 2


def check_neighbours(served, kinds):
    for neighbour in kinds:
        pause, megabytes = neighbours.beside_a_good_client(served, neighbour)
        print(f"  {neighbour.__name__}: waited {pause:.1f} s, +{megabytes:.0f} MB", flush=True)
        assert pause < MAX_PAUSE_SECONDS


def main(engines):
    folder = tiny.ensure(serving.MODELS / "tiny")
    for engine in engines or ("cpu", "mlx", "gguf", "scripted"):
        print(engine)
        if engine == "scripted":
            with neighbours.scripted_worker(harmony.load_harmony_encoding_sync()) as served:
                check_neighbours(served, neighbours.ON_A_SCRIPTED_MODEL)
            continue
        flags = ["--model", folder / tiny.NAME, "--engine", engine]
        kinds = neighbours.ON_ANY_ENGINE
        if engine == "gguf":
            flags = ["--model", folder / f"{tiny.NAME}.gguf"]
            kinds += (neighbours.long_requests_that_overlap,)
        small_context = {"LLAMA_ARG_CTX_SIZE": "16384"}
        with serving.worker(*flags, env=small_context, harmony=neighbours.FEW_FILES) as served:
            check_crowd(served)
            check_neighbours(served, kinds)


if __name__ == "__main__":
    main(sys.argv[1:])
