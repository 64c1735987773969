"""Errors in the shape of OpenAI's API, or of Anthropic's on its routes."""

from __future__ import annotations

import json
import logging
import math

from starlette.responses import Response

from harmony.errors import InputError
from harmony.inference.errors import EngineError
from harmony.nesting import Json
from harmony.worker.store import NotStoredError

log = logging.getLogger(__name__)

# The statuses on which a client waits and tries again.
BUSY_STATUSES = (429, 503)
_DEFAULT_RETRY_SECONDS = 1

# By the status of the model's server: ours, and our code. A client must be able to tell these from
# a failure, which is 502, since it should wait for some and must not repeat the others.
_PASSED_ON = {
    401: (401, "upstream_key_refused"),
    403: (403, "upstream_key_refused"),
    402: (402, "insufficient_quota"),
    429: (429, "rate_limit_exceeded"),
    503: (503, "server_is_overloaded"),
    529: (503, "server_is_overloaded"),
}
_OPENAI_TYPES = {
    401: "authentication_error",
    402: "insufficient_quota",
    403: "permission_error",
    429: "rate_limit_error",
}
_ANTHROPIC_TYPES = _OPENAI_TYPES | {
    402: "billing_error",
    404: "not_found_error",
    413: "request_too_large",
    503: "overloaded_error",
}


class ApiError(Exception):
    """What a client is told. `param` names the field at fault."""

    def __init__(
        self,
        status: int,
        code: str,
        message: str,
        param: str | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.param = param
        self.retry_seconds = max(math.ceil(retry_after or 0), _DEFAULT_RETRY_SECONDS)

    @classmethod
    def from_exception(cls, error: Exception) -> ApiError:
        """A fault of our own is logged too."""
        if isinstance(error, ApiError):
            return error
        if isinstance(error, NotStoredError):
            return cls(404, "not_found", str(error), error.field)
        if isinstance(error, InputError):
            code = error.code if isinstance(error, EngineError) else None
            return cls(400, code or "invalid_value", str(error), error.field)
        if not isinstance(error, EngineError):
            log.error("A request failed.", exc_info=error)
            return cls(500, "internal_error", "The worker failed. Its terminal shows the cause.")

        if error.status in _PASSED_ON:
            status, code = _PASSED_ON[error.status]
            return cls(status, code, str(error), retry_after=error.retry_after)
        code = "unusable_reply" if error.code == "unusable_reply" else "engine_error"
        return cls(502, code, str(error))

    def for_openai(self) -> Json:
        usual = "server_error" if self.status >= 500 else "invalid_request_error"
        return {"error": self._fields(_OPENAI_TYPES.get(self.status, usual))}

    def for_anthropic(self) -> Json:
        usual = "api_error" if self.status >= 500 else "invalid_request_error"
        return {"type": "error", "error": self._fields(_ANTHROPIC_TYPES.get(self.status, usual))}

    def response(self, path: str = "") -> Response:
        """The reply to a request for that path."""
        body = self.for_anthropic() if path.startswith("/v1/messages") else self.for_openai()
        response = json_response(body, self.status)
        if self.status == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
        if self.status in BUSY_STATUSES:
            response.headers["Retry-After"] = str(self.retry_seconds)
        return response

    def _fields(self, kind: str) -> Json:
        return {"message": str(self), "type": kind, "param": self.param, "code": self.code}


def dump(value: object) -> str:
    """JSON in ASCII: no client takes U+2028 for a line's end, and no lone surrogate breaks it."""
    return json.dumps(value, separators=(",", ":"))


def json_response(value: object, status: int = 200) -> Response:
    return Response(dump(value), status, media_type="application/json")
