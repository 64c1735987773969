"""Reads the body of a request, and makes sure that it is a JSON object."""

from __future__ import annotations

import asyncio
import math
from typing import Any, NoReturn

from starlette.requests import Request

from harmony.nesting import Json, load_json
from harmony.worker.api.errors import ApiError

BODY_SECONDS = 120


async def read_body(request: Request, max_bytes: int) -> bytearray:
    too_large = ApiError(
        413, "request_too_large", f"The request is over the limit of {max_bytes:,} bytes."
    )
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large
    body = bytearray()

    async def collect() -> None:
        async for piece in request.stream():
            body.extend(piece)
            if len(body) > max_bytes:
                raise too_large

    try:
        await asyncio.wait_for(collect(), BODY_SECONDS)
    except asyncio.TimeoutError:
        raise ApiError(408, "request_timeout", "The request's body never arrived.") from None
    return body


def parse_body(body: bytes | bytearray) -> Json:
    """A JSON object without its null fields, which OpenAI's API takes for absent ones."""
    try:
        value = load_json(body, parse_constant=_not_json)
    except ValueError as error:
        raise _bad_body(f"cannot be read as JSON: {error}") from error
    if not isinstance(value, dict):
        raise _bad_body("must be a JSON object")
    return {name: item for name, item in _cleaned(value).items() if item is not None}


def _cleaned(value: Any) -> Any:
    """Half a surrogate pair, as left by a JavaScript client that cuts text, becomes U+FFFD."""
    if isinstance(value, str) and not value.isascii():
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, dict):
        return {_cleaned(key): _cleaned(item) for key, item in value.items()}
    if isinstance(value, list):
        # A prompt may be a long list of ids, and a call for each would be slow.
        return [item if type(item) is int else _cleaned(item) for item in value]
    if isinstance(value, float) and math.isinf(value):
        raise _bad_body("holds a number that is too large")
    return value


def _not_json(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def _bad_body(fault: str) -> ApiError:
    return ApiError(400, "invalid_json", f"The request's body {fault}.")
