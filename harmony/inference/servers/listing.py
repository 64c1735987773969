"""A server's list of models: which one is meant, and what the list says of it."""

from __future__ import annotations

import asyncio
import re
import time
from contextlib import suppress

from harmony.inference.errors import EngineError
from harmony.inference.servers.server import ModelServer
from harmony.nesting import Json

NAMES_SHOWN = 12

_GPT_OSS = re.compile(r"gpt[-_ ]?oss", re.IGNORECASE)
_CONTEXT_FIELDS = ("max_model_len", "context_length", "context_window")


async def list_models(server: ModelServer, wait_seconds: float = 0) -> list[Json]:
    """The entries of `/v1/models`. It can wait for a llama-server that is loading."""
    deadline = time.monotonic() + wait_seconds
    while True:
        try:
            listing = await server.call("/v1/models", is_quick=True)
            break
        except EngineError as error:
            names = await ollama_models(server) if error.status == 404 else None
            if names is not None:
                return [{"id": name} for name in names]
            if "Loading model" not in str(error) or time.monotonic() > deadline:
                raise
            await asyncio.sleep(0.2)
    with server.reading():
        return [{**entry, "id": str(entry["id"])} for entry in listing["data"] or ()]


async def ollama_models(server: ModelServer) -> list[str] | None:
    """The names of Ollama's models, or None if the server is not Ollama."""
    with suppress(EngineError, LookupError, TypeError):
        tags = await server.call("/api/tags", is_quick=True)
        return [model["name"] for model in tags["models"]]
    return None


async def lm_studio_context(server: ModelServer, name: str) -> int | None:
    """The context with which LM Studio has loaded a model, which is often far below its maximum."""
    with suppress(EngineError, LookupError, TypeError):
        for model in (await server.call("/api/v1/models", is_quick=True))["models"]:
            for instance in model["loaded_instances"]:
                if name in (instance.get("id"), model.get("key")):
                    return _size(instance["config"]["context_length"])
    return None


def is_gpt_oss(name: str | None) -> bool:
    return bool(name and _GPT_OSS.search(name))


def same_model(one: str, other: str) -> bool:
    """A model may be named by its path, its hub id, the last part of either, or as Ollama does."""
    return _plain_name(one) == _plain_name(other)


def language_models(models: list[Json]) -> list[Json]:
    return [
        model
        for model in models
        if model.get("kind") != "speech" and "embed" not in model["id"].lower()
    ]


def matching_models(models: list[Json], name: str | None) -> list[Json]:
    """The entries that a name may mean; without a name, all that could be meant."""
    if not name:
        # vLLM lists each adapter beside its parent.
        return [model for model in language_models(models) if not model.get("parent")]
    found = [model for model in models if model["id"] == name]
    if not found:
        found = [model for model in models if same_model(model["id"], name)]
    if not found and same_model(name, "gpt-oss"):
        found = [model for model in models if model.get("harmony") or is_gpt_oss(model["id"])]
    return found


def unlisted_entry(models: list[Json], name: str) -> Json:
    """An entry for a name that a provider takes, though it does not list it.

    OpenRouter and Hugging Face take a listed name with a suffix, as in `:nitro` and `:groq`.
    """
    base, _, suffix = name.rpartition(":")
    entry: Json = next((model for model in models if model["id"] == base), {})
    chosen = [route for route in _providers(entry) if route.get("provider") == suffix]
    return {**entry, "id": name, "providers": chosen or _providers(entry)}


def listed_context(entry: Json) -> int | None:
    """The context that an entry states. If any of several providers may answer, the smallest."""
    holders = [entry, entry.get("top_provider") or {}, *_providers(entry)]
    sizes = [_size(holder.get(field)) for holder in holders for field in _CONTEXT_FIELDS]
    return min(filter(None, sizes), default=None)


def no_such_model(server: ModelServer, models: list[Json], name: str | None) -> EngineError:
    """The error for a name that means no model of the server's, or several."""
    names = [model["id"] for model in language_models(models)]
    if not names:
        return EngineError(f"The server at {server.url} has no language model.", "model_not_found")
    names.sort(key=lambda listed: not is_gpt_oss(listed))
    problem = "has several models"
    if name and not matching_models(models, name):
        problem = f'has no model "{name}"'
    shown = ", ".join(names[:NAMES_SHOWN])
    if len(names) > NAMES_SHOWN:
        shown += f", and {len(names) - NAMES_SHOWN} more"
    return EngineError(
        f"The server at {server.url} {problem}. It has {shown}.",
        "model_not_found",
        remedy="Name one, with --remote-model or model=.",
    )


def _plain_name(name: str) -> str:
    last_part = name.lower().replace("\\", "/").rstrip("/").rpartition("/")[2]
    untagged = last_part.removesuffix(":latest").replace(":", "-")
    return untagged.removesuffix(".gguf").removesuffix("-gguf")


def _providers(entry: Json) -> list[Json]:
    return [route for route in entry.get("providers") or () if isinstance(route, dict)]


def _size(value: object) -> int | None:
    if isinstance(value, str) and value.isascii() and value.isdecimal():
        value = int(value[:12])
    return int(value) if isinstance(value, int | float) and 1 < value < 2**40 else None
