"""The tools that a conversation declares, and the one test of whether a call is right."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from harmony.chat import Content, Message, Role, ToolNamespaceConfig
from harmony.chat.tools import FUNCTIONS
from harmony.nesting import load_strict_json
from harmony.parse.recipients import PREFIX, DeclaredTools
from harmony.schema.keywords import Schema
from harmony.schema.validator import find_fault

# The parameters of a tool that takes free text, such as a patch, and no JSON.
FREE_TEXT: Schema = {"type": "string"}

# A line of TypeScript that opens a namespace, or declares a function in it.
_DECLARATION = re.compile(r"^namespace (\S+) \{$|^type (\S+) = \((_: string\))?", re.MULTILINE)


class Tool(NamedTuple):
    """Something that the model may call. `recipient` is what follows `to=` in the header."""

    recipient: str
    description: str = ""
    parameters: Schema | None = None
    # Declared in the system message, as `python` and `browser.search` are.
    is_built_in: bool = False

    @property
    def name(self) -> str:
        """The name by which clients know it."""
        return self.recipient.removeprefix(PREFIX)

    @property
    def takes_json(self) -> bool:
        if self.is_built_in and self.parameters is None:
            return False
        return self.parameters != FREE_TEXT


class CallFault(NamedTuple):
    """What is wrong with a call, as a code and a sentence.

    The codes are `undeclared-tool`, `arguments-not-json`, `arguments-break-schema`, and
    `arguments-not-checked` for a schema of which some part cannot be checked.
    """

    code: str
    message: str

    @property
    def is_certain(self) -> bool:
        return self.code != "arguments-not-checked"


def declared_tools(messages: Iterable[Message]) -> dict[str, Tool]:
    """All the tools of the system and developer messages, by recipient."""
    tools: list[Tool] = []
    for message in messages:
        role = message.author.role
        if role not in (Role.SYSTEM, Role.DEVELOPER):
            continue
        for part in message.content:
            # A prompt that was pasted or written by hand has its tools as TypeScript.
            tools += _tools_in_typescript(text_of_part(part), None)
            for namespace in (getattr(part, "tools", None) or {}).values():
                tools += _tools_in_namespace(namespace, role)
    return {tool.recipient: tool for tool in tools}


def text_of_part(part: Content) -> str:
    """The text of a message's part, or the instructions if it is a developer's settings."""
    return getattr(part, "instructions", None) or getattr(part, "text", "")


def tool_called(recipient: str, tools: Mapping[str, Tool]) -> Tool | None:
    """The tool that a recipient names exactly. A namespace that lists no tools takes any name."""
    if recipient in tools:
        return tools[recipient]
    namespace = tools.get(recipient.partition(".")[0])
    return namespace and namespace._replace(recipient=recipient)


def find_call_fault(call: Message, tools: Mapping[str, Tool] | None) -> CallFault | None:
    """Judge a call by its name, its JSON and its tool's schema.

    With `tools` of None they are not known, and so only the JSON is judged.
    """
    recipient = call.recipient or ""
    if tools is None:
        says_json = (call.content_type or "").endswith("json")
        if not says_json and not recipient.startswith((PREFIX, "browser.")):
            return None
        return find_arguments_fault(Tool(recipient), call.text)

    tool = tool_called(recipient, tools)
    if tool is None:
        functions = DeclaredTools(name for name in tools if name.startswith(PREFIX))
        meant = functions.declared_as(recipient)
        remedy = f'Did you mean "{meant}"?' if meant else "Declare it, or correct the name."
        return CallFault("undeclared-tool", f'The tool "{recipient}" is not declared. {remedy}')
    return find_arguments_fault(tool, call.text)


def find_arguments_fault(tool: Tool, text: str) -> CallFault | None:
    """Whether the text is one JSON object that fits the tool's parameters."""
    if not tool.takes_json:
        return None
    subject = f'The arguments for "{tool.recipient}"'
    try:
        arguments = load_strict_json(text)
    except ValueError as error:
        return CallFault("arguments-not-json", f"{subject} are not JSON: {error}.")
    if not isinstance(arguments, dict):
        return CallFault("arguments-not-json", f"{subject} are not a JSON object.")

    fault = find_fault(tool.parameters or {}, arguments)
    if fault is None:
        return None
    if fault.is_certain:
        return CallFault("arguments-break-schema", f"{subject} break its schema: {fault}.")
    return CallFault("arguments-not-checked", f"{subject} may not fit its schema: {fault}.")


def _tools_in_namespace(namespace: ToolNamespaceConfig, role: Role) -> list[Tool]:
    is_functions = namespace.name == FUNCTIONS
    if namespace.tools:
        is_built_in = role == Role.SYSTEM and not is_functions
        return [
            Tool(f"{namespace.name}.{tool.name}", tool.description, tool.parameters, is_built_in)
            for tool in namespace.tools
        ]
    written_out = list(_tools_in_typescript(namespace.description or "", namespace.name))
    if written_out or is_functions:
        return written_out
    return [Tool(namespace.name, is_built_in=True)]


def _tools_in_typescript(text: str, namespace: str | None) -> Iterator[Tool]:
    for opened, name, takes_text in _DECLARATION.findall(text):
        namespace = opened or namespace
        if name and namespace:
            yield Tool(f"{namespace}.{name}", parameters=FREE_TEXT if takes_text else None)
