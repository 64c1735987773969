"""Runs the worker's routes on a port."""

from __future__ import annotations

import asyncio
import errno
import os
import socket
from collections.abc import Callable
from typing import Any, cast

import uvicorn
from uvicorn.protocols.http.auto import AutoHTTPProtocol

from harmony.errors import HarmonyError
from harmony.worker.api.app import Worker
from harmony.worker.api.connections import Connection, allow_connections

SHUTDOWN_SECONDS = 3
# asyncio accepts this many connections before any of them can be counted, or another closed.
_ACCEPTED_AT_ONCE = 8


def reserve(host: str, port: int) -> socket.socket:
    """Take the port before a long load. It refuses connections until it is told to listen."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    # asyncio turns off Nagle's delay only on sockets that name their protocol.
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        flag = "--port" if error.errno in (errno.EADDRINUSE, errno.EACCES) else "--host"
        raise HarmonyError(
            f"Cannot listen on {host} port {port}: {error.strerror}. Choose another with {flag}."
        ) from error
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class HttpServer(uvicorn.Server):
    def __init__(self, worker: Worker, on_start: Callable[[], None] = lambda: None) -> None:
        connections = worker.queue.connections
        connections.limit = allow_connections()

        def watched_http(**options: Any) -> Connection:
            return Connection(AutoHTTPProtocol(**options), connections)

        config = uvicorn.Config(
            worker.app(),
            http=cast(type[asyncio.Protocol], watched_http),
            backlog=_ACCEPTED_AT_ONCE,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            # Longer than clients keep an idle connection, so none sends on one that is closing.
            timeout_keep_alive=120,
            timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        )
        super().__init__(config)
        self._queue = worker.queue
        self._on_start = on_start

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        for listener in sockets or ():
            listener.listen(socket.SOMAXCONN)  # The system may keep many more waiting.
        self._on_start()  # Only by now does a signal stop it cleanly.

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._queue.closing.set()  # Open replies end now, and tell their clients why.
        await super().shutdown(sockets)
