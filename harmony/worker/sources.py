"""Where a model's files are: in a folder, on the Hugging Face hub, or in the hub's local cache."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import huggingface_hub as hub
from huggingface_hub.errors import HfHubHTTPError
from tqdm import tqdm  # type: ignore[import-untyped]

from harmony.errors import HarmonyError
from harmony.nesting import load_json
from harmony.worker.capacity import check_disk
from harmony.worker.errors import ModelError

log = logging.getLogger(__name__)

T = TypeVar("T")
Progress = Callable[[int, int | None], object]

HUB_SECONDS = 15
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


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
        total, finished = sum(sizes.values()), 0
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
    try:
        return prepare(_HubSource(given))
    except _HubUnavailable as cause:
        return _with_cached_copy(given, prepare, str(cause))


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


def _reporting_bar(report: Callable[[float], None]) -> Any:
    """The hub tells its progress only to a progress bar class."""

    furthest = 0.0

    class ReportingBar(tqdm):  # type: ignore[misc]
        """Xet counts the bytes that have arrived, and, in large steps, those that are on disk."""

        def __init__(self, *_: Any, **options: Any) -> None:
            super().__init__(disable=True)
            self.total, self.n = options.get("total"), options.get("initial", 0)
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
