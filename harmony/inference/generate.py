"""The one loop that runs a turn: sample, read, and sample again until the client can use it."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from contextlib import aclosing

from harmony.events import Admitted, Event, Finish, Progress, Start
from harmony.inference.backend import Backend
from harmony.inference.errors import ContentFilterError, ContextError
from harmony.inference.formats import format_for
from harmony.inference.formats.base import Format
from harmony.inference.request import Request
from harmony.inference.turn import State, Turn


async def generate(request: Request, backend: Backend) -> AsyncGenerator[Event, None]:
    """The events of the assistant's next turn. Closing the generator stops the model."""
    prompt_format = format_for(request, backend)
    await prompt_format.prepare()
    yield Start(
        backend.model_name,
        prompt_format.prompt,
        prompt_format.prompt_tokens,
        prompt_format.prompt_text,
    )
    async with aclosing(backend.schedule(_run_turn(prompt_format))) as events:
        async for event in events:
            yield event


async def _run_turn(prompt_format: Format) -> AsyncGenerator[Event, None]:
    yield Admitted()
    turn = Turn(prompt_format.request, prompt_format.backend, prompt_format.opening)
    for warning in prompt_format.request.warnings:
        yield warning

    while turn.state is not State.FINISHED:
        if turn.state is State.READING:
            async with aclosing(_sample(prompt_format, turn)) as events:
                async for event in events:
                    yield event
        elif prompt_format.is_out_of_tokens:
            turn.stop_at_limit()
        else:
            await _start_retry(prompt_format, turn)
        for event in turn.take_events():
            yield event

    for warning in prompt_format.warnings():
        yield warning
    is_context_full = turn.finish_reason == "length" and prompt_format.is_context_full
    usage = prompt_format.usage(turn.reasoning_tokens)
    yield Finish(turn.finish_reason, usage, turn.stop_string, is_context_full)


async def _sample(prompt_format: Format, turn: Turn) -> AsyncGenerator[Event, None]:
    """One run of the model. It is stopped as soon as the turn has ended or must be retried."""
    context_length = prompt_format.backend.capabilities.context_length
    try:
        async with aclosing(prompt_format.sample(turn.continuation())) as batches:
            async for batch in batches:
                if isinstance(batch, Progress):
                    yield batch
                    continue
                turn.read(batch)
                for event in turn.take_events():
                    yield event
                if turn.state is not State.READING:
                    return
    except ContentFilterError:
        turn.end_run("content_filter")
    except ContextError:
        # Some servers refuse a prompt whose token limit would overrun the context. If that has
        # taught us their context, and the prompt fits, the next run asks for fewer tokens.
        learnt_length = prompt_format.backend.capabilities.context_length
        if learnt_length in (None, context_length):
            raise
        prompt_format.backend.check_room(prompt_format.prompt_tokens)
    else:
        turn.end_run("length" if prompt_format.was_cut else None)


async def _start_retry(prompt_format: Format, turn: Turn) -> None:
    turn.rewind()
    tools = turn.retry.tools
    if len(tools) > 1:
        turn.resume(await prompt_format.choose(turn.continuation(), tools))
    else:
        turn.resume()
