"""The worker as an ASGI application."""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from starlette import routing
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from harmony.inference.errors import EngineError
from harmony.inference.servers.listing import same_model
from harmony.nesting import Json
from harmony.worker.api.bodies import MAX_SPEECH_BYTES, MAX_TEXT_BYTES
from harmony.worker.api.completions import completions, raw_tokens
from harmony.worker.api.endpoint import Endpoint, Queue
from harmony.worker.api.errors import ApiError, json_response
from harmony.worker.api.guard import Access, Guard, Require
from harmony.worker.api.language import LanguageRoutes
from harmony.worker.api.metrics import Metrics
from harmony.worker.api.playground import Playground
from harmony.worker.api.records import Recorder, RequestRecord
from harmony.worker.api.request_log import RequestLog
from harmony.worker.api.routes import ROUTES, Route, document
from harmony.worker.api.streaming import Stream
from harmony.worker.api.traffic import traffic_response
from harmony.worker.store import NotStoredError

if TYPE_CHECKING:
    from harmony.worker.api.speech import SpeechRoutes

HEALTH_SECONDS = 8

# No file of the site is under these, so a misspelt route gets the API's own error.
_API_PATHS = ("/v1/", "/audio/")
_SIZE = re.compile(r"\d+b\b", re.IGNORECASE)


