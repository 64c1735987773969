"""Reads the TypeScript of gpt-oss's Jinja chat template back into tools with JSON Schemas."""

import re
from typing import Any

from harmony.chat import ToolDescription
from harmony.limits import MAX_SCHEMA_DEPTH
from harmony.nesting import load_json
from harmony.parse.typescript import Unreadable
from harmony.render.schema import template
from harmony.schema.keywords import Schema

_TOOL = re.compile(
    r"(?s)// (.*?)\ntype (\S+) = (?:\(\) => any;\n\n|\(_: {\n(.*?)(?:}\) => any;\n\n|\Z))"
)
# The template comments only the first line of a description, so a property is known by its type.
_PROPERTY = re.compile(
    r"(?s)(?:// (.*?)\n)?((?!// )[^\n:]+?)(\??): "
    r'((?:"|{\n|(?:string|number|integer|boolean|any|object|array|null)'
    r"(?=,|\[| \||//| {20})).*?),\n"
)
_DEFAULT = re.compile(r"(?s)(.*[^ ])(?:, |(?<! ))// default: (.*)")
_NESTED_LABEL = re.compile(rf"([^\n]*?)(\??): {template.BEFORE_NESTED_TYPE}")
_WORDS = re.compile(r"\w+(?: \| (?!null\b)\w+| \| null(?= \| \w))*")
_OPTIONS = re.compile(r'"[^"\n]*"(?: \| "[^"\n]*")*')
_VARIANT_NOTES = re.compile(
    r"(?s)(?:// (.*?))?(?: {20}// default: (.*?))?(?= \| \n|\Z|}|, [^\n,]*: \n)"
)


def read_tools(text: str) -> list[ToolDescription]:
    return [
        ToolDescription.new(tool[2], tool[1], None if tool[3] is None else _parameters(tool[3]))
        for tool in _all_of(_TOOL, text)
    ]


def _all_of(pattern: re.Pattern[str], text: str) -> list[re.Match[str]]:
    found: list[re.Match[str]] = []
    while (at := found[-1].end() if found else 0) < len(text):
        if (match := pattern.match(text, at)) is None:
            raise Unreadable
        found.append(match)
    return found


def _parameters(text: str) -> Schema:
    properties = {}
    required = []
    for description, name, optional, written in (p.groups() for p in _all_of(_PROPERTY, text)):
        schema = _property(written)
        properties[name] = {**schema, "description": description} if description else schema
        required += [] if optional else [name]
    return _object(properties, required)


def _property(text: str) -> Schema:
    written, default = found.groups() if (found := _DEFAULT.fullmatch(text)) else (text, None)
    written = written.removesuffix(",")
    try:
        reader = _TypeReader(written)
        schema = reader.variants(0)
    except Unreadable:
        schema = {}
    if template.type_of(schema) != written:
        schema = {"type": [written]}  # The template writes a list of types as it stands.
    if default is not None:
        is_bare = "enum" in schema or "oneOf" in schema
        schema["default"] = default if is_bare else _json(default)
    return schema


class _TypeReader:
    def __init__(self, text: str) -> None:
        self._text = text
        self._at = 0

    def variants(self, depth: int) -> Schema:
        if depth > MAX_SCHEMA_DEPTH // 4:
            raise Unreadable
        variants: list[Schema] = []
        while not variants or self._take(template.BETWEEN_VARIANTS):
            variants.append(schema := self._type(depth))
            if notes := self._match(_VARIANT_NOTES):
                schema |= {"description": notes[1]} if notes[1] else {}
                schema |= {} if notes[2] is None else {"default": _json(notes[2])}
        return (
            variants[0]
            if len(variants) == 1 and "description" not in schema
            else {"oneOf": variants}
        )

    def _type(self, depth: int) -> Schema:
        schema = self._atom(depth)
        while True:
            if self._take("[]") and (depth := depth + 1) <= MAX_SCHEMA_DEPTH // 4:
                schema = {"type": "array", "items": schema} if schema else {"type": "array"}
            elif not self._take(" | null"):
                return schema
            elif schema.get("type") in ("string", "array"):
                schema["nullable"] = True
            else:
                names = schema.get("type", "any")
                schema = {"type": [*(names if isinstance(names, list) else [names]), "null"]}

    def _atom(self, depth: int) -> Schema:
        if self._take("{\n"):
            properties: Schema = {}
            required = []
            while (not properties or self._take(", ")) and (label := self._match(_NESTED_LABEL)):
                properties[label[1]] = self.variants(depth + 1)
                required += [] if label[2] else [label[1]]
            if not self._take("}"):
                raise Unreadable
            return _object(properties, required)
        if options := self._match(_OPTIONS):
            return {"type": "string", "enum": options[0][1:-1].split('" | "')}
        if (words := self._match(_WORDS)) is None:
            raise Unreadable
        if words[0] in ("string", "number", "boolean", "object"):
            return {"type": words[0]}
        return {} if words[0] == "any" else {"type": words[0].split(" | ")}

    def _take(self, literal: str) -> bool:
        is_next = self._text.startswith(literal, self._at)
        if is_next:
            self._at += len(literal)
        return is_next

    def _match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self._text, self._at):
            self._at = found.end()
        return found


def _object(properties: Schema, required: list[str]) -> Schema:
    schema: Schema = {"type": "object", "properties": properties}
    return {**schema, "required": required} if required else schema


def _json(text: str) -> Any:
    try:
        return load_json(text)
    except ValueError:
        raise Unreadable from None
