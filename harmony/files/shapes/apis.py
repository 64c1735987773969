"""Rows that are requests to an API, or its tools alone. `harmony.wire.requests` reads them."""

from collections.abc import Mapping

from harmony.files.reading import Reading, ReadOptions, new_history, reading_of
from harmony.files.records import is_message
from harmony.files.shapes.columns import ANSWER_COLUMNS, PROMPT_COLUMNS
from harmony.files.shapes.native import OPENAI_FIELDS
from harmony.files.shapes.view import RowView
from harmony.wire.requests import converse, known_fields
from harmony.wire.requests.anthropic import add_anthropic_request
from harmony.wire.requests.openai import add_openai_request

_ANTHROPIC_BLOCKS = ("tool_use", "tool_result", "redacted_thinking")
_ANTHROPIC_FIELDS = ("anthropic_version", "stop_sequences", "output_config", "output_format")
_CONVERSE_FIELDS = ("modelId", "toolConfig", "inferenceConfig")
_CONVERSE_BLOCKS = ("toolUse", "toolResult", "reasoningContent")
_SCHEMA_FIELDS = ("function", "parameters", "inputSchema", "input_schema")
# What a registry of MCP servers, or a server's manifest, says about the server.
_NAMES_OF_A_SERVER = ("name", "display_name", "server", "server_name", "serverInfo", "title")
_ABOUT_A_SERVER = known_fields.LABELS | {
    *_NAMES_OF_A_SERVER,
    *("$schema", "description", "version", "author", "repository", "homepage", "categories"),
    *("keywords", "installations", "arguments", "env", "docker_url", "examples", "capabilities"),
    *("prompts", "resources"),
}


def is_openai(row: RowView) -> bool:
    has_question = isinstance(row.fields.get("input"), str)
    return bool(row.message_list) or row.has("messages") or has_question


def read_openai(row: RowView, options: ReadOptions) -> Reading:
    history = new_history()
    add_openai_request(row.node, history, row.message_list or row.node.first("messages", "input"))
    return reading_of(history, options)


def is_anthropic(row: RowView) -> bool:
    """A chat of plain text fits OpenAI's shape too, so it takes something that only this has."""
    has_own_block = any(
        block.get("type") in _ANTHROPIC_BLOCKS or "signature" in block for block in row.parts
    )
    has_own_field = (
        row.has(*_ANTHROPIC_FIELDS)
        or isinstance(row.fields.get("thinking"), Mapping)
        or row.keys >= {"system", "max_tokens"}
    )
    return (
        (has_own_block or has_own_field)
        and row.message_keys.isdisjoint(OPENAI_FIELDS)
        and all(message.get("role") in ("user", "assistant") for message in row.messages)
    )


def read_anthropic(row: RowView, options: ReadOptions) -> Reading:
    history = new_history()
    add_anthropic_request(row.node, history)
    return reading_of(history, options)


def is_converse(row: RowView) -> bool:
    if not row.parts or any("type" in block for block in row.parts):
        return False
    has_own_block = any(key in block for block in row.parts for key in _CONVERSE_BLOCKS)
    return has_own_block or row.has(*_CONVERSE_FIELDS)


def read_converse(row: RowView, options: ReadOptions) -> Reading:
    history = new_history()
    converse.add_request(row.node, history)
    return reading_of(history, options)


def is_tool(value: object) -> bool:
    """Whether it declares a tool. A row of BFCL and a message may have a `function` too."""
    if not isinstance(value, Mapping) or "question" in value or "role" in value:
        return False
    return any(value.get(key) for key in _SCHEMA_FIELDS)


def is_tools(row: RowView) -> bool:
    """One tool, the result of MCP's `tools/list`, or a catalogue's entry for a server."""
    result = row.fields.get("result")
    fields = result if isinstance(result, Mapping) else row.fields
    is_bare_list = fields.keys() - known_fields.TOOL_LIST == {"tools"}
    return is_bare_list or _is_catalogue(row) or ("name" in fields and is_tool(fields))


def _is_catalogue(row: RowView) -> bool:
    """Tools beside a server's description. Beside a chat that we failed to find, they are not."""
    if not isinstance(row.fields.get("tools"), list) or row.fields.get("type") == "namespace":
        return False
    if row.has(*PROMPT_COLUMNS, *ANSWER_COLUMNS):
        return False
    lists = (value for value in row.fields.values() if isinstance(value, list))
    if any(items and is_message(items[0]) for items in lists):
        return False
    return row.has(*_NAMES_OF_A_SERVER, "description", "version")


def read_tools(row: RowView, options: ReadOptions) -> Reading:
    history = new_history()
    if _is_catalogue(row):
        history.declared.add_tools(row.node.ignore(_ABOUT_A_SERVER).get("tools"))
    else:
        history.declared.add_tools(row.node)
    return reading_of(history, options)
