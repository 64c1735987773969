"""Finds out what kind of server is at an address, and the best way to talk to it."""

from __future__ import annotations

import asyncio
import re
import time
from contextlib import aclosing, suppress

from harmony.chat import Conversation, Message, Role, SystemContent
from harmony.defaults import NO_DATE
from harmony.encoding import HarmonyEncoding
from harmony.inference.backend import HARMONY_STOP_TOKENS
from harmony.inference.errors import EngineError
from harmony.inference.request import Defaults
from harmony.inference.sampling import Sampling
from harmony.inference.servers.chat import ChatBackend
from harmony.inference.servers.completions import (
    TextCompletions,
    TokenCompletions,
    WorkerCompletions,
)
from harmony.inference.servers.llama import LlamaBackend
from harmony.inference.servers.ollama import OllamaBackend
from harmony.inference.servers.server import RemoteBackend, Server
from harmony.inference.servers.sglang import SglangBackend
from harmony.nesting import Json
from harmony.tokens import CHANNEL, SPELLINGS

LOADING_SECONDS = 600
NAMES_SHOWN = 12

_GPT_OSS = re.compile(r"gpt[-_ ]?oss", re.IGNORECASE)
_LIKE_HARMONY = re.compile(r"<\|channel\|>|analysis|commentary|final| to=")
# These say nothing about a route: only that we may not use the server, or not now.
_FINAL_STATUSES = (401, 402, 403, 429)


async def list_models(server: Server, wait_seconds: float = 0) -> list[Json]:
    """The entries of `/v1/models`. It can wait for a llama-server that is loading."""
    deadline = time.monotonic() + wait_seconds
    while True:
        try:
            listing = await server.call("/v1/models", is_quick=True)
            break
        except EngineError as error:
            if error.status == 404 and (tags := await _ollama_models(server)) is not None:
                return [{"id": name} for name in tags]
            if "Loading model" not in str(error) or time.monotonic() > deadline:
                raise
            await asyncio.sleep(0.2)
    with server.reading():
        return [{**entry, "id": str(entry["id"])} for entry in listing["data"] or ()]


async def find_backend(
    server: Server, name: str | None, encoding: HarmonyEncoding
) -> RemoteBackend:
    """Token ids where the server takes them, else raw text, else messages."""
    try:
        model = _pick(server, await list_models(server, LOADING_SECONDS), name)
    except EngineError as error:
        if not name or error.status not in (404, 405):
            raise
        model = {"id": name}  # Some providers list nothing.
    with server.reading():
        owner = model.get("owned_by")
        if owner == "llamacpp":
            llama = LlamaBackend(server, model["id"], encoding)
            await llama.inspect()
            return llama
        if owner == "harmony":
            backend = _worker(server, model, encoding)
        elif owner in ("vllm", "sglang"):
            backend = await _token_server(server, model["id"], owner, encoding)
        elif await _ollama_models(server) is not None:
            backend = await _ollama(server, model["id"], encoding)
        else:
            backend = await _by_trying(server, model["id"], encoding)
        stated = (model.get(key) for key in ("max_model_len", "context_length", "context_window"))
        backend.context_length = int(next(filter(None, stated), backend.context_length))
        return backend


def same_model(one: str, other: str) -> bool:
    """A model may be named by its path, its hub id, the last part of either, or as Ollama does."""

    def plain(name: str) -> str:
        part = name.lower().replace("\\", "/").rstrip("/").rpartition("/")[2]
        part = part.removesuffix(":latest").replace(":", "-")
        return part.removesuffix(".gguf").removesuffix("-gguf")

    return plain(one) == plain(other)


def language_models(models: list[Json]) -> list[Json]:
    return [m for m in models if m.get("kind") != "speech" and "embed" not in m["id"].lower()]


def _pick(server: Server, models: list[Json], name: str | None) -> Json:
    if name:
        found = [model for model in models if model["id"] == name]
        found = found or [model for model in models if same_model(model["id"], name)]
        if not found and same_model(name, "gpt-oss"):
            found = [m for m in models if m.get("harmony") or _GPT_OSS.search(m["id"])]
    else:  # vLLM lists each adapter beside its parent.
        found = [model for model in language_models(models) if not model.get("parent")]
    if len(found) == 1:
        return found[0]
    names = sorted((m["id"] for m in language_models(models)), key=lambda n: not _GPT_OSS.search(n))
    if not names:
        raise EngineError(f"The server at {server.url} has no language model.", "model_not_found")
    problem = f'has no model "{name}"' if name and not found else "has several models"
    more = f", and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    raise EngineError(
        f"The server at {server.url} {problem}. It has {', '.join(names[:NAMES_SHOWN])}{more}.",
        "model_not_found",
        remedy="Name one, with --remote-model or model=.",
    )


