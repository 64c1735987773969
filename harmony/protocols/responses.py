"""OpenAI's Responses, with every field that the Open Responses schema requires."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from copy import deepcopy
from itertools import count
from typing import Any

from harmony.chat import Message
from harmony.encoding import HarmonyEncoding
from harmony.events import DEFAULT_MODEL, Finish, Logprob, Text, Usage
from harmony.inference.request import Request
from harmony.nesting import Json
from harmony.parse import ParseResult
from harmony.protocols import fields as f
from harmony.protocols.writer import ParsedWriter, Part, logprob_entries
from harmony.wire.requests.encrypted import seal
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
)

# The fields of a request that its response repeats, with their values when it has none.
_ECHOED: Json = {
    "background": False,
    "frequency_penalty": 0,
    "instructions": None,
    "max_output_tokens": None,
    "max_tool_calls": None,
    "metadata": {},
    "parallel_tool_calls": True,
    "presence_penalty": 0,
    "previous_response_id": None,
    "prompt_cache_key": None,
    "reasoning": None,
    "safety_identifier": None,
    "service_tier": "default",
    "store": True,
    "temperature": 1,
    "text": {},
    "tool_choice": "auto",
    "tools": [],
    "top_logprobs": 0,
    "top_p": 1,
    "truncation": "disabled",
}
# By a part's kind: the item's type, the start of its id, and the name of its text's events.
_ITEMS = {
    "reasoning": ("reasoning", "rs", "response.reasoning_text"),
    "answer": ("message", "msg", "response.output_text"),
    "call": ("function_call", "fc", "response.function_call_arguments"),
    "free text": ("custom_tool_call", "ctc", "response.custom_tool_call_input"),
}


def read(body: Json, encoding: HarmonyEncoding, recall: f.Recall | None = None) -> Request:
    """`input` must be whole by now: the caller has put in what its ids refer to."""
    FIELDS.check(body)
    request = Node({**body, "previous_response_id": None})
    has_logprobs = any("logprobs" in name.text() for name in request.get("include").items())
    verbosity = request.get("text").get("verbosity")
    if verbosity and verbosity.value not in f.VERBOSITY["enum"]:
        raise verbosity.error("it must be low, medium or high.")
    budget = request.get("reasoning").get("max_tokens").value
    return f.make_request(
        read_openai(request, serving=True, recall=f.reasoning_from(recall)),
        encoding,
        f.read_sampling(body, max_tokens=body.get("max_output_tokens"), reasoning_budget=budget),
        f.read_tool_choice(request.get("tool_choice")),
        recall,
        verbosity=verbosity.value,
        logprobs=f.read_logprobs(body, has_logprobs),
    )


def write(body: Json, model: str) -> ResponsesStream:
    return ResponsesStream(model, request=body)


def to_response(
    parsed: ParseResult | Sequence[Message],
    *,
    model: str = DEFAULT_MODEL,
    usage: Usage | None = None,
    finish_reason: str | None = None,
    request: Mapping[str, Any] | None = None,
) -> Json:
    """A `response` for parsed output."""
    return ResponsesStream(model, request=request).convert(parsed, finish_reason, usage)


class ResponsesStream(ParsedWriter):
    """Turns the parser's events into `response.*` events: `start`, `feed`, then `finish`."""

    def __init__(
        self, model: str = DEFAULT_MODEL, *, request: Mapping[str, Any] | None = None
    ) -> None:
        given = {key: value for key, value in (request or {}).items() if value is not None}
        super().__init__(model, shows_reasoning=given.get("include_reasoning", True))
        self._echoed = _echo(given)
        self._shows_token_ids = bool(given.get("return_token_ids"))
        self._seals = "reasoning.encrypted_content" in given.get("include", ())
        tools = self._echoed["tools"]
        self._namespaces = {tool["name"] for tool in tools if tool.get("type") == "namespace"}
        self._sequence = count()
        self._error: Json | None = None
        self._unclosed: Part | None = None
        self._completed_at: int | None = None

    def start(self) -> list[Json]:
        return [self._event("response.created", response=self.result()), *self.keep_alive()]

    def keep_alive(self) -> list[Json]:
        return [self._event("response.in_progress", response=self.result())]

    def fail(self, message: str) -> list[Json]:
        """End the reply with an error, keeping what was generated."""
        self._error = {"code": "server_error", "message": message}
        return [self._event("response.failed", response=self.result())]

    def result(self) -> Json:
        """The whole `response`, as it stands."""
        finish = self._finish
        is_cut = finish is not None and finish.reason == "length"
        status = "incomplete" if is_cut else "completed" if finish else "in_progress"
        output = [self._item(part, "completed") for part in self._parts]
        if output and status != "completed" and (self._unclosed or self._open):
            output[-1]["status"] = "incomplete"
        return {
            "id": f"resp_{self._token}",
            "object": "response",
            "created_at": self._created,
            "completed_at": self._completed_at,
            "model": self._model,
            "status": "failed" if self._error else status,
            "error": self._error,
            "incomplete_details": {"reason": "max_output_tokens"} if is_cut else None,
            "output": output,
            "usage": _usage(finish.usage) if finish and finish.usage else None,
            **self._echoed,
            **(self._prompt_ids() if finish else {}),
            **self._token_ids(),
            **self._report(),
        }

    def _began(self, part: Part) -> list[Json]:
        events = self._item_done("completed")
        item: Json = self._item(part, "in_progress") | (
            {} if part.kind == "call" else {"content": []}
        )
        events.append(
            self._event("response.output_item.added", output_index=part.position, item=item)
        )
        if part.kind != "call":
            events.append(self._about(part, "response.content_part.added", part=_content(part)))
        return events

    def _grew(self, part: Part, more: Text) -> list[Json]:
        return [self._text_event(part, "delta", more.logprobs, delta=more.text)]

    def _ended(self, part: Part, is_whole: bool) -> list[Json]:
        if part.kind == "call":
            events = [self._text_event(part, "done", **self._call_fields(part))]
        else:
            events = [
                self._text_event(part, "done", part.logprobs, text=part.text),
                self._about(part, "response.content_part.done", part=_content(part)),
            ]
        # Without a stop token, the item's status is known only from what comes next.
        self._unclosed = part
        return events + (self._item_done("completed") if is_whole else [])

    def _finished(self, finish: Finish) -> list[Json]:
        self._completed_at = None if finish.reason == "length" else int(time.time())
        response = self.result()
        part = self._unclosed
        events = self._item_done(response["status"])
        self._unclosed = part
        return [*events, self._event(f"response.{response['status']}", response=response)]

    def _item_done(self, status: str) -> list[Json]:
        part, self._unclosed = self._unclosed, None
        if part is None:
            return []
        item = self._item(part, status)
        return [self._event("response.output_item.done", output_index=part.position, item=item)]

    def _item(self, part: Part, status: str) -> Json:
        item: Json = {"type": _names(part)[0], "id": _item_id(part), "status": status}
        if part.kind == "call":
            return {**item, "call_id": part.call_id, **self._call_fields(part)}
        if part.kind == "answer":
            return {**item, "role": "assistant", "content": [_content(part)]}
        sealed = {"encrypted_content": seal(part.text)} if self._seals else {}
        return {**item, "summary": [], "content": [_content(part)], **sealed}

    def _call_fields(self, part: Part) -> Json:
        namespace = next((n for n in self._namespaces if part.tool.startswith(f"{n}.")), None)
        name = part.tool.removeprefix(f"{namespace}.") if namespace else part.tool
        fields = {"name": name, "input" if part.is_free_text else "arguments": part.text}
        return fields | ({"namespace": namespace} if namespace else {})

    def _text_event(
        self, part: Part, stage: str, logprobs: Sequence[Logprob] = (), **fields: Any
    ) -> Json:
        if part.kind == "answer":
            fields["logprobs"] = logprob_entries(logprobs)
        return self._about(part, f"{_names(part)[2]}.{stage}", **fields)

    def _about(self, part: Part, kind: str, /, **fields: Any) -> Json:
        if part.kind != "call":
            fields["content_index"] = 0
        return self._event(kind, item_id=_item_id(part), output_index=part.position, **fields)

    def _event(self, kind: str, /, **fields: Any) -> Json:
        return {"type": kind, "sequence_number": next(self._sequence), **fields}


