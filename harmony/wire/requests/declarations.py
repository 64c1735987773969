"""What a request declares beside its messages: tools, response format and reasoning effort."""

import re
from collections.abc import Mapping
from typing import Any

from harmony.calls import FREE_TEXT
from harmony.chat import (
    DeveloperContent,
    ReasoningEffort,
    SystemContent,
    ToolDescription,
    ToolNamespaceConfig,
)
from harmony.chat.tools import FUNCTIONS, TypedNamespace
from harmony.errors import InputWarning
from harmony.wire.requests import known_fields
from harmony.wire.requests.node import Node
from harmony.wire.requests.parameters import json_schema_of

ANY_JSON_FORMAT = "json_object"

EFFORTS = {
    "none": ReasoningEffort.LOW,
    "minimal": ReasoningEffort.LOW,
    "low": ReasoningEffort.LOW,
    "medium": ReasoningEffort.MEDIUM,
    "high": ReasoningEffort.HIGH,
    "xhigh": ReasoningEffort.HIGH,
    "max": ReasoningEffort.HIGH,
}

_NAME = re.compile(r"\w(?:[\w.:/-]*\w)?")
_SETTINGS = (
    *("reasoning_effort", "reasoning", "think", "chat_template_kwargs", "response_format", "text"),
)
_BROWSER_TYPES = ("web_search", "browser")
_PYTHON_TYPES = ("code_interpreter", "code_execution", "python")


class Declarations:
    """Builds the system and developer messages.

    `serving` reads for a server that runs no tools: built-in ones are left out, with a warning.
    """

    def __init__(self, *, serving: bool = False) -> None:
        self.system = SystemContent()
        self.developer = DeveloperContent()
        self.serving = serving
        # A log records what happened, so what Harmony cannot say is left out, with a warning.
        self.is_log = False
        # The client's tools, and those of them that are strict, by recipient.
        self.tools: dict[str, ToolDescription] = {}
        self.strict: set[str] = set()
        # What was left out of the prompt, each with its place.
        self.warnings: list[InputWarning] = []

    def read(self, request: Node) -> None:
        """The fields of Chat Completions and Responses."""
        fields = request.ignore(known_fields.REQUEST).mapping()
        if not fields.keys().isdisjoint(_SETTINGS):
            self._read_settings(request)
        for key in ("tools", "functions"):
            if fields.get(key):
                self.add_tools(request.get(key))

    def _read_settings(self, request: Node) -> None:
        template = request.get("chat_template_kwargs").decoded()
        template.ignore(known_fields.TEMPLATE_SETTINGS)
        self.set_effort(
            request.get("reasoning_effort")
            or _setting(request.get("reasoning"), "effort", known_fields.REASONING_SETTINGS)
            or template.get("reasoning_effort")
            or _think_level(request.get("think"))
        )
        if identity := template.get("model_identity"):
            self.system.model_identity = identity.text()
        for built_in in template.get("builtin_tools").items():
            self._add_built_in(built_in, built_in.text())
        self.set_format(
            request.get("response_format")
            or _setting(request.get("text"), "format", known_fields.TEXT_SETTINGS)
        )

    def add_tools(self, tools: Node) -> None:
        """A list, or the result of MCP's `tools/list`, with or without its JSON-RPC envelope."""
        tools.decoded()
        while isinstance(tools.value, Mapping) and (inner := tools.first("result", "tools")):
            if tools.value.get("name"):
                break  # One namespace.
            tools.ignore(known_fields.TOOL_LIST)
            tools = inner
        for tool in [tools] if isinstance(tools.value, Mapping) and tools.value else tools.items():
            self.add_tool(tool.decoded())

    def set_effort(self, effort: Node) -> None:
        if not effort:
            return
        if (name := effort.text().strip().lower()) not in EFFORTS:
            raise effort.error(
                f'Harmony has no reasoning effort "{effort.value}". Use low, medium or high.'
            )
        self.system.reasoning_effort = EFFORTS[name]

    def add_tool(self, tool: Node, namespace: str = FUNCTIONS, about: str | None = None) -> None:
        tool.ignore(known_fields.TOOL).mapping()
        is_namespace = isinstance(tool.value.get("tools"), list)
        kind = tool.get("type").optional_text() or ("namespace" if is_namespace else "function")
        if kind == "function" or tool.first("input_schema", "inputSchema"):
            function = tool.get("function") or tool
            self._declare(function, _read_function(function), namespace, about)
        elif kind == "custom":
            custom = tool.get("custom") or tool
            self._declare(custom, _read_custom(custom), namespace, about)
        elif kind == "namespace" and namespace == FUNCTIONS:
            name, about = tool_name(tool.get("name")), tool.get("description").optional_text()
            for member in tool.get("tools").items():
                self.add_tool(member, name, about)
        else:
            tool.take()  # The rest is for whoever runs it.
            self._add_built_in(tool, kind)

    def _add_built_in(self, tool: Node, kind: str) -> None:
        if self.serving or kind == "tool_search":
            self.warnings.append(
                tool.warning(f'the built-in tool "{kind}" is not run here, so it is left out.')
            )
        elif kind.startswith(_BROWSER_TYPES):
            self.system.with_tools(ToolNamespaceConfig.browser())
        elif kind.startswith(_PYTHON_TYPES):
            self.system.with_tools(ToolNamespaceConfig.python())
        else:
            raise tool.error(f'Harmony has no tool of type "{kind}". Declare it as a function.')

    def set_format(self, wanted: Node) -> None:
        kind = wanted.decoded().get("type").text() if wanted else "text"
        if kind == "json_object":
            self.developer.with_response_format(ANY_JSON_FORMAT, {"type": "object"})
        elif kind == "json_schema":
            details = (wanted.get("json_schema") or wanted).ignore(known_fields.RESPONSE_FORMAT)
            name = details.get("name").optional_text() or "response"
            if "\n" in name:
                raise details.get("name").error("the name of a format must be one line.")
            self.developer.with_response_format(
                name,
                _whole(details.get("schema")),
                details.get("description").optional_text() or None,
            )
        elif kind != "text":
            raise wanted.error(f'Harmony has no response format "{kind}". Use json_schema or text.')

    def _declare(
        self, node: Node, tool: ToolDescription, namespace: str, about: str | None
    ) -> None:
        node.ignore(known_fields.TOOL)
        recipient = f"{namespace}.{tool.name}"
        if recipient not in self.tools:
            self.tools[recipient] = tool
            namespaces = self.developer.tools = self.developer.tools or {}
            if namespace not in namespaces:
                namespaces[namespace] = TypedNamespace(
                    name=namespace, description=about or None, tools=[]
                )
            namespaces[namespace].tools.append(tool)
        elif self.tools[recipient] != tool:
            raise node.error(f'a second tool is named "{tool.name}". Rename one of them.')
        if node.get("strict").value is True:
            self.strict.add(recipient)


