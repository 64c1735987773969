"""Errors in the shape of OpenAI's API, or of Anthropic's on its routes."""

from __future__ import annotations

import json
import logging
from typing import Any

from starlette.responses import Response

from harmony.errors import InputError
from harmony.inference.errors import EngineError
from harmony.worker.store import NotStoredError

log = logging.getLogger(__name__)

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_ANTHROPIC_TYPES = {404: "not_found_error", 413: "request_too_large", 500: "api_error"}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}


class ApiError(Exception):
    def __init__(self, status: int, code: str, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.param = param

    @classmethod
    def from_exception(cls, error: Exception) -> ApiError:
        if isinstance(error, ApiError):
            return error
        if isinstance(error, NotStoredError):
            return cls(404, "not_found", str(error), error.field)
        if isinstance(error, InputError):
            code = getattr(error, "code", None) or "invalid_value"
            return cls(400, code, str(error), error.field)
        if isinstance(error, EngineError):
            log.error("%s", error)
            code = "unusable_reply" if error.code == "unusable_reply" else "engine_error"
            return cls(502, code, str(error))
        log.error("A request failed.", exc_info=error)
        return cls(500, "internal_error", "The worker failed. Its terminal shows the cause.")

    def to_dict(self, *, for_anthropic: bool = False) -> dict[str, Any]:
        fallback = "server_error" if self.status >= 500 else "invalid_request_error"
        kind = _TYPES.get(self.status, fallback)
        error = {"message": str(self), "type": kind, "param": self.param, "code": self.code}
        if not for_anthropic:
            return {"error": error}
        kind = _ANTHROPIC_TYPES.get(min(self.status, 500), kind)
        return {"type": "error", "error": error | {"type": kind}}

    def response(self, path: str = "") -> Response:
        body = self.to_dict(for_anthropic=path.startswith("/v1/messages"))
        response = json_response(body, self.status)
        response.headers.update(_HEADERS.get(self.status, {}))
        return response


def dump(value: object) -> str:
    """JSON in ASCII: no client takes U+2028 for a line's end, and no lone surrogate breaks it."""
    return json.dumps(value, separators=(",", ":"))


def json_response(value: object, status: int = 200) -> Response:
    return Response(dump(value), status, media_type="application/json")
