"""What runs inside the page's sandbox. See web/src/sandbox/."""

from __future__ import annotations

import asyncio
import importlib
import os
import sys
from types import ModuleType

from harmony.evaluation.kernel import Kernel

_FILES = "/mnt/data"  # The tool's description promises it.


class _SandboxKernel(Kernel):
    def perform(self, job: str) -> str:
        """Perform a job, and cancel the tasks that its code started: they would run for ever."""
        result = super().perform(job)
        for task in asyncio.all_tasks(asyncio.get_event_loop()):
            task.cancel()
        return result


def start(has_matplotlib: bool) -> Kernel:
    os.makedirs(_FILES, exist_ok=True)
    os.chdir(_FILES)
    if not has_matplotlib:
        pyplot = importlib.import_module(f"{__name__}.pyplot")
        package = ModuleType("matplotlib")
        vars(package).update(__version__="0", __path__=[], pyplot=pyplot, use=lambda *_: None)
        sys.modules.update({"matplotlib": package, "matplotlib.pyplot": pyplot})
    return _SandboxKernel()
