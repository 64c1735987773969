"""`from_openai`: a Chat Completions or Responses request as a conversation."""

from collections.abc import Mapping, Sequence
from typing import Any

from harmony.chat import Conversation
from harmony.openai.declarations import Declarations
from harmony.openai.encrypted import unseal
from harmony.openai.history import History, Recall, json_text
from harmony.openai.node import Node

REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking", "reasoning_text")

_TEXT_PARTS = ("text", "input_text", "output_text", "refusal")
_REASONING_PARTS = ("thinking", "reasoning", "reasoning_text", "summary_text")
_MEDIA_PARTS = ("image", "image_url", "input_image", "input_audio", "input_file", "audio_url")
_STORED_ELSEWHERE = ("previous_response_id", "conversation")


def from_openai(
    request_or_messages: Mapping[str, Any] | Sequence[Any], *, keep_reasoning: bool = False
) -> Conversation:
    """Read a request of either shape, or a bare list of messages or input items.

    Reasoning from before the last user message is dropped, as the format asks, unless
    `keep_reasoning` is set. What Harmony cannot say raises an `InputError` that names it.
    """
    return read_openai(Node.of(request_or_messages)).conversation(keep_reasoning)


def read_openai(request: Node, *, serving: bool = False, recall: Recall | None = None) -> History:
    """`serving` leaves out, with a warning, what would otherwise end an agent's run for good."""
    if isinstance(request.value, list | tuple):
        request = Node({"messages": request.value})
    for field in _STORED_ELSEWHERE:
        if request.get(field).value:
            raise request.get(field).error("refers to history on a server. Send the messages.")
    if isinstance(request.get("prompt").value, Mapping):
        raise request.get("prompt").error("refers to a prompt on a server. Send its text.")
    items = request.get("messages") or request.get("input")
    if not items:
        raise request.error('it has neither "messages" nor "input".')
    declared = Declarations(serving=serving)
    declared.read(request)
    history = History(declared, recall)
    for field in ("instructions", "system"):
        history.instruct(_text(request.get(field)))
    if isinstance(items.value, str) and items.path == "input":
        history.ask(items.text(), None)
    else:
        for item in items.items():
            _read_item(item, history)
    return history


def _read_item(item: Node, history: History) -> None:
    item.mapping()
    kind = item.get("type").optional_text() or "message"
    warnings = history.declared.warnings
    if kind == "message":
        _read_message(item, history)
    elif kind == "reasoning":
        text = _text(item.get("content"), _REASONING_PARTS + _TEXT_PARTS)
        encrypted = item.get("encrypted_content").optional_text()
        text = text or unseal(encrypted or "") or _text(item.get("summary"), _REASONING_PARTS)
        if encrypted and not text:
            warnings.append(item.error("another server's encrypted reasoning cannot be read."))
        history.reason(text)
    elif kind == "function_call":
        history.call(item, _id(item.get("call_id") or item.get("id")))
    elif kind == "custom_tool_call":
        call_id = _id(item.get("call_id") or item.get("id"))
        history.call(item, call_id, arguments=item.get("input"), is_free_text=True)
    elif kind in ("function_call_output", "custom_tool_call_output"):
        text = result_text(item.get("output"), history.declared)
        history.result(item, _id(item.get("call_id")), None, text)
    elif history.declared.serving and kind.endswith(("_call", "_output")):
        warnings.append(item.error(f'the "{kind}" of a built-in tool is left out.'))
    else:
        raise item.error(f'Harmony has no item of type "{kind}".')


def _read_message(message: Node, history: History) -> None:
    written = message.get("role").text()
    role = written.strip().lower()
    name = message.get("name").optional_text()
    content = message.get("content")
    if role in ("system", "developer"):
        history.instruct(_text(content))
    elif role == "user":
        history.ask(_text(content) if content else content.text(), name)
    elif role == "assistant":
        _read_assistant(message, name, history)
    elif role in ("tool", "function"):
        text = result_text(content, history.declared)
        history.result(message, _id(message.get("tool_call_id")), name, text)
    else:
        raise message.get("role").error(
            f'"{written}" is no role. Use system, developer, user, assistant or tool.'
        )
    if role != "assistant" and message.get("tool_calls").value:
        raise message.get("tool_calls").error("only the assistant can call tools.")
    for field in ("audio", "images"):
        if message.get(field).value:
            raise message.get(field).error(f"Harmony holds only text, not {field}.")


