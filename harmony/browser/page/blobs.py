"""JavaScript's Blobs as files, and bytes from Python or from a URL to the page."""

from __future__ import annotations

import base64
import io
from bisect import bisect_right
from typing import Any, BinaryIO
from urllib.parse import urlsplit

from harmony.browser.page.session import StreamingCall, method
from harmony.errors import HarmonyError, InputError
from harmony.files.index import BLOCK, Positioned
from harmony.host import IN_BROWSER

if IN_BROWSER:
    import js
    from pyodide.ffi import JsException, to_js

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_BYTES_AN_EVENT = 1024 * 1024
_PROBE_MILLISECONDS = 3000
_BY_HAND = "Or download the file, and drop it here."


class BlobFile(Positioned):
    """Reads Blobs in slices. What is written joins their end, outside Python's memory."""

    def __init__(self, blob: Any = None) -> None:
        self._reader = js.FileReaderSync.new()
        self._blobs: list[Any] = []
        # Where in the file each Blob starts.
        self._starts: list[int] = []
        if blob is not None:
            self._append(blob)

    def readinto(self, buffer: Any) -> int:
        if self.position >= self.size:
            return 0
        index = bisect_right(self._starts, self.position) - 1
        start = self.position - self._starts[index]
        try:
            piece = self._blobs[index].slice(start, start + len(buffer))
            data = self._reader.readAsArrayBuffer(piece)
        except JsException as error:
            raise HarmonyError(
                "The browser can no longer read the file. If it has changed, open it again."
            ) from error
        length: int = data.byteLength
        data.assign_to(memoryview(buffer)[:length])
        self.position += length
        return length

    def follow(self, blob: Any) -> None:
        """Take in the end of a longer Blob that starts as this file does."""
        self._append(blob.slice(self.size))

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        if self.position != self.size:
            raise io.UnsupportedOperation("A Blob can only be added to.")
        self._append(js.Blob.new(to_js([bytes(data)])))
        self.position = self.size
        return len(data)

    def _append(self, blob: Any) -> None:
        self._blobs.append(blob)
        self._starts.append(self.size)
        self.size += blob.size


def open_blob(blob: Any) -> BinaryIO:
    return io.BufferedReader(BlobFile(blob))


def new_spool() -> BinaryIO:
    """An empty temporary file, which the browser may keep on disk."""
    return io.BufferedRandom(BlobFile(), BLOCK)


class FileSender:
    """Sends bytes to the page as events in base64. See web/src/page/logs/transfer.ts."""

    def __init__(self, call: StreamingCall[str]) -> None:
        self._call = call
        self._waiting = bytearray()

    def write(self, data: bytes) -> bool:
        """Returns whether there was now enough for an event."""
        self._waiting += data
        is_full = len(self._waiting) >= _BYTES_AN_EVENT
        if is_full:
            self.flush()
        return is_full

    def flush(self) -> None:
        self._call.emit(base64.b64encode(self._waiting).decode())
        self._waiting.clear()


@method
async def fetch(call: StreamingCall[str], url: str) -> None:
    """Send the page the file at `url`. The page itself may connect only to its own origin."""
    _check_address(url)
    host = urlsplit(url).netloc
    controller = js.AbortController.new()
    try:
        response = await _request(url, signal=controller.signal)
        _check_response(response, host)
        sender = FileSender(call)
        if response.body:
            reader = response.body.getReader()
            while not (piece := await reader.read()).done:
                sender.write(piece.value.to_bytes())
        sender.flush()
    except JsException as error:
        raise HarmonyError(await _explain_failure(url, host)) from error
    finally:
        controller.abort()  # If the page has cancelled, the download would otherwise go on.


def _check_address(url: str) -> None:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise InputError("The address must start with https:// or http://.")
    is_insecure = parts.scheme == "http" and parts.hostname not in _LOOPBACK
    if is_insecure and js.origin.startswith("https:"):
        raise HarmonyError(f"A page on https may not fetch an http address. Use https. {_BY_HAND}")


def _check_response(response: Any, host: str) -> None:
    if not response.ok:
        raise HarmonyError(
            f"{host} answered {response.status}. Check the address, and that the "
            f"file is public. {_BY_HAND}"
        )
    media_type = response.headers.get("Content-Type") or ""
    if media_type.startswith("text/html"):
        raise HarmonyError(
            "That address is a web page. Use the file's own: the Raw or Download link there."
        )


async def _request(url: str, **options: Any) -> Any:
    """A `fetch` that tells the host nothing of the user or the page."""
    options |= {"credentials": "omit", "referrerPolicy": "no-referrer"}
    return await js.fetch(url, to_js(options, dict_converter=js.Object.fromEntries))


async def _explain_failure(url: str, host: str) -> str:
    """Why a download failed. A browser does not say, so two requests for no body find out."""
    if await _gets_an_answer(url, "cors"):
        return f"The download from {host} broke off. Try again. {_BY_HAND}"
    if await _gets_an_answer(url, "no-cors"):
        return (
            f"{host} does not allow this page to read the file (CORS). Have it send the "
            f"header Access-Control-Allow-Origin: {js.origin}. {_BY_HAND}"
        )
    return f"{host} cannot be reached. Check the address and the connection."


async def _gets_an_answer(url: str, mode: str) -> bool:
    signal = js.AbortSignal.timeout(_PROBE_MILLISECONDS)
    try:
        await _request(url, method="HEAD", mode=mode, signal=signal)
    except JsException:
        return False
    return True
