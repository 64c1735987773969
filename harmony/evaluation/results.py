"""The result of one run, as it is stored."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from harmony.chat import Message
from harmony.errors import InputError

RESULT_VERSION = 1

# A run that ends in one of these ways fails, whatever its checks say.
_BAD_ENDINGS = {
    "length": "the reply was cut short",
    "content_filter": "the server's filter stopped the reply",
    "max_steps": "it reached max_steps without an answer",
}


class Result(NamedTuple):
    """One run of one row. `checks` maps each check to why it failed, or to None.

    `key` stands for all that decides the run, so a result with the same key can take its place.

    `finish_reason` is "stop", "tool_calls", "length", "content_filter" or "max_steps"; or, with an
    `error` that says more, "unusable" for a reply that no client could use, or "error" for none at
    all. If `is_error`, the cause was the server's outage, and the run neither passed nor failed.
    """

    key: str
    row: int
    label: str
    variant: str
    run: int
    checks: dict[str, str | None]
    messages: list[Message]
    finish_reason: str
    repairs: list[str]
    tokens: int
    seconds: float
    error: str | None = None
    # The first results of this version lack the rest.
    is_error: bool = False
    # For the check `correct`: what was read from the reply, and the row's own answer.
    taken: str | None = None
    expected: str | None = None
    model: str | None = None
    server: str | None = None

    @property
    def is_whole(self) -> bool:
        """Whether the model came to a proper end, so that its checks count."""
        return self.error is None and self.finish_reason not in _BAD_ENDINGS

    @property
    def fault(self) -> str | None:
        """Why the run did not pass, or None if it did."""
        if not self.is_whole:
            return self.error or _BAD_ENDINGS.get(self.finish_reason, "it failed")
        return next((f"{check}: {why}" for check, why in self.checks.items() if why), None)

    @property
    def passed(self) -> bool:
        return self.fault is None

    @property
    def outcome(self) -> str:
        if self.is_error:
            return "error"
        return "passed" if self.passed else "failed"

    def to_dict(self) -> dict[str, Any]:
        return {
            "version": RESULT_VERSION,
            "passed": self.passed,
            "outcome": self.outcome,
            "fault": self.fault,
            **self._asdict(),
            "messages": [message.to_dict() for message in self.messages],
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Result":
        try:
            if data["version"] == RESULT_VERSION and isinstance(data["checks"], dict):
                fields = {name: data[name] for name in cls._fields if name in data}
                fields["messages"] = list(map(Message.from_dict, data["messages"]))
                return cls(**fields)
        except (KeyError, TypeError, ValueError):
            pass
        raise InputError(f"this is no result of an evaluation, of version {RESULT_VERSION}.")


def read_results(lines: Iterable[Mapping[str, Any]]) -> list[Result]:
    """The results in a file's lines. A run that was repeated after an error counts once."""
    return list({result.key: result for result in map(Result.from_dict, lines)}.values())
