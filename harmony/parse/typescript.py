"""Reads the TypeScript of a tool namespace back into tools with JSON Schemas.

TypeScript says less than a schema (an integer is a `number`), so this finds a schema that renders
to the same text, not always the one that the text was made from.
"""

import json
import re
from typing import Any

from harmony.chat import ToolDescription
from harmony.limits import MAX_SCHEMA_DEPTH
from harmony.nesting import check_text_depth, load_json
from harmony.render.tools import Style
from harmony.schema.keywords import Schema, as_schema, text_of
from harmony.schema.references import children

_SIMPLE_TYPES = ("string", "number", "boolean", "null", "object", "array")
_LABEL = re.compile(r"([^\n]*?)(\??):(?: |(?=\n *(?:\||//) ))")
_SIGNATURE = re.compile(r"type ([^\n]*?) = (\(\) => any;|\(_: |)")
_COMMENT = re.compile(r" *//(?: |(?=\n))([^\n]*)\n")
# The reference escapes nothing, so a string ends at the quote before what may follow a type.
_STRING = re.compile(r'"[^\n]*?"(?= \| | // |,\n|, |\[\]|\]|\)|;| }| & |\n)')
_WORD = re.compile(r"Array<any>|-?[0-9][0-9.e+-]*|[A-Za-z_][\w]*")


class Unreadable(Exception):
    """The text is not TypeScript that our renderer writes."""


def read_tools(text: str, style: Style) -> list[ToolDescription]:
    return _Reader(text, style.is_full).tools()


