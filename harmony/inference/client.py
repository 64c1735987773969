"""`harmony.connect`: a running server as a language model."""

from __future__ import annotations

from typing import Any

from harmony.encoding import HarmonyEncoding
from harmony.inference.model import BackendModel
from harmony.inference.servers.completions import WorkerCompletions
from harmony.inference.servers.discovery import find_backend, list_models
from harmony.inference.servers.server import RemoteBackend, Server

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


class WorkerModel(BackendModel):
    def __init__(
        self,
        url: str,
        *,
        model: str | None = None,
        api_key: str | None = None,
        encoding: HarmonyEncoding | None = None,
    ) -> None:
        super().__init__(encoding)
        self._server = Server(url, api_key, "Give its API key.")
        self._model = model
        self._follows_server = encoding is None
        self._backend: RemoteBackend | None = None
        self.url = self._server.url

    def __repr__(self) -> str:
        return f"harmony.connect({self.url!r}{f', model={self._model!r}' if self._model else ''})"

    async def models(self) -> list[dict[str, Any]]:
        """What the server has: the entries of `/v1/models`."""
        return await list_models(self._server)

    async def speak(self, text: str, **fields: Any) -> bytes:
        """The text as a WAV file. `fields` are those of `/v1/audio/speech`, such as `voice`."""
        body = {"input": text, "response_format": "wav", "stream": False, **fields}
        return await self._server.read("/v1/audio/speech", body, _SPEECH_SECONDS)

    def _beside(self, url: str | None, model: str | None) -> WorkerModel:
        """Another model or server with the same encoding. The key goes only to this server."""
        other = WorkerModel(url or self.url, model=model, encoding=self._encoding)
        other._follows_server = self._follows_server
        if other.url == self.url:
            other._server, other._model = self._server, model or self._model
        return other

    async def _open(self) -> tuple[RemoteBackend, HarmonyEncoding]:
        encoding = await self._load_encoding()
        # A worker is asked afresh: that costs little, and it may be running another model by now.
        if self._backend is None or self._backend.server_name == WorkerCompletions.server_name:
            self._backend = await find_backend(self._server, self._model, encoding)
        options = self._backend.encoding_options if self._follows_server else {}
        return self._backend, encoding.with_options(**options) if options else encoding
