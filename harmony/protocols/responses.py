"""OpenAI's Responses."""

from __future__ import annotations

from harmony.encoding import HarmonyEncoding
from harmony.inference.request import Request
from harmony.nesting import Json
from harmony.protocols import fields as f
from harmony.protocols.recall import Recall
from harmony.protocols.request import (
    is_marked_strict,
    make_request,
    read_logprobs,
    read_sampling,
    read_tool_choice,
)
from harmony.wire.requests.node import Node
from harmony.wire.requests.openai import read_openai

FIELDS = f.Fields(
    {
        "model": f.MODEL,
        "input": f.MESSAGES | {"type": ["string", "array"], "minItems": 0},
        "instructions": f.TEXT,
        "previous_response_id": f.TEXT,
        "store": f.FLAG,
        "tools": f.list_of(f.shaped("type", "name", type={"const": "function"}, **f.FUNCTION)),
        "tool_choice": f.TOOL_CHOICE,
        "text": f.shaped(format=f.FORMAT, verbosity=f.VERBOSITY),
        "reasoning": f.OBJECT,
        "chat_template_kwargs": f.OBJECT,
        "include": f.list_of(f.TEXT),
        "include_reasoning": f.FLAG,
        **f.SAMPLING,
        "max_output_tokens": f.SAMPLING["max_tokens"],
        "stop": f.STOP,
        "top_logprobs": f.TOP_LOGPROBS,
        "return_token_ids": f.FLAG,
        "stream": f.FLAG,
    },
    required=["input"],
    harmless=f.HARMLESS | {"context_management", "max_tool_calls", "truncation"},
    neutral={"logit_bias": {}, "logprobs": False, "n": 1, "background": False},
    warns_of_unknown=True,
)


def read(body: Json, encoding: HarmonyEncoding, recall: Recall | None = None) -> Request:
    """`input` must be whole by now: the caller has put in what its ids refer to."""
    field_warnings = FIELDS.check(body)
    request = Node({**FIELDS.known(body), "previous_response_id": None})
    has_logprobs = any("logprobs" in name.text() for name in request.get("include").items())
    verbosity = request.get("text").get("verbosity")
    if verbosity and verbosity.value not in f.VERBOSITY["enum"]:
        raise verbosity.error("it must be low, medium or high.")
    budget = request.get("reasoning").get("max_tokens").value
    return make_request(
        read_openai(request, serving=True),
        encoding,
        read_sampling(body, max_tokens=body.get("max_output_tokens"), reasoning_budget=budget),
        read_tool_choice(request.get("tool_choice")),
        field_warnings=field_warnings,
        recall=recall,
        shows_prompt=body.get("return_token_ids", False),
        is_format_strict=is_marked_strict(body.get("text", {}).get("format")),
        verbosity=verbosity.value,
        logprobs=read_logprobs(body, has_logprobs),
    )
