"""tiktoken as WebAssembly, for Pyodide. Its other half is web/src/runtime/tokenizer.ts."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from pyodide.ffi import JsException, to_js

from harmony.bpe.pure import PureTokenizer
from harmony.bpe.tiktoken_adapter import exact_pattern, may_hold_a_long_piece
from harmony.bpe.vocabulary import Vocabulary
from harmony.tokens import FIRST_SPECIAL

_SEPARATOR = "\u0100"  # No byte is spelt so.
# For less text, the way to JavaScript and back costs more than it saves.
_SHORTEST = 64


class WasmTokenizer:
    """Loads in the background. Until it has, and for good if it fails, it is the pure tokenizer."""

    def __init__(
        self, vocabulary: Vocabulary, pure: PureTokenizer, script: Callable[[], Awaitable[Any]]
    ) -> None:
        self._pure = pure
        self._encode: Callable[[Any], Any] | None = None
        self._loading = asyncio.ensure_future(self._load(vocabulary, script))

    def encode(self, text: str) -> list[int]:
        if self._encode and len(text) >= _SHORTEST and not may_hold_a_long_piece(text):
            try:
                tokens: list[int] = self._encode(to_js(text.encode())).to_py().tolist()
                return tokens
            except JsException:  # After a trap, such as for lack of memory, its state is unknown.
                self._encode = None
        return self._pure.encode(text)

    async def _load(self, vocabulary: Vocabulary, script: Callable[[], Awaitable[Any]]) -> None:
        with suppress(JsException):
            if module := await script():
                spellings = _SEPARATOR.join(vocabulary.spellings[:FIRST_SPECIAL])
                self._encode = await module.load(spellings, _SEPARATOR, exact_pattern())
