"""Says what the reference's TypeScript loses of a schema, and whether `schemas="full"` keeps it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from harmony.render.schema import template
from harmony.render.schema.reference import ReferenceWriter
from harmony.schema.keywords import (
    LINE_BREAK,
    Schema,
    as_schema,
    is_nullable,
    list_of,
    strings_of,
    text_of,
    types_of,
)
from harmony.schema.references import References, children

_NEEDS_ESCAPE = re.compile('["\\\\\r\n\u2028\u2029]')
_LONGEST_PATH = 200
_PLAIN_TYPES = ("string", "number", "integer", "boolean", "null", "object")
_NOT_IN_TEMPLATE = ("$ref", "anyOf", "allOf", "const", "prefixItems", "examples")
_CONSTRAINTS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "pattern", "format", "minItems", "maxItems", "uniqueItems"),
    *("contains", "minProperties", "maxProperties", "propertyNames", "not", "if"),
    *("dependentRequired", "dependentSchemas"),
)


class Loss(NamedTuple):
    path: str
    what: str
    kept_by_full: bool


class _Place(NamedTuple):
    """Where a subschema stands: the reference writes some keywords only in some places."""

    path: str
    keyword: str  # The keyword that holds it; empty at the root.


def find_losses(root: object) -> Iterator[Loss]:
    references = References(root)
    followed: set[str] = set()
    pending = [(root, _Place("", ""))]
    while pending:
        value, place = pending.pop()
        schema = as_schema(value)
        for rule in (_lost_structure, _lost_values, _lost_null, _lost_variants, _lost_comments):
            yield from (Loss(place.path, what, True) for what in rule(schema, place))
        yield from (Loss(place.path, key, False) for key in _CONSTRAINTS if key in schema)
        reference = text_of(schema, "$ref")
        if reference is not None and reference not in followed:
            followed.add(reference)
            if (target := references.target(reference)) is None:
                yield Loss(place.path, f"the unknown $ref {reference}", False)
            else:
                pending.append((target, _Place(place.path, "$ref")))
        for keyword, name, child in reversed(list(children(schema))):
            pending.append((child, _Place(_path(place.path, keyword, name), keyword)))


def find_template_losses(root: object) -> Iterator[Loss]:
    """As `find_losses`, for the chat template. Nothing is looked for below what is lost whole."""
    schema = as_schema(root)
    yield from (Loss("", key, True) for key in (*_NOT_IN_TEMPLATE, "oneOf") if schema.get(key))
    properties = as_schema(schema.get("properties")).items()
    pending = [(about, _Place(name, "")) for name, about in reversed(properties)]
    while pending:
        value, place = pending.pop()
        schema = as_schema(value)
        yield from (Loss(place.path, what, True) for what in _lost_by_template(schema, place))
        yield from (Loss(place.path, key, False) for key in _CONSTRAINTS if key in schema)
        for keyword, name, child in reversed(list(children(schema))):
            if keyword in ("properties", "items", "oneOf"):
                pending.append((child, _Place(_path(place.path, keyword, name), keyword)))


def _lost_by_template(schema: Schema, place: _Place) -> Iterator[str]:
    yield from (key for key in _NOT_IN_TEMPLATE if key in schema)
    if as_schema(schema.get("additionalProperties")):
        yield "the map's values"
    kind = schema.get("type")
    written = template.type_of(schema)
    if schema.get("enum") and (kind != "string" or place.keyword == "items"):
        yield "enum"
    if schema.get("properties") and kind != "object":
        yield "its properties"
    if schema.get("items") and (kind != "array" or written.startswith("any[]")):
        yield "its items"
    if is_nullable(schema) and not written.endswith("null"):
        yield "nullable"
    if place.keyword in ("properties", "items"):
        yield from (f"a nested {key}" for key in ("description", "default") if key in schema)


def _path(parent: str, keyword: str, name: str | int | None) -> str:
    if keyword == "properties":
        return f"{parent[-_LONGEST_PATH:]}.{name}" if parent else str(name)
    return parent if keyword.endswith("Of") else parent[-_LONGEST_PATH:] + "[]"


def _lost_structure(schema: Schema, place: _Place) -> Iterator[str]:
    yield from (key for key in ("$ref", "anyOf", "allOf", "prefixItems") if schema.get(key))
    kind = schema.get("type")
    if schema.get("properties") and (kind != "object" or list_of(schema, "oneOf")):
        yield "its properties"
    if schema.get("items") and (kind != "array" or isinstance(schema["items"], list)):
        yield "its items"
    if kind == "null" or any(name not in _PLAIN_TYPES for name in strings_of(schema, "type")):
        yield "its type"
    extra = schema.get("additionalProperties")
    is_open_map = extra in (True, {}) and place.keyword and not schema.get("properties")
    if is_open_map or as_schema(extra) or schema.get("patternProperties"):
        yield "the map's values"
    options = strings_of(schema, "type") or list_of(schema, "enum")
    if place.keyword == "items" and (len(options) > 1 or "oneOf" in schema):
        yield "the brackets around a union of items"


def _lost_values(schema: Schema, _place: _Place) -> Iterator[str]:
    if "const" in schema:
        yield "const"
    options = list_of(schema, "enum")
    is_written = schema.get("type") == "string" and options == strings_of(schema, "enum")
    if options and (not is_written or any(map(_NEEDS_ESCAPE.search, options))):
        yield "enum"


def _lost_null(schema: Schema, place: _Place) -> Iterator[str]:
    if is_nullable(schema) and "null" not in types_of(schema):
        is_read = place.keyword in ("properties", "oneOf") and "oneOf" not in schema
        # The reference adds no `| null` to a type in which those letters appear anywhere.
        if not is_read or "null" in ReferenceWriter("reference").type(schema):
            yield "nullable"


def _lost_variants(schema: Schema, place: _Place) -> Iterator[str]:
    if "oneOf" not in schema:
        return
    variants = [as_schema(variant) for variant in list_of(schema, "oneOf")]
    if not variants or place.keyword == "oneOf":
        yield "oneOf"
    elif place.keyword == "properties":
        if None not in (text_of(schema, "description"), text_of(variants[0], "description")):
            yield "the first variant's description"
    elif not place.keyword and variants[-1].keys() & {"description", "default"}:
        yield "the end of the signature, to a comment"


def _lost_comments(schema: Schema, place: _Place) -> Iterator[str]:
    is_property = place.keyword == "properties"
    is_commented = is_property or place.keyword == "oneOf"
    is_object = schema.get("type") == "object" and "oneOf" not in schema
    if text_of(schema, "description") and not is_commented and not is_object:
        yield "a nested description"
    if "default" in schema and place.keyword and not is_commented:
        yield "a nested default"
    texts = [text_of(schema, "description"), text_of(schema, "default")]
    if is_property:
        texts += [text_of(schema, "title"), *strings_of(schema, "examples")]
        if list_of(schema, "examples") != strings_of(schema, "examples"):
            yield "examples that are not strings"
    if any(text and LINE_BREAK.search(text) for text in texts):
        yield "the comment marks of a text of several lines"
