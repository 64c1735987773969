"""Serves checkpoints of gpt-oss-20b's real size, with random weights, and checks memory and time.

    python -m tests.real.full_size [gguf mlx]

It needs 26 GB of disk, and 17 GB of free memory. Run nothing else that is large beside it.
"""

import json
import os
import re
import subprocess
import sys
import time
from itertools import pairwise

import psutil

from benchmarks.worker import history, peak_memory
from harmony.worker.capacity import MEMORY_VARIABLE
from tests.real import checkpoints
from tests.worker import serving

FOLDER = serving.MODELS / "full-size"
NEEDED_BYTES = 17e9
LAPTOP = {MEMORY_VARIABLE: "16"}
PROMPT_TOKENS = 1400
LONGEST_SILENCE = 10
BARE_MLX = """
import sys
from mlx_lm import generate, load
generate(*load(sys.argv[1]), [200006, 173781], max_tokens=1)
print(flush=True)
input()
"""


def made(name, write):
    path = FOLDER / name
    if not path.exists():
        print(f"Writing {path}", flush=True)
        FOLDER.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_name(f"unfinished-{os.getpid()}")
        write(unfinished)
        unfinished.rename(path)
    return path


def check(what, is_met):
    print(f"{'ok  ' if is_met else 'FAIL'} {what}", flush=True)
    return is_met


def check_memory(console, peak, bare_peak):
    predicted = float(re.search(r"take about ([\d.]+) GB", console)[1]) * 1000
    figures = f"a peak of {peak:.0f} MB is"
    yield check(f"{figures} {peak / bare_peak:.0%} of the bare engine's", peak <= 1.1 * bare_peak)
    yield check(
        f"{figures} {peak / predicted:.0%} of the prediction", abs(peak / predicted - 1) <= 0.15
    )


def follow(served, body, is_enough):
    """Stream a reply until `is_enough()`. Gives its last record and the longest silence."""
    times = [time.monotonic()]
    record = None
    with served.http.stream("POST", "/v1/chat/completions", json=body) as response:
        times.append(time.monotonic())
        for line in response.raise_for_status().iter_lines():
            times.append(time.monotonic())
            if line.startswith("data: {"):
                record = json.loads(line.removeprefix("data: "))
                assert "error" not in record, record
            if is_enough(times[-1] - times[0]):
                break
    return record, max(later - earlier for earlier, later in pairwise(times))


def check_long_prompt(served):
    """A client gives up about half way through the prompt, and sends it again."""
    start = time.monotonic()
    served.chat({"messages": history(0, 60)}, max_tokens=1)
    seconds_per_token = (time.monotonic() - start) / 128
    body = {"messages": history(1, PROMPT_TOKENS), "max_tokens": 1, "stream": True}
    body["stream_options"] = {"include_usage": True}

    start = time.monotonic()
    half_way = seconds_per_token * PROMPT_TOKENS / 2
    _, first_silence = follow(served, body, lambda seconds: seconds > half_way)
    last, second_silence = follow(served, body, lambda _: False)
    seconds = time.monotonic() - start

    usage = last["usage"]
    cached = usage["prompt_tokens_details"]["cached_tokens"]
    silence = max(first_silence, second_silence)
    read = f"{usage['prompt_tokens']} tokens gave a token in {seconds:.0f} s"
    yield check(read, usage["completion_tokens"] == 1)
    yield check(f"the longest silence was {silence:.1f} s", silence <= LONGEST_SILENCE)
    yield check(f"sent again, it went on from token {cached}", cached >= PROMPT_TOKENS / 3)


def gguf():
    path = made("gpt-oss-20b-random.gguf", checkpoints.write_gguf)
    with serving.worker("--model", path, env=LAPTOP) as served:
        print(served.log, end="", flush=True)
        yield from check_long_prompt(served)
        peak = peak_memory(served.process.pid)
        console = served.log
        (model,) = served.http.get("/v1/models").json()["data"]
    yield check(f"{peak:.0f} MB leave 2 GB of a 16 GB machine free", peak <= 14_000)

    with serving.llama_server(path, "--ctx-size", model["context_length"]) as bare:
        body = {"prompt": history(0, 32)[0]["content"], "n_predict": 1}
        bare.http.post("/completion", json=body).raise_for_status()
        bare_peak = peak_memory(bare.process.pid)
    yield from check_memory(console, peak, bare_peak)


def mlx():
    folder = made("gpt-oss-20b-random", checkpoints.write_safetensors)
    with serving.worker("--model", folder, "--engine", "mlx") as served:
        print(served.log, end="", flush=True)
        # Without Metal, MLX would take many minutes over even a short chat.
        body = {"prompt": [200006, 173781], "max_tokens": 1}
        start = time.monotonic()
        reply = served.http.post("/v1/completions", json=body).json()
        seconds = time.monotonic() - start
        yield check(f"a token came in {seconds:.0f} s", reply["usage"]["completion_tokens"] == 1)
        peak = peak_memory(served.process.pid)
        console = served.log

    command = [sys.executable, "-c", BARE_MLX, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as bare:
        bare.stdout.readline()
        bare_peak = peak_memory(bare.pid)
        bare.communicate(b"\n")
    yield from check_memory(console, peak, bare_peak)


def main(names):
    if psutil.virtual_memory().available < NEEDED_BYTES:
        sys.exit(f"This needs {NEEDED_BYTES / 1e9:.0f} GB of free memory.")
    os.environ.setdefault("LLAMA_ARG_THREADS", str(psutil.cpu_count(logical=False)))
    serving.PATIENCE = 3600  # A slow disk takes minutes to load these.
    results = []
    for name in names or ("gguf", "mlx"):
        print(name)
        results += {"gguf": gguf, "mlx": mlx}[name]()
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main(sys.argv[1:])
