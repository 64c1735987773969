"""`load_harmony_encoding`, in its blocking and its awaited form."""

import os
from functools import cache
from typing import TYPE_CHECKING, Any

from harmony.bpe import TOKENIZERS, Vocabulary, choice
from harmony.encoding import HarmonyEncoding, HarmonyEncodingName
from harmony.errors import InputError, check_choice
from harmony.host import IN_BROWSER
from harmony.render.options import DIALECTS, SCHEMA_OPTIONS
from harmony.render.tools import Style
from harmony.vocab import store
from harmony.vocab.sources import Progress, Source


def load_harmony_encoding_sync(
    name: str | HarmonyEncodingName = HarmonyEncodingName.HARMONY_GPT_OSS,
    *,
    source: Source | None = None,
    tokenizer: str | None = None,
    dialect: str = "reference",
    schemas: str = "auto",
    on_progress: Progress | None = None,
) -> HarmonyEncoding:
    """Load the encoding. A native install holds the vocabulary, so this needs no network.

    Args:
        source: a URL, folder, file or bytes with the vocabulary, official or packed.
        tokenizer: "auto", "pure" or "tiktoken". None reads HARMONY_TOKENIZER, else "auto".
        dialect: "reference" for the tokens of openai-harmony, "oss" for those of oss-harmony,
            "template" for those of gpt-oss's Hugging Face chat template.
        schemas: "full" keeps what the reference drops from tool schemas, and "reference" drops
            it. "auto" keeps it for tools that were read from a request or a file, and drops it
            for those built with the reference's API, whose tokens must be the reference's.
        on_progress: called with the bytes done, and the bytes in all or None.
    """
    tokenizer = _check(name, tokenizer, dialect, schemas)
    return _encoding(store.load(source, on_progress), tokenizer, dialect, schemas)


async def load_harmony_encoding_async(
    name: str | HarmonyEncodingName = HarmonyEncodingName.HARMONY_GPT_OSS,
    *,
    source: Source | None = None,
    tokenizer: str | None = None,
    dialect: str = "reference",
    schemas: str = "auto",
    on_progress: Progress | None = None,
) -> HarmonyEncoding:
    """As `load_harmony_encoding_sync`, without blocking the event loop on a download."""
    tokenizer = _check(name, tokenizer, dialect, schemas)
    return _encoding(await store.load_async(source, on_progress), tokenizer, dialect, schemas)


async def _tokenizer_beside_the_wheel() -> Any:
    from harmony.vocab.browser import import_beside_the_wheel

    return await import_beside_the_wheel("harmony-tokenizer.js")


if TYPE_CHECKING or not IN_BROWSER:
    load_harmony_encoding = load_harmony_encoding_sync
else:
    load_harmony_encoding = load_harmony_encoding_async
    choice.wasm_script = _tokenizer_beside_the_wheel


def restore_encoding(tokenizer: str, dialect: str, schemas: str, *rest: bool) -> HarmonyEncoding:
    """What a pickled encoding calls. Pickles name this function, so it keeps its place.

    `rest` holds the other fields of a `Style`, which version 1 of the pickle lacks.
    """
    vocabulary = store.loaded() or store.load(None, None)
    encoding = _encoding(vocabulary, tokenizer, dialect, schemas)
    return encoding._with_style(Style(dialect, schemas, *rest))


def _check(name: object, tokenizer: str | None, dialect: str, schemas: str) -> str:
    """Refuse bad options before any download. Returns the tokenizer to use."""
    if str(name) != HarmonyEncodingName.HARMONY_GPT_OSS:
        raise InputError(f"Invalid HarmonyEncodingName: {name}")
    check_choice("dialect", dialect, DIALECTS)
    check_choice("schemas", schemas, SCHEMA_OPTIONS)
    if tokenizer is not None:
        return check_choice("tokenizer", tokenizer, TOKENIZERS)
    chosen = os.environ.get("HARMONY_TOKENIZER", "").strip().lower() or "auto"
    return check_choice("HARMONY_TOKENIZER", chosen, TOKENIZERS)


def _encoding(
    vocabulary: Vocabulary, tokenizer: str, dialect: str, schemas: str
) -> HarmonyEncoding:
    return _shared(vocabulary, tokenizer).with_options(dialect=dialect, schemas=schemas)


@cache
def _shared(vocabulary: Vocabulary, tokenizer: str) -> HarmonyEncoding:
    return HarmonyEncoding(vocabulary, tokenizer, restore_encoding)
