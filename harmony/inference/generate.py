"""The one loop that runs a turn: sample, read, and sample again until the client can use it."""

from __future__ import annotations

import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing

from harmony.events import Event, Finish, Notice, Start
from harmony.inference.backend import Backend
from harmony.inference.errors import EngineError
from harmony.inference.formats import format_for
from harmony.inference.formats.base import Format
from harmony.inference.request import Request
from harmony.inference.turn import Turn

log = logging.getLogger("harmony.inference")

MAX_RETRIES = 4


async def generate(request: Request, backend: Backend) -> AsyncGenerator[Event, None]:
    """The events of the assistant's next turn. Closing the generator stops the model."""
    form = format_for(request, backend)
    await form.prepare()
    async with aclosing(backend.schedule(_run(form))) as events:
        async for event in events:
            if isinstance(event, Notice):
                log.info("%s: %s", event.code, event.message)
            yield event


async def _run(form: Format) -> AsyncGenerator[Event, None]:
    turn = Turn(form.request, form.reply, form.backend)
    # These wait for the model's first token, so that an early failure is the first thing heard.
    turn.events[:0] = [Start(form.backend.model_name, form.prompt), *form.request.warnings]
    retries = 0
    while not turn.is_over:
        if turn.retry is None:
            async with aclosing(form.sample(turn.constraint, turn.pauses)) as batches:
                async for batch in batches:
                    turn.read(batch)
                    for event in turn.take_events():
                        yield event
                    if turn.is_over or turn.retry:
                        break
                else:
                    turn.end_run(form.was_cut)
        elif form.is_spent:
            turn.give_up()
        elif (retries := retries + 1) > MAX_RETRIES:
            raise EngineError(
                f"The model wrote nothing usable in {retries} tries. {turn.retry.cause}",
                "unusable_reply",
            )
        else:
            turn.rewind()
            tools = turn.retry.tools
            turn.resume(await form.choose(tools) if len(tools) > 1 else None)
    for event in (*turn.take_events(), *form.notices):
        yield event
    yield Finish(turn.finish_reason, form.usage(turn.reasoning_tokens), turn.stop_string)
