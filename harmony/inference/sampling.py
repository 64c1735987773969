"""How to pick tokens, and when to stop. The API, the CLI and the page all read this."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from harmony.errors import InputError

MAX_STOP_STRINGS = 16
MAX_STOP_LENGTH = 256
_MANY = 2**31 - 1


@dataclass(frozen=True)
class Range:
    """The values that a numeric setting may take, both ends included."""

    low: float
    high: float
    whole: bool = False
    about: str = ""
    # The value at which the setting changes nothing.
    neutral: float | None = None

    def check(self, name: str, value: object) -> None:
        is_number = isinstance(value, int) or (isinstance(value, float) and not self.whole)
        if isinstance(value, bool) or not is_number or not self.low <= value <= self.high:  # type: ignore[operator]
            kind = "a whole number" if self.whole else "a number"
            raise InputError(
                f"{name} must be {kind} from {self.low} to {self.high}, not {value!r:.40}.",
                field=name,
            )

    def to_schema(self) -> dict[str, Any]:
        kind = "integer" if self.whole else "number"
        return {"type": kind, "minimum": self.low, "maximum": self.high, "description": self.about}


def _setting(low: float, high: float, about: str, **options: Any) -> Any:
    return field(default=None, metadata={"range": Range(low, high, about=about, **options)})


@dataclass(frozen=True)
class Sampling:
    """The settings of one reply. `None` leaves a setting to the model.

    `stop` strings end the answer; reasoning and tool calls may contain them.
    """

    max_tokens: int | None = _setting(1, _MANY, "the most tokens, reasoning included", whole=True)
    temperature: float | None = _setting(0, 2, "0 always takes the likeliest token", neutral=1)
    top_p: float | None = _setting(0, 1, "keep the likeliest tokens up to this share", neutral=1)
    top_k: int | None = _setting(0, _MANY, "keep this many tokens; 0 is all", whole=True, neutral=0)
    repetition_penalty: float | None = _setting(0.01, 10, "above 1, repeat less", neutral=1)
    seed: int | None = _setting(-(2**63), 2**63 - 1, "repeats a sample", whole=True)
    stop: tuple[str, ...] = ()
    min_p: float | None = _setting(0, 1, "drop tokens below this share of the best", neutral=0)
    frequency_penalty: float | None = _setting(-2, 2, "per earlier use of a token", neutral=0)
    presence_penalty: float | None = _setting(-2, 2, "once for a token that was used", neutral=0)
    reasoning_budget: int | None = _setting(0, _MANY, "the most tokens of reasoning", whole=True)

    def __post_init__(self) -> None:
        for name, allowed in RANGES.items():
            if (value := getattr(self, name)) is not None:
                allowed.check(name, value)
        object.__setattr__(self, "stop", _stop_strings(self.stop))

    @classmethod
    def from_dict(cls, settings: Mapping[str, Any]) -> Sampling:
        names = [field.name for field in fields(cls)]
        for name in settings:
            if name not in names:
                raise InputError(
                    f"{name} is not a setting; they are {', '.join(names)}.", field=name
                )
        return cls(**settings)

    def to_dict(self) -> dict[str, Any]:
        """The settings that were given."""
        return {name: value for name, value in vars(self).items() if value not in (None, ())}

    def over(self, defaults: Sampling) -> Sampling:
        """These settings, with `defaults` for those that were left out."""
        return replace(defaults, **self.to_dict())


RANGES: dict[str, Range] = {f.name: f.metadata["range"] for f in fields(Sampling) if f.metadata}
NEUTRAL = {name: known.neutral for name, known in RANGES.items() if known.neutral is not None}


def _stop_strings(stop: object) -> tuple[str, ...]:
    strings = () if stop is None else (stop,) if isinstance(stop, str) else stop
    if (
        not isinstance(strings, list | tuple)
        or len(strings) > MAX_STOP_STRINGS
        or not all(isinstance(text, str) and len(text) <= MAX_STOP_LENGTH for text in strings)
    ):
        raise InputError(
            f"stop must be a string or a list of up to {MAX_STOP_STRINGS} strings, "
            f"each of up to {MAX_STOP_LENGTH} characters.",
            field="stop",
        )
    return tuple(text for text in strings if text)
