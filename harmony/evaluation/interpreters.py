"""Where a `Kernel` runs: in a child process or, in Pyodide, in this one."""

from __future__ import annotations

import asyncio
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Protocol

from harmony.evaluation.kernel import Kernel
from harmony.host import IN_BROWSER
from harmony.nesting import Json

# A result is one line, and may hold several plots.
_LINE_BYTES = 2**27
_START_SECONDS = 120
# The child finds this very package, even where that is not installed.
_SERVE = (
    f"import sys; sys.path.append({str(Path(__file__).parents[2])!r}); "
    "import harmony.evaluation.kernel as kernel; kernel.serve()"
)
# All that the child inherits, since a key may stand in a variable of any name.
_HARMLESS_VARIABLE = re.compile(
    r"PATH|HOME|USER|LANG|LC_\w+|TZ|PYTHON(?:PATH|HOME|USERBASE|UTF8)|VIRTUAL_ENV|CONDA_PREFIX"
    r"|(?:DY)?LD_LIBRARY_PATH|SYSTEMROOT|WINDIR|COMSPEC|PATHEXT|USERPROFILE|(?:LOCAL)?APPDATA"
)


class KernelLost(Exception):
    """The kernel ran out of time or died. The message is for the model, and so for the user."""

    @classmethod
    def late(cls, seconds: float) -> KernelLost:
        return cls(f"[ERROR] Execution timed out after {seconds:g} seconds.")

    @classmethod
    def died(cls) -> KernelLost:
        return cls("[ERROR] The interpreter crashed.")

    @classmethod
    def is_said_by(cls, result: str) -> bool:
        """Whether a result is one of those two messages. What code prints ends in a line break."""
        late = re.fullmatch(r"\[ERROR\] Execution timed out after \S+ seconds\.", result)
        return late is not None or result == str(cls.died())


class Interpreter(Protocol):
    async def perform(self, job: Json, seconds: float) -> Any:
        """What `Kernel.perform` gives, or `KernelLost`. Jobs come one at a time."""

    async def close(self) -> None: ...


# Checks get an interpreter of their own, so that the model's code cannot make them pass.
Purpose = Literal["tools", "checks"]
InterpreterFactory = Callable[[Purpose], Interpreter]


def local_interpreter(purpose: Purpose) -> Interpreter:
    """A new interpreter on this machine. It starts with its first job."""
    return _ThisProcess() if IN_BROWSER else _ChildProcess()


class _ThisProcess:
    """A kernel in the caller's own Python, with no time limit. Pyodide has no processes."""

    def __init__(self) -> None:
        self._kernel = Kernel()

    async def perform(self, job: Json, seconds: float) -> Any:
        return json.loads(self._kernel.perform(json.dumps(job)))

    async def close(self) -> None:
        pass


class _ChildProcess:
    """A kernel in a process that can be stopped, in a folder of its own.

    It is no sandbox: the code has the user's rights. The next job after a failure starts a new one.
    """

    _process: asyncio.subprocess.Process | None = None

    async def perform(self, job: Json, seconds: float) -> Any:
        try:
            if self._process is None:
                await self._start()
            return await asyncio.wait_for(self._exchange(job), seconds)
        except asyncio.TimeoutError:
            await self.close()
            raise KernelLost.late(seconds) from None
        except (OSError, ValueError):  # A broken pipe, or no JSON where the result should be.
            await self.close()
            raise KernelLost.died() from None
        except asyncio.CancelledError:
            await self.close()
            raise

    async def _start(self) -> None:
        self._folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self._process = await asyncio.create_subprocess_exec(
            sys.executable,
            "-c",
            _SERVE,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            cwd=self._folder.name,
            env=_environment(self._folder.name),
            start_new_session=True,  # So that the processes which it starts can be ended with it.
            limit=_LINE_BYTES,
        )
        # Starting does not count against a job's time.
        nothing = {"method": "cell", "code": "", "state": ""}
        await asyncio.wait_for(self._exchange(nothing), _START_SECONDS)

    async def _exchange(self, job: Json) -> Any:
        process = self._process
        assert process
        assert process.stdin
        assert process.stdout
        process.stdin.write(json.dumps(job).encode() + b"\n")
        await process.stdin.drain()
        return json.loads(await process.stdout.readline())

    async def close(self) -> None:
        process = self._process
        if process is None:
            return
        self._process = None
        _kill_with_children(process.pid)
        with suppress(ProcessLookupError):
            process.kill()  # Had that failed, we would wait for ever.
        await process.wait()
        self._folder.cleanup()


def _environment(folder: str) -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if _HARMLESS_VARIABLE.fullmatch(name)}
    return kept | dict.fromkeys(("TMPDIR", "TEMP", "TMP"), folder)


def _kill_with_children(pid: int) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True, check=False)
    else:
        # macOS refuses to signal a group whose processes have all ended.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)
