"""Answers the requests of web/src/runtime/worker.ts.

A method "module.function" is that function of this package. It takes the `Call` and the
request's parameters, and may be a coroutine, which the page can then cancel.
"""

from __future__ import annotations

import asyncio
import gc
import importlib
import io
import json
import random
import traceback
import zipfile
from collections.abc import Awaitable, Callable, Coroutine
from pathlib import Path
from typing import Any

import harmony
from harmony import defaults
from harmony.bpe import choice
from harmony.browser.page.session import Call, Session
from harmony.browser.page.wording import in_page_words
from harmony.chat import Conversation, DeveloperContent, Message, Role, ToolDescription
from harmony.encoding import HarmonyEncoding
from harmony.errors import HarmonyError
from harmony.loading import load_harmony_encoding_sync, restore_encoding
from harmony.nesting import load_json

Reply = Callable[[int, str, str], object]


class Service:
    def __init__(self, encoding: HarmonyEncoding, reply: Reply) -> None:
        self._session = Session(encoding)
        self._reply = reply
        self._tasks: dict[int, asyncio.Task[Any]] = {}

    @classmethod
    def start(cls, vocabulary: bytes, reply: Reply) -> Service:
        return cls(load_harmony_encoding_sync(source=vocabulary), reply)

    @classmethod
    def resume(cls, reply: Reply) -> Service:
        """Starts from a snapshot of the memory that `rehearse` left."""
        random.seed()  # Or every visit would draw the same numbers.
        importlib.invalidate_caches()
        return cls(restore_encoding("auto", defaults.DIALECT, defaults.SCHEMAS), reply)

    def offer_tokenizer(self, import_script: Callable[[], Awaitable[Any]]) -> None:
        choice.wasm_script = import_script

    def add_modules(self, archive: Any) -> None:
        """Installs the rest of the package, from a JavaScript buffer that holds it zipped."""
        with zipfile.ZipFile(io.BytesIO(archive.to_bytes())) as modules:
            modules.extractall(Path(harmony.__file__).parents[1])
        importlib.invalidate_caches()

    def handle(self, request: int, method: str, params: str, files: Any = None) -> None:
        call = Call(self._session, lambda event: self._send(request, "event", event), files)
        try:
            module, _, name = method.partition(".")
            function = getattr(importlib.import_module(f"{__package__}.{module}"), name)
            result = function(call, **load_json(params))
            if isinstance(result, Coroutine):
                task = self._tasks[request] = asyncio.ensure_future(result)
                task.add_done_callback(lambda _: self._finish(request))
            else:
                self._send(request, "result", result)
        except Exception as error:
            self._send(request, "error", _failure(error, method.startswith("embed.")))

    def cancel(self, request: int) -> None:
        if task := self._tasks.get(request):
            task.cancel()

    def _finish(self, request: int) -> None:
        try:
            self._send(request, "result", self._tasks.pop(request).result())
        except asyncio.CancelledError:
            self._send(request, "error", {"message": "Cancelled."})
        except Exception as error:
            self._send(request, "error", _failure(error))

    def _send(self, request: int, kind: str, payload: object) -> None:
        self._reply(request, kind, json.dumps(payload, separators=(",", ":"), allow_nan=False))


def rehearse(vocabulary: bytes) -> None:
    """Does the imports and builds the tables that a visit's first requests would wait for."""
    from harmony.lint import lint

    for name in ("prompt", "outline"):
        importlib.import_module(f"{__package__}.{name}")
    encoding = load_harmony_encoding_sync(source=vocabulary)
    tool = ToolDescription.new("f", "Déjà vu.", {"type": "object", "properties": {"a": {}}})
    tools = Message.from_role_and_content(
        Role.DEVELOPER, DeveloperContent().with_function_tools([tool])
    )
    conversation = Conversation.from_messages([tools])
    encoding.render_prompt(conversation)
    lint(encoding, conversation)
    gc.collect()
    gc.freeze()  # Later collections then pass over all of this.


def _failure(error: Exception, is_library: bool = False) -> dict[str, Any]:
    """Callers of harmony.js are programmers, and get the library's own words."""
    if isinstance(error, MemoryError):
        return {"message": "The browser ran out of memory. Work on a smaller part."}
    if not isinstance(error, HarmonyError | ValueError):
        traceback.print_exception(error)
        cause = f"{type(error).__name__}: {error}"
        return {"message": f"The playground has a fault of its own here. Please report: {cause}"}
    return {
        "message": str(error) if is_library else in_page_words(error),
        "line": getattr(error, "line", None),
        "column": getattr(error, "column", None),
        "message_index": getattr(error, "message_index", None),
    }
