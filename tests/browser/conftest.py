import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from harmony.browser.page.service import Service
from tests.browser.samples import OPTIONS


class Refused(Exception):
    pass


class Blob:
    """As much of JavaScript's Blob, and of its ArrayBuffer, as Pyodide lets Python use."""

    def __init__(self, data):
        self.size, self.to_bytes = len(data), lambda: data

    def slice(self, start, end):
        return Blob(self.to_bytes()[start:end])

    async def arrayBuffer(self):
        return self


@pytest.fixture
def ask(encoding):
    """Calls the page's service as the worker does. A failure is raised with its fields."""
    replies = []
    service = Service(
        encoding, lambda _, kind, payload: replies.append((kind, json.loads(payload)))
    )

    thread = ThreadPoolExecutor(1)

    async def handle(method, params, files):
        service.handle(1, method, json.dumps(params), files)
        while not replies or replies[-1][0] == "event":
            await asyncio.sleep(0)

    def call(method, files=None, **params):
        # Playwright, if it has been started, holds this thread's event loop.
        thread.submit(asyncio.run, handle(method, params, files)).result()
        kind, payload = replies.pop()
        replies.clear()
        if kind == "error":
            raise Refused(payload)
        return payload

    def open_file(data, name="file", method="files.open", **params):
        data = data.encode() if isinstance(data, str) else data
        params = {"options": OPTIONS, **params}
        return call(method, {name: Blob(data)}, **params)

    call.Refused, call.open = Refused, open_file
    return call
