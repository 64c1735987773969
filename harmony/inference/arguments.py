"""Mends the body of a call where it has one reading."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import Any, NoReturn

from harmony.nesting import load_json

# A string, a bracket, a comma, or a run of anything else. A lone quote is a string left open.
_PIECE = re.compile(r'"(?:[^"\\]|\\.)*"|[\[\]{},"]|[^\[\]{},"]+', re.DOTALL)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f]")
# Beside the object, this is more of the arguments, which must not be thrown away as prose.
_MORE_JSON = re.compile(r'"\s*:|\{')
_CLOSERS = {"{": "}", "[": "]"}


def read_json(text: str) -> Any:
    """What every client would take for JSON; anything else is a `ValueError`."""
    return load_json(text, parse_constant=_refuse, parse_float=_finite)


def mend_arguments(text: str) -> str | None:
    """One JSON object, which is the text itself if it is one. None if it has no clear reading."""
    with suppress(ValueError):
        value = read_json(text)
        if isinstance(value, str) and value.lstrip().startswith("{"):
            return mend_arguments(value)
        if isinstance(value, dict):
            return text
    if text.strip() in ("", "null"):
        return "{}"
    before, brace, rest = text.partition("{")
    found = _first_object(brace + rest) if brace else None
    if found is None or _MORE_JSON.search(before) or _MORE_JSON.search(found[1]):
        return None
    with suppress(ValueError):
        read_json(found[0])
        return found[0]
    return None


def unwrap_text(text: str, is_marked_json: bool) -> str:
    """Free text, out of the JSON in which a model that is used to functions has wrapped it."""
    with suppress(ValueError):
        value = load_json(text, strict=False)
        if isinstance(value, dict) and len(value) == 1 and (is_marked_json or "input" in value):
            (value,) = value.values()
        elif not is_marked_json:
            return text
        if isinstance(value, str):
            return value
    return text


def _first_object(text: str) -> tuple[str, str] | None:
    """The object that the text opens, mended, and what follows it."""
    kept: list[str] = []
    expected: list[str] = []
    for match in _PIECE.finditer(text):
        piece = match[0]
        if piece == '"':
            return None
        if piece in _CLOSERS:
            expected.append(_CLOSERS[piece])
        elif piece in ("]", "}"):
            if piece != expected[-1]:
                # Were there more to come, it could belong inside the open bracket or outside it.
                if piece in expected and text[match.end() :].strip("]} \n"):
                    return None
                continue
            expected.pop()
            while kept[-1].isspace() or kept[-1] == ",":
                kept.pop()
        elif piece[0] == '"':
            piece = _CONTROL_CHARACTER.sub(lambda found: json.dumps(found[0])[1:-1], piece)
        kept.append(piece)
        if not expected:
            return "".join(kept), text[match.end() :]
    return None if text.rstrip()[-1] in "{[" else ("".join([*kept, *reversed(expected)]), "")


def _finite(text: str) -> float:
    return _refuse(text) if abs(number := float(text)) == float("inf") else number


def _refuse(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")
