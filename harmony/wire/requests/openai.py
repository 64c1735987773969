"""`from_openai`: a Chat Completions or Responses request as a conversation."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from harmony.chat import Conversation
from harmony.chat.content import CHANNELS
from harmony.chat.message import NOT_TOOLS
from harmony.wire.merging import REASONING_FIELDS
from harmony.wire.requests import known_fields
from harmony.wire.requests.answers import add_call_to, add_reply_text, is_plain_answer
from harmony.wire.requests.content import (
    ANY_TEXT_PARTS,
    REASONING_PARTS,
    TEXT_PARTS,
    ContentPart,
    left_out,
    parts_of,
    result_text,
    summary_text,
    text_of,
    user_text,
)
from harmony.wire.requests.declarations import Declarations
from harmony.wire.requests.encrypted import unseal
from harmony.wire.requests.history import History
from harmony.wire.requests.node import Node, OnWarning, report

_STORED_ELSEWHERE = ("previous_response_id", "conversation")
_INSTRUCTION_FIELDS = ("instructions", "system", "system_prompt")
_MEDIA_FIELDS = ("audio", "images")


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


def read_openai(request: Node, *, serving: bool = False) -> History:
    """`serving` leaves out, with a warning, what would otherwise end an agent's run for good."""
    if isinstance(request.value, list | tuple):
        request = Node({"messages": request.value})
    history = History(Declarations(serving=serving))
    add_openai_request(request, history)
    history.declared.warn_of_unread(request)
    return history


def add_openai_request(request: Node, history: History, items: Node | None = None) -> None:
    """`items` is the list of messages, if it is not under one of the API's own names."""
    _refuse_stored_state(request, items)
    if items is None:
        items = request.first("messages", "input")
    if not items:
        raise request.error('it has neither "messages" nor "input".')
    add_settings(request, history)
    if isinstance(items.value, str) and items is request.get("input"):
        history.add_user(items.text())
        return
    nodes = list(items.decoded().items())
    if history.declared.serving:
        history.declared.note_newest_user_message(nodes)
    for item in nodes:
        add_item(item, history)


def _refuse_stored_state(request: Node, items: Node | None) -> None:
    fields = request.mapping()
    for field in _STORED_ELSEWHERE:
        if fields.get(field) and request.get(field) is not items:
            raise request.get(field).error("refers to history on a server. Send the messages.")
    if isinstance(fields.get("prompt"), Mapping):
        raise request.get("prompt").error("refers to a prompt on a server. Send its text.")


def add_settings(request: Node, history: History) -> None:
    """Add the tools, instructions and the rest of what stands beside the messages."""
    history.declared.read(request)
    for field in _INSTRUCTION_FIELDS:
        if field in request.mapping():
            history.add_instructions(text_of(request.get(field)))


def add_item(item: Node, history: History) -> None:
    """Add a message of Chat Completions, or an item of Responses."""
    if type(item.value) is dict and _add_plain_message(item.value, history):
        item.take()
        return
    item.decoded().ignore(known_fields.MESSAGE).mapping()
    kind = item.get("type").optional_text() or "message"
    add = _ITEM_READERS.get(kind, _add_unknown_item)
    with history.marked_as(item):
        add(item, history)


def _add_plain_message(message: dict[str, Any], history: History) -> bool:
    """Add a message that is just a role and a text, as most of a dataset's are, and say if so."""
    role = message.get("role")
    text = message.get("content")
    thought = message.get("thinking")
    field_count = 3 if type(thought) is str else 2
    if type(text) is not str or len(message) != field_count:
        return False
    if role == "user" and thought is None:
        history.add_user(text)
        return True
    if role == "assistant" and text and is_plain_answer(text):
        history.add_reasoning(thought or "")
        history.add_answer(text)
        return True
    return False


# Messages


def _add_message(message: Node, history: History) -> None:
    written_role = message.get("role").text()
    role = written_role.strip().lower()
    add = _ROLE_READERS.get(role)
    if add is None:
        raise message.get("role").error(
            f'"{written_role}" is no role. Use system, developer, user, assistant or tool.'
        )
    add(message, message.first("content", "text"), history)
    fields = message.mapping()
    if role != "assistant" and fields.get("tool_calls"):
        raise message.get("tool_calls").error("only the assistant can call tools.")
    for field in _MEDIA_FIELDS:
        if not fields.get(field):
            continue
        if not history.declared.may_leave_out_of(message):
            raise message.get(field).error(f"Harmony holds only text, not {field}.")
        left_out(message.get(field), field, history.declared)


