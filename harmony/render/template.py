"""A conversation as gpt-oss's Jinja chat template would have it, for the renderer to write.

The template takes OpenAI's messages, in which one of the assistant's holds some reasoning and then
an answer or calls. What it leaves out is left out here, unless the style keeps every message;
`harmony.lint` names each such loss.
"""

import time
from collections.abc import Sequence
from typing import Any

from harmony.chat import Content, DeveloperContent, Message, Role, SystemContent, TextContent
from harmony.chat.message import is_call, plain_message
from harmony.chat.tools import FUNCTIONS
from harmony.nesting import load_json
from harmony.render.schema.template import to_json
from harmony.render.settings import developer_text
from harmony.render.tools import Style
from harmony.tokens import CONSTRAIN, SPELLINGS

# On a tool's result, this says that the text is JSON already, and is not to be quoted.
JSON = "json"

_PREFIX = FUNCTIONS + "."
_PLAIN = {(Role.USER, None), (Role.ASSISTANT, "analysis"), (Role.ASSISTANT, "final")}
_INSTRUCTORS = (Role.SYSTEM, Role.DEVELOPER)


def arrange(
    messages: Sequence[Message], mode: str, style: Style, may_drop: bool
) -> tuple[list[Message], set[int]]:
    """Each message in the template's form, at its own index, and the indexes of those left out."""
    unwritable = {*extra_calls(messages), *late_instructions(messages)}
    dropped: set[int] = set()
    if may_drop:
        dropped.update(spent_reasoning(messages, awaits_reply=mode == "completion"))
    if may_drop and not style.keeps_every_message:
        dropped.update(unwritable)
    if mode == "prefill":
        dropped.discard(len(messages) - 1)
    arranged = _rewritten(messages, dropped, style, is_prefill=mode == "prefill")
    if style.keeps_every_message:
        for index in unwritable:
            arranged[index] = _in_reference_form(messages[index], style)
    return arranged, dropped


def _in_reference_form(message: Message, style: Style) -> Message:
    """A late instruction or a second call. Instructions become their finished text, so that the
    template adds no blank line to them."""
    reference = style._replace(dialect="reference")
    content: list[Content] = []
    for part in message.content:
        if isinstance(part, DeveloperContent) and not part.tools:
            content.append(TextContent(text=developer_text(part, reference)))
        else:
            content.append(part)
    return message.model_copy(update={"content": content})


def extra_calls(messages: Sequence[Message]) -> list[int]:
    """Of the calls in one message, the template writes only the first."""
    calls = [is_call(message.author.role, message.recipient) for message in messages]
    return [at for at in range(1, len(calls)) if calls[at] and calls[at - 1]]


def late_instructions(messages: Sequence[Message]) -> list[int]:
    roles = [message.author.role for message in messages]
    start = next((at for at, role in enumerate(roles) if role not in _INSTRUCTORS), len(roles))
    return [at for at in range(start, len(roles)) if roles[at] in _INSTRUCTORS]


def is_preamble(message: Message) -> bool:
    role = message.author.role
    return (
        message.channel == "commentary"
        and role == Role.ASSISTANT
        and not is_call(role, message.recipient)
    )


def _rewritten(
    messages: Sequence[Message], dropped: set[int], style: Style, is_prefill: bool
) -> list[Message]:
    result = list(messages)
    # The template names a result after the last call that it wrote, which may be another tool's.
    renames_results = bool(dropped) and not style.keeps_every_message
    last_call = None
    for index, message in enumerate(messages):
        role = message.author.role
        if index in dropped or _is_plain(message):
            continue
        if role in _INSTRUCTORS:
            content = list(map(_dated, message.content)) if style.may_add_date else message.content
            result[index] = plain_message(role, content)
        elif is_call(role, message.recipient):
            result[index] = _call(message, is_open=is_prefill and index == len(messages) - 1)
            last_call = result[index].recipient
        elif role == Role.TOOL:
            result[index] = _result(message, last_call if renames_results else None)
        elif role == Role.USER:
            result[index] = plain_message(role, _joined(message))
        else:
            leads_to_call = is_preamble(message) and _call_follows(messages, index)
            channel = "analysis" if message.channel == "analysis" or leads_to_call else "final"
            result[index] = plain_message(role, _joined(message), channel=channel)
    return result


def _is_plain(message: Message) -> bool:
    """Most messages need no change."""
    return (
        (message.author.role, message.channel) in _PLAIN
        and not (message.author.name or message.recipient or message.content_type)
        and len(message.content) == 1
    )


def restore_results(messages: Sequence[Message]) -> None:
    """Undo, in place, the quoting of tools' results in a prompt that was parsed."""
    for message in messages:
        if message.author.role == Role.TOOL and message.content_type is None:
            value = _json_or_text(message.text)
            if isinstance(value, str) and to_json(value) == message.text:
                message.content = [TextContent(text=value)]
            else:
                message.content_type = JSON


def spent_reasoning(messages: Sequence[Message], awaits_reply: bool) -> list[int]:
    """Reasoning before a call stays until any answer follows. Reasoning before an answer stays
    only if that answer ends a conversation that is rendered for training."""
    spent = []
    has_answer = False
    leads_to = "nothing"
    for index in reversed(range(len(messages))):
        message = messages[index]
        if message.author.role != Role.ASSISTANT:
            leads_to = "an earlier answer"
        elif is_call(Role.ASSISTANT, message.recipient):
            leads_to = "a call"
        elif message.channel == "analysis" or (leads_to == "a call" and is_preamble(message)):
            if leads_to == "an earlier answer" or (leads_to == "a call" and has_answer):
                spent.append(index)
        else:
            is_last = index == len(messages) - 1 and not awaits_reply
            has_answer = True
            leads_to = "the last answer" if is_last else "an earlier answer"
    return spent


def _call_follows(messages: Sequence[Message], index: int) -> bool:
    following = messages[index + 1 : index + 2]
    return any(is_call(m.author.role, m.recipient) or is_preamble(m) for m in following)


def _dated(part: Content) -> Content:
    if isinstance(part, SystemContent) and part.conversation_start_date is None:
        today = time.strftime("%Y-%m-%d")
        return SystemContent._with_state({**vars(part), "conversation_start_date": today})
    return part


def call_text(arguments: str) -> str:
    """The template is given arguments as a value, and writes that as JSON in its own way."""
    return to_json(_json_or_text(arguments))


def result_text(result: str) -> str:
    return to_json(result)


def _call(message: Message, is_open: bool) -> Message:
    recipient = message.recipient or ""
    is_function = recipient.startswith(_PREFIX)
    content_type = (message.content_type or "").removeprefix(SPELLINGS[CONSTRAIN])
    return plain_message(
        Role.ASSISTANT,
        message.text if is_open else call_text(message.text),
        channel="commentary",
        recipient=recipient if is_function else _PREFIX + recipient,
        content_type=content_type if is_function and content_type else JSON,
    )


def _result(message: Message, last_call: str | None) -> Message:
    name = last_call or message.author.name
    if name is not None and not name.startswith(_PREFIX):
        name = _PREFIX + name
    text = message.text if message.content_type == JSON else result_text(message.text)
    return plain_message(Role.TOOL, text, name, channel="commentary", recipient="assistant")


def _joined(message: Message) -> str | list[Content]:
    """The template's text is tokenised whole, not part by part."""
    are_texts = all(isinstance(part, TextContent) for part in message.content)
    return message.text if are_texts and len(message.content) > 1 else message.content


def _json_or_text(text: str) -> Any:
    try:
        return load_json(text)
    except ValueError:
        return text
