"""The tool editor's requests."""

from __future__ import annotations

from harmony.browser.page.cards import namespace_card, to_response_format, to_tool
from harmony.browser.page.session import Call, Json
from harmony.chat import DeveloperContent, ToolNamespaceConfig
from harmony.render.settings import developer_text
from harmony.render.tools import Style, tool_to_typescript

_BUILT_IN = {"browser": ToolNamespaceConfig.browser, "python": ToolNamespaceConfig.python}


def built_in(call: Call, name: str) -> Json:
    return namespace_card(name, _BUILT_IN[name]())


def add_as_text(call: Call, namespace: Json, definition: Json) -> Json:
    """A namespace whose tools are kept as text, with one more declared in that text."""
    text, closing = namespace["description"], f"}} // namespace {namespace['name']}"
    before, found, after = text.rpartition(closing)
    if not found:
        return {**namespace, "tools": [definition]}
    name = definition["name"]
    while f"type {name} " in text:
        name += "_2"
    declaration = tool_to_typescript(to_tool({**definition, "name": name}))
    return {**namespace, "description": f"{before}{declaration}\n\n{closing}{after}"}


def preview(call: Call, kind: str, definition: Json, schemas: str) -> str:
    """A tool or a response format as the model sees it."""
    if kind == "tool":
        return tool_to_typescript(to_tool(definition), schemas)
    content = DeveloperContent(response_formats=[to_response_format(definition)])
    return developer_text(content, Style(schemas=schemas))