@dataclass
class Worker:
    """Its methods answer the routes that name them in `ROUTES`."""

    language: LanguageRoutes | None = None
    speech: SpeechRoutes | None = None
    access: Access = field(default_factory=Access)
    # How many requests may wait, beside those that run.
    queue_size: int = 32
    playground: bool = True
    # What starts this worker again, with no key in it.
    command: str | None = None
    log: RequestLog | None = None

    def __post_init__(self) -> None:
        self._started = int(time.time())
        running = self.language.backend.capabilities.concurrency if self.language else 1
        self.queue = Queue(running + self.queue_size)
        self._metrics = Metrics()
        self._metrics.watch_queue(lambda: self.queue.count, running)

    def app(self) -> ASGIApp:
        handlers = dict.fromkeys([HTTPException, ApiError, NotStoredError], _refuse)
        app = Starlette(routes=list(map(self._bind, ROUTES)), exception_handlers=handlers)
        app.router.redirect_slashes = False
        if self.playground:
            app.router.default = partial(_site_or_not_found, Playground())
        return Recorder(Guard(app, self.access), self._record)

    def _record(self, record: RequestRecord) -> None:
        self._metrics.count(record)
        if self.log and record.method == "POST":  # The others ask nothing of a model.
            self.log.add(record)

    def _bind(self, route: Route) -> routing.Route:
        handle = getattr(self, route.handler)
        if route.fields:
            may_hold_a_clip = self.speech and route.handler in ("chat", "speak")
            max_bytes = MAX_SPEECH_BYTES if may_hold_a_clip else MAX_TEXT_BYTES
            handle = Endpoint(handle, self.queue, max_bytes)
        layers = [Middleware(_name_route, route.path.replace(":path", ""))]
        if route.needs == "key":
            layers.append(Middleware(Require, self.access.check_key))
        elif route.needs == "secret":
            layers.append(Middleware(Require, self.access.check_traffic_secret))
        return routing.Route(route.path, handle, methods=[route.method], middleware=layers)

    async def health(self, request: Request) -> Response:
        keyed = self.access.authorization is not None
        state = {
            "service": "harmony",
            "api_key_required": keyed,
            "requests": self.queue.count,
            "traffic": self.log is not None,
        }
        try:
            if self.language:
                await asyncio.wait_for(self.language.backend.check_health(), HEALTH_SECONDS)
        except (EngineError, asyncio.TimeoutError):
            # This route needs no key, so it does not name the server.
            error = ApiError(503, "engine_error", "The model's server does not answer.")
            return json_response({"status": "unavailable", **state, **error.for_openai()}, 503)
        return json_response({"status": "ok", **state})

    async def show_metrics(self, request: Request) -> Response:
        return self._metrics.response()

    async def openapi(self, request: Request) -> Response:
        return json_response(document())

    async def list_models(self, request: Request) -> Response:
        return json_response({"object": "list", "data": self._models()})

    async def get_model(self, request: Request) -> Response:
        name = request.path_params["name"]
        for model in self._models():
            is_language = model["kind"] == "language" and self._is_language_model(name)
            if name and (is_language or same_model(name, model["id"])):
                return json_response(model)
        raise self._unknown_model(name)

    async def get_response(self, request: Request) -> Response:
        return json_response(self._language({}).store.response(request.path_params["name"]))

    async def delete_response(self, request: Request) -> Response:
        name = request.path_params["name"]
        self._language({}).store.delete_response(name)
        return json_response({"id": name, "object": "response", "deleted": True})

    async def traffic(self, request: Request) -> Response:
        if self.log is None:
            raise ApiError(404, "not_found", "This worker keeps no log. Start it with --log FILE.")
        return traffic_response(self.log.path, request.headers, self.queue.closing)

    async def chat(self, record: RequestRecord) -> Response | Stream:
        name = str(record.body.get("model", ""))
        if self.speech and not self._is_language_model(name):
            is_named = same_model(name, self.speech.name) or "voxcpm" in name.lower()
            if is_named or not name:
                return await self.speech.chat(record.body)
        return await self._language(record.body).chat(record)

    async def responses(self, record: RequestRecord) -> Response | Stream:
        return await self._language(record.body).responses(record)

    async def messages(self, record: RequestRecord) -> Response | Stream:
        return await self._language(record.body).messages(record)

    async def count_tokens(self, record: RequestRecord) -> Response | Stream:
        return await self._language(record.body).count_tokens(record)

    async def completions(self, record: RequestRecord) -> Response | Stream:
        return await completions(self._language(record.body), record)

    async def raw_tokens(self, record: RequestRecord) -> Response | Stream:
        return await raw_tokens(self._language(record.body), record)

    async def speak(self, record: RequestRecord) -> Response | Stream:
        if self.speech is None:
            message = "This worker has no speech model. Start it with --speech-model."
            raise ApiError(404, "model_not_found", message, "model")
        if "messages" in record.body:
            return await self.speech.chat(record.body)
        return await self.speech.audio(record.body)

    def _models(self) -> list[Json]:
        common = {"object": "model", "created": self._started, "owned_by": "harmony"}
        parts = (self.language, self.speech)
        return [part.describe() | common | {"command": self.command} for part in parts if part]

    def _language(self, body: Json) -> LanguageRoutes:
        """The routes of the language model, if that is the one that the body names."""
        name = body.get("model", "")
        if self.language is None or (isinstance(name, str) and not self._is_language_model(name)):
            raise self._unknown_model(str(name))
        return self.language

    def _is_language_model(self, name: str) -> bool:
        if self.language is None:
            return False
        backend = self.language.backend
        known_names = [backend.model_name]
        if backend.capabilities.speaks_harmony:
            # Clients name gpt-oss by its family and size, whichever file it was loaded from.
            sizes = _SIZE.findall(backend.model_name)[:1] or ["20b", "120b"]
            known_names += ["gpt-oss", *(f"gpt-oss-{size}" for size in sizes)]
        return not name or any(same_model(name, known) for known in known_names)

    def _unknown_model(self, name: str) -> ApiError:
        served = " and ".join(f"{model['id']} ({model['kind']})" for model in self._models())
        message = f'This route has no model "{name:.100}". The worker serves {served}.'
        return ApiError(404, "model_not_found", message, "model")


def _name_route(app: ASGIApp, route: str) -> ASGIApp:
    async def named(scope: Scope, receive: Receive, send: Send) -> None:
        RequestRecord.of(scope).route = route
        await app(scope, receive, send)

    return named


async def _site_or_not_found(site: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    if scope["path"].startswith(_API_PATHS) or scope["method"] not in ("GET", "HEAD"):
        raise HTTPException(404)
    await site(scope, receive, send)


async def _refuse(request: Request, error: Exception) -> Response:
    path = request.scope["path"]
    headers: Mapping[str, str] = {}
    if isinstance(error, HTTPException):
        code = "method_not_allowed" if error.status_code == 405 else "not_found"
        headers = error.headers or {}
        error = ApiError(
            error.status_code, code, f"The worker has no {request.method} {path:.100}."
        )
    refusal = ApiError.from_exception(error)
    RequestRecord.of(request.scope).error = refusal
    response = refusal.response(path)
    response.headers.update(headers)
    return response
