"""What every method of the page gets: its request, and what the worker remembers between them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypedDict, TypeVar

from harmony.defaults import for_model
from harmony.encoding import HarmonyEncoding
from harmony.limits import check_input_size

State = TypeVar("State")
Event = TypeVar("Event")
Function = TypeVar("Function", bound=Callable[..., Any])

Mode = Literal["completion", "prefill", "training"]
Dialect = Literal["reference", "oss", "template"]
Schemas = Literal["reference", "full"]

# The functions that the page may call, by its names for them. Importing a module adds its own.
METHODS: dict[str, Callable[..., Any]] = {}


def method(function: Function) -> Function:
    """Let the page call a function. It takes a `Call`, and then the request's parameters."""
    module = function.__module__.rpartition(".")[2]
    METHODS[f"{module}.{function.__name__}"] = function
    return function


class EncodingSwitches(TypedDict):
    dialect: Dialect
    schemas: Schemas


class LogSwitches(TypedDict, total=False):
    """With these, a prompt is written as a model and its server left it. The first is usual."""

    calls: Literal["recipient-first", "channel-first"]
    old_reasoning: Literal["dropped", "kept"]


class Switches(EncodingSwitches, LogSwitches):
    """The settings above the prompt."""

    mode: Mode
    context_length: int


def describe_switches(switches: Mapping[str, object]) -> str:
    """Such as "Mode set to Prefill and Dialect set to oss"."""
    phrases = []
    for name, choice in switches.items():
        label = "oss" if choice == "oss" else str(choice).capitalize().replace("-", " ")
        phrases.append(f"{name.capitalize().replace('_', ' ')} set to {label}")
    return " and ".join(phrases)


class Session:
    """What one worker keeps for as long as it lives."""

    def __init__(self, encoding: HarmonyEncoding) -> None:
        self.encoding = for_model(encoding)
        self._states: dict[type, Any] = {}

    def state(self, kind: type[State]) -> State:
        """The session's one instance of a class, which is made at its first use.

        Each module keeps its state this way, so that none is imported before it is needed.
        """
        if kind not in self._states:
            self._states[kind] = kind()
        state: State = self._states[kind]
        return state

    def encoding_for(self, switches: EncodingSwitches) -> HarmonyEncoding:
        """The encoding that renders the prompt as a model is sent it, with these switches."""
        chosen = self.encoding.with_options(
            dialect=switches["dialect"], schemas=switches["schemas"]
        )
        style = chosen._style._replace(
            channel_leads_calls=switches.get("calls") == "channel-first",
            keeps_old_reasoning=switches.get("old_reasoning") == "kept",
        )
        return chosen if style == chosen._style else chosen._with_style(style)


@dataclass(frozen=True)
class Call:
    """One request. `files` is a JavaScript Map from names to Blobs, or None."""

    session: Session
    files: Any

    def only_file(self) -> tuple[str, Any]:
        """The name and the Blob of a request that came with one file."""
        (name,) = self.files
        return name, self.files[name]

    async def read_file(self) -> tuple[str, bytes]:
        """The name and the bytes of a request's one file."""
        name, blob = self.only_file()
        check_input_size(blob.size, name)
        buffer = await blob.arrayBuffer()
        return name, buffer.to_bytes()


@dataclass(frozen=True)
class StreamingCall(Call, Generic[Event]):
    """A request whose method may `emit` events before it gives its result."""

    emit: Callable[[Event], None]
