"""Mends the body of a call, but only where nothing that the model could have meant is lost.

A mend changes punctuation alone: it never adds, drops or alters a key or a value. Whatever it
cannot mend that way is written again by the model.
"""

from __future__ import annotations

import json
import re
from typing import Any, NamedTuple

from harmony.calls import Tool
from harmony.nesting import load_json, load_strict_json
from harmony.schema.keywords import Schema, as_schema, list_of, text_of
from harmony.schema.references import References

# A string, a bracket, a comma, or a run of anything else. A lone quote is a string left open.
_PIECE = re.compile(r'"(?:[^"\\]|\\.)*"|[\[\]{},"]|[^\[\]{},"]+', re.DOTALL)
_FENCE_OPENING = re.compile(r"\A```(?:json)?", re.IGNORECASE)
# An escape is passed over whole, so a backslash before a raw line break stays the fault that it is.
_ESCAPE_OR_CONTROL = re.compile(r"\\.|[\x00-\x1f]", re.DOTALL)
_CLOSERS = {"{": "}", "[": "]"}
_STRAY_PUNCTUATION = "]}, \t\r\n"

# The shapes in which other models write a whole call: the keys of its name and its arguments.
_WRAPPERS = (("name", "arguments"), ("name", "parameters"), ("tool", "args"))


class WrappedCall(NamedTuple):
    name: str
    # None if they cannot be mended.
    arguments: str | None


def mend_arguments(text: str) -> str | None:
    """One JSON object, which is the text itself if it is one. None if it has no sure reading."""
    if _is_one_object(text):
        return text
    body = _without_fence(text.strip())
    if body in ("", "null"):
        return "{}"
    if body.startswith('"'):
        return _mend_quoted(body)
    if body.startswith("[") and body.endswith("]"):  # A list of one call.
        body = body[1:-1].strip()
    if not body.startswith("{"):
        return None
    balanced = _balance(body)
    return balanced if balanced is not None and _is_one_object(balanced) else None


def find_wrapped_call(arguments: str, tool: Tool) -> WrappedCall | None:
    """The call that a JSON object spells out, unless its keys can be the tool's own parameters."""
    value = load_json(arguments)
    for name_key, arguments_key in _WRAPPERS:
        if value.keys() != {name_key, arguments_key} or not isinstance(value[name_key], str):
            continue
        parameters = _parameter_names(tool.parameters or {})
        names_this_tool = value[name_key] in (tool.name, tool.recipient)
        takes_any_key = tool.parameters is not None and not parameters
        if arguments_key in parameters:
            return None
        if not names_this_tool and (name_key in parameters or takes_any_key):
            return None
        inner = json.dumps(value[arguments_key], ensure_ascii=False, separators=(",", ":"))
        return WrappedCall(value[name_key], mend_arguments(inner))
    return None


def unwrap_text(text: str, is_marked_json: bool) -> str:
    """Free text, out of the JSON in which a model that is used to functions has wrapped it."""
    try:
        value = load_json(text, strict=False, object_pairs_hook=_refuse_repeated_keys)
    except ValueError:
        return text
    if isinstance(value, dict) and len(value) == 1 and (is_marked_json or "input" in value):
        (value,) = value.values()
    elif not is_marked_json:
        return text
    return value if isinstance(value, str) else text


def _is_one_object(text: str) -> bool:
    try:
        load_json(text, object_pairs_hook=_refuse_repeated_keys)
        return isinstance(load_strict_json(text), dict)
    except ValueError:
        return False


def _refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A client would keep only the last value of a key, and so lose the others."""
    fields = dict(pairs)
    if any(fields[key] != value for key, value in pairs):
        raise ValueError("a key has two values")
    return fields


def _without_fence(text: str) -> str:
    if not _FENCE_OPENING.match(text):
        return text
    return _FENCE_OPENING.sub("", text).removesuffix("```").strip()


def _mend_quoted(text: str) -> str | None:
    """Arguments that were encoded twice, as a JSON string that holds the object."""
    try:
        inner: str = load_json(text)
    except ValueError:
        return None
    return mend_arguments(inner) if inner.lstrip().startswith("{") else None


def _balance(text: str) -> str | None:
    """The object that the text opens, with its brackets, commas and control characters put right.

    None if anything else follows it, or if it ends where a value could have been going on.
    """
    kept: list[str] = []
    expected_closers: list[str] = []
    content_end = len(text.rstrip(_STRAY_PUNCTUATION))
    for match in _PIECE.finditer(text):
        piece = match[0]
        is_at_end = match.end() >= content_end
        if piece == '"':
            return None
        if piece in _CLOSERS:
            expected_closers.append(_CLOSERS[piece])
        elif piece == expected_closers[-1]:
            expected_closers.pop()
            while kept[-1].isspace() or kept[-1] == ",":
                kept.pop()
        elif piece in ("]", "}"):
            # What is still to come could belong inside the open bracket, or outside it.
            if piece in expected_closers and not is_at_end:
                return None
            # Without the bracket, `1]2` would become the one number 12.
            piece = "" if is_at_end or text[match.end()] == "," else " "
        elif piece.startswith('"'):
            piece = _ESCAPE_OR_CONTROL.sub(_escaped, piece)
        kept.append(piece)
        if not expected_closers:
            return "".join(kept) if is_at_end else None

    if text[-1] in "{[":
        return None
    return "".join([*kept, *reversed(expected_closers)])


def _escaped(found: re.Match[str]) -> str:
    return found[0] if found[0].startswith("\\") else json.dumps(found[0])[1:-1]


def _parameter_names(root: Schema) -> set[str]:
    """The properties that a schema declares at its top, in any of its choices."""
    references = References(root)
    names: set[str] = set()
    followed: set[str] = set()
    pending = [root]
    while pending:
        schema = pending.pop()
        names.update(as_schema(schema.get("properties")))
        for keyword in ("allOf", "anyOf", "oneOf"):
            pending += map(as_schema, list_of(schema, keyword))
        reference = text_of(schema, "$ref")
        if reference and reference not in followed:
            followed.add(reference)
            pending.append(as_schema(references.target(reference)))
    return names
