"""Native inference and speech. Each function names the extra that it lacks."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from harmony.inference.errors import ContextError, EngineError
from harmony.worker import extras
from harmony.worker.errors import ModelError

if TYPE_CHECKING:
    from harmony.encoding import HarmonyEncoding
    from harmony.worker.model import NativeModel
    from harmony.worker.speech.model import SpeechModel

__all__ = ["ContextError", "EngineError", "ModelError", "load_model", "load_speech_model"]


def load_model(
    folder_or_hub_id: str | os.PathLike[str] | None = None,
    *,
    engine: str = "auto",
    on_progress: Callable[[int, int | None], object] | None = None,
    encoding: HarmonyEncoding | None = None,
    stop_tokens: Iterable[int | str] = (),
    default_prompt: str | None = None,
    date: str | None = None,
    remote_model: str | None = None,
    adapter: str | os.PathLike[str] | None = None,
    parallel: int | None = None,
) -> NativeModel:
    """Load a language model: a folder, a GGUF file, a hub id, or a server's address.

    The default is gpt-oss-20b. `on_progress` gets the bytes downloaded and the bytes in all.
    `stop_tokens` end a turn, beside the model's own. `default_prompt` gives the instructions
    of a conversation that has none, and `date` ("today", or a date) its date. `remote_model`
    names one of a server's models. `adapter` is a LoRA adapter's folder, and `parallel` the
    number of turns that run at a time.
    """
    extras.require_engine(engine)
    from harmony.inference.request import Defaults
    from harmony.loading import load_harmony_encoding_sync
    from harmony.worker.loading import LoadOptions, load_backend
    from harmony.worker.model import NativeModel

    encoding = encoding or load_harmony_encoding_sync()
    load_options = LoadOptions(
        engine, list(stop_tokens), Defaults(default_prompt, date), remote_model, adapter, parallel
    )
    return NativeModel(
        load_backend(folder_or_hub_id, load_options, encoding, on_progress), encoding
    )


def load_speech_model(
    folder_or_hub_id: str | os.PathLike[str],
    *,
    device: str | None = None,
    dtype: object = None,
    on_progress: Callable[[int, int | None], object] | None = None,
) -> SpeechModel:
    """Load VoxCPM. `dtype` is a torch type or its name; both settings default to the config's."""
    extras.require("Speech", "speech")
    from harmony.worker.speech.loading import load_voxcpm

    return load_voxcpm(folder_or_hub_id, device, dtype, on_progress)
