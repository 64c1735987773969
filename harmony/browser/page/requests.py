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
# The fields that become cards or settings, in the APIs that the page opens.
_KEPT_BY_CARDS = {
    *("model", "messages", "input", "instructions", "system", "tools", "functions"),
    *("reasoning_effort", "response_format", *RANGES, *_TOKEN_LIMITS.values()),
}
# The fields that hold a part of the cards under this key, and other settings beside it.
_PARTLY_KEPT = {"reasoning": "effort", "text": "format"}

# They steer a reply, and a run in the page has no setting for them.
_NOT_RUN = (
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

    model: str | None
    sampling: dict[str, str] | None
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


def request_in(value: Json) -> Json:
    """The request itself, which logs and batch files wrap."""
    for wrapper in ("request", "body"):
        if isinstance(value.get(wrapper), dict):
            value = value[wrapper]
    return value


def read_settings(value: Any) -> tuple[SettingsRead, list[str]]:
    """The settings of a request, and a note on any that a run does not follow."""
    if not isinstance(value, dict):
        return {}, []
    request = request_in(value)
    settings: SettingsRead = {}
    sampling = _sampling_in(request)
    if request.get("model") and isinstance(request["model"], str):
        settings["model"] = request["model"]
    # A request that sets no sampling has none. A dataset's row does not say.
    if sampling or "model" in settings:
        settings["sampling"] = sampling
    strict = [name for name, entry in _declarations(request) if entry.get("strict") is True]
    if strict:
        settings["strict"] = strict

    lost = [f'"{name}"' for name in _NOT_RUN if request.get(name) not in (None, "auto", [])]
    if not lost:
        return settings, []
    return settings, [f"Export keeps this, but Run does not follow it: {', '.join(lost)}."]


def write_settings(request: Json, api: str, settings: SettingsToWrite) -> list[str]:
    """Change a request's model, sampling and strictness where they are not as `settings` has them.

    Returns a note on any added setting that OpenAI's API lacks.
    """
    if settings["model"]:
        request["model"] = settings["model"]
    for name, entry in _declarations(request):
        is_strict = name in settings["strict"] or EVERYTHING in settings["strict"]
        if is_strict != (entry.get("strict") is True):
            entry["strict"] = is_strict

    extra = []
    for name in RANGES:
        field = _limit_field(request, api) if name == "max_tokens" else name
        value = settings["sampling"].get(name)
        if value == request.get(field):
            continue
        if value is None:
            del request[field]
            continue
        if field not in request and name not in _STANDARD_SAMPLING[api]:
            extra.append(f'"{name}"')
        request[field] = value
    if not extra:
        return []
    names = ", ".join(extra)
    return [f"Written, but not part of OpenAI's API, so a server may refuse it: {names}."]


def with_other_fields(request: Json, original: Json) -> Json:
    """A new request, with all that the original has beside its conversation."""
    merged = {**request}
    for name, value in original.items():
        if name in _PARTLY_KEPT and isinstance(value, dict):
            others = {key: part for key, part in value.items() if key != _PARTLY_KEPT[name]}
            merged[name] = {**others, **request.get(name, {})}
        elif name not in _KEPT_BY_CARDS or name in (*RANGES, *_TOKEN_LIMITS.values()):
            merged[name] = value
    return merged


def list_fields_lost(original: Json) -> list[str]:
    """A note on the fields of a request that no card or setting holds."""
    lost = []
    for name, value in original.items():
        if name in _PARTLY_KEPT and isinstance(value, dict):
            lost += [f'"{name}.{key}"' for key in value if key != _PARTLY_KEPT[name]]
        elif name not in _KEPT_BY_CARDS and value is not None:
            lost.append(f'"{name}"')
    if not lost:
        return []
    return [f"These fields of the request that was opened are left out: {', '.join(lost)}."]


def _limit_field(request: Json, api: str) -> str:
    """The field in which a request has its token limit, or else the one that its API has."""
    fields = ("max_tokens", *_TOKEN_LIMITS.values())
    return next((field for field in fields if request.get(field)), _TOKEN_LIMITS[api])


def _sampling_in(request: Json) -> dict[str, str]:
    values = {**request, "max_tokens": request.get(_limit_field(request, "chat"))}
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
