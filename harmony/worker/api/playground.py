"""Serves the playground's files beside the API."""

from __future__ import annotations

import asyncio
import logging
import threading
from concurrent.futures import Future
from pathlib import PurePosixPath

from starlette.datastructures import Headers
from starlette.responses import HTMLResponse, Response
from starlette.staticfiles import StaticFiles
from starlette.types import Receive, Scope, Send

from harmony.errors import HarmonyError
from harmony.site import ensure_site
from harmony.site.server import MEDIA_TYPES, headers_for
from harmony.worker.api.errors import ApiError

log = logging.getLogger(__name__)

BUILD_WAIT_SECONDS = 5
_BUILDING = (
    '<!doctype html><html lang="en"><meta charset="utf-8"><meta http-equiv="refresh" content="1">'
    "<title>harmony</title><p>Building the playground. This happens once, and takes a minute."
)


class Playground:
    """The site is built at the first visit, so a worker that only serves the API never pays."""

    def __init__(self) -> None:
        self._files: Future[StaticFiles] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (await self._respond(scope))(scope, receive, send)

    async def _respond(self, scope: Scope) -> Response:
        if self._files is None:
            self._files = Future()
            threading.Thread(target=_build, args=[self._files], daemon=True).start()
        building = self._files
        is_person = Headers(scope=scope).get("sec-fetch-mode") == "navigate"
        deadline = asyncio.get_running_loop().time() + BUILD_WAIT_SECONDS
        while not building.done():
            if is_person and asyncio.get_running_loop().time() > deadline:
                return HTMLResponse(_BUILDING, 503, {"Cache-Control": "no-store"})
            await asyncio.sleep(0.02)
        try:
            files = building.result()
        except (HarmonyError, OSError) as error:
            self._files = None  # The next visit tries again.
            log.warning("The playground is not available: %s", error)
            return ApiError(503, "playground_unavailable", str(error)).response()
        response = await files.get_response(files.get_path(scope), scope)
        path = scope["path"]
        if response.status_code in (200, 304):
            response.headers.update(headers_for(path))
            suffix = ".html" if path.endswith("/") else PurePosixPath(path).suffix
            if suffix in MEDIA_TYPES:
                response.headers["Content-Type"] = MEDIA_TYPES[suffix]
        return response


def _build(files: Future[StaticFiles]) -> None:
    try:
        files.set_result(StaticFiles(directory=ensure_site(), html=True))
    except Exception as error:
        files.set_exception(error)
