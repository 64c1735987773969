"""Continues a prompt in Harmony tokens, with no loop around it: nothing is checked or repaired."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace

from harmony.chat import Conversation, Role
from harmony.encoding import HarmonyEncoding
from harmony.errors import InputError
from harmony.events import Finish, Usage
from harmony.inference.backend import Backend
from harmony.inference.formats import format_for
from harmony.inference.request import Request
from harmony.inference.sampling import Sampling
from harmony.inference.threads import in_thread
from harmony.inference.turn import Turn
from harmony.tokens import CALL, RETURN, VOCABULARY_SIZE


def check_prompt(prompt: Sequence[int], vocabulary_size: int) -> None:
    if not prompt:
        raise InputError("The prompt is empty.", field="prompt")
    for at, token in enumerate(prompt):
        if not hasattr(token, "__index__") or token is True or not 0 <= token < vocabulary_size:
            problem = f"prompt[{at}] is not a token id from 0 to {vocabulary_size - 1}."
            raise InputError(problem, field="prompt")


async def continue_prompt(
    prompt: Sequence[int], sampling: Sampling, backend: Backend, encoding: HarmonyEncoding
) -> AsyncGenerator[Sequence[int] | Finish, None]:
    """Batches of tokens, the closing one included, and then a `Finish`."""
    sampling = replace(sampling, stop=())
    if backend.format == "harmony":
        check_prompt(prompt, backend.vocabulary_size)
        backend.check_room(len(prompt))
        output = _in_harmony(prompt, sampling.over(backend.sampling), backend)
    else:
        check_prompt(prompt, VOCABULARY_SIZE)
        output = _translated(await in_thread(_read_back, prompt, sampling, encoding), backend)
    async with aclosing(backend.schedule(output)) as items:
        async for item in items:
            if item:
                yield item


async def _in_harmony(
    prompt: Sequence[int], sampling: Sampling, backend: Backend
) -> AsyncGenerator[Sequence[int] | Finish, None]:
    reason, count, cached = "length", 0, 0
    async with aclosing(backend.generate(backend.job(prompt, sampling))) as steps:
        async for step in steps:
            count, cached = count + step.generated, max(cached, step.cached)
            if step.stop_token is None:
                yield step.tokens
            else:  # The model's extra stop tokens mean what <|return|> does.
                reason = "stop"
                yield [*step.tokens, CALL if step.stop_token == CALL else RETURN]
    yield Finish(reason, Usage(len(prompt), count, 0, min(cached, len(prompt))))


def _read_back(prompt: Sequence[int], sampling: Sampling, encoding: HarmonyEncoding) -> Request:
    """Another kind of model needs messages, and all that there is here is their rendering."""
    start = encoding.render_conversation_for_completion(Conversation(), Role.ASSISTANT)
    prefill = list(prompt[-len(start) :]) != start
    conversation = encoding.parse(list(prompt if prefill else prompt[: -len(start)])).conversation
    return Request(conversation, encoding, sampling, prefill)


async def _translated(
    request: Request, backend: Backend
) -> AsyncGenerator[Sequence[int] | Finish, None]:
    form = format_for(request, backend)
    await form.prepare()
    turn = Turn(form.request, form.reply, backend)  # It follows the headers for the format.
    async with aclosing(form.sample(None, pauses=False)) as batches:
        async for batch in batches:
            turn.read(batch)
            yield batch.tokens
    yield Finish("length" if form.was_cut else "stop", form.usage(0))
