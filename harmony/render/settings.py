"""The text of system and developer messages."""

import json

from harmony.chat import DeveloperContent, ReasoningEffort, ResponseFormat, SystemContent
from harmony.errors import InputError
from harmony.render.schema.values import freeze, thaw
from harmony.render.tools import Style, comment_lines, tools_section

CUTOFF_LABEL = "Knowledge cutoff: "
DATE_LABEL = "Current date: "
EFFORT_LABEL = "Reasoning: "
CHANNELS_LABEL = "# Valid channels: "
CHANNEL_REQUIRED = " Channel must be included for every message."
FUNCTIONS_NOTE = "\nCalls to these tools must go to the commentary channel: 'functions'."
INSTRUCTIONS_HEADING = "# Instructions"
FORMATS_HEADING = "# Response Formats"


def system_text(content: SystemContent, style: Style, has_functions: bool) -> str:
    facts = [
        label + value
        for label, value in (
            ("", content.model_identity),
            (CUTOFF_LABEL, content.knowledge_cutoff),
            (DATE_LABEL, content.conversation_start_date),
        )
        if value is not None
    ]
    sections = ["\n".join(facts)] if facts else []
    if content.reasoning_effort is not None:
        sections.append(EFFORT_LABEL + _effort_name(content.reasoning_effort))
    if content.tools:
        sections.append(tools_section(content.tools, style))
    channels = content.channel_config
    if channels is not None and channels.valid_channels:
        sections.append(
            f"{CHANNELS_LABEL}{', '.join(channels.valid_channels)}."
            + (CHANNEL_REQUIRED if channels.channel_required else "")
            + (FUNCTIONS_NOTE if has_functions else "")
        )
    return "\n\n".join(sections)


def developer_text(content: DeveloperContent, style: Style) -> str:
    sections = []
    if content.instructions is not None:
        sections += [INSTRUCTIONS_HEADING, content.instructions]
    if content.tools:
        sections.append(tools_section(content.tools, style))
    if content.response_formats:
        sections += [FORMATS_HEADING, *(_format_text(f, style) for f in content.response_formats)]
    if len(sections) == 2 and content.instructions and style.rules.blank_line_after_instructions:
        sections.append("")
    return "\n\n".join(sections)


def _effort_name(effort: ReasoningEffort) -> str:
    name = effort.lower() if isinstance(effort, str) else None
    if name is None or name.title() not in tuple(ReasoningEffort):
        raise InputError(f"reasoning_effort must be Low, Medium or High, not {effort!r}.")
    return name


def check_format_schema(name: str, schema: object) -> None:
    try:
        thaw(freeze(schema))
    except InputError as error:
        raise type(error)(f'In the response format "{name}", {error}') from None


def _format_text(response_format: ResponseFormat, style: Style) -> str:
    check_format_schema(response_format.name, response_format.json_schema)
    schema = json.dumps(response_format.json_schema, ensure_ascii=False, separators=(",", ":"))
    comments = comment_lines(response_format.description or "", style)
    return "\n".join([f"## {response_format.name}\n", *comments, schema])
