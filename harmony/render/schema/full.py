"""TypeScript that keeps what the reference drops, in the reference's own layout."""

import re
from typing import NamedTuple

from harmony.errors import LimitError
from harmony.limits import MAX_REF_EXPANSION, MAX_SCHEMA_DEPTH, schema_too_deep
from harmony.render.schema.reference import PROPERTY_INDENT, VARIANT_INDENT
from harmony.render.schema.values import default_note, to_json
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
from harmony.schema.references import References

_SCALARS = {name: name for name in ("string", "number", "boolean", "null")} | {"integer": "number"}
_OBJECT_KEYWORDS = ("properties", "additionalProperties", "patternProperties")
_MERGEABLE = {"type", "properties", "required", "title", "description", "additionalProperties"}


class _Type(NamedTuple):
    text: str
    is_compound: bool = False  # Needs brackets inside an array or an intersection.
    notes: tuple[str, ...] = ()  # Comments that found no place yet, for the nearest property.


_ANY = _Type("any")


class FullWriter:
    """Writes one schema. A type that holds itself gets a name, and an entry in `aliases`."""

    def __init__(self, root: object, dialect: str, taken_names: frozenset[str]) -> None:
        self.aliases: dict[str, str] = {}
        self._root = root
        self._dialect = dialect
        self._taken_names = {"Array", *taken_names}
        self._last_numbers: dict[str, int] = {}
        self._references = References(root)
        self._recursive = self._references.recursive()
        self._names: dict[str, str] = {}
        self._written = 0

    def write(self) -> str:
        root = self._type(self._root, "", 0)
        # Writing one alias may name more.
        while len(self.aliases) < len(self._names):
            for reference, name in list(self._names.items())[len(self.aliases) :]:
                self.aliases[name] = self._alias(reference, name)
        return "".join(f"{line}\n" for line in _comments(root.notes, "")) + root.text

    def _alias(self, reference: str, name: str) -> str:
        loops = self._leads_straight_back(reference)
        body = _ANY if loops else self._type(self._references.target(reference), "", 0)
        return "\n".join([*_comments(body.notes, ""), f"type {name} = {body.text};"])

    def _leads_straight_back(self, reference: str) -> bool:
        """TypeScript refuses `type A = A | B`: a cycle must pass through an object or array."""
        seen: set[str] = set()
        pending = [as_schema(self._references.target(reference))]
        while pending and reference not in seen:
            self._count(0)
            schema = pending.pop()
            for keyword in ("anyOf", "oneOf", "allOf"):
                pending += map(as_schema, list_of(schema, keyword))
            if (onward := self._references.of(schema)) and onward not in seen:
                seen.add(onward)
                pending.append(as_schema(self._references.target(onward)))
        return reference in seen

    def _type(self, value: object, indent: str, depth: int, in_property: bool = False) -> _Type:
        self._count(depth)
        schema = as_schema(value)
        parts = []
        if reference := self._references.of(schema):
            parts.append(self._reference(reference, indent, depth))
        merged = self._merge_objects(schema)
        if merged is None:
            parts += [self._type(part, indent, depth + 1) for part in list_of(schema, "allOf")]
        for keyword in ("oneOf", "anyOf"):
            if variants := list_of(schema, keyword):
                parts.append(self._variants(variants, indent, depth))
        said_enough = any(part.text != "any" for part in parts)
        parts.insert(0, self._own_type(merged or schema, indent, depth, said_enough))
        result = _intersection(parts)
        if is_nullable(schema) and not re.search(r"(^|\| )null\s*\Z", result.text):
            result = _union([result, _ANY._replace(text="null")])
        own = [text_of(merged or schema, "description")]
        if depth and not in_property:
            own.append(default_note(schema, self._dialect))
        return result._replace(notes=tuple(dict.fromkeys(filter(None, (*own, *result.notes)))))

    def _count(self, depth: int) -> None:
        self._written += 1
        if depth > MAX_SCHEMA_DEPTH:
            raise schema_too_deep()
        if self._written > MAX_REF_EXPANSION:
            raise LimitError(
                f"the schema grows past the limit of {MAX_REF_EXPANSION:,} parts when each $ref "
                "is written out. Use fewer levels of shared definitions."
            )

    def _reference(self, reference: str, indent: str, depth: int) -> _Type:
        target = self._references.target(reference)
        if reference not in self._recursive:
            return self._type(target, indent, depth + 1)
        if reference not in self._names:
            label = text_of(as_schema(target), "title") if reference == "#" else reference
            words = re.findall("[A-Za-z0-9]+", (label or "").rpartition("/")[2])
            stem = "".join(word[0].upper() + word[1:] for word in words).lstrip("0123456789")
            self._names[reference] = self._free_name(stem or "Parameters")
        return _Type(self._names[reference])

    def _free_name(self, stem: str) -> str:
        name = stem
        while name in self._taken_names:
            self._last_numbers[stem] = self._last_numbers.get(stem, 1) + 1
            name = f"{stem}{self._last_numbers[stem]}"
        self._taken_names.add(name)
        return name

    def _merge_objects(self, schema: Schema) -> Schema | None:
        """An `allOf` of plain objects that share no property reads best as one object."""
        if not list_of(schema, "allOf"):
            return None
        parts = [{key: schema[key] for key in schema.keys() & _MERGEABLE}]
        for part in map(as_schema, schema["allOf"]):
            reference = self._references.of(part) if len(part) == 1 else None
            if reference and reference not in self._recursive:
                part = as_schema(self._references.target(reference))
            parts.append(part)
        properties = [item for part in parts for item in as_schema(part.get("properties")).items()]
        is_plain = all(
            part.keys() <= _MERGEABLE
            and part.get("type", "object") == "object"
            and not as_schema(part.get("additionalProperties"))
            for part in parts
        )
        if not is_plain or not properties or len(dict(properties)) < len(properties):
            return None
        descriptions = dict.fromkeys(text_of(part, "description") for part in parts)
        return {
            "properties": dict(properties),
            "required": [name for part in parts for name in strings_of(part, "required")],
            "description": "\n".join(filter(None, descriptions)),
        }

    def _variants(self, schemas: list[object], indent: str, depth: int) -> _Type:
        said = [variant for variant in schemas if as_schema(variant).get("type") != "null"]
        if len(said) <= 1:
            return _union([self._type(variant, indent, depth + 1) for variant in schemas])
        outer = indent.removeprefix(PROPERTY_INDENT)
        variants = [self._type(variant, outer + VARIANT_INDENT, depth + 1) for variant in schemas]
        if not any(variant.notes or "\n" in variant.text for variant in variants):
            return _union(variants)
        lines = []
        for variant in variants:
            text = f"({variant.text})" if variant.text.startswith("\n") else variant.text
            comments = _comments(variant.notes, "")
            if len(comments) == 1 and "\n" not in text:
                lines.append(f"{outer} | {text} {comments[0]}")
            else:
                lines += [*(f"{outer} {comment}" for comment in comments), f"{outer} | {text}"]
        return _Type("".join(f"\n{line}" for line in (*lines, outer)), True)

    def _own_type(self, schema: Schema, indent: str, depth: int, said_enough: bool) -> _Type:
        values = [schema["const"]] if "const" in schema else list_of(schema, "enum")
        if values:
            return _union([_Type(self._literal(value)) for value in values])
        is_object = any(schema.get(keyword) for keyword in _OBJECT_KEYWORDS)
        is_array = bool(schema.get("items") or schema.get("prefixItems"))
        if said_enough and not is_object and not is_array:
            return _ANY
        options = []
        implied_types = []
        if is_object:
            implied_types.append("object")
        if is_array:
            implied_types.append("array")
        for kind in types_of(schema) or implied_types:
            if kind == "object":
                options.append(self._object(schema, indent, depth))
            elif kind == "array":
                options.append(self._array(schema, indent, depth))
            else:
                options.append(_Type(_SCALARS.get(kind, "any")))
        return _union(options)

    def _literal(self, value: object) -> str:
        text = to_json(value, self._dialect)
        return text.replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")

    def _array(self, schema: Schema, indent: str, depth: int) -> _Type:
        fixed = list_of(schema, "prefixItems") or list_of(schema, "items")
        if not fixed and "items" not in schema:
            return _Type("Array<any>")
        item = self._type(schema.get("items"), indent, depth + 1)
        many = _Type(f"{_bracketed(item)}[]", notes=item.notes)
        if not fixed:
            return many
        members = [self._type(member, indent, depth + 1) for member in fixed]
        if as_schema(schema.get("items")):
            members.append(many._replace(text=f"...{many.text}"))
        return _Type(f"[{', '.join(member.text for member in members)}]", notes=_notes(members))

    def _object(self, schema: Schema, indent: str, depth: int) -> _Type:
        required = set(strings_of(schema, "required"))
        lines = []
        for name, value in as_schema(schema.get("properties")).items():
            label = f"{indent}{name}{'' if name in required else '?'}:"
            lines += self._property(label, as_schema(value), indent, depth)
        fields = _Type("\n".join(["{", *lines, indent + "}"]))
        maps = list(as_schema(schema.get("patternProperties")).values())
        extra = schema.get("additionalProperties")
        if as_schema(extra) or (extra in (True, {}) and depth and not lines):
            maps.append(extra)
        if not maps:
            return fields
        entry = _union([self._type(value, indent, depth + 1) for value in maps])
        index = _Type(f"{{ [key: string]: {entry.text} }}", notes=entry.notes)
        return _intersection([fields, index]) if lines else index

    def _property(self, label: str, schema: Schema, indent: str, depth: int) -> list[str]:
        value = self._type(schema, indent + PROPERTY_INDENT, depth + 2, in_property=True)
        title = text_of(schema, "title")
        lines = [] if title is None else [*_comments([title], indent), f"{indent}//"]
        notes = list(value.notes)
        if examples := list_of(schema, "examples"):
            notes += ["Examples:", *(f"- {self._example(example)}" for example in examples)]
        default = default_note(schema, self._dialect)
        if default and LINE_BREAK.search(default):
            default = f"default: {self._literal(schema['default'])}"
        if value.text.startswith("\n"):
            notes += [default] if default else []
            return [*lines, *_comments(notes, indent), f"{label}{value.text},"]
        trailing = f" // {default}" if default else ""
        return [*lines, *_comments(notes, indent), f"{label} {value.text},{trailing}"]

    def _example(self, example: object) -> str:
        return f'"{example}"' if isinstance(example, str) else self._literal(example)


def _comments(notes: tuple[str, ...] | list[str], indent: str) -> list[str]:
    lines = [line for note in notes for line in LINE_BREAK.split(note)]
    return [f"{indent}// {line}" if line else f"{indent}//" for line in lines]


def _notes(types: list[_Type]) -> tuple[str, ...]:
    return tuple(note for member in types for note in member.notes)


def _bracketed(member: _Type) -> str:
    return f"({member.text})" if member.is_compound else member.text


def _union(options: list[_Type]) -> _Type:
    distinct = list({option.text: option for option in options}.values())
    if len(distinct) <= 1:
        return (distinct or [_ANY])[0]._replace(notes=_notes(options))
    texts = [f"({o.text})" if o.text.startswith("\n") else o.text for o in distinct]
    return _Type(" | ".join(texts), True, _notes(options))


def _intersection(parts: list[_Type]) -> _Type:
    telling = list({part.text: part for part in parts if part.text != "any"}.values())
    if len(telling) <= 1:
        return (telling or [_ANY])[0]._replace(notes=_notes(parts))
    return _Type(" & ".join(map(_bracketed, telling)), True, _notes(parts))