def _worker(server: Server, model: Json, encoding: HarmonyEncoding) -> RemoteBackend:
    backend: RemoteBackend
    if model.get("harmony") and model.get("takes") != "messages":
        backend = WorkerCompletions(server, model["id"], encoding)
        backend.is_exact = bool(model.get("enforces_schemas"))
        backend.stop_tokens = HARMONY_STOP_TOKENS.union(model.get("stop_tokens", ()))
        backend.defaults = Defaults(model.get("default_prompt"), model.get("date") or NO_DATE)
        backend.encoding_options = model.get("encoding", {})
    else:
        backend = ChatBackend(server, model["id"], encoding)
        backend.speaks_harmony = bool(model.get("harmony"))
        backend.can_prefill = model.get("takes") != "messages"
    backend.gives_logprobs = bool(model.get("logprobs"))
    backend.server_name = WorkerCompletions.server_name
    return backend


async def _token_server(
    server: Server, name: str, owner: str, encoding: HarmonyEncoding
) -> RemoteBackend:
    backend: RemoteBackend = (SglangBackend if owner == "sglang" else TokenCompletions)(
        server, name, encoding
    )
    # A proxy may pass on only /v1; then we have to trust.
    tokenized = await _optional(server, "/tokenize", {"model": name, "prompt": SPELLINGS[CHANNEL]})
    if tokenized and CHANNEL not in tokenized["tokens"]:
        backend = ChatBackend(server, name, encoding)
    backend.server_name = "SGLang" if owner == "sglang" else "vLLM"
    return backend


async def _ollama_models(server: Server) -> list[str] | None:
    """None if the server is not Ollama."""
    with suppress(EngineError, LookupError, TypeError):
        return [m["name"] for m in (await server.call("/api/tags", is_quick=True))["models"]]
    return None


async def _ollama(server: Server, name: str, encoding: HarmonyEncoding) -> RemoteBackend:
    shown = await _optional(server, "/api/show", {"model": name}) or {}
    is_gpt_oss = bool(_GPT_OSS.search((shown.get("details") or {}).get("family") or name))
    backend: RemoteBackend = OllamaBackend(server, name, encoding)
    if not is_gpt_oss or shown.get("remote_host"):  # Its cloud has no raw mode.
        backend = ChatBackend(server, name, encoding)
        backend.speaks_harmony, backend.server_name = is_gpt_oss, OllamaBackend.server_name
    for key, value in (shown.get("model_info") or {}).items():
        if key.endswith(".context_length"):
            backend.context_length = value
    return backend


async def _by_trying(server: Server, name: str, encoding: HarmonyEncoding) -> RemoteBackend:
    """Some servers wrap a raw prompt in a chat template, so a reply must also look like Harmony."""
    plain = TextCompletions(server, name, encoding)
    plain.extra_fields = {}
    question = [
        Message.from_role_and_content(Role.SYSTEM, SystemContent()),
        Message.from_role_and_content(Role.USER, "Hello!"),
    ]
    prompt = encoding.render_conversation_for_completion(
        Conversation.from_messages(question), Role.ASSISTANT
    )
    doubtful: RemoteBackend | None = None
    for backend in (
        TokenCompletions(server, name, encoding),
        TextCompletions(server, name, encoding),
        plain,
    ):
        try:
            job = backend.job(prompt, Sampling(max_tokens=4, temperature=0))
            async with aclosing(backend.generate(job)) as steps:
                tokens = [token async for step in steps for token in step.tokens]
        except EngineError as error:
            if error.code in ("stalled", "unreachable") or error.status in _FINAL_STATUSES:
                raise
            continue
        if _LIKE_HARMONY.match(encoding.decode(tokens)):
            return backend
        doubtful = doubtful or (backend if tokens else None)
    chat = ChatBackend(server, name, encoding)
    chat.speaks_harmony = bool(_GPT_OSS.search(name))
    try:
        await chat.check_health()
    except EngineError:
        if doubtful is None:
            raise
        return doubtful
    return chat


async def _optional(server: Server, route: str, body: Json) -> Json | None:
    try:
        return await server.call(route, body)
    except EngineError as error:
        if error.status is None or error.status in _FINAL_STATUSES:
            raise
        return None
