"""Writes OpenAI's Responses, with every field that the Open Responses schema requires."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from copy import deepcopy
from itertools import count
from typing import Any, NamedTuple

from harmony.chat import Message
from harmony.events import DEFAULT_MODEL, Finish, Logprob, Text, Usage
from harmony.nesting import Json
from harmony.parse import ParseResult
from harmony.wire.logprobs import to_entries
from harmony.wire.requests.encrypted import seal
from harmony.wire.writer import ParsedWriter, Part, Shown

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
# By the finish reasons of a reply that was cut: the reason in this API's words.
_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}


class _ItemNames(NamedTuple):
    type: str
    id_prefix: str
    # What the names of its text's events begin with.
    event_prefix: str


_ITEMS = {
    "reasoning": _ItemNames("reasoning", "rs", "response.reasoning_text"),
    "answer": _ItemNames("message", "msg", "response.output_text"),
    "call": _ItemNames("function_call", "fc", "response.function_call_arguments"),
}
_FREE_TEXT_CALL = _ItemNames("custom_tool_call", "ctc", "response.custom_tool_call_input")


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
        shown = Shown(
            reasoning=given.get("include_reasoning", True),
            token_ids=bool(given.get("return_token_ids")),
        )
        super().__init__(model, shown)
        self._echoed = _echo(given)
        self._seals = "reasoning.encrypted_content" in given.get("include", ())
        tools = self._echoed["tools"]
        self._namespaces = {tool["name"] for tool in tools if tool.get("type") == "namespace"}
        self._sequence = count()
        self._error: Json | None = None
        # A part that ended with no stop token. Its status is known only from what comes next.
        self._unclosed: Part | None = None
        self._completed_at: int | None = None

    def fail(self, message: str, code: str = "server_error") -> list[Json]:
        """End the reply with an error, keeping what was generated."""
        self._error = {"code": code, "message": message}
        return [self._event("response.failed", response=self.result())]

    def error_event(self, message: str, code: str) -> Json:
        """The event that some clients need, beside `response.failed`, to report an error."""
        return self._event("error", code=code, message=message, param=None)

    def result(self) -> Json:
        """The whole `response`, as it stands."""
        finish = self.turn.finish
        cut_by = _INCOMPLETE.get(finish.reason) if finish else None
        output = [self._item(part, "completed") for part in self._parts]
        if output and self._status() != "completed" and (self._unclosed or self._open):
            output[-1]["status"] = "incomplete"
        return {
            "id": f"resp_{self._unique_id}",
            "object": "response",
            "created_at": self._created,
            "completed_at": self._completed_at,
            "model": self._model,
            "status": self._status(),
            "error": self._error,
            "incomplete_details": {"reason": cut_by} if cut_by else None,
            "output": output,
            "usage": _usage(finish.usage) if finish and finish.usage else None,
            **self._echoed,
            **(self._prompt_ids() if finish else {}),
            **self._token_ids(),
            **self._report(),
        }

    def _status(self) -> str:
        if self._error:
            return "failed"
        if self.turn.finish is None:
            return "in_progress"
        return "incomplete" if self.turn.finish.reason in _INCOMPLETE else "completed"

    def _started(self) -> list[Json]:
        return [self._event("response.created", response=self.result()), *self._kept_alive()]

    def _kept_alive(self) -> list[Json]:
        """Codex counts this event, and no comment."""
        return [self._event("response.in_progress", response=self.result())]

    def _began(self, part: Part) -> list[Json]:
        events = self._item_done("completed")
        self._unclosed = None
        item = self._item(part, "in_progress")
        if part.kind != "call":
            item["content"] = []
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
        self._unclosed = part
        if is_whole:
            events += self._item_done("completed")
            self._unclosed = None
        return events

    def _finished(self, finish: Finish) -> list[Json]:
        status = self._status()
        if status == "completed":
            self._completed_at = int(time.time())
        return [*self._item_done(status), self._event(f"response.{status}", response=self.result())]

    def _item_done(self, status: str) -> list[Json]:
        part = self._unclosed
        if part is None:
            return []
        item = self._item(part, status)
        return [self._event("response.output_item.done", output_index=part.position, item=item)]

    def _item(self, part: Part, status: str) -> Json:
        item: Json = {"type": _names(part).type, "id": _item_id(part), "status": status}
        if part.kind == "call":
            return {**item, "call_id": part.call_id, **self._call_fields(part)}
        if part.kind == "answer":
            return {**item, "role": "assistant", "content": [_content(part)]}
        item |= {"summary": [], "content": [_content(part)]}
        if self._seals:
            item["encrypted_content"] = seal(part.text)
        return item

    def _call_fields(self, part: Part) -> Json:
        fields = {"name": part.tool, "input" if part.is_free_text else "arguments": part.text}
        for namespace in self._namespaces:
            if part.tool.startswith(f"{namespace}."):
                name = part.tool.removeprefix(f"{namespace}.")
                return fields | {"name": name, "namespace": namespace}
        return fields

    def _text_event(
        self, part: Part, stage: str, logprobs: Sequence[Logprob] = (), **fields: Any
    ) -> Json:
        if part.kind == "answer":
            fields["logprobs"] = to_entries(logprobs)
        return self._about(part, f"{_names(part).event_prefix}.{stage}", **fields)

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


def _names(part: Part) -> _ItemNames:
    return _FREE_TEXT_CALL if part.is_free_text else _ITEMS[part.kind]


def _item_id(part: Part) -> str:
    return f"{_names(part).id_prefix}_{part.unique_id}"


def _content(part: Part) -> Json:
    if part.kind == "reasoning":
        return {"type": "reasoning_text", "text": part.text}
    logprobs = to_entries(part.logprobs)
    return {"type": "output_text", "text": part.text, "annotations": [], "logprobs": logprobs}


def _usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.prompt_tokens,
        "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
        "output_tokens": usage.completion_tokens,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        "total_tokens": usage.prompt_tokens + usage.completion_tokens,
    }