def _add_instructions(_message: Node, content: Node, history: History) -> None:
    history.add_instructions(text_of(content))


def _add_user(message: Node, content: Node, history: History) -> None:
    declared = history.declared
    text = user_text(content, declared, declared.may_leave_out_of(message))
    history.add_user(text, message.get("name").optional_text())


def add_result(message: Node, content: Node, history: History) -> None:
    name = message.ignore(known_fields.RESULT).first("name", "tool_name").optional_text()
    text = result_text(content, history.declared)
    history.add_result(message, call_id_of(message.get("tool_call_id")), name, text)


def add_calls_in_content(message: Node, content: Node, history: History) -> None:
    """Add a turn whose content is one call or a list of them, as in ms-swift and ShareGPT."""
    history.add_reasoning(text_of(message.first(*REASONING_FIELDS)))
    is_list = isinstance(content.decoded().value, list)
    for call in content.items() if is_list else [content]:
        add_call(call, history)


def add_assistant(message: Node, content: Node, history: History) -> None:
    """Add an assistant's message as Harmony has it: reasoning, then text, then calls."""
    declared = history.declared
    name = message.get("name").optional_text()
    parts = parts_of(content, ANY_TEXT_PARTS, declared if declared.is_lenient else None)
    thoughts = _thoughts_of(message, parts, declared)
    for thought in thoughts:
        history.add_reasoning(thought, name)

    said = "".join(part.text for part in parts if part.kind in TEXT_PARTS)
    said += text_of(message.get("refusal"))
    channel = _channel_of_text(message, has_thoughts=bool(thoughts))
    recipient = message.get("recipient")
    calls = _calls_of(message)
    if recipient.optional_text() not in (None, *NOT_TOOLS):
        message.ignore(("content_type",))
        add_call_to(recipient.text(), said, recipient, history, name)
    elif channel == "analysis":
        history.add_reasoning(said, name)
    elif said or not (calls or thoughts):
        add_reply_text(said, content, history, name, channel)
    for call in calls:
        add_call(call, history, name)


def _thoughts_of(message: Node, parts: list[ContentPart], declared: Declarations) -> list[str]:
    """Each distinct text of reasoning. Servers often send the same one under two names."""
    fields = message.mapping()
    thoughts = [_reasoning_text(message.get(key)) for key in REASONING_FIELDS if fields.get(key)]
    thoughts.append("".join(part.text for part in parts if part.kind in REASONING_PARTS))
    if not any(thoughts):
        details = message.get("reasoning_details").items()
        thoughts = ["".join(_detail_text(detail, declared) for detail in details)]
    return [thought for thought in dict.fromkeys(thoughts) if thought]


def _channel_of_text(message: Node, has_thoughts: bool) -> str:
    channel = message.get("channel")
    if channel.optional_text() not in (None, *CHANNELS):
        raise channel.error(f'"{channel.value}" is no channel. Use {", ".join(CHANNELS)}.')
    # Groq labels the reasoning in its streams so, and leaves the content after it unlabelled.
    if channel.value == "analysis" and not has_thoughts:
        return "analysis"
    if "commentary" in (channel.value, message.mapping().get("phase")):
        return "commentary"
    return "final"


def _reasoning_text(reasoning: Node) -> str:
    if isinstance(reasoning.value, Mapping):
        reasoning = reasoning.ignore(known_fields.PART | {"type"}).first("text", "content")
    return text_of(reasoning, ANY_TEXT_PARTS)


def _detail_text(detail: Node, declared: Declarations) -> str:
    """The text in an item of OpenRouter's `reasoning_details`."""
    detail.ignore(known_fields.PART | {"type"})
    if detail.get("data").take():
        declared.warn(detail, "encrypted reasoning cannot be read.")
    return text_of(detail.first("text", "summary"))


def _calls_of(message: Node) -> list[Node]:
    calls = list(message.get("tool_calls").decoded().items())
    if message.get("function_call"):  # As the API had it before tools.
        calls.append(message.get("function_call"))
    return calls


