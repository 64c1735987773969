"""The slim wheel for browsers, made from the installed package so that no checkout is needed."""

from __future__ import annotations

import base64
import hashlib
import importlib.metadata
import zipfile
from pathlib import Path

from harmony.site.store import files_in
from harmony.version import __version__

PACKAGE = Path(__file__).resolve().parent.parent
WHEEL_NAME = f"harmony_kit-{__version__}-py3-none-any.whl"
LATER_NAME = "harmony-later.zip"

_NATIVE_ONLY = {"__main__.py", "cli", "dataset", "site", "web", "worker"}
# The page fetches these only after its first prompt, but for the few modules that render it.
_LATER = {
    "browser",
    "doctor",
    "evaluation",
    "files",
    "inference",
    "calls.py",
    "classifier.py",
    "events.py",
    "result.py",
    "wire",
    "lint",
    "openai",
    "protocols",
}
_RENDERING = {"browser/__init__.py"} | {
    f"browser/page/{name}.py"
    for name in ("__init__", "alarm", "cards", "failures", "prompt", "service", "session", "tokens")
}
_METADATA = """\
Metadata-Version: 2.4
Name: {name}
Version: {version}
Summary: {summary}
License-Expression: Apache-2.0
License-File: LICENSE
License-File: NOTICE
Requires-Python: >=3.10
"""
_WHEEL = "Wheel-Version: 1.0\nGenerator: harmony\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def write_browser_wheel(folder: Path) -> Path:
    """Write the wheel, the same bytes for the same sources, and return its path."""
    return write_wheel(folder, _sources())


def write_page_archives(folder: Path) -> None:
    """The same modules in two parts: a wheel for the first prompt, and `LATER_NAME`."""
    sources = _sources()
    later = {
        name: data
        for name, data in sources.items()
        if name.split("/")[1] in _LATER and name.partition("/")[2] not in _RENDERING
    }
    write_wheel(folder, {name: data for name, data in sources.items() if name not in later})
    _write_zip(folder / LATER_NAME, later)


def _sources() -> dict[str, bytes]:
    return {
        file.relative_to(PACKAGE.parent).as_posix(): file.read_bytes()
        for file in files_in(PACKAGE)
        if file.relative_to(PACKAGE).parts[0] not in _NATIVE_ONLY and file.suffix != ".ranks"
    }


def write_wheel(
    folder: Path,
    contents: dict[str, bytes],
    distribution: str = "harmony-kit",
    summary: str = "Harmony, the chat format of the gpt-oss models, for Pyodide.",
) -> Path:
    stem = f"{distribution.replace('-', '_')}-{__version__}"
    dist_info = f"{stem}.dist-info"
    metadata = _METADATA.format(name=distribution, version=__version__, summary=summary)
    contents[f"{dist_info}/METADATA"] = metadata.encode()
    contents[f"{dist_info}/WHEEL"] = _WHEEL.encode()
    for name in ("LICENSE", "NOTICE"):
        contents[f"{dist_info}/licenses/{name}"] = legal_text(name).encode()
    record = [f"{name},sha256={_checksum(data)},{len(data)}\n" for name, data in contents.items()]
    contents[f"{dist_info}/RECORD"] = "".join([*record, f"{dist_info}/RECORD,,\n"]).encode()
    return _write_zip(folder / f"{stem}-py3-none-any.whl", contents)


def _write_zip(path: Path, contents: dict[str, bytes]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in contents.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return path


def legal_text(name: str) -> str:
    """The project's LICENSE or NOTICE, from the installed metadata or the checkout."""
    if (PACKAGE / "web").is_dir():
        return importlib.metadata.distribution("harmony-kit").read_text(f"licenses/{name}") or ""
    return (PACKAGE.parent / name).read_text(encoding="utf-8")


def _checksum(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
