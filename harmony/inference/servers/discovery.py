"""Finds out what kind of server is at an address, and the best way to talk to it."""

from __future__ import annotations

import re
from contextlib import aclosing

from harmony.chat import Conversation, Message, Role, SystemContent
from harmony.defaults import NO_DATE
from harmony.encoding import HarmonyEncoding
from harmony.inference.backend import HARMONY_STOP_TOKENS
from harmony.inference.errors import EngineError
from harmony.inference.request import Defaults
from harmony.inference.sampling import Sampling
from harmony.inference.servers import listing
from harmony.inference.servers.chat import ChatCompletions
from harmony.inference.servers.completions import (
    WORKER_NAME,
    TextCompletions,
    TokenCompletions,
    WorkerCompletions,
)
from harmony.inference.servers.llama import LlamaBackend
from harmony.inference.servers.ollama import OllamaBackend
from harmony.inference.servers.remote import RemoteBackend, RemoteCompletions
from harmony.inference.servers.server import ModelServer
from harmony.inference.servers.sglang import SglangBackend
from harmony.nesting import Json
from harmony.tokens import CHANNEL, SPELLINGS

LOADING_SECONDS = 600

_LIKE_HARMONY = re.compile(r"<\|channel\|>|analysis|commentary|final| to=")
# These say nothing about a route: only that we may not use the server, or not now.
_STATUSES_OF_THE_SERVER = (401, 402, 403, 429)
_LM_STUDIO = "organization_owner"
# By `owned_by`: the servers that list every name they take. Some answer to any other name too,
# with whichever model is loaded, so trying one would prove nothing.
_LIST_EVERY_MODEL = ("harmony", "llamacpp", "vllm", "sglang", "library", _LM_STUDIO)


async def find_backend(
    server: ModelServer, name: str | None, encoding: HarmonyEncoding
) -> RemoteBackend:
    """Token ids where the server takes them, else raw text, else messages."""
    name = name or server.named_model
    try:
        models = await listing.list_models(server, LOADING_SECONDS)
    except EngineError as error:
        if not name or error.status not in (404, 405):
            raise
        return await _backend_for(server, {"id": name}, encoding)  # Some providers list nothing.

    matches = listing.matching_models(models, name)
    if len(matches) == 1:
        return await _backend_for(server, matches[0], encoding)
    if name and not matches and not await _lists_every_model(server, models):
        # Azure lists its catalogue, and takes only the name of a deployment.
        try:
            return await _backend_for(server, listing.unlisted_entry(models, name), encoding)
        except EngineError as error:
            if error.status not in (400, 404, 422):
                raise
    raise listing.no_such_model(server, models, name)


async def _lists_every_model(server: ModelServer, models: list[Json]) -> bool:
    if any(model.get("owned_by") in _LIST_EVERY_MODEL for model in models):
        return True
    return await listing.ollama_models(server) is not None


async def _backend_for(
    server: ModelServer, entry: Json, encoding: HarmonyEncoding
) -> RemoteBackend:
    name = entry["id"]
    owner = entry.get("owned_by")
    with server.reading():
        if owner == "llamacpp":
            llama = LlamaBackend(server, name, encoding)
            await llama.inspect()
            return llama

        if owner == "harmony":
            backend = _worker(server, entry, encoding)
        elif owner in ("vllm", "sglang"):
            backend = await _token_server(server, name, owner, encoding)
        elif await listing.ollama_models(server) is not None:
            return await _ollama(server, name, encoding)
        else:
            backend = await _by_trying(server, name, encoding)

        # LM Studio is asked only now, since it may have loaded the model for our trial.
        context_length = listing.listed_context(entry)
        if context_length is None and owner != "harmony" and backend.server_name is None:
            context_length = await listing.lm_studio_context(server, name)
        if context_length:
            backend.declare(context_length=context_length)
        return backend


def _worker(server: ModelServer, entry: Json, encoding: HarmonyEncoding) -> RemoteBackend:
    server.trusts_keep_alives = True
    speaks_harmony = bool(entry.get("harmony"))
    takes_messages = entry.get("takes") == "messages"
    backend: RemoteBackend
    if speaks_harmony and not takes_messages:
        backend = WorkerCompletions(server, entry["id"], encoding)
        backend.enforces_every_schema = bool(entry.get("enforces_schemas"))
        backend.declare(stop_tokens=HARMONY_STOP_TOKENS.union(entry.get("stop_tokens", ())))
        backend.defaults = Defaults(entry.get("default_prompt"), entry.get("date") or NO_DATE)
        backend.encoding_options = entry.get("encoding", {})
    else:
        backend = ChatCompletions(server, entry["id"], encoding)
        backend.declare(speaks_harmony=speaks_harmony, can_prefill=not takes_messages)
    backend.declare(gives_logprobs=bool(entry.get("logprobs")))
    backend.server_name = WORKER_NAME
    return backend


