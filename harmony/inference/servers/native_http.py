"""HTTP in a native Python."""

from __future__ import annotations

import ipaddress
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import cache
from urllib.parse import urlsplit

from harmony.inference.servers.response import HttpResponse

CONNECT_SECONDS = 15


async def explain_failure(url: str) -> str:
    """What to do about a server that could not be reached."""
    return "Start it (`harmony serve`, or a server of your own), or check the address."


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@asynccontextmanager
async def request(
    url: str, headers: Mapping[str, str], body: str | None
) -> AsyncIterator[HttpResponse]:
    """POST the body, or GET without one. Leaving the block hangs up. Failures are `OSError`s."""
    import httpx  # It takes a tenth of a second, which a model in this process need not pay.

    parts = urlsplit(url)
    is_local = is_loopback(parts.hostname or "")
    try:
        # A client belongs to one event loop, and a program may use a model in several.
        async with (
            httpx.AsyncClient(
                verify=_tls_context(has_roots=parts.scheme == "https" or not is_local),
                timeout=httpx.Timeout(None, connect=CONNECT_SECONDS),  # The caller times the rest.
                trust_env=not is_local,  # A proxy cannot reach this machine's own servers.
            ) as client,
            client.stream(
                "GET" if body is None else "POST",
                url,
                # A compressed stream would reach us in bursts.
                headers={**headers, "Accept-Encoding": "identity"},
                content=body,
            ) as response,
        ):
            yield HttpResponse(response.status_code, response.headers, response.aiter_bytes())
    except (httpx.HTTPError, httpx.InvalidURL, ImportError) as error:  # The last is for SOCKS.
        raise ConnectionError(str(error) or type(error).__name__) from error


@cache
def _tls_context(has_roots: bool) -> ssl.SSLContext:
    """Loading the system's certificates is slow, and plain HTTP on this machine needs none."""
    return ssl.create_default_context() if has_roots else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
