"""The settings of one piece of speech."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from typing import Any

from harmony.errors import InputError
from harmony.inference.sampling import RANGES as SAMPLING_RANGES
from harmony.inference.sampling import Range

RANGES = {
    "min_len": Range(0, 8192, whole=True),
    "max_len": Range(1, 8192, whole=True),
    "inference_timesteps": Range(1, 100, whole=True),
    "cfg_value": Range(0, 10),
    "retry_badcase_ratio_threshold": Range(0.1, 100),
    "seed": SAMPLING_RANGES["seed"],
}
_WORDS = {"true": True, "1": True, "false": False, "0": False}


@dataclass(frozen=True)
class SpeechSettings:
    """Lengths count patches of audio, for each piece that a long text is split into."""

    min_len: int = 2
    max_len: int = 4096
    inference_timesteps: int = 10
    cfg_value: float = 2.0
    retry_badcase: bool = False
    retry_badcase_ratio_threshold: float = 6.0
    seed: int | None = None
    # How to speak. Only VoxCPM2 can follow it.
    instructions: str = ""

    def __post_init__(self) -> None:
        for name, allowed in RANGES.items():
            if name != "seed" or self.seed is not None:
                allowed.check(name, getattr(self, name))
        if not isinstance(self.retry_badcase, bool):
            raise InputError("retry_badcase must be true or false.", field="retry_badcase")
        if not isinstance(self.instructions, str):
            raise InputError("instructions must be text.", field="instructions")
        if self.min_len > max(self.max_len, SpeechSettings.min_len):
            raise InputError(f"min_len is more than max_len, {self.max_len}.", field="min_len")

    @classmethod
    def from_dict(cls, settings: Mapping[str, Any]) -> SpeechSettings:
        """Values may be spelt as strings, as OpenAI's `metadata` demands."""
        for name in settings:
            if name not in NAMES:
                raise InputError(
                    f"{name} is not a setting; they are {', '.join(NAMES)}.", field=name
                )
        given = {name: value for name, value in settings.items() if value is not None}
        return cls(**{name: _typed(name, value) for name, value in given.items()})


NAMES = tuple(field.name for field in fields(SpeechSettings))


def _typed(name: str, value: Any) -> Any:
    if name == "instructions":
        return value
    if name == "retry_badcase":
        return _WORDS.get(str(value).strip().lower(), value)
    if isinstance(value, str):
        for kind in (int, float):
            with suppress(ValueError):
                return _typed(name, kind(value))
    if RANGES[name].whole and isinstance(value, float) and value.is_integer():
        return int(value)
    return value
