"""Schemas as llama.cpp can take them.

When its grammar for a schema does not compile, it says nothing and samples with none. So what
would break it is rewritten or left out, and the loop checks the result against the whole schema.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from harmony.schema.keywords import Schema
from harmony.schema.patterns import PATTERN_PIECE

# It gives up on a rule that repeats about 2,000 times, nested repeats multiplied.
_MAX_REPEATS = 1000
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems")
_NAMED_SCHEMAS = ("properties", "$defs", "definitions")
_SCHEMAS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf")
_ANNOTATIONS = ("title", "description", "default", "examples", "$schema", "$defs", "definitions")
# The keywords that are sure to hold, by the type that they stand beside.
_ENFORCED = {
    "object": {"properties", "required", "additionalProperties"},
    "array": {"items", "minItems", "maxItems"},
    "string": {"minLength", "maxLength"},
    "integer": {"minimum", "maximum"},
}
_CLASSES = {r"\d": "0-9", r"\w": "A-Za-z0-9_", r"\s": " "}
_UNREADABLE = re.compile(r"\\[^.^$\[\]()|{}*+?]|\(\?[^:]|\d{4}[,}]")


def for_llama(schema: Any) -> Any:
    """The schema without what llama.cpp would fail to compile."""
    if isinstance(schema, list):
        return [for_llama(part) for part in schema]
    if not isinstance(schema, Mapping):
        return schema
    kept: dict[str, Any] = {}
    for keyword, value in schema.items():
        if keyword in _NAMED_SCHEMAS and isinstance(value, Mapping):
            kept[keyword] = {name: for_llama(part) for name, part in value.items()}
        elif keyword == "pattern":
            if pattern := _plain_pattern(str(value)):
                kept[keyword] = pattern
        elif not (keyword in _COUNTS and isinstance(value, int) and value > _MAX_REPEATS):
            kept[keyword] = for_llama(value) if keyword in _SCHEMAS else value
    return kept


def is_enforced(schema: Schema) -> bool:
    """Whether llama.cpp's grammar is sure to hold a reply to all of the schema."""
    return for_llama(schema) == schema and _has_plain_keywords(schema)


def _has_plain_keywords(schema: Any) -> bool:
    if not isinstance(schema, Mapping):
        return isinstance(schema, bool)
    keywords = schema.keys() - {"type", *_ANNOTATIONS}
    stands_alone = len(keywords) == 1 and keywords <= {"enum", "const", "anyOf", "$ref"}
    if not stands_alone and not keywords <= _ENFORCED.get(str(schema.get("type")), set()):
        return False
    parts = [part for keyword in _NAMED_SCHEMAS for part in _values(schema.get(keyword))]
    parts += [schema.get("items", True), schema.get("additionalProperties", True)]
    parts += _values(schema.get("anyOf"))
    named = schema.get("properties", ())
    if any(name not in named for name in _values(schema.get("required"))):
        return False
    return all(map(_has_plain_keywords, parts))


def _values(group: Any) -> list[Any]:
    return list(group.values()) if isinstance(group, Mapping) else list(group or ())


def _plain_pattern(pattern: str) -> str | None:
    """With its shorthand classes written out; None if it has what llama.cpp cannot read."""

    def write_out(piece: re.Match[str]) -> str:
        if piece[0] in _CLASSES:
            return f"[{_CLASSES[piece[0]]}]"
        return re.sub(r"\\.", lambda escape: _CLASSES.get(escape[0], escape[0]), piece[0])

    plain = PATTERN_PIECE.sub(write_out, pattern)
    in_classes = "".join(piece for piece in PATTERN_PIECE.findall(plain) if piece[0] == "[")
    is_anchored = plain.startswith("^") and plain.endswith("$")
    if not is_anchored or _UNREADABLE.search(plain) or "\\" in in_classes:
        return None
    return plain
