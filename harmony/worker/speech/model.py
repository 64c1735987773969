"""A loaded speech model."""

from __future__ import annotations

import hashlib
import logging
import os
import re
import threading
from collections import OrderedDict
from collections.abc import AsyncGenerator, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from typing import Any, TypedDict

import numpy as np
import torch

from harmony.errors import HarmonyError, InputError, LimitError
from harmony.inference.threads import iterate_in_thread
from harmony.worker.speech.audio_files import Samples
from harmony.worker.speech.clips import decode_clip, read_clip_file
from harmony.worker.speech.sentences import split_text
from harmony.worker.speech.settings import SpeechSettings

log = logging.getLogger(__name__)

MAX_TEXT_CHARACTERS = 50_000
MAX_TRANSCRIPT_CHARACTERS = 2000
# About half a minute of speech; the model drifts on much more.
PIECE_TOKENS = 128
CACHED_VOICES = 32
_SMALLEST_ROOM = 24


class PromptCache(TypedDict):
    """A voice, in the makers' own form."""

    prompt_text: str
    audio_feat: torch.Tensor


class SpeechModel:
    """What `load_speech_model` gives. It speaks one text at a time, from any thread."""

    def __init__(self, name: str, network: Any) -> None:
        self.name = name
        self.sample_rate: int = network.sample_rate
        self._network = network
        config = network.config
        self._context: int = min(config.max_length, config.lm_config.max_position_embeddings)
        self._has_warned = False
        self._lock = threading.Lock()
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="speech")
        self._voices: OrderedDict[tuple[str, bytes], PromptCache] = OrderedDict()
        self._voices_lock = threading.Lock()

    def __repr__(self) -> str:
        return f"<{self.name} at {self.sample_rate} Hz>"

    def build_prompt_cache(
        self, prompt_text: str, prompt_wav_path: str | os.PathLike[str] | bytes
    ) -> PromptCache:
        """A voice, from a clip (a path, or a file's bytes) and the words that are said in it."""
        if not isinstance(prompt_text, str) or not prompt_text.strip():
            raise InputError("The clip needs its transcript, as prompt_text.", field="prompt_text")
        if len(prompt_text) > MAX_TRANSCRIPT_CHARACTERS:
            raise LimitError(f"prompt_text is over {MAX_TRANSCRIPT_CHARACTERS:,} characters.")
        if isinstance(prompt_wav_path, bytes):
            data = prompt_wav_path
            name = "The clip"
        else:
            data = read_clip_file(prompt_wav_path)
            name = f"The clip {prompt_wav_path}"
        key = (prompt_text, hashlib.sha256(data).digest())
        with self._voices_lock:  # One at a time: encoding a long clip takes much memory.
            voice = self._voices.pop(key, None) or self._encode_voice(prompt_text, data, name)
            self._voices[key] = voice
            if len(self._voices) > CACHED_VOICES:
                self._voices.popitem(last=False)
        return voice.copy()

    def generate(
        self, text: str, prompt_cache: PromptCache | None = None, **settings: Any
    ) -> Samples:
        """Mono float32 samples at `sample_rate`. `settings` are the fields of `SpeechSettings`."""
        chosen = SpeechSettings.from_dict(settings)
        return np.concatenate(list(self._speak(text, prompt_cache, chosen, False, None)))

    def stream(
        self, text: str, prompt_cache: PromptCache | None = None, **settings: Any
    ) -> AsyncGenerator[Samples, None]:
        """The samples as they are made. With `retry_badcase`, a piece of text at a time."""
        chosen = SpeechSettings.from_dict(settings)
        return self._in_thread(text, prompt_cache, chosen, by_patch=not chosen.retry_badcase)

    async def generate_async(
        self, text: str, prompt_cache: PromptCache | None = None, **settings: Any
    ) -> Samples:
        """`generate`, off the event loop. Cancelling it stops the model."""
        pieces = self._in_thread(text, prompt_cache, SpeechSettings.from_dict(settings), False)
        return np.concatenate([piece async for piece in pieces])

    def _in_thread(
        self, text: str, voice: PromptCache | None, settings: SpeechSettings, by_patch: bool
    ) -> AsyncGenerator[Samples, None]:
        _check_text(text)
        return iterate_in_thread(
            partial(self._speak, text, voice, settings, by_patch), self._thread
        )

    def _speak(
        self,
        text: str,
        voice: PromptCache | None,
        settings: SpeechSettings,
        by_patch: bool,
        cancelled: threading.Event | None,
    ) -> Generator[Samples, None, None]:
        _check_text(text)
        options = {name: value for name, value in vars(settings).items() if name != "seed"}
        manner = self._manner(options.pop("instructions"))
        with self._turn(settings.seed, cancelled):
            # A third of the room is for the text, and the rest for its audio.
            limit = min(PIECE_TOKENS, self._room(voice) // 3)
            if self._count(manner) > limit:
                raise LimitError(f"instructions is over {limit} tokens.", field="instructions")
            for piece in split_text(text, self._count, limit):
                cache: Any = voice
                room = self._room(voice, manner + piece)
                if manner and voice:
                    # To continue a clip would keep its manner, so it gives only the timbre.
                    cache = {"mode": "reference", "ref_audio_feat": voice["audio_feat"]}
                    room = room - 2
                options["max_len"] = min(settings.max_len, room)
                for audio, features in self._run(manner + piece, cache, options, by_patch):  # noqa: B007
                    yield audio[0].float().numpy()
                if voice is None:
                    # Left alone, the model would pick a new speaker for every piece.
                    first = PromptCache(prompt_text=piece + " ", audio_feat=_patches(features))
                    if len(first["audio_feat"]) >= 2 and self._room(first) >= 3 * limit:
                        voice = first

    def _manner(self, instructions: str) -> str:
        """VoxCPM2 takes instructions in brackets before the text. Others would read them out."""
        words = " ".join(re.sub(r"[()（）]", " ", instructions).split())
        if words and not hasattr(self._network, "ref_audio_start_token"):
            if not self._has_warned:
                log.warning("%s cannot follow instructions, so they are left out.", self.name)
            self._has_warned = True
            words = ""
        return words and f"({words})"

    def _run(
        self, text: str, voice: PromptCache | None, options: dict[str, Any], by_patch: bool
    ) -> Iterator[tuple[torch.Tensor, Any]]:
        if not by_patch:
            audio, _, features = self._network.generate_with_prompt_cache(text, voice, **options)
            yield audio, features
            return
        patches = self._network.generate_with_prompt_cache_streaming(text, voice, **options)
        with closing(patches):
            for audio, _, features in patches:
                yield audio, features

    @contextmanager
    def _turn(self, seed: int | None, cancelled: threading.Event | None) -> Iterator[None]:
        """The network to ourselves, left with an empty KV cache however the turn ends."""

        def check_cancelled(*_: object) -> None:
            if cancelled and cancelled.is_set():
                raise HarmonyError("The speech was cancelled.")

        network = self._network
        with self._lock, torch.random.fork_rng(devices=[], enabled=seed is not None):
            if seed is not None:
                torch.manual_seed(seed)
            try:
                with network.feat_decoder.register_forward_pre_hook(check_cancelled):
                    yield
            finally:
                for cache in (network.base_lm.kv_cache, network.residual_lm.kv_cache):
                    cache.kv_cache[..., : cache.current_length, :].zero_()
                    cache.current_length = 0

    @torch.inference_mode()
    def _encode_voice(self, transcript: str, data: bytes, name: str) -> PromptCache:
        """As the makers' `build_prompt_cache`, which needs FFmpeg and a file."""
        network = self._network
        rate = network.audio_vae.sample_rate  # VoxCPM2 listens at a lower rate than it speaks.
        samples = decode_clip(data, rate, name)
        patch = network.patch_size * network.chunk_size
        if len(samples) <= patch:
            raise InputError(f"{name} is too short. Use a few seconds of speech.")
        # The silence goes in front: the new speech follows straight on from the clip's end.
        samples = torch.nn.functional.pad(samples, (-len(samples) % patch, 0))
        latents = network.audio_vae.encode(samples[None].to(network.device), rate)
        features = latents[0].cpu().unflatten(1, (-1, network.patch_size)).permute(1, 2, 0)
        voice = PromptCache(prompt_text=transcript, audio_feat=features)
        if self._room(voice) < _SMALLEST_ROOM:
            raise LimitError(f"{name} and its transcript are too long for {self.name}.")
        return voice

    def _room(self, voice: PromptCache | None, text: str = "") -> int:
        """The positions that are left for new audio."""
        if voice is None:
            return self._context - self._count(text) - 1
        return self._room(None, voice["prompt_text"] + text) - len(voice["audio_feat"])

    def _count(self, text: str) -> int:
        return len(self._network.text_tokenizer(text))


def _patches(features: Any) -> torch.Tensor:
    """The makers give a tensor when they generate, and a list of patches when they stream."""
    joined = features if isinstance(features, torch.Tensor) else torch.cat(features, dim=1)[0]
    return joined.float().cpu()


def _check_text(text: str) -> None:
    if not isinstance(text, str) or not text.strip():
        raise InputError("There is no text to speak.")
    if len(text) > MAX_TEXT_CHARACTERS:
        raise LimitError(f"The text is over {MAX_TEXT_CHARACTERS:,} characters. Send it in parts.")
