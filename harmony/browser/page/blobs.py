"""JavaScript's Blobs as files, and bytes from Python or from a URL to the page."""

from __future__ import annotations

import base64
import io
from bisect import bisect_right
from typing import Any, BinaryIO
from urllib.parse import urlsplit

import js
from pyodide.ffi import JsException, to_js

from harmony.browser.page.session import Call
from harmony.errors import HarmonyError, InputError
from harmony.files.index import BLOCK, Positioned

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_PIECE = 1024 * 1024
_BY_HAND = "Or download the file, and drop it here."


class BlobFile(Positioned):
    """Reads Blobs in slices. What is written joins their end, outside Python's memory."""

    def __init__(self, blob: Any = None) -> None:
        self._reader = js.FileReaderSync.new()
        self._blobs: list[Any] = []
        self._starts: list[int] = []
        if blob is not None:
            self._add(blob)

    def _add(self, blob: Any) -> None:
        self._blobs.append(blob)
        self._starts.append(self.size)
        self.size += blob.size

    def readinto(self, buffer: Any) -> int:
        if self.position >= self.size:
            return 0
        part = bisect_right(self._starts, self.position) - 1
        start = self.position - self._starts[part]
        try:
            piece = self._blobs[part].slice(start, start + len(buffer))
            data = self._reader.readAsArrayBuffer(piece).to_bytes()
        except JsException as error:
            raise HarmonyError(
                "The browser can no longer read the file. If it has changed, open it again."
            ) from error
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        if self.position != self.size:
            raise io.UnsupportedOperation("A Blob can only be added to.")
        self._add(js.Blob.new(to_js([bytes(data)])))
        self.position = self.size
        return len(data)


def open_blob(blob: Any) -> BinaryIO:
    return io.BufferedReader(BlobFile(blob))


def new_spool() -> BinaryIO:
    return io.BufferedRandom(BlobFile(), BLOCK)


def send(call: Call, data: bytes | bytearray) -> None:
    """See `receive` in web/src/page/logs/transfer.ts."""
    call.emit(base64.b64encode(data).decode())


async def fetch(call: Call, url: str) -> None:
    """Sends the file at `url`. The page itself may connect only to its own origin."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise InputError("The address must start with https:// or http://.")
    if (
        js.origin.startswith("https:")
        and parts.scheme == "http"
        and parts.hostname not in _LOOPBACK
    ):
        raise HarmonyError(f"A page on https may not fetch an http address. Use https. {_BY_HAND}")
    controller = js.AbortController.new()
    try:
        response = await _get(url, signal=controller.signal)
        if not response.ok:
            raise HarmonyError(
                f"{parts.netloc} answered {response.status}. Check the address, and that the "
                f"file is public. {_BY_HAND}"
            )
        if (response.headers.get("Content-Type") or "").startswith("text/html"):
            raise HarmonyError(
                "That address is a web page. Use the file's own: the Raw or Download link there."
            )
        reader, waiting = response.body and response.body.getReader(), bytearray()
        while reader and not (piece := await reader.read()).done:
            waiting += piece.value.to_bytes()
            if len(waiting) >= _PIECE:
                send(call, waiting)
                waiting.clear()
        send(call, waiting)
    except JsException as error:
        raise HarmonyError(await _explain_failure(url, parts.netloc)) from error
    finally:
        controller.abort()


async def _get(url: str, **options: Any) -> Any:
    options |= {"credentials": "omit", "referrerPolicy": "no-referrer"}
    return await js.fetch(url, to_js(options, dict_converter=js.Object.fromEntries))


async def _explain_failure(url: str, host: str) -> str:
    """A browser does not say why a request failed, but two that read no body tell the causes."""
    causes = {
        "cors": f"The download from {host} broke off. Try again.",
        "no-cors": f"{host} does not allow this page to read the file (CORS). Have it send the "
        f"header Access-Control-Allow-Origin: {js.origin}.",
    }
    for mode, cause in causes.items():
        try:
            await _get(url, method="HEAD", mode=mode, signal=js.AbortSignal.timeout(3000))
        except JsException:
            continue
        return f"{cause} {_BY_HAND}"
    return f"{host} cannot be reached. Check the address and the connection."
