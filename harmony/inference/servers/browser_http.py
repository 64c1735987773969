"""HTTP in Pyodide."""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

import js
from pyodide.ffi import JsException, to_js

from harmony.inference.servers.response import HttpResponse

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
# By each server's usual port. llama-server allows every page.
_CORS_REMEDIES = {
    8000: "Start the worker with `harmony serve --allow-origin {origin}`, "
    "or vLLM with `--allowed-origins '[\"{origin}\"]'`.",
    11434: "Quit Ollama, and start it with `OLLAMA_ORIGINS={origin} ollama serve`.",
    1234: "In LM Studio, turn on Enable CORS in the server's settings, "
    "or run `lms server start --cors`.",
}


async def explain_failure(url: str) -> str:
    """A browser does not say why a request failed, but one that reads no reply shows if it ran."""
    parts = urlsplit(url)
    origin = str(js.origin)
    if origin.startswith("https:") and parts.scheme == "http" and parts.hostname not in _LOOPBACK:
        return (
            "A page on https may not call an http address on another machine. Give the server "
            "an https address, or open the playground from `harmony playground` on this machine."
        )
    remedies = (
        [_CORS_REMEDIES[parts.port]] if parts.port in _CORS_REMEDIES else _CORS_REMEDIES.values()
    )
    remedy = " ".join(remedies).format(origin=origin)
    options = {"mode": "no-cors", "signal": js.AbortSignal.timeout(3000)}
    try:
        await js.fetch(f"{url}/v1/models", to_js(options, dict_converter=js.Object.fromEntries))
    except JsException:
        return (
            "Either it is not running, or the browser may not reach the local network. "
            f"Once it runs, it must allow this page. {remedy}"
        )
    return f"It is running, but it does not allow this page (CORS). {remedy}"


@asynccontextmanager
async def request(
    url: str, headers: Mapping[str, str], body: str | None
) -> AsyncIterator[HttpResponse]:
    """POST the body, or GET without one. Leaving the block hangs up. Failures are `OSError`s."""
    controller = js.AbortController.new()
    # A redirect could take the key to another address.
    options = {"headers": dict(headers), "signal": controller.signal, "redirect": "error"}
    if body is not None:
        options |= {"method": "POST", "body": body}
    try:
        response = await js.fetch(url, to_js(options, dict_converter=js.Object.fromEntries))
        reply_headers = {entry[0]: entry[1] for entry in response.headers.entries()}
        yield HttpResponse(response.status, reply_headers, _pieces_of(response))
    except JsException as error:
        # Browsers give every failure of a request one name, and on purpose no cause.
        raise ConnectionError("the request failed") from error
    finally:
        controller.abort()


async def _pieces_of(response: Any) -> AsyncIterator[bytes]:
    if not response.body:
        return
    reader = response.body.getReader()
    while True:
        piece = await reader.read()
        if piece.done:
            return
        yield piece.value.to_bytes()
