"""HTTP in a native Python."""

from __future__ import annotations

import base64
import http.client
import ipaddress
import socket
import threading
from collections.abc import AsyncGenerator, Generator, Mapping
from contextlib import aclosing, closing, suppress
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from harmony.inference.threads import iterate_in_thread

CONNECT_SECONDS = 15


async def explain_failure(url: str) -> str:
    return "Start it (`harmony serve`, or a server of your own), or check the address."


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


async def request(
    url: str, headers: Mapping[str, str], body: str | None
) -> AsyncGenerator[tuple[int, bytes], None]:
    """Yield the status with each piece of the body, at least once. Failures are `OSError`s."""
    sockets: list[socket.socket] = []

    def exchange(cancelled: threading.Event) -> Generator[tuple[int, bytes], None, None]:
        connection, target, proxy_headers = _route(urlsplit(url))
        with closing(connection):
            connection.connect()
            connection.sock.settimeout(None)  # The caller decides how long to wait.
            sockets.append(connection.sock)
            if cancelled.is_set():
                return
            payload = None if body is None else body.encode()
            # A refusal can come before the whole body is sent; it is still there to be read.
            with suppress(BrokenPipeError, ConnectionResetError):
                method = "GET" if body is None else "POST"
                connection.request(method, target, payload, {**headers, **proxy_headers})
            with connection.getresponse() as response:
                yield response.status, b""
                while piece := response.read1():
                    yield response.status, piece
                if response.length:  # `read1` takes an early end for the end.
                    raise http.client.IncompleteRead(b"", response.length)

    try:
        async with aclosing(iterate_in_thread(exchange)) as pieces:
            async for piece in pieces:
                yield piece
    except http.client.HTTPException as error:
        raise ConnectionError(repr(error)) from error
    finally:
        for opened in sockets:
            with suppress(OSError):  # This wakes the thread and tells the worker to stop.
                opened.shutdown(socket.SHUT_RDWR)


def _route(url: SplitResult) -> tuple[http.client.HTTPConnection, str, dict[str, str]]:
    """A connection, through the environment's proxy if there is one, and what to ask it for."""
    kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
    host, target = url.hostname or "", url._replace(scheme="", netloc="").geturl()
    proxies = {} if is_loopback(host) or proxy_bypass(host) else getproxies()
    if not (address := proxies.get(url.scheme) or proxies.get("all")):
        return kind(url.netloc, timeout=CONNECT_SECONDS), target, {}
    proxy, headers = urlsplit(address if "://" in address else f"//{address}"), {}
    if proxy.username:
        login = unquote(f"{proxy.username}:{proxy.password or ''}").encode()
        headers["Proxy-Authorization"] = f"Basic {base64.b64encode(login).decode()}"
    connection = kind(proxy.hostname or "", proxy.port or 80, timeout=CONNECT_SECONDS)
    if url.scheme == "http":
        return connection, url.geturl(), headers
    connection.set_tunnel(url.netloc, headers=headers)
    return connection, target, {}
