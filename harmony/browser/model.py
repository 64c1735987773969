"""A transformers.js model as a `StreamingModel`."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from harmony.browser.backend import BridgeBackend
from harmony.browser.bridge import Bridge, BridgeError, to_blobs
from harmony.encoding import HarmonyEncoding
from harmony.errors import InputError, check_choice
from harmony.inference.model import OpenModel, StreamingModel
from harmony.loading import load_harmony_encoding_async

# Gets the bytes downloaded, and the bytes in all or None.
Progress = Callable[[int, int | None], object]

DEVICES = ("webgpu", "wasm")
DTYPES = ("q4f16", "q4", "q8", "int8", "uint8", "fp16", "fp32")

_HUB_ID = re.compile(r"([\w-][\w.-]*/)?[\w-][\w.-]*", re.ASCII)
_URL = re.compile(r"https?://[^\s/@]+(/|$)", re.IGNORECASE)


@dataclass(frozen=True)
class ModelPlan:
    """What loading a model takes on this machine. Sizes are in bytes.

    `download_size` leaves out what is cached, and is None if the server does not tell.
    `obstacle` says why this machine cannot run the model, if it cannot.
    """

    name: str
    device: str
    dtype: str
    harmony: bool
    context_length: int | None
    size: int
    download_size: int | None
    obstacle: str | None


class BrowserModel(StreamingModel):
    """Made by `load_model`. It holds a Web Worker until `close` is called."""

    def __init__(self, bridge: Bridge, plan: ModelPlan, encoding: HarmonyEncoding) -> None:
        super().__init__(encoding)
        self.plan = plan
        self._backend = BridgeBackend(
            bridge, plan.name, plan.context_length, plan.harmony, encoding
        )

    def __repr__(self) -> str:
        return f"<BrowserModel {self.plan.name!r} on {self.plan.device} as {self.plan.dtype}>"

    def close(self) -> None:
        """Free the model's memory. Its download stays cached."""
        self._backend.close()

    async def open(self) -> OpenModel:
        return OpenModel(self._backend, await self._load_encoding())


class PlannedModel:
    """A model that has been looked at and not yet downloaded."""

    def __init__(self, bridge: Bridge, plan: ModelPlan) -> None:
        self.plan = plan
        self._bridge = bridge

    @classmethod
    async def open(
        cls,
        source: str | os.PathLike[str],
        *,
        files: Any = None,
        device: str | None = None,
        dtype: str | None = None,
        site: str | None = None,
    ) -> PlannedModel:
        """Start a bridge, and have it find the model's files and choose among them.

        `files` is a JavaScript Map of a folder that the user picked. `source` is then its name.
        """
        name = os.fspath(source).strip()
        if device:
            check_choice("device", device, DEVICES)
        if dtype:
            check_choice("dtype", dtype, DTYPES)
        bridge = await Bridge.start(site)
        try:
            if files is None:
                files = _files_of(name)
            found = await bridge.call(
                "plan", {"name": name, "device": device, "dtype": dtype}, files
            )
        except BaseException:  # Cancelling, too, must end the worker.
            bridge.close()
            raise
        found["name"] = name
        plan = ModelPlan(**{field.name: found[field.name] for field in fields(ModelPlan)})
        return cls(bridge, plan)

    async def load(self, encoding: HarmonyEncoding, on_progress: Progress | None) -> BrowserModel:
        """Download the model and start it. If that fails or is cancelled, this is closed."""

        def report(done: int) -> None:
            if on_progress:
                on_progress(done, self.plan.download_size)

        try:
            if self.plan.obstacle:
                raise BridgeError(self.plan.obstacle)
            await self._bridge.call("load", {}, on_event=report)
        except BaseException:
            self.close()
            raise
        return BrowserModel(self._bridge, self.plan, encoding)

    def close(self) -> None:
        self._bridge.close()


def _files_of(name: str) -> Any:
    """The files of a folder in Pyodide's file system, or None for a hub id or a URL."""
    if name and os.path.isdir(name):
        paths = [path for path in Path(name).rglob("*") if path.is_file()]
        files = {path.relative_to(name).as_posix(): path.read_bytes() for path in paths}
        return to_blobs(files)
    if _HUB_ID.fullmatch(name) or _URL.match(name):
        return None
    raise InputError(
        f"{name!r} is not a model. Give a hub id such as onnx-community/gpt-oss-20b-ONNX, "
        "a URL that starts with http:// or https://, or a folder."
    )


async def inspect_model(
    hub_id_or_url: str | os.PathLike[str],
    *,
    device: str | None = None,
    dtype: str | None = None,
    site: str | None = None,
) -> ModelPlan:
    """Tell what `load_model` would download and whether it could run, without downloading it."""
    planned = await PlannedModel.open(hub_id_or_url, device=device, dtype=dtype, site=site)
    planned.close()
    return planned.plan


async def load_model(
    hub_id_or_url: str | os.PathLike[str],
    *,
    on_progress: Progress | None = None,
    device: str | None = None,
    dtype: str | None = None,
    encoding: HarmonyEncoding | None = None,
    site: str | None = None,
) -> BrowserModel:
    """Load an ONNX model from a hub id, a URL or a folder. Cancelling the task stops the download.

    `on_progress` gets the bytes downloaded and the bytes in all, or None. `device` is WebGPU where
    there is one, and `dtype` the smallest that it runs well. `site` is the URL of a playground
    site, for when the wheel came from somewhere else.
    """
    encoding = encoding or await load_harmony_encoding_async()
    planned = await PlannedModel.open(hub_id_or_url, device=device, dtype=dtype, site=site)
    return await planned.load(encoding, on_progress)


async def cached_models(*, site: str | None = None) -> dict[str, int]:
    """The models that this browser has downloaded, with their sizes in bytes."""
    with closing(await Bridge.start(site)) as bridge:
        return {model["name"]: model["bytes"] for model in await bridge.call("cached", {})}


async def delete_model(hub_id_or_url: str, *, site: str | None = None) -> bool:
    """Delete a model's download. Returns whether there was one."""
    with closing(await Bridge.start(site)) as bridge:
        return bool(await bridge.call("delete", {"name": hub_id_or_url}))
