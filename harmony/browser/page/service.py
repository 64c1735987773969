"""Answers the requests of web/src/runtime/worker.ts, each with one of this package's methods.

A method may be a coroutine, which the page can then cancel.
"""

from __future__ import annotations

import asyncio
import gc
import importlib
import io
import json
import random
import zipfile
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from pathlib import Path
from typing import Any

import harmony
from harmony import defaults
from harmony.bpe import choice
from harmony.browser.page.alarm import TimedSearch
from harmony.browser.page.failures import Failure, failure_of
from harmony.browser.page.session import METHODS, Session, StreamingCall
from harmony.chat import Conversation, DeveloperContent, Message, Role, ToolDescription
from harmony.encoding import HarmonyEncoding
from harmony.loading import load_harmony_encoding_sync, restore_encoding
from harmony.nesting import load_json
from harmony.schema import patterns

# Takes a request's id, then "event", "result" or "error", and then the payload as JSON.
SendToPage = Callable[[int, str, str], object]


class Service:
    def __init__(self, encoding: HarmonyEncoding, send_to_page: SendToPage) -> None:
        self._session = Session(encoding)
        self._send_to_page = send_to_page
        self._tasks: dict[int, asyncio.Task[Any]] = {}

    @classmethod
    def start(cls, vocabulary: bytes, send_to_page: SendToPage) -> Service:
        return cls(load_harmony_encoding_sync(source=vocabulary), send_to_page)

    @classmethod
    def resume(cls, send_to_page: SendToPage) -> Service:
        """Start from a snapshot of the memory that `warm_up` left."""
        random.seed()  # Or every visit would draw the same numbers.
        importlib.invalidate_caches()
        encoding = restore_encoding("auto", defaults.DIALECT, defaults.SCHEMAS)
        return cls(encoding, send_to_page)

    def offer_tokenizer(self, import_script: Callable[[], Awaitable[Any]]) -> None:
        """Tell the library how to load the WebAssembly tokenizer, should a text be long."""
        choice.wasm_script = import_script

    def offer_alarm(self, set_alarm: Callable[[float | None], object]) -> None:
        """Give the patterns of schemas and filters a time limit."""
        patterns.search_with_re = TimedSearch(set_alarm)

    def add_modules(self, archive: Any) -> None:
        """Install the rest of the package, from a JavaScript buffer that holds it zipped."""
        with zipfile.ZipFile(io.BytesIO(archive.to_bytes())) as modules:
            modules.extractall(Path(harmony.__file__).parents[1])
        importlib.invalidate_caches()

    def handle(self, request_id: int, name: str, params: str, files: Any = None) -> None:
        """Call the method of that name. Whatever happens, the page gets a result or an error."""
        emit = partial(self._send, request_id, "event")
        call = StreamingCall(self._session, files, emit)
        try:
            module = name.partition(".")[0]
            importlib.import_module(f"{__package__}.{module}")
            result = METHODS[name](call, **load_json(params))
            if isinstance(result, Coroutine):
                task = asyncio.ensure_future(result)
                self._tasks[request_id] = task
                task.add_done_callback(lambda _: self._finish(request_id, name))
            else:
                self._send(request_id, "result", result)
        except Exception as error:
            self._send_error(request_id, name, error)

    def cancel(self, request_id: int) -> None:
        if request_id in self._tasks:
            self._tasks[request_id].cancel()

    def _finish(self, request_id: int, name: str) -> None:
        task = self._tasks.pop(request_id)
        try:
            self._send(request_id, "result", task.result())
        except asyncio.CancelledError:
            self._send(request_id, "error", Failure(message="Cancelled."))
        except Exception as error:
            self._send_error(request_id, name, error)

    def _send_error(self, request_id: int, name: str, error: Exception) -> None:
        failure = failure_of(error, is_for_programmer=name.startswith("embed."))
        self._send(request_id, "error", failure)

    def _send(self, request_id: int, kind: str, payload: object) -> None:
        text = json.dumps(payload, separators=(",", ":"), allow_nan=False)
        self._send_to_page(request_id, kind, text)


def warm_up(vocabulary: bytes) -> None:
    """Do the imports and build the tables that a visit's first requests would wait for."""
    from harmony.lint import lint

    for name in ("prompt", "outline"):
        importlib.import_module(f"{__package__}.{name}")
    encoding = Session(load_harmony_encoding_sync(source=vocabulary)).encoding
    tool = ToolDescription.new("f", "Déjà vu.", {"type": "object", "properties": {"a": {}}})
    content = DeveloperContent().with_function_tools([tool])
    message = Message.from_role_and_content(Role.DEVELOPER, content)
    conversation = Conversation.from_messages([message])
    encoding.render_prompt(conversation)
    lint(encoding, conversation)
    gc.collect()
    gc.freeze()  # Later collections then pass over all of this.
