"""Serves the playground's files beside the API. A running worker never builds them."""

from __future__ import annotations

import asyncio
import html
from pathlib import PurePosixPath

from starlette.responses import HTMLResponse, Response
from starlette.staticfiles import StaticFiles
from starlette.types import Receive, Scope, Send

from harmony.site import SiteError, find_site
from harmony.site.server import MEDIA_TYPES, headers_for

_NOT_BUILT = (
    "The API is ready, but the playground has not been built. Run <code>harmony playground</code> "
    "once, which needs Node.js, or install the wheel of the <code>playground</code> extra. Then "
    "reload this page."
)


class Playground:
    def __init__(self) -> None:
        self._files: StaticFiles | None = None
        # Looking reads every source file, so visitors take turns at it.
        self._looking = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = await self._respond(scope)
        await response(scope, receive, send)

    async def _respond(self, scope: Scope) -> Response:
        try:
            files = await self._find_files()
        except SiteError as error:
            return _unavailable(html.escape(str(error)))
        if files is None:
            return _unavailable(_NOT_BUILT)

        response = await files.get_response(files.get_path(scope), scope)
        path = scope["path"]
        if response.status_code in (200, 304):
            response.headers.update(headers_for(path))
            suffix = ".html" if path.endswith("/") else PurePosixPath(path).suffix
            if suffix in MEDIA_TYPES:
                response.headers["Content-Type"] = MEDIA_TYPES[suffix]
        return response

    async def _find_files(self) -> StaticFiles | None:
        """Until there is a site, each visit looks again, so that the worker needs no restart."""
        async with self._looking:
            if self._files is None and (site := await asyncio.to_thread(find_site)):
                self._files = StaticFiles(directory=site, html=True)
        return self._files


def _unavailable(reason: str) -> Response:
    page = f'<!doctype html><html lang="en"><meta charset="utf-8"><title>harmony</title><p>{reason}'
    return HTMLResponse(page, 503, {"Cache-Control": "no-store"})
