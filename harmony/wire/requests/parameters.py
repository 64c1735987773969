"""A tool's parameters as people write them, to the JSON Schema that they mean.

The renderer takes a type that it does not know for `any`, and with it goes all that is inside.
"""

import json
import re
from typing import Any

from harmony.errors import InputError
from harmony.render.schema.values import freeze
from harmony.schema.keywords import Schema
from harmony.schema.references import children

_STANDARD = ("object", "array", "string", "number", "integer", "boolean", "null")
_OTHER_TYPE = re.compile(rf'"type": (?!"(?:{"|".join(_STANDARD)})")')
# Python's names and Java's, as in BFCL and xLAM. In capitals, the standard ones are Gemini's.
_TYPES = {
    **{name: name for name in _STANDARD},
    **dict.fromkeys(("dict", "mapping", "map", "hashmap", "hashtable"), "object"),
    **dict.fromkeys(("list", "tuple", "set", "sequence", "arraylist", "queue", "stack"), "array"),
    **dict.fromkeys(("str", "char"), "string"),
    **dict.fromkeys(("float", "double"), "number"),
    **dict.fromkeys(("int", "long", "short", "byte", "bigint"), "integer"),
    "bool": "boolean",
    "none": "null",
}
_OPTIONAL = re.compile(r", ?(?:optional|default).*", re.IGNORECASE)
_GENERIC = re.compile(r"(\w+)\[(.*)\]")
_KEYWORDS = ("properties", "items", "additionalProperties", "not", "$defs", "definitions")


def json_schema_of(parameters: Schema) -> Schema:
    """`parameters` itself if it is JSON Schema already; otherwise a mended copy."""
    try:
        frozen = freeze(parameters)
    except InputError:
        return parameters  # Rendering refuses it, and names the tool.
    has_type = isinstance(parameters.get("type"), str | list)
    if has_type and not _OTHER_TYPE.search(frozen):
        return parameters
    schema: Schema = json.loads(frozen)
    if not has_type and _is_list_of_properties(schema):
        required = [name for name, about in schema.items() if _take_required(about)]
        schema = {"type": "object", "properties": schema, "required": required}
    elif not has_type and isinstance(schema.get("properties"), dict):
        schema = {"type": "object", **schema}
    _mend_types(schema)
    return schema


def _mend_types(schema: Schema) -> None:
    """In place, and at every depth."""
    pending: list[Any] = [schema]
    while pending:
        part = pending.pop()
        if not isinstance(part, dict):
            continue
        _mend_type(part)
        pending += [child for _, _, child in children(part)]
        for keyword in ("$defs", "definitions"):
            if isinstance(part.get(keyword), dict):
                pending += part[keyword].values()


def _is_list_of_properties(schema: Schema) -> bool:
    """`{"shelf": {"type": "int"}}`, with no object around it."""
    return not schema.keys() <= set(_KEYWORDS) and all(
        isinstance(about, dict) and isinstance(about.get("type", about.get("description")), str)
        for about in schema.values()
    )


def _take_required(about: Schema) -> bool:
    """Whether a property is required. A `required` flag on the property itself is taken off."""
    if isinstance(about.get("required"), bool):
        return bool(about.pop("required"))
    return "default" not in about and not _OPTIONAL.search(about.get("type", ""))


def _mend_type(schema: Schema) -> None:
    written = schema.get("type")
    if isinstance(written, list):
        schema["type"] = [_TYPES.get(str(name).lower(), name) for name in written]
    elif isinstance(written, str):
        name, inner = _split_generic(_OPTIONAL.sub("", written).strip())
        if name == "Optional":
            name, inner = _split_generic(inner)
        schema["type"] = _TYPES.get(name.lower(), written)
        # The bound stops a hostile `List[List[...` from costing its length at every level.
        has_one_item_type = 0 < len(inner) < 100 and "," not in inner
        if schema["type"] == "array" and has_one_item_type:
            schema.setdefault("items", {"type": inner})


def _split_generic(name: str) -> tuple[str, str]:
    """`List[int]` as `List` and `int`. Any other name comes with an empty string."""
    generic = _GENERIC.fullmatch(name)
    return (generic[1], generic[2]) if generic else (name, "")
