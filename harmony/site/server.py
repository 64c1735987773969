"""A static file server for the built site."""

from __future__ import annotations

import errno
import socket
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from harmony.site.tools import SiteError

# Browsers insist on these types, and some systems' own tables have them wrong.
MEDIA_TYPES = {
    ".css": "text/css",
    ".gz": "application/gzip",
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript",
    ".mjs": "text/javascript",
    ".svg": "image/svg+xml",
    ".txt": "text/plain; charset=utf-8",
    ".wasm": "application/wasm",
    ".woff2": "font/woff2",
}


def headers_for(path: str) -> dict[str, str]:
    """The headers of the file at a URL's path. Those named for their contents never change."""
    lasting = path.startswith(("/assets/", "/runtime/"))
    headers = {
        "Cache-Control": "max-age=31536000, immutable" if lasting else "no-cache",
        "X-Content-Type-Options": "nosniff",
    }
    if urlsplit(path).path in ("/", "/index.html"):
        # A notebook that opens the playground then has no way into the window that it opened.
        headers["Cross-Origin-Opener-Policy"] = "same-origin"
    return headers


class SiteHandler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    extensions_map = MEDIA_TYPES

    def handle(self) -> None:
        with suppress(ConnectionError):  # A closed tab is no fault.
            super().handle()

    def send_response(self, code: int, message: str | None = None) -> None:
        super().send_response(code, message)
        if code in (HTTPStatus.OK, HTTPStatus.NOT_MODIFIED):
            for name, value in headers_for(self.path).items():
                self.send_header(name, value)

    def list_directory(self, path: Any) -> None:
        self.send_error(HTTPStatus.NOT_FOUND)

    def log_message(self, format: str, *args: Any) -> None:
        pass


class SiteServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, site: Path, host: str, port: int) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), partial(SiteHandler, directory=str(site)))
        except OSError as error:
            flag = "--port" if error.errno in (errno.EADDRINUSE, errno.EACCES) else "--host"
            raise SiteError(
                f"Cannot listen on {host} port {port}: {error.strerror}. Try another {flag}."
            ) from error
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.server_port}/"
