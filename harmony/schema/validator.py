"""Checks a value against a JSON Schema, in a browser too.

A check has three outcomes: the value fits, it breaks the schema, or that cannot be told. The last
is a `Fault` as well, so that a caller who does not look never takes it for the first.
"""

from __future__ import annotations

import operator
import time
from collections.abc import Iterable, Iterator
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

from harmony.host import IN_BROWSER
from harmony.limits import MAX_PATTERN_SECONDS, MAX_SCHEMA_DEPTH
from harmony.nesting import load_strict_json
from harmony.schema.checkable import is_number, split_keywords
from harmony.schema.keywords import Schema, is_nullable, types_of
from harmony.schema.patterns import PatternError, matches
from harmony.schema.references import References

# Time spent waiting for other threads is not the pattern's. Pyodide has no such clock.
_clock = time.monotonic if IN_BROWSER else time.thread_time

_CHOICES_SHOWN = 12
_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}
# By the value's type: each keyword that bounds it or its length, and how to say so.
_BOUNDS = {
    "number": {
        "minimum": (operator.ge, "at least {}"),
        "maximum": (operator.le, "at most {}"),
        "exclusiveMinimum": (operator.gt, "more than {}"),
        "exclusiveMaximum": (operator.lt, "less than {}"),
    },
    "string": {
        "minLength": (operator.ge, "at least {} characters long"),
        "maxLength": (operator.le, "at most {} characters long"),
    },
    "array": {
        "minItems": (operator.ge, "at least {} items long"),
        "maxItems": (operator.le, "at most {} items long"),
    },
    "object": {
        "minProperties": (operator.ge, "at least {} fields long"),
        "maxProperties": (operator.le, "at most {} fields long"),
    },
}


class Fault(NamedTuple):
    """`path` is like `.items[2]`, and empty for the whole value."""

    path: str
    problem: str
    # False if the value may well fit, but that could not be checked.
    is_certain: bool = True

    def __str__(self) -> str:
        return f"{self.path.removeprefix('.') or 'the value'} {self.problem}"


def find_fault(schema: Schema, value: Any) -> Fault | None:
    """The first way in which a value read from JSON breaks the schema, or could not be checked."""
    return _Validator(schema).check(schema, value)


def find_fault_in_json(schema: Schema, text: str) -> Fault | None:
    """As `find_fault`, for text that should be JSON."""
    try:
        value = load_strict_json(text)
    except ValueError:
        return Fault("", "is not JSON")
    return find_fault(schema, value)


