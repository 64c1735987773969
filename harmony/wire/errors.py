"""Reads a server's error, in whichever shape it comes, and tells what kind it is."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any, NamedTuple

from harmony.nesting import Json

CONTEXT_EXCEEDED = "context_length_exceeded"

# Most servers tell of an over-long prompt only in words.
_OVERFLOW = re.compile(
    r"context[_ ]length[_ ]exceeded|exceed_context_size|prompt is too long|maximum context length"
    r"|(?:greater|longer|larger) than the (?:\w+ ){0,2}(?:context|model length)"
    r"|exceeds? (?:the |its )?(?:[\w']+ ){0,2}context|context length of only"
    r"|reduce the length of the messages",
    re.IGNORECASE,
)
_CONTEXT_LIMIT = re.compile(
    r"(?:maximum (?:context|model) length (?:is|of)|context length of only|n_ctx:|limit is"
    r"|tokens >|context (?:size|length) \() ?(\d[\d,]*)",
    re.IGNORECASE,
)
_DELAY = re.compile(r"try again in (?:(\d+)m(?!s))?(\d+(?:\.\d+)?) ?(ms|s)", re.IGNORECASE)
# What an error in a stream means, where it comes with a name and no status.
_STATUSES = {
    "rate_limit_exceeded": 429,
    "rate_limit_error": 429,
    "overloaded_error": 503,
    "server_is_overloaded": 503,
    "insufficient_quota": 402,
    "invalid_api_key": 401,
}


class ServerFailure(NamedTuple):
    """An error that a server sent."""

    message: str
    code: str | None
    # What it amounts to, which is not always the HTTP status. None if nothing tells.
    status: int | None
    # For an over-long prompt: how many tokens the server says that its model holds.
    context_length: int | None = None
    # What the model wrote, where the server has refused that and not the request, as Groq does.
    failed_generation: str | None = None


def error_in(record: Json) -> Any:
    """The error in a reply or a chunk that came with HTTP 200, if there is one."""
    if record.get("error"):
        return record["error"]
    if record.get("object") == "error" or record.get("type") == "error":
        return record
    choices = record.get("choices")
    # OpenRouter puts it in the choice, and Groq in a field of its own.
    for holder in (record.get("x_groq"), *(choices if isinstance(choices, list) else ())):
        if isinstance(holder, dict) and holder.get("error"):
            return holder["error"]
    return None


def read_failure(error: Any, http_status: int | None) -> ServerFailure:
    """`error` is an object or a sentence. `http_status` is None if it came inside a stream."""
    fields = error if isinstance(error, dict) else {"message": error}
    message = str(fields.get("message") or fields.get("detail") or error)
    metadata = fields.get("metadata")
    if isinstance(metadata, dict) and metadata.get("raw"):  # OpenRouter's provider's own words.
        message = f"{message}: {metadata['raw']}"

    code = fields.get("code")
    names = [name for name in (code, fields.get("type")) if isinstance(name, str)]
    status = _status(names, http_status, code, fields.get("status_code"))
    if status not in (401, 402, 403, 429) and _OVERFLOW.search(" ".join([*names, message])):
        return ServerFailure(message, CONTEXT_EXCEEDED, 400, _context_length(fields, message))

    written = fields.get("failed_generation")
    return ServerFailure(
        message,
        code if isinstance(code, str) else None,
        status,
        failed_generation=written if isinstance(written, str) else None,
    )


def retry_delay(headers: Mapping[str, str], message: str) -> float | None:
    """The seconds that a server asks us to wait. The names of `headers` are in lower case."""
    for name, seconds_in_unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d{1,9}(\.\d+)?", headers.get(name, "")):
            return float(headers[name]) * seconds_in_unit
    date = parsedate_tz(headers.get("retry-after", ""))
    if date:
        return max(mktime_tz(date) - time.time(), 0)
    said = _DELAY.search(message)
    if said is None:
        return None
    minutes, amount, unit = said.groups()
    return 60 * int(minutes or 0) + float(amount) / (1000 if unit.lower() == "ms" else 1)


def _status(names: list[str], http_status: int | None, *stated: object) -> int | None:
    # OpenAI sends "no credit" as a 429, on which a client would wait and try for ever. Groq sends
    # a limit on tokens a minute as a 413.
    for name in names:
        if name in _STATUSES:
            return _STATUSES[name]
    for status in (http_status, *stated):
        if type(status) is int and 300 <= status < 600:
            return status
    return None


def _context_length(fields: Json, message: str) -> int | None:
    if type(fields.get("n_ctx")) is int:
        return fields["n_ctx"] or None
    found = _CONTEXT_LIMIT.search(message)
    return (int(found[1].replace(",", "")[:12]) or None) if found else None
