"""What runs inside the page's sandbox. See web/src/sandbox/."""

from __future__ import annotations

import asyncio
import base64
import os
from pathlib import Path

from harmony.evaluation.kernel import Kernel
from harmony.limits import MAX_TOOL_IMAGES
from harmony.nesting import Json

_FILES = "/mnt/data"  # The tool's description promises it.
_PICTURE_TYPES = {".png": "image/png", ".svg": "image/svg+xml"}


class SandboxKernel(Kernel):
    def perform(self, job: str) -> str:
        """Perform a job, and cancel the tasks that its code started: they would run for ever."""
        result = super().perform(job)
        for task in asyncio.all_tasks(asyncio.get_event_loop()):
            task.cancel()
        return result

    def cell(self, code: str, state: str, shown: str | None = None) -> Json | None:
        """Nobody can open the sandbox's files, so a plot that is only saved is shown too."""
        folder = Path.cwd()
        before = _pictures_in(folder)
        result = super().cell(code, state, shown)
        if result is not None and not result["images"]:
            saved = [path for path, _ in sorted(_pictures_in(folder) - before)]
            result["images"] = [_data_url(path) for path in saved[:MAX_TOOL_IMAGES]]
        return result


def _pictures_in(folder: Path) -> set[tuple[Path, int]]:
    """Each with the time at which it was written."""
    pictures = (path for path in folder.glob("*.*") if path.suffix in _PICTURE_TYPES)
    return {(path, path.stat().st_mtime_ns) for path in pictures if path.is_file()}


def _data_url(picture: Path) -> str:
    data = base64.b64encode(picture.read_bytes()).decode()
    return f"data:{_PICTURE_TYPES[picture.suffix]};base64,{data}"


def start() -> Kernel:
    """Set up the sandbox's Python, and return the kernel that performs its jobs."""
    os.makedirs(_FILES, exist_ok=True)
    os.chdir(_FILES)
    return SandboxKernel()
