"""JupyterLite with our notebooks, using the site's own Pyodide and no outside index."""

from __future__ import annotations

import json
import shutil
import tempfile
from pathlib import Path

from harmony.site import store, tools
from harmony.site.runtime import PYTHON_VERSION

# What the kernel imports when it starts, in the versions that Pyodide tests together.
_KERNEL_REQUIREMENTS = ("ipython==9.12.0", "jedi==0.19.2", "comm==0.2.3")


def build_lite(command: str, site: Path, notebooks: Path, wheel: Path, pyodide: str) -> None:
    """Write `site/lite`. `pyodide` is the path of Pyodide's folder within the site."""
    kernel_wheels = store.cached(
        "kernel",
        store.digest(*_KERNEL_REQUIREMENTS),
        lambda folder: tools.download_wheels(folder, PYTHON_VERSION, *_KERNEL_REQUIREMENTS),
    )
    kernel = {"pyodideUrl": f"./../{pyodide}/pyodide.mjs", "disablePyPIFallback": True}
    settings = {
        "appName": "harmony notebooks",
        "exposeAppInBrowser": True,  # See web/src/offline/handover.ts.
        "litePluginSettings": {"@jupyterlite/pyodide-kernel-extension:kernel": kernel},
    }
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch)
        shutil.copytree(kernel_wheels, project / "pypi")
        shutil.copy(wheel, project / "pypi")
        shutil.copytree(notebooks, project / "files")
        (project / "jupyter-lite.json").write_text(
            json.dumps({"jupyter-lite-schema-version": 0, "jupyter-config-data": settings})
        )
        tools.run(
            "Building JupyterLite",
            *(command, "build", "--no-sourcemaps", "--output-dir", site / "lite"),
            # No other app is built. The REPL would run the code in its address, with no click.
            *("--apps", "lab"),
            folder=project,
        )
