import json
import os
import signal
import subprocess
import sys
import time

import pytest

from harmony.files import RowEncoder
from tests.marks import posix_only
from tests.support import ROOT, run_harmony


def row(number, words=3):
    """Rows differ in their tools' fields, which a table pads with nulls."""
    parameters = {"type": "object", "properties": {f"field{number % 3}": {"type": "string"}}}
    turn = [
        {"role": "user", "content": f"Question {number} " + "and more " * words},
        {"role": "assistant", "thinking": "Hm.", "content": f"Answer {number}"},
    ]
    tool = {"type": "function", "function": {"name": "f", "parameters": parameters}}
    return {"messages": turn * 2, "tools": [tool]}


def write_lines(path, rows):
    path.write_text("".join((r if isinstance(r, str) else json.dumps(r)) + "\n" for r in rows))
    return path


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def many(tmp_path, encoding):
    """Enough for several batches, and what they should become."""
    rows = [row(number, words=400) for number in range(200)]
    return write_lines(tmp_path / "in.jsonl", rows), list(map(RowEncoder(encoding), rows))


def test_bad_and_long_rows_are_reported_and_kept(tmp_path, encoding):
    rows = [row(0), "", '{"messages": [', row(1, words=200), {"messages": []}, row(2)]
    source, output = write_lines(tmp_path / "in.jsonl", rows), tmp_path / "out.jsonl"
    status, printed, errors = run_harmony("dataset", source, output, "--max-length", 300, "--json")
    expected = [RowEncoder(encoding)(row(number)) for number in (0, 2)]
    assert (status, read_lines(output)) == (1, expected)
    assert "in.jsonl, line 3: this is not JSON" in errors
    rejects = read_lines(tmp_path / "out.jsonl.rejects.jsonl")
    lines = source.read_text().splitlines()
    assert [(r["version"], r["line"], r["row"]) for r in rejects] == [
        (1, n, lines[n - 1]) for n in (3, 4, 5)
    ]
    statistics = json.loads(printed)
    assert (statistics["rows"], statistics["bad_rows"], statistics["long_rows"]) == (2, 2, 1)
    assert statistics["length"]["max"] == max(len(example["labels"]) for example in expected)

    assert run_harmony("dataset", write_lines(source, [row(0)]), output, "--per-turn")[0] == 0
    assert len(read_lines(output)) == 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.jsonl", "out.jsonl"]


def test_standard_streams_work(encoding):
    status, printed, _ = run_harmony("dataset", "-", "-", stdin=json.dumps(row(0)).encode())
    assert (status, json.loads(printed)) == (0, RowEncoder(encoding)(row(0)))


def test_several_processes_keep_the_order(tmp_path, many):
    assert run_harmony("dataset", many[0], tmp_path / "out.jsonl", "--workers", 2)[0] == 0
    assert read_lines(tmp_path / "out.jsonl") == many[1]


@pytest.mark.parametrize(
    ("content", "output", "complaint"),
    [
        ("nonsense\n", "out.jsonl", "No row could be used"),
        (json.dumps([row(0), row(1)], indent=1)[:-1], "out.jsonl", 'before its closing "]"'),
        (json.dumps(row(0)), "in.jsonl", "different files"),
        (json.dumps(row(0)), "nowhere/out.jsonl", "folder does not exist"),
    ],
    ids=["all bad", "cut", "same file", "no folder"],
)
def test_a_run_that_fails_leaves_the_old_output_as_it_was(tmp_path, content, output, complaint):
    (tmp_path / "in.jsonl").write_text(content)
    (tmp_path / "out.jsonl").write_text("old")
    status, _, errors = run_harmony("dataset", "in.jsonl", output, "--force", cwd=tmp_path)
    assert status == 2
    assert complaint in errors
    assert ((tmp_path / "in.jsonl").read_text(), (tmp_path / "out.jsonl").read_text()) == (
        content,
        "old",
    )
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@posix_only
def test_a_run_that_is_stopped_leaves_nothing(tmp_path, stop):
    process = subprocess.Popen(
        [sys.executable, "-m", "harmony", "dataset", "-", "out.jsonl"],
        stdin=subprocess.PIPE,
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with process:
        while not list(tmp_path.iterdir()) and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(stop)
        process.stdin.close()  # A signal that lands just before a read is seen only after it.
        assert process.wait(timeout=60) == 130
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("suffix", "kind"), [("gz", "gzip"), ("bz2", "bz2"), ("xz", "lzma")])
def test_the_output_is_compressed_as_its_name_says_and_keeps_its_mode(
    tmp_path, encoding, suffix, kind
):
    output = tmp_path / f"out.jsonl.{suffix}"
    output.touch(0o600)
    assert run_harmony("dataset", write_lines(tmp_path / "in.jsonl", [row(0)]), output)[0] == 0
    assert json.loads(pytest.importorskip(kind).decompress(output.read_bytes())) == RowEncoder(
        encoding
    )(row(0))
    assert output.stat().st_mode & 0o777 == (0o666 if os.name == "nt" else 0o600)


