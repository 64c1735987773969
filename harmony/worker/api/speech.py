"""The speech routes."""

from __future__ import annotations

import asyncio
import base64
import secrets
import time
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import aclosing
from typing import Any

from starlette.responses import Response

from harmony.errors import InputError
from harmony.nesting import Json
from harmony.protocols.fields import unsupported
from harmony.wire.requests.node import Node
from harmony.worker.api.clip_sources import ClipSources
from harmony.worker.api.errors import json_response
from harmony.worker.api.speech_bodies import (
    AUDIO_TYPES,
    PCM_RATE,
    SPEECH_CHAT_FIELDS,
    SPEECH_FIELDS,
)
from harmony.worker.api.streaming import Stream
from harmony.worker.speech.audio_files import AudioWriter, Samples, audio_file
from harmony.worker.speech.model import PromptCache, SpeechModel
from harmony.worker.speech.settings import NAMES

# OpenAI's client must name a voice. These give the model's own, unless the operator defines them.
_STOCK_VOICES = frozenset(
    "default alloy ash ballad cedar coral echo fable marin nova onyx sage shimmer verse".split()  # noqa: SIM905
)


class SpeechRoutes:
    def __init__(
        self, model: SpeechModel, voices: Mapping[str, PromptCache], clips: ClipSources
    ) -> None:
        self.name = model.name
        self._model = model
        self._voices = voices
        self._clips = clips

    def describe(self) -> Json:
        """The model's entry in `/v1/models`."""
        return {
            "id": self.name,
            "kind": "speech",
            "sample_rate": self._model.sample_rate,
            "voices": list(self._voices),
        }

    async def audio(self, body: Json) -> Response | Stream:
        """OpenAI's `/v1/audio/speech`."""
        SPEECH_FIELDS.check(body)
        options = body.get("metadata", {}) | body
        audio_format = body.get("response_format", "mp3")
        voice = await self._voice(body.get("prompt_audio"), options)
        model_rate = self._model.sample_rate
        wanted_rate = int(body["sample_rate"]) if body.get("sample_rate") else None
        media_type = AUDIO_TYPES[audio_format]
        if audio_format == "pcm":  # It has no header to tell its rate.
            wanted_rate = wanted_rate or PCM_RATE
            media_type += f";rate={wanted_rate}"

        # Many readers refuse FLAC without its length.
        if body.get("stream", True) and audio_format != "flac":
            pieces = self._model.stream(body["input"], voice, **_settings(options))
            writer = AudioWriter(audio_format, model_rate, wanted_rate)
            return Stream(_encoded(pieces, writer), media_type)
        samples = await self._model.generate_async(body["input"], voice, **_settings(options))
        file = await asyncio.to_thread(audio_file, samples, audio_format, model_rate, wanted_rate)
        return Response(file, media_type=media_type)

    async def chat(self, body: Json) -> Response:
        """The chat-shaped request and reply of existing VoxCPM clients."""
        SPEECH_CHAT_FIELDS.check(body)
        options = {"seed": body.get("seed")} | body.get("metadata", {})
        if body.get("stream"):
            raise unsupported("stream", " for speech in a chat. /v1/audio/speech streams audio")
        options.setdefault("instructions", options.get("control_instruction"))
        parts = list(_user_parts(body["messages"]))
        text = "\n".join(value for kind, value in parts if kind == "text")
        clip_urls = [value for kind, value in parts if kind == "clip"]
        voice = await self._voice(clip_urls[0] if clip_urls else None, options)
        samples = await self._model.generate_async(text, voice, **_settings(options))
        wav = await asyncio.to_thread(audio_file, samples, "wav", self._model.sample_rate)
        url = "data:audio/wav;base64," + base64.b64encode(wav).decode()
        message = {"role": "assistant", "content": [{"type": "audio", "audio_url": {"url": url}}]}
        return json_response(
            {
                "id": f"chatcmpl-{secrets.token_hex(12)}",
                "object": "chat.completion",
                "created": int(time.time()),
                "model": self.name,
                "choices": [{"index": 0, "finish_reason": "stop", "message": message}],
            }
        )

    async def _voice(self, clip_url: str | None, options: Json) -> PromptCache | None:
        if clip_url is not None:
            clip = await self._clips.read(clip_url)
            transcript = options.get("prompt_text", "")
            return await asyncio.to_thread(self._model.build_prompt_cache, transcript, clip)
        voice = options.get("voice") or "default"
        name = str(voice.get("id") if isinstance(voice, dict) else voice)
        if name not in self._voices and name not in _STOCK_VOICES:
            known = ", ".join(dict.fromkeys(["default", *self._voices]))
            raise InputError(f'There is no voice "{name:.80}"; there are: {known}.', field="voice")
        return self._voices.get(name)


async def _encoded(
    samples: AsyncGenerator[Samples, None], writer: AudioWriter
) -> AsyncGenerator[bytes, None]:
    try:
        async with aclosing(samples):
            async for piece in samples:
                yield writer.write(piece)
    finally:
        ending = writer.close()
    yield ending


def _settings(options: Json) -> Json:
    return {name: options[name] for name in NAMES if name in options}


def _user_parts(messages: list[Json]) -> Iterator[tuple[str, str]]:
    """("text", the text) or ("clip", its URL), for each part of each user message."""
    for at, message in enumerate(messages):
        if Node(message, f"messages[{at}]").get("role").value == "user":
            content = message.get("content")
            for part in content if isinstance(content, list) else [{"text": content}]:
                yield _read_part(part, f"messages[{at}].content")


def _read_part(part: Any, place: str) -> tuple[str, str]:
    match part:
        case {"text": str(text)}:
            return "text", text
        case {"audio_url": {"url": str(url)} | str(url)}:
            return "clip", url
        case {"input_audio": {"data": str(data)}}:
            return "clip", data if data.startswith("data:") else f"data:;base64,{data}"
    raise InputError(
        f"{place} may hold only text, audio_url and input_audio parts.", field="messages"
    )
