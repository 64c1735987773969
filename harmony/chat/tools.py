"""Tools and the namespaces that group them."""

import copy
from typing import Any

from harmony.chat import builtin_tools
from harmony.chat.model import Model

FUNCTIONS = "functions"


class ToolDescription(Model):
    name: str
    description: str
    parameters: dict[str, Any] | None = None

    @classmethod
    def new(
        cls, name: str, description: str, parameters: dict[str, Any] | None = None
    ) -> "ToolDescription":
        return cls(name=name, description=description, parameters=parameters)


class ToolNamespaceConfig(Model):
    name: str
    description: str | None = None
    tools: list[ToolDescription]

    @staticmethod
    def browser() -> "ToolNamespaceConfig":
        """The built-in browser tool, as a copy that the caller may change."""
        return ToolNamespaceConfig(**copy.deepcopy(builtin_tools.BROWSER))

    @staticmethod
    def python() -> "ToolNamespaceConfig":
        """The built-in python tool, as a copy that the caller may change."""
        return ToolNamespaceConfig(**builtin_tools.PYTHON)


class TypedNamespace(ToolNamespaceConfig):
    """Tools that one of our readers took from a request or a file.

    Under `schemas="auto"` they keep their types, where those of a plain `ToolNamespaceConfig` lose
    what the reference loses. In all else, equality included, the two classes are alike.
    """

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ToolNamespaceConfig):
            return NotImplemented
        return vars(self) == vars(other)
