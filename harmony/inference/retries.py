"""Waits and tries again when a server is busy, for callers that no client is waiting on."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from harmony.inference.errors import EngineError

T = TypeVar("T")

# The waits between tries, where the server names none.
BACKOFF_SECONDS = (0.5, 1, 2, 4, 8)
# A server that asks for more has a daily limit or the like, which is not worth waiting for.
_LONGEST_WAIT_SECONDS = 120


async def with_retries(
    attempt: Callable[[], Awaitable[T]], is_transient: Callable[[EngineError], bool]
) -> T:
    """What `attempt` gives, tried again after each transient error. The last error is raised."""
    for backoff in BACKOFF_SECONDS:
        try:
            return await attempt()
        except EngineError as error:
            seconds = backoff if error.retry_after is None else error.retry_after
            if not is_transient(error) or seconds > _LONGEST_WAIT_SECONDS:
                raise
        # Requests that were refused together must not all come back together.
        await asyncio.sleep(seconds * random.uniform(1, 1.25))
    return await attempt()
