"""The TypeScript that the reference writes, with all its habits: the model was trained on it."""

from harmony.render.schema.values import default_note
from harmony.schema.keywords import Schema, as_schema, is_nullable, list_of, strings_of, text_of

PROPERTY_INDENT = "    "
VARIANT_INDENT = "   "

_SCALARS = {"number": "number", "integer": "number", "boolean": "boolean"}


class ReferenceWriter:
    def __init__(self, dialect: str) -> None:
        self._dialect = dialect

    def type(self, value: object, indent: str = "") -> str:
        schema = as_schema(value)
        if isinstance(schema.get("oneOf"), list):
            return "".join(
                [
                    "\n" + self._variant(variant, indent, text_of(variant, "description"), False)
                    for variant in map(as_schema, schema["oneOf"])
                ]
            )
        if names := strings_of(schema, "type"):
            return " | ".join("number" if name == "integer" else name for name in names)
        kind = text_of(schema, "type")
        if kind == "object":
            return self._object(schema, indent)
        if kind == "array":
            return f"{self.type(schema['items'], indent)}[]" if "items" in schema else "Array<any>"
        if kind == "string":
            return " | ".join(f'"{option}"' for option in strings_of(schema, "enum")) or "string"
        return _SCALARS.get(kind or "", "any")

    def _object(self, schema: Schema, indent: str) -> str:
        description = text_of(schema, "description")
        lines = ["{"] if description is None else [f"{indent}// {description}", "{"]
        required = set(strings_of(schema, "required"))
        for name, value in as_schema(schema.get("properties")).items():
            label = f"{indent}{name}{'' if name in required else '?'}:"
            lines += self._property(label, as_schema(value), indent)
        return "\n".join([*lines, indent + "}"])

    def _property(self, label: str, schema: Schema, indent: str) -> list[str]:
        title = text_of(schema, "title")
        description = text_of(schema, "description")
        default = default_note(schema, self._dialect)
        lines = [] if title is None else [f"{indent}// {title}", f"{indent}//"]
        if description is not None and "oneOf" not in schema:
            lines.append(f"{indent}// {description}")
        if list_of(schema, "examples"):
            lines.append(f"{indent}// Examples:")
            lines += [f'{indent}// - "{example}"' for example in strings_of(schema, "examples")]
        if not isinstance(schema.get("oneOf"), list):
            note = f" // {default}" if default and "oneOf" not in schema else ""
            return [*lines, f"{label} {self._or_null(schema, indent + PROPERTY_INDENT)},{note}"]

        variants = [as_schema(variant) for variant in schema["oneOf"]]
        notes = [text_of(variant, "description") for variant in variants]
        if description is not None and notes[:1] != [description]:
            lines.append(f"{indent}// {description}")
        if default:
            lines.append(f"{indent}// {default}")
        lines.append(label)
        for position, (variant, variant_note) in enumerate(zip(variants, notes, strict=True)):
            is_said = description is not None and (position == 0 or variant_note == description)
            lines.append(self._variant(variant, indent, None if is_said else variant_note, True))
        return [*lines, indent + ","]

    def _variant(self, schema: Schema, indent: str, note: str | None, in_property: bool) -> str:
        default = default_note(schema, self._dialect, bare_enum=in_property)
        notes = [text for text in (note, default) if text is not None]
        comment = " // " + " ".join(notes) if notes else ""
        return f"{indent} | {self._or_null(schema, indent + VARIANT_INDENT)}{comment}"

    def _or_null(self, schema: Schema, indent: str) -> str:
        text = self.type(schema, indent)
        return f"{text} | null" if is_nullable(schema) and "null" not in text else text
