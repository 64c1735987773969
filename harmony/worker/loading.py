"""Picks an engine that fits the machine and the files, and starts it."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from harmony.encoding import HarmonyEncoding
from harmony.errors import InputError, MissingExtraError
from harmony.inference.backend import Backend
from harmony.inference.request import Defaults
from harmony.inference.sampling import Range
from harmony.inference.servers.discovery import find_backend
from harmony.inference.servers.server import ModelServer
from harmony.inference.threads import wait_for
from harmony.worker import capacity, extras, weights
from harmony.worker.adapters import find_adapter
from harmony.worker.engines import ENGINES, llama_process
from harmony.worker.engines.checkpoint import Checkpoint
from harmony.worker.errors import ModelError
from harmony.worker.finding import with_source
from harmony.worker.scheduler import Slots
from harmony.worker.sources import Progress, Source

if TYPE_CHECKING:
    from harmony.worker.engines.network import Network

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GGUF_MODEL = "ggml-org/gpt-oss-20b-GGUF"
_DEFAULT_MODEL_BYTES = 13_800_000_000
MAX_SLOTS = 256
KEY_VARIABLE = "HARMONY_REMOTE_API_KEY"


@dataclass(frozen=True)
class LoadOptions:
    """How a model is to be run, beside which one."""

    engine: str = "auto"
    stop_tokens: Sequence[int | str] = ()
    defaults: Defaults = Defaults()  # noqa: RUF009
    remote_model: str | None = None
    adapter: str | os.PathLike[str] | None = None
    parallel: int | None = None


@dataclass(frozen=True)
class _Option:
    """One way to run a model: `runner` is "mlx", "cpu" (transformers) or "gguf"."""

    runner: str
    files: Sequence[str]
    memory: int

    @property
    def limit(self) -> int:
        """llama.cpp can leave to the CPU what Metal cannot hold; MLX cannot."""
        return capacity.metal_limit() if self.runner == "mlx" else capacity.memory_limit()


def default_model(engine: str = "auto") -> str:
    """gpt-oss-20b, as GGUF where that is its only way to fit."""
    has_metal = engine == "auto" and extras.APPLE_SILICON and extras.installed("mlx")
    if engine == "mlx" or (has_metal and capacity.metal_limit() >= _DEFAULT_MODEL_BYTES):
        return "openai/gpt-oss-20b"
    return GGUF_MODEL if llama_process.find_program() else "openai/gpt-oss-20b"


def load_backend(
    model: str | os.PathLike[str] | None,
    load_options: LoadOptions,
    encoding: HarmonyEncoding,
    on_progress: Progress | None = None,
) -> Backend:
    if load_options.parallel is not None:
        Range(1, MAX_SLOTS, whole=True).check("parallel", load_options.parallel)
    backend = _start_backend(model, load_options, encoding, on_progress)
    try:
        extra_stop_tokens = {
            _token_id(token, backend, encoding) for token in load_options.stop_tokens
        }
    except BaseException:
        backend.close()
        raise
    backend.defaults = backend.defaults._replace(
        instructions=load_options.defaults.instructions or backend.defaults.instructions,
        date=load_options.defaults.date or backend.defaults.date,
    )
    backend.declare(
        stop_tokens=backend.capabilities.stop_tokens | extra_stop_tokens,
        concurrency=load_options.parallel or backend.capabilities.concurrency,
    )
    backend.scheduler = Slots(backend.capabilities.concurrency).run
    return backend


def _token_id(token: int | str, backend: Backend, encoding: HarmonyEncoding) -> int:
    ids = wait_for(backend.encode(token, encoding)) if isinstance(token, str) else [token]
    if len(ids) != 1 or not 0 <= ids[0] < backend.capabilities.vocabulary_size:
        raise InputError(f"The stop token {token!r} is not one token of this model.")
    return ids[0]


def _start_backend(
    model: str | os.PathLike[str] | None,
    load_options: LoadOptions,
    encoding: HarmonyEncoding,
    on_progress: Progress | None,
) -> Backend:
    engine = load_options.engine
    if engine not in ENGINES:
        raise InputError(f'There is no engine "{engine}"; they are {", ".join(ENGINES)}.')
    is_url = isinstance(model, str) and model.startswith(("http://", "https://"))
    if engine == "remote" or is_url:
        if engine not in ("auto", "remote") or not isinstance(model, str):
            raise InputError(
                "The remote engine, and no other, takes a server's address as its model, "
                "such as http://127.0.0.1:8080."
            )
        if load_options.adapter:
            raise InputError("An adapter needs a model on this machine. Load it in that server.")
        server = ModelServer(model, os.environ.get(KEY_VARIABLE), f"Put its key in {KEY_VARIABLE}.")
        return wait_for(find_backend(server, load_options.remote_model, encoding))
    if load_options.remote_model:
        raise InputError("A remote model's name needs its server's address as the model.")

    adapter = find_adapter(load_options.adapter) if load_options.adapter else None
    if model is None:
        model = (adapter and adapter.base) or default_model(engine)
    file = Path(os.path.abspath(os.path.expanduser(model)))
    is_gguf_file = file.suffix.lower() == ".gguf" and file.is_file()
    place, variant = (file.parent, file.name) if is_gguf_file else _split_variant(model)

    def prepare(source: Source) -> tuple[str, Checkpoint]:
        option = _choose(source, engine, variant, adapter and adapter.runner)
        config = {}
        generation = {}
        files = list(option.files)
        if option.runner != "gguf":
            config = source.read_json("config.json")
            generation = source.read_json("generation_config.json", required=False)
            files += weights.tokenizer_files(source, config)
        source.fetch(files, on_progress)
        if option.runner != "gguf":
            capacity.announce(source.name, option.memory + capacity.ENGINE_BYTES)
        paths = [source.folder / file for file in option.files]
        lora = adapter.path if adapter else None
        return option.runner, Checkpoint(
            source.name, source.folder, paths, config, generation, lora
        )

    if is_gguf_file:  # Its folder may be anything, even a home folder: see only its other parts.
        parts = [part for part in file.parent.glob(f"*{file.suffix}") if part.is_file()]
        sizes = {part.name: part.stat().st_size for part in parts}
        return _start(
            *prepare(Source(file.stem, file.parent, sizes)), encoding, load_options.parallel
        )
    return _start(*with_source(place, prepare), encoding, load_options.parallel)


def _split_variant(model: str | os.PathLike[str]) -> tuple[str | os.PathLike[str], str | None]:
    """One of several GGUF files is named as `FOLDER_OR_HUB_ID:PART_OF_ITS_NAME`."""
    path = Path(os.path.expanduser(model))
    if isinstance(model, str) and ":" in path.name and not path.exists():
        place, _, variant = model.rpartition(":")
        return place, variant
    return model, None


def _choose(source: Source, engine: str, variant: str | None, runner: str | None = None) -> _Option:
    """`runner` is the only one that can load the adapter, if there is one."""
    options = [o for o in _options(source, engine, variant) if runner in (None, o.runner)]
    if not options:
        needs = {"cpu": "safetensors on the cpu engine", "mlx": "safetensors on the mlx engine"}
        raise ModelError(f"This adapter needs {needs.get(str(runner), 'a GGUF model')}.")
    usable = [option for option in options if _is_installed(option.runner)]
    if not usable:
        for extra in (option.runner for option in options if option.runner != "gguf"):
            raise MissingExtraError(f"The {extra} engine", extra)
        raise ModelError(llama_process.INSTALL_HINT)
    fitting = [option for option in usable if option.memory <= option.limit]
    option = fitting[0] if fitting else min(usable, key=lambda option: option.memory)
    advice = f"Choose a quantised GGUF build or a smaller model, such as {SMALL_MODEL}"
    if option.memory <= capacity.memory_limit():
        advice = (
            f"Install llama.cpp (`brew install llama.cpp`) and use --model {GGUF_MODEL}, whose "
            "experts the worker leaves partly on the CPU (--n-cpu-moe)"
        )
    capacity.check_memory(source.name, option.memory, advice, option.limit)
    return option


def _options(source: Source, engine: str, variant: str | None) -> list[_Option]:
    """The ways to run these files that `engine` allows, the fastest first."""
    options = []
    if engine != "mlx" and (files := weights.gguf_files(source, variant)):
        options.append(_Option("gguf", files, weights.total_size(source, files)))
    skip_safetensors = variant or (options and "config.json" not in source.sizes)
    if not skip_safetensors and (files := weights.safetensors_files(source)):
        config = source.read_json("config.json")
        size = weights.total_size(source, files)
        if engine != "mlx" and "quantization" not in config:  # That key marks MLX's own format.
            options.append(_Option("cpu", files, size + weights.dequantised_growth(config)))
        if engine != "cpu":
            # Without Metal, MLX is several times slower than the others.
            options.insert(0 if extras.APPLE_SILICON else len(options), _Option("mlx", files, size))
        if not options:
            raise ModelError(f"{source.name} is quantised for MLX. Use the mlx engine.")
    if not options:
        raise source.missing("safetensors file" if engine == "mlx" else "safetensors or GGUF file")
    return options


def _is_installed(runner: str) -> bool:
    return bool(llama_process.find_program()) if runner == "gguf" else extras.installed(runner)


def _start(
    runner: str, checkpoint: Checkpoint, encoding: HarmonyEncoding, parallel: int | None
) -> Backend:
    if runner == "gguf":
        return llama_process.ManagedLlama(checkpoint, encoding, parallel)

    load: Callable[[Checkpoint], Network]
    if runner == "mlx":
        from harmony.worker.engines.mlx import MlxNetwork as load
    else:
        from harmony.worker.engines.cpu import TorchNetwork as load
    # After mlx-lm, which stops transformers from warning that torch is missing.
    from harmony.worker.engines.local import LocalBackend

    return LocalBackend(runner, load, checkpoint, encoding)
