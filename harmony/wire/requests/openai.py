"""`from_openai`: a Chat Completions or Responses request as a conversation."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from harmony.chat import Conversation
from harmony.chat.content import CHANNELS
from harmony.chat.message import NOT_TOOLS
from harmony.wire.merging import REASONING_FIELDS
from harmony.wire.requests import known_fields
from harmony.wire.requests.declarations import Declarations
from harmony.wire.requests.encrypted import unseal
from harmony.wire.requests.history import History, Recall, json_text
from harmony.wire.requests.node import Node, OnWarning, report, without_repeats

_TEXT_PARTS = ("text", "input_text", "output_text", "refusal")
_REASONING_PARTS = ("thinking", "reasoning", "reasoning_text", "summary_text")
_MEDIA_PARTS = ("image", "image_url", "input_image", "input_audio", "input_file", "audio_url")
_HARMONY_OPENINGS = ("<|channel|>", "<|start|>")
_STORED_ELSEWHERE = ("previous_response_id", "conversation")

# Code comes first, so that a tag inside it is passed over. Some templates write the opening tag
# into the prompt, which leaves only the closing one in the text.
_THINK_TAG = re.compile(r"(?s)```.*?```|`[^`\n]*`|<(?P<closes>/?)think(?:ing)?>")
_THINK_END = re.compile(r"</think(?:ing)?>|\Z")


def from_openai(
    request_or_messages: Mapping[str, Any] | Sequence[Any],
    *,
    keep_reasoning: bool = False,
    on_warning: OnWarning | None = None,
) -> Conversation:
    """Read a request of either shape, or a bare list of messages or input items.

    Reasoning from before the last user message is dropped, as the format asks, unless
    `keep_reasoning` is set. What Harmony cannot say raises an `InputError` that names it. A field
    that is left out gives an `InputWarning`, to `on_warning` or else to Python's `warnings`.
    """
    history = read_openai(Node(request_or_messages))
    report(history.declared.warnings, on_warning)
    return history.conversation(keep_reasoning)


def read_openai(request: Node, *, serving: bool = False, recall: Recall | None = None) -> History:
    """`serving` leaves out, with a warning, what would otherwise end an agent's run for good."""
    if isinstance(request.value, list | tuple):
        request = Node({"messages": request.value})
    history = History(Declarations(serving=serving), recall)
    add_openai_request(request, history)
    warn_of_unread(request, history.declared)
    return history


def warn_of_unread(request: Node, declared: Declarations) -> None:
    if declared.serving:  # A server checks the request's own fields, of which it knows more.
        request.ignore(tuple(request.mapping()))
    declared.warnings[:] = without_repeats([*declared.warnings, *request.unread()])


def add_openai_request(request: Node, history: History, items: Node | None = None) -> None:
    fields = request.mapping()
    for field in _STORED_ELSEWHERE:
        if fields.get(field) and request.get(field) is not items:
            raise request.get(field).error("refers to history on a server. Send the messages.")
    if "prompt" in fields and isinstance(fields["prompt"], Mapping):
        raise request.get("prompt").error("refers to a prompt on a server. Send its text.")
    items = request.first("messages", "input") if items is None else items
    if not items:
        raise request.error('it has neither "messages" nor "input".')
    add_settings(request, history)
    if isinstance(items.value, str) and items is request.get("input"):
        history.ask(items.text(), None)
    else:
        for item in items.decoded().items():
            add_item(item, history)


def add_settings(request: Node, history: History) -> None:
    """Tools, instructions and the rest of what stands beside the messages."""
    history.declared.read(request)
    for field in ("instructions", "system", "system_prompt"):
        if field in request.mapping():
            history.instruct(text_of(request.get(field)))


def add_item(item: Node, history: History) -> None:
    """A message of Chat Completions, or an item of Responses."""
    if type(item.value) is dict and _add_plain_message(item.value, history):
        item.take()
        return
    item.decoded().ignore(known_fields.MESSAGE).mapping()
    teaches = history.teaches
    history.teaches &= is_taught(item)
    _add_item_by_type(item, item.get("type").optional_text() or "message", history)
    history.teaches = teaches


