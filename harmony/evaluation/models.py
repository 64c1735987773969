"""The model behind each variant: its server, its key, and whether our loop stands between."""

import os
from collections.abc import Collection
from functools import partial
from typing import NamedTuple

from harmony.chat import Conversation
from harmony.encoding import HarmonyEncoding
from harmony.errors import InputError
from harmony.evaluation.agent import UNUSABLE, Episode, Loop, TurnTaker, is_transient
from harmony.evaluation.direct import DirectChat
from harmony.evaluation.suite import Suite, Variant
from harmony.inference import Sampling, StreamingModel, WorkerModel, connect
from harmony.inference.errors import EngineError
from harmony.inference.request import Request
from harmony.inference.retries import with_retries
from harmony.inference.servers.server import server_root
from harmony.loading import load_harmony_encoding_async
from harmony.openai import from_openai

_PROBE_TOKENS = 16


class OpenVariant(NamedTuple):
    model: TurnTaker
    encoding: HarmonyEncoding
    server: str | None

    def request(self, conversation: Conversation, sampling: Sampling, add_date: bool) -> Request:
        return Request(conversation, self.encoding, sampling, add_date=add_date)

    async def works(self) -> bool:
        """Whether the model answers a greeting. That tells an outage from some bad rows."""
        greeting = from_openai([{"role": "user", "content": "Hello!"}])
        request = self.request(greeting, Sampling(max_tokens=_PROBE_TOKENS), add_date=False)
        try:
            await with_retries(partial(self.model.take_turn, request, Episode()), _is_busy)
        except EngineError as error:
            return error.code == UNUSABLE or isinstance(error, InputError)
        return True


async def open_variants(
    model: StreamingModel, suite: Suite, allowed_keys: Collection[tuple[str, str]]
) -> dict[str, OpenVariant]:
    """By the variants' names. No server is reached before every variant has been found in order."""
    allowed = {(variable, server_root(url)) for variable, url in allowed_keys}
    models = [_model_for(variant, model, allowed) for variant in suite.variants]
    opened = {}
    for variant, own_model in zip(suite.variants, models, strict=True):
        opened[variant.name] = await with_retries(
            partial(_open, own_model, variant, suite), _has_failed_for_now
        )
    return opened


async def _open(model: StreamingModel, variant: Variant, suite: Suite) -> OpenVariant:
    if not isinstance(model, WorkerModel):
        server = None
    elif variant.direct:
        chat = await DirectChat.open(model, always_sends_effort=bool(variant.reasoning_effort))
        encoding = model._encoding or await load_harmony_encoding_async()
        return OpenVariant(chat, encoding, model.url)
    else:
        server = model.url
    backend, encoding = await model.open()
    return OpenVariant(Loop(backend), encoding.with_options(**suite.options), server)


def _model_for(
    variant: Variant, model: StreamingModel, allowed: Collection[tuple[str, str]]
) -> StreamingModel:
    if not (variant.server or variant.model or variant.direct or variant.api_key_env):
        return model
    if isinstance(model, WorkerModel):
        key = _key_for(variant, variant.server or model.url, allowed)
        return model.beside(variant.server, variant.model, api_key=key)
    if variant.server is None:
        raise InputError(f'The variant "{variant.name}" needs a server, for its model or its API.')
    key = _key_for(variant, variant.server, allowed)
    return connect(variant.server, model=variant.model, api_key=key, encoding=model._encoding)


def _key_for(variant: Variant, url: str, allowed: Collection[tuple[str, str]]) -> str | None:
    """A file may come from anyone, and could otherwise send any secret to any address."""
    variable = variant.api_key_env
    if variable is None:
        return None
    address = server_root(url)
    if (variable, address) not in allowed:
        raise InputError(
            f'The variant "{variant.name}" would send the variable {variable} to {address}.',
            remedy=f"If you mean it to, run harmony eval with --allow-key {variable}={address}",
        )
    if not os.environ.get(variable):
        raise InputError(f'The variant "{variant.name}" needs {variable}, which is not set.')
    return os.environ[variable]


def _has_failed_for_now(error: EngineError) -> bool:
    """At the start, an address that nobody answers at is more likely a slip than an outage."""
    return error.status is not None and is_transient(error)


def _is_busy(error: EngineError) -> bool:
    return error.status == 429
