"""Decides who may use the worker: the Host and Origin checks, CORS, and the API key."""

from __future__ import annotations

import hmac
import secrets
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from harmony.errors import InputError
from harmony.inference.servers.native_http import is_loopback
from harmony.inference.servers.server import bearer
from harmony.worker.api.errors import ApiError
from harmony.worker.api.records import refuse

KEY_VARIABLE = "HARMONY_API_KEY"
SERVER_NAME = "harmony-worker"


@dataclass
class Access:
    """Who may use the worker. Any setting that lets strangers reach it needs a key."""

    host: str = "127.0.0.1"
    api_key: str | None = None
    origins: Collection[str] = ()
    # Names beside loopback's that the Host header may hold, as behind a proxy.
    hosts: Collection[str] = ()

    def __post_init__(self) -> None:
        self.authorization = bearer(self.api_key).get("Authorization")
        self.origins = {_origin(text) for text in self.origins}
        self.hosts = {_host_name(text) for text in self.hosts}
        # The log holds every client's text. A worker with no key guards it with this.
        self.traffic_token = None if self.authorization else secrets.token_urlsafe(24)
        exposure = self._exposure()
        if exposure and not self.authorization:
            raise InputError(f"{exposure}, so the worker needs a key: set {KEY_VARIABLE}.")

    def check_page(self, headers: Headers) -> None:
        """Refuse a request that a web page may have made without its user's leave."""
        host = headers.get("host", "")
        name = _host_name(host)
        is_known_name = bool(name) and (is_loopback(name) or name in self.hosts)
        # A page can point its own name at loopback. On other addresses the key keeps it out.
        if is_loopback(self.host) and not is_known_name:
            raise ApiError(
                403,
                "host_not_allowed",
                f'The worker does not answer to "{host:.100}". Use 127.0.0.1, or --allow-host.',
            )
        origin = headers.get("origin")
        allowed = {f"http://{host}", f"https://{host}", *self.origins}
        if origin is not None and origin not in allowed and "*" not in allowed:
            raise ApiError(
                403,
                "origin_not_allowed",
                f"Pages of {origin:.100} may not use the worker. Allow them with --allow-origin.",
            )

    def check_key(self, headers: Headers) -> None:
        if self.authorization is None or _holds(headers, self.authorization):
            return
        problem = "The API key is wrong" if _keys_in(headers) else "This worker needs its API key"
        raise ApiError(401, "invalid_api_key", f"{problem}: use the one it was started with.")

    def check_traffic_secret(self, headers: Headers) -> None:
        if self.traffic_token is None:
            self.check_key(headers)
        elif not _holds(headers, f"Bearer {self.traffic_token}"):
            message = "To see the traffic, open the link that the worker printed at its start."
            raise ApiError(401, "invalid_traffic_token", message)

    def _exposure(self) -> str | None:
        """How strangers could reach the worker, if they could."""
        if not is_loopback(self.host):
            return f'Other machines can reach the address "{self.host}"'
        if not all(map(is_loopback, self.hosts)):
            return "With --allow-host, anyone who can reach that name could use the model"
        if "*" in self.origins:
            return "With --allow-origin '*', any web site could use the model"
        return None


class Require:
    """Stands before each route that is not public. `check` raises if the secret is missing."""

    def __init__(self, app: ASGIApp, check: Callable[[Headers], None]) -> None:
        self._app = app
        self._check = check

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._check(Headers(scope=scope))
        await self._app(scope, receive, send)


class Guard:
    """Stands before the whole worker: it checks Host and Origin, and answers for CORS."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        # A page can read Server-Timing of its own load, and so knows that a worker serves it.
        added = {"Server": SERVER_NAME, "Server-Timing": SERVER_NAME, "Vary": "Origin"}
        added["X-Content-Type-Options"] = "nosniff"
        app = self._app
        try:
            self._access.check_page(headers)
            if "origin" in headers:
                added["Access-Control-Allow-Origin"] = headers["origin"]
                added["Access-Control-Expose-Headers"] = "Retry-After, X-Request-Id"
            if scope["method"] == "OPTIONS" and "access-control-request-method" in headers:
                app = _preflight(headers)
        except ApiError as error:
            app = partial(refuse, error)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(added)
            await send(message)

        await app(scope, receive, send_with_headers)


def _keys_in(headers: Headers) -> list[str]:
    """Anthropic's clients send their key in a header of its own, and may send both."""
    keys = [headers.get("x-api-key", "").strip()]
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        keys.append(credentials.strip())
    return [key for key in keys if key]


def _holds(headers: Headers, authorization: str) -> bool:
    wanted = authorization.encode()
    return any(hmac.compare_digest(f"Bearer {key}".encode(), wanted) for key in _keys_in(headers))


def _preflight(headers: Headers) -> Response:
    allowed = {
        "Access-Control-Allow-Methods": "GET, POST, DELETE",
        "Access-Control-Allow-Headers": headers.get("access-control-request-headers", ""),
        "Access-Control-Allow-Private-Network": "true",
        "Access-Control-Max-Age": "600",
    }
    return Response(status_code=204, headers=allowed)


def _origin(text: str) -> str:
    """An origin as a browser sends it, from a page's address as a person gives it."""
    if text == "*":
        return text
    scheme, _, rest = text.strip().lower().partition("://")
    host = rest.partition("/")[0]
    if not scheme or not _host_name(host):
        raise InputError(f'"{text}" is not an origin such as http://localhost:5173.')
    default_port = {"http": ":80", "https": ":443"}.get(scheme, "")
    return f"{scheme}://{host.removesuffix(default_port)}"


def _host_name(host: str) -> str:
    """The name in a `host[:port]`. Empty if the text is anything more."""
    try:
        parts = urlsplit(f"//{host}")
    except ValueError:
        return ""
    return (parts.hostname or "") if parts.netloc == host and "@" not in host else ""
