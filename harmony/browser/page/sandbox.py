"""Code runs in the page's sandbox, never here. See web/src/page/workbench/sandbox.ts."""

from __future__ import annotations

import asyncio
import itertools
import json
import re
from typing import Any

from harmony.browser.page.session import Call, Json
from harmony.errors import HarmonyError
from harmony.evaluation.interpreters import KernelLost, Purpose
from harmony.limits import MAX_TOOL_IMAGES, MAX_TOOL_OUTPUT
from harmony.nesting import load_json

_IMAGE = re.compile(r"data:image/(png|svg\+xml);base64,[\w+/=]*", re.ASCII)
_tickets = itertools.count()
_waiting: dict[int, asyncio.Future[Json]] = {}


class Sandbox:
    """An `Interpreter` whose jobs go out as events of a call."""

    def __init__(self, call: Call, purpose: Purpose) -> None:
        self._call = call
        self._purpose = purpose

    async def perform(self, job: Json, seconds: float) -> Any:
        ticket = next(_tickets)
        _waiting[ticket] = asyncio.get_running_loop().create_future()
        self._call.emit(
            {"ticket": ticket, "sandbox": self._purpose, "job": json.dumps(job), "seconds": seconds}
        )
        try:
            outcome = await _waiting[ticket]
        finally:
            del _waiting[ticket]
        if "unstarted" in outcome:
            raise HarmonyError(
                f"The sandbox for Python could not be set up ({outcome['unstarted']:.300}). "
                "Check the connection, and try again."
            )
        if "result" not in outcome:
            raise KernelLost.late(seconds) if "late" in outcome else KernelLost.died()
        return _checked(outcome["result"])

    async def close(self) -> None:
        """The page keeps the sandbox, and its variables, for the next step."""


def settle(call: Call, ticket: int, outcome: Json) -> None:
    if (future := _waiting.get(ticket)) and not future.done():
        future.set_result(outcome)


def _checked(written: str) -> Json | None:
    """The code could have changed the kernel that it ran in, so its limits are applied again."""
    try:
        if (result := load_json(written)) is None:
            return None
        return {
            "text": str(result["text"])[: MAX_TOOL_OUTPUT + 100],
            "images": list(filter(_IMAGE.fullmatch, result["images"]))[:MAX_TOOL_IMAGES],
            "has_failed": bool(result["has_failed"]),
        }
    except (KeyError, TypeError, ValueError):
        raise KernelLost.died() from None
