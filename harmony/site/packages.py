"""The packages that the site itself holds for the page's `python` tool."""

from __future__ import annotations

import email
import hashlib
import os
import re
import shutil
import zipfile
from pathlib import Path
from typing import Any

from harmony.site import runtime, store, tools

WHEELS_VARIABLE = "HARMONY_SANDBOX_WHEELS"
_PLATFORM = "pyemscripten_2026_0_wasm32"
# These are published for Pyodide on their own, so they need no other host.
_REQUIREMENTS = ("numpy==2.6.0rc1", "sympy==1.14.0", "mpmath==1.3.0")


def extra_wheels() -> list[Path]:
    """Those of the site's owner, which take the place of ours of the same name."""
    if not (folder := os.environ.get(WHEELS_VARIABLE)):
        return []
    if not (wheels := sorted(Path(folder).glob("*.whl"))):
        raise tools.SiteError(f"{WHEELS_VARIABLE} names {folder}, which holds no .whl file.")
    return wheels


def ensure_packages(compiler: str | None) -> Path:
    extra = extra_wheels()

    def make(folder: Path) -> None:
        tools.download_wheels(folder, runtime.PYTHON_VERSION, *_REQUIREMENTS, platform=_PLATFORM)
        for wheel in extra:
            for ours in folder.glob(f"{wheel.name.partition('-')[0]}-*"):
                ours.unlink()
            shutil.copy(wheel, folder)
        runtime.precompile(folder, compiler)

    return store.cached("packages", store.digest(*_REQUIREMENTS, *extra, str(bool(compiler))), make)


def lock_entries(folder: Path) -> dict[str, dict[str, Any]]:
    """The wheels as Pyodide's lock file lists them."""
    entries = {entry["name"]: entry for entry in map(_entry, sorted(folder.glob("*.whl")))}
    for entry in entries.values():
        entry["depends"] = [name for name in entry["depends"] if name in entries]
    return entries


def _entry(wheel: Path) -> dict[str, Any]:
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        listing = next(name for name in names if re.fullmatch(r"[^/]+\.dist-info/METADATA", name))
        metadata = email.message_from_bytes(archive.read(listing))
    needs = (need for need in metadata.get_all("Requires-Dist", ()) if "extra ==" not in need)
    tops = {name.partition("/")[0].partition(".")[0] for name in names}
    return {
        "name": _normal(metadata["Name"]),
        "version": metadata["Version"],
        "file_name": wheel.name,
        "sha256": hashlib.sha256(wheel.read_bytes()).hexdigest(),
        "install_dir": "site",
        "package_type": "package",
        "imports": sorted(filter(str.isidentifier, tops)),
        "depends": [_normal(re.split(r"[^\w.-]", need)[0]) for need in needs],
    }


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
