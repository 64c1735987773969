"""JSON over HTTP with a server that runs a model. Every wait is bounded."""

from __future__ import annotations

import asyncio
import json
import os
import re
import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager, suppress
from typing import Any
from urllib.parse import quote, urlsplit

from harmony.encoding import HarmonyEncoding
from harmony.errors import InputError
from harmony.host import IN_BROWSER
from harmony.inference.backend import Backend, Job
from harmony.inference.errors import BadRequestError, ContextError, EngineError
from harmony.inference.sampling import Sampling
from harmony.nesting import Json, load_json
from harmony.tokens import START

if IN_BROWSER:
    from harmony.inference.servers.browser_http import explain_failure, request
else:
    from harmony.inference.servers.native_http import explain_failure, request

TIMEOUT_VARIABLE = "HARMONY_REMOTE_TIMEOUT"
# A server is silent while it loads a model, reads a long prompt or serves someone else. It gets
# this long, and more for a long prompt, as long as it still answers a question that costs nothing.
SILENCE_SECONDS = 120
SECONDS_PER_PROMPT_TOKEN = 0.1
PING_SECONDS = 10
MAX_RECORD_BYTES = 32 << 20

_ROUTE_ENDING = re.compile(
    r"/v1(/(chat/completions|completions|responses|messages|models))?$|/api/(chat|generate)$"
)


def server_root(url: str) -> str:
    """A server's address as people paste it, without a trailing `/`, `/v1` or route."""
    text = url.strip()
    try:
        parts = urlsplit(text if "://" in text else f"http://{text}")
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or "@" in parts.netloc or " " in parts.netloc or not text.isprintable():
        raise InputError("The server's address must look like http://127.0.0.1:8000.")
    path = quote(_ROUTE_ENDING.sub("", parts.path.rstrip("/")), safe="/%")
    return f"{parts.scheme}://{parts.netloc}{path}"


def bearer(api_key: str | None) -> dict[str, str]:
    """The header that carries a key."""
    if not api_key or not (key := api_key.strip()):
        return {}
    if not (key.isascii() and key.isprintable()):
        raise InputError("An API key may hold only printable ASCII characters.")
    return {"Authorization": f"Bearer {key}"}


