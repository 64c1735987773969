"""Reads the first choice of a `chat.completion`, or of one chunk of its stream."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from harmony.events import Logprob, Usage
from harmony.nesting import Json
from harmony.wire.logprobs import from_entries
from harmony.wire.merging import REASONING_FIELDS

_REJECTED_CALL = re.compile(
    r'\{\s*"name"\s*:\s*"(?P<name>[^"]*)"\s*,\s*"(?:arguments|parameters)"\s*:(?P<arguments>.*)',
    re.DOTALL,
)


class ChatCall(NamedTuple):
    name: str
    arguments: str


class ChatReply(NamedTuple):
    """What a reply holds, or what a chunk adds to it. Only a whole reply has whole calls."""

    reasoning: str = ""
    content: str = ""
    calls: Sequence[ChatCall] = ()
    # In the server's own word.
    finish_reason: str | None = None
    usage: Usage | None = None
    logprobs: Sequence[Logprob] = ()
    # The field in which the reasoning came. The server likely takes it back under that name.
    reasoning_field: str | None = None
    # The model that the server says has answered.
    model: str | None = None


def read_chat_reply(record: Json) -> ChatReply:
    """A record of another shape raises `LookupError`, `TypeError` or `AttributeError`."""
    choice = (record.get("choices") or [{}])[0]
    message = choice.get("delta") or choice.get("message") or {}
    field = next((name for name in REASONING_FIELDS if _is_text(message.get(name))), None)
    reasoning_in_parts, content = _read_content(message.get("content") or message.get("refusal"))
    return ChatReply(
        reasoning=message[field] if field else reasoning_in_parts,
        content=content,
        calls=[_read_call(call) for call in message.get("tool_calls") or ()],
        finish_reason=choice.get("finish_reason"),
        usage=read_usage(record.get("usage") or (record.get("x_groq") or {}).get("usage")),
        logprobs=from_entries((choice.get("logprobs") or {}).get("content")),
        reasoning_field=field,
        model=record.get("model") if _is_text(record.get("model")) else None,
    )


def read_usage(usage: Json | None) -> Usage | None:
    """A count that is missing, or is no whole number, is 0."""
    if not usage:
        return None
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
    return Usage(
        prompt_tokens=_count(usage.get("prompt_tokens")),
        completion_tokens=_count(usage.get("completion_tokens")),
        cached_tokens=_count(cached),
    )


def _read_content(content: Any) -> tuple[str, str]:
    """The reasoning and the answer. Databricks and Mistral send both as a list of parts."""
    if not isinstance(content, list):
        return "", "" + (content or "")  # The sum refuses what is not text.
    reasoning: list[str] = []
    answer: list[str] = []
    for part in content:
        if part.get("type") in ("reasoning", "thinking"):
            inner = part.get("summary") or part.get(part["type"]) or part.get("text") or ""
            reasoning += [inner] if isinstance(inner, str) else [item["text"] for item in inner]
        else:
            answer.append(part.get("text") or "")
    return "".join(reasoning), "".join(answer)


def _read_call(call: Json) -> ChatCall:
    function = call.get("function") or {}
    arguments = function.get("arguments")
    if not isinstance(arguments, str):  # Some servers send the object itself.
        arguments = "" if arguments is None else json.dumps(arguments, ensure_ascii=False)
    return ChatCall(str(function.get("name") or ""), arguments)


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value)


def _count(value: object) -> int:
    if isinstance(value, str) and value.isascii() and value.isdecimal():
        return int(value[:18])
    return value if type(value) is int and value > 0 else 0


def read_rejected_output(code: str | None, output: str) -> ChatReply:
    """The reply that a server would not pass on, from the `failed_generation` of Groq's error."""
    call = _REJECTED_CALL.fullmatch(output.strip())
    if code == "json_validate_failed":
        return ChatReply(content=output, finish_reason="stop")
    if call:
        # The arguments are as the model wrote them, so the whole need not be JSON.
        rejected = ChatCall(call["name"], call["arguments"].strip().removesuffix("}"))
        return ChatReply(calls=[rejected], finish_reason="tool_calls")
    # Nothing tells which channel this text was on, so it must not become the answer.
    return ChatReply(reasoning=output, finish_reason="stop")
