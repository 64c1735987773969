"""Writes samples as an audio file, whole or piece by piece."""

from __future__ import annotations

import io
import struct

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

Samples = NDArray[np.float32]

# The rates that a codec has; it is given the nearest one above the model's.
_RATES = {
    "mp3": (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000),
    "opus": (8000, 12000, 16000, 24000, 48000),
}
_CODECS: dict[str, dict[str, object]] = {
    # A stream cannot go back to write its length; at a constant rate, a player works it out.
    "mp3": {"format": "MP3", "bitrate_mode": "CONSTANT", "compression_level": 0.5},
    "opus": {"format": "OGG", "subtype": "OPUS"},
    "flac": {"format": "FLAC", "subtype": "PCM_16"},
}
_UNKNOWN_SIZE = 0xFFFFFFFF


class AudioWriter:
    """`write` and `close` give the next bytes of a stream; after them, `whole` gives a file.

    They differ in the header, where the file has its length.
    """

    def __init__(self, kind: str, model_rate: int, rate: int | None = None) -> None:
        rate = rate or model_rate
        rates = _RATES.get(kind, (rate,))
        self.rate = next((known for known in rates if known >= rate), rates[-1])
        self._kind = kind
        self._resampler = None
        if self.rate != model_rate:
            self._resampler = soxr.ResampleStream(model_rate, self.rate, 1)
        self._buffer = io.BytesIO()
        self._sent = 0
        self._codec = None
        if kind in _CODECS:
            self._codec = soundfile.SoundFile(self._buffer, "w", self.rate, 1, **_CODECS[kind])
        elif kind == "wav":
            self._buffer.write(_wav_header(self.rate, _UNKNOWN_SIZE))

    def write(self, samples: Samples, *, last: bool = False) -> bytes:
        if self._resampler:
            samples = self._resampler.resample_chunk(samples, last)
        pcm = np.round(np.clip(np.nan_to_num(samples), -1, 1) * 32767).astype("<i2")
        if self._codec is None:
            self._buffer.write(pcm.tobytes())
        else:
            self._codec.write(pcm)
            if last:
                self._codec.close()
        with self._buffer.getbuffer() as written:
            new = bytes(written[self._sent :])
            self._sent = len(written)
        return new

    def close(self) -> bytes:
        return self.write(np.zeros(0, np.float32), last=True)

    def whole(self) -> bytes:
        data = self._buffer.getvalue()
        if self._kind != "wav":
            return data
        start = len(_wav_header(self.rate, 0))
        return _wav_header(self.rate, len(data) - start) + data[start:]


def audio_file(samples: Samples, kind: str, model_rate: int, rate: int | None = None) -> bytes:
    writer = AudioWriter(kind, model_rate, rate)
    writer.write(samples, last=True)
    return writer.whole()


def _wav_header(rate: int, size: int) -> bytes:
    mono_16_bits = struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, 1, rate, rate * 2, 2, 16)
    riff = struct.pack("<4sI4s", b"RIFF", min(size + 36, _UNKNOWN_SIZE), b"WAVE")
    return riff + mono_16_bits + struct.pack("<4sI", b"data", size)
