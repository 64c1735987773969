"""Checks a value against a JSON Schema, with only the standard library, so in a browser too.

`format`, `unevaluated*`, references to other documents, and patterns that `re` cannot read are
passed over.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple
from urllib.parse import unquote

Schema = Mapping[str, Any]

_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}
_BOUNDS = {
    "number": {
        "minimum": (operator.ge, "at least {}"),
        "maximum": (operator.le, "at most {}"),
        "exclusiveMinimum": (operator.gt, "more than {}"),
        "exclusiveMaximum": (operator.lt, "less than {}"),
    },
    **{
        kind: {
            f"min{name}": (operator.ge, f"at least {{}} {unit} long"),
            f"max{name}": (operator.le, f"at most {{}} {unit} long"),
        }
        for kind, name, unit in [
            ("string", "Length", "characters"),
            ("array", "Items", "items"),
            ("object", "Properties", "fields"),
        ]
    },
}


class Fault(NamedTuple):
    """`path` is like `.items[2]`, and empty for the whole value."""

    path: str
    problem: str

    def __str__(self) -> str:
        return f"{self.path.removeprefix('.') or 'the value'} {self.problem}"


def find_fault(schema: Schema, value: Any) -> Fault | None:
    """The first way in which a value read from JSON breaks the schema."""
    return _Checker(schema).check(schema, value)


class _Checker:
    def __init__(self, root: Schema) -> None:
        self._root = root
        # References may form a cycle, or reach one place in very many ways.
        self._known: dict[tuple[int, int], Fault | None] = {}

    def check(self, schema: Any, value: Any) -> Fault | None:
        if not isinstance(schema, Mapping):
            return Fault("", "is not allowed") if schema is False else None
        if (key := (id(schema), id(value))) not in self._known:
            self._known[key] = None
            # A keyword of the wrong type is the schema's fault, not the value's.
            with suppress(TypeError, AttributeError, re.error):
                self._known[key] = next(filter(None, self._faults(schema, value)), None)
        return self._known[key]

    def _faults(self, schema: Schema, value: Any) -> Iterator[Fault | None]:
        if value is None and schema.get("nullable") is True:
            return
        yield from (Fault("", f"must be {wanted}") for wanted in _unmet(schema, value))
        if isinstance(value, dict):
            yield from self._in_object(schema, value)
        elif isinstance(value, list):
            yield from self._in_array(schema, value)
        if "$ref" in schema:
            yield self.check(self._resolve(schema["$ref"]), value)
        yield from (self.check(part, value) for part in schema.get("allOf", ()))
        for keyword in ("anyOf", "oneOf"):
            faults = [self.check(choice, value) for choice in schema.get(keyword, ())]
            if faults and all(faults):
                yield max(filter(None, faults), key=lambda fault: len(fault.path))
            elif keyword == "oneOf" and faults.count(None) > 1:
                yield Fault("", "must fit only one of its choices")
        if "not" in schema and not self.check(schema["not"], value):
            yield Fault("", "is not allowed")
        if "if" in schema:
            yield self.check(
                schema.get("else" if self.check(schema["if"], value) else "then"), value
            )

    def _in_object(self, schema: Schema, value: dict[str, Any]) -> Iterator[Fault | None]:
        needs = schema.get("dependentRequired", {})
        required = [*schema.get("required", ()), *(n for k in value for n in needs.get(k, ()))]
        yield from (Fault(f".{name}", "is required") for name in required if name not in value)
        properties, patterns = schema.get("properties", {}), schema.get("patternProperties", {})
        for name, item in value.items():
            rules = [rule for pattern, rule in patterns.items() if re.search(pattern, name)]
            rules += [properties[name]] if name in properties else []
            for rule in rules or [schema.get("additionalProperties")]:
                yield _under(f".{name}", self.check(rule, item))
            yield _under(f".{name}", self.check(schema.get("propertyNames"), name))

    def _in_array(self, schema: Schema, value: list[Any]) -> Iterator[Fault | None]:
        first, rest = schema.get("prefixItems", ()), schema.get("items")
        if isinstance(rest, list):
            first, rest = rest, schema.get("additionalItems")
        for at, item in enumerate(value):
            yield _under(f"[{at}]", self.check(first[at] if at < len(first) else rest, item))
        if "contains" in schema and all(self.check(schema["contains"], item) for item in value):
            yield Fault("", "lacks an item that it must contain")

    def _resolve(self, reference: str) -> Any:
        document, _, pointer = reference.partition("#")
        if document or pointer[:1] not in "/":
            return None
        place: Any = self._root
        with suppress(LookupError, ValueError):
            for step in unquote(pointer).split("/")[1:]:
                step = step.replace("~1", "/").replace("~0", "~")
                place = place[int(step) if isinstance(place, list) else step]
            return place
        return None


def _unmet(schema: Schema, value: Any) -> Iterator[str]:
    kind = _TYPES.get(type(value), "number")
    if wanted := schema.get("type"):
        names = [wanted] if isinstance(wanted, str) else wanted
        if kind not in names and not (kind == "number" and "integer" in names and value % 1 == 0):
            yield f"of type {' or '.join(names)}"
    for choices in (schema.get("enum"), [schema["const"]] if "const" in schema else None):
        if choices is not None and _comparable(value) not in map(_comparable, choices):
            yield " or ".join(map(repr, choices[:12]))
    for keyword, (holds, wording) in _BOUNDS.get(kind, {}).items():
        bound: Any = schema.get(keyword)
        if type(bound) in (int, float) and not holds(
            value if kind == "number" else len(value), bound
        ):
            yield wording.format(bound)
    if kind == "number" and type(step := schema.get("multipleOf")) in (int, float) and step:
        with suppress(OverflowError):
            if Fraction(Decimal(str(value))) % Fraction(Decimal(str(step))):
                yield f"a multiple of {step}"
    if kind == "string" and "pattern" in schema and not re.search(schema["pattern"], value):
        yield f"a match of {schema['pattern']}"
    if (
        kind == "array"
        and schema.get("uniqueItems")
        and len({*map(_comparable, value)}) < len(value)
    ):
        yield "free of repeated items"


def _comparable(value: Any) -> object:
    """Hashable, and with `true` apart from 1."""
    if isinstance(value, dict):
        return frozenset((key, _comparable(item)) for key, item in value.items())
    if isinstance(value, list):
        return ("array", *map(_comparable, value))
    return ("boolean", value) if isinstance(value, bool) else value


def _under(step: str, fault: Fault | None) -> Fault | None:
    return fault and fault._replace(path=step + fault.path)
