"""Anthropic's Messages."""

from __future__ import annotations

from dataclasses import replace

from harmony.encoding import HarmonyEncoding
from harmony.inference.request import Request
from harmony.nesting import Json
from harmony.protocols import fields as f
from harmony.protocols.recall import Recall
from harmony.protocols.request import (
    ToolChoice,
    make_request,
    read_sampling,
)
from harmony.wire.requests.anthropic import read_anthropic
from harmony.wire.requests.node import Node

FIELDS = f.Fields(
    {
        "model": f.MODEL,
        "messages": f.MESSAGES,
        "system": {"type": ["string", "array"], "items": f.shaped("type", "text", text=f.TEXT)},
        "tools": f.list_of(f.shaped("name", name=f.FUNCTION["name"], input_schema=f.OBJECT)),
        "tool_choice": f.shaped("type", type={"enum": ["auto", "any", "tool", "none"]}),
        "thinking": f.shaped(type=f.TEXT, budget_tokens=f.SAMPLING["reasoning_budget"]),
        "output_config": f.OBJECT,
        "output_format": f.FORMAT,
        **f.SAMPLING,
        "stop_sequences": f.list_of(f.TEXT),
        "stream": f.FLAG,
    },
    required=["messages"],
    harmless=frozenset(
        {"anthropic_beta", "anthropic_version", "betas", "cache_control", "context_management"}
        | {"diagnostics", "inference_geo", "metadata", "service_tier", "speed"}
    ),
    warns_of_unknown=True,
)

# By the type of a `tool_choice`.
_MODES = {"auto": "auto", "any": "required", "tool": "required", "none": "none"}


def read(body: Json, encoding: HarmonyEncoding, recall: Recall | None = None) -> Request:
    field_warnings = FIELDS.check(body)
    request = Node(FIELDS.known(body))
    choice = request.get("tool_choice")
    kind = choice.get("type").optional_text() or "auto"
    if kind not in _MODES:
        raise choice.error("its type must be auto, any, tool or none.")
    budget = request.get("thinking").get("budget_tokens").value
    turn = make_request(
        read_anthropic(request, serving=True),
        encoding,
        read_sampling(body, stop=body.get("stop_sequences"), reasoning_budget=budget),
        ToolChoice(_MODES[kind], [choice] if kind == "tool" else None),
        field_warnings=field_warnings,
        recall=recall,
        is_format_strict=True,  # This API has no other kind.
    )
    # In this API, text from the assistant at the end is the start of its answer.
    return replace(turn, prefill=turn.conversation.messages[-1].channel == "final")
