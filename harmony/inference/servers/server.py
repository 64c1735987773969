"""JSON over HTTP with a server that runs a model. Every wait is bounded."""

from __future__ import annotations

import json
import re
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import aclosing, contextmanager
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from harmony.errors import HarmonyError, InputError, LimitError
from harmony.host import IN_BROWSER
from harmony.inference.errors import (
    BadRequestError,
    ContextError,
    EngineError,
    RejectedOutputError,
)
from harmony.inference.servers.stalls import PING_SECONDS, StallWatch
from harmony.nesting import Json, load_json
from harmony.wire.errors import CONTEXT_EXCEEDED, error_in, read_failure, retry_delay
from harmony.wire.framing import Frame, Framer

if IN_BROWSER:
    from harmony.inference.servers.browser_http import explain_failure, request
else:
    from harmony.inference.servers.native_http import explain_failure, request

MAX_ERROR_BYTES = 1 << 20
_ERROR_LENGTH_SHOWN = 2000

_ROUTE_ENDING = re.compile(
    r"/v1(/(chat/completions|completions|responses|messages|models))?$|/api/(chat|generate)$"
)
# Azure shows an address that names the deployment. Its `/openai/v1` takes that name as the model.
_AZURE_DEPLOYMENT = re.compile(r"(?<=/openai)/deployments/([^/?#]+).*")
# With a body that is no JSON, these mean that the address is not that of a model's server.
_STATUSES_OF_OTHER_SITES = (200, 404, 405, 501, *range(300, 400))


def server_root(url: str) -> str:
    """A server's address as people paste it, without a trailing `/`, `/v1` or route."""
    text = url.strip()
    try:
        parts = urlsplit(text if "://" in text else f"http://{text}")
        is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_usable = False
    if not is_usable or "@" in parts.netloc or " " in parts.netloc or not text.isprintable():
        raise InputError("The server's address must look like http://127.0.0.1:8000.")
    path = _AZURE_DEPLOYMENT.sub("", parts.path.rstrip("/"))
    path = quote(_ROUTE_ENDING.sub("", path), safe="/%")
    return f"{parts.scheme}://{parts.netloc}{path}"


def bearer(api_key: str | None) -> dict[str, str]:
    """The header that carries a key."""
    key = (api_key or "").strip()
    if not key:
        return {}
    if not (key.isascii() and key.isprintable()):
        raise InputError("An API key may hold only printable ASCII characters.")
    return {"Authorization": f"Bearer {key}"}


