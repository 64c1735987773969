"""Code runs in the page's sandbox, never here. See web/src/page/workbench/sandbox.ts.

A job goes to the page as an event. The page runs it, and calls `settle` with the outcome.
"""

from __future__ import annotations

import asyncio
import itertools
import json
import re
from collections.abc import Callable
from typing import Any, TypedDict

from harmony.browser.page.session import Call, method
from harmony.errors import HarmonyError
from harmony.evaluation.interpreters import KernelLost, Purpose
from harmony.limits import MAX_TOOL_IMAGES, MAX_TOOL_OUTPUT
from harmony.nesting import Json, load_json

_IMAGE_URL = re.compile(r"data:image/(png|svg\+xml);base64,[\w+/=]*", re.ASCII)
# The kernel's note on how much it left out comes on top of its limit.
_LONGEST_TEXT = MAX_TOOL_OUTPUT + 100


class SandboxJob(TypedDict):
    """`job` is JSON for `Kernel.perform`. The outcome is to come back with the same `ticket`.

    A job whose `run` is not that of the one before it gets a new sandbox.
    """

    ticket: int
    sandbox: Purpose
    run: int | None
    job: str
    seconds: float


class SandboxOutcome(TypedDict, total=False):
    """It has one of these. `crashed` and `unstarted` say why."""

    result: str
    late: bool
    crashed: str
    unstarted: str


_tickets = itertools.count()
_runs = itertools.count()
_waiting: dict[int, asyncio.Future[SandboxOutcome]] = {}


class Sandbox:
    """An `Interpreter` that hands each job to `send`, and waits for `settle`."""

    def __init__(self, send: Callable[[SandboxJob], None], purpose: Purpose) -> None:
        self._send = send
        self._purpose = purpose
        self._run: int | None = None

    @classmethod
    def for_one_run(cls, send: Callable[[SandboxJob], None], purpose: Purpose) -> Sandbox:
        """One that has no module, variable or file of any other."""
        sandbox = cls(send, purpose)
        sandbox._run = next(_runs)
        return sandbox

    async def perform(self, job: Json, seconds: float) -> Any:
        ticket = next(_tickets)
        _waiting[ticket] = asyncio.get_running_loop().create_future()
        self._send(
            SandboxJob(
                ticket=ticket,
                sandbox=self._purpose,
                run=self._run,
                job=json.dumps(job),
                seconds=seconds,
            )
        )
        try:
            outcome = await _waiting[ticket]
        finally:
            del _waiting[ticket]

        if "result" in outcome:
            return _read_result(outcome["result"])
        if "unstarted" in outcome:
            raise HarmonyError(
                f"The sandbox for Python could not be set up ({outcome['unstarted']:.300}).",
                remedy="Check the connection, and try again.",
            )
        if "late" in outcome:
            raise KernelLost.late(seconds)
        raise KernelLost.died()

    async def close(self) -> None:
        """The page keeps the sandbox, and its variables, for the next step."""


@method
def settle(call: Call, ticket: int, outcome: SandboxOutcome) -> None:
    """Hand over a job's outcome. One that nobody waits for any more is dropped."""
    future = _waiting.get(ticket)
    if future is not None and not future.done():
        future.set_result(outcome)


def _read_result(written: str) -> Json | None:
    """The code could have changed the kernel that it ran in, so its limits are applied again."""
    try:
        result = load_json(written)
        if result is None:
            return None
        images = [image for image in result["images"] if _IMAGE_URL.fullmatch(image)]
        return {
            "text": str(result["text"])[:_LONGEST_TEXT],
            "images": images[:MAX_TOOL_IMAGES],
            "has_failed": bool(result["has_failed"]),
        }
    except (KeyError, TypeError, ValueError):
        raise KernelLost.died() from None