def _add_plain_message(message: dict[str, Any], history: History) -> bool:
    """Most messages of a dataset are a role and a text, which need no closer look."""
    role, text, thought = message.get("role"), message.get("content"), message.get("thinking")
    if type(text) is not str or len(message) != 2 + (type(thought) is str):
        return False
    if role == "user" and thought is None:
        history.ask(text, None)
    elif role == "assistant" and text and "<|" not in text and not _may_hold_think_tag(text):
        history.reason(thought or "")
        history.answer(text)
    else:
        return False
    return True


def is_taught(message: Node) -> bool:
    """OpenAI's fine-tuning files mark a message that should not be learnt with `weight: 0`."""
    weight = message.get("weight")
    if weight.take() not in (None, 0, 1):
        raise weight.error("must be 0 or 1: a token is either taught or not.")
    return bool(weight.value != 0)


def _add_item_by_type(item: Node, kind: str, history: History) -> None:
    declared = history.declared
    if kind == "message":
        _add_message(item, history)
    elif kind == "reasoning":
        text = text_of(item.get("content"), _REASONING_PARTS + _TEXT_PARTS)
        encrypted = item.get("encrypted_content").optional_text()
        text = text or unseal(encrypted or "") or text_of(item.get("summary"), _REASONING_PARTS)
        item.ignore(("summary",))
        if encrypted and not text:
            problem = "another server's encrypted reasoning cannot be read."
            declared.warnings.append(item.warning(problem))
        history.reason(text)
    elif kind == "function_call":
        history.call(item, call_id_of(item.first("call_id", "id")))
    elif kind == "custom_tool_call":
        call_id = call_id_of(item.first("call_id", "id"))
        history.call(item, call_id, arguments=item.get("input"), is_free_text=True)
    elif kind in ("function_call_output", "custom_tool_call_output"):
        text = result_text(item.ignore(known_fields.RESULT).get("output"), declared)
        name = item.get("name").optional_text()
        history.result(item, call_id_of(item.get("call_id")), name, text)
    elif declared.is_log or (declared.serving and kind.endswith(("_call", "_output"))):
        item.take()
        declared.warnings.append(item.warning(f'the "{kind}" of a built-in tool is left out.'))
    else:
        raise item.error(f'Harmony has no item of type "{kind}".')


def _add_message(message: Node, history: History) -> None:
    written = message.get("role").text()
    role = written.strip().lower()
    content = message.first("content", "text")
    if role in ("system", "developer"):
        history.instruct(text_of(content))
    elif role == "user":
        is_logged = history.declared.is_log and isinstance(content.value, list)
        text = result_text(content, history.declared) if is_logged else text_of(content)
        history.ask(text if content else content.text(), message.get("name").optional_text())
    elif role == "assistant":
        add_assistant(message, content, history)
    elif role in ("tool", "function"):
        add_result(message, content, history)
    else:
        raise message.get("role").error(
            f'"{written}" is no role. Use system, developer, user, assistant or tool.'
        )
    fields = message.mapping()
    if role != "assistant" and fields.get("tool_calls"):
        raise message.get("tool_calls").error("only the assistant can call tools.")
    for field in ("audio", "images"):
        if fields.get(field):
            raise message.get(field).error(f"Harmony holds only text, not {field}.")


def add_result(message: Node, content: Node, history: History) -> None:
    name = message.ignore(known_fields.RESULT).first("name", "tool_name").optional_text()
    text = result_text(content, history.declared)
    history.result(message, call_id_of(message.get("tool_call_id")), name, text)


def add_assistant(message: Node, content: Node, history: History) -> None:
    name = message.get("name").optional_text()
    channel = message.get("channel")
    if channel.optional_text() not in (None, *CHANNELS):
        raise channel.error(f'"{channel.value}" is no channel. Use {", ".join(CHANNELS)}.')
    parts = _parts(content, _TEXT_PARTS + _REASONING_PARTS)
    said = "".join(text for kind, text in parts if kind in _TEXT_PARTS)
    said += text_of(message.get("refusal"))
    warn_of_control_tokens(said, content, history)
    recipient = message.get("recipient")
    is_call = recipient.optional_text() not in (None, *NOT_TOOLS)
    tagged, said = ("", said) if is_call else split_think_tags(said)

    # Servers often send the same reasoning under two names.
    fields = message.mapping()
    thoughts = [_reasoning_text(message.get(key)) for key in REASONING_FIELDS if fields.get(key)]
    thoughts += ["".join(text for kind, text in parts if kind in _REASONING_PARTS), tagged]
    if not any(thoughts):
        details = message.get("reasoning_details").items()
        thoughts = ["".join(_detail_text(detail, history.declared) for detail in details)]
    for thought in dict.fromkeys(thoughts):
        history.reason(thought, name)

    calls = _calls_of(message)
    if is_call:
        message.ignore(("content_type",))
        function = Node({"name": recipient.value, "arguments": said}, recipient.path)
        history.call(function, None, name, is_free_text=not said.lstrip().startswith("{"))
    elif channel.value == "analysis":
        history.reason(said, name)
    elif said or not (calls or any(thoughts)):
        is_preamble = "commentary" in (channel.value, fields.get("phase"))
        history.answer(said, name, "commentary" if is_preamble else "final")
    for call in calls:
        add_call(call, history, name)