class ModelServer:
    """An address and its key. `key_hint` tells a user where to put a key, if one is refused."""

    def __init__(self, url: str, api_key: str | None, key_hint: str = "") -> None:
        self.url = server_root(url)
        deployment = _AZURE_DEPLOYMENT.search(url)
        # The model that the address itself names, if it does.
        self.named_model = unquote(deployment[1]).strip() if deployment else None
        # Only our own worker sends a keep-alive solely while its model is at work.
        self.trusts_keep_alives = False
        self._headers = bearer(api_key)
        self._key = (api_key or "").strip()
        self._key_hint = key_hint
        self._stalls = StallWatch(self.url, self.ping)

    async def call(self, route: str, body: Json | None = None, *, is_quick: bool = False) -> Json:
        """POST a body, or GET without one, and give the JSON object of the reply."""
        content = await self.read(route, body, PING_SECONDS if is_quick else self._stalls.timeout)
        reply = _json_or_none(content)
        if isinstance(reply, list):  # Together lists its models with nothing around them.
            reply = {"data": reply}
        return self._checked(reply)

    async def read(self, route: str, body: Json | None, timeout: float) -> bytes:
        """The bytes of a good reply."""
        pieces = self._stalls.watch(self._pieces(route, body), _is_more_than_padding, timeout)
        async with aclosing(pieces):
            return b"".join([piece async for piece in pieces])

    def stream(self, route: str, body: Json, prompt_tokens: int = 0) -> AsyncGenerator[Json, None]:
        """The records of a streamed reply. Closing the generator hangs up."""
        records = self._records(route, body)
        return self._stalls.watch(records, self._is_progress, self._stalls.timeout, prompt_tokens)

    async def ping(self) -> None:
        """Raise if the server cannot be reached. An HTTP error counts as reached."""
        try:
            await self.read("/v1/models", None, PING_SECONDS)
        except EngineError as error:
            if error.status is None:
                raise

    def note_speed(self, prompt_tokens: int, seconds: float) -> None:
        """The server has said that it read this many tokens in that time."""
        self._stalls.note_speed(prompt_tokens, seconds)

    def cut_off(self) -> EngineError:
        return EngineError(
            f"The model's server at {self.url} went away in the middle of its reply. "
            "See its log for the cause, and start it again.",
            "disconnected",
        )

    def gave_up(self, finish_reason: object) -> EngineError:
        return EngineError(
            f"The model's server at {self.url} did not finish its reply: it ended with "
            f"{finish_reason!r:.80}.",
            "unfinished_reply",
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
        """Around code that takes a reply apart: another shape is the server's fault, not ours."""
        try:
            yield
        except HarmonyError:
            raise
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            raise self.unknown_kind(200) from error

    async def _records(self, route: str, body: Json) -> AsyncGenerator[Json, None]:
        framer = Framer()
        try:
            async with aclosing(self._pieces(route, body)) as pieces:
                async for piece in pieces:
                    for frame in framer.feed(piece):
                        if not frame.is_done:
                            yield self._checked(frame.value)
        except ContextError:
            raise
        except LimitError as error:
            raise self.unknown_kind(200) from error
        for frame in framer.finish():
            if not frame.is_done:
                yield self._last_record(frame)

    def _last_record(self, frame: Frame) -> Json:
        """One that is damaged, and has no line break after it, was cut."""
        if frame.value is None:
            raise self.cut_off()
        return self._checked(frame.value)

    async def _pieces(self, route: str, body: Json | None) -> AsyncGenerator[bytes, None]:
        headers = dict(self._headers)
        payload = None
        if body is not None:
            headers["Content-Type"] = "application/json"
            payload = json.dumps(body, separators=(",", ":"))

        response = None
        refusal = bytearray()
        try:
            async with request(self.url + route, headers, payload) as response:
                async for piece in response.body:
                    if response.status == 200:
                        yield piece
                        continue
                    refusal += piece
                    if len(refusal) > MAX_ERROR_BYTES:
                        break
        except OSError as error:
            if response is None:
                problem = f"The model's server at {self.url} could not be reached ({error})."
                remedy = await explain_failure(self.url)
                raise EngineError(f"{self._hide_key(problem)} {remedy}", "unreachable") from error
            if response.status == 200:
                raise self.cut_off() from error
        assert response
        if response.status != 200:
            raise self._refusal(bytes(refusal), response.status, response.headers)

    def _is_progress(self, record: Json) -> bool:
        return self.trusts_keep_alives or not _is_keep_alive(record)

    def _checked(self, record: object) -> Json:
        """A record that came with HTTP 200, unless it is an error or no JSON object."""
        if not isinstance(record, dict):
            raise self.unknown_kind(200)
        error = error_in(record)
        if error:
            raise self._failure(error, None, {})
        return record

    def _refusal(self, content: bytes, status: int, headers: Mapping[str, str]) -> EngineError:
        body = _json_or_none(content)
        if isinstance(body, dict):
            return self._failure(error_in(body) or body, status, headers)
        if status in _STATUSES_OF_OTHER_SITES:
            return self.unknown_kind(status)
        # A gateway answers with a page, or with nothing. Its status is all that it has to say.
        text = content.decode(errors="replace").strip()
        is_sentence = text and not text.startswith("<")
        return self._failure(text if is_sentence else "It gave no reason.", status, headers)

    def _failure(
        self, error: object, http_status: int | None, headers: Mapping[str, str]
    ) -> EngineError:
        failure = read_failure(error, http_status)
        said = self._hide_key(failure.message)
        if failure.code == CONTEXT_EXCEEDED:
            return ContextError(said[:_ERROR_LENGTH_SHOWN], failure.context_length)

        status = failure.status
        what_it_did = f"answered HTTP {http_status}" if http_status else "failed"
        hint = ""
        if status in (401, 403):
            what_it_did += ", refusing the key" if self._key else ", and needs a key"
            hint = f" {self._key_hint}"
        elif status == 402:
            what_it_did += ", as the account has no credit"
        message = f"The model's server at {self.url} {what_it_did}: {said}{hint}"
        code = failure.code and self._hide_key(failure.code)

        if failure.failed_generation is not None:
            return RejectedOutputError(message, code, status, failure.failed_generation)
        if status in (400, 413, 422):
            return BadRequestError(message, code, status)
        return EngineError(message, code, status, retry_delay(headers, said))

    def _hide_key(self, text: str) -> str:
        """Some servers quote a key that they refuse. A short one may be a part of other words."""
        if not self._key:
            return text
        pattern = re.escape(self._key)
        if len(self._key) < 8:
            pattern = rf"(?<!\w){pattern}(?!\w)"
        return re.sub(pattern, "[the key]", text)


def _json_or_none(content: bytes) -> Any:
    try:
        return load_json(content.decode("utf-8-sig", "replace"), strict=False)
    except ValueError:
        return None


def _is_more_than_padding(piece: bytes) -> bool:
    """Gateways keep a request alive with white space before its JSON."""
    return bool(piece.strip())


def _is_keep_alive(record: Json) -> bool:
    """Whether a record says nothing. A stuck model's gateway may go on sending those for ever."""
    choices = record.get("choices")
    if not isinstance(choices, list):
        return not record or record.get("type") == "ping"
    for choice in choices:
        if not isinstance(choice, dict):
            return False
        delta = choice.get("delta")
        said = dict(delta) if isinstance(delta, dict) else {}
        said.pop("role", None)
        own_fields = ("text", "token_ids", "message", "finish_reason")
        if any(said.values()) or any(map(choice.get, own_fields)):
            return False
    return True
