"""What a page's worker remembers between requests."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from harmony.defaults import for_model
from harmony.encoding import HarmonyEncoding
from harmony.limits import check_input_size

Json = dict[str, Any]
T = TypeVar("T")


class Session:
    def __init__(self, encoding: HarmonyEncoding) -> None:
        self.encoding = for_model(encoding)
        self._states: dict[type, Any] = {}

    def state(self, kind: type[T]) -> T:
        """The one instance of a module's state, so that the module is imported only when used."""
        if kind not in self._states:
            self._states[kind] = kind()
        state: T = self._states[kind]
        return state

    def encoding_for(self, options: Json) -> HarmonyEncoding:
        """The encoding for these switches, which renders the prompt that a model is sent."""
        chosen = self.encoding.with_options(dialect=options["dialect"], schemas=options["schemas"])
        return for_model(chosen)


class Call(NamedTuple):
    session: Session
    emit: Callable[[Any], None]
    files: Any  # A JavaScript Map from names to Blobs, or None.

    async def read_file(self) -> tuple[str, bytes]:
        """The name and the bytes of the request's one file."""
        (name,) = self.files
        blob = self.files[name]
        check_input_size(blob.size, name)
        return name, (await blob.arrayBuffer()).to_bytes()