async def _token_server(
    server: ModelServer, name: str, owner: str, encoding: HarmonyEncoding
) -> RemoteBackend:
    # A proxy may pass on only /v1. Then we have to trust that the model speaks Harmony.
    tokenized = await _optional(server, "/tokenize", {"model": name, "prompt": SPELLINGS[CHANNEL]})
    backend: RemoteBackend
    if tokenized and CHANNEL not in tokenized["tokens"]:
        backend = ChatCompletions(server, name, encoding)
    elif owner == "sglang":
        backend = SglangBackend(server, name, encoding)
    else:
        backend = TokenCompletions(server, name, encoding)
    backend.server_name = "SGLang" if owner == "sglang" else "vLLM"
    return backend


async def _ollama(server: ModelServer, name: str, encoding: HarmonyEncoding) -> RemoteBackend:
    shown = await _optional(server, "/api/show", {"model": name}) or {}
    is_gpt_oss = listing.is_gpt_oss((shown.get("details") or {}).get("family") or name)
    if not is_gpt_oss or shown.get("remote_host"):  # A cloud model has no raw mode here.
        # On this route the context is Ollama's own setting, which it does not tell.
        chat = ChatCompletions(server, name, encoding)
        chat.declare(speaks_harmony=is_gpt_oss)
        chat.server_name = OllamaBackend.server_name
        return chat
    backend = OllamaBackend(server, name, encoding)
    for key, value in (shown.get("model_info") or {}).items():
        if key.endswith(".context_length"):
            backend.declare(context_length=value)
    return backend


async def _by_trying(server: ModelServer, name: str, encoding: HarmonyEncoding) -> RemoteBackend:
    """Some servers wrap a raw prompt in a chat template, so a reply must also look like Harmony."""
    plain_text = TextCompletions(server, name, encoding)
    plain_text.asks_for_control_tokens = False
    candidates = (
        TokenCompletions(server, name, encoding),
        TextCompletions(server, name, encoding),
        plain_text,
    )
    # One that continued the prompt, though not in Harmony.
    last_resort: RemoteBackend | None = None
    for candidate in candidates:
        reply = await _trial_reply(candidate, encoding)
        if _LIKE_HARMONY.match(reply):
            return candidate
        if reply and last_resort is None:
            last_resort = candidate

    chat = ChatCompletions(server, name, encoding)
    try:
        await chat.check_health()
    except EngineError as error:
        # A server that is only busy has a chat route, and must not be taken for one without.
        if last_resort is None or error.status in (*_STATUSES_OF_THE_SERVER, 503):
            raise
        return last_resort
    # A deployment may have any name, but its replies tell which model it runs.
    speaks_harmony = listing.is_gpt_oss(name) or listing.is_gpt_oss(chat.answering_model)
    chat.declare(speaks_harmony=speaks_harmony)
    return chat


async def _trial_reply(backend: RemoteCompletions, encoding: HarmonyEncoding) -> str:
    """The first few tokens of its reply to a greeting. Empty if it refuses the request."""
    greeting = Conversation.from_messages(
        [
            Message.from_role_and_content(Role.SYSTEM, SystemContent()),
            Message.from_role_and_content(Role.USER, "Hello!"),
        ]
    )
    prompt = encoding.render_conversation_for_completion(greeting, Role.ASSISTANT)
    job = backend.job(prompt, Sampling(max_tokens=4, temperature=0))
    try:
        async with aclosing(backend.generate(job)) as steps:
            return encoding.decode([token async for step in steps for token in step.tokens])
    except EngineError as error:
        if error.code in ("stalled", "unreachable") or error.status in _STATUSES_OF_THE_SERVER:
            raise
        return ""


async def _optional(server: ModelServer, route: str, body: Json) -> Json | None:
    """The reply of a route that the server may not have."""
    try:
        return await server.call(route, body)
    except EngineError as error:
        if error.status is None or error.status in _STATUSES_OF_THE_SERVER:
            raise
        return None
