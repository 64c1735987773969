"""The steps that all APIs share between a body's fields and a `Request`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from harmony.encoding import HarmonyEncoding
from harmony.errors import InputError
from harmony.events import Notice
from harmony.inference.request import Request
from harmony.inference.sampling import RANGES, Sampling
from harmony.nesting import Json
from harmony.parse.recipients import PREFIX
from harmony.protocols.recall import Recall, recalled_replies, with_recalled_reasoning
from harmony.wire.requests.history import History
from harmony.wire.requests.node import Node


class ToolChoice(NamedTuple):
    # "auto", "none" or "required".
    mode: str
    # The tools that the model may call, if not all.
    tools: Sequence[Node] | None = None


def read_sampling(body: Json, **renamed: Any) -> Sampling:
    """`renamed` has the settings that this API keeps under other names."""
    settings = {name: body.get(name) for name in (*RANGES, "stop")}
    settings |= {name: value for name, value in renamed.items() if value is not None}
    if settings["top_k"] == -1:
        settings["top_k"] = 0
    return Sampling.from_dict(settings)


def read_logprobs(body: Json, is_asked: bool) -> int | None:
    """How many of the likeliest tokens to give, or None for no logprobs at all."""
    top = int(body.get("top_logprobs", 0))
    return top if is_asked or top else None


def read_tool_choice(choice: Node) -> ToolChoice:
    """OpenAI's `tool_choice`, in the shape of either of its APIs."""
    if not choice or choice.value in ("auto", "none", "required"):
        return ToolChoice(choice.value or "auto")
    if isinstance(choice.value, dict):
        kind = choice.get("type").value
        if kind in ("function", "custom", None):
            return ToolChoice("required", [choice])
        allowed = choice.get("allowed_tools") or choice
        if kind == "allowed_tools" and allowed.get("mode").value in (None, "auto", "required"):
            tools = allowed.get("tools").items()
            # Built-in tools are left out of the prompt, and so of the choice too.
            own = [tool for tool in tools if tool.get("type").value in ("function", "custom")]
            return ToolChoice(allowed.get("mode").value or "auto", own)
    raise choice.error('it must be "auto", "none", "required", a function or allowed_tools.')


def is_marked_strict(response_format: object) -> bool:
    """Chat Completions has the mark inside `json_schema`, and Responses beside the schema."""
    if not isinstance(response_format, dict):
        return False
    return response_format.get("strict") is True or is_marked_strict(
        response_format.get("json_schema")
    )


def make_request(
    history: History,
    encoding: HarmonyEncoding,
    sampling: Sampling,
    choice: ToolChoice,
    *,
    field_warnings: Sequence[Notice],
    recall: Recall | None,
    shows_prompt: bool = False,
    **options: Any,
) -> Request:
    """`shows_prompt` is set if the client gets the prompt's ids. `options` are `Request`'s."""
    declared = history.declared
    if choice.mode == "none":  # A model that sees tools would plan to use them.
        declared.developer.tools = None
    allowed = None
    if choice.tools is not None:
        allowed = [_recipient(history, tool) for tool in choice.tools]
    if choice.mode == "required" and not (declared.tools if allowed is None else allowed):
        problem = "tool_choice requires a call, and there are no tools."
        raise InputError(problem, field="tool_choice")

    recalled = recalled_replies(history.calls, recall) if recall else []
    left_out = [Notice("left-out", str(found), is_repair=False) for found in declared.warnings]
    return Request(
        with_recalled_reasoning(history.conversation(), recalled, shows_prompt),
        encoding,
        sampling,
        must_call=choice.mode == "required",
        allowed=allowed,
        strict=declared.strict,
        warnings=[*field_warnings, *left_out],
        # These replace only a reply that has the same text, so they give nothing away.
        sampled=[(call, kept.reply) for call, kept in recalled],
        **options,
    )


def _recipient(history: History, choice: Node) -> str:
    tool = choice.get("function") or choice.get("custom") or choice
    name = tool.get("name").text()
    namespace = tool.get("namespace").optional_text()
    for recipient in (f"{namespace}.{name}" if namespace else PREFIX + name, name):
        if recipient in history.declared.tools:
            return recipient
    raise InputError(f"tool_choice names {name!r:.80}, which is not in tools.", field="tool_choice")
