"""What the template's dialect loses of a conversation, and which dialect a prompt is in."""

import re
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from harmony.chat import (
    Content,
    Conversation,
    DeveloperContent,
    Message,
    Role,
    SystemContent,
    TextContent,
)
from harmony.chat.message import is_call
from harmony.chat.tools import FUNCTIONS
from harmony.encoding import HarmonyEncoding
from harmony.errors import HarmonyError
from harmony.parse.recipients import PREFIX
from harmony.render import template
from harmony.render.history import last_turn_start, namespaces_of
from harmony.render.options import DIALECTS, SCHEMA_MODES, RenderConversationConfig
from harmony.render.schema.template import unwritable_defaults

_KEEP_ALL = RenderConversationConfig(auto_drop_analysis=False)
_USUAL = SystemContent()
_REFUSED_TEXT = re.compile(r"<\|channel\|>(?:analysis|final)<\|message\|>")
_NOT_IN_TEMPLATE = (
    "It is written as the reference writes it, so these are not the template's tokens."
)


class TemplateFinding(NamedTuple):
    code: str
    message: str
    message_index: int | None


def template_findings(
    messages: Sequence[Message], keeps_every_message: bool
) -> Iterator[TemplateFinding]:
    """Where the template loses something, raises, or has no way to say what is there.

    With `keeps_every_message`, a message that the template drops is written all the same.
    """
    if messages and messages[0].author.role != Role.SYSTEM:
        yield TemplateFinding(
            "template-differs", "The template always writes a system message.", None
        )
    for text, index in _dropped_messages(messages):
        if keeps_every_message:
            yield TemplateFinding("template-differs", f"{text} {_NOT_IN_TEMPLATE}", index)
        else:
            yield TemplateFinding("template-loss", text, index)
    for index, message in enumerate(messages):
        if message.author.name and message.author.role != Role.TOOL:
            text = f'The template drops the author\'s name, "{message.author.name}".'
            yield TemplateFinding("template-loss", text, index)
        if message.author.role == Role.ASSISTANT and _REFUSED_TEXT.search(message.text):
            text = "The template raises at text that spells a channel's header."
            yield TemplateFinding("template-raises", text, index)
        for part in message.content:
            if type(part) is not TextContent:
                yield from (TemplateFinding(*fault, index) for fault in _faults_of_settings(part))
    if any(message.recipient or message.channel == "commentary" for message in messages):
        yield from _findings_at_calls(messages)


def _dropped_messages(messages: Sequence[Message]) -> Iterator[tuple[str, int]]:
    for index in template.late_instructions(messages):
        yield "The template drops instructions that do not open the conversation.", index
    for index in template.extra_calls(messages):
        text = (
            "The template writes only the first of several calls, and names every result after "
            "it. Put each call after the last one's result."
        )
        yield text, index


def _findings_at_calls(messages: Sequence[Message]) -> Iterator[TemplateFinding]:
    turn_start = last_turn_start(messages)
    for index in template.spent_reasoning(messages, awaits_reply=False):
        if index >= turn_start and messages[index].channel == "analysis":
            text = (
                "The template drops this turn's reasoning before a call once an answer follows. "
                "To teach it, end a row at the call."
            )
            yield TemplateFinding("template-loss", text, index)
    has_call = follows_reasoning = False
    for index, message in enumerate(messages):
        role = message.author.role
        recipient = message.recipient or ""
        if is_call(role, message.recipient):
            has_call = True
            if not recipient.startswith(PREFIX):
                text = f'The template sends this call to "{PREFIX}{recipient}".'
                yield TemplateFinding("template-loss", text, index)
        elif role == Role.TOOL and not has_call:
            yield TemplateFinding(
                "template-raises", "The template raises at a result with no call.", index
            )
        elif template.is_preamble(message) and follows_reasoning:
            text = "The template raises at a call that has both reasoning and text."
            yield TemplateFinding("template-raises", text, index)
        elif template.is_preamble(message):
            text = "The template makes reasoning of the text before a call."
            yield TemplateFinding("template-loss", text, index)
        has_call &= message.channel != "final"
        follows_reasoning = message.channel == "analysis" and not recipient


def _faults_of_settings(part: Content) -> Iterator[tuple[str, str]]:
    for what in _settings_it_lacks(part):
        yield "template-differs", f"The template has no place for {what}. {_NOT_IN_TEMPLATE}"
    functions = (part.tools or {}).get(FUNCTIONS) if isinstance(part, DeveloperContent) else None
    for tool in functions.tools if functions else ():
        for name in unwritable_defaults(tool.parameters):
            text = f'The template raises at the default of "{name}" in "{tool.name}"'
            yield "template-raises", f"{text}: beside enum or oneOf it must be a string."


def _settings_it_lacks(part: object) -> Iterator[str]:
    if isinstance(part, SystemContent):
        for field in ("knowledge_cutoff", "channel_config"):
            if getattr(part, field) != getattr(_USUAL, field):
                yield f"another {field}"
    elif isinstance(part, DeveloperContent):
        yield from (f'the namespace "{name}"' for name in part.tools or () if name != FUNCTIONS)
        if part.response_formats:
            yield "a response format"


def encoding_of(encoding: HarmonyEncoding, prompt: str | Sequence[int]) -> HarmonyEncoding:
    """The encoding whose `dialect` and `schemas` a prompt was most likely rendered with.

    It gives the prompt's text back, if any does, and reads the most of it as tools and settings.
    Where several fit equally, `encoding` itself is preferred.
    """
    if encoding.schemas == "auto":  # It would fit either way of writing tools, and tell nothing.
        encoding = encoding.with_options(schemas="reference")
    others = (
        encoding.with_options(dialect=d, schemas=s) for s, d in product(SCHEMA_MODES, DIALECTS)
    )
    return max((encoding, *others), key=lambda candidate: _fit(candidate, prompt))


def _fit(encoding: HarmonyEncoding, prompt: str | Sequence[int]) -> tuple[bool, int, int]:
    parsed = encoding.parse(prompt)
    messages = parsed.messages
    try:
        ours = encoding.render_prompt(Conversation(messages=messages), config=_KEEP_ALL)
    except HarmonyError:
        return False, 0, 0
    # How the last message ends says nothing of the dialect.
    start, end = (parsed.spans[0][0], ours.spans[-1].end - 1) if messages else (0, 0)
    is_same = parsed.text.startswith(encoding.decode(ours.tokens[:end]), start)
    tools = sum(len(namespace.tools) for _, namespace in namespaces_of(messages))
    # What a dialect adds to a text, such as quotes or a blank line, its own reading takes off.
    parts = [part for message in messages for part in message.content]
    texts = (getattr(part, "text", None) or getattr(part, "instructions", None) for part in parts)
    return is_same, tools, -sum(len(text or "") for text in texts)
