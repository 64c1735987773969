"""A model on the Hugging Face hub, or in the hub's local cache."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub.errors import HfHubHTTPError
from tqdm import tqdm  # type: ignore[import-untyped]

from harmony.errors import HarmonyError
from harmony.worker.capacity import check_disk
from harmony.worker.errors import ModelError
from harmony.worker.sources import Progress, Source, T

log = logging.getLogger(__name__)

HUB_SECONDS = 15


class _HubUnavailable(Exception):
    """The text completes "The hub ..."."""


class _HubSource(Source):
    def __init__(self, repo: str) -> None:
        api = hub.HfApi()
        with _using_hub():
            self._revision = str(api.model_info(repo, timeout=HUB_SECONDS).sha)
            entries = api.list_repo_tree(repo, recursive=True, revision=self._revision)
            files = [file for file in entries if isinstance(file, hub.RepoFile)]
        sizes = {file.path: file.size for file in files}
        # The cache keeps files by their hashes, so a new commit shares what it has not changed.
        blobs = _snapshots(repo).parent / "blobs"
        self._blobs = {f.path: blobs / (f.lfs.sha256 if f.lfs else f.blob_id) for f in files}
        super().__init__(repo, _snapshots(repo) / self._revision, sizes)

    def fetch(self, files: Collection[str], on_progress: Progress | None = None) -> None:
        absent = [file for file in files if not (self.folder / file).is_file()]
        sizes = {file: 0 if self._blobs[file].is_file() else self.sizes[file] for file in absent}
        total = sum(sizes.values())
        finished = 0
        try:
            check_disk(self.name, total, self.folder)
        except ModelError as error:
            raise _HubUnavailable(f"has files that do not fit the disk ({error})") from error

        def report(done: float) -> None:
            if on_progress and total:
                on_progress(min(finished + int(done), total), total)

        for file in absent:
            with _using_hub():
                hub.hf_hub_download(
                    self.name, file, revision=self._revision, tqdm_class=_reporting_bar(report)
                )
            finished += sizes[file]
            report(0)

    def missing(self, what: str) -> ModelError:
        return ModelError(f"The model {self.name} has no {what} on the hub.")


def with_hub_source(repo: str, prepare: Callable[[Source], T]) -> T:
    try:
        return prepare(_HubSource(repo))
    except _HubUnavailable as cause:
        return _with_cached_copy(repo, prepare, str(cause))


def _with_cached_copy(repo: str, prepare: Callable[[Source], T], cause: str) -> T:
    verdict = "There is no local copy, and no folder of that name."
    for folder in sorted(_snapshots(repo).glob("*"), key=os.path.getmtime, reverse=True):
        try:
            prepared = prepare(Source(repo, folder))
        except HarmonyError as error:
            verdict = f"The local copy cannot be used: {error}"
        else:
            log.warning("The hub %s. Using the local copy of %s in %s.", cause, repo, folder)
            return prepared
    raise ModelError(f"{repo} could not be fetched: the hub {cause}. {verdict}")


@contextmanager
def _using_hub() -> Iterator[None]:
    try:
        yield
    except HfHubHTTPError as error:
        status = error.response.status_code
        if status in (401, 403, 404):
            raise _HubUnavailable(
                f"refused access or has no such model (HTTP {status}; "
                "a private or gated model needs `hf auth login`)"
            ) from error
        raise _HubUnavailable(f"failed (HTTP {status})") from error
    except Exception as error:  # The hub's HTTP library, and so its errors, vary by release.
        if isinstance(error, HarmonyError) or getattr(error, "filename", None):
            raise
        reason = str(error).partition("\n")[0][:200] or type(error).__name__
        raise _HubUnavailable(f"is out of reach ({reason})") from error


def _snapshots(repo: str) -> Path:
    cache = Path(hub.constants.HF_HUB_CACHE).expanduser()
    return cache / f"models--{repo.replace('/', '--')}" / "snapshots"


def _reporting_bar(report: Callable[[float], None]) -> Any:
    """The hub tells its progress only to a progress bar class."""

    furthest = 0.0

    class ReportingBar(tqdm):  # type: ignore[misc]
        """Xet counts the bytes that have arrived, and, in large steps, those that are on disk."""

        def __init__(self, *_: Any, **options: Any) -> None:
            super().__init__(disable=True)
            self.total = options.get("total")
            self.n = options.get("initial", 0)
            self._arrived = self.n

        def update(self, n: float | None = 1) -> None:
            nonlocal furthest
            self.n += n or 0
            report(furthest := max(furthest, self.n, self._arrived))

        def update_transfer(self, n: float) -> None:
            self._arrived += n
            self.update(0)

        def set_transfer_postfix_str(self, *_: Any, **__: Any) -> None:
            pass

    return ReportingBar
