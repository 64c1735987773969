"""`from_anthropic`: a request of Anthropic's Messages API as a conversation."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from harmony.chat import Conversation
from harmony.errors import InputError
from harmony.wire.requests import known_fields
from harmony.wire.requests.answers import add_reply_text
from harmony.wire.requests.content import left_out, result_text
from harmony.wire.requests.declarations import Declarations
from harmony.wire.requests.history import History
from harmony.wire.requests.node import Node, OnWarning, report

# Claude Code opens its instructions with this. It changes each time, which would defeat any cache.
_BILLING_LINE = "x-anthropic-billing-header:"
_MEDIA_BLOCKS = ("image", "document")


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


def read_anthropic(request: Node, *, serving: bool = False) -> History:
    """`serving` leaves out, with a warning, what would otherwise end an agent's run for good."""
    if isinstance(request.value, list | tuple):
        request = Node({"messages": request.value})
    history = History(Declarations(serving=serving))
    add_anthropic_request(request, history)
    history.declared.warn_of_unread(request)
    return history


def add_anthropic_request(request: Node, history: History) -> None:
    if not request.ignore(known_fields.REQUEST).get("messages"):
        raise request.error('it has no "messages".')
    _read_settings(request, history.declared)
    _add_instructions(request.get("system"), history)
    messages = list(request.get("messages").decoded().items())
    if history.declared.serving:
        history.declared.note_newest_user_message(messages)
    for message in messages:
        add_message(message, history)


def _read_settings(request: Node, declared: Declarations) -> None:
    output = request.get("output_config")
    thinking = request.get("thinking").ignore(known_fields.THINKING_SETTINGS)
    if thinking.get("type").value == "disabled":  # gpt-oss always reasons. This is the nearest.
        declared.set_effort(Node("low"))
    declared.set_effort(output.get("effort"))
    declared.add_tools(request.get("tools"))
    declared.set_format(output.get("format") or request.get("output_format"))


def add_message(message: Node, history: History) -> None:
    role = message.ignore(known_fields.MESSAGE).get("role").text()
    content = message.get("content")
    if role == "system":
        _add_instructions(content, history)
        return
    if role not in ("user", "assistant"):
        raise message.get("role").error(f'"{role}" is no role. Use user or assistant.')
    if not content:
        raise content.error("a string or a list of blocks is needed here, but it is missing.")
    with history.marked_as(message):
        add_blocks(role, content, history, history.declared.may_leave_out_of(message))


def _add_instructions(content: Node, history: History) -> None:
    for block in _blocks(content):
        if _kind(block) != "text":
            raise _not_text(block)
        text = block.get("text").text()
        if not text.startswith(_BILLING_LINE):
            history.add_instructions(text)


def add_blocks(role: str, content: Node, history: History, may_leave_out: bool) -> None:
    """Add a message's content. With `may_leave_out`, a block that is not text is only a warning."""
    blocks = _blocks(content)
    if role == "user" and any(_kind(block) == "tool_result" for block in blocks):
        # Results follow their calls at once, wherever the user's text stands.
        blocks.sort(key=lambda block: _kind(block) != "tool_result")
        # Claude Code puts a PDF that a tool read beside the result. The user cannot take it back.
        may_leave_out = history.declared.is_lenient
    for is_text, run in groupby(blocks, lambda block: _kind(block) in ("text", *_MEDIA_BLOCKS)):
        if not is_text:
            for block in run:
                _add_block(role, block, history, may_leave_out)
            continue
        text = "\n\n".join(_block_text(block, history.declared, may_leave_out) for block in run)
        if role == "user":
            history.add_user(text)
        else:
            add_reply_text(text, content, history)


def _block_text(block: Node, declared: Declarations, may_leave_out: bool) -> str:
    if _kind(block) == "text":
        return block.get("text").text()
    if not may_leave_out:
        raise _not_text(block)
    return left_out(block, _kind(block), declared)


def _add_block(role: str, block: Node, history: History, may_leave_out: bool) -> None:
    kind = _kind(block)
    if role == "assistant" and kind == "thinking":
        history.add_reasoning(block.get("thinking").text())
    elif role == "assistant" and kind == "tool_use":
        history.add_call(block, block.get("id").optional_text(), arguments=block.get("input"))
    elif role == "user" and kind == "tool_result":
        text = result_text(block.get("content"), history.declared, "\n\n")
        if block.get("is_error").value:
            text = as_failure(text)
        history.add_result(block, block.get("tool_use_id").text(), None, text)
    elif kind == "redacted_thinking":
        block.take()
        history.declared.warn(block, "redacted thinking cannot be read.")
    elif may_leave_out:
        block.take()
        history.declared.warn(block, f'the "{kind}" block is left out.')
    else:
        raise _not_text(block)


def as_failure(result: str) -> str:
    """The text of a result that says itself that the call failed. Harmony has no flag for that."""
    return result if "error" in result[:40].lower() else f"Error: {result}"


def _blocks(content: Node) -> list[Node]:
    if isinstance(content.value, str):
        return [Node({"type": "text", "text": content.text()}, content.path)]
    return list(content.items())


def _kind(block: Node) -> str:
    return block.ignore(known_fields.PART).get("type").text()


def _not_text(block: Node) -> InputError:
    return block.error(
        f'Harmony holds only text here, not a block of type "{_kind(block)}". '
        "Remove it, or describe it in words."
    )
