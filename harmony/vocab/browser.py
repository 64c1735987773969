"""Downloads with the browser's fetch, and caches in Cache Storage. Runs only in Pyodide."""

import asyncio
import contextlib
import glob
import os
import time
from typing import Any
from urllib.parse import urljoin

import js
from pyodide.code import run_js
from pyodide.ffi import JsException, can_run_sync, run_sync, to_js

from harmony.vocab import download
from harmony.vocab.download import Failed, Fetch, Outcome, ReadCache, Step
from harmony.vocab.formats import MAX_FILE_BYTES, pack
from harmony.vocab.sources import OFFICIAL_URL, SITE_PATH, Progress, Remote

_CACHE_NAME = "harmony-vocab-v1"
_BLOCKED = Failed(
    "the request failed: the network is down, or the browser blocked a cross-origin request "
    "(CORS). Serve the file from the page's own origin, or have its server send "
    "Access-Control-Allow-Origin",
    True,
)


def site_folders() -> list[str]:
    """URLs of the folders that may be our site's root: above the wheel, then above this script."""
    return _folders_above([*_wheel_urls(), _own_url()])


async def import_beside_the_wheel(script: str) -> Any:
    """A JavaScript module of the site that the wheel came from, or None if it has none."""
    for folder in _folders_above(_wheel_urls()):
        with contextlib.suppress(JsException):
            return await run_js("url => import(url)")(folder + script)
    return None


async def fetch_tokens_async(remote: Remote, on_progress: Progress | None) -> list[str]:
    return await download.run_async(_plan(remote), lambda step: _carry_out(step, on_progress))


def fetch_tokens(remote: Remote, on_progress: Progress | None) -> list[str]:
    """Suspend Python where the browser can; else block, without Cache Storage, which is async."""
    if can_run_sync():
        tokens: list[str] = run_sync(fetch_tokens_async(remote, on_progress))
        return tokens
    return download.run(
        _plan(remote),
        lambda step: _fetch_blocking(step.url, on_progress) if isinstance(step, Fetch) else None,
    )


def absolute_url(relative: str) -> str | None:
    own = _own_url()
    return urljoin(own, relative) if own.startswith("http") else None


def _folders_above(urls: list[str]) -> list[str]:
    folders: list[str] = []
    for url in urls:
        while url.startswith(("http://", "https://")):
            folder = urljoin(url, "./")
            folders.append(folder)
            url = "" if urljoin(folder, "../") == folder else urljoin(folder, "../")
    return list(dict.fromkeys(folders))


def _plan(remote: Remote) -> download.Plan:
    urls = remote.urls or (*(folder + SITE_PATH for folder in site_folders()), OFFICIAL_URL)
    return download.plan(urls, remote.origin)


def _own_url() -> str:
    return str(js.location.href).removeprefix("blob:") if hasattr(js, "location") else ""


def _wheel_urls() -> list[str]:
    """Where micropip, or Pyodide's own loader, noted that the wheel came from."""
    packages = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    urls = []
    for name in ("PYODIDE_URL", "PYODIDE_SOURCE"):
        for note in glob.glob(f"{glob.escape(packages)}/harmony_kit-*.dist-info/{name}"):
            with open(note, encoding="utf-8") as file:
                if "/" in (url := file.read().strip()):
                    urls.append(urljoin(_own_url(), url))
    return urls


async def _carry_out(step: Step, on_progress: Progress | None) -> Outcome:
    if isinstance(step, Fetch):
        await asyncio.sleep(step.after_seconds)
        return await _fetch(step.url, on_progress)
    # Cache Storage is absent on insecure origins, and refuses when it is full or private.
    if hasattr(js, "caches"):
        with contextlib.suppress(JsException):
            cache = await js.caches.open(_CACHE_NAME)
            if not isinstance(step, ReadCache):
                await cache.put(step.url, js.Response.new(to_js(pack(step.tokens))))
            elif response := await cache.match(step.url):
                return bytes((await response.arrayBuffer()).to_bytes())
    return None


async def _fetch(url: str, on_progress: Progress | None) -> Outcome:
    abort = js.AbortController.new()
    # The HTTP cache is asked to revalidate, so that it cannot hold on to a bad reply.
    options = to_js({"signal": abort.signal, "cache": "no-cache"}, dict_converter=_js_object)
    try:
        response = await asyncio.wait_for(js.fetch(url, options), download.STALL_SECONDS)
        if not response.ok:
            return download.bad_status(response.status, response.statusText)
        return await asyncio.wait_for(_read_body(response, on_progress), download.TOTAL_SECONDS)
    except asyncio.TimeoutError:
        return download.TIMED_OUT
    except JsException:
        return _BLOCKED
    finally:
        abort.abort()


async def _read_body(response: Any, on_progress: Progress | None) -> Outcome:
    length = response.headers.get("Content-Length")
    is_exact = length and length.isdecimal() and not response.headers.get("Content-Encoding")
    total = int(length) if is_exact else None
    data = bytearray()
    reader = response.body.getReader() if response.body else None
    while reader:
        try:
            chunk = await asyncio.wait_for(reader.read(), download.STALL_SECONDS)
        except JsException:
            return Failed(f"the download was cut short after {len(data):,} bytes", True)
        if chunk.done:
            break
        data += chunk.value.to_bytes()
        if len(data) > MAX_FILE_BYTES:
            return download.TOO_LARGE
        if on_progress:
            on_progress(len(data), total if total and len(data) <= total else None)
    return bytes(data)


def _fetch_blocking(url: str, on_progress: Progress | None) -> Outcome:
    if not hasattr(js, "XMLHttpRequest"):
        return Failed("this host cannot block on a download: await load_harmony_encoding()", False)
    request = js.XMLHttpRequest.new()
    in_worker = not hasattr(js, "document")
    started = time.monotonic()
    try:
        request.open("GET", url, False)
        if in_worker:
            request.responseType = "arraybuffer"
            request.timeout = download.TOTAL_SECONDS * 1000
        else:  # A page's own thread may only block on text.
            request.overrideMimeType("text/plain; charset=x-user-defined")
        request.send()
    except JsException:
        timed_out = time.monotonic() - started >= download.TOTAL_SECONDS
        return download.TIMED_OUT if timed_out else _BLOCKED
    if request.status != 200:
        return download.bad_status(request.status, request.statusText)
    if in_worker:
        data = bytes(request.response.to_bytes())
    else:
        data = bytes(request.responseText.encode("utf-16-le")[::2])
    if on_progress:
        on_progress(len(data), len(data))
    return data


def _js_object(entries: Any) -> Any:
    return js.Object.fromEntries(entries)
