"""What servers send back: OpenAI's three APIs, Anthropic's, Ollama's and the
native routes of llama.cpp and vLLM."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from harmony.wire.merging import REASONING_FIELDS
from harmony.wire.requests import known_fields
from harmony.wire.requests.anthropic import add_blocks
from harmony.wire.requests.history import History
from harmony.wire.requests.node import Node
from harmony.wire.requests.openai import add_assistant, add_item

# What a server says about its reply: none of it is the model's text.
_ABOUT_A_REPLY = known_fields.REQUEST | {
    *("object", "type", "role", "status", "system_fingerprint", "finish_reason", "stop_reason"),
    *("native_finish_reason", "done_reason", "stop_sequence", "stop_type", "stopping_word"),
    *("logprobs", "prompt_logprobs", "token_ids", "prompt_token_ids", "tokens", "context"),
    *("timings", "generation_settings", "incomplete_details", "output_text", "obfuscation"),
    *("content_filter_results", "prompt_filter_results", "x_groq", "harmony", "billing"),
    # Responses repeats its request.
    *("instructions", "tools", "text", "reasoning", "previous_response_id", "prompt", "details"),
}
_CUT = ("length", "max_tokens", "incomplete")


class Choice(NamedTuple):
    """`raw` is the text, if the server sent nothing else. `add` writes it into a conversation."""

    node: Node
    raw: str | list[int] | None
    add: Callable[[History], object]
    was_cut: bool


# What marks a reply, for each kind of server.
_REPLY_EVIDENCE: dict[str, Callable[[Mapping[str, Any]], object]] = {
    "OpenAI's Completions": lambda reply: (
        _are_items(reply.get("choices"), "message", "text", "delta", "index")
        or (reply.get("choices") == [] and "usage" in reply)
    ),
    "OpenAI's Responses": lambda reply: (
        reply.get("object") == "response"
        or ("input" not in reply and _are_items(reply.get("output"), "type"))
    ),
    "Anthropic's Messages": lambda reply: reply.get("type") == "message" and "stop_reason" in reply,
    "Ollama": lambda reply: "done" in reply and ("response" in reply or "message" in reply),
    "llama.cpp": lambda reply: "content" in reply and isinstance(reply.get("stop"), bool),
    "vLLM's offline output": lambda reply: _are_items(reply.get("outputs"), "token_ids"),
    "TGI": lambda reply: isinstance(reply.get("generated_text"), str),
    "an error": lambda reply: (
        reply.keys() <= {"error", "type", "request_id"}
        and _are_items([reply.get("error")], "message")
    ),
}
REPLY_MARKS = frozenset(
    ("choices", "output", "stop_reason", "done", "stop", "outputs", "generated_text", "error")
)


def is_reply(value: object) -> bool:
    if not isinstance(value, Mapping) or REPLY_MARKS.isdisjoint(value):
        return False
    return any(is_marked(value) for is_marked in _REPLY_EVIDENCE.values())


def choices_of(reply: Node) -> list[Choice]:
    fields = reply.ignore(_ABOUT_A_REPLY).mapping()
    if error := fields.get("error"):
        said = error.get("message") if isinstance(error, Mapping) else error
        if not any(fields.get(key) for key in ("choices", "output", "content", "response")):
            raise reply.get("error").error(f"the server sent no reply, but this error: {said}")
    if many := reply.first("choices", "outputs"):
        if not many.value:
            raise many.error("the reply holds no choice.")
        return [_choice(choice.ignore(_ABOUT_A_REPLY)) for choice in many.items()]
    return [_choice(reply)]


def _choice(node: Node) -> Choice:
    fields = node.mapping()
    endings = ("finish_reason", "done_reason", "stop_reason", "status")
    was_cut = any(fields.get(key) in _CUT for key in endings) or fields.get("done") is False
    if isinstance(fields.get("output"), list):
        return Choice(node, None, partial(_add_items, node.get("output")), was_cut)
    if isinstance(fields.get("content"), list):
        return Choice(node, None, partial(add_blocks, "assistant", node.get("content")), was_cut)
    message = (node.first("message", "delta") or node).ignore(known_fields.MESSAGE | {"role"})
    content = message.first("content", "text", "response", "generated_text")
    was_parsed = any(message.mapping().get(key) for key in ("tool_calls", *REASONING_FIELDS))
    raw: str | list[int] | None = (
        None if was_parsed or not isinstance(content.value, str) else content.value
    )
    ids = fields.get("token_ids") or fields.get("tokens")
    if ids and isinstance(ids, list) and all(type(token) is int for token in ids):
        raw = ids
    return Choice(node, raw, partial(add_assistant, message, content), was_cut)


def _are_items(value: object, *keys: str) -> bool:
    """Whether it is a list whose first item has one of these keys."""
    first = value[0] if isinstance(value, list) and value else None
    return isinstance(first, Mapping) and not first.keys().isdisjoint(keys)


def _add_items(items: Node, history: History) -> None:
    for item in items.items():
        add_item(item, history)
