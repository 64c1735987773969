"""Python's end of bridge.js, the Web Worker that holds transformers.js and one model."""

from __future__ import annotations

import asyncio
import itertools
import json
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any, NamedTuple

from harmony.errors import HarmonyError
from harmony.host import IN_BROWSER

if IN_BROWSER:
    import js
    from pyodide.ffi import JsException, create_proxy, to_js

    from harmony.vocab.browser import site_folders

_SCRIPT = "bridge.js"


class BridgeError(HarmonyError):
    """A model could not be found, loaded or run in the browser."""


class BridgeMessage(NamedTuple):
    # A call gets any number of "event", and then one "result" or "error".
    kind: str
    payload: Any


class Bridge:
    """One worker that runs bridge.js. They speak the protocol of web/src/runtime/protocol.ts."""

    def __init__(self, url: str) -> None:
        self._ids = itertools.count(1)
        # What has come for each call that is in progress, by its id.
        self._inboxes: dict[int, asyncio.Queue[BridgeMessage]] = {}
        self._reason_closed: str | None = None
        self._worker = _start_worker(url)
        # JavaScript holds these proxies until `close` destroys them.
        self._on_message = create_proxy(self._receive)
        self._on_error = create_proxy(self._handle_crash)
        self._worker.onmessage = self._on_message
        self._worker.onerror = self._on_error

    @classmethod
    async def start(cls, site: str | None = None) -> Bridge:
        """Start bridge.js from `site`, or else from the first folder above us that has it."""
        if not IN_BROWSER:
            raise BridgeError(
                "harmony.browser runs only in Pyodide.",
                remedy="Natively, use harmony.worker.load_model, "
                "or harmony.connect with a running worker.",
            )
        if site is not None:
            return cls(js.URL.new(f"{site.rstrip('/')}/{_SCRIPT}", js.location.href).href)
        for folder in site_folders():
            if await _is_script(folder + _SCRIPT):
                return cls(folder + _SCRIPT)
        raise BridgeError(
            f"{_SCRIPT} was not found in any folder above the wheel or this page.",
            remedy="Check the connection, or pass site= with the URL of a playground site.",
        )

    async def stream(
        self, method: str, params: dict[str, Any], files: Any = None
    ) -> AsyncGenerator[BridgeMessage, None]:
        """Yield a call's events and then its result. Closing the generator cancels the call."""
        if self._reason_closed:
            raise BridgeError(self._reason_closed)
        call_id = next(self._ids)
        inbox: asyncio.Queue[BridgeMessage] = asyncio.Queue()
        self._inboxes[call_id] = inbox
        request = {"id": call_id, "method": method, "params": json.dumps(params), "files": files}
        self._worker.postMessage(_to_js(request))
        try:
            while True:
                message = await inbox.get()
                if message.kind == "error":
                    raise BridgeError(message.payload["message"])
                yield message
                if message.kind == "result":
                    return
        finally:
            del self._inboxes[call_id]
            # The worker passes over this for a call that has ended.
            self._worker.postMessage(_to_js({"id": call_id, "cancel": True}))

    async def call(
        self,
        method: str,
        params: dict[str, Any],
        files: Any = None,
        on_event: Callable[[Any], object] | None = None,
    ) -> Any:
        """Return a call's result."""
        result = None
        async with aclosing(self.stream(method, params, files)) as messages:
            async for message in messages:
                if message.kind == "result":
                    result = message.payload
                elif on_event:
                    on_event(message.payload)
        return result

    def close(self, reason: str = "The model was closed. Load it again.") -> None:
        """End the worker, which stops its download and frees its model."""
        if self._reason_closed:
            return
        self._reason_closed = reason
        self._worker.onmessage = None
        self._worker.onerror = None
        self._worker.terminate()
        for handler in (self._on_message, self._on_error):
            asyncio.get_event_loop().call_soon(handler.destroy)  # Later, since one may be running.
        for inbox in self._inboxes.values():
            inbox.put_nowait(BridgeMessage("error", {"message": reason}))

    def _receive(self, event: Any) -> None:
        data = event.data
        if data.id in self._inboxes:
            self._inboxes[data.id].put_nowait(BridgeMessage(data.kind, json.loads(data.json)))

    def _handle_crash(self, event: Any) -> None:
        event.preventDefault()  # Otherwise it counts as an error of the worker that we run in.
        cause = getattr(event, "message", None) or f"{_SCRIPT} could not be loaded"
        self.close(f"The model's worker stopped ({cause}). Load the model again.")


def to_blobs(files: dict[str, bytes]) -> Any:
    """Files by their paths, as the JavaScript Map of Blobs in which the bridge takes a folder."""
    entries = [[path, js.Blob.new(_to_js([data]))] for path, data in files.items()]
    return js.Map.new(_to_js(entries))


def _start_worker(url: str) -> Any:
    if js.URL.new(url).origin != js.origin:
        # A worker's script must come from the page's origin, but may import one from elsewhere.
        script = js.Blob.new(_to_js([f"import {json.dumps(url)};"]), type="text/javascript")
        url = js.URL.createObjectURL(script)
    return js.Worker.new(url, type="module")


async def _is_script(url: str) -> bool:
    """Some hosts answer any missing path with a web page and status 200, so the type counts too."""
    try:
        response = await js.fetch(url)
    except JsException:
        return False
    return bool(response.ok) and "javascript" in (response.headers.get("Content-Type") or "")


def _to_js(value: Any) -> Any:
    return to_js(value, dict_converter=js.Object.fromEntries)
