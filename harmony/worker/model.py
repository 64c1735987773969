"""A language model that this process has loaded or connected to."""

from __future__ import annotations

from harmony.encoding import HarmonyEncoding
from harmony.inference.backend import Backend
from harmony.inference.model import OpenModel, StreamingModel


class NativeModel(StreamingModel):
    """What `load_model` gives. `close` it, or use it in a `with`, to give back its memory."""

    def __init__(self, backend: Backend, encoding: HarmonyEncoding) -> None:
        super().__init__(encoding)
        self._backend = backend
        self.name = backend.model_name
        self.engine = backend.capabilities.engine
        self.context_length = backend.capabilities.context_limit
        self.speaks_harmony = backend.capabilities.speaks_harmony

    def __repr__(self) -> str:
        return f"<{self.name} on the {self.engine} engine>"

    def __enter__(self) -> NativeModel:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._backend.close()

    async def open(self) -> OpenModel:
        return OpenModel(self._backend, await self._load_encoding())
