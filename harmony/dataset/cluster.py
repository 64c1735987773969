"""`--engine ray`. Ray Data's workers read the input's shards, and each writes a part of the output.

That needs a disk that all nodes share. Without one, the rows travel through this process.
"""

import logging
import os
import pickle
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from harmony.dataset.batches import BatchEncoder, Encoded, batched
from harmony.dataset.shards import Shard, numbered, shards_of
from harmony.dataset.storage import example_writer
from harmony.errors import HarmonyError, MissingExtraError
from harmony.files import Row

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")

_BATCHES_A_CORE = 32


class Cluster:
    """Joins the cluster at RAY_ADDRESS, or starts a local one."""

    def __init__(self) -> None:
        try:
            import ray.data
        except ImportError:
            raise MissingExtraError("--engine ray", "ray") from None

        if not ray.is_initialized():
            os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
            ray.init(include_dashboard=False, log_to_driver=False, logging_level=logging.ERROR)
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        context = ray.data.DataContext.get_current()
        context.execution_options.preserve_order = True
        context.enable_progress_bars = False
        self._ray: Any = ray
        self._cores = max(1, int(ray.cluster_resources().get("CPU", 1)))

    def shares(self, paths: Sequence[str]) -> bool:
        """Whether every node that can run a task has all these paths."""
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        ray = self._ray
        absolute = list(map(os.path.abspath, paths))
        look = ray.remote(num_cpus=0)(lambda: all(map(os.path.exists, absolute)))
        answers = []
        for node in ray.nodes():
            if node["Alive"] and node["Resources"].get("CPU"):
                there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
                answers.append(look.options(scheduling_strategy=there).remote())
        return all(ray.get(answers))

    def encode_files(
        self, encode: BatchEncoder, files: list[str], folder: str, suffix: str
    ) -> Generator[Encoded, None, None]:
        """The batches' figures and rejects, in order. Their examples are in parts in `folder`."""
        shards = shards_of(files, encode.encoder.shape, self._cores)
        if any(shard.start for shard in shards):
            shards = list(numbered(shards, list(self._map(Shard.count_lines, shards))))
        parts = (os.path.join(folder, f"{number}{suffix}") for number in range(len(shards)))
        for batches in self._map(partial(_encode_shard, encode), zip(shards, parts, strict=True)):
            yield from batches

    def encode_batches(
        self, encode: BatchEncoder, batches: Iterator[list[Row]]
    ) -> Generator[Encoded, None, None]:
        while window := list(islice(batches, _BATCHES_A_CORE * self._cores)):
            yield from self._map(encode, window)

    def _map(self, work: Callable[[Job], Outcome], jobs: Iterable[Job]) -> Iterator[Outcome]:
        """An error of ours is raised here as it is, without Ray's traceback around it."""

        def run(item: dict[str, bytes]) -> dict[str, bytes]:
            try:
                return {"outcome": pickle.dumps(work(pickle.loads(item["job"])))}
            except (HarmonyError, OSError) as error:
                return {"outcome": pickle.dumps(HarmonyError(str(error)))}

        items = [{"job": pickle.dumps(job)} for job in jobs]
        if not items:
            return
        dataset = self._ray.data.from_items(items, override_num_blocks=len(items))
        for item in dataset.map(run).iter_rows():
            outcome = pickle.loads(item["outcome"])
            if isinstance(outcome, HarmonyError):
                raise outcome
            yield outcome


def _encode_shard(encode: BatchEncoder, job: tuple[Shard, str]) -> list[Encoded]:
    shard, part = job
    batches = []
    with open(part, "wb") as file, example_writer(file, part) as write:
        for encoded in map(encode, batched(shard.rows(encode.encoder.shape))):
            write(encoded)
            encoded.examples = []
            encoded.json_lines = []
            batches.append(encoded)
    return [*batches, Encoded(part=part, input_bytes=shard.size)]