class _Validator:
    def __init__(self, root: Schema) -> None:
        self._references = References(root)
        self._keywords: dict[int, tuple[Schema, list[str]]] = {}
        # References may form a cycle, or reach one place in very many ways.
        self._verdicts: dict[tuple[int, int], Fault | None] = {}
        self._depth = 0
        self._pattern_seconds_left = MAX_PATTERN_SECONDS

    def check(self, schema: Schema | bool | None, value: Any) -> Fault | None:
        """A schema of None is a keyword that is absent, and so allows anything."""
        if schema is False:
            return Fault("", "is not allowed")
        if schema is None or schema is True:
            return None
        if value is None and is_nullable(schema):
            return None
        if self._depth >= MAX_SCHEMA_DEPTH:
            return _unchecked("it nests too deeply")

        key = (id(schema), id(value))
        if key not in self._verdicts:
            self._verdicts[key] = None
            self._depth += 1
            try:
                self._verdicts[key] = _worst(self._faults(schema, value))
            except PatternError as error:
                self._verdicts[key] = _unchecked(str(error))
            self._depth -= 1
        return self._verdicts[key]

    def _split(self, schema: Schema) -> tuple[Schema, list[str]]:
        if id(schema) not in self._keywords:
            self._keywords[id(schema)] = split_keywords(schema, self._references)
        return self._keywords[id(schema)]

    def _faults(self, written: Schema, value: Any) -> Iterator[Fault | None]:
        schema, unchecked_reasons = self._split(written)
        yield from map(_unchecked, unchecked_reasons)
        for requirement in _unmet_requirements(schema, value):
            yield Fault("", f"must be {requirement}")
        if isinstance(value, dict):
            yield from self._object_faults(schema, value)
        elif isinstance(value, list):
            yield from self._array_faults(schema, value)
        yield from self._combination_faults(schema, value)
        if isinstance(value, dict | list):
            yield from self._unevaluated_faults(written, value)
        is_text_with_pattern = isinstance(value, str) and "pattern" in schema
        if is_text_with_pattern and not self._matches(schema["pattern"], value):
            yield Fault("", f"must be a match of {schema['pattern']}")

    def _object_faults(self, schema: Schema, value: dict[str, Any]) -> Iterator[Fault | None]:
        required = list(schema.get("required", ()))
        for dependency in _dependencies(schema, value):
            if isinstance(dependency, list):
                required += dependency
            else:
                yield self.check(dependency, value)
        for name in required:
            if name not in value:
                yield Fault(f".{name}", "is required")

        for name, item in value.items():
            rules = self._rules_of_property(schema, name) or [schema.get("additionalProperties")]
            for rule in rules:
                yield _under(f".{name}", self.check(rule, item))
            yield _under(f".{name}", self.check(schema.get("propertyNames"), name))

    def _rules_of_property(self, schema: Schema, name: str) -> list[Any]:
        patterns = schema.get("patternProperties", {})
        rules = [rule for pattern, rule in patterns.items() if self._matches(pattern, name)]
        if name in schema.get("properties", ()):
            rules.append(schema["properties"][name])
        return rules

    def _array_faults(self, schema: Schema, value: list[Any]) -> Iterator[Fault | None]:
        leading, rest = _item_rules(schema)
        for index, item in enumerate(value):
            rule = leading[index] if index < len(leading) else rest
            yield _under(f"[{index}]", self.check(rule, item))

        if "contains" in schema:
            verdicts = [self.check(schema["contains"], item) for item in value]
            count = verdicts.count(None)
            doubt = _first_doubt(verdicts)
            if doubt:
                yield doubt
            elif count < schema.get("minContains", 1):
                yield Fault("", "lacks an item that it must contain")
            elif count > schema.get("maxContains", count):
                yield Fault("", "has too many items of the kind that it must contain")

    def _combination_faults(self, schema: Schema, value: Any) -> Iterator[Fault | None]:
        if "$ref" in schema:
            yield self.check(self._references.target(schema["$ref"]), value)
        for part in schema.get("allOf", ()):
            yield self.check(part, value)

        if schema.get("anyOf"):
            verdicts = [self.check(choice, value) for choice in schema["anyOf"]]
            if None not in verdicts:
                yield _first_doubt(verdicts) or _deepest(verdicts)
        if schema.get("oneOf"):
            verdicts = [self.check(choice, value) for choice in schema["oneOf"]]
            if verdicts.count(None) > 1:
                yield Fault("", "must fit only one of its choices")
            elif None in verdicts:
                yield _first_doubt(verdicts)
            else:
                yield _first_doubt(verdicts) or _deepest(verdicts)

        if "not" in schema:
            verdict = self.check(schema["not"], value)
            yield Fault("", "is not allowed") if verdict is None else _first_doubt([verdict])
        if "if" in schema:
            verdict = self.check(schema["if"], value)
            branch = schema.get("then" if verdict is None else "else")
            yield _first_doubt([verdict]) or self.check(branch, value)

    def _unevaluated_faults(self, written: Schema, value: Any) -> Iterator[Fault | None]:
        keyword = _unevaluated_keyword(value)
        rule = self._split(written)[0].get(keyword)
        if rule is None:
            return
        evaluated = self._evaluated(written, value)
        for key in _keys_of(value):
            if key not in evaluated:
                step = f".{key}" if isinstance(value, dict) else f"[{key}]"
                yield _under(step, self.check(rule, value[key]))

    def _evaluated(self, root: Schema, value: Any) -> set[str | int]:
        """The names or indexes that a schema speaks of, itself or through the parts that fit."""
        evaluated: set[str | int] = set()
        seen: set[int] = set()
        pending: list[Any] = [root]
        while pending:
            written = pending.pop()
            if not isinstance(written, dict) or id(written) in seen:
                continue
            seen.add(id(written))
            schema = self._split(written)[0]
            if written is not root and _unevaluated_keyword(value) in schema:
                return set(_keys_of(value))
            evaluated.update(key for key in _keys_of(value) if self._covers(schema, value, key))
            pending += self._parts_that_apply(schema, value)
        return evaluated

    def _covers(self, schema: Schema, value: Any, key: Any) -> bool:
        if isinstance(value, dict):
            return "additionalProperties" in schema or bool(self._rules_of_property(schema, key))
        leading, rest = _item_rules(schema)
        if key < len(leading) or rest is not None:
            return True
        return "contains" in schema and not _is_broken(self.check(schema["contains"], value[key]))

    def _parts_that_apply(self, schema: Schema, value: Any) -> list[Any]:
        parts = [*schema.get("allOf", ()), *schema.get("anyOf", ()), *schema.get("oneOf", ())]
        if "$ref" in schema:
            parts.append(self._references.target(schema["$ref"]))
        if "if" in schema:
            holds = self.check(schema["if"], value) is None
            parts += [schema["if"], schema.get("then" if holds else "else")]
        if isinstance(value, dict):
            parts += [part for part in _dependencies(schema, value) if isinstance(part, dict)]
        return [part for part in parts if not _is_broken(self.check(part, value))]

    def _matches(self, pattern: str, text: str) -> bool:
        started = _clock()
        try:
            return matches(pattern, text, self._pattern_seconds_left)
        finally:
            self._pattern_seconds_left -= _clock() - started