def _read_assistant(message: Node, name: str | None, history: History) -> None:
    content = message.get("content")
    parts = _parts(content, _TEXT_PARTS + _REASONING_PARTS)
    # Servers often send the same reasoning under two names.
    thoughts = [_reasoning_text(message.get(field)) for field in REASONING_FIELDS]
    thoughts.append("".join(text for kind, text in parts if kind in _REASONING_PARTS))
    if not any(thoughts):
        details = message.get("reasoning_details").items()
        thoughts = ["".join(_text(part.get("text") or part.get("summary")) for part in details)]
    for thought in dict.fromkeys(thoughts):
        history.reason(thought, name)

    calls = list(message.get("tool_calls").items())
    if message.get("function_call"):
        calls.append(message.get("function_call"))
    said = "".join(text for kind, text in parts if kind in _TEXT_PARTS)
    said += _text(message.get("refusal"))
    if said or not (calls or any(thoughts)):
        is_preamble = message.get("phase").value == "commentary"
        history.answer(said, name, "commentary" if is_preamble else "final")
    for call in calls:
        kind, call_id = call.get("type").optional_text() or "function", _id(call.get("id"))
        if kind == "function":
            history.call(call.get("function") or call, call_id, name)
        elif kind == "custom":
            custom = call.get("custom")
            history.call(custom, call_id, name, arguments=custom.get("input"), is_free_text=True)
        else:
            raise call.error(f'Harmony has no call of type "{kind}". Use a function.')


def _reasoning_text(reasoning: Node) -> str:
    if isinstance(reasoning.value, Mapping):
        reasoning = reasoning.get("text") or reasoning.get("content")
    return _text(reasoning, _REASONING_PARTS + _TEXT_PARTS)


def result_text(result: Node, declared: Declarations, separator: str = "") -> str:
    value = result.value
    is_parts = isinstance(value, list) and any(
        isinstance(part, Mapping) and part.get("type") in (*_TEXT_PARTS, *_MEDIA_PARTS, "document")
        for part in value
    )
    if not is_parts:
        return json_text(result) if result else ""
    texts = []
    for part in result.items():
        kind = None if isinstance(part.value, str) else part.get("type").optional_text()
        if declared.serving and kind and kind not in _TEXT_PARTS:
            # The agent cannot take a result back, so the model is told what it is missing.
            declared.warnings.append(part.error(f'the "{kind}" in this result is left out.'))
            texts.append(f"[{kind} left out: you can read only text]")
        else:
            texts.append(_part(part, _TEXT_PARTS)[1])
    return separator.join(texts)


def _text(content: Node, allowed: tuple[str, ...] = _TEXT_PARTS) -> str:
    return "".join(text for _, text in _parts(content, allowed))


def _parts(content: Node, allowed: tuple[str, ...]) -> list[tuple[str, str]]:
    if isinstance(content.value, Mapping):
        return [_part(content, allowed)]
    if not isinstance(content.value, list | tuple):
        return [("text", content.text())] if content else []
    return [_part(part, allowed) for part in content.items()]


def _part(part: Node, allowed: tuple[str, ...]) -> tuple[str, str]:
    if isinstance(part.value, str):
        return "text", part.text()
    kind = part.get("type").optional_text() or "text"
    if kind not in allowed:
        raise part.error(
            f'Harmony holds only text here, not a part of type "{kind}". '
            "Remove it, or describe it in words."
        )
    return kind, (part.get(kind) or part.get("text")).text()


def _id(node: Node) -> str | None:
    return str(node.value) if isinstance(node.value, int) else node.optional_text()
