"""The page's requests to a model's server, other than a run."""

from __future__ import annotations

import base64
import re
from contextlib import aclosing
from typing import Literal, TypedDict, cast

from harmony.browser.page.cards import Card, from_card
from harmony.browser.page.failures import describe_error
from harmony.browser.page.session import Call, StreamingCall, method
from harmony.errors import InputError
from harmony.events import ends_turn
from harmony.inference import WorkerModel, connect
from harmony.inference.errors import EngineError
from harmony.inference.servers.listing import language_models
from harmony.inference.servers.remote import RemoteBackend
from harmony.nesting import Json

_GPT_OSS = re.compile(r"gpt[-_ ]?oss(?!-safeguard)", re.IGNORECASE)

PromptForm = Literal["tokens", "text", "messages"]


class ServerAddress(TypedDict):
    """`key` is empty if there is none. With no `model`, the server's likeliest is used."""

    url: str
    key: str
    model: str | None


class _ModelId(TypedDict):
    id: str


class ListedModel(_ModelId, total=False):
    """Only our worker tells more than the id. `command` is what started it."""

    engine: str
    voices: list[str]
    command: str


class ModelListing(TypedDict):
    """`url` is the address in its plain form, which holds no key.

    If `is_unlisted`, the server lists no models, and the one here is as the user named it.
    """

    url: str
    language: list[ListedModel]
    suggested: str | None
    speech: ListedModel | None
    is_unlisted: bool


class BlockedServer(TypedDict):
    """A server that is running, but wants a key or does not allow this page."""

    url: str
    obstacle: str


class ServerKind(TypedDict):
    """The server's name if it is a known one, what it is sent, and if its model speaks Harmony."""

    name: str | None
    takes: PromptForm
    harmony: bool


class ProbeOutcome(TypedDict):
    """A finding of the doctor. `ok` is None where the probe could not tell."""

    name: str
    ok: bool | None
    did: str
    right: str
    fix: str


class _LastConnection:
    """Finding out how to talk to a server can cost a few tokens, so the last model is kept."""

    address: ServerAddress | None = None
    model: WorkerModel | None = None
    # The id and owner of each model that the server listed. If they change, it is another server.
    listed: list[tuple[str, object]] | None = None


def model_at(call: Call, address: ServerAddress) -> WorkerModel:
    last = call.session.state(_LastConnection)
    if last.model is None or last.address != address:
        last.model = _connect(call, address)
        last.address = address
    return last.model


def _connect(call: Call, address: ServerAddress) -> WorkerModel:
    return connect(
        address["url"],
        model=address["model"] or None,
        api_key=address["key"] or None,
        encoding=call.session.encoding,
    )


@method
async def models(call: Call, worker: ServerAddress) -> ModelListing:
    """What the server has. The page asks this again and again, to see that it is still there."""
    last = call.session.state(_LastConnection)
    server = _connect(call, worker)
    try:
        entries = await server.models()
    except EngineError as error:
        has_no_list = error.status in (404, 405)
        if not has_no_list or not worker["model"]:
            last.model = None
            raise
        # Some providers list nothing. That one has the model shows only in its answer.
        await model_at(call, worker).open()
        return _to_listing(server.url, [{"id": worker["model"]}], is_unlisted=True)

    listed = [(entry["id"], entry.get("owned_by")) for entry in entries]
    if listed != last.listed:
        last.model = None
        last.listed = listed
    # Our worker goes on listing its model when the server behind it has died.
    if any("engine" in entry for entry in language_models(entries)):
        await server.check_worker()
    return _to_listing(server.url, entries)


def _to_listing(url: str, entries: list[Json], *, is_unlisted: bool = False) -> ModelListing:
    language = [_to_listed_model(entry) for entry in language_models(entries)]
    speech = [_to_listed_model(entry) for entry in entries if entry.get("kind") == "speech"]
    if len(language) == 1:
        likely = language
    else:
        likely = [model for model in language if _GPT_OSS.search(model["id"])]
    return {
        "url": url,
        "language": language,
        "suggested": likely[0]["id"] if likely else None,
        "speech": speech[0] if speech else None,
        "is_unlisted": is_unlisted,
    }


def _to_listed_model(entry: Json) -> ListedModel:
    fields = {name: entry[name] for name in ListedModel.__annotations__ if name in entry}
    return cast(ListedModel, fields)


@method
async def describe(call: Call, worker: ServerAddress) -> ServerKind:
    backend, _ = await model_at(call, worker).open()
    return {
        "name": backend.server_name if isinstance(backend, RemoteBackend) else None,
        "takes": backend.capabilities.takes,
        "harmony": backend.capabilities.speaks_harmony,
    }


@method
async def look(call: Call, url: str) -> ModelListing | BlockedServer | None:
    """What answers at an address that is only a guess. It is sent no key."""
    server = _connect(call, {"url": url, "key": "", "model": None})
    try:
        return _to_listing(url, await server.models())
    except EngineError as error:
        refuses_this_page = error.code == "unreachable" and await _is_running(url)
        if refuses_this_page or error.status == 401:
            return BlockedServer(url=url, obstacle=describe_error(error))
        return None


async def _is_running(url: str) -> bool:
    """A request that reads no reply goes through even where the server does not allow this page."""
    from pyodide.http import pyfetch

    try:
        await pyfetch(f"{url}/v1/models", mode="no-cors")
    except OSError:
        return False
    return True


@method
async def examine(call: StreamingCall[ProbeOutcome], worker: ServerAddress) -> None:
    """Send the server the doctor's probes, with an event for each."""
    from harmony import doctor  # Few visits need it.

    probes = doctor.examine(worker["url"], worker["model"], worker["key"], call.session.encoding)
    async with aclosing(probes) as findings:
        async for finding in findings:
            call.emit(cast(ProbeOutcome, finding.to_dict()))


@method
async def speak(
    call: Call, worker: ServerAddress, message: Card, voice: str, transcript: str
) -> str:
    """A final answer as a WAV file in base64, in a named voice or that of the request's clip."""
    answer = from_card(message, 0)
    if not ends_turn(answer):
        raise InputError("Only a final answer is spoken, never reasoning or a tool call.")
    if call.files:
        _, clip = await call.read_file()
        audio = f"data:audio/*;base64,{base64.b64encode(clip).decode()}"
        fields = {"prompt_audio": audio, "prompt_text": transcript}
    else:
        fields = {"voice": voice}
    wav = await _connect(call, worker).speak(answer.text, **fields)
    return base64.b64encode(wav).decode()
