"""`harmony.connect`: a running server as a language model."""

from __future__ import annotations

from typing import Any

from harmony.encoding import HarmonyEncoding
from harmony.inference.model import OpenModel, StreamingModel
from harmony.inference.servers.completions import WORKER_NAME
from harmony.inference.servers.discovery import find_backend
from harmony.inference.servers.listing import list_models
from harmony.inference.servers.remote import RemoteBackend
from harmony.inference.servers.server import ModelServer

_SPEECH_SECONDS = 1800


def connect(
    worker_url: str,
    *,
    model: str | None = None,
    api_key: str | None = None,
    encoding: HarmonyEncoding | None = None,
) -> WorkerModel:
    """A model of the server at that address: our worker, Ollama, llama-server, vLLM or another.

    `model` is needed if the server has several. Nothing is sent until the model is used.
    """
    return WorkerModel(worker_url, model=model, api_key=api_key, encoding=encoding)


class WorkerModel(StreamingModel):
    """What `connect` gives. Without an `encoding`, it renders prompts as the server would."""

    def __init__(
        self,
        url: str,
        *,
        model: str | None = None,
        api_key: str | None = None,
        encoding: HarmonyEncoding | None = None,
    ) -> None:
        super().__init__(encoding)
        self.server = ModelServer(url, api_key, "Give its API key.")
        self.model_name = model
        # Whether a worker's dialect and schema mode replace those of our encoding.
        self.follows_server = encoding is None
        self._backend: RemoteBackend | None = None
        self.url = self.server.url

    def __repr__(self) -> str:
        if self.model_name:
            return f"harmony.connect({self.url!r}, model={self.model_name!r})"
        return f"harmony.connect({self.url!r})"

    async def models(self) -> list[dict[str, Any]]:
        """What the server has: the entries of `/v1/models`."""
        return await list_models(self.server)

    async def check_worker(self) -> None:
        """Raise if this is a worker of ours whose model cannot answer."""
        await self.server.call("/health", is_quick=True)

    async def speak(self, text: str, **fields: Any) -> bytes:
        """The text as a WAV file. `fields` are those of `/v1/audio/speech`, such as `voice`."""
        body = {"input": text, "response_format": "wav", "stream": False, **fields}
        return await self.server.read("/v1/audio/speech", body, _SPEECH_SECONDS)

    def beside(self, url: str | None, model: str | None, api_key: str | None = None) -> WorkerModel:
        """Another model or server with the same encoding. Our key goes only to this server."""
        other = WorkerModel(url or self.url, model=model, api_key=api_key, encoding=self._encoding)
        other.follows_server = self.follows_server
        if other.url == self.url:
            other.model_name = model or other.server.named_model or self.model_name
            if api_key is None:
                other.server = self.server
        return other

    async def open(self) -> OpenModel:
        encoding = await self._load_encoding()
        # A worker is asked afresh: that costs little, and it may be running another model by now.
        if self._backend is None or self._backend.server_name == WORKER_NAME:
            self._backend = await find_backend(self.server, self.model_name, encoding)
        if self.follows_server and self._backend.encoding_options:
            encoding = encoding.with_options(**self._backend.encoding_options)
        return OpenModel(self._backend, encoding)
