"""What runs inside the page's sandbox. See web/src/sandbox/."""

from __future__ import annotations

import asyncio
import os
import sys
from types import ModuleType

from harmony.browser.sandbox import pyplot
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
    """Set up the sandbox's Python, and return the kernel that performs its jobs."""
    os.makedirs(_FILES, exist_ok=True)
    os.chdir(_FILES)
    if not has_matplotlib:
        _install_stand_in_for_matplotlib()
    return _SandboxKernel()


def _install_stand_in_for_matplotlib() -> None:
    package = ModuleType("matplotlib")
    # Code often calls `matplotlib.use("agg")` first. `__path__` makes the module a package.
    vars(package).update(__version__="0", __path__=[], pyplot=pyplot, use=lambda *_: None)
    sys.modules["matplotlib"] = package
    sys.modules["matplotlib.pyplot"] = pyplot
