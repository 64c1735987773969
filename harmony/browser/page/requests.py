"""What an API request holds beside its conversation: a model, sampling settings and strictness."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypedDict

from harmony.browser.page.session import Call, method
from harmony.inference.sampling import RANGES
from harmony.nesting import Json

# Among the names of the strict tools, this stands for all of them and the response format.
EVERYTHING = "*"

# These two go by the API: "chat" or "responses".
_TOKEN_LIMITS = {"chat": "max_completion_tokens", "responses": "max_output_tokens"}
_STANDARD_SAMPLING = {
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


class SamplingRange(TypedDict):
    low: float
    high: float
    whole: bool
    about: str


class SettingsToWrite(TypedDict):
    """`strict` names the tools and the format that are strict."""

    model: str | None
    sampling: dict[str, float]
    strict: list[str]


class SettingsRead(TypedDict, total=False):
    """Those that a request sets. Sampling settings are text, as the page's fields hold them."""

    model: str
    sampling: dict[str, str]
    strict: list[str]


@method
def sampling_ranges(call: Call) -> dict[str, SamplingRange]:
    """The sampling settings that there are, with the values that each may take."""
    return {
        name: SamplingRange(
            low=allowed.low, high=allowed.high, whole=allowed.whole, about=allowed.about
        )
        for name, allowed in RANGES.items()
    }


def read_settings(request: Any) -> tuple[SettingsRead, list[str]]:
    """The settings of a request, and a note on any that the page has no place for."""
    if not isinstance(request, dict):
        return {}, []
    # Logs and batch files wrap the request.
    for wrapper in ("request", "body"):
        if isinstance(request.get(wrapper), dict):
            request = request[wrapper]

    settings: SettingsRead = {}
    sampling = _sampling_in(request)
    if sampling:
        settings["sampling"] = sampling
    if request.get("model") and isinstance(request["model"], str):
        settings["model"] = request["model"]
    strict = [name for name, entry in _declarations(request) if entry.get("strict") is True]
    if strict:
        settings["strict"] = strict

    lost = [f'"{name}"' for name in _NOT_KEPT if request.get(name) not in (None, "auto", [])]
    if not lost:
        return settings, []
    return settings, [f"Left out, since a conversation has no place for it: {', '.join(lost)}."]


def write_settings(request: Json, api: str, settings: SettingsToWrite) -> list[str]:
    """Add sampling and strictness to a request. Returns a note on any that OpenAI's API lacks."""
    for name, value in settings["sampling"].items():
        field = _TOKEN_LIMITS[api] if name == "max_tokens" else name
        request[field] = value
    for name, entry in _declarations(request):
        if name in settings["strict"] or EVERYTHING in settings["strict"]:
            entry["strict"] = True

    extra = [f'"{name}"' for name in settings["sampling"] if name not in _STANDARD_SAMPLING[api]]
    if not extra:
        return []
    names = ", ".join(extra)
    return [f"Written, but not part of OpenAI's API, so a server may refuse it: {names}."]


def _sampling_in(request: Json) -> dict[str, str]:
    values = {**request, "max_tokens": None}
    for field in ("max_tokens", *_TOKEN_LIMITS.values()):
        if request.get(field):
            values["max_tokens"] = request[field]
            break
    return {name: str(values[name]) for name in RANGES if values.get(name) is not None}


def _declarations(request: Json) -> Iterator[tuple[str, Json]]:
    """The response format and each function, by name: the objects that can have `strict`."""
    yield from _declarations_in(request.get("response_format"))
    if isinstance(request.get("text"), dict):
        yield from _declarations_in(request["text"].get("format"))
    yield from _declarations_in({"tools": request.get("tools")})


def _declarations_in(entry: Any) -> Iterator[tuple[str, Json]]:
    if not isinstance(entry, dict):
        return
    if isinstance(entry.get("tools"), list):
        for tool in entry["tools"]:
            yield from _declarations_in(tool)
    elif entry.get("type") in ("function", "json_schema"):
        # Chat Completions nests the fields under the type's name, and Responses does not.
        fields = entry.get(entry["type"], entry)
        if isinstance(fields, dict):
            yield str(fields.get("name")), fields
