"""Checks and coerces field values by their annotations, as pydantic's lax mode does."""

import types
import typing
from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from typing import Any

from harmony.errors import InputError

Converter = Callable[[Any], Any]

_BOOLEAN_WORDS = {
    **dict.fromkeys(("1", "on", "t", "true", "y", "yes"), True),
    **dict.fromkeys(("0", "off", "f", "false", "n", "no"), False),
}


class Invalid(Exception):
    """One bad value. `kind` and `context` use pydantic's names for the fault."""

    def __init__(self, kind: str, expected: str, value: object, /, **context: str) -> None:
        self.kind = kind
        self.expected = expected
        self.value = value
        self.context = context
        self.path: tuple[str | int, ...] = ()

    def inside(self, step: str | int) -> "Invalid":
        self.path = (step, *self.path)
        return self

    def __str__(self) -> str:
        problem = "Field required" if self.kind == "missing" else f"Input should be {self.expected}"
        return f"{'.'.join(map(str, self.path))}: {problem}" if self.path else problem

    def for_caller(self, title: str) -> ValueError:
        """Programs written for the reference catch pydantic's error, so raise it if we can."""
        try:
            from pydantic_core import ValidationError
        except ImportError:
            index = self.path[1] if self.path[:1] == ("messages",) and self.path[1:] else None
            return InputError(
                f"1 validation error for {title}\n{self}",
                field=".".join(map(str, self.path)) or None,
                message_index=index if isinstance(index, int) else None,
            )
        detail: Any = {"type": self.kind, "loc": self.path, "input": self.value}
        if self.context:
            detail["ctx"] = self.context
        return ValidationError.from_exception_data(title, [detail])


def converter_for(annotation: Any) -> Converter:
    origin = typing.get_origin(annotation) or annotation
    arguments = typing.get_args(annotation)
    if origin in (types.UnionType, typing.Union):
        if len(arguments) == 2 and arguments[1] is type(None):
            return _optional(converter_for(arguments[0]))
    elif origin is list:
        return _list_of(converter_for(arguments[0] if arguments else Any))
    elif origin is dict:
        return _dict_of(converter_for(arguments[1] if arguments else Any))
    elif origin is str:
        return _to_str
    elif origin is bool:
        return _to_bool
    elif isinstance(origin, type) and issubclass(origin, Enum):
        return _member_of(origin)
    coerce: Converter = getattr(origin, "_coerce", _unchanged)
    return coerce


def _unchanged(value: Any) -> Any:
    return value


def _to_str(value: Any) -> str:
    if type(value) is str:
        return value
    if isinstance(value, str):
        return str.__str__(value)  # An enum member's value, not its name.
    if isinstance(value, bytes | bytearray):
        try:
            return value.decode()
        except UnicodeDecodeError:
            pass
    raise Invalid("string_type", "a valid string", value)


def _to_bool(value: Any) -> bool:
    if isinstance(value, int | float) and value in (0, 1):
        return bool(value)
    if isinstance(value, str) and value.lower() in _BOOLEAN_WORDS:
        return _BOOLEAN_WORDS[value.lower()]
    raise Invalid("bool_type", "a valid boolean", value)


def _optional(convert: Converter) -> Converter:
    return lambda value: None if value is None else convert(value)


def _member_of(enum: type[Enum]) -> Converter:
    *others, last = (repr(member.value) for member in enum)
    expected = f"{', '.join(others)} or {last}" if others else last

    def convert(value: Any) -> Enum:
        try:
            return value if type(value) is enum else enum(value)
        except ValueError:
            raise Invalid("enum", expected, value, expected=expected) from None

    return convert


def _list_of(convert_item: Converter) -> Converter:
    def convert(value: Any) -> list[Any]:
        if type(value) is not list and (
            isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable)
        ):
            raise Invalid("list_type", "a valid list", value)
        items: list[Any] = []
        try:
            for item in value:
                items.append(convert_item(item))
        except Invalid as invalid:
            raise invalid.inside(len(items)) from None
        return items

    return convert


def _dict_of(convert_item: Converter) -> Converter:
    def convert(value: Any) -> dict[Any, Any]:
        if not isinstance(value, Mapping):
            raise Invalid("dict_type", "a valid dictionary", value)
        items = {}
        for key, item in value.items():
            try:
                items[key] = convert_item(item)
            except Invalid as invalid:
                raise invalid.inside(str(key)) from None
        return items

    return convert
