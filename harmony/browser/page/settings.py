"""The fields of the Run view's form."""

from __future__ import annotations

from dataclasses import asdict

from harmony.browser.page.session import Call, Json
from harmony.inference.sampling import RANGES


def sampling_ranges(call: Call) -> Json:
    return {name: asdict(allowed) for name, allowed in RANGES.items()}
