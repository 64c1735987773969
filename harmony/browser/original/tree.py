"""JSON values by their paths. A change gives a new value, and leaves the old one as it is."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

Path = tuple[Any, ...]


def walk(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """The value and all that is in it, each before its own contents."""
    yield path, value
    if isinstance(value, dict):
        for key, item in value.items():
            yield from walk(item, (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from walk(item, (*path, index))


def value_at(value: Any, path: Path) -> Any:
    for step in path:
        value = value[step]
    return value


def replaced(value: Any, path: Path, new: Any) -> Any:
    """The last step of `path` may be a key that is not there yet."""
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = new if len(path) == 1 else replaced(value[path[0]], path[1:], new)
    return copy


def without(value: Any, path: Path) -> Any:
    parent = value_at(value, path[:-1]).copy()
    del parent[path[-1]]
    return replaced(value, path[:-1], parent)


def inserted(value: Any, path: Path, index: int, item: Any) -> Any:
    """With `item` at `index` of the list at `path`."""
    items = value_at(value, path)
    return replaced(value, path, [*items[:index], item, *items[index:]])
