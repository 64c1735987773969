"""Chooses between the pure tokenizer and tiktoken. Both give the same tokens."""

from _thread import allocate_lock
from collections.abc import Awaitable, Callable
from typing import Any

from harmony.bpe.pure import PureTokenizer, Tokenizer
from harmony.bpe.tiktoken_adapter import TiktokenTokenizer
from harmony.bpe.vocabulary import Vocabulary
from harmony.errors import HarmonyError

TOKENIZERS = ("auto", "pure", "tiktoken")

# Setting tiktoken up takes about as long as it saves on this many characters of English.
_WORK_THAT_REPAYS = 2_000_000
_COST_BEYOND_ASCII = 2

# In a browser: imports harmony-tokenizer.js, or gives None. Set by whoever knows where that is.
wasm_script: Callable[[], Awaitable[Any]] | None = None


def make_tokenizer(kind: str, vocabulary: Vocabulary) -> Tokenizer:
    pure = PureTokenizer(vocabulary)
    if kind == "pure":
        return pure
    if kind == "auto":
        return _AutoTokenizer(vocabulary, pure)
    try:
        return TiktokenTokenizer(vocabulary, pure)
    except ImportError as error:
        raise HarmonyError(
            'The tokenizer "tiktoken" was asked for, but it is not installed. '
            'Run `pip install tiktoken`, or choose "auto" or "pure".'
        ) from error


class _AutoTokenizer:
    """Starts pure, and moves to tiktoken, installed or as WebAssembly, once the work repays it."""

    def __init__(self, vocabulary: Vocabulary, pure: PureTokenizer) -> None:
        self._vocabulary = vocabulary
        self._pure = pure
        self._current: Tokenizer = pure
        self._work = 0
        self._decision = allocate_lock()

    def encode(self, text: str) -> list[int]:
        self._work += len(text) * (1 if text.isascii() else _COST_BEYOND_ASCII)
        # The lock is never released: one thread decides, once, and no other waits for it.
        if self._work >= _WORK_THAT_REPAYS and self._decision.acquire(blocking=False):
            self._current = self._fastest()
        return self._current.encode(text)

    def _fastest(self) -> Tokenizer:
        try:
            return TiktokenTokenizer(self._vocabulary, self._pure)
        except ImportError:
            if wasm_script is None:
                return self._pure
        from harmony.bpe.wasm import WasmTokenizer

        return WasmTokenizer(self._vocabulary, self._pure, wasm_script)
