"""Reads the text of system and developer messages back into their settings.

A reading counts only if it renders to the very text that it came from. What does not stays raw
text, at the smallest level that can hold it: a namespace's description, the instructions, or the
message.
"""

import re
from collections.abc import Iterator
from contextlib import suppress

from harmony.chat import (
    ChannelConfig,
    DeveloperContent,
    Message,
    ReasoningEffort,
    ResponseFormat,
    Role,
    SystemContent,
    ToolDescription,
    ToolNamespaceConfig,
)
from harmony.chat.tools import TypedNamespace
from harmony.errors import HarmonyError
from harmony.nesting import load_json
from harmony.parse import template
from harmony.parse.typescript import Unreadable, read_tools
from harmony.render import settings
from harmony.render.history import has_function_tools
from harmony.render.template import restore_results
from harmony.render.tools import TOOLS_HEADING, Style, namespace_text

# A heading may also stand in someone's instructions, so the last few places are each tried.
_MAX_TRIES = 4

_CHANNELS = re.compile(
    rf"(?:\A|\n\n){settings.CHANNELS_LABEL}([^\n]*?)\.({re.escape(settings.CHANNEL_REQUIRED)})?"
    rf"(?:{re.escape(settings.FUNCTIONS_NOTE)})?\Z"
)
_EFFORT = re.compile(rf"(?:\A|\n\n){settings.EFFORT_LABEL}(low|medium|high)\Z")
_DATE = re.compile(rf"(?:\A|\n){settings.DATE_LABEL}([^\n]*)\Z")
_CUTOFF = re.compile(rf"(?:\A|\n){settings.CUTOFF_LABEL}([^\n]*)\Z")


def restore_settings(messages: list[Message], style: Style) -> None:
    """Replace, in place, the text of each system and developer message that can be read."""
    for message in messages:
        if message.author.role == Role.DEVELOPER:
            for developer in _developer_readings(message.text, style):
                if settings.developer_text(developer, style) == message.text:
                    message.content = [developer]
                    break
    if style.rules.has_template_history:
        restore_results(messages)
    has_functions = has_function_tools(messages)
    for message in messages:
        if message.author.role == Role.SYSTEM:
            for system in _system_readings(message.text, style):
                if settings.system_text(system, style, has_functions) == message.text:
                    message.content = [system]
                    break


def _developer_readings(text: str, style: Style) -> Iterator[DeveloperContent]:
    for before_formats, format_text in _sections(text, settings.FORMATS_HEADING):
        formats = None if format_text is None else _read_formats(format_text)
        for rest, tools_text in _sections(before_formats, TOOLS_HEADING):
            heading = settings.INSTRUCTIONS_HEADING + "\n\n"
            if style.rules.blank_line_after_instructions and len(rest) == len(text):
                rest = rest.removesuffix("\n\n")
            yield DeveloperContent(
                instructions=rest.removeprefix(heading) if rest.startswith(heading) else None,
                tools=None if tools_text is None else _read_namespaces(tools_text, style),
                response_formats=formats,
            )


def _system_readings(text: str, style: Style) -> Iterator[SystemContent]:
    text, channels = _take_end(_CHANNELS, text)
    config = channels and ChannelConfig(
        valid_channels=channels[1].split(", "), channel_required=bool(channels[2])
    )
    for rest, tools_text in _sections(text, TOOLS_HEADING):
        rest, effort = _take_end(_EFFORT, rest)
        rest, date = _take_end(_DATE, rest)
        rest, cutoff = _take_end(_CUTOFF, rest)
        if config or effort or date or cutoff or tools_text:  # Else it is someone's plain text.
            yield SystemContent(
                model_identity=rest or None,
                knowledge_cutoff=cutoff[1] if cutoff else None,
                conversation_start_date=date[1] if date else None,
                reasoning_effort=ReasoningEffort(effort[1].title()) if effort else None,
                tools=None if tools_text is None else _read_namespaces(tools_text, style),
                channel_config=config or None,
            )


def _take_end(pattern: re.Pattern[str], text: str) -> tuple[str, re.Match[str] | None]:
    found = pattern.search(text)
    return text[: found.start()] if found else text, found


def _sections(text: str, heading: str) -> Iterator[tuple[str, str | None]]:
    """Ways to part `text` into what precedes a last section and that section; then no section."""
    places = list(re.finditer(rf"(?:\A|\n\n){heading}\n\n(?=## )", text))
    for place in reversed(places[-_MAX_TRIES:]):
        yield text[: place.start()], text[place.end() :]
    yield text, None


def _subsections(text: str) -> Iterator[tuple[str, str, str]]:
    """The name, body and whole text of each `## name` part."""
    for whole in re.split(r"\n\n(?=## [^\n]*\n(?:\n|\Z))", text):
        title, _, body = whole.partition("\n")
        yield title.removeprefix("## "), body.removeprefix("\n"), whole


def _read_namespaces(text: str, style: Style) -> dict[str, ToolNamespaceConfig]:
    return {
        name: _read_namespace(name, body, whole, style) for name, body, whole in _subsections(text)
    }


def _read_namespace(name: str, body: str, whole: str, style: Style) -> ToolNamespaceConfig:
    comments, opening, declarations = body.partition(f"namespace {name} {{\n\n")
    declarations = declarations.removesuffix(f"}} // namespace {name}")
    if opening:
        # Under "auto" the class decides how tools are written, so the text may be of either.
        kinds = [ToolNamespaceConfig]
        if style.schemas == "auto":
            kinds.append(TypedNamespace)
        for kind in kinds:
            namespace = kind(name=name, description=_uncommented(comments), tools=[])
            with suppress(Unreadable, HarmonyError):
                namespace.tools = _read_tools(declarations, style.of_namespace(namespace))
                if namespace_text(namespace, style) == whole:
                    return namespace
    return ToolNamespaceConfig(name=name, description=body or None, tools=[])


def _read_tools(text: str, style: Style) -> list[ToolDescription]:
    return (
        template.read_tools(text) if style.rules.has_template_schemas else read_tools(text, style)
    )


def _read_formats(text: str) -> list[ResponseFormat] | None:
    formats = []
    for name, body, _ in _subsections(text):
        comments, newline, schema_text = body.rpartition("\n")
        try:
            schema = load_json(schema_text)
            settings.check_format_schema(name, schema)
        except ValueError:
            return None
        if not isinstance(schema, dict):
            return None
        description = _uncommented(comments + newline)
        formats.append(ResponseFormat(name=name, description=description, json_schema=schema))
    return formats


def _uncommented(comments: str) -> str | None:
    text = re.sub("(?m)^// ", "", comments)
    # A last line break shows only if it ends an empty line.
    return (text if text.endswith("\n\n") or text == "\n" else text.removesuffix("\n")) or None
