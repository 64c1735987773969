"""The worker's API beside the bare engines: speed with several clients, prefix reuse and memory.

    python -m benchmarks.worker [smol-gguf smol-cpu tiny-mlx tiny-gguf tiny-cpu smol-mlx]

SmolLM2 has real weights, but takes MLX's Linux back end too long to run by default. The tiny
gpt-oss takes the Harmony path. On the other two engines it does so little work for a token that it
shows the API's own cost at its worst.
"""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

import harmony
from harmony.worker.capacity import DEFAULT_SLOTS
from harmony.worker.engines.caches import MAX_CACHES
from tests.worker import serving, tiny
from tests.worker.script import SCENES, ask

CASES = ("smol-gguf", "smol-cpu", "tiny-mlx", "tiny-gguf", "tiny-cpu")
CLIENTS = (1, 4, 8)
ROUNDS = 11  # On shared cores, one round of an engine differs from its next by up to a fifth.
HISTORY_TOKENS = 2000
CONVERSATION_TOKENS = 400
TOPICS = ("rivers", "bread", "clocks", "glass", "bees", "trains", "salt", "maps")
WORDS = " the cat sat on a mat and saw one red bird by our old tree".split()  # noqa: SIM905


def main(cases):
    threads = os.environ.setdefault("OMP_NUM_THREADS", "1")
    os.environ.setdefault("LLAMA_ARG_THREADS", threads)
    print(f"Medians of alternating rounds, and the ratio's quartiles; {threads} thread(s).\n")
    print("| model, engine | measure | ours | beside | ratio | target |\n|---|---|---|---|---|---|")
    for model, engine in (case.split("-") for case in cases or CASES):
        for cells in measure(model, engine):
            print(f"| {model}, {engine} | {' | '.join(cells)} |", flush=True)


def target(text, is_met):
    return text if is_met else f"{text}, missed"


def measure(model, engine):
    if model == "smol":
        path = serving.smol_gguf() if engine == "gguf" else serving.smol_folder()
    else:
        path = tiny.ensure(serving.MODELS / "tiny") / (tiny.NAME + ".gguf" * (engine == "gguf"))
    count = 32 if model == "smol" or engine == "mlx" else 128
    flags = ["--model", path, "--engine", engine.replace("gguf", "cpu")]
    with serving.worker(*flags) as served, bare_engine(engine, path) as (bare, bare_pid):
        for clients in CLIENTS:
            asked, prompts = zip(*requests(model, clients), strict=True)
            api_speed(served, asked, 2), bare(prompts, 2)
            rounds = []
            for _ in range(ROUNDS):
                if engine != "gguf":  # There, both sides keep their prompts; here only ours would.
                    forget_prompts(served)
                rounds.append((api_speed(served, asked, count), bare(prompts, count)))
            yield speed_row(f"tokens/s in all, {clients} at once", rounds, "bare", 0.95)
        memory, bare_memory = peak_memory(served.process.pid), peak_memory(bare_pid)
        limit = 1.1 if engine == "gguf" else 1.15
        yield (
            *("peak MB", f"{memory:.0f}", f"{bare_memory:.0f} bare", f"{memory / bare_memory:.0%}"),
            target(f"≤ {limit:.0%}", memory <= limit * bare_memory),
        )
        yield measure_log(served, flags, [asked for asked, _ in requests(model, 8)], count)
        reused, earlier = least_reuse(served)
        yield (
            "tokens reused by four interleaved conversations, at the worst turn",
            *(f"{reused}", f"{earlier} earlier", f"{reused / earlier:.0%}"),
            target("≥ 90%", reused >= 0.9 * earlier),
        )
        again, new = first_token_times(served)
        yield (
            *("first token of a second turn", f"{again:.3f} s", f"{new:.2f} s if new"),
            *(f"{new / again:.0f}x", target("≥ 5x", new >= 5 * again)),
        )


def speed_row(measure, rounds, peer, least_ratio):
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    low, ratio, high = statistics.quantiles(mine / other for mine, other in rounds)
    return (
        *(measure, f"{ours:.1f}", f"{theirs:.1f} {peer}", f"{ratio:.0%} ({low:.0%} to {high:.0%})"),
        target(f"≥ {least_ratio:.0%}", ratio >= least_ratio),
    )


def measure_log(served, flags, asked, count):
    with (
        tempfile.TemporaryDirectory() as folder,
        serving.worker(*flags, "--log", Path(folder, "log.jsonl")) as logging,
    ):
        api_speed(logging, asked, 2)
        rounds = [
            (api_speed(logging, asked, count), api_speed(served, asked, count))
            for _ in range(ROUNDS)
        ]
    return speed_row(f"tokens/s with --log, {len(asked)} at once", rounds, "without", 0.98)


def forget_prompts(served):
    """Tokens that begin no prompt push out what is cached."""
    for token in range(9, 10 + MAX_CACHES):
        served.http.post("/v1/completions", json={"prompt": [token], "max_tokens": 1})


def requests(model, count):
    """A request for the API and the same prompt as ids, for each client."""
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


def total_speed(count_tokens, asked):
    start = time.perf_counter()
    with ThreadPoolExecutor(len(asked)) as pool:
        return sum(pool.map(count_tokens, asked)) / (time.perf_counter() - start)


def api_speed(served, asked, count):
    def stream(request):
        options = {"stream": True, "stream_options": {"include_usage": True}}
        *_, last = served.chat(request, max_tokens=count, **options)
        return last.usage.completion_tokens

    return total_speed(stream, asked)


def history(seed, length=HISTORY_TOKENS):
    return ask(" ".join(random.Random(seed).choices(WORDS, k=length)))["messages"]


def follow_up(reply):
    answer = reply.choices[0].message.content or "Yes."
    return [{"role": "assistant", "content": answer}, *ask("Go on.")["messages"]]


def least_reuse(served, turns=3):
    """The cached tokens of the turn that reused least, and all the tokens of the turn before it."""
    chats = [history(seed, CONVERSATION_TOKENS) for seed in range(10, 14)]
    earlier, shares = [0] * len(chats), []
    for _ in range(turns):
        for at, messages in enumerate(chats):
            reply = served.chat({"messages": messages}, max_tokens=8)
            if earlier[at]:
                shares.append((reply.usage.prompt_tokens_details.cached_tokens, earlier[at]))
            earlier[at] = reply.usage.total_tokens
            messages += follow_up(reply)
    return min(shares, key=lambda share: share[0] / share[1])


def first_token_times(served):
    """A second turn straight after its first, and the same turn of a history never seen."""

    def first_token(messages):
        start = time.perf_counter()
        served.chat({"messages": messages}, max_tokens=1)
        return time.perf_counter() - start

    more = follow_up(served.chat({"messages": history(1)}, max_tokens=8))
    return first_token(history(1) + more), first_token(history(2) + more)


@contextmanager
def bare_engine(engine, path):
    """Yields a function from prompts and a count to tokens per second, and the process's id."""
    if engine == "gguf":
        with serving.llama_server(path, "--parallel", DEFAULT_SLOTS, "--kv-unified") as server:

            def complete(prompts, count):
                def one(prompt):
                    body = {"prompt": prompt, "n_predict": count, "temperature": 0, "top_k": 1}
                    return server.http.post("/completion", json=body).json()["tokens_predicted"]

                return total_speed(one, prompts)

            yield complete, server.process.pid
        return
    command = [sys.executable, "-m", "benchmarks.worker_bare", engine, path]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, text=True, **pipes) as process:

        def generate(prompts, count):
            print(json.dumps([prompts, count]), file=process.stdin, flush=True)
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