def test_no_run_overwrites_an_unrelated_rejects_file(tmp_path):
    write_lines(tmp_path / "in.jsonl", [row(0), "oops"])
    for name in ("rejects.jsonl", "out.jsonl.rejects.jsonl"):
        (tmp_path / name).write_text("mine")
    for output, rejects in (
        ("-", "rejects.2"),
        ("-", "rejects.3"),
        ("out.jsonl", "out.jsonl.rejects.2"),
    ):
        assert (
            f"Set aside in {rejects}.jsonl"
            in run_harmony("dataset", "in.jsonl", output, cwd=tmp_path)[2]
        )
    status, _, errors = run_harmony(
        "dataset", "in.jsonl", "-", "--rejects", "rejects.jsonl", cwd=tmp_path
    )
    assert (status, "pass --force" in errors) == (2, True)
    assert [path.read_text() for path in tmp_path.glob("*rejects.jsonl")] == ["mine"] * 2


def test_a_folder_of_pairs_keeps_a_column_and_sets_other_kinds_aside(tmp_path):
    pair = {"prompt": "Hi", "chosen": "Yes", "rejected": "No", "id": 7, "note": "x"}
    (tmp_path / "in").mkdir()
    write_lines(tmp_path / "in" / "a.jsonl", [row(0), pair])
    misspelt = {"messages": [{"role": "assistant", "contnet": "Hi"}]}
    write_lines(tmp_path / "in" / "b.jsonl", [pair, misspelt])
    status, _, errors = run_harmony("dataset", "in", "out.jsonl", "--keep", "id", cwd=tmp_path)
    columns = [list(example) for example in read_lines(tmp_path / "out.jsonl")]
    assert (status, columns) == (1, [["prompt_ids", "chosen_ids", "rejected_ids", "id"]] * 2)
    first, second = read_lines(tmp_path / "out.jsonl.rejects.jsonl")
    assert (first["file"], first["reason"]) == (
        os.path.join("in", "a.jsonl"),
        "it is a chat row among preference rows.",
    )
    assert 'Did you mean "content"?' in second["reason"]
    assert errors.count("note: is not read") == 1


TOKENS_FROM_ELSEWHERE = '{"input_ids": [200006, 1], "labels": [-100, 1]}\n'


@pytest.mark.parametrize("theirs", [json.dumps(row(1)), TOKENS_FROM_ELSEWHERE, "\0\xff", None])
def test_only_an_earlier_output_is_replaced_without_force(tmp_path, encoding, theirs):
    source, output = write_lines(tmp_path / "a.jsonl", [row(0)]), tmp_path / "b.jsonl"
    assert [run_harmony("dataset", source, output)[0] for _ in range(2)] == [0, 0]
    theirs = theirs or output.read_text() + json.dumps(row(1))  # Ours, and then added to.
    output.write_text(theirs)
    status, _, errors = run_harmony("dataset", source, output)
    assert (status, "--force" in errors, output.read_text()) == (2, True, theirs)
    assert run_harmony("dataset", source, output, "--force")[0] == 0
    assert read_lines(output) == [RowEncoder(encoding)(row(0))]


@pytest.mark.parametrize(
    "arguments",
    ["- x < x", "x hard", "x soft", "x - >> x", "x out --rejects x", ". ./x.jsonl"],
)
@posix_only
def test_not_even_force_replaces_the_input(tmp_path, arguments):
    source = write_lines(tmp_path / "x", [row(0), "oops"])
    before = source.read_text()
    os.link(source, tmp_path / "hard")
    os.link(source, tmp_path / "x.jsonl")
    (tmp_path / "soft").symlink_to(source)
    done = subprocess.run(
        ["sh", "-c", f'"$0" -m harmony dataset --force {arguments}', sys.executable],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        capture_output=True,
    )
    assert (done.returncode, b"is also the input" in done.stderr) == (2, True)
    assert {path.read_text() for path in tmp_path.iterdir()} == {before}


def test_an_earlier_output_in_the_folder_is_not_read_as_input(tmp_path):
    write_lines(tmp_path / "chats.jsonl", [row(0), "oops"])
    for name in ("one.jsonl", "two.jsonl", "two.jsonl"):
        run_harmony("dataset", tmp_path, tmp_path / name, "--rejects", tmp_path / "bad.jsonl")
        assert len(read_lines(tmp_path / name)) == len(read_lines(tmp_path / "bad.jsonl")) == 1


@posix_only
def test_outputs_are_no_more_open_than_the_input(tmp_path):
    source, output = write_lines(tmp_path / "in.jsonl", [row(0), "oops"]), tmp_path / "out.jsonl"
    source.chmod(0o400)
    output.touch(0o644)
    assert run_harmony("dataset", source, output)[0] == 1
    assert [path.stat().st_mode & 0o777 for path in tmp_path.glob("out*")] == [0o600, 0o600]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["out.jsonl", "--keep", "idd"], 'No row has the column "idd"'),
        (["out.csv"], "cannot be written as .csv"),
        (["out.parquet.gz"], "cannot be written as .parquet"),
        (["out.jsonl", "--split", "a", "--split", "b"], "only once"),
    ],
)
def test_what_would_give_a_misleading_file_is_refused(tmp_path, arguments, complaint):
    write_lines(tmp_path / "in.jsonl", [{**row(0), "id": 1}])
    status, _, errors = run_harmony("dataset", "in.jsonl", *arguments, cwd=tmp_path)
    assert (status, complaint in errors, os.listdir(tmp_path)) == (2, True, ["in.jsonl"])
