"""Finds and runs the programs that a build needs."""

from __future__ import annotations

import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from harmony.errors import HarmonyError

OLDEST_NODE = 20
_LINES_SHOWN = 20


class SiteError(HarmonyError):
    """The site could not be built or served."""


def find(name: str) -> str | None:
    """Look beside this Python first, since a virtual environment need not be activated."""
    folders = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    return shutil.which(name, path=folders)


def find_node() -> tuple[str, str]:
    """Return the paths of `node` and `npm`."""
    node, npm = find("node"), find("npm")
    remedy = "Install it from https://nodejs.org, or set HARMONY_SITE to a site built elsewhere."
    if node is None or npm is None:
        raise SiteError(
            f"Building the playground needs Node.js {OLDEST_NODE} or later with npm, "
            f"and {'npm' if node else 'node'} is not on PATH. {remedy}"
        )
    version = run("Starting Node.js", node, "--version").strip()
    if int(version.lstrip("v").partition(".")[0]) < OLDEST_NODE:
        raise SiteError(
            f"Building the playground needs Node.js {OLDEST_NODE} or later, not {version}. {remedy}"
        )
    return node, npm


def run(doing: str, *command: str | Path, folder: Path | None = None) -> str:
    """Run a program quietly. If it fails, the error shows the end of what it printed."""
    result = subprocess.run(
        command,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if result.returncode:
        tail = "\n".join((result.stdout + result.stderr).strip().splitlines()[-_LINES_SHOWN:])
        raise SiteError(f"{doing} failed with exit status {result.returncode}:\n{tail}")
    return result.stdout


def download_wheels(
    folder: Path, python_version: str, *requirements: str, platform: str = "any"
) -> None:
    """Fetch wheels for Pyodide, from whatever index pip is set up to use."""
    with tempfile.TemporaryDirectory() as scratch:
        python: str | Path = sys.executable
        if importlib.util.find_spec("pip") is None:  # As in uv's and pipx's environments.
            run("Setting up pip", python, "-m", "venv", scratch)
            python = Path(scratch, "Scripts" if os.name == "nt" else "bin", "python")
        run(
            f"Downloading {', '.join(requirements)}",
            *(python, "-m", "pip", "download", "--dest", folder, "--only-binary=:all:"),
            *(f"--platform={platform}", f"--python-version={python_version}", *requirements),
        )
