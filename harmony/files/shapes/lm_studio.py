"""The chats that LM Studio keeps as `*.conversation.json`.

A message keeps every version that was tried. The assistant's are lists of steps, and its reasoning
is a step with the style "thinking".
"""

from collections.abc import Mapping
from typing import Any

from harmony.files.reading import Reading, ReadOptions, new_history, reading_of
from harmony.files.records import at_path
from harmony.files.shapes.view import RowView
from harmony.wire.requests.answers import add_reply_text
from harmony.wire.requests.content import left_out
from harmony.wire.requests.history import History, json_text
from harmony.wire.requests.node import Node
from harmony.wire.requests.openai import call_id_of

_FINISHED = (None, "eosFound", "stopStringFound", "toolCalls")


def is_chat(row: RowView) -> bool:
    return "versions" in row.message_keys


def read_chat(row: RowView, options: ReadOptions) -> Reading:
    history = new_history(is_log=True)
    messages = row.required_messages()
    # All but the messages' text is the state of the app. What is lost of that text gets a warning.
    row.node.ignore(tuple(row.fields))
    messages.take()
    settings = _settings(row.fields.get("perChatPredictionConfig"))
    history.declared.set_effort(Node(settings.get("reasoningEffort"), "reasoningEffort"))
    instructions = settings.get("systemPrompt") or row.fields.get("systemPrompt")
    history.add_instructions(Node(instructions, "systemPrompt").optional_text() or "")
    for message in messages.items():
        _add_version(_selected_version(message), history)
    return reading_of(history, options)


def _settings(config: object) -> dict[str, Any]:
    """A configuration's values by the last word of their keys, as in `llm.prediction.tools`."""
    fields = at_path(config, "fields")
    settings = {}
    for field in fields if isinstance(fields, list) else ():
        name = str(at_path(field, "key")).rpartition(".")[2]
        settings[name] = at_path(field, "value")
    return settings


def _selected_version(message: Node) -> Node:
    versions = list(message.get("versions").items())
    selected = message.get("currentlySelected").value or 0
    if type(selected) is not int or not 0 <= selected < len(versions):
        raise message.error("currentlySelected names none of its versions.")
    return versions[selected]


def _add_version(version: Node, history: History) -> None:
    role = version.get("role")
    if role.text() == "user":
        history.add_user(_text_in(version, history))
    elif role.text() == "system":
        history.add_instructions(_text_in(version, history))
    elif role.text() != "assistant":
        raise role.error(f'"{role.text()}" is no role. Use system, user or assistant.')
    elif version.get("steps"):
        for step in version.get("steps").items():
            # The other steps are what the app showed meanwhile, such as a tool's status.
            if step.get("type").value == "contentBlock":
                _add_step(step, history)
    else:
        _add_step(version, history)


def _add_step(step: Node, history: History) -> None:
    fields = step.mapping()
    tools = _settings(at_path(fields, "genInfo", "predictionConfig")).get("tools")
    if isinstance(tools, Mapping):
        history.declared.add_tools(Node(tools.get("tools"), step.path), may_redefine=True)
    was_cut = at_path(fields, "genInfo", "stats", "stopReason") not in _FINISHED
    with history.marked(was_cut=was_cut):
        text = _text_in(step, history)
        if at_path(fields, "style", "type") == "thinking":
            history.add_reasoning(text)
        elif text.strip():
            add_reply_text(text, step.get("content"), history)
        for part in _parts(step):
            _add_tool_part(part, history)


def _add_tool_part(part: Node, history: History) -> None:
    kind = part.get("type").value
    call_id = call_id_of(part.first("callId", "toolCallRequestId"))
    if kind == "toolCallRequest":
        history.add_call(part, call_id)
    elif kind == "toolCallResult":
        history.add_result(part, call_id, None, json_text(part.get("content")))


def _text_in(holder: Node, history: History) -> str:
    if isinstance(holder.get("content").value, str):
        return holder.get("content").text()
    texts = []
    for part in _parts(holder):
        kind = part.get("type").text()
        if part.get("isStructural").value:  # A tag or a header, which the step's style stands for.
            continue
        if kind == "text":
            texts.append(part.get("text").text())
        elif kind not in ("toolCallRequest", "toolCallResult"):
            texts.append(left_out(part, kind, history.declared))
    return "".join(texts)


def _parts(holder: Node) -> list[Node]:
    content = holder.get("content")
    return [] if isinstance(content.value, str) else list(content.items())
