"""A JSON value that knows its place, so that every complaint can name it."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from harmony.errors import InputError

_KINDS = {str: "a string", list: "a list", dict: "an object", bool: "a boolean", type(None): "null"}


class Node(NamedTuple):
    value: Any
    path: str = ""

    @classmethod
    def of(cls, value: Any, path: str = "") -> "Node":
        """Objects of the `openai` client are read as the JSON that they stand for."""
        if hasattr(value, "model_dump"):
            value = value.model_dump(by_alias=True, exclude_none=True)
        return cls(value, path)

    def __bool__(self) -> bool:
        """Null counts as absent: tables fill every missing field with it."""
        return self.value is not None

    def get(self, key: str) -> "Node":
        value = self.mapping().get(key) if self else None
        return Node.of(value, f"{self.path}.{key}" if self.path else key)

    def mapping(self) -> Mapping[str, Any]:
        if not isinstance(self.value, Mapping):
            raise self._should_be("an object")
        return self.value

    def items(self) -> Iterator["Node"]:
        if self and not isinstance(self.value, list | tuple):
            raise self._should_be("a list")
        return (Node.of(item, f"{self.path}[{at}]") for at, item in enumerate(self.value or ()))

    def text(self) -> str:
        if not isinstance(self.value, str):
            raise self._should_be("a string")
        return str.__str__(self.value)

    def optional_text(self) -> str | None:
        return self.text() if self else None

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.path or 'The request'}: {problem}", field=self.path or None)

    def _should_be(self, expected: str) -> InputError:
        if not self:
            return self.error(f"{expected} is needed here, but it is missing.")
        other = "a number" if isinstance(self.value, int | float) else type(self.value).__name__
        return self.error(f"should be {expected}, not {_KINDS.get(type(self.value), other)}.")
