"""The fields of the speech requests."""

from __future__ import annotations

from harmony.protocols import fields as f
from harmony.worker.speech.settings import RANGES

AUDIO_TYPES = {
    "mp3": "audio/mpeg",
    "opus": "audio/ogg",
    "flac": "audio/flac",
    "wav": "audio/wav",
    "pcm": "audio/pcm",
}
# OpenAI's clients play raw samples at this rate, since the samples cannot tell them their own.
PCM_RATE = 24_000

SPEECH_FIELDS = f.Fields(
    {
        "model": f.MODEL,
        "input": f.TEXT | {"minLength": 1},
        "voice": {"type": ["string", "object"]},
        "instructions": f.TEXT | {"description": "How to speak. Only VoxCPM2 can follow it."},
        "response_format": {"enum": list(AUDIO_TYPES), "default": "mp3"},
        "sample_rate": {
            "type": "integer",
            "minimum": 8000,
            "maximum": 48000,
            "description": "Else 24,000 for pcm, and the model's for the others.",
        },
        "stream": f.FLAG | {"description": "False gives a whole file, with its length."},
        "prompt_audio": f.TEXT | {"description": "A voice to clone, as a data: URL."},
        "prompt_text": f.TEXT | {"description": "What is said in prompt_audio."},
        "metadata": f.OBJECT | {"description": "May hold the settings too, as strings."},
        "retry_badcase": f.FLAG,
        **{name: allowed.to_schema() for name, allowed in RANGES.items()},
    },
    required=["input"],
    neutral={"speed": 1, "stream_format": "audio"},
)

SPEECH_CHAT_FIELDS = f.Fields(
    {
        "model": f.MODEL,
        "messages": f.MESSAGES,
        "metadata": f.OBJECT | {"description": "prompt_text, voice and the settings."},
        "stream": f.FLAG,
        "seed": RANGES["seed"].to_schema(),
    },
    required=["messages"],
    # Chat clients send these whatever the model; speech is not sampled in tokens.
    harmless=f.HARMLESS | {*f.SAMPLING, "max_completion_tokens", "modalities"},
    neutral={"n": 1, "tools": []},
)
