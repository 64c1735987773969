"""Decides who may use the worker: the Host and Origin checks, CORS, and the API key."""

from __future__ import annotations

import hmac
from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from harmony.errors import InputError
from harmony.inference.servers.native_http import is_loopback
from harmony.inference.servers.server import bearer
from harmony.worker.api.errors import ApiError

KEY_VARIABLE = "HARMONY_API_KEY"
SERVER_NAME = "harmony-worker"
KEYED_PATHS = ("/v1/", "/audio/")


@dataclass
class Access:
    host: str = "127.0.0.1"
    api_key: str | None = None
    origins: Collection[str] = ()
    # Names beside loopback's that the Host header may hold, as behind a proxy.
    hosts: Collection[str] = ()

    def __post_init__(self) -> None:
        self.authorization = bearer(self.api_key).get("Authorization")
        if not is_loopback(self.host) and not self.authorization:
            raise InputError(
                f'Other machines can reach the address "{self.host}", so it needs a key: '
                f"set {KEY_VARIABLE}, or give --api-key."
            )
        self.origins = {_origin(text) for text in self.origins}
        self.hosts = {_host_name(text) for text in self.hosts}

    def check_page(self, headers: Headers) -> None:
        host, origin = headers.get("host", ""), headers.get("origin")
        name = _host_name(host)
        # A page can point its own name at loopback. On other addresses the key keeps it out.
        if is_loopback(self.host) and not (name and (is_loopback(name) or name in self.hosts)):
            raise ApiError(
                403,
                "host_not_allowed",
                f'The worker does not answer to "{host:.100}". Use 127.0.0.1, or --allow-host.',
            )
        own = (f"http://{host}", f"https://{host}")
        if origin is not None and origin not in own and {origin, "*"}.isdisjoint(self.origins):
            raise ApiError(
                403,
                "origin_not_allowed",
                f"Pages of {origin:.100} may not use the worker. Allow them with --allow-origin.",
            )

    def check_key(self, headers: Headers) -> None:
        scheme, _, key = headers.get("authorization", "").partition(" ")
        # Anthropic's clients send their key in a header of its own, and may send both.
        keys = [key.strip() * (scheme.lower() == "bearer"), headers.get("x-api-key", "").strip()]
        if (wanted := self.authorization) and not any(
            hmac.compare_digest(f"Bearer {given}".encode(), wanted.encode()) for given in keys
        ):
            problem = "The API key is wrong" if any(keys) else "This worker needs its API key"
            raise ApiError(401, "invalid_api_key", f"{problem}: use the one it was started with.")


class Guard:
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
            if scope["method"] == "OPTIONS" and "access-control-request-method" in headers:
                app = _preflight(headers)
            elif scope["path"].startswith(KEYED_PATHS):
                self._access.check_key(headers)
        except ApiError as error:
            app = error.response(scope["path"])

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(added)
            await send(message)

        await app(scope, receive, send_with_headers)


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
    scheme, _, rest = text.strip().lower().partition("://")
    if text != "*" and not (scheme and _host_name(rest.partition("/")[0])):
        raise InputError(f'"{text}" is not an origin such as http://localhost:5173.')
    default_port = {"http": ":80", "https": ":443"}.get(scheme, "")
    return f"{scheme}://{rest.partition('/')[0].removesuffix(default_port)}" if rest else text


def _host_name(host: str) -> str:
    try:
        parts = urlsplit(f"//{host}")
    except ValueError:
        return ""
    return (parts.hostname or "") if parts.netloc == host and "@" not in host else ""
