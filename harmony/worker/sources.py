"""Where a model's files are: in a folder, or under an id on the hub."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, TypeVar

from harmony.nesting import load_json
from harmony.worker.errors import ModelError

T = TypeVar("T")
Progress = Callable[[int, int | None], object]


class Source:
    """A model's folder. `sizes` has the bytes of each file, by its path with forward slashes."""

    def __init__(self, name: str, folder: Path, sizes: dict[str, int] | None = None) -> None:
        self.name = name
        self.folder = folder
        self.sizes = _list_files(folder) if sizes is None else sizes

    def fetch(self, files: Collection[str], on_progress: Progress | None = None) -> None:
        """Make sure that these files are in `folder`."""

    def read_json(self, file: str, *, required: bool = True) -> dict[str, Any]:
        if file not in self.sizes:
            if required:
                raise self.missing(file)
            return {}
        self.fetch([file])
        path = self.folder / file
        try:
            data = load_json(path.read_bytes())
        except ValueError as error:
            raise ModelError(f"{path} is not valid JSON: {error}.") from error
        if not isinstance(data, dict):
            raise ModelError(f"{path} must hold a JSON object.")
        return data

    def missing(self, what: str) -> ModelError:
        return ModelError(f"The model {self.name} has no {what} (looked in {self.folder}).")


def _list_files(folder: Path) -> dict[str, int]:
    sizes = {}
    seen = {folder.resolve()}
    for parent, folders, files in os.walk(folder, followlinks=True):
        targets = {Path(parent, name).resolve(): name for name in folders if name[0] != "."}
        folders[:] = [name for target, name in targets.items() if target not in seen]
        seen.update(targets)
        for path in (Path(parent, name) for name in files if name[0] != "."):
            if path.is_file():
                sizes[path.relative_to(folder).as_posix()] = path.stat().st_size
    return sizes
