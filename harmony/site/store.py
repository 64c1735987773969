"""The build cache: one folder for each step and its inputs, which appears whole or not at all."""

from __future__ import annotations

import hashlib
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from harmony.host import cache_folder

_LAYOUT = "site-v1"
_SKIPPED_FOLDERS = {"__pycache__", "node_modules", ".ipynb_checkpoints"}
_RECENT_KEPT = 3
# A server may still be reading an older build.
_GRACE_SECONDS = 24 * 60 * 60


def files_in(folder: Path) -> Iterator[Path]:
    """Every source file under a folder, in a fixed order."""
    for entry in sorted(folder.iterdir()):
        if entry.is_file():
            yield entry
        elif entry.is_dir() and entry.name not in _SKIPPED_FOLDERS:
            yield from files_in(entry)


def digest(*inputs: Path | str) -> str:
    """A short name for the contents of some files, folders and strings."""
    total = hashlib.sha256()
    for item in inputs:
        if isinstance(item, str):
            total.update(hashlib.sha256(item.encode()).digest())
            continue
        for file in files_in(item) if item.is_dir() else [item]:
            total.update(file.relative_to(item.parent).as_posix().encode())
            total.update(hashlib.sha256(file.read_bytes()).digest())
    return total.hexdigest()[:12]


def folder_for(step: str, key: str) -> Path:
    return cache_folder().absolute() / _LAYOUT / step / key


def cached(step: str, key: str, make: Callable[[Path], object]) -> Path:
    """Return the folder for this step and key, filling it with `make` the first time."""
    folder = folder_for(step, key)
    if folder.is_dir():
        with suppress(OSError):  # A read-only cache is still good to read.
            folder.touch()
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix="partial-") as scratch:
        draft = Path(scratch, key)
        draft.mkdir()
        make(draft)
        try:
            draft.rename(folder)
        except OSError:
            if not folder.is_dir():  # Otherwise another process finished the same step first.
                raise
    with suppress(OSError):
        _prune(folder.parent)
    return folder


def _prune(step: Path) -> None:
    newest_first = sorted(step.iterdir(), key=lambda path: path.stat().st_mtime, reverse=True)
    for folder in newest_first[_RECENT_KEPT:]:
        if time.time() - folder.stat().st_mtime > _GRACE_SECONDS:
            # Renamed first, so that a removal cut short never passes for a finished step.
            shutil.rmtree(folder.rename(folder.with_name(f"partial-{folder.name}")))
