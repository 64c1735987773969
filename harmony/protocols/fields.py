"""A request's top-level fields. They check what comes in, and they make the OpenAPI document.

A field is read, or harmless and ignored, or accepted only with the value that changes nothing.
Any other is refused by name. What lies inside a field is checked by the code that reads it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from harmony.encoding import HarmonyEncoding
from harmony.errors import InputError
from harmony.events import Notice
from harmony.inference.errors import BadRequestError
from harmony.inference.request import Request
from harmony.inference.sampled import Sampled
from harmony.inference.sampling import RANGES, Sampling
from harmony.nesting import Json
from harmony.parse.recipients import PREFIX
from harmony.schema.validator import find_fault
from harmony.wire.requests.history import History
from harmony.wire.requests.node import Node

MAX_CHOICES = 16

# From a call's id to the reply that made the call, if the server still has it.
Recall = Callable[[str], Sampled | None]

TEXT, FLAG, OBJECT, LIST = ({"type": kind} for kind in ("string", "boolean", "object", "array"))
MODEL = TEXT | {"description": "A name from /v1/models. Left out, the worker's model."}
CHOICES = {"type": "integer", "minimum": 1, "maximum": MAX_CHOICES}
TOP_LOGPROBS = {"type": "integer", "minimum": 0, "maximum": 20}
SAMPLING = {name: allowed.to_schema() for name, allowed in RANGES.items()}
SAMPLING["top_k"]["minimum"] = -1  # vLLM's way to keep every token.
STOP = {"type": ["string", "array"], "items": TEXT}
HARMLESS = frozenset(
    "client_metadata metadata parallel_tool_calls prediction prompt_cache_key prompt_cache_options "  # noqa: SIM905
    "prompt_cache_retention safety_identifier service_tier store stream_options user".split()
)


def shaped(*required: str, **properties: Any) -> Json:
    return {"type": "object", "properties": properties, "required": list(required)}


def list_of(item: Json) -> Json:
    return {"type": "array", "items": item}


FUNCTION = {
    "name": {"type": "string", "pattern": "^[A-Za-z0-9_-]{1,64}$"},
    "description": TEXT,
    "parameters": OBJECT,
    "strict": FLAG,
}
FORMAT = shaped("type", type={"enum": ["text", "json_object", "json_schema"]})
TOOL_CHOICE = {"type": ["string", "object"], "examples": ["auto", "none", "required"]}
VERBOSITY = {"enum": ["low", "medium", "high"]}
MESSAGES = {"minItems": 1} | list_of(
    shaped(
        "role",
        role={"enum": ["system", "developer", "user", "assistant", "tool"]},
        content={
            "type": ["string", "array", "null"],
            "items": shaped("type", type=TEXT, text=TEXT),
        },
    )
)


def refusal(code: str, name: str, message: str) -> BadRequestError:
    error = BadRequestError(message, code, 400)
    error.field = name[:100]
    return error


def unsupported(name: str, remark: str = "") -> BadRequestError:
    message = f"{name:.100} is not supported by this worker{remark}."
    return refusal("unsupported_parameter", name, message)


@dataclass(frozen=True)
class Fields:
    schemas: Mapping[str, Json]
    required: Sequence[str] = ()
    harmless: frozenset[str] = HARMLESS
    neutral: Json = field(default_factory=dict)

    def check(self, body: Json) -> None:
        for name, value in body.items():
            if schema := self.schemas.get(name):
                outside = {k: v for k, v in schema.items() if k not in ("items", "properties")}
                if fault := find_fault(outside, value):
                    raise refusal("invalid_value", name, f"{name}{fault.path} {fault.problem}.")
            elif name not in self.harmless and (name, value) not in self.neutral.items():
                only = f", except as {self.neutral[name]!r}" if name in self.neutral else ""
                raise unsupported(name, only)
        for name in self.required:
            if name not in body:
                raise refusal("missing_parameter", name, f"{name} is required.")

    def to_schema(self) -> Json:
        properties: Json = {name: {} for name in sorted(self.harmless)}
        properties |= {name: {"const": value} for name, value in self.neutral.items()}
        return shaped(*self.required, **{**properties, **self.schemas}) | {
            "additionalProperties": False
        }


def read_sampling(body: Json, **elsewhere: Any) -> Sampling:
    """`elsewhere` has the settings that this API keeps under other names."""
    settings = {name: body.get(name) for name in (*RANGES, "stop")}
    settings |= {name: value for name, value in elsewhere.items() if value is not None}
    if settings["top_k"] == -1:
        settings["top_k"] = 0
    return Sampling.from_dict(settings)


def read_logprobs(body: Json, is_asked: bool) -> int | None:
    top = int(body.get("top_logprobs", 0))
    return top if is_asked or top else None


def read_tool_choice(choice: Node) -> tuple[str, Iterable[Node] | None]:
    """OpenAI's, in either shape: the mode, and the tools that the choice is limited to."""
    if not choice or choice.value in ("auto", "none", "required"):
        return choice.value or "auto", None
    kind = choice.get("type").value if isinstance(choice.value, dict) else "no kind"
    if kind in ("function", "custom", None):
        return "required", [choice]
    if kind == "allowed_tools":
        allowed = choice.get("allowed_tools") or choice
        if (mode := allowed.get("mode").value or "auto") in ("auto", "required"):
            tools = allowed.get("tools").items()
            return mode, [
                tool for tool in tools if tool.get("type").value in ("function", "custom")
            ]
    raise choice.error('it must be "auto", "none", "required", a function or allowed_tools.')


def reasoning_from(recall: Recall | None) -> Callable[[str], str | None]:
    return lambda call_id: reply.reasoning if recall and (reply := recall(call_id)) else None


def make_request(
    history: History,
    encoding: HarmonyEncoding,
    sampling: Sampling,
    choice: tuple[str, Iterable[Node] | None],
    recall: Recall | None,
    **options: Any,
) -> Request:
    declared, (mode, chosen) = history.declared, choice
    if mode == "none":  # A model that sees tools would plan to use them.
        declared.developer.tools = None
    allowed = None if chosen is None else [_recipient(history, tool) for tool in chosen]
    if mode == "required" and not (declared.tools if allowed is None else allowed):
        raise InputError(
            "tool_choice requires a call, and there are no tools.", field="tool_choice"
        )
    held = [(call, recall(call_id)) for call_id, call in history.calls.items() if recall]
    return Request(
        history.conversation(),
        encoding,
        sampling,
        must_call=mode == "required",
        allowed=allowed,
        strict=declared.strict,
        warnings=[Notice("left-out", str(found), is_repair=False) for found in declared.warnings],
        sampled=[(call, reply) for call, reply in held if reply],
        **options,
    )


def _recipient(history: History, choice: Node) -> str:
    tool = choice.get("function") or choice.get("custom") or choice
    name, namespace = tool.get("name").text(), tool.get("namespace").optional_text()
    for recipient in (f"{namespace}.{name}" if namespace else PREFIX + name, name):
        if recipient in history.declared.tools:
            return recipient
    raise InputError(f"tool_choice names {name!r:.80}, which is not in tools.", field="tool_choice")
