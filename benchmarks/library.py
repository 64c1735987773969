"""Native speed beside openai-harmony, as a Markdown table: python -m benchmarks.library [NAME...]

Every figure is the median of several fresh processes, with the contenders taking turns, so no
timed call has seen its text. The run fails if our result differs from the reference's.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import NamedTuple

import gigatoken

import harmony
from benchmarks import corpus
from tests.support import official_vocabulary, probe

ROUNDS = 7
WORKLOADS = Path(__file__).with_name("workloads.py")
OURS = ("pure", "auto")
PEERS = ("tiktoken", "gigatoken")


class Row(NamedTuple):
    workload: str
    title: str
    targets: tuple[float | None, float | None] = (None, None)
    peers: tuple[str, ...] = ()


ROWS = (
    Row("first_render", "import, load and first render", (3, 3)),
    Row("render_new_text", "render 1 MB of new English and code, after 3 MB", (1.3, 2.5), PEERS),
    *(
        Row(
            f"render_script:{script}",
            f"render 50,000 characters of new {script}, after the same and 20,000 of {script}",
            (0.6, None),
            PEERS,
        )
        for script in corpus.SCRIPTS
    ),
    *(
        Row(
            f"render_script_first:{script}",
            f"render its first 15,000 characters of {script}, with nothing before them",
            (0.6, None),
        )
        for script in corpus.SCRIPTS
    ),
    Row("agent_loop", "render a growing 100-message chat again each turn", (15, 15)),
    Row("parse", "parse a 100,000-token completion", (8, 8)),
    Row("stream", "stream it, reading delta, channel and recipient", (2, 2)),
    Row("stream_with_state", "stream 3,000 tokens, also reading state and messages", (50, 50)),
    Row("one_letter", "encode 100,000 of one letter", (10, 10)),
)


class Figures(NamedTuple):
    seconds: float
    megabytes: float


def prepare(folder: Path) -> None:
    earlier, new = corpus.english_and_code(3_000_000, 1_000_000)
    texts = {"earlier": earlier, "new": new}
    for script in corpus.SCRIPTS:
        names, samples = (f"earlier {script}", script), corpus.in_script(script, 20_000, 50_000)
        for name, text in zip(names, samples, strict=True):
            texts[name] = [text[start : start + 2000] for start in range(0, len(text), 2000)]
    (folder / "texts.json").write_text(json.dumps(texts))
    (folder / "o200k_base.tiktoken").write_bytes(official_vocabulary())


def measure(row: Row, folder: Path) -> dict[str, Figures]:
    environment = {**os.environ, "TIKTOKEN_ENCODINGS_BASE": str(folder), "TIKTOKEN_CACHE_DIR": ""}
    runs: dict[str, list[dict[str, float]]] = {n: [] for n in ("reference", *OURS, *row.peers)}
    for _ in range(ROUNDS):
        for contender, results in runs.items():
            command = [WORKLOADS, row.workload, contender, folder / "texts.json"]
            printed = subprocess.check_output([sys.executable, *command], env=environment)
            results.append(json.loads(printed))
    if len({run["digest"] for name in ("reference", *OURS) for run in runs[name]}) != 1:
        raise SystemExit(f"{row.workload}: our result differs from the reference's.")
    return {
        name: Figures(*(median(run[key] for run in results) for key in Figures._fields))
        for name, results in runs.items()
    }


def table_line(row: Row, figures: dict[str, Figures]) -> str:
    reference = figures["reference"].seconds
    cells = [row.title, f"{reference * 1000:,.0f} ms"]
    for name, target in zip(OURS, row.targets, strict=True):
        ratio = reference / figures[name].seconds
        verdict = f" (target {target}{', MISSED' * (ratio < target)})" if target else ""
        cells.append(f"{ratio:,.{int(ratio < 100) + (ratio < 2)}f}x{verdict}")
    cells.append(", ".join(f"{n} {reference / figures[n].seconds:.1f}x" for n in row.peers))
    return f"| {' | '.join(cells)} |"


def gigatoken_differences(folder: Path) -> str:
    """Whether it could be a backend. The tests hold our tokens to the reference's on these."""
    theirs = gigatoken.Tokenizer.from_tiktoken(str(folder / "o200k_base.tiktoken"))
    ours = harmony.load_harmony_encoding(tokenizer="tiktoken")
    probes = [probe(chr(code)) for code in (*range(0xD800), *range(0xE000, 0x40000))]
    differing = sum(theirs.encode(text).tolist() != ours.encode(text) for text in probes)
    return f"gigatoken gives other tokens for {differing:,} code points (a backend must for none)."


def main() -> None:
    print("| work | openai-harmony | `pure` | `auto` | tokenising alone |\n|---|---|---|---|---|")
    memory = ""
    with tempfile.TemporaryDirectory() as folder:
        prepare(Path(folder))
        for row in ROWS:
            if {row.workload, row.workload.partition(":")[0]} & {*sys.argv[1:]} or not sys.argv[1:]:
                figures = measure(row, Path(folder))
                print(table_line(row, figures), flush=True)
                if row.workload == "first_render":
                    memory = ", ".join(f"{n} {f.megabytes:.0f} MB" for n, f in figures.items())
        if memory:
            print(f"\nResident memory after loading: {memory}.")
        print(f"\n{gigatoken_differences(Path(folder))}")


if __name__ == "__main__":
    main()
