"""What runs inside the page's sandbox. See web/src/sandbox/."""

from __future__ import annotations

import importlib
import os
import sys
from types import ModuleType

from harmony.evaluation.kernel import Kernel

_FILES = "/mnt/data"  # The tool's description promises it.


def start(has_matplotlib: bool) -> Kernel:
    os.makedirs(_FILES, exist_ok=True)
    os.chdir(_FILES)
    if not has_matplotlib:
        pyplot = importlib.import_module(f"{__name__}.pyplot")
        package = ModuleType("matplotlib")
        vars(package).update(__version__="0", __path__=[], pyplot=pyplot, use=lambda *_: None)
        sys.modules.update({"matplotlib": package, "matplotlib.pyplot": pyplot})
    return Kernel()
