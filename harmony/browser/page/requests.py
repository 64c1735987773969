"""What an API request holds beside its conversation: a model, sampling settings and strictness."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from harmony.browser.page.session import Json
from harmony.inference.sampling import RANGES

# Stands for every tool and the response format, among the names of those that are strict.
EVERYTHING = "*"

_LIMITS = {"chat": "max_completion_tokens", "responses": "max_output_tokens"}
_STANDARD = {
    "chat": ("max_tokens", "temperature", "top_p", "seed", "presence_penalty", "frequency_penalty"),
    "responses": ("max_tokens", "temperature", "top_p"),
}
# They steer a reply, and a conversation has no place for them.
_NOT_KEPT = (
    "tool_choice",
    "function_call",
    "parallel_tool_calls",
    "stop",
    "stop_sequences",
    "logit_bias",
    "n",
)


def read_settings(request: Any) -> tuple[Json, list[str]]:
    """The fields of a draft that a request sets, and a note on what it sets besides."""
    if not isinstance(request, dict):
        return {}, []
    for wrapper in ("request", "body"):
        if isinstance(request.get(wrapper), dict):
            request = request[wrapper]
    limits = filter(None, map(request.get, ("max_tokens", *_LIMITS.values())))
    named = {**request, "max_tokens": next(limits, None)}
    sampling = {name: str(named[name]) for name in RANGES if named.get(name) is not None}
    fields = {
        "sampling": sampling or None,
        "model": request["model"] if isinstance(request.get("model"), str) else None,
        "strict": [name for name, entry in _declared(request) if entry.get("strict") is True],
    }
    lost = [f'"{name}"' for name in _NOT_KEPT if request.get(name) not in (None, "auto", [])]
    note = f"Left out, since a conversation has no place for it: {', '.join(lost)}."
    return {name: value for name, value in fields.items() if value}, [note] if lost else []


def write_settings(request: Json, format: str, sampling: Json, strict: list[str]) -> list[str]:
    """Adds them to the request, and returns a note on any that OpenAI's own API lacks."""
    for name, value in sampling.items():
        request[_LIMITS[format] if name == "max_tokens" else name] = value
    for name, entry in _declared(request):
        if name in strict or EVERYTHING in strict:
            entry["strict"] = True
    extra = [f'"{name}"' for name in sampling if name not in _STANDARD[format]]
    note = f"Written, but not part of OpenAI's API, so a server may refuse it: {', '.join(extra)}."
    return [note] if extra else []


def _declared(request: Json) -> Iterator[tuple[str, Json]]:
    """The functions and the response format, which are what can be strict, by their names."""
    text = request.get("text")
    entries = [request.get("response_format"), isinstance(text, dict) and text.get("format")]
    entries += request["tools"] if isinstance(request.get("tools"), list) else []
    for entry in entries:
        if not isinstance(entry, dict):
            continue
        if isinstance(entry.get("tools"), list):
            entries += entry["tools"]
        elif entry.get("type") in ("function", "json_schema"):
            inner = entry.get(entry["type"], entry)
            if isinstance(inner, dict):
                yield str(inner.get("name")), inner
