"""The TypeScript that gpt-oss's Jinja chat template writes, stray white space and all."""

import json
from collections.abc import Iterator
from typing import Any

from harmony.schema.keywords import Schema, as_schema, list_of

# The indentation of the template's own source, which it lets through in these places.
BEFORE_NESTED_TYPE = "\n" + " " * 16
BEFORE_VARIANT_DEFAULT = " " * 20
BETWEEN_VARIANTS = " | \n"

_ENCODER = json.JSONEncoder(ensure_ascii=False)
_SCALARS = {"string": "string", "number": "number", "integer": "number", "boolean": "boolean"}
_LONGEST_ITEM_TYPE = 50


def signature(parameters: object) -> str:
    schema = as_schema(parameters)
    lines = []
    for name, value in as_schema(schema.get("properties")).items():
        about = as_schema(value)
        lines += [f"// {about['description']}\n"] if about.get("description") else []
        lines.append(f"{_label(name, schema)}: {type_of(about)}{_default_note(about)},\n")
    return f"(_: {{\n{''.join(lines)}}}) => any;" if lines else "() => any;"


def type_of(value: object) -> str:
    schema = as_schema(value)
    kind = schema.get("type")
    or_null = " | null" if schema.get("nullable") else ""
    if kind == "array":
        return f"{_item_type(as_schema(schema.get('items')))}[]{or_null}"
    if isinstance(kind, list) and kind:
        return " | ".join(map(str, kind))
    if variants := list_of(schema, "oneOf"):
        return BETWEEN_VARIANTS.join(map(_variant, map(as_schema, variants)))
    if kind == "string":
        options = list_of(schema, "enum")
        return " | ".join(f'"{option}"' for option in options) or f"string{or_null}"
    if kind == "object":
        fields = [
            f"{_label(name, schema)}: {BEFORE_NESTED_TYPE}{type_of(about)}"
            for name, about in as_schema(schema.get("properties")).items()
        ]
        return f"{{\n{', '.join(fields)}}}" if fields else "object"
    return _SCALARS.get(str(kind), "any")


def unwritable_defaults(parameters: object) -> Iterator[str]:
    """The properties at which the template raises: it adds their default to a string as it is."""
    for name, value in as_schema(as_schema(parameters).get("properties")).items():
        about = as_schema(value)
        if _has_bare_default(about) and not isinstance(about.get("default", ""), str):
            yield name


def to_json(value: Any) -> str:
    """Jinja's `tojson`, as Transformers defines it."""
    return _ENCODER.encode(value)


def _label(name: str, parent: Schema) -> str:
    return name if name in list_of(parent, "required") else f"{name}?"


def _item_type(items: Schema) -> str:
    if scalar := _SCALARS.get(str(items.get("type"))):
        return scalar
    text = type_of(items)
    return "any" if text == "object | object" or len(text) > _LONGEST_ITEM_TYPE else text


def _variant(schema: Schema) -> str:
    text = type_of(schema) + (f"// {schema['description']}" if schema.get("description") else "")
    if "default" in schema:
        text += f"{BEFORE_VARIANT_DEFAULT}// default: {to_json(schema['default'])}"
    return text


def _has_bare_default(schema: Schema) -> bool:
    return bool(schema.get("enum") or schema.get("oneOf"))


def _default_note(schema: Schema) -> str:
    if "default" not in schema:
        return ""
    value = schema["default"]
    text = value if _has_bare_default(schema) and isinstance(value, str) else to_json(value)
    return f"{'' if schema.get('oneOf') and not schema.get('enum') else ', '}// default: {text}"
