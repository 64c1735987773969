"""JSON with a bound on its depth.

`json` recurses in C. In a browser, deep input overflows the engine's stack before Python notices,
which kills the interpreter, so depth is checked first.
"""

import json
import math
import re
from itertools import accumulate
from typing import Any, NoReturn

from harmony.errors import LimitError
from harmony.limits import MAX_JSON_DEPTH

Json = dict[str, Any]

_STEPS = {"[": 1, "{": 1, "]": -1, "}": -1}


def load_json(text: str | bytes | bytearray, **options: Any) -> Any:
    """`json.loads`. Every fault of the text is a `ValueError`."""
    if not isinstance(text, str):
        text = text.decode(json.detect_encoding(text))
    check_text_depth(text)
    return json.loads(text, **options)


def load_strict_json(text: str) -> Any:
    """What every client would take for JSON: no NaN, and no number too large for a float."""
    return load_json(text, parse_constant=_refuse_constant, parse_float=_finite_float)


def _finite_float(text: str) -> float:
    number = float(text)
    if math.isinf(number):
        raise ValueError(f"the number {text:.40} is too large")
    return number


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def is_json(text: str) -> bool:
    try:
        load_json(text, strict=False)
    except ValueError:
        return False
    return True


def outside_strings(text: str) -> str:
    """JSON text without its strings."""
    return "".join(text.replace("\\\\", "").replace('\\"', "").split('"')[::2])


def check_text_depth(text: str) -> None:
    if text.count("[") + text.count("{") > MAX_JSON_DEPTH:
        brackets = re.sub(r"[^\[\]{}]+", "", outside_strings(text))
        if max(accumulate(map(_STEPS.__getitem__, brackets), initial=0)) > MAX_JSON_DEPTH:
            raise too_deep()


def is_deeper_than(value: object, limit: int) -> bool:
    """Also true of a value that holds itself."""
    level = [value]
    for _ in range(limit + 1):
        containers = {id(item): item for item in level if isinstance(item, dict | list | tuple)}
        if not containers:
            return False
        level = [
            child
            for item in containers.values()
            for child in (item.values() if isinstance(item, dict) else item)
        ]
    return True


def check_value_depth(value: object) -> None:
    if is_deeper_than(value, MAX_JSON_DEPTH):
        raise too_deep()


def too_deep() -> LimitError:
    return LimitError(f"it nests too deeply, past the limit of {MAX_JSON_DEPTH} levels")
