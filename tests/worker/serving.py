"""Starts real servers on loopback, for tests, load runs and benchmarks."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import openai

from tests.inference.loopback import free_port

ROOT = Path(__file__).parents[2]
MODELS = ROOT / ".build" / "models"
HARMONY = [sys.executable, "-m", "harmony"]
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PATIENCE = 240
_ROUTINE_LINE = re.compile(r" req_\w{24} |It will take about")


class Served:
    def __init__(self, process, url, log):
        self.process = process
        self.url = url
        self._log = log
        self.http = httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False)
        self.client = openai.OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0)

    @property
    def log(self):
        return os.pread(self._log.fileno(), 1 << 20, 0).decode(errors="replace")

    @property
    def complaints(self):
        """The lines of the console, but those that every start and every request get."""
        return [line for line in self.log.splitlines() if not _ROUTINE_LINE.search(line)]

    def chat(self, request, **fields):
        """Through the official client. Fields that it does not know go in `extra_body`."""
        fields = {"model": "", "temperature": 0, "max_tokens": 200, **request, **fields}
        return self.client.chat.completions.create(**fields)

    def wait_for_requests(self, count):
        wait_until(lambda: self.http.get("/health").json()["requests"] == count)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


def harmony_command(*arguments, env=None, **options):
    return subprocess.run(
        [*HARMONY, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | (env or {}),
        timeout=PATIENCE,
        **options,
    )


@contextmanager
def worker(*arguments, env=None, harmony=HARMONY):
    command = [*harmony, "serve", "--port", "0", *arguments]
    with _process(command, env, stdout=subprocess.PIPE) as (process, log):
        greeting = process.stdout.read1().decode().rstrip()  # It is written in one piece.
        line = greeting.partition("\n")[0]
        served = Served(process, line.rpartition(" at ")[2].strip(), log)
        assert line.startswith("Serving "), served.log
        served.announcement = f"{greeting}\n"
        with served.http, served.client:
            yield served


@contextmanager
def server(command, port, health_route, env=None):
    """Someone else's server, once that route answers."""
    with _process(command, env) as (process, log):
        served = Served(process, f"http://127.0.0.1:{port}", log)

        def ready():
            assert process.poll() is None, served.log
            with suppress(httpx.TransportError):
                return served.http.get(health_route).is_success

        with served.http, served.client:
            wait_until(ready)
            yield served


def llama_server(file, *arguments, flag="--model"):
    program = os.environ.get("HARMONY_LLAMA_SERVER", "llama-server")
    port = free_port()
    return server([program, flag, file, "--port", port, *arguments], port, "/health")


@contextmanager
def ollama(file, name="gpt-oss:20b", env=None):
    """A real Ollama with an empty home, which has the GGUF file under that name."""
    program = os.environ.get("HARMONY_OLLAMA", "ollama")
    port = free_port()
    with tempfile.TemporaryDirectory() as home:
        env = {
            "HOME": home,
            "OLLAMA_HOST": f"127.0.0.1:{port}",
            "OLLAMA_NO_CLOUD": "1",
            **(env or {}),
        }
        with server([program, "serve"], port, "/api/version", env) as served:
            Path(home, "Modelfile").write_text(f"FROM {file}\nPARAMETER num_thread 1\n")
            create = [program, "create", name]
            subprocess.run(create, cwd=home, env=os.environ | env, check=True, capture_output=True)
            yield served


def smol_folder():
    from harmony.worker.finding import with_source

    def fetch(source):
        source.fetch([file for file in source.sizes if "/" not in file and file[0] != "."])
        return source.folder

    return with_source(SMOL, fetch)


def smol_gguf():
    target = MODELS / "smollm2-q8_0.gguf"
    if not target.exists():
        from tests.worker.gguf_export import export_llama

        MODELS.mkdir(parents=True, exist_ok=True)
        export_llama(smol_folder(), target.with_suffix(".part"))
        target.with_suffix(".part").rename(target)
    return target


@contextmanager
def _process(command, env, stdout=None):
    # On a busy machine, an engine's threads spend their time waiting for each other.
    one_thread = {"OMP_NUM_THREADS": "1", "LLAMA_ARG_THREADS": "1"}
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            list(map(str, command)),
            stdout=stdout or log,
            stderr=log,
            env=one_thread | os.environ | (env or {}),
            # A shell makes its background jobs deaf to Ctrl-C.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process,
    ):
        try:
            yield process, log
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(20)
            process.kill()
