"""The page's requests to a model's server, other than a run."""

from __future__ import annotations

import base64
import re
from contextlib import aclosing

from harmony.browser.page.cards import from_card
from harmony.browser.page.session import Call, Json
from harmony.browser.page.wording import in_page_words
from harmony.chat import Role
from harmony.chat.message import is_call
from harmony.errors import InputError
from harmony.inference import WorkerModel, connect
from harmony.inference.errors import EngineError
from harmony.inference.servers.discovery import language_models
from harmony.inference.servers.server import RemoteBackend

_GPT_OSS = re.compile(r"gpt[-_ ]?oss(?!-safeguard)", re.IGNORECASE)
_SHOWN_FIELDS = ("id", "engine", "voices", "command")


class _Held:
    """The last model that was used. Finding out how to talk to its server can cost a few tokens."""

    address: Json | None = None
    model: WorkerModel | None = None
    listing: object = None


def connect_to(call: Call, worker: Json) -> WorkerModel:
    held = call.session.state(_Held)
    if held.model is None or held.address != worker:
        held.model = _connect(call, worker)
        held.address = worker
    return held.model


def _connect(call: Call, worker: Json) -> WorkerModel:
    name, key = worker.get("model") or None, worker.get("key")
    return connect(worker["url"], model=name, api_key=key, encoding=call.session.encoding)


async def models(call: Call, worker: Json) -> Json:
    """See `Listing` in web/src/page/run/worker.ts."""
    held, server = call.session.state(_Held), _connect(call, worker)
    try:
        entries = await server.models()
    except EngineError as error:
        if error.status not in (404, 405) or not worker.get("model"):
            held.model = None
            raise
        # Some providers list nothing. That one has the model shows only in its answer.
        await connect_to(call, worker)._open()
        return _listing(server.url, [{"id": worker["model"]}]) | {"is_unlisted": True}
    listing = [(entry["id"], entry.get("owned_by")) for entry in entries]
    if listing != held.listing:
        held.model, held.listing = None, listing
    return _listing(server.url, entries)


def _listing(url: str, entries: list[Json]) -> Json:
    def shown(entry: Json) -> Json:
        return {name: entry[name] for name in _SHOWN_FIELDS if name in entry}

    language = language_models(entries)
    likely = [entry for entry in language if len(language) == 1 or _GPT_OSS.search(entry["id"])]
    return {
        "url": url,
        "language": list(map(shown, language)),
        "suggested": likely[0]["id"] if likely else None,
        "speech": next((shown(entry) for entry in entries if entry.get("kind") == "speech"), None),
        "is_ours": any(entry.get("owned_by") == "harmony" for entry in entries),
    }


async def describe(call: Call, worker: Json) -> Json:
    """What kind of server it is, and what it is sent."""
    backend, _ = await connect_to(call, worker)._open()
    name = None if backend.server_name == RemoteBackend.server_name else backend.server_name
    return {"name": name, "takes": backend.takes, "harmony": backend.speaks_harmony}


async def look(call: Call, url: str) -> Json | None:
    """What answers at an address that is only a guess. It is sent no key."""
    try:
        return _listing(url, await _connect(call, {"url": url}).models())
    except EngineError as error:
        is_blocked = error.code == "unreachable" and await _is_running(url)
        return (
            {"url": url, "obstacle": in_page_words(error)}
            if is_blocked or error.status == 401
            else None
        )


async def _is_running(url: str) -> bool:
    """A request that reads no reply goes through even where the server does not allow this page."""
    from pyodide.http import pyfetch

    try:
        await pyfetch(f"{url}/v1/models", mode="no-cors")
    except OSError:
        return False
    return True


async def examine(call: Call, worker: Json) -> None:
    """Emits a finding for each of the doctor's probes."""
    from harmony import doctor

    probes = doctor.examine(worker["url"], worker["model"], worker["key"], call.session.encoding)
    async with aclosing(probes) as findings:
        async for finding in findings:
            call.emit(finding.to_dict())


async def speak(call: Call, worker: Json, message: Json, voice: str, transcript: str) -> str:
    """A final answer as a WAV file in base64, in a named voice or that of the request's clip."""
    answer = from_card(message, 0)
    role = answer.author.role
    if role != Role.ASSISTANT or answer.channel != "final" or is_call(role, answer.recipient):
        raise InputError("Only a final answer is spoken, never reasoning or a tool call.")
    fields = {"voice": voice}
    if call.files:
        _, clip = await call.read_file()
        audio = f"data:audio/*;base64,{base64.b64encode(clip).decode()}"
        fields = {"prompt_audio": audio, "prompt_text": transcript}
    return base64.b64encode(await _connect(call, worker).speak(answer.text, **fields)).decode()
