"""GGUF on this machine, through a `llama-server` that we start and stop."""

from __future__ import annotations

import asyncio
import logging
import os
import secrets
import shutil
import socket
import subprocess
import sys
import threading
import time
import weakref
from collections import deque
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from harmony.encoding import HarmonyEncoding
from harmony.errors import HarmonyError
from harmony.inference.errors import EngineError
from harmony.inference.servers.llama import LlamaBackend
from harmony.inference.servers.server import ModelServer
from harmony.inference.threads import wait_for
from harmony.worker import capacity
from harmony.worker.engines.checkpoint import Checkpoint
from harmony.worker.engines.llama_flags import plan_for
from harmony.worker.errors import ModelError

log = logging.getLogger(__name__)

PROGRAM_VARIABLE = "HARMONY_LLAMA_SERVER"
INSTALL_HINT = (
    "A GGUF model needs llama.cpp's llama-server. Install it (`brew install llama.cpp`, or "
    f"`conda install -c conda-forge llama.cpp`) and put it on PATH or in {PROGRAM_VARIABLE}."
)
START_SECONDS = 900
STOP_SECONDS = 3

# Its input ends when we do, however we die, so that gigabytes of model are never left behind.
# A shell takes a tenth of the memory that a second Python would.
_WATCHDOG = (
    ["/bin/sh", "-c", 'read _; kill -9 "$0"']
    if os.name == "posix"
    else [sys.executable, "-ISc", "import os, sys; sys.stdin.read(); os.kill(int(sys.argv[1]), 9)"]
)


def find_program() -> str | None:
    return shutil.which(os.environ.get(PROGRAM_VARIABLE) or "llama-server")


class ManagedLlama(LlamaBackend):
    capabilities = replace(LlamaBackend.capabilities, engine="cpu")

    def __init__(
        self, checkpoint: Checkpoint, encoding: HarmonyEncoding, parallel: int | None
    ) -> None:
        plan = plan_for(checkpoint, parallel)
        capacity.announce(checkpoint.name, plan.memory, plan.context_length)
        self._file = checkpoint.weights[0]
        self._flags = plan.flags
        self._lock = threading.Lock()
        self._closed = False
        self._process = _Process(self._file, self._flags)
        try:
            super().__init__(self._process.server, checkpoint.name, encoding)
            wait_for(self.inspect())
        except BaseException:
            self.close()
            raise
        self.model_name = checkpoint.name
        self.share_context()

    def close(self) -> None:
        self._closed = True
        self._process.stop()

    async def check_health(self) -> None:
        await self._revive()
        await super().check_health()

    async def _revive(self) -> None:
        if self._closed or not self._process.running:
            await asyncio.to_thread(self._restart)

    def _restart(self) -> None:
        with self._lock:
            if self._closed:
                raise HarmonyError("The model has been closed.")
            if not self._process.running:
                log.warning("llama-server stopped, and is started again.\n%s", self._process.tail())
                self._process.stop()
                self._process = _Process(self._file, self._flags)
                self.server = self._process.server


class _Process:
    def __init__(self, file: Path, flags: list[str]) -> None:
        program = find_program()
        if program is None:
            raise ModelError(INSTALL_HINT)
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        # The key keeps web pages and other users out; in the environment, `ps` does not show it.
        key = secrets.token_urlsafe()
        self.server = ModelServer(f"http://127.0.0.1:{port}", key)
        address = ["--host", "127.0.0.1", "--port", str(port)]
        self._child = subprocess.Popen(
            [program, "--model", str(file), *address, *flags],
            env=os.environ | {"LLAMA_API_KEY": key},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # Ctrl-C in a chat stops one reply, not the model.
        )
        watchdog = subprocess.Popen(
            [*_WATCHDOG, str(self._child.pid)],
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self.stop = weakref.finalize(self, _stop, self._child, watchdog)
        self._output: deque[bytes] = deque(maxlen=8)
        self._reader = threading.Thread(target=self._output.extend, args=[self._child.stdout])
        self._reader.daemon = True
        self._reader.start()
        try:
            self._wait_until_ready(file)
        except BaseException:
            self.stop()
            raise

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def tail(self) -> str:
        self._reader.join(STOP_SECONDS)
        return b"".join(self._output.copy()).decode(errors="replace").rstrip()

    def _wait_until_ready(self, file: Path) -> None:
        deadline = time.monotonic() + START_SECONDS
        while self.running and time.monotonic() < deadline:
            with suppress(EngineError):
                wait_for(self.server.call("/health", is_quick=True))
                return
            time.sleep(0.05)
        self.stop()
        raise ModelError(f"llama-server could not load {file}. It said:\n{self.tail()}")


def _stop(child: subprocess.Popen[bytes], watchdog: subprocess.Popen[bytes]) -> None:
    watchdog.kill()
    watchdog.communicate()
    child.terminate()
    with suppress(subprocess.TimeoutExpired):
        child.wait(STOP_SECONDS)
    child.kill()
    child.wait()
