"""The page's requests to a native worker, other than a run."""

from __future__ import annotations

import base64

from harmony.browser.page.cards import from_card
from harmony.browser.page.session import Call, Json
from harmony.chat import Role
from harmony.chat.message import is_call
from harmony.encoding import HarmonyEncoding
from harmony.errors import InputError
from harmony.inference import WorkerModel, connect


def connect_to(worker: Json, encoding: HarmonyEncoding | None = None) -> WorkerModel:
    name = worker.get("model") or None
    return connect(worker["url"], model=name, api_key=worker["key"], encoding=encoding)


async def models(call: Call, worker: Json) -> list[Json]:
    return await connect_to(worker).models()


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
    return base64.b64encode(await connect_to(worker).speak(answer.text, **fields)).decode()
