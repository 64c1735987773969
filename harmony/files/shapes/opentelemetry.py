"""Spans that follow OpenTelemetry's conventions for generative AI.

They come as the SDK's console exporter prints them, or in OTLP's JSON, as a collector saves them.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from harmony.files.reading import Reading, ReadOptions, new_history, reading_of
from harmony.files.records import at_path
from harmony.files.shapes.view import RowView
from harmony.wire.endings import ending_of
from harmony.wire.requests.answers import add_reply_text
from harmony.wire.requests.content import left_out, result_text
from harmony.wire.requests.history import History
from harmony.wire.requests.node import Node
from harmony.wire.requests.openai import call_id_of

_INPUT = "gen_ai.input.messages"
_OUTPUT = "gen_ai.output.messages"
_INSTRUCTIONS = "gen_ai.system_instructions"
_TOOLS = "gen_ai.tool.definitions"

# A backend's export may have the attributes as columns of their own.
KEYS = ("attributes", _INPUT, _OUTPUT)


def spans_in(export: object) -> list[Any] | None:
    """The spans that hold messages, if this is an OTLP export, or a span of any kind."""
    if not isinstance(export, Mapping):
        return None
    if "resourceSpans" in export:
        spans = [
            span
            for resource in _items(export, "resourceSpans")
            for scope in _items(resource, "scopeSpans")
            for span in _items(scope, "spans")
        ]
    elif at_path(export, "context", "span_id") and "attributes" in export:
        spans = [export]
    else:
        return None
    return [span for span in spans if _has_messages(span)]


def is_model_span(row: RowView) -> bool:
    return _has_messages(row.fields)


def read_span(row: RowView, options: ReadOptions) -> Reading:
    history = new_history(is_log=True)
    row.node.ignore(tuple(row.fields))  # The rest says when and where the span ran.
    attributes = _attributes(row.fields)
    content = Node({key: attributes.get(key) for key in (_INSTRUCTIONS, _TOOLS, _INPUT, _OUTPUT)})
    history.declared.add_tools(content.get(_TOOLS))
    _add_parts("system", content.get(_INSTRUCTIONS).decoded(), history)
    for message in content.get(_INPUT).decoded().items():
        _add_message(message, history)
    for position, message in enumerate(content.get(_OUTPUT).decoded().items()):
        if position == 0:
            _add_message(message, history)
        else:
            message.take()
            history.declared.warn(message, "only the first choice is read here.")
    return reading_of(history, options).with_losses(content.unread())


def _add_message(message: Node, history: History) -> None:
    role = message.ignore(("name",)).get("role")
    if role.text() not in ("system", "developer", "user", "assistant", "tool"):
        raise role.error(f'"{role.text()}" is no role. Use system, user, assistant or tool.')
    reason = message.get("finish_reason").optional_text()
    # The conventions spell the ending at a call in the singular.
    was_cut = bool(reason) and reason != "tool_call" and ending_of(reason) != "stop"
    with history.marked(was_cut=was_cut):
        _add_parts(role.text(), message.get("parts"), history)


def _add_parts(role: str, parts: Node, history: History) -> None:
    texts = []
    calls = []
    for part in parts.items():
        kind = part.get("type").text()
        if kind == "text":
            texts.append(part.get("content").text())
        elif kind == "reasoning":
            history.add_reasoning(part.get("content").text())
        elif kind == "tool_call":
            calls.append(part)
        elif kind == "tool_call_response":
            # Early versions of the conventions' examples say "result".
            text = result_text(part.first("response", "result"), history.declared)
            name = part.get("name").optional_text()
            history.add_result(part, call_id_of(part.get("id")), name, text)
        else:
            texts.append(left_out(part, kind, history.declared))
    text = "\n\n".join(texts)
    if text and role == "assistant":
        add_reply_text(text, parts, history)
    elif text and role in ("system", "developer"):
        history.add_instructions(text)
    elif text and role == "tool":
        history.add_result(parts, None, None, text)
    elif text:
        history.add_user(text)
    for call in calls:
        history.add_call(call, call_id_of(call.get("id")))


def _has_messages(span: object) -> bool:
    if not isinstance(span, Mapping):
        return False
    attributes = _attributes(span)
    return bool(attributes.get(_INPUT) or attributes.get(_OUTPUT))


def _attributes(span: Mapping[str, Any]) -> Mapping[str, Any]:
    attributes = span.get("attributes")
    if isinstance(attributes, list):
        return _plain_pairs(attributes)
    return attributes if isinstance(attributes, Mapping) else span


def _plain_pairs(pairs: list[Any]) -> dict[str, Any]:
    return {str(at_path(pair, "key")): _plain_value(at_path(pair, "value")) for pair in pairs}


def _plain_value(value: object) -> Any:
    """OTLP wraps each value in an object whose one key names its type."""
    if not isinstance(value, Mapping) or len(value) != 1:
        return None
    ((kind, inner),) = value.items()
    if kind == "arrayValue":
        return [_plain_value(item) for item in _items(inner, "values")]
    if kind == "kvlistValue":
        return _plain_pairs(list(_items(inner, "values")))
    if kind == "intValue" and str(inner).removeprefix("-").isdecimal():
        return int(str(inner)[:20])  # JSON has no 64-bit integers, so they come as text.
    return inner


def _items(holder: object, key: str) -> Iterator[Any]:
    items = at_path(holder, key)
    return iter(items if isinstance(items, list) else ())
