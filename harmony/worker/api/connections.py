"""Keeps clients that only hold a connection from locking out those that use theirs.

There is one rule: when room runs out, it is taken from whoever has been silent longest.
"""

from __future__ import annotations

import asyncio
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import cast

from starlette.types import Scope

MAX_CONNECTIONS = 1024
# For a client that takes nothing of its reply, once the network's buffers are full.
UNREAD_SECONDS = 60
# For the model's files, the log, the playground's files and connections that are being accepted.
_OTHER_FILES = 64


class Connections:
    """The open connections, by their client's address. The one heard longest ago comes first."""

    def __init__(self, limit: int = MAX_CONNECTIONS) -> None:
        self.limit = limit
        self._open: dict[object, Connection] = {}

    def add(self, connection: Connection) -> None:
        self._open[connection.address] = connection
        if len(self._open) > self.limit:
            self._drop(next(other for other in self._open.values() if not other.is_being_served))

    def note_activity(self, connection: Connection) -> None:
        if self._open.pop(connection.address, None):
            self._open[connection.address] = connection

    def remove(self, connection: Connection) -> None:
        if self._open.get(connection.address) is connection:
            del self._open[connection.address]

    def drop_one_that_does_not_read(self) -> bool:
        """Hang up on the served client that has read nothing for longest, if there is one."""
        served = [connection for connection in self._open.values() if connection.is_being_served]
        longest = max(served, key=Connection.unread_seconds, default=None)
        if longest is None or longest.unread_seconds() < 1:
            return False
        self._drop(longest)
        return True

    @contextmanager
    def serving(self, scope: Scope) -> Iterator[None]:
        """Around the work on a request that has arrived whole. Its silence is then ours."""
        connection = self._open.get(scope.get("client"))
        if connection is None:
            yield
            return
        connection.is_being_served = True
        try:
            yield
        finally:
            connection.is_being_served = False
            self.note_activity(connection)

    def _drop(self, connection: Connection) -> None:
        self.remove(connection)
        connection.abort()


class Connection(asyncio.Protocol):
    """Watches one connection, and hands all that happens on it to the HTTP protocol."""

    def __init__(self, http: asyncio.Protocol, connections: Connections) -> None:
        self.is_being_served = False
        self._http = http
        self._connections = connections
        self._unread_since: float | None = None
        self._unread_bytes = 0
        self._timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self.address = tuple(transport.get_extra_info("peername") or ())[:2]
        self._http.connection_made(transport)
        self._connections.add(self)

    def data_received(self, data: bytes) -> None:
        self._connections.note_activity(self)
        self._http.data_received(data)

    def eof_received(self) -> bool | None:
        return self._http.eof_received()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        self._connections.remove(self)
        self._http.connection_lost(exc)

    def pause_writing(self) -> None:
        self._watch_reader()
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._stop_timer()
        self._http.resume_writing()

    def abort(self) -> None:
        self._transport.abort()

    def unread_seconds(self) -> float:
        return 0 if self._unread_since is None else time.monotonic() - self._unread_since

    def _watch_reader(self) -> None:
        """A client that is only slow takes a little each time."""
        unread_bytes = self._transport.get_write_buffer_size()
        if self._unread_since is None or unread_bytes < self._unread_bytes:
            self._unread_since = time.monotonic()
        self._unread_bytes = unread_bytes
        if self.unread_seconds() >= UNREAD_SECONDS:
            self.abort()
        else:
            self._timer = asyncio.get_running_loop().call_later(0.5, self._watch_reader)

    def _stop_timer(self) -> None:
        self._unread_since = None
        if self._timer:
            self._timer.cancel()


def allow_connections() -> int:
    """Raise this process's limit on open files as far as it may, and say how many clients fit."""
    if sys.platform == "win32":
        return MAX_CONNECTIONS
    import resource

    # Each client may need a second connection, to the model's server.
    wanted = 2 * MAX_CONNECTIONS + _OTHER_FILES
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return MAX_CONNECTIONS
    with suppress(OSError, ValueError):
        raised = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard))
        soft = raised
    return max((soft - _OTHER_FILES) // 2, 1)
