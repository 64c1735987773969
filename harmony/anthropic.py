"""`from_anthropic`: a request of Anthropic's Messages API as a conversation."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from harmony.chat import Conversation, ReasoningEffort
from harmony.openai.declarations import Declarations
from harmony.openai.history import History, Recall
from harmony.openai.node import Node
from harmony.openai.request import result_text

# Claude Code opens its instructions with this. It changes each time, which would defeat any cache.
_BILLING_LINE = "x-anthropic-billing-header:"


def from_anthropic(
    request: Mapping[str, Any] | Sequence[Any], *, keep_reasoning: bool = False
) -> Conversation:
    """Read a Messages request, or a bare list of its messages.

    Thinking from before the last user message is dropped, as the format asks, unless
    `keep_reasoning` is set. What Harmony cannot say raises an `InputError` that names it.
    """
    return read_anthropic(Node.of(request)).conversation(keep_reasoning)


def read_anthropic(
    request: Node, *, serving: bool = False, recall: Recall | None = None
) -> History:
    if isinstance(request.value, list | tuple):
        request = Node({"messages": request.value})
    if not request.get("messages"):
        raise request.error('it has no "messages".')
    declared, output = Declarations(serving=serving), request.get("output_config")
    if request.get("thinking").get("type").value == "disabled":
        declared.system.reasoning_effort = ReasoningEffort.LOW
    declared.set_effort(output.get("effort"))
    for tool in request.get("tools").items():
        declared.add_tool(tool)
    declared.set_format(output.get("format") or request.get("output_format"))

    history = History(declared, recall)
    _read_instructions(request.get("system"), history)
    for message in request.get("messages").items():
        role, content = message.get("role").text(), message.get("content")
        if role == "system":
            _read_instructions(content, history)
        elif role not in ("user", "assistant"):
            raise message.get("role").error(f'"{role}" is no role. Use user or assistant.')
        elif not content:
            raise content.error("a string or a list of blocks is needed here, but it is missing.")
        else:
            _read_blocks(role, content, history)
    return history


def _read_instructions(content: Node, history: History) -> None:
    for block in _blocks(content):
        if _kind(block) != "text":
            raise _not_text(block)
        if not (text := block.get("text").text()).startswith(_BILLING_LINE):
            history.instruct(text)


def _read_blocks(role: str, content: Node, history: History) -> None:
    blocks = list(_blocks(content))
    if role == "user":  # Results follow their calls at once, wherever the user's text stands.
        blocks.sort(key=lambda block: _kind(block) != "tool_result")
    for kind, group in groupby(blocks, _kind):
        if kind == "text":
            text = "\n\n".join(block.get("text").text() for block in group)
            (history.ask if role == "user" else history.answer)(text, None)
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
        history.declared.warnings.append(block.error("redacted thinking cannot be read."))
    elif history.declared.serving and kind.endswith(("_tool_use", "_tool_result")):
        history.declared.warnings.append(block.error(f'the "{kind}" block is left out.'))
    else:
        raise _not_text(block)


def _blocks(content: Node) -> Iterator[Node]:
    if isinstance(content.value, str):
        return iter([Node({"type": "text", "text": content.value}, content.path)])
    return content.items()


def _kind(block: Node) -> str:
    return block.get("type").text()


def _not_text(block: Node) -> Exception:
    return block.error(
        f'Harmony holds only text here, not a block of type "{_kind(block)}". '
        "Remove it, or describe it in words."
    )
