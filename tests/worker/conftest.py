import os

import pytest

os.environ.setdefault("OMP_NUM_THREADS", "1")


def need(present, what):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


@pytest.fixture(scope="session")
def models():
    from tests.worker import serving, tiny

    return tiny.ensure(serving.MODELS / "tiny")


@pytest.fixture(scope="session")
def folder(models):
    return models / "tiny-gpt-oss"


@pytest.fixture(scope="session")
def gguf(models):
    from harmony.worker.engines.llama_process import find_program

    need(find_program(), "llama-server")
    return models / "tiny-gpt-oss.gguf"


@pytest.fixture(scope="session")
def llama(gguf):
    from tests.worker.serving import llama_server

    with llama_server(gguf, "--ctx-size", 16384) as served:
        yield served


@pytest.fixture(scope="session")
def workers(request, folder):
    """A function from an engine's name to a worker that runs the tiny model on it."""
    from contextlib import ExitStack

    from tests.worker.serving import worker

    arguments = {
        "cpu": lambda: [folder, "--engine", "cpu"],
        "mlx": lambda: [folder, "--engine", "mlx"],
        "gguf": lambda: [request.getfixturevalue("gguf")],
        "remote": lambda: [request.getfixturevalue("llama").url, "--engine", "remote"],
    }
    started = {}

    def start(engine):
        if engine not in started:
            started[engine] = stack.enter_context(worker("--model", *arguments[engine]()))
        return started[engine]

    with ExitStack() as stack:
        yield start
        logs = {engine: served.log for engine, served in started.items()}
    assert not any("Traceback" in log for log in logs.values()), logs


@pytest.fixture(params=["cpu", "mlx", "gguf", "remote"])
def each(request, workers):
    return workers(request.param)


@pytest.fixture
def served(workers):
    return workers("cpu")
