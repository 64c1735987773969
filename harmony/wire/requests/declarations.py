"""What a request declares beside its messages: tools, response format and reasoning effort."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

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
from harmony.wire.requests.node import Node, without_repeats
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

TOOL_NAME = re.compile(r"\w(?:[\w.:/-]*\w)?")

# The model card tells people to set the effort with such a line. One in a code fence is quoted.
_EFFORT_LINE = re.compile(
    r"(?ms)^```.*?^```|^[Rr]easoning: *(?P<effort>(?i:low|medium|high))[ \t\r]*(?:\n|\Z)"
)
_SETTINGS = (
    *("reasoning_effort", "reasoning", "think", "chat_template_kwargs", "response_format", "text"),
)
_BROWSER_TYPES = ("web_search", "browser")
_PYTHON_TYPES = ("code_interpreter", "code_execution", "python")


class Declarations:
    """Builds the system and developer messages, and gathers the warnings about a request.

    `serving` reads for a server that runs no tools: built-in ones are left out, with a warning.
    `is_log` reads a record of what happened, which nobody can mend and send again.
    """

    def __init__(self, *, serving: bool = False, is_log: bool = False) -> None:
        self.system = SystemContent.model_construct()
        self.developer = DeveloperContent.model_construct()
        self.serving = serving
        self.is_log = is_log
        # The client's tools, and those of them that are strict, by recipient.
        self.tools: dict[str, ToolDescription] = {}
        self.strict: set[str] = set()
        # What was left out of the prompt, each with its place.
        self.warnings: list[InputWarning] = []
        self._has_effort_field = False
        self._newest_user_message: Node | None = None

    @property
    def is_lenient(self) -> bool:
        """Whether what Harmony cannot say is left out with a warning, and not refused."""
        return self.serving or self.is_log

    def note_newest_user_message(self, messages: Sequence[Node]) -> None:
        for message in reversed(messages):
            if isinstance(message.value, Mapping) and message.value.get("role") == "user":
                self._newest_user_message = message
                return

    def may_leave_out_of(self, message: Node) -> bool:
        """Whether an image in this message is only a warning.

        A client sends its whole history with each turn, so an old image must not be an error. The
        one that a user has just attached is refused: they would believe that the model saw it.
        """
        return self.is_lenient and message is not self._newest_user_message

    def warn(self, node: Node, problem: str) -> None:
        self.warnings.append(node.warning(problem))

    def warn_of_unread(self, request: Node) -> None:
        """Add a warning for each field that no reader took."""
        if self.serving:  # A server checks the request's own fields, of which it knows more.
            request.ignore(tuple(request.mapping()))
        self.warnings = without_repeats([*self.warnings, *request.unread()])

    def read(self, request: Node) -> None:
        """Read the tools and settings of a Chat Completions or Responses request."""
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
        if template.get("model_identity"):
            self.system.model_identity = template.get("model_identity").text()
        for built_in in template.get("builtin_tools").items():
            self._add_built_in(built_in, built_in.text())
        self.set_format(
            request.get("response_format")
            or _setting(request.get("text"), "format", known_fields.TEXT_SETTINGS)
        )

    def set_effort(self, effort: Node) -> None:
        """Set the effort from a field of the request, if that is present."""
        if not effort:
            return
        name = effort.text().strip().lower()
        if name not in EFFORTS:
            raise effort.error(
                f'Harmony has no reasoning effort "{effort.value}". Use low, medium or high.'
            )
        self.system.reasoning_effort = EFFORTS[name]
        self._has_effort_field = True

    def take_effort_line(self, instructions: str) -> str:
        """The instructions without a line such as `Reasoning: high`, which sets the effort.

        A field of the request overrules the line. It goes all the same, or the prompt would state
        two efforts.
        """
        if "easoning:" not in instructions:
            return instructions
        rest = _EFFORT_LINE.sub(self._obey_effort_line, instructions)
        return instructions if rest == instructions else rest.strip()

    def _obey_effort_line(self, line: re.Match[str]) -> str:
        if line["effort"] is None:
            return line[0]
        effort = EFFORTS[line["effort"].lower()]
        if not self._has_effort_field:
            self.system.reasoning_effort = effort
        elif effort != self.system.reasoning_effort:
            problem = f'its field for the effort overrules the line "{line[0].strip()}".'
            self.warn(Node(None), problem)
        return ""

    def add_tools(self, tools: Node, *, may_redefine: bool = False) -> None:
        """Add a list, or the result of MCP's `tools/list`, with or without its JSON-RPC envelope.

        With `may_redefine`, a tool replaces an earlier one of its name. Otherwise that is an error.
        """
        tools = _unwrapped(tools.decoded())
        is_one_tool = isinstance(tools.value, Mapping) and bool(tools.value)
        for tool in [tools] if is_one_tool else tools.items():
            self._add_tool(tool.decoded(), _Namespace(FUNCTIONS, None, may_redefine))

    def _add_tool(self, tool: Node, namespace: "_Namespace") -> None:
        fields = tool.ignore(known_fields.TOOL).mapping()
        usual_kind = "namespace" if isinstance(fields.get("tools"), list) else "function"
        kind = tool.get("type").optional_text() or usual_kind
        if kind == "function" or tool.first("input_schema", "inputSchema"):
            function = tool.get("function") or tool
            self._declare(function, _read_function(function), namespace)
        elif kind == "custom":
            custom = tool.get("custom") or tool
            self._declare(custom, _read_custom(custom), namespace)
        elif kind == "namespace" and namespace.name == FUNCTIONS:
            name = tool_name(tool.get("name"))
            description = tool.get("description").optional_text() or None
            for member in tool.get("tools").items():
                self._add_tool(member, _Namespace(name, description, namespace.may_redefine))
        else:
            tool.take()  # The rest is for whoever runs it.
            self._add_built_in(tool, kind)

    def _add_built_in(self, tool: Node, kind: str) -> None:
        if self.serving or kind == "tool_search":
            self.warn(tool, f'the built-in tool "{kind}" is not run here, so it is left out.')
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

    def _declare(self, node: Node, tool: ToolDescription, namespace: "_Namespace") -> None:
        node.ignore(known_fields.TOOL)
        recipient = f"{namespace.name}.{tool.name}"
        earlier = self.tools.get(recipient)
        if earlier is None:
            self.tools[recipient] = tool
            self._members_of(namespace).append(tool)
        elif namespace.may_redefine:
            earlier.description = tool.description
            earlier.parameters = tool.parameters
        elif earlier != tool:
            raise node.error(f'a second tool is named "{tool.name}". Rename one of them.')
        if node.get("strict").value is True:
            self.strict.add(recipient)

    def _members_of(self, namespace: "_Namespace") -> list[ToolDescription]:
        if self.developer.tools is None:
            self.developer.tools = {}
        if namespace.name not in self.developer.tools:
            self.developer.tools[namespace.name] = TypedNamespace(
                name=namespace.name, description=namespace.description, tools=[]
            )
        return self.developer.tools[namespace.name].tools


class _Namespace(NamedTuple):
    """Where tools are being declared."""

    name: str
    description: str | None
    may_redefine: bool


def _unwrapped(tools: Node) -> Node:
    """What is inside `{"result": {"tools": ...}}`. With a name, it is one namespace instead."""
    while isinstance(tools.value, Mapping) and not tools.value.get("name"):
        inner = tools.first("result", "tools")
        if not inner:
            break
        tools.ignore(known_fields.TOOL_LIST)
        tools = inner
    return tools


def tool_name(name: Node) -> str:
    """A name that a header can carry, and that the parser gives back unchanged."""
    if not TOOL_NAME.fullmatch(name.text()):
        raise name.error(
            f'Harmony cannot call a tool named "{name.text()}". Use letters, digits and '
            "underscores, with hyphens or dots only between them, and no space."
        )
    return name.text()


def _setting(parent: Node, key: str, others: frozenset[str]) -> Node:
    """One key of a group of settings, whose `others` do not shape the prompt.

    Datasets have columns of text named `text` and `reasoning`. Those are no settings.
    """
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
    schema = json_schema_of(_whole(parameters))
    return ToolDescription.model_construct(name=name, description=description, parameters=schema)


def _read_custom(tool: Node) -> ToolDescription:
    lines = [tool.get("description").optional_text() or ""]
    # Chat Completions nests the grammar one level deeper than Responses does.
    grammar = tool.get("format").ignore(("type",)).get("grammar") or tool.get("format")
    definition = grammar.get("definition").optional_text()
    if definition:
        syntax = grammar.get("syntax").optional_text() or "lark"
        lines += [f"The input is plain text that follows this {syntax} grammar:", definition]
    description = "\n".join(line for line in lines if line)
    return ToolDescription.new(tool_name(tool.get("name")), description, dict(FREE_TEXT))