def tool_name(name: Node) -> str:
    """A name that a header can carry, and that the parser gives back unchanged."""
    if not _NAME.fullmatch(name.text()):
        raise name.error(
            f'Harmony cannot call a tool named "{name.text()}". Use letters, digits and '
            "underscores, with hyphens or dots only between them, and no space."
        )
    return name.text()


def _setting(parent: Node, key: str, others: frozenset[str]) -> Node:
    """Datasets use `text` and `reasoning` as columns of their own, which are not ours to read."""
    return Node(None) if isinstance(parent.value, str) else parent.ignore(others).get(key)


def _think_level(think: Node) -> Node:
    """Ollama's `think` is an effort, or a boolean that gpt-oss does not heed."""
    return think if isinstance(think.value, str) and think.value in EFFORTS else Node(None)


def _whole(schema: Node) -> dict[str, Any]:
    schema.decoded().take()
    return dict(schema.mapping())


def _read_function(function: Node) -> ToolDescription:
    name = tool_name(function.get("name"))
    description = function.get("description").optional_text() or ""
    parameters = function.first("parameters", "input_schema", "inputSchema").decoded()
    if parameters.value in (None, {}, []):
        return ToolDescription.new(name, description)
    return ToolDescription.new(name, description, json_schema_of(_whole(parameters)))


def _read_custom(tool: Node) -> ToolDescription:
    lines = [tool.get("description").optional_text() or ""]
    grammar = tool.get("format").ignore(("type",)).get("grammar") or tool.get("format")
    if definition := grammar.get("definition").optional_text():
        syntax = grammar.get("syntax").optional_text() or "lark"
        lines += [f"The input is plain text that follows this {syntax} grammar:", definition]
    description = "\n".join(line for line in lines if line)
    return ToolDescription.new(tool_name(tool.get("name")), description, dict(FREE_TEXT))