def _echo(given: Json) -> Json:
    """The schema wants a field to be null where a request may leave it out."""
    echoed = {key: given.get(key, deepcopy(value)) for key, value in _ECHOED.items()}
    unsaid = {"description": None, "parameters": None, "strict": None}
    echoed["tools"] = [
        unsaid | tool if tool.get("type") == "function" else tool for tool in echoed["tools"]
    ]
    if echoed["reasoning"] is not None:
        echoed["reasoning"] = {"effort": None, "summary": None} | echoed["reasoning"]
    shape = echoed["text"].get("format") or {"type": "text"}
    if shape.get("type") == "json_schema":
        shape = {"description": None, "strict": False} | shape
    return echoed | {"text": echoed["text"] | {"format": shape}}


def _names(part: Part) -> tuple[str, str, str]:
    return _ITEMS["free text" if part.is_free_text else part.kind]


def _item_id(part: Part) -> str:
    return f"{_names(part)[1]}_{part.token}"


def _content(part: Part) -> Json:
    if part.kind == "reasoning":
        return {"type": "reasoning_text", "text": part.text}
    logprobs = logprob_entries(part.logprobs)
    return {"type": "output_text", "text": part.text, "annotations": [], "logprobs": logprobs}


def _usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.prompt_tokens,
        "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
        "output_tokens": usage.completion_tokens,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        "total_tokens": usage.prompt_tokens + usage.completion_tokens,
    }