class _Reader:
    def __init__(self, text: str, is_full: bool) -> None:
        self._text = text
        self._is_full = is_full
        self._at = 0
        self._aliases: dict[str, Schema] = {}

    def tools(self) -> list[ToolDescription]:
        tools = []
        while self._at < len(self._text):
            comments = self._comments()
            name, form = self._expect_match(_SIGNATURE).groups()
            parameters = None
            if not form:
                self._aliases[name] = self._described(self._type("", 0), comments)
                self._expect(";\n\n")
                continue
            if form == "(_: ":
                parameters = self._type("", 0)
                self._expect(") => any;")
            self._expect("\n\n")
            description = "\n".join(comments) + ("\n" if comments[-1:] == [""] else "")
            tools.append(ToolDescription.new(name, description, self._with_aliases(parameters)))
        return tools

    def _type(self, indent: str, depth: int) -> Schema:
        if depth > MAX_SCHEMA_DEPTH // 2:
            raise Unreadable
        if re.compile(r"\n *(?:\||//) ").match(self._text, self._at):
            return self._variants(depth)
        notes = self._comments_before_object()
        options = [self._intersection(indent, depth)]
        while self._take(" | "):
            options.append(self._intersection(indent, depth))
        if notes:
            _innermost(options[0])["description"] = notes
        return _union(options, self._is_full)

    def _comments_before_object(self) -> str | None:
        """The reference comments only the first line of an object's description."""
        if not _COMMENT.match(self._text, self._at):
            return None
        if self._is_full:
            return "\n".join(self._comments())
        return self._expect_match(re.compile(r"(?s) *// (.*?)\n(?={\n)"))[1]

    def _variants(self, depth: int) -> Schema:
        variants = []
        line = re.compile(r"\n((?: *//[^\n]*\n)*)( *) \| ")
        while found := self._match(line):
            variant = self._type(found[2] + "   ", depth + 1)
            if above := re.findall("(?m)^ *// ?(.*)$", found[1]):
                variant = self._described(variant, above)
            if note := self._match(re.compile(r" // ([^\n]*?)(?=\n|\) => any;\n)")):
                description, marker, default = f" {note[1]}".rpartition(" default: ")
                if marker:
                    variant["default"] = _default(default, variant)
                if description or not marker:
                    variant["description"] = description[1:] if marker else note[1]
            variants.append(variant)
        self._match(re.compile(r"\n *(?=[,)\];}])"))
        return {"oneOf": variants}

    def _intersection(self, indent: str, depth: int) -> Schema:
        parts = [self._array(indent, depth)]
        while self._take(" & "):
            parts.append(self._array(indent, depth))
        return parts[0] if len(parts) == 1 else {"allOf": parts}

    def _array(self, indent: str, depth: int) -> Schema:
        schema = self._atom(indent, depth)
        while self._take("[]"):
            depth += 1
            if depth > MAX_SCHEMA_DEPTH:
                raise Unreadable
            schema = {"type": "array", "items": schema}
        return schema

    def _atom(self, indent: str, depth: int) -> Schema:
        if self._take("{\n"):
            return self._object(depth)
        if self._take("{ [key: string]: "):
            values = self._enclosed(indent, depth, " }")
            return {"type": "object", "additionalProperties": values or True}
        if self._text.startswith('{"', self._at):
            return {"enum": [self._json_object()]}
        if self._take("("):
            return self._enclosed(indent, depth, ")")
        if self._take("["):
            return self._tuple(indent, depth)
        if string := self._match(_STRING):
            return {"type": "string", "enum": [self._unquoted(string[0])]}
        word = self._expect_match(_WORD)[0]
        if word in ("any", "Array<any>"):
            return {} if word == "any" else {"type": "array"}
        if word in _SIMPLE_TYPES:
            return {"type": [word] if word in ("null", "object", "array") else word}
        if word in ("true", "false") or not word.isidentifier():
            return {"enum": [_json(word)]}
        return {"$ref": f"#/$defs/{word}"}

    def _json_object(self) -> Any:
        try:
            line = self._text[self._at : self._text.find("\n", self._at)]
            check_text_depth(line)
            value, length = json.JSONDecoder().raw_decode(line)
        except ValueError:
            raise Unreadable from None
        self._at += length
        return value

    def _enclosed(self, indent: str, depth: int, closing: str) -> Schema:
        schema = self._type(indent, depth + 1)
        self._expect(closing)
        return schema

    def _tuple(self, indent: str, depth: int) -> Schema:
        schema: Schema = {"type": "array", "prefixItems": []}
        while not self._take("]"):
            if self._take("..."):
                schema["items"] = self._type(indent, depth + 1).get("items")
            else:
                schema["prefixItems"].append(self._type(indent, depth + 1))
            self._take(", ")
        return schema

    def _object(self, depth: int) -> Schema:
        properties: Schema = {}
        required = []
        while not self._match(re.compile(r" *}")):
            indent = self._expect_match(re.compile("(?=( *))"))[1]
            comments = self._property_comments()
            self._take(indent)
            name, optional = self._expect_match(_LABEL).groups()
            properties[name] = self._property(comments, indent, depth)
            required += [] if optional else [name]
        schema: Schema = {"type": "object", "properties": properties}
        return {**schema, "required": required} if required else schema

    def _property_comments(self) -> list[str]:
        """Comment lines, each with the bare lines that the reference lets a description run to."""
        comments = [[comment] for comment in self._comments()]
        starts_property = re.compile(
            r' *[^\s:]+\??:(?:\n *\| | (?:[{"(\[0-9-]| *//|Array<|\w+(?:,\n|, //|\[\]| \| )))'
        )
        while comments and not self._is_full and not starts_property.match(self._text, self._at):
            line = re.compile(r"([^\n]*)\n").match(self._text, self._at)
            value = line[1].partition(": ")[2] if line else ""
            if line is None or value.endswith((",", "{")) or ", // default: " in value:
                break
            self._at = line.end()
            comments[-1].append(line[1])
            comments += [[comment] for comment in self._comments()]
        return list(map("\n".join, comments))

    def _property(self, comments: list[str], indent: str, depth: int) -> Schema:
        schema = self._type(indent + "    ", depth + 1)
        self._expect(",")
        if note := self._match(re.compile(r" // default: (\"(?s:.*?)\"(?=\n)|[^\n]*)")):
            schema["default"] = _default(note[1], schema)
        self._expect("\n")
        if "oneOf" in schema and comments and comments[-1].startswith("default: "):
            schema["default"] = _default(comments.pop().removeprefix("default: "), schema)
        if comments[1:2] == [""]:
            schema["title"] = comments[0]
            comments = comments[2:]
        if "Examples:" in comments:
            start = comments.index("Examples:")
            end = start + 1
            while end < len(comments) and comments[end].startswith("- "):
                end += 1
            schema["examples"] = [_default(line[2:], {}) for line in comments[start + 1 : end]] or [
                0
            ]
            comments = comments[:start] + comments[end:]
        return self._described(schema, comments, joined_by=f"\n{indent}// ")

    def _described(self, schema: Schema, comments: list[str], joined_by: str = "\n") -> Schema:
        if not comments:
            return schema
        description = ("\n" if self._is_full else joined_by).join(comments)
        if self._is_full and schema.get("type") == "object" and "description" not in schema:
            # The reference would write the description twice; a wrapper keeps it from doing so.
            outer: Schema = {
                key: schema.pop(key) for key in ("title", "default", "examples") if key in schema
            }
            schema = {**outer, "anyOf": [schema]}
        return {**schema, "description": description}

    def _with_aliases(self, parameters: Schema | None) -> Schema | None:
        definitions: Schema = {}
        pending = [parameters or {}]
        while pending:
            schema = pending.pop()
            name = (text_of(schema, "$ref") or "").removeprefix("#/$defs/")
            if name in self._aliases and name not in definitions:
                definitions[name] = self._aliases[name]
                pending.append(definitions[name])
            pending += [as_schema(child) for _, _, child in children(schema)]
        return {**(parameters or {}), "$defs": definitions} if definitions else parameters

    def _unquoted(self, literal: str) -> Any:
        return _json(literal) if self._is_full else literal[1:-1]

    def _comments(self) -> list[str]:
        lines = []
        while found := self._match(_COMMENT):
            lines.append(found[1])
        return lines

    def _take(self, literal: str) -> bool:
        is_next = self._text.startswith(literal, self._at)
        if is_next:
            self._at += len(literal)
        return is_next

    def _expect(self, literal: str) -> None:
        if not self._take(literal):
            raise Unreadable

    def _match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self._text, self._at):
            self._at = found.end()
        return found

    def _expect_match(self, pattern: re.Pattern[str]) -> re.Match[str]:
        if found := self._match(pattern):
            return found
        raise Unreadable