def _unmet_requirements(schema: Schema, value: Any) -> Iterator[str]:
    """Of the keywords that look at the value alone, what each that fails asks for."""
    kind = _TYPES.get(type(value), "number")
    types = types_of(schema)
    is_integer = kind == "number" and value % 1 == 0
    if types and kind not in types and not (is_integer and "integer" in types):
        yield f"of type {' or '.join(types)}"

    if "enum" in schema and _comparable(value) not in map(_comparable, schema["enum"]):
        yield " or ".join(map(repr, schema["enum"][:_CHOICES_SHOWN]))
    if "const" in schema and _comparable(value) != _comparable(schema["const"]):
        yield repr(schema["const"])

    for keyword, (holds, wording) in _BOUNDS.get(kind, {}).items():
        bound: Any = schema.get(keyword)
        if bound is True:  # Draft 4: it makes `minimum` or `maximum` exclusive.
            bound = schema.get(keyword.removeprefix("exclusive").lower())
        measure = value if kind == "number" else len(value)
        if is_number(bound) and not holds(measure, bound):
            yield wording.format(bound)

    step = schema.get("multipleOf")
    if step and is_number(value) and _exactly(value) % _exactly(step):
        yield f"a multiple of {step}"
    must_be_unique = kind == "array" and schema.get("uniqueItems")
    if must_be_unique and len(set(map(_comparable, value))) < len(value):
        yield "free of repeated items"


def _dependencies(schema: Schema, value: dict[str, Any]) -> Iterator[Any]:
    """What the properties that are present bring with them: lists of names, and schemas."""
    for keyword in ("dependentRequired", "dependentSchemas", "dependencies"):
        for name, dependency in schema.get(keyword, {}).items():
            if name in value:
                yield dependency


def _item_rules(schema: Schema) -> tuple[list[Any], Any]:
    """The schemas of an array's first items, and that of all the rest."""
    items = schema.get("items")
    if isinstance(items, list):  # As drafts before 2020 write it.
        return items, schema.get("additionalItems")
    return schema.get("prefixItems", []), items


def _unevaluated_keyword(value: object) -> str:
    return "unevaluatedProperties" if isinstance(value, dict) else "unevaluatedItems"


def _keys_of(value: dict[str, Any] | list[Any]) -> Iterable[Any]:
    return value if isinstance(value, dict) else range(len(value))


def _exactly(number: float) -> Fraction:
    """The number as it was written, so that 0.3 is a multiple of 0.1."""
    return Fraction(Decimal(str(number)))


def _comparable(value: Any) -> object:
    """Hashable, and with `true` apart from 1."""
    if isinstance(value, dict):
        return frozenset((key, _comparable(item)) for key, item in value.items())
    if isinstance(value, list):
        return ("array", *map(_comparable, value))
    if isinstance(value, bool):
        return ("boolean", value)
    return value


def _unchecked(reason: str) -> Fault:
    return Fault("", f"could not be checked: {reason}", is_certain=False)


def _is_broken(verdict: Fault | None) -> bool:
    return verdict is not None and verdict.is_certain


def _first_doubt(verdicts: Iterable[Fault | None]) -> Fault | None:
    return next((fault for fault in verdicts if fault and not fault.is_certain), None)


def _deepest(verdicts: Iterable[Fault | None]) -> Fault:
    """Of choices that all fail, the one that fitted furthest is likely the one that was meant."""
    return max(filter(None, verdicts), key=lambda fault: len(fault.path))


def _worst(verdicts: Iterable[Fault | None]) -> Fault | None:
    """The first certain fault, or else the first doubt."""
    doubt = None
    for verdict in verdicts:
        if _is_broken(verdict):
            return verdict
        doubt = doubt or verdict
    return doubt


def _under(step: str, fault: Fault | None) -> Fault | None:
    return fault and fault._replace(path=step + fault.path)
