"""A JSON value that knows its place, and what has been read of it.

Every complaint can so name its place, and `unread` finds what no reader took. Looking at `value`
takes nothing; `text` and `take` do.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any
from warnings import warn

from harmony.errors import InputError, InputWarning
from harmony.nesting import load_json

OnWarning = Callable[[InputWarning], object]

_KINDS = {str: "a string", list: "a list", dict: "an object", bool: "a boolean", type(None): "null"}
_PLAIN = frozenset((str, list, dict, int, float, bool, type(None)))
_OFTEN_MISSPELT = (
    *("messages", "content", "instructions", "tools", "tool_calls", "tool_call_id", "function"),
    *("parameters", "description", "arguments", "reasoning", "thinking", "channel", "weight"),
    *("recipient", "response_format", "reasoning_effort", "completion", "chosen", "rejected"),
)


class Node:
    __slots__ = ("_children", "_ignored", "_is_taken", "_place", "value")

    def __init__(self, value: Any, path: str | int = "", parent: "Node | None" = None) -> None:
        """Objects of the `openai` client are read as the JSON that they stand for."""
        if type(value) not in _PLAIN and hasattr(value, "model_dump"):
            value = value.model_dump(by_alias=True, exclude_none=True)
        self.value: Any = value
        # The parent's place and the step from there. A link to the parent itself would be a cycle,
        # which only Python's collector could free.
        self._place: tuple[Any, str | int] = (None if parent is None else parent._place, path)
        self._children: dict[str | int, Node] | None = None
        self._ignored: Collection[str] = ()
        self._is_taken = False

    @property
    def path(self) -> str:
        """Where it stands, as in `messages[0].content`. Empty for the whole request."""
        steps = []
        place = self._place
        while place is not None:
            place, step = place
            if isinstance(step, int):
                steps.append(f"[{step}]")
            elif step:
                steps.append(f".{step}")
        return "".join(reversed(steps)).removeprefix(".")

    def __bool__(self) -> bool:
        """Null counts as absent: tables fill every missing field with it."""
        return self.value is not None

    def get(self, key: str) -> "Node":
        value = None if self.value is None else self.mapping().get(key)
        return Node(None, key, self) if value is None else self._child(key, value)

    def first(self, *keys: str) -> "Node":
        """The first of these fields that is present."""
        fields = {} if self.value is None else self.mapping()
        for key in keys:
            if fields.get(key) is not None:
                return self._child(key, fields[key])
        return Node(None, keys[0], self)

    def mapping(self) -> Mapping[str, Any]:
        if type(self.value) is not dict and not isinstance(self.value, Mapping):
            raise self._should_be("an object")
        return self.value

    def items(self) -> Iterator["Node"]:
        if self and not isinstance(self.value, list | tuple):
            raise self._should_be("a list")
        return (self._child(at, item) for at, item in enumerate(self.value or ()))

    def text(self) -> str:
        if not isinstance(self.value, str):
            raise self._should_be("a string")
        self._is_taken = True
        return str.__str__(self.value)

    def optional_text(self) -> str | None:
        return None if self.value is None else self.text()

    def take(self) -> Any:
        """The value as a whole, with all that is inside it."""
        self._is_taken = True
        return self.value

    def ignore(self, keys: Collection[str]) -> "Node":
        """Note the fields that are known here, and that do not shape the prompt."""
        self._ignored = {*self._ignored, *keys} if self._ignored else keys
        return self

    def decoded(self) -> "Node":
        """This node, with a string replaced by the JSON in it. Tables and logs keep JSON so."""
        if isinstance(self.value, str):
            try:
                self.value = load_json(self.value.strip() or "null", strict=False)
            except ValueError as error:
                raise self.error(f"is a string, but not one of JSON ({error}).") from None
        return self

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.path or 'The request'}: {problem}", field=self.path or None)

    def warning(self, problem: str) -> InputWarning:
        return InputWarning(f"{self.path or 'The request'}: {problem}", field=self.path or None)

    def unread(self) -> list[InputWarning]:
        """A warning for each field that was neither taken nor ignored, unless its text was taken
        from another field: datasets often repeat a message in a column of its own."""
        left: list[Node] = []
        self._find_unread(left)
        if not left:
            return []
        taken_texts = set(self._taken_texts())
        warnings = []
        for node in left:
            texts = set(_texts_in(node.value))
            if not texts or not texts <= taken_texts:
                problem = f"is not read, so it is left out of the prompt.{node._suggestion()}"
                warnings.append(node.warning(problem))
        return warnings

    def _child(self, step: str | int, value: Any) -> "Node":
        if self._children is None:
            self._children = {}
        elif step in self._children:
            return self._children[step]
        child = Node(value, step, self)
        self._children[step] = child
        return child

    def _find_unread(self, left: list["Node"]) -> None:
        """Add to `left` each part of this value that no reader took, and that may matter."""
        children = self._children or {}
        fields: Iterable[tuple[Any, Any]]
        if isinstance(self.value, list | tuple) and children:
            fields = enumerate(self.value)
        elif (children or self._ignored) and isinstance(self.value, Mapping):
            fields = self.value.items()
        else:  # No reader looked inside it.
            if any(_texts_in(self.value)):
                left.append(self)
            return
        # A number beside the messages is a setting or a score. Inside one, it may be a slip.
        is_request = self._place[0] is None or "temperature" in self._ignored
        for key, item in fields:
            child = children.get(key)
            if child is not None:
                if not child._is_taken and (child._children or key not in self._ignored):
                    child._find_unread(left)
            elif item is not None and key not in self._ignored:
                is_stray_number = isinstance(item, int | float) and not is_request
                if is_stray_number or any(_texts_in(item)):
                    left.append(Node(item, str(key), self))

    def _taken_texts(self) -> Iterator[str]:
        if self._is_taken:
            yield from _texts_in(self.value)
        for child in (self._children or {}).values():
            yield from child._taken_texts()

    def _suggestion(self) -> str:
        from difflib import get_close_matches

        key = str(self._place[1])
        close = get_close_matches(key.lower()[:40], _OFTEN_MISSPELT, n=1, cutoff=0.8)
        return f' Did you mean "{close[0]}"?' if close and close != [key] else ""

    def _should_be(self, expected: str) -> InputError:
        if not self:
            return self.error(f"{expected} is needed here, but it is missing.")
        other = "a number" if isinstance(self.value, int | float) else type(self.value).__name__
        return self.error(f"should be {expected}, not {_KINDS.get(type(self.value), other)}.")


def without_repeats(warnings: Iterable[InputWarning]) -> list[InputWarning]:
    """One warning for the same fault in many items of a list, at its first place."""
    groups: dict[str, list[InputWarning]] = {}
    for warning in warnings:
        groups.setdefault(kind_of_warning(warning), []).append(warning)
    kept = []
    for first, *others in groups.values():
        if others:
            text = f"{first} The same holds for {len(others):,} more."
            kept.append(InputWarning(text, field=first.field))
        else:
            kept.append(first)
    return kept


def kind_of_warning(warning: InputWarning) -> str:
    """Its text without indexes and counts, which is the same for every instance of one fault."""
    return re.sub(r"\[[0-9]+\]| The same holds for [0-9,]+ more\.", "", str(warning))


def report(warnings: Iterable[InputWarning], on_warning: OnWarning | None) -> None:
    """Give warnings to `on_warning`, or else to Python, as raised by our caller's caller."""
    for warning in warnings:
        if on_warning:
            on_warning(warning)
        else:
            warn(warning, stacklevel=3)


def _texts_in(value: object) -> Iterator[str]:
    """Each string inside a value that is not blank, stripped. The value may hold itself."""
    pending = [value]
    seen = set()
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            if item.strip():
                yield item.strip()
        elif isinstance(item, Mapping | list | tuple) and id(item) not in seen:
            seen.add(id(item))
            pending += item.values() if isinstance(item, Mapping) else item
