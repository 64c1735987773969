"""A conversation as an OpenAI request.

Those shapes have no field for the system message's identity, dates or channels: the server that
takes the request chooses them.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from harmony.calls import FREE_TEXT
from harmony.chat import (
    Conversation,
    DeveloperContent,
    Message,
    ResponseFormat,
    Role,
    SystemContent,
    ToolDescription,
    ToolNamespaceConfig,
)
from harmony.chat.message import is_call
from harmony.chat.tools import FUNCTIONS
from harmony.errors import InputError
from harmony.events import DEFAULT_MODEL, kind_of, tool_of
from harmony.nesting import Json
from harmony.wire.requests.declarations import ANY_JSON_FORMAT

_BUILT_IN_TOOLS: dict[str, Json] = {
    "browser": {"type": "web_search"},
    "python": {"type": "code_interpreter", "container": {"type": "auto"}},
}


class _Step(NamedTuple):
    kind: str  # A role's name, "reasoning", "answer", "call" or "result".
    text: str
    message: Message
    call_id: str = ""
    is_custom: bool = False  # A call to a tool that takes free text, or its result.


class _Declarations(NamedTuple):
    effort: str | None
    namespaces: dict[str, ToolNamespaceConfig]
    built_in: list[Json]
    response_format: Json | None


def to_chat_request(conversation: Conversation, *, model: str = DEFAULT_MODEL) -> Json:
    declared = _declarations(conversation)
    messages: list[Json] = []
    for step in _steps(conversation, declared):
        _add_chat_step(messages, step)
    response_format = declared.response_format
    if response_format and "schema" in response_format:
        details = {key: value for key, value in response_format.items() if key != "type"}
        response_format = {"type": "json_schema", "json_schema": details}
    return _without_empty(
        {"model": model, "messages": messages},
        tools=declared.built_in + _chat_tools(declared),
        reasoning_effort=declared.effort,
        response_format=response_format,
    )


def _add_chat_step(messages: list[Json], step: _Step) -> None:
    author = step.message.author
    name = {"name": author.name} if author.name else {}
    if step.kind == "result":
        messages.append({"role": "tool", "tool_call_id": step.call_id, "content": step.text})
        return
    if author.role != Role.ASSISTANT:
        messages.append({"role": step.kind, **name, "content": step.text})
        return
    if not messages or not _can_join(messages[-1], step.kind):
        messages.append({"role": "assistant", **name, "content": None})
    if step.kind == "call":
        kind = "custom" if step.is_custom else "function"
        call = {"id": step.call_id, "type": kind, kind: _call(step)}
        messages[-1].setdefault("tool_calls", []).append(call)
    elif step.kind == "answer":
        messages[-1]["content"] = step.text
    else:
        messages[-1]["reasoning"] = step.text


def _chat_tools(declared: _Declarations) -> list[Json]:
    tools = []
    for key, namespace in declared.namespaces.items():
        for kind, tool in map(_tool, namespace.tools):
            if key != FUNCTIONS:  # Chat Completions has no namespaces, so the name carries it.
                tool["name"] = f"{key}.{tool['name']}"
            tools.append({"type": kind, kind: tool})
    return tools


def to_responses_request(conversation: Conversation, *, model: str = DEFAULT_MODEL) -> Json:
    declared = _declarations(conversation)
    tools = []
    for key, namespace in declared.namespaces.items():
        members = [{"type": kind, **tool} for kind, tool in map(_tool, namespace.tools)]
        if key == FUNCTIONS:
            tools += members
        elif members:
            about = namespace.description or ""
            tools.append({"type": "namespace", "name": key, "description": about, "tools": members})
    steps = enumerate(_steps(conversation, declared))
    return _without_empty(
        {"model": model, "input": [_item(position, step, declared) for position, step in steps]},
        tools=declared.built_in + tools,
        reasoning=declared.effort and {"effort": declared.effort},
        text=declared.response_format and {"format": declared.response_format},
    )


def calls_answered(messages: Sequence[Message]) -> dict[int, int]:
    """From the index of each tool result to that of its call.

    Harmony has no call ids, so the results of one tool stand in the order of its calls. A call
    that an earlier turn left open takes no result from a call that was made since.
    """
    # By tool: each turn that still has open calls to it, with the indexes of those calls.
    waiting: dict[str | None, list[tuple[int, deque[int]]]] = defaultdict(list)
    answered = {}
    turn = 0
    for index, message in enumerate(messages):
        role = message.author.role
        if is_call(role, message.recipient):
            turns = waiting[message.recipient]
            if not turns or turns[-1][0] != turn:
                turns.append((turn, deque()))
            _, open_calls = turns[-1]
            open_calls.append(index)
        elif role == Role.TOOL and waiting[message.author.name]:
            turns = waiting[message.author.name]
            _, open_calls = turns[-1]
            answered[index] = open_calls.popleft()
            if not open_calls:
                turns.pop()
        elif role == Role.USER or message.channel == "final":
            turn += 1
    return answered


def _can_join(last: Json, kind: str) -> bool:
    """Whether a step fits into the last message, which holds reasoning, then text, then calls."""
    if last["role"] != "assistant" or kind == "reasoning":
        return False
    return kind == "call" or (last["content"] is None and "tool_calls" not in last)


def _item(position: int, step: _Step, declared: _Declarations) -> Json:
    call_type = "custom_tool_call" if step.is_custom else "function_call"
    if step.kind == "call":
        call = _call(step)
        namespace, _, name = (step.message.recipient or "").partition(".")
        if name and namespace != FUNCTIONS and namespace in declared.namespaces:
            call |= {"namespace": namespace, "name": name}
        return {"type": call_type, "call_id": step.call_id, **call}
    if step.kind == "result":
        return {"type": f"{call_type}_output", "call_id": step.call_id, "output": step.text}
    if step.kind == "reasoning":
        content = [{"type": "reasoning_text", "text": step.text}]
        return {"type": "reasoning", "id": f"rs_{position}", "summary": [], "content": content}
    if step.kind == "answer":
        phase = {"phase": "commentary"} if step.message.channel == "commentary" else {}
        return {"role": "assistant", **phase, "content": step.text}
    return {"role": step.kind, "content": step.text}


def _call(step: _Step) -> Json:
    name = tool_of(step.message.recipient)
    return {"name": name, "input" if step.is_custom else "arguments": step.text}


def _tool(tool: ToolDescription) -> tuple[str, Json]:
    """A tool's type in OpenAI's APIs, and its other fields."""
    if tool.parameters == FREE_TEXT:
        return "custom", {"name": tool.name, "description": tool.description}
    return "function", tool.model_dump(exclude_none=True)


def _steps(conversation: Conversation, declared: _Declarations) -> Iterator[_Step]:
    messages = conversation.messages
    answered = calls_answered(messages)
    custom = {
        f"{key}.{tool.name}"
        for key, namespace in declared.namespaces.items()
        for tool in namespace.tools
        if tool.parameters == FREE_TEXT
    }
    for index, message in enumerate(messages):
        role = Role(message.author.role)
        if role == Role.ASSISTANT:
            kind = kind_of(role, message.channel, message.recipient) or "answer"
            yield _Step(kind, message.text, message, f"call_{index}", message.recipient in custom)
        elif role == Role.TOOL:
            if index not in answered:
                raise InputError(
                    f'the result from "{message.author.name}" answers no '
                    "earlier call, and an OpenAI request must name one.",
                    place=f"messages[{index}]",
                    remedy="Add the call.",
                    message_index=index,
                )
            is_custom = message.author.name in custom
            yield _Step("result", message.text, message, f"call_{answered[index]}", is_custom)
        else:
            instructions = (getattr(part, "instructions", None) or "" for part in message.content)
            text = "".join(instructions) + message.text
            if text or role == Role.USER:
                yield _Step(role.value, text, message)


def _declarations(conversation: Conversation) -> _Declarations:
    effort = None
    namespaces: dict[str, ToolNamespaceConfig] = {}
    formats: list[ResponseFormat] = []
    for part in (part for message in conversation.messages for part in message.content):
        if isinstance(part, SystemContent) and part.reasoning_effort:
            effort = part.reasoning_effort.lower()
        if isinstance(part, DeveloperContent):
            formats += part.response_formats or ()
        if isinstance(part, SystemContent | DeveloperContent):
            namespaces |= part.tools or {}
    if len(formats) > 1:
        raise InputError("An OpenAI request takes one response format, but this has several.")
    declared = {name: tools for name, tools in namespaces.items() if name not in _BUILT_IN_TOOLS}
    built_in = [dict(tool) for name, tool in _BUILT_IN_TOOLS.items() if name in namespaces]
    return _Declarations(effort, declared, built_in, _format(formats[0]) if formats else None)


def _format(wanted: ResponseFormat) -> Json:
    if (wanted.name, wanted.json_schema) == (ANY_JSON_FORMAT, {"type": "object"}):
        return {"type": "json_object"}
    described = {"type": "json_schema", "name": wanted.name, "schema": wanted.json_schema}
    return _without_empty(described, description=wanted.description)


def _without_empty(required: Json, **optional: object) -> Json:
    return required | {key: value for key, value in optional.items() if value}
