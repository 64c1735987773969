"""OpenAI's Chat Completions."""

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

_FUNCTION = f.shaped("name", **f.FUNCTION)

FIELDS = f.Fields(
    {
        "model": f.MODEL,
        "messages": f.MESSAGES,
        "tools": f.list_of(
            f.shaped("type", "function", type={"const": "function"}, function=_FUNCTION)
        ),
        "tool_choice": f.TOOL_CHOICE,
        "functions": f.list_of(_FUNCTION),
        "function_call": f.TOOL_CHOICE,
        "response_format": f.FORMAT,
        "reasoning_effort": f.TEXT | {"examples": ["low", "medium", "high"]},
        "reasoning": f.OBJECT,
        "chat_template_kwargs": f.OBJECT,
        "include_reasoning": f.FLAG,
        "verbosity": f.VERBOSITY,
        "continue_final_message": f.FLAG,
        **f.SAMPLING,
        "max_completion_tokens": f.SAMPLING["max_tokens"],
        "thinking_token_budget": f.SAMPLING["reasoning_budget"],
        "stop": f.STOP,
        "n": f.CHOICES,
        "logprobs": f.FLAG,
        "top_logprobs": f.TOP_LOGPROBS,
        "return_token_ids": f.FLAG,
        "stream": f.FLAG,
        "stream_options": f.OBJECT,
    },
    required=["messages"],
    harmless=f.HARMLESS | {"add_generation_prompt"},
    neutral={"logit_bias": {}, "modalities": ["text"]},
    warns_of_unknown=True,
)


def read(body: Json, encoding: HarmonyEncoding, recall: Recall | None = None) -> Request:
    field_warnings = FIELDS.check(body)
    request = Node(FIELDS.known(body))
    budget = request.get("thinking_token_budget") or request.get("reasoning").get("max_tokens")
    max_tokens = body.get("max_completion_tokens")
    return make_request(
        read_openai(request, serving=True),
        encoding,
        read_sampling(body, max_tokens=max_tokens, reasoning_budget=budget.value),
        read_tool_choice(request.get("tool_choice") or request.get("function_call")),
        field_warnings=field_warnings,
        recall=recall,
        shows_prompt=body.get("return_token_ids", False),
        is_format_strict=is_marked_strict(body.get("response_format")),
        verbosity=body.get("verbosity"),
        logprobs=read_logprobs(body, body.get("logprobs", False)),
        prefill=body.get("continue_final_message", False),
    )
