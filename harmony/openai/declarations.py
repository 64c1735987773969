"""What a request declares beside its messages: tools, response format and reasoning effort."""

import re
from typing import Any

from harmony.chat import (
    DeveloperContent,
    ReasoningEffort,
    SystemContent,
    ToolDescription,
    ToolNamespaceConfig,
)
from harmony.chat.tools import FUNCTIONS
from harmony.errors import InputError
from harmony.nesting import load_json
from harmony.openai.node import Node

ANY_JSON_FORMAT = "json_object"
# The parameters of a tool that takes free text, which OpenAI calls a custom tool.
FREE_TEXT = {"type": "string"}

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
        # The client's tools, and those of them that are strict, by recipient.
        self.tools: dict[str, ToolDescription] = {}
        self.strict: set[str] = set()
        # What was left out of the prompt, each with its place.
        self.warnings: list[InputError] = []

    def read(self, request: Node) -> None:
        """The fields of Chat Completions and Responses."""
        self.set_effort(
            request.get("reasoning_effort")
            or _nested(request.get("reasoning"), "effort")
            or request.get("chat_template_kwargs").get("reasoning_effort")
        )
        for tool in (*_decoded(request.get("tools")).items(), *request.get("functions").items()):
            self.add_tool(tool)
        self.set_format(request.get("response_format") or _nested(request.get("text"), "format"))

    def set_effort(self, effort: Node) -> None:
        if not effort:
            return
        if (name := effort.text().strip().lower()) not in EFFORTS:
            raise effort.error(
                f'Harmony has no reasoning effort "{effort.value}". Use low, medium or high.'
            )
        self.system.reasoning_effort = EFFORTS[name]

    def add_tool(self, tool: Node, namespace: str = FUNCTIONS, about: str | None = None) -> None:
        kind = tool.get("type").optional_text() or "function"
        if kind == "function" or tool.get("input_schema"):
            function = tool.get("function") or tool
            self._declare(function, _read_function(function), namespace, about)
        elif kind == "custom":
            custom = tool.get("custom") or tool
            self._declare(custom, _read_custom(custom), namespace, about)
        elif kind == "namespace" and namespace == FUNCTIONS:
            name, about = tool_name(tool.get("name")), tool.get("description").optional_text()
            for member in tool.get("tools").items():
                self.add_tool(member, name, about)
        elif self.serving or kind == "tool_search":
            self.warnings.append(
                tool.error(f'the built-in tool "{kind}" is not run here, so it is left out.')
            )
        elif kind.startswith(_BROWSER_TYPES):
            self.system.with_tools(ToolNamespaceConfig.browser())
        elif kind.startswith(_PYTHON_TYPES):
            self.system.with_tools(ToolNamespaceConfig.python())
        else:
            raise tool.error(f'Harmony has no tool of type "{kind}". Declare it as a function.')

    def set_format(self, wanted: Node) -> None:
        kind = wanted.get("type").text() if wanted else "text"
        if kind == "json_object":
            self.developer.with_response_format(ANY_JSON_FORMAT, {"type": "object"})
        elif kind == "json_schema":
            details = wanted.get("json_schema") or wanted
            name = details.get("name").optional_text() or "response"
            if "\n" in name:
                raise details.get("name").error("the name of a format must be one line.")
            self.developer.with_response_format(
                name,
                dict(details.get("schema").mapping()),
                details.get("description").optional_text() or None,
            )
        elif kind != "text":
            raise wanted.error(f'Harmony has no response format "{kind}". Use json_schema or text.')

    def _declare(
        self, node: Node, tool: ToolDescription, namespace: str, about: str | None
    ) -> None:
        recipient = f"{namespace}.{tool.name}"
        if recipient not in self.tools:
            self.tools[recipient] = tool
            namespaces = self.developer.tools = self.developer.tools or {}
            if namespace not in namespaces:
                namespaces[namespace] = ToolNamespaceConfig(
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


def _nested(parent: Node, key: str) -> Node:
    """Datasets use `text` and `reasoning` as columns of their own, which are not ours to read."""
    return Node(None) if isinstance(parent.value, str) else parent.get(key)


def _read_function(function: Node) -> ToolDescription:
    parameters = _decoded(function.get("parameters") or function.get("input_schema"))
    return ToolDescription.new(
        tool_name(function.get("name")),
        function.get("description").optional_text() or "",
        dict(parameters.mapping()) or None if parameters else None,
    )


def _read_custom(tool: Node) -> ToolDescription:
    lines = [tool.get("description").optional_text() or ""]
    grammar = tool.get("format").get("grammar") or tool.get("format")
    if definition := grammar.get("definition").optional_text():
        syntax = grammar.get("syntax").optional_text() or "lark"
        lines += [f"The input is plain text that follows this {syntax} grammar:", definition]
    description = "\n".join(line for line in lines if line)
    return ToolDescription.new(tool_name(tool.get("name")), description, dict(FREE_TEXT))


def _decoded(node: Node) -> Node:
    """Datasets keep schemas as JSON in a string, since a table's column must have one shape."""
    if not isinstance(node.value, str):
        return node
    try:
        value: Any = load_json(node.value.strip() or "null")
    except ValueError as error:
        raise node.error(f"is a string, but not one of JSON ({error}).") from None
    return Node(value, node.path)
