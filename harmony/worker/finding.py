"""From a model's name to its files."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from pathlib import Path

from harmony.worker.errors import ModelError
from harmony.worker.sources import Source, T

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


def with_source(model: str | os.PathLike[str], prepare: Callable[[Source], T]) -> T:
    """Call `prepare`, which picks and fetches files, on a folder or a hub id.

    When the hub refuses or is out of reach, it is called on the copies in the hub's cache.
    """
    given = os.fspath(model)
    path = Path(os.path.abspath(os.path.expanduser(given)))
    if given and path.is_dir():
        cached = path.parent.name == "snapshots" and path.parents[1].name.startswith("models--")
        return prepare(Source(path.parents[1].name.split("--")[-1] if cached else path.name, path))
    if path.is_file():
        raise ModelError(f"{given} is a file. Name the model's folder.")
    if not isinstance(model, str) or not _HUB_ID.fullmatch(given):
        raise ModelError(f'"{given}" is neither a folder nor a hub id such as openai/gpt-oss-20b.')
    from harmony.worker.hub import with_hub_source  # A model on this disk is spared its memory.

    return with_hub_source(given, prepare)
