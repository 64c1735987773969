"""Reads schema keywords leniently: one of the wrong type counts as absent, as in the reference."""

import re
from collections.abc import Iterator
from typing import Any

Schema = dict[str, Any]

LINE_BREAK = re.compile("\r\n|[\r\n\u2028\u2029]")  # What ends a comment in TypeScript.

# The keywords whose value is a schema or a list of them, and those that map names to schemas.
_HOLD_SCHEMAS = frozenset(
    {"items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"}
    | {"additionalProperties", "unevaluatedProperties", "propertyNames"}
    | {"anyOf", "oneOf", "allOf", "not", "if", "then", "else"}
)
_HOLD_NAMED_SCHEMAS = frozenset(
    {"properties", "patternProperties", "dependentSchemas", "dependencies"}
)


def as_schema(value: object) -> Schema:
    return value if isinstance(value, dict) else {}


def text_of(schema: Schema, keyword: str) -> str | None:
    value = schema.get(keyword)
    return value if isinstance(value, str) else None


def list_of(schema: Schema, keyword: str) -> list[Any]:
    value = schema.get(keyword)
    return value if isinstance(value, list) else []


def strings_of(schema: Schema, keyword: str) -> list[str]:
    return [item for item in list_of(schema, keyword) if isinstance(item, str)]


def types_of(schema: Schema) -> list[str]:
    single = text_of(schema, "type")
    return strings_of(schema, "type") if single is None else [single]


def is_nullable(schema: Schema) -> bool:
    return schema.get("nullable") is True


def subschemas(schema: Schema) -> Iterator[Schema]:
    """The schemas that stand directly in this one's keywords, its definitions aside."""
    for keyword, held in schema.items():
        if keyword in _HOLD_NAMED_SCHEMAS:
            candidates = list(as_schema(held).values())
        elif keyword in _HOLD_SCHEMAS:
            candidates = held if isinstance(held, list) else [held]
        else:
            continue
        yield from (candidate for candidate in candidates if isinstance(candidate, dict))


def definitions(schema: Schema) -> Iterator[Schema]:
    """The schemas that are kept in this one only so that a `$ref` can name them."""
    for keyword in ("definitions", "$defs"):
        yield from map(as_schema, as_schema(schema.get(keyword)).values())