def warn_of_control_tokens(answer: str, node: Node, history: History) -> None:
    if answer.lstrip().startswith(_HARMONY_OPENINGS):
        problem = "is Harmony with its control tokens, which stay text. Parse it into messages."
        history.declared.warnings.append(node.warning(problem))


def add_call(call: Node, history: History, name: str | None = None) -> None:
    call.decoded().ignore(known_fields.CALL)
    kind, call_id = call.get("type").optional_text() or "function", call_id_of(call.get("id"))
    if kind in ("function", "tool_call"):
        history.call(call.get("function") or call, call_id, name)
    elif kind == "custom":
        custom = call.get("custom")
        history.call(custom, call_id, name, arguments=custom.get("input"), is_free_text=True)
    else:
        raise call.error(f'Harmony has no call of type "{kind}". Use a function.')


def split_think_tags(text: str) -> tuple[str, str]:
    """The reasoning between `<think>` tags, and the rest. A tag that never closes holds it all."""
    if not _may_hold_think_tag(text):
        return "", text
    thoughts, said, start, at = [], [], 0, 0
    while tag := _THINK_TAG.search(text, at):
        at = tag.end()
        if tag["closes"] == "" and (end := _THINK_END.search(text, at)):
            said.append(text[start : tag.start()])
            thoughts.append(text[at : end.start()])
            start = at = end.end()
        elif tag["closes"] and not thoughts:
            thoughts.append(text[: tag.start()])
            start = at
    if not thoughts:
        return "", text
    return "\n\n".join(filter(None, map(str.strip, thoughts))), "".join(
        [*said, text[start:]]
    ).strip()


def _may_hold_think_tag(text: str) -> bool:
    return "think>" in text or "thinking>" in text


def _calls_of(message: Node) -> list[Node]:
    calls = list(message.get("tool_calls").decoded().items())
    return [*calls, old_call] if (old_call := message.get("function_call")) else calls


def _detail_text(detail: Node, declared: Declarations) -> str:
    """An item of OpenRouter's `reasoning_details`."""
    if detail.ignore(known_fields.PART | {"type"}).get("data").take():
        declared.warnings.append(detail.warning("encrypted reasoning cannot be read."))
    return text_of(detail.first("text", "summary"))


def _reasoning_text(reasoning: Node) -> str:
    if isinstance(reasoning.value, Mapping):
        reasoning = reasoning.ignore(known_fields.PART | {"type"}).first("text", "content")
    return text_of(reasoning, _REASONING_PARTS + _TEXT_PARTS)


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
        if (declared.serving or declared.is_log) and kind and kind not in _TEXT_PARTS:
            # The agent cannot take a result back, so the model is told what it is missing.
            part.take()
            declared.warnings.append(part.warning(f'the "{kind}" here is left out.'))
            texts.append(f"[{kind} left out: you can read only text]")
        else:
            texts.append(_part(part, _TEXT_PARTS)[1])
    return separator.join(texts)


def text_of(content: Node, allowed: tuple[str, ...] = _TEXT_PARTS) -> str:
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
    text = part.ignore(known_fields.PART).first(kind, "text")
    # Mistral nests the parts of its thinking.
    is_nested = kind in _REASONING_PARTS and isinstance(text.value, list)
    return kind, text_of(text) if is_nested else text.text()


def call_id_of(node: Node) -> str | None:
    return str(node.take()) if isinstance(node.value, int) else node.optional_text()
