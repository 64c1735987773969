"""JSON values as the reference reads and prints them.

It passes schemas through serde_json, whose floats differ from Python's in both directions:
it reads some a last digit off, and prints 1e16 and 0.00001 where Python has 1e+16 and 1e-05.
"""

import json
import math
from typing import Any, NoReturn

from harmony.errors import InputError, LimitError
from harmony.host import IN_BROWSER
from harmony.limits import MAX_SCHEMA_DEPTH, schema_too_deep
from harmony.nesting import check_text_depth, is_deeper_than
from harmony.render.options import DIALECT_RULES
from harmony.schema.keywords import Schema, list_of

_MAX_U64 = 2**64 - 1
_MIN_I64 = -(2**63)
_MAX_EXPONENT = 308


def freeze(schema: object) -> str:
    """A schema as JSON text: a cache key that cannot go stale."""
    if IN_BROWSER:  # There, `json` overflows the stack instead of raising.
        _check_depth(schema)
    try:
        return json.dumps(schema)
    except RecursionError:
        raise schema_too_deep() from None
    except (TypeError, ValueError) as error:
        raise InputError(f"the schema is not JSON: {error}.") from None


def thaw(frozen: str) -> Any:
    """The schema as the reference sees it."""
    try:
        check_text_depth(frozen)
    except LimitError:
        raise schema_too_deep() from None
    schema = json.loads(
        frozen, parse_int=_read_int, parse_float=_read_float, parse_constant=_refuse
    )
    _check_depth(schema)
    return schema


def to_json(value: Any, dialect: str) -> str:
    if isinstance(value, float):
        return _print_float(value, dialect)
    if isinstance(value, list):
        return "[" + ",".join([to_json(item, dialect) for item in value]) + "]"
    if isinstance(value, dict):
        pairs = [f"{to_json(key, dialect)}:{to_json(item, dialect)}" for key, item in value.items()]
        return "{" + ",".join(pairs) + "}"
    return json.dumps(value, ensure_ascii=False)


def _check_depth(schema: object) -> None:
    if is_deeper_than(schema, MAX_SCHEMA_DEPTH):
        raise schema_too_deep()


def _print_float(value: float, dialect: str) -> str:
    digits, _, exponent = repr(value).partition("e")
    if not exponent:
        return digits
    if int(exponent) == -5:
        return ("-" if value < 0 else "") + "0.0000" + digits.lstrip("-").replace(".", "")
    return (
        f"{digits}e{int(exponent):+}"
        if DIALECT_RULES[dialect].signs_exponents
        else f"{digits}e{int(exponent)}"
    )


def _read_int(text: str) -> int | float:
    if len(text) <= 20 and _MIN_I64 <= int(text) <= _MAX_U64:
        return int(text)
    return _read_float(text)


def _read_float(text: str) -> float:
    """As many digits as fit in 64 bits, scaled by one rounded power of ten."""
    number, _, power = text.lstrip("-").partition("e")
    whole, _, fraction = number.partition(".")
    digits = whole + fraction
    significant = digits.lstrip("0") or "0"
    kept = significant[:20] if int(significant[:20]) <= _MAX_U64 else significant[:19]
    exponent = int(power or 0) - len(fraction) + len(significant) - len(kept)
    value = float(int(kept))
    while exponent < -_MAX_EXPONENT:
        value /= 1e308
        exponent += _MAX_EXPONENT
    scale = float(f"1e{abs(exponent)}")
    value = value * scale if exponent >= 0 else value / scale
    if not math.isfinite(value):
        _refuse(text[:30])
    return -value if text.startswith("-") else value


def _refuse(number: str) -> NoReturn:
    raise InputError(f"the schema holds {number}, which is not a JSON number within range.")


def default_note(schema: Schema, dialect: str, *, bare_enum: bool = True) -> str | None:
    """`default: ...`. Strings are quoted but not escaped; an enum's are not even quoted."""
    if "default" not in schema:
        return None
    value = schema["default"]
    is_enum = bool(list_of(schema, "enum"))
    if isinstance(value, str) and not is_enum:
        return f'default: "{value}"'
    if isinstance(value, str) and bare_enum:
        return f"default: {value}"
    return f"default: {to_json(value, dialect)}"
