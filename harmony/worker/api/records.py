"""What the worker knows of one request. The console, `/metrics` and the log are written from it."""

from __future__ import annotations

import logging
import secrets
import time
from collections.abc import Callable
from datetime import datetime, timezone

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from harmony.events import Usage
from harmony.nesting import Json
from harmony.result import TurnResult
from harmony.worker.api.errors import ApiError

console = logging.getLogger("harmony.requests")

# nginx's status for a request whose client left before the reply had ended.
CLIENT_LEFT = 499
_SCOPE_KEY = "harmony.record"
_MAX_NAME_LENGTH = 100


class RequestRecord:
    """Each layer that handles a request adds what it learns."""

    def __init__(self, scope: Scope) -> None:
        self.id = f"req_{secrets.token_hex(12)}"
        self.time = datetime.now(timezone.utc)
        self.method: str = scope["method"]
        self.path: str = scope["path"][:_MAX_NAME_LENGTH]
        # The row of the table of routes, if the path has one.
        self.route: str | None = None
        # The product that the client names itself by, without the comment on its machine.
        user_agent = Headers(scope=scope).get("user-agent", "")
        self.client = user_agent.partition("(")[0].strip()[:_MAX_NAME_LENGTH]
        # That of a failure, even one that came after a stream had begun with 200.
        self.status = CLIENT_LEFT
        self.error: ApiError | None = None
        self.seconds = 0.0

        self.raw_body: bytes | None = None
        self.body: Json = {}
        # A Responses request's items, if it referred to stored ones.
        self.whole_input: list[object] | None = None
        # What the prompt was made with, beside the request.
        self.settings: Json | None = None
        # One for each choice.
        self.turns: list[TurnResult] = []
        # Gives the reply so far, as it is sent without a stream.
        self.reply: Callable[[], Json] | None = None
        # Whether the model has written all that was asked. A client may then hang up at once.
        self.is_answered = False

    @staticmethod
    def of(scope: Scope) -> RequestRecord:
        record: RequestRecord = scope[_SCOPE_KEY]
        return record

    @property
    def usage(self) -> Usage | None:
        """Over all the choices. Their one prompt counts once."""
        usages = [turn.usage for turn in self.turns if turn.model is not None]
        if not usages:
            return None
        return usages[0]._replace(
            completion_tokens=sum(usage.completion_tokens for usage in usages),
            reasoning_tokens=sum(usage.reasoning_tokens for usage in usages),
        )

    def summary(self) -> str:
        """One line that holds none of the request's or the reply's text."""
        words = [
            self.time.astimezone().strftime("%Y-%m-%d %H:%M:%S"),
            self.id,
            self.method,
            self.route or ascii(self.path),
            str(self.status),
            f"{self.seconds:.2f}s",
        ]
        usage = self.usage
        if usage:
            words.append(f"prompt={usage.prompt_tokens}")
            words.append(f"cached={usage.cached_tokens}")
            words.append(f"output={usage.completion_tokens}")
        repairs = [repair.code for turn in self.turns for repair in turn.repairs]
        warnings = {warning.code for turn in self.turns for warning in turn.warnings}
        if repairs:
            words.append(f"repairs={','.join(repairs)}")
        if warnings:
            words.append(f"warnings={','.join(sorted(warnings))}")
        if self.error:
            words.append(f"error={self.error.code}")
        return " ".join(words)


class Recorder:
    """Stands before everything else, so that no request ends without a record."""

    def __init__(self, app: ASGIApp, on_end: Callable[[RequestRecord], None]) -> None:
        self._app = app
        self._on_end = on_end

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        record = RequestRecord(scope)
        scope[_SCOPE_KEY] = record
        started = time.perf_counter()
        sent_status = CLIENT_LEFT

        async def send_and_record(message: Message) -> None:
            nonlocal sent_status
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["x-request-id"] = record.id
                sent_status = message["status"]
            elif not message.get("more_body") or record.is_answered:
                record.status = sent_status
            await send(message)

        try:
            await self._app(scope, receive, send_and_record)
        finally:
            record.seconds = time.perf_counter() - started
            if record.error:
                record.status = record.error.status
            console.info("%s", record.summary())
            self._on_end(record)


async def refuse(error: ApiError, scope: Scope, receive: Receive, send: Send) -> None:
    """Answer with an error, and record it."""
    RequestRecord.of(scope).error = error
    await error.response(scope["path"])(scope, receive, send)
