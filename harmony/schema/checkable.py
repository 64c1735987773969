"""Tells which parts of a schema the validator cannot check, so that none passes in silence."""

import math
from collections.abc import Callable, Iterator
from typing import Any

from harmony.limits import MAX_SCHEMA_DEPTH
from harmony.schema.keywords import Schema, as_schema, subschemas
from harmony.schema.patterns import PatternError, compile_pattern
from harmony.schema.references import References

_TYPE_NAMES = ("object", "array", "string", "number", "integer", "boolean", "null")


def is_number(value: object) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, int) and not isinstance(value, bool)


def _is_schema(value: object) -> bool:
    return isinstance(value, dict | bool)


def _is_schemas(value: object) -> bool:
    return isinstance(value, list) and all(map(_is_schema, value))


def _is_names(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(name, str) for name in value)


def _is_types(value: object) -> bool:
    names = value if isinstance(value, list) else [value]
    return all(name in _TYPE_NAMES for name in names)


def _is_map_of(is_right: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, dict) and all(map(is_right, value.values()))


# Each keyword that constrains a value, with the test of what it must hold. Any other keyword is
# an annotation, as JSON Schema says; so is `format`.
_KEYWORDS: dict[str, Callable[[Any], bool]] = {
    "type": _is_types,
    "enum": lambda value: isinstance(value, list),
    "const": lambda value: True,
    "$ref": lambda value: isinstance(value, str),
    "pattern": lambda value: isinstance(value, str),
    "uniqueItems": lambda value: isinstance(value, bool),
    "multipleOf": lambda value: is_number(value) and value > 0,
    "required": _is_names,
    "items": lambda value: _is_schema(value) or _is_schemas(value),
    "dependentRequired": _is_map_of(_is_names),
    "dependencies": _is_map_of(lambda value: _is_schema(value) or _is_names(value)),
    **dict.fromkeys(("minimum", "maximum", "minLength", "maxLength"), is_number),
    **dict.fromkeys(("minItems", "maxItems", "minContains", "maxContains"), is_number),
    **dict.fromkeys(("minProperties", "maxProperties"), is_number),
    # In draft 4 and OpenAPI 3.0, these are flags on `minimum` and `maximum`.
    **dict.fromkeys(
        ("exclusiveMinimum", "exclusiveMaximum"),
        lambda value: is_number(value) or isinstance(value, bool),
    ),
    **dict.fromkeys(("allOf", "anyOf", "oneOf", "prefixItems"), _is_schemas),
    **dict.fromkeys(("not", "if", "then", "else", "contains", "propertyNames"), _is_schema),
    **dict.fromkeys(("additionalProperties", "additionalItems"), _is_schema),
    **dict.fromkeys(("unevaluatedProperties", "unevaluatedItems"), _is_schema),
    **dict.fromkeys(
        ("properties", "patternProperties", "dependentSchemas"), _is_map_of(_is_schema)
    ),
}
_UNSUPPORTED = ("$dynamicRef", "$recursiveRef")


def split_keywords(schema: Schema, references: References) -> tuple[Schema, list[str]]:
    """One subschema's keywords that can be checked, and the reason why each other one cannot."""
    checkable: Schema = {}
    reasons = [f"{keyword} is not supported" for keyword in _UNSUPPORTED if keyword in schema]
    for keyword, value in schema.items():
        # Clients in typed languages write null for a keyword that is not set.
        if keyword not in _KEYWORDS or (value is None and keyword != "const"):
            continue
        reason = _why_not_checkable(keyword, value, references)
        if reason is None:
            checkable[keyword] = value
        else:
            reasons.append(reason)
    if "patternProperties" in schema and "patternProperties" not in checkable and reasons:
        # Without the patterns, it is not known which properties are the additional ones.
        checkable.pop("additionalProperties", None)
        checkable.pop("unevaluatedProperties", None)
    return checkable, reasons


def find_unchecked(root: Schema) -> str | None:
    """Why some value could not be checked against the schema; None if any can be.

    This also applies the limits that keep a schema from overwhelming an engine's grammar.
    """
    references = References(root)
    depths: dict[int, int] = {}
    # A search in depth without recursion, since a chain of references may be very long.
    path: list[tuple[Schema, Iterator[Schema]]] = []

    def enter(schema: Schema) -> list[str]:
        depths[id(schema)] = 1
        path.append((schema, iter(_reached_from(schema, references))))
        return split_keywords(schema, references)[1]

    reasons = enter(root)
    while path and not reasons:
        schema, remaining = path[-1]
        child = next(remaining, None)
        if child is None:
            path.pop()
            below = [depths[id(other)] for other in _reached_from(schema, references)]
            depths[id(schema)] = 1 + max(below, default=0)
        elif id(child) not in depths:
            reasons = enter(child)
        if max(len(path), depths[id(schema)]) > MAX_SCHEMA_DEPTH:
            return f"it nests more than {MAX_SCHEMA_DEPTH} levels deep, counting each $ref"
    return reasons[0] if reasons else None


def _reached_from(schema: Schema, references: References) -> list[Schema]:
    reached = list(subschemas(schema))
    reference = schema.get("$ref")
    target = references.target(reference) if isinstance(reference, str) else None
    if target is not None:
        reached.append(target)
    return reached


def _why_not_checkable(keyword: str, value: Any, references: References) -> str | None:
    if not _KEYWORDS[keyword](value):
        return f"{keyword} cannot be {value!r:.60}"
    if keyword == "$ref" and references.target(value) is None:
        return f"the $ref {value!r:.80} names nothing in this schema"
    try:
        if keyword == "pattern":
            compile_pattern(value)
        elif keyword == "patternProperties":
            for pattern in as_schema(value):
                compile_pattern(pattern)
    except PatternError as error:
        return str(error)
    return None
