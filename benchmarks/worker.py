"""The worker's API beside the bare engines: speed, prefix reuse and memory.

    python -m benchmarks.worker [smol-cpu smol-gguf smol-mlx tiny-cpu tiny-gguf]

SmolLM2 has real weights. The tiny gpt-oss takes the Harmony path, and does so little work for a
token that it shows the API's own cost at its worst.
"""

import json
import os
import random
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

import harmony
from harmony.worker.backends.caches import MAX_CACHES
from harmony.worker.capacity import DEFAULT_SLOTS
from tests.worker import serving, tiny
from tests.worker.script import SCENES, ask

CASES = ("smol-cpu", "smol-gguf", "smol-mlx", "tiny-cpu", "tiny-gguf")
ROUNDS = 15
SLOW_ROUNDS = 11  # MLX on a CPU.
CLIENT_ROUNDS = 7
HISTORY_TOKENS = 2000
TOPICS = ("rivers", "bread", "clocks", "glass", "bees", "trains", "salt", "maps")
WORDS = " the cat sat on a mat and saw one red bird by our old tree".split()  # noqa: SIM905


def main(cases):
    threads = os.environ.setdefault("OMP_NUM_THREADS", "1")
    os.environ.setdefault("LLAMA_ARG_THREADS", threads)
    print(f"Medians of alternating rounds, and the ratio's quartiles; {threads} thread(s).\n")
    print(
        "| model, engine | tokens/s: API, bare | ratio | first token: reused, new | gain ", end=""
    )
    print("| peak MB: worker, bare | ratio |\n|---|---|---|---|---|---|---|")
    for case in cases or CASES:
        print(measure(*case.split("-")), flush=True)
    if not cases or "smol-gguf" in cases:
        print("\n| clients | tokens/s in all: API, bare | ratio |\n|---|---|---|")
        for row in several_clients(serving.smol_gguf()):
            print(row, flush=True)


def measure(model, engine):
    if model == "smol":
        path = serving.smol_gguf() if engine == "gguf" else serving.smol_folder()
    else:
        path = tiny.ensure(serving.MODELS / "tiny") / (tiny.NAME + ".gguf" * (engine == "gguf"))
    count = 400 if model == "tiny" else 32 if engine == "mlx" else 64
    with (
        serving.worker("--model", path, "--engine", engine.replace("gguf", "cpu")) as served,
        bare_engine(engine, path) as (bare, bare_pid),
    ):
        rounds = []
        for request, prompt in requests(model, 1 + (SLOW_ROUNDS if engine == "mlx" else ROUNDS)):
            # Tokens that begin no prompt push out what is cached.
            for token in range(9, 10 + MAX_CACHES * (engine != "gguf")):
                served.http.post("/v1/completions", json={"prompt": [token], "max_tokens": 1})
            bare([9], 1)
            rounds.append((api_speed(served, request, count), bare(prompt, count)))
        ours, theirs = map(statistics.median, zip(*rounds[1:], strict=True))
        low, ratio, high = statistics.quantiles(api / plain for api, plain in rounds[1:])
        memory, bare_memory = peak_memory(served.process.pid), peak_memory(bare_pid)
        reused, new = first_token_times(served)
    return (
        f"| {model}, {engine} | {ours:.1f}, {theirs:.1f} | {ratio:.0%} ({low:.0%} to {high:.0%}) "
        f"| {reused:.3f} s, {new:.2f} s | {new / reused:.0f}x "
        f"| {memory:.0f}, {bare_memory:.0f} | {memory / bare_memory:.0%} |"
    )


def several_clients(path, count=32):
    def total_speed(speed, asked):
        start = time.perf_counter()
        with ThreadPoolExecutor(len(asked)) as pool:
            list(pool.map(speed, asked))
        return len(asked) * count / (time.perf_counter() - start)

    with serving.worker("--model", path) as served, bare_engine("gguf", path) as (bare, _):
        for clients in (1, 4, 8):
            asked = requests("smol", clients)
            rounds = [
                (
                    total_speed(lambda pair: api_speed(served, pair[0], count), asked),
                    total_speed(lambda pair: bare(pair[1], count), asked),
                )
                for _ in range(1 + CLIENT_ROUNDS)
            ][1:]
            ours, theirs = map(statistics.median, zip(*rounds, strict=True))
            low, ratio, high = statistics.quantiles(api / plain for api, plain in rounds)
            spread = f"{low:.0%} to {high:.0%}"
            yield f"| {clients} | {ours:.0f}, {theirs:.0f} | {ratio:.0%} ({spread}) |"


def requests(model, count):
    """A request for the API and the same prompt as ids, for each round. The first warms up."""
    if model == "tiny":
        scene = SCENES["endless"]
        return [
            (scene.request, scene.tokens(harmony.load_harmony_encoding_sync(), "2025-08-05")[0])
        ] * count
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(serving.smol_folder())
    asked = [ask(f"Write a long essay about {topic}.") for topic in (TOPICS * count)[:count]]
    render = tokenizer.apply_chat_template
    return [(r, render(r["messages"], add_generation_prompt=True)["input_ids"]) for r in asked]


def api_speed(served, request, count):
    start = time.perf_counter()
    stream = served.chat(
        request, max_tokens=count, stream=True, stream_options={"include_usage": True}
    )
    *_, last = stream
    return last.usage.completion_tokens / (time.perf_counter() - start)


def first_token_times(served):
    """A second turn straight after its first, and the same turn of a history never seen."""

    def history(seed):
        return ask(" ".join(random.Random(seed).choices(WORDS, k=HISTORY_TOKENS)))["messages"]

    def first_token(messages):
        start = time.perf_counter()
        served.chat({"messages": messages}, max_tokens=1)
        return time.perf_counter() - start

    answer = served.chat({"messages": history(1)}, max_tokens=8).choices[0].message.content
    more = [{"role": "assistant", "content": answer or "Yes."}, *ask("Go on.")["messages"]]
    return first_token(history(1) + more), first_token(history(2) + more)


@contextmanager
def bare_engine(engine, path):
    """Yields a function from a prompt and a count to tokens per second, and the process's id."""
    if engine == "gguf":
        with serving.llama_server(path, "--parallel", DEFAULT_SLOTS, "--kv-unified") as server:

            def complete(prompt, count):
                body = {"prompt": prompt, "n_predict": count, "temperature": 0, "top_k": 1}
                start = time.perf_counter()
                reply = server.http.post("/completion", json=body).json()
                return reply["tokens_predicted"] / (time.perf_counter() - start)

            yield complete, server.process.pid
        return
    command = [sys.executable, "-m", "benchmarks.worker_bare", engine, path]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, text=True, **pipes) as process:

        def generate(prompt, count):
            print(json.dumps([prompt, count]), file=process.stdin, flush=True)
            return float(process.stdout.readline())

        yield generate, process.pid


def peak_memory(pid):
    """Megabytes, child processes included. Where the system keeps no peak, the present size."""
    total, parent = 0, psutil.Process(pid)
    for process in (parent, *parent.children(recursive=True)):
        size = process.memory_info().rss
        with suppress(OSError):
            status = Path(f"/proc/{process.pid}/status").read_text()
            size = int(status.partition("VmHWM:")[2].split()[0]) * 1024
        total += size
    return total / 1e6


if __name__ == "__main__":
    main(sys.argv[1:])