class Server:
    def __init__(self, url: str, api_key: str | None, key_hint: str = "") -> None:
        self.url = server_root(url)
        self._headers = bearer(api_key)
        self._key = (api_key or "").strip()
        self._key_hint = key_hint
        try:
            self._patience = float(os.environ.get(TIMEOUT_VARIABLE) or SILENCE_SECONDS)
        except ValueError:
            raise InputError(f"{TIMEOUT_VARIABLE} must be a number of seconds.") from None

    async def call(self, route: str, body: Json | None = None, *, is_quick: bool = False) -> Json:
        content = await self.read(route, body, PING_SECONDS if is_quick else self._patience)
        return self._record(content, 200)

    async def read(self, route: str, body: Json | None, patience: float) -> bytes:
        return b"".join([piece async for piece in self._pieces(route, body, patience)])

    async def stream(
        self, route: str, body: Json, prompt_tokens: int = 0
    ) -> AsyncGenerator[Json, None]:
        """The records of server-sent events or JSON Lines. Closing the generator hangs up."""
        patience, pending = self._patience + prompt_tokens * SECONDS_PER_PROMPT_TOKEN, b""
        async with aclosing(self._pieces(route, body, patience)) as pieces:
            async for piece in pieces:
                *lines, pending = (pending + piece).split(b"\n")
                for line in lines:
                    if line.startswith((b"{", b"data:")) and line[5:].strip() != b"[DONE]":
                        yield self._record(line.removeprefix(b"data:"), 200)
                if len(pending) > MAX_RECORD_BYTES:
                    raise self.unknown_kind(200)
        if pending.startswith(b"{"):
            yield self._record(pending, 200)

    async def ping(self) -> None:
        """Any answer will do, even an error."""
        try:
            await self.read("/v1/models", None, PING_SECONDS)
        except EngineError as error:
            if error.status is None:
                raise

    def cut_off(self) -> EngineError:
        return EngineError(
            f"The model's server at {self.url} went away in the middle of its reply. "
            "See its log for the cause, and start it again.",
            "disconnected",
        )

    def unknown_kind(self, status: int | None) -> EngineError:
        return EngineError(
            f"{self.url} does not answer as a model's server does (HTTP {status}). "
            "Use the address that `harmony serve`, Ollama or your server prints.",
            "not_a_worker",
            status,
        )

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Around code that takes a reply apart: another shape is the server's fault."""
        try:
            yield
        except (LookupError, TypeError, AttributeError) as error:
            raise self.unknown_kind(200) from error

    async def _pieces(
        self, route: str, body: Json | None, patience: float
    ) -> AsyncGenerator[bytes, None]:
        status, refusal = None, b""
        headers = self._headers | ({} if body is None else {"Content-Type": "application/json"})
        payload = None if body is None else json.dumps(body, separators=(",", ":"))
        try:
            async with aclosing(request(self.url + route, headers, payload)) as pieces:
                while received := await self._next(pieces, patience):
                    status, piece = received
                    if status == 200:
                        yield piece
                    elif len(refusal := refusal + piece) > MAX_RECORD_BYTES:
                        break
        except OSError as error:
            if status is None:
                problem = f"The model's server at {self.url} could not be reached ({error})."
                hint = await explain_failure(self.url)
                raise EngineError(f"{problem} {hint}", "unreachable") from error
            if status == 200:
                raise self.cut_off() from error
        if status != 200:
            self._record(refusal, status)

    async def _next(
        self, pieces: AsyncGenerator[tuple[int, bytes], None], patience: float
    ) -> tuple[int, bytes] | None:
        task, began = asyncio.ensure_future(anext(pieces, None)), time.monotonic()
        try:
            while not (await asyncio.wait([task], timeout=min(patience, PING_SECONDS)))[0]:
                is_stalled = time.monotonic() - began >= patience
                try:
                    await (asyncio.sleep(0) if is_stalled else self.ping())
                except EngineError:
                    is_stalled = True
                if is_stalled and not task.done():
                    raise EngineError(
                        f"The model's server at {self.url} has been silent for "
                        f"{time.monotonic() - began:.0f} s.",
                        "stalled",
                        remedy="Restart it, or, if it is only slow, "
                        f"set {TIMEOUT_VARIABLE} to more seconds.",
                    )
            return task.result()
        finally:
            if not task.done():
                task.cancel()
                await asyncio.wait([task])

    def _record(self, content: bytes, status: int | None) -> Json:
        """The JSON object of a good reply; an error in it, or any other status, is raised."""
        record: Any = None
        with suppress(ValueError):
            record = load_json(content.decode(errors="replace"))
        if not isinstance(record, dict):
            raise self.unknown_kind(status)
        if status == 200 and not record.get("error"):
            return record
        detail = record.get("error") or record
        fields = detail if isinstance(detail, dict) else {"message": detail}
        code, message = fields.get("code"), str(fields.get("message", detail))
        if status == 200:
            status = code if isinstance(code, int) else None
        if len(self._key) > 7:  # Some servers quote a key that they refuse.
            message = message.replace(self._key, "[the key]")
        if code == "context_length_exceeded" or fields.get("type") == "exceed_context_size_error":
            raise ContextError(message)
        answer = f"answered HTTP {status}" if status else "failed"
        hint = f" {self._key_hint}" if status in (401, 403) else ""
        raise (BadRequestError if status == 400 else EngineError)(
            f"The model's server at {self.url} {answer}: {message}{hint}",
            code if isinstance(code, str) else None,
            status,
        )


class RemoteBackend(Backend):
    # The program that serves the model, such as "Ollama".
    server_name = "the server"
    # It batches its jobs, or has a queue of its own.
    concurrency = 64
    gives_logprobs = True

    def __init__(self, server: Server, model_name: str, encoding: HarmonyEncoding) -> None:
        self.server = server
        self._encoding = encoding
        self.model_name = model_name
        # The name by which the server knows the model.
        self.remote_name = model_name
        self._has_answered = False
        # The dialect and schema mode in which the server would render prompts itself.
        self.encoding_options: dict[str, str] = {}

    async def check_health(self) -> None:
        if self._has_answered:
            return await self.server.ping()
        async with aclosing(self.probe()) as steps:
            async for _ in steps:
                pass
        return None

    def probe(self) -> AsyncGenerator[Any, None]:
        """The smallest job that there is."""
        return self.generate(Job([0 if self.template else START], Sampling(temperature=0), 1))

    async def _stream(
        self, route: str, body: Json, prompt_tokens: int
    ) -> AsyncGenerator[Json, None]:
        try:
            async with aclosing(self.server.stream(route, body, prompt_tokens)) as records:
                async for record in records:
                    self._has_answered = True
                    yield record
        except EngineError as error:
            self._has_answered &= isinstance(error, BadRequestError)
            raise
        raise self.server.cut_off()
