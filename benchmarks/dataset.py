"""`harmony dataset` beside `datasets.map` with `apply_chat_template`: python -m benchmarks.dataset

Both read the same JSON Lines and write ids and labels, on one core, in a fresh process; the time
is that process's CPU time. The peer has TRL's training template, which gives it masks. The run
fails if the results differ.

Before that, `harmony lint --summary` on a 200 MB log, by the clock, on one core and on two.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks import corpus
from tests.support import SHELF
from tests.training.tokenizer import gpt_oss_tokenizer, trl_template

ROUNDS = 3
TARGET = 6
TWO_CORES_TARGET = 1.7
LOG_ROWS = 100_000
# Rows, and characters in each message.
SIZES = {"short chats": (20_000, 150), "long chats": (4_000, 1_500)}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "Counts.", "parameters": SHELF}}
    for name in ("count_jars", "count_lids", "count_labels")
]

PEER = """
import json, sys, time, datasets, transformers
source, output, folder = sys.argv[1:]
datasets.disable_progress_bars()
tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
start = time.process_time()

def encode(row):
    encoded = tokenizer.apply_chat_template(
        [{k: v for k, v in message.items() if v is not None} for message in row["messages"]],
        tools=row["tools"], return_dict=True, return_assistant_tokens_mask=True,
    )
    pairs = zip(encoded["input_ids"], encoded["assistant_masks"])
    return {"input_ids": encoded["input_ids"], "labels": [t if m else -100 for t, m in pairs]}

rows = datasets.load_dataset("json", data_files=source, split="train")
rows.map(encode, remove_columns=rows.column_names).to_parquet(output)
print(time.process_time() - start)
"""


def rows_of(count: int, length: int) -> list[dict[str, object]]:
    """Two turns each, of text that no other row has. A third of the rows call a tool."""
    chance = random.Random(0)
    words = " ".join(corpus.english_and_code(1_000_000, 1)[0]).replace("<|", "< |").split(" ")

    def text() -> str:
        pieces = (
            words[at : at + 5] for at in (chance.randrange(len(words)) for _ in range(length))
        )
        made = ""
        while len(made.strip()) < length:
            made += " ".join(next(pieces)) + " "
        return made.strip()

    rows: list[dict[str, object]] = []
    for number in range(count):
        messages: list[dict[str, object]] = [
            {"role": "user", "content": text()},
            {"role": "assistant", "content": text()},
            {"role": "user", "content": text()},
        ]
        if has_tools := number % 3 == 0:
            call = {
                "type": "function",
                "function": {"name": "count_jars", "arguments": {"shelf": number}},
            }
            messages += [
                {"role": "assistant", "tool_calls": [call]},
                {"role": "tool", "content": text()},
            ]
        messages.append({"role": "assistant", "thinking": text(), "content": text()})
        rows.append({"messages": messages, "tools": TOOLS if has_tools else []})
    return rows


def timed(arguments: list[object], cache: Path) -> tuple[float, str]:
    variables = {"HF_HOME": str(cache), "HF_HUB_OFFLINE": "1", "TOKENIZERS_PARALLELISM": "false"}
    before = os.times()
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], env=os.environ | variables, capture_output=True
    )
    if done.returncode:
        raise SystemExit(done.stderr.decode())
    after = os.times()
    seconds = after.children_user + after.children_system
    return seconds - before.children_user - before.children_system, done.stdout.decode()


def measure(title: str, folder: Path) -> str:
    from pyarrow.parquet import read_table

    source, ours, theirs = (folder / name for name in ("in.jsonl", "a.parquet", "b.parquet"))
    source.write_text("".join(json.dumps(row) + "\n" for row in rows_of(*SIZES[title])))
    command = [
        "-m",
        "harmony",
        "dataset",
        source,
        ours,
        "--dialect=template",
        "--workers=1",
        "--json",
    ]
    runs = []
    for number in range(ROUNDS):
        cache = folder / f"{title} {number}"
        peer, mapping = timed(["-c", PEER, source, theirs, folder / "tokenizer"], cache)
        own, printed = timed(command, cache)
        runs.append((peer, float(mapping), own))
    if read_table(ours).to_pydict() != read_table(theirs).to_pydict():
        raise SystemExit(f"{title}: our ids or labels differ from the template's.")
    peer, mapping_only, own = (median(column) for column in zip(*runs, strict=True))
    verdict = f"target {TARGET}{', MISSED' * (peer / own < TARGET)}"
    return (
        f"| {SIZES[title][0]:,} {title}, {json.loads(printed)['tokens']:,} tokens | {peer:.1f} s "
        f"| {own:.1f} s | {peer / own:.1f}x ({verdict}) | {mapping_only / own:.1f}x |"
    )


def measure_summary(folder: Path) -> str:
    log = folder / "log.jsonl"
    corpus.write_agent_log(log, LOG_ROWS)
    seconds = []
    printed = set()
    for workers in (1, 2):
        command = [sys.executable, "-m", "harmony", "lint", log, "--summary", "--json"]
        started = time.perf_counter()
        printed.add(subprocess.run([*command, f"--workers={workers}"], capture_output=True).stdout)
        seconds.append(time.perf_counter() - started)
    if len(printed) > 1 or json.loads(printed.pop())["rows"] != LOG_ROWS:
        raise SystemExit("lint --summary: the figures depend on the number of processes.")
    one, two = seconds
    verdict = f"target {TWO_CORES_TARGET}{', MISSED' * (one / two < TWO_CORES_TARGET)}"
    return (
        f"`lint --summary` on {LOG_ROWS:,} rows: {one:.1f} s on one core, {two:.1f} s on two, "
        f"{one / two:.2f}x ({verdict})."
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        print(measure_summary(Path(folder)), end="\n\n", flush=True)
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    print("| rows | `datasets.map` | `harmony dataset` | ratio | without the peer's start-up |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        tokenizer = gpt_oss_tokenizer()
        tokenizer.chat_template = trl_template("gptoss_training")
        tokenizer.save_pretrained(Path(folder) / "tokenizer")
        for title in SIZES:
            print(measure(title, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
