"""Where a request's clip may come from: inline, or from a place that the operator has allowed."""

from __future__ import annotations

import asyncio
import base64
import binascii
import os
from collections.abc import Collection
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

import httpx

from harmony.errors import InputError
from harmony.inference.servers.native_http import is_loopback
from harmony.worker.api.errors import ApiError
from harmony.worker.speech.clips import MAX_CLIP_BYTES, read_clip_file

FETCH_SECONDS = 30


class ClipSources:
    """A host is a name, or a name and a port; alone, it allows only the scheme's own port."""

    def __init__(self, hosts: Collection[str] = (), folders: Collection[str] = ()) -> None:
        self._hosts = {host.lower() for host in hosts}
        self._folders = [Path(folder).expanduser().resolve(strict=True) for folder in folders]

    async def read(self, url: str) -> bytes:
        scheme = url[:8].partition(":")[0].lower()
        try:
            if scheme == "data":
                return _decode_base64(unquote(url.partition(",")[2]))
            if scheme in ("http", "https"):
                return await asyncio.wait_for(self._fetch(httpx.URL(url)), FETCH_SECONDS)
            if scheme == "file":
                return await asyncio.to_thread(self._open, url)
        except InputError:
            raise
        except (httpx.HTTPError, httpx.InvalidURL, asyncio.TimeoutError, ValueError) as error:
            raise InputError(f"The clip could not be fetched: {error!r:.200}.") from error
        raise InputError("Give the clip as a URL that begins with data:audio/wav;base64,")

    async def _fetch(self, url: httpx.URL) -> bytes:
        if url.netloc.decode() not in self._hosts or url.userinfo:
            raise _not_allowed("--allow-clip-host")
        data = bytearray()
        # No redirect is followed, since it could lead anywhere, and nothing is unpacked.
        async with (
            httpx.AsyncClient(timeout=None, trust_env=not is_loopback(url.host)) as client,
            client.stream("GET", url, headers={"Accept-Encoding": "identity"}) as response,
        ):
            if response.status_code != 200:
                raise InputError(f"The clip's server answered HTTP {response.status_code}.")
            async for piece in response.aiter_raw():
                data += piece
                if len(data) > MAX_CLIP_BYTES:
                    break
        return bytes(data)

    def _open(self, url: str) -> bytes:
        parts = urlsplit(url)
        if not self._folders or parts.netloc not in ("", "localhost"):
            raise _not_allowed("--allow-clip-folder")
        path = Path(os.path.realpath(url2pathname(parts.path)))
        if not any(path.is_relative_to(folder) for folder in self._folders):
            raise _not_allowed("--allow-clip-folder")
        if not os.path.isfile(path):
            raise InputError(f"The clip {path.name:.100} is not a file.")
        return read_clip_file(path)


def _decode_base64(text: str) -> bytes:
    try:
        return base64.b64decode("".join(text.split()).rstrip("=") + "==", altchars="-_")
    except (binascii.Error, ValueError) as error:
        raise InputError("The clip is not valid base64.") from error


def _not_allowed(flag: str) -> ApiError:
    message = f"The worker may not read a clip from there. Send it as a data: URL, or use {flag}."
    return ApiError(400, "clip_not_allowed", message)
