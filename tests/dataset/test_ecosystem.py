"""The same rows through Parquet, Hugging Face datasets and Ray Data."""

import gzip
import json

import pytest

from harmony.files import RowEncoder
from tests.dataset.hub import dataset_hub
from tests.dataset.test_command import read_lines, row, write_lines
from tests.files.samples import lines
from tests.support import run_harmony, run_python

pytestmark = pytest.mark.slow

ROWS = [row(number, words=400) for number in range(200)]


@pytest.fixture(scope="module")
def expected(encoding):
    return list(map(RowEncoder(encoding), ROWS))


def test_parquet_is_read_and_written(tmp_path, expected):
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), tmp_path / "in.parquet")
    assert run_harmony("dataset", tmp_path / "in.parquet", tmp_path / "out.parquet")[0] == 0
    assert pyarrow.parquet.read_table(tmp_path / "out.parquet").to_pylist() == expected


def test_parquet_is_read_by_every_command_and_keeps_columns(tmp_path):
    import pyarrow.parquet

    rows = [{"prompt": "Hi", "completion": "Hello", "label": n == 0, "score": n} for n in range(2)]
    source, output = tmp_path / "in.parquet", tmp_path / "out.parquet"
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), source)
    for command in ("render", "parse"):
        assert run_harmony(command, stdin=source.read_bytes())[1].count("Hello") == 2
    assert run_harmony("lint", source)[0] == 0
    assert run_harmony("dataset", source, output, "--keep", "score")[0] == 0
    written = pyarrow.parquet.read_table(output).select(["label", "score"]).to_pydict()
    assert written == {"label": [True, False], "score": [0, 1]}
    assert run_harmony("dataset", source, output)[0] == 0  # It replaces its own output,
    assert run_harmony("dataset", "-", source, stdin=lines(*rows).encode())[0] == 2  # and no other.


def test_a_split_of_a_dataset_on_the_hub_is_read(tmp_path, expected):
    files = {"train.jsonl": lines(*ROWS[:3]), "test.jsonl": lines(*ROWS[3:5])}
    with dataset_hub("pantry/jars", files) as url:
        variables = {"HF_ENDPOINT": url, "HF_HOME": str(tmp_path), "HF_HUB_DISABLE_TELEMETRY": "1"}
        variables |= {"HF_HUB_OFFLINE": "0", "HF_UPDATE_DOWNLOAD_COUNTS": "0", "cwd": tmp_path}
        status, printed, errors = run_harmony(
            "dataset", "pantry/jars", "-", "--split", "test", **variables
        )
        assert (status, list(map(json.loads, printed.splitlines()))) == (0, expected[3:5]), errors
        status, _, errors = run_harmony(
            "dataset", "pantry/jars", "-", "--split", "dev", **variables
        )
        assert (status, "dev" in errors) == (2, True)


def test_the_row_function_runs_under_datasets_map_in_other_processes(encoding, expected):
    import datasets

    table = datasets.Dataset.from_list(ROWS)
    options = {"remove_columns": table.column_names, "num_proc": 2}
    assert table.map(RowEncoder(encoding), **options).to_list() == expected
    per_turn = RowEncoder(encoding, per_turn=True)
    assert table.map(per_turn.batch, batched=True, **options).to_list() == [
        example for source in ROWS for example in per_turn.examples(source)
    ]


@pytest.fixture
def local_ray(tmp_path):
    """Variables that keep Ray on loopback. Without the file, it probes cloud metadata services."""
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": str(tmp_path),
        "RAY_ADDRESS": "local",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
    }


def test_rays_workers_read_and_write_the_shards(tmp_path, expected, local_ray):
    program = """
import sys, ray
from harmony.cli import main
from harmony.dataset import cluster, shards
ray.init(include_dashboard=False, num_cpus=2)
shards._SMALLEST_SHARD = 1
assert not cluster.Cluster().shares(["missing"])
main(["dataset", "-", "piped.jsonl", "--engine", "ray"])
del cluster.Cluster.encode_batches  # So no row can travel through this process.
for output in ("out.jsonl.gz", "out.parquet"):
    assert main(["dataset", "in", output, "--engine", "ray"]) == 1
"""
    import pyarrow.parquet

    (tmp_path / "in").mkdir()
    write_lines(tmp_path / "in/1.jsonl", [*ROWS[:150], "oops", *ROWS[150:190]])
    (tmp_path / "in/2.json.gz").write_bytes(gzip.compress(json.dumps(ROWS[190:]).encode()))
    write_lines(tmp_path / "in/3.jsonl", [{"messages": []}])
    done = run_python("-c", program, cwd=tmp_path, stdin=lines(*ROWS[:3]).encode(), **local_ray)
    assert done.returncode == 0, done.stderr.decode()

    assert read_lines(tmp_path / "piped.jsonl") == expected[:3]
    packed = gzip.decompress((tmp_path / "out.jsonl.gz").read_bytes())
    assert list(map(json.loads, packed.splitlines())) == expected
    assert pyarrow.parquet.read_table(tmp_path / "out.parquet").to_pylist() == expected
    rejects = read_lines(tmp_path / "out.parquet.rejects.jsonl")
    assert [(r["file"], r["line"]) for r in rejects] == [("in/1.jsonl", 151), ("in/3.jsonl", 1)]
    assert not list(tmp_path.glob(".parts*"))


def test_the_row_function_runs_in_ones_own_ray_pipeline(tmp_path, expected, local_ray):
    program = """
import json, sys, harmony, ray
ray.init(include_dashboard=False, num_cpus=2)
encoder = harmony.files.RowEncoder(harmony.load_harmony_encoding())
rows = ray.data.from_items(json.load(sys.stdin), override_num_blocks=2)
examples = rows.flat_map(encoder.examples).take_all()
open(sys.argv[1], "w").write(json.dumps(examples))
"""
    output = tmp_path / "examples.json"
    done = run_python("-c", program, output, stdin=json.dumps(ROWS[:6]).encode(), **local_ray)
    assert done.returncode == 0, done.stderr.decode()
    assert sorted(json.loads(output.read_text()), key=str) == sorted(expected[:6], key=str)
