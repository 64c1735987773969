"""Follows `$ref` inside one schema."""

import json
import re
from collections.abc import Iterator
from typing import Any

from harmony.limits import MAX_SCHEMA_DEPTH, schema_too_deep
from harmony.schema.keywords import Schema, as_schema, definitions, subschemas, text_of

_HOLD_SCHEMAS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf")
_NAME_SCHEMAS = ("properties", "patternProperties")
_NOT_OWN = (*_HOLD_SCHEMAS, *_NAME_SCHEMAS, "$defs", "definitions")
_LINE_BREAK = re.compile(r"\\[nr]|\\u202[89]")  # As JSON spells them.
_INDENT = 4
_PART_COST = 40  # Even an empty subschema takes time to write.


def children(schema: Schema) -> Iterator[tuple[str, str | int | None, Any]]:
    """The subschemas that shape a type, each with its keyword and its name or position there."""
    for keyword in _NAME_SCHEMAS:
        for name, child in as_schema(schema.get(keyword)).items():
            yield keyword, name, child
    for keyword in _HOLD_SCHEMAS:
        held = schema.get(keyword)
        if isinstance(held, list):
            yield from ((keyword, position, child) for position, child in enumerate(held))
        elif isinstance(held, dict):
            yield keyword, None, held


class References:
    def __init__(self, root: object) -> None:
        self._root = root
        self._anchors: dict[str, Schema] | None = None
        self._targets: dict[str, Schema | None] = {}
        self._first_spellings: dict[int, str] = {}

    def target(self, reference: str) -> Schema | None:
        """What a reference names, or None if that is outside this schema. Nothing is fetched."""
        if reference not in self._targets:
            self._targets[reference] = self._look_up(reference)
        return self._targets[reference]

    def of(self, schema: Schema) -> str | None:
        """The `$ref` of a schema, spelt the same way for every reference to one target."""
        reference = text_of(schema, "$ref")
        target = self.target(reference) if reference else None
        if not reference or target is None:
            return reference
        return self._first_spellings.setdefault(id(target), reference)

    def growth(self) -> int:
        """About how many characters writing out each `$ref` adds, found without writing any."""
        recursive = self.recursive()
        measured: dict[int, tuple[int, int]] = {}

        def measure(value: object, depth: int) -> tuple[int, int]:
            """Characters and lines. Each level of nesting indents every line below it."""
            schema = as_schema(value)
            if depth > MAX_SCHEMA_DEPTH:
                raise schema_too_deep()
            if id(value) not in measured:
                own = json.dumps({key: schema[key] for key in schema if key not in _NOT_OWN})
                size, lines = _PART_COST + len(own), 1 + len(_LINE_BREAK.findall(own))
                for keyword, name, child in children(schema):
                    child_size, child_lines = measure(child, depth + 1)
                    indent = _INDENT if keyword in ("properties", "anyOf", "oneOf") else 0
                    size += len(str(name)) + child_size + indent * child_lines
                    lines += child_lines
                if (reference := self.of(schema)) and reference not in recursive:
                    target_size, target_lines = measure(self.target(reference), depth + 1)
                    size, lines = size + target_size, lines + target_lines
                measured[id(value)] = size, lines
            return measured[id(value)]

        written = [self._root, *map(self.target, recursive)]
        return max(0, sum(measure(v, 0)[0] for v in written) - len(json.dumps(self._root)))

    def _look_up(self, reference: str) -> Schema | None:
        if reference != "#" and not reference.startswith("#/"):
            return self._anchored().get(reference)
        from urllib.parse import unquote

        node = self._root
        for escaped in reference.split("/")[1:]:
            step = unquote(escaped).replace("~1", "/").replace("~0", "~")
            if isinstance(node, list) and re.fullmatch("0|[1-9][0-9]{0,8}", step):
                node = node[int(step)] if int(step) < len(node) else None
            else:
                node = as_schema(node).get(step)
        return node if isinstance(node, dict) else None

    def recursive(self) -> set[str]:
        """References that cut every cycle: with these named, the rest can be written out."""
        cuts: set[str] = set()
        finished: set[str] = set()
        path: dict[str, Iterator[str]] = {"": iter(self._references_in(self._root))}
        while path:
            current = next(reversed(path))
            reference = next(path[current], None)
            if reference is None:
                finished.add(path.popitem()[0])
            elif reference in path:
                cuts.add(reference)
            elif reference not in finished:
                path[reference] = iter(self._references_in(self.target(reference)))
        return cuts

    def _anchored(self) -> dict[str, Schema]:
        """The subschemas that have an `$anchor` or an `$id`, by the reference that names each."""
        if self._anchors is None:
            self._anchors = {}
            seen: set[int] = set()
            pending = [as_schema(self._root)]
            while pending:
                schema = pending.pop()
                if id(schema) in seen:
                    continue
                seen.add(id(schema))
                if anchor := text_of(schema, "$anchor"):
                    self._anchors.setdefault("#" + anchor, schema)
                if identifier := text_of(schema, "$id"):
                    self._anchors.setdefault(identifier, schema)
                pending += [*subschemas(schema), *definitions(schema)]
        return self._anchors

    def _references_in(self, value: object) -> list[str]:
        found = []
        pending = [as_schema(value)]
        while pending:
            schema = pending.pop()
            if reference := self.of(schema):
                found.append(reference)
            pending += reversed([as_schema(child) for _, _, child in children(schema)])
        return found