def _union(options: list[Schema], is_full: bool) -> Schema:
    if len(options) == 1:
        return options[0]
    if all(option.keys() == {"type"} and option["type"] != "array" for option in options):
        names = [option["type"] for option in options]
        return {"type": [name if isinstance(name, str) else name[0] for name in names]}
    if options[-1] == {"type": ["null"]}:
        return {**_union(options[:-1], is_full), "nullable": True}
    last = options[-1]
    if not is_full and "items" in last and all(map(_is_plain, options[:-1])):
        # The reference writes an array of `a | b` without brackets.
        return {"type": "array", "items": _union([*options[:-1], last["items"]], is_full)}
    if all(option.keys() == {"type", "enum"} for option in options):
        return {"type": "string", "enum": [value for option in options for value in option["enum"]]}
    return {"anyOf": options}


def _is_plain(schema: Schema) -> bool:
    return schema.keys() <= {"type", "enum"}


def _innermost(schema: Schema) -> Schema:
    while isinstance(schema.get("items"), dict):
        schema = schema["items"]
    return schema


def _default(text: str, schema: Schema) -> Any:
    if len(text) > 1 and text[0] == text[-1] == '"' and "enum" not in schema:
        return text[1:-1]
    if text in schema.get("enum", ()):
        return text
    try:
        return _json(text)
    except Unreadable:
        schema.setdefault("enum", [text])  # Only an enum's default is written without quotes.
        return text


def _json(text: str) -> Any:
    try:
        return load_json(text)
    except ValueError:
        raise Unreadable from None
