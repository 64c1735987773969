"""Continues a prompt in Harmony tokens, with no loop around it: nothing is checked or repaired."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace

from harmony.encoding import HarmonyEncoding
from harmony.errors import InputError
from harmony.events import Admitted, Finish, Tokens, Usage
from harmony.inference.backend import Backend, CompletionBackend
from harmony.inference.formats import format_for
from harmony.inference.formats.base import Batch, Continuation
from harmony.inference.reply import ReplyEncoder, header_on
from harmony.inference.request import Request
from harmony.inference.sampling import Sampling
from harmony.inference.threads import in_thread
from harmony.tokens import CALL, END_OF_TEXT, RETURN, VOCABULARY_SIZE

RawOutput = AsyncGenerator[Admitted | Tokens | Finish, None]


def check_prompt(prompt: Sequence[object], vocabulary_size: int) -> None:
    """Raise `InputError` unless the prompt is token ids, and at least one."""
    if not prompt:
        raise InputError("The prompt is empty.", field="prompt")
    for index, token in enumerate(prompt):
        if type(token) is not int or not 0 <= token < vocabulary_size:
            problem = f"prompt[{index}] is not a token id from 0 to {vocabulary_size - 1}."
            raise InputError(problem, field="prompt")


async def continue_prompt(
    prompt: Sequence[int], sampling: Sampling, backend: Backend, encoding: HarmonyEncoding
) -> RawOutput:
    """The reply's tokens, the closing one included, and then a `Finish`."""
    sampling = replace(sampling, stop=())
    if isinstance(backend, CompletionBackend) and backend.capabilities.takes_harmony:
        check_prompt(prompt, backend.capabilities.vocabulary_size)
        backend.check_room(len(prompt))
        output = _in_harmony(prompt, sampling.over(backend.defaults.sampling), backend)
    else:
        check_prompt(prompt, VOCABULARY_SIZE)
        request = await in_thread(_read_back, prompt, sampling, encoding)
        output = _translated(request, backend)
    async with aclosing(backend.schedule(output)) as items:
        async for item in items:
            yield item


async def _in_harmony(
    prompt: Sequence[int], sampling: Sampling, backend: CompletionBackend
) -> RawOutput:
    yield Admitted()
    reason = "length"
    written = 0
    generated = 0
    cached = 0
    async with aclosing(backend.generate(backend.job(prompt, sampling))) as steps:
        async for step in steps:
            generated += step.generated
            cached = max(cached, step.cached)
            tokens = list(step.tokens)
            if step.stop_token is not None:
                reason = "stop"
                # The model's extra stop tokens mean what <|return|> does.
                tokens.append(CALL if step.stop_token == CALL else RETURN)
            if tokens:
                yield Tokens(written, tokens, are_sampled=True)
                written += len(tokens)
    yield Finish(reason, Usage(len(prompt), generated, cached_tokens=min(cached, len(prompt))))


def _read_back(prompt: Sequence[int], sampling: Sampling, encoding: HarmonyEncoding) -> Request:
    """Another kind of model needs messages, and all that there is here is their rendering."""
    tokens = list(prompt)
    start = ReplyEncoder(encoding).start
    is_prefilled = tokens[-len(start) :] != start
    if not is_prefilled:
        del tokens[-len(start) :]
    return Request(encoding.parse(tokens).conversation, encoding, sampling, is_prefilled)


async def _translated(request: Request, backend: Backend) -> RawOutput:
    yield Admitted()
    written = 0
    prompt_format = format_for(request, backend)
    await prompt_format.prepare()
    continuation = Continuation(header=header_on("final") if request.prefill else None)
    async with aclosing(prompt_format.sample(continuation)) as batches:
        async for batch in batches:
            if isinstance(batch, Batch) and batch.tokens:
                tokens = [RETURN if token == END_OF_TEXT else token for token in batch.tokens]
                yield Tokens(written, tokens, are_sampled=True)
                written += len(tokens)
    reason = "length" if prompt_format.was_cut else "stop"
    yield Finish(reason, prompt_format.usage(reasoning_tokens=0))
