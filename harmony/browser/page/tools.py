"""The editor of tools and response formats."""

from __future__ import annotations

from typing import Literal

from harmony.browser.page.cards import (
    CardNamespace,
    Definition,
    to_card_namespace,
    to_response_format,
    to_tool,
)
from harmony.browser.page.session import Call, Schemas, method
from harmony.chat import DeveloperContent, ToolNamespaceConfig
from harmony.render.settings import developer_text
from harmony.render.tools import Style, tool_to_typescript

_BUILT_IN = {"browser": ToolNamespaceConfig.browser, "python": ToolNamespaceConfig.python}


@method
def built_in(call: Call, name: str) -> CardNamespace:
    """The namespace of "browser" or "python"."""
    return to_card_namespace(name, _BUILT_IN[name]())


@method
def add_as_text(call: Call, namespace: CardNamespace, definition: Definition) -> CardNamespace:
    """A namespace whose tools are kept as TypeScript, with one more declared in that text."""
    text = namespace["description"] or ""
    before, closing, after = text.rpartition(f"}} // namespace {namespace['name']}")
    if not closing:
        return {**namespace, "tools": [definition]}
    name = definition["name"]
    while f"type {name} " in text:
        name += "_2"
    declaration = tool_to_typescript(to_tool({**definition, "name": name}))
    return {**namespace, "description": f"{before}{declaration}\n\n{closing}{after}"}


@method
def preview(
    call: Call, kind: Literal["tool", "format"], definition: Definition, schemas: Schemas
) -> str:
    """A tool or a response format as the model sees it."""
    if kind == "tool":
        return tool_to_typescript(to_tool(definition), schemas)
    content = DeveloperContent(response_formats=[to_response_format(definition)])
    return developer_text(content, Style(schemas=schemas))
