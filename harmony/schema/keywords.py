"""Reads schema keywords leniently: one of the wrong type counts as absent, as in the reference."""

import re
from typing import Any

Schema = dict[str, Any]

LINE_BREAK = re.compile("\r\n|[\r\n\u2028\u2029]")  # What ends a comment in TypeScript.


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
