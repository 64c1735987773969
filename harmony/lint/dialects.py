"""What the template's dialect loses of a conversation, and which dialect a prompt is in."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from harmony.chat import Conversation, DeveloperContent, Message, Role, SystemContent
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
_REFUSED_TEXTS = ("<|channel|>analysis<|message|>", "<|channel|>final<|message|>")
_NOT_IN_TEMPLATE = (
    "It is written as the reference writes it, so these are not the template's tokens."
)


class Departure(NamedTuple):
    code: str
    message: str
    message_index: int | None


def template_departures(messages: Sequence[Message]) -> Iterator[Departure]:
    """Where the template loses something, raises, or has no way to say what is there."""
    turn_start = last_turn_start(messages)
    for index in template.extra_calls(messages):
        text = (
            "The template writes only the first of several calls, and names every result after it."
        )
        yield Departure(
            "template-loss", f"{text} Put each call after the last one's result.", index
        )
    for index in template.late_instructions(messages):
        text = "The template drops instructions that do not open the conversation."
        yield Departure("template-loss", text, index)
    for index in sorted(template.left_out(messages, awaits_reply=False)):
        if (
            index >= turn_start
            and messages[index].channel == "analysis"
            and not messages[index].recipient
        ):
            text = "The template drops this turn's reasoning before a call once an answer follows."
            yield Departure("template-loss", f"{text} To teach it, end a row at the call.", index)
    if messages and messages[0].author.role != Role.SYSTEM:
        yield Departure("template-differs", "The template always writes a system message.", None)
    has_call = False
    for index, message in enumerate(messages):
        role = message.author.role
        previous = messages[index - 1] if index else None
        yield from (Departure(code, text, index) for code, text in _faults_of(message, previous))
        if role == Role.TOOL and not has_call:
            yield Departure(
                "template-raises", "The template raises at a result with no call.", index
            )
        has_call = is_call(role, message.recipient) or (has_call and message.channel != "final")
    for index, namespace in namespaces_of(messages):
        for tool in namespace.tools if messages[index].author.role == Role.DEVELOPER else ():
            for name in unwritable_defaults(tool.parameters):
                text = f'The template raises at the default of "{name}" in "{tool.name}"'
                yield Departure(
                    "template-raises", f"{text}: beside enum or oneOf it must be a string.", index
                )


def _faults_of(message: Message, previous: Message | None) -> Iterator[tuple[str, str]]:
    role = message.author.role
    if message.author.name and role != Role.TOOL:
        yield "template-loss", f'The template drops the author\'s name, "{message.author.name}".'
    if is_call(role, message.recipient) and not (message.recipient or "").startswith(PREFIX):
        yield "template-loss", f'The template sends this call to "{PREFIX}{message.recipient}".'
    if (
        template.is_preamble(message)
        and previous
        and previous.channel == "analysis"
        and previous.author.role == role
    ):
        yield "template-raises", "The template raises at a call that has both reasoning and text."
    elif template.is_preamble(message):
        yield "template-loss", "The template makes reasoning of the text before a call."
    if role == Role.ASSISTANT and any(text in message.text for text in _REFUSED_TEXTS):
        yield "template-raises", "The template raises at text that spells a channel's header."
    for part in message.content:
        for what in _settings_it_lacks(part):
            yield "template-differs", f"The template has no place for {what}. {_NOT_IN_TEMPLATE}"


def _settings_it_lacks(part: object) -> Iterator[str]:
    if isinstance(part, SystemContent):
        usual = SystemContent()
        for field in ("knowledge_cutoff", "channel_config"):
            if getattr(part, field) != getattr(usual, field):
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
