"""Writes Anthropic's Messages."""

from __future__ import annotations

from harmony.events import Finish, Text
from harmony.nesting import Json, load_json
from harmony.wire.writer import Part, Shown, Writer

_STOP_REASONS = {
    "stop": "end_turn",
    "tool_calls": "tool_use",
    "length": "max_tokens",
    "content_filter": "refusal",
}
# By a part's kind: the type of its deltas, and their field.
_DELTAS = {
    "reasoning": ("thinking_delta", "thinking"),
    "answer": ("text_delta", "text"),
    "call": ("input_json_delta", "partial_json"),
}
# Clients drop a thinking block that has no signature. Nothing checks this one.
_SIGNATURE = "harmony"


class MessagesStream(Writer):
    def __init__(self, model: str, *, request: Json) -> None:
        is_disabled = request.get("thinking", {}).get("type") == "disabled"
        super().__init__(model, Shown(reasoning=not is_disabled))

    def result(self) -> Json:
        return {
            "id": f"msg_{self._unique_id}",
            "type": "message",
            "role": "assistant",
            "model": self._model,
            "content": [_block(part) for part in self._parts],
            **self._ending(),
            "usage": self._usage(),
            **self._report(),
        }

    def _started(self) -> list[Json]:
        return [{"type": "message_start", "message": self.result()}]

    def _kept_alive(self) -> list[Json]:
        return [{"type": "ping"}]

    def _began(self, part: Part) -> list[Json]:
        block = _block(part)
        if part.kind == "reasoning":
            block["signature"] = ""  # It follows as a delta.
        return [{"type": "content_block_start", "index": part.position, "content_block": block}]

    def _grew(self, part: Part, more: Text) -> list[Json]:
        kind, field = _DELTAS[part.kind]
        return [_delta(part, {"type": kind, field: more.text})]

    def _ended(self, part: Part, is_whole: bool) -> list[Json]:
        stop = {"type": "content_block_stop", "index": part.position}
        if part.kind == "reasoning":
            return [_delta(part, {"type": "signature_delta", "signature": _SIGNATURE}), stop]
        return [stop]

    def _finished(self, finish: Finish) -> list[Json]:
        delta = {"type": "message_delta", "delta": self._ending(), "usage": self._usage()}
        return [delta | self._report(), {"type": "message_stop"}]

    def _ending(self) -> Json:
        finish = self.turn.finish
        if finish is None:
            reason = None
        elif finish.stop_string:
            reason = "stop_sequence"
        elif finish.is_context_full:
            reason = "model_context_window_exceeded"
        else:
            reason = _STOP_REASONS[finish.reason]
        return {"stop_reason": reason, "stop_sequence": finish.stop_string if finish else None}

    def _usage(self) -> Json:
        usage = self.turn.usage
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
