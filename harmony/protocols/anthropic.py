"""Anthropic's Messages."""

from __future__ import annotations

from dataclasses import replace

from harmony.encoding import HarmonyEncoding
from harmony.events import Finish, Text, Usage
from harmony.inference.request import Request
from harmony.nesting import Json, load_json
from harmony.protocols import fields as f
from harmony.protocols.writer import Part, Writer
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
        "anthropic_beta anthropic_version betas cache_control context_management diagnostics "  # noqa: SIM905
        "inference_geo metadata service_tier speed".split()
    ),
)

_MODES = {"auto": "auto", "any": "required", "tool": "required", "none": "none"}
_STOP_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens"}
# By a part's kind: the type of its deltas, and their field.
_DELTAS = {
    "reasoning": ("thinking_delta", "thinking"),
    "answer": ("text_delta", "text"),
    "call": ("input_json_delta", "partial_json"),
}
# Clients drop a thinking block that has no signature. Nothing checks this one.
_SIGNATURE = "harmony"


def read(body: Json, encoding: HarmonyEncoding, recall: f.Recall | None = None) -> Request:
    FIELDS.check(body)
    request = Node(body)
    choice, budget = request.get("tool_choice"), request.get("thinking").get("budget_tokens")
    kind = choice.get("type").optional_text() or "auto"
    if kind not in _MODES:
        raise choice.error("its type must be auto, any, tool or none.")
    turn = f.make_request(
        read_anthropic(request, serving=True, recall=f.reasoning_from(recall)),
        encoding,
        f.read_sampling(body, stop=body.get("stop_sequences"), reasoning_budget=budget.value),
        (_MODES[kind], [choice] if kind == "tool" else None),
        recall,
    )
    # In this API, text from the assistant at the end is the start of its answer.
    return replace(turn, prefill=turn.conversation.messages[-1].channel == "final")


def write(body: Json, model: str) -> MessagesStream:
    is_disabled = body.get("thinking", {}).get("type") == "disabled"
    return MessagesStream(model, shows_reasoning=not is_disabled)


class MessagesStream(Writer):
    def start(self) -> list[Json]:
        return [{"type": "message_start", "message": self.result()}]

    def keep_alive(self) -> list[Json]:
        return [{"type": "ping"}]

    def result(self) -> Json:
        return {
            "id": f"msg_{self._token}",
            "type": "message",
            "role": "assistant",
            "model": self._model,
            "content": [_block(part) for part in self._parts],
            **self._ending(),
            "usage": self._usage(),
            **self._report(),
        }

    def _began(self, part: Part) -> list[Json]:
        block = _block(part) | ({"signature": ""} if part.kind == "reasoning" else {})
        return [{"type": "content_block_start", "index": part.position, "content_block": block}]

    def _grew(self, part: Part, more: Text) -> list[Json]:
        kind, field = _DELTAS[part.kind]
        return [_delta(part, {"type": kind, field: more.text})]

    def _ended(self, part: Part, is_whole: bool) -> list[Json]:
        signed = [_delta(part, {"type": "signature_delta", "signature": _SIGNATURE})]
        stop = {"type": "content_block_stop", "index": part.position}
        return [*(signed if part.kind == "reasoning" else ()), stop]

    def _finished(self, finish: Finish) -> list[Json]:
        delta = {"type": "message_delta", "delta": self._ending(), "usage": self._usage()}
        return [delta | self._report(), {"type": "message_stop"}]

    def _ending(self) -> Json:
        finish = self._finish
        found = finish and finish.stop_string
        reason = "stop_sequence" if found else finish and _STOP_REASONS[finish.reason]
        return {"stop_reason": reason, "stop_sequence": found}

    def _usage(self) -> Json:
        usage = (self._finish and self._finish.usage) or Usage(len(self._prompt), 0)
        return {
            "input_tokens": usage.prompt_tokens - usage.cached_tokens,
            "cache_read_input_tokens": usage.cached_tokens,
            "cache_creation_input_tokens": 0,
            "output_tokens": usage.completion_tokens,
        }


def _block(part: Part) -> Json:
    if part.kind == "call":
        arguments = {"input": part.text} if part.is_free_text else load_json(part.text or "{}")
        return {"type": "tool_use", "id": part.call_id, "name": part.tool, "input": arguments}
    if part.kind == "reasoning":
        return {"type": "thinking", "thinking": part.text, "signature": _SIGNATURE}
    return {"type": "text", "text": part.text}


def _delta(part: Part, delta: Json) -> Json:
    return {"type": "content_block_delta", "index": part.position, "delta": delta}
