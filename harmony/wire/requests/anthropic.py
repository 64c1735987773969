"""`from_anthropic`: a request of Anthropic's Messages API as a conversation."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from harmony.chat import Conversation, ReasoningEffort
from harmony.wire.requests import known_fields
from harmony.wire.requests.declarations import Declarations
from harmony.wire.requests.history import History, Recall
from harmony.wire.requests.node import Node, OnWarning, report
from harmony.wire.requests.openai import is_taught, result_text, split_think_tags, warn_of_unread

# Claude Code opens its instructions with this. It changes each time, which would defeat any cache.
_BILLING_LINE = "x-anthropic-billing-header:"


def from_anthropic(
    request: Mapping[str, Any] | Sequence[Any],
    *,
    keep_reasoning: bool = False,
    on_warning: OnWarning | None = None,
) -> Conversation:
    """Read a Messages request, or a bare list of its messages.

    Thinking from before the last user message is dropped, as the format asks, unless
    `keep_reasoning` is set. What Harmony cannot say raises an `InputError` that names it. A field
    that is left out gives an `InputWarning`, to `on_warning` or else to Python's `warnings`.
    """
    history = read_anthropic(Node(request))
    report(history.declared.warnings, on_warning)
    return history.conversation(keep_reasoning)


def read_anthropic(
    request: Node, *, serving: bool = False, recall: Recall | None = None
) -> History:
    if isinstance(request.value, list | tuple):
        request = Node({"messages": request.value})
    history = History(Declarations(serving=serving), recall)
    add_anthropic_request(request, history)
    warn_of_unread(request, history.declared)
    return history


def add_anthropic_request(request: Node, history: History) -> None:
    if not request.ignore(known_fields.REQUEST).get("messages"):
        raise request.error('it has no "messages".')
    declared, output = history.declared, request.get("output_config")
    thinking = request.get("thinking").ignore(known_fields.THINKING_SETTINGS)
    if thinking.get("type").value == "disabled":
        declared.system.reasoning_effort = ReasoningEffort.LOW
    declared.set_effort(output.get("effort"))
    declared.add_tools(request.get("tools"))
    declared.set_format(output.get("format") or request.get("output_format"))

    _read_instructions(request.get("system"), history)
    for message in request.get("messages").decoded().items():
        history.teaches = is_taught(message.ignore(known_fields.MESSAGE))
        role, content = message.get("role").text(), message.get("content")
        if role == "system":
            _read_instructions(content, history)
        elif role not in ("user", "assistant"):
            raise message.get("role").error(f'"{role}" is no role. Use user or assistant.')
        elif not content:
            raise content.error("a string or a list of blocks is needed here, but it is missing.")
        else:
            add_blocks(role, content, history)
    history.teaches = True


def _read_instructions(content: Node, history: History) -> None:
    for block in _blocks(content):
        if _kind(block) != "text":
            raise _not_text(block)
        if not (text := block.get("text").text()).startswith(_BILLING_LINE):
            history.instruct(text)


def add_blocks(role: str, content: Node, history: History) -> None:
    blocks = list(_blocks(content))
    if role == "user":  # Results follow their calls at once, wherever the user's text stands.
        blocks.sort(key=lambda block: _kind(block) != "tool_result")
    for kind, group in groupby(blocks, _kind):
        if kind == "text":
            text = "\n\n".join(block.get("text").text() for block in group)
            if role == "user":
                history.ask(text, None)
            else:
                thought, said = split_think_tags(text)
                history.reason(thought)
                if said or not thought:
                    history.answer(said)
        else:
            for block in group:
                _read_block(role, kind, block, history)


def _read_block(role: str, kind: str, block: Node, history: History) -> None:
    if (role, kind) == ("assistant", "thinking"):
        history.reason(block.get("thinking").text())
    elif (role, kind) == ("assistant", "tool_use"):
        history.call(block, block.get("id").optional_text(), arguments=block.get("input"))
    elif (role, kind) == ("user", "tool_result"):
        text = result_text(block.get("content"), history.declared, "\n\n")
        if block.get("is_error").value and "error" not in text[:40].lower():
            text = f"Error: {text}"
        history.result(block, block.get("tool_use_id").text(), None, text)
    elif kind == "redacted_thinking":
        block.take()
        history.declared.warnings.append(block.warning("redacted thinking cannot be read."))
    elif history.declared.is_log or (
        history.declared.serving and kind.endswith(("_tool_use", "_tool_result"))
    ):
        block.take()
        history.declared.warnings.append(block.warning(f'the "{kind}" block is left out.'))
    else:
        raise _not_text(block)


def _blocks(content: Node) -> Iterator[Node]:
    if isinstance(content.value, str):
        return iter([Node({"type": "text", "text": content.text()}, content.path)])
    return content.items()


def _kind(block: Node) -> str:
    return block.ignore(known_fields.PART).get("type").text()


def _not_text(block: Node) -> Exception:
    return block.error(
        f'Harmony holds only text here, not a block of type "{_kind(block)}". '
        "Remove it, or describe it in words."
    )
