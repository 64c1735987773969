"""Writes the TypeScript of the messages between the page and Python, from Python's own types.

Run `python -m scripts.generate_page_types` after changing a method of `harmony.browser.page`.
"""

from __future__ import annotations

import importlib
import inspect
import json
import pkgutil
import types
from collections.abc import Callable
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

from harmony import defaults
from harmony.browser import page
from harmony.browser.page.failures import Failure
from harmony.browser.page.session import METHODS, StreamingCall
from harmony.site.build import WEB

GENERATED = WEB / "src" / "runtime" / "messages.ts"

_HEADER = "// Written by `python -m scripts.generate_page_types`. Do not edit."
_PLAIN_TYPES: dict[Any, str] = {
    str: "string",
    int: "number",
    float: "number",
    bool: "boolean",
    type(None): "null",
    Any: "unknown",
}


def write_typescript() -> str:
    """The text of `GENERATED`: the defaults, each method's messages, and the types in those."""
    for module in pkgutil.iter_modules(page.__path__):
        importlib.import_module(f"{page.__name__}.{module.name}")
    writer = _TypeWriter()
    writer.type_of(Failure)
    methods = "".join(writer.method(name, METHODS[name]) for name in sorted(METHODS))
    switches = {"mode": defaults.MODE, "dialect": defaults.DIALECT, "schemas": defaults.SCHEMAS}
    sections = [
        _HEADER,
        f"export const DEFAULT_SWITCHES = {json.dumps(switches)} as const;",
        f"export interface Methods {{\n{methods}}}",
        *(writer.interfaces[name] for name in sorted(writer.interfaces)),
    ]
    return "\n\n".join(sections) + "\n"


class _TypeWriter:
    """Writes Python's types as TypeScript's. `interfaces` has each `TypedDict` that it has met."""

    def __init__(self) -> None:
        self.interfaces: dict[str, str] = {}
        self._classes: dict[str, type] = {}

    def method(self, name: str, function: Callable[..., Any]) -> str:
        hints = get_type_hints(function)
        call, *parameters = inspect.signature(function).parameters.values()
        fields = []
        for parameter in parameters:
            mark = "" if parameter.default is parameter.empty else "?"
            fields.append(f"{parameter.name}{mark}: {self.type_of(hints[parameter.name])}")
        params = f"{{ {'; '.join(fields)} }}" if fields else "Record<string, never>"

        event = "never"
        if get_origin(hints[call.name]) is StreamingCall:
            event = self.type_of(get_args(hints[call.name])[0])
        return (
            f'  "{name}": {{\n'
            f"    params: {params};\n"
            f"    event: {event};\n"
            f"    result: {self.type_of(hints['return'])};\n"
            "  };\n"
        )

    def type_of(self, hint: Any) -> str:
        origin = get_origin(hint)
        arguments = get_args(hint)
        if origin is Literal:
            return " | ".join(json.dumps(value) for value in arguments)
        written = [self.type_of(argument) for argument in arguments]
        if origin in (Union, types.UnionType):
            return " | ".join(written)
        if origin is list:
            return f"({written[0]})[]" if " | " in written[0] else f"{written[0]}[]"
        if origin is tuple:
            return f"[{', '.join(written)}]"
        if origin is dict:
            return f"Record<string, {written[1]}>"  # JSON writes every key as a string.
        if is_typeddict(hint):
            return self._interface(hint)
        if hint in _PLAIN_TYPES:
            return _PLAIN_TYPES[hint]
        raise TypeError(f"{hint} cannot cross to the page as JSON. Use a TypedDict.")

    def _interface(self, kind: Any) -> str:
        name: str = kind.__name__
        if self._classes.setdefault(name, kind) is not kind:
            raise TypeError(f"Two of the page's messages are named {name}.")
        if name not in self.interfaces:
            required = vars(kind)["__required_keys__"]
            lines = [*_comment(kind.__doc__), f"export interface {name} {{"]
            for field, hint in get_type_hints(kind).items():
                mark = "" if field in required else "?"
                lines.append(f"  {field}{mark}: {self.type_of(hint)};")
            self.interfaces[name] = "\n".join([*lines, "}"])
        return name


def _comment(docstring: str | None) -> list[str]:
    lines = inspect.cleandoc(docstring or "").splitlines()
    if len(lines) <= 1:
        return [f"/** {line} */" for line in lines]
    return ["/**", *(f" * {line}".rstrip() for line in lines), " */"]


if __name__ == "__main__":
    GENERATED.write_text(write_typescript(), encoding="utf-8", newline="\n")
