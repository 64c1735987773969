"""The one table of the worker's routes, and the OpenAPI document that is made from it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache
from typing import Literal, NamedTuple

from harmony.nesting import Json
from harmony.protocols import anthropic, chat, responses
from harmony.protocols.fields import Fields
from harmony.version import __version__
from harmony.worker.api import completions
from harmony.worker.api.speech_bodies import AUDIO_TYPES, SPEECH_CHAT_FIELDS, SPEECH_FIELDS
from harmony.worker.api.streaming import EVENT_STREAM, JSON_LINES


class Route(NamedTuple):
    method: str
    path: str
    # The method of `Worker` that answers.
    handler: str
    summary: str
    # What a JSON reply is sure to hold, and the other types that a reply may have.
    holds: Sequence[str] = ()
    streams: Sequence[str] = ()
    fields: Fields | None = None
    # "key" is needed only if the worker has one. "secret" is that key, or else the traffic token.
    needs: Literal["nothing", "key", "secret"] = "key"


_COMPLETION = ("id", "object", "created", "model", "choices")
_RESPONSE = ("id", "status", "output")
_EVENTS = (EVENT_STREAM,)

# fmt: off
ROUTES = (
    Route("GET", "/health", "health", "Whether the model can answer.", ["status"],
          needs="nothing"),
    Route("GET", "/metrics", "show_metrics", "Figures for Prometheus.", (), ["text/plain"],
          needs="nothing"),
    Route("GET", "/openapi.json", "openapi", "This document.", ["paths"], needs="nothing"),
    Route("GET", "/v1/models", "list_models", "What the worker serves.", ["data"]),
    Route("GET", "/v1/models/{name:path}", "get_model", "One model.", ["id"]),
    Route("POST", "/v1/chat/completions", "chat", "Chat Completions.", _COMPLETION, _EVENTS,
          chat.FIELDS),
    Route("POST", "/v1/responses", "responses", "Responses.", _RESPONSE, _EVENTS, responses.FIELDS),
    Route("GET", "/v1/responses/{name}", "get_response", "A recent response.", _RESPONSE),
    Route("DELETE", "/v1/responses/{name}", "delete_response", "Forget a response.", ["deleted"]),
    Route("POST", "/v1/messages", "messages", "Anthropic's Messages.", ["id", "content"], _EVENTS,
          anthropic.FIELDS),
    Route("POST", "/v1/messages/count_tokens", "count_tokens", "Count a prompt's tokens.",
          ["input_tokens"], (), anthropic.FIELDS),
    Route("POST", "/v1/completions", "completions", "Continue a raw prompt.", _COMPLETION, _EVENTS,
          completions.FIELDS),
    Route("POST", "/v1/harmony/generate", "raw_tokens", "Stream raw Harmony tokens.", (),
          [JSON_LINES], completions.TOKEN_FIELDS),
    Route("GET", "/v1/harmony/traffic", "traffic", "Follow the log.", (), [JSON_LINES],
          needs="secret"),
    Route("POST", "/v1/audio/speech", "speak", "Speak a text.", (), sorted(AUDIO_TYPES.values()),
          SPEECH_FIELDS),
    Route("POST", "/audio/speech", "speak", "Speak a chat's user text.", _COMPLETION, (),
          SPEECH_CHAT_FIELDS),
)
# fmt: on


@cache
def document() -> Json:
    """The OpenAPI document."""
    paths: Json = {}
    for route in ROUTES:
        path = route.path.replace(":path", "")
        paths.setdefault(path, {})[route.method.lower()] = _operation(route)
    return {
        "openapi": "3.1.0",
        "info": {"title": "harmony worker", "version": __version__},
        "paths": paths,
        "components": {"securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
        "security": [{}, {"key": []}],
    }


def _operation(route: Route) -> Json:
    content = _json({"type": "object", "required": list(route.holds)}) if route.holds else {}
    error = {"type": "object", "required": ["message", "type", "param", "code"]}
    schema = {"type": "object", "required": ["error"], "properties": {"error": error}}
    refusal = {"description": "An error.", "content": _json(schema)}
    done = {"description": "Done.", "content": content | {kind: {} for kind in route.streams}}
    operation: Json = {
        "summary": route.summary,
        "parameters": [
            {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
            for name in re.findall(r"\{(\w+)", route.path)
        ],
        "responses": {"200": done, "4XX": refusal, "5XX": refusal},
    }
    if route.needs == "nothing":
        operation["security"] = []
    if route.fields:
        operation["requestBody"] = {"required": True, "content": _json(route.fields.to_schema())}
    return operation


def _json(schema: Json) -> Json:
    return {"application/json": {"schema": schema}}