def add_call(call: Node, history: History, name: str | None = None) -> None:
    """Add an entry of `tool_calls`. `name` is the assistant's own."""
    call.decoded().ignore(known_fields.CALL)
    kind = call.get("type").optional_text() or "function"
    call_id = call_id_of(call.get("id"))
    if kind in ("function", "tool_call"):
        history.add_call(call.get("function") or call, call_id, name)
    elif kind == "custom":
        custom = call.get("custom")
        history.add_call(custom, call_id, name, arguments=custom.get("input"), is_free_text=True)
    else:
        raise call.error(f'Harmony has no call of type "{kind}". Use a function.')


def call_id_of(node: Node) -> str | None:
    """Datasets often number their calls."""
    return str(node.take()) if isinstance(node.value, int) else node.optional_text()


_ROLE_READERS: dict[str, Callable[[Node, Node, History], None]] = {
    "system": _add_instructions,
    "developer": _add_instructions,
    "user": _add_user,
    "assistant": add_assistant,
    "tool": add_result,
    "function": add_result,
    # ms-swift's.
    "tool_call": add_calls_in_content,
    "tool_response": add_result,
}


# The other items of Responses


def _add_reasoning_item(item: Node, history: History) -> None:
    item.ignore(("summary",))
    encrypted = item.get("encrypted_content").optional_text() or ""
    text = (
        text_of(item.get("content"), ANY_TEXT_PARTS)
        or unseal(encrypted)
        or summary_text(item.get("summary"))
    )
    if encrypted and not text:
        history.declared.warn(item, "another server's encrypted reasoning cannot be read.")
    history.add_reasoning(text)


def _add_function_call(item: Node, history: History) -> None:
    history.add_call(item, call_id_of(item.first("call_id", "id")))


def _add_custom_call(item: Node, history: History) -> None:
    call_id = call_id_of(item.first("call_id", "id"))
    history.add_call(item, call_id, arguments=item.get("input"), is_free_text=True)


def _add_shell_call(item: Node, history: History) -> None:
    function = Node({"name": "local_shell"}, item.ignore(known_fields.CALL).path)
    call_id = call_id_of(item.first("call_id", "id"))
    history.add_call(function, call_id, arguments=item.get("action"))


def _add_call_output(item: Node, history: History) -> None:
    text = result_text(item.ignore(known_fields.RESULT).get("output"), history.declared)
    name = item.get("name").optional_text()
    history.add_result(item, call_id_of(item.get("call_id")), name, text)


def _add_later_tools(item: Node, history: History) -> None:
    """Harmony declares all tools at the top, so these join the request's own."""
    item.ignore(("role", "call_id", "execution"))
    history.declared.add_tools(item.get("tools"), may_redefine=True)


def _add_agent_message(item: Node, history: History) -> None:
    """What one of Codex's agents sends another is input for that one, as a user's message is."""
    text = user_text(item.get("content"), history.declared, may_leave_out=True)
    history.add_user(text, item.ignore(("recipient",)).get("author").optional_text())


def _add_configuration(item: Node, history: History) -> None:
    history.declared.set_effort(item.get("reasoning").get("effort"))


def _pass_over(item: Node, _history: History) -> None:
    item.take()


def _leave_out(item: Node, history: History) -> None:
    item.take()
    kind = item.get("type").text()
    history.declared.warn(item, f'Harmony has no item of type "{kind}", so it is left out.')


def _refuse(item: Node, _history: History) -> None:
    raise item.error(f'Harmony has no item of type "{item.get("type").text()}".')


def _add_unknown_item(item: Node, history: History) -> None:
    if history.declared.is_lenient:
        _leave_out(item, history)
    else:
        _refuse(item, history)


_ITEM_READERS: dict[str, Callable[[Node, History], None]] = {
    "message": _add_message,
    "reasoning": _add_reasoning_item,
    "function_call": _add_function_call,
    "custom_tool_call": _add_custom_call,
    "local_shell_call": _add_shell_call,
    "function_call_output": _add_call_output,
    "custom_tool_call_output": _add_call_output,
    "additional_tools": _add_later_tools,
    "tool_search_output": _add_later_tools,
    "agent_message": _add_agent_message,
    "configuration_update": _add_configuration,
    # Codex's notes to itself, which no model sees.
    "ghost_snapshot": _pass_over,
    "compaction_trigger": _pass_over,
    # What only OpenAI's servers can read or run.
    "compaction": _leave_out,
    "compaction_summary": _leave_out,
    "context_compaction": _leave_out,
    "tool_search_call": _leave_out,
    # It stands for a whole message on a server, without which the history would be wrong.
    "item_reference": _refuse,
}
