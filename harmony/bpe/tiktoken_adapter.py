"""tiktoken behind our tokenizer interface."""

from harmony.bpe.pure import PureTokenizer
from harmony.bpe.split import boundary, class_runs, general_pattern, split
from harmony.bpe.vocabulary import Vocabulary
from harmony.tokens import TOKENIZER_NAME

_PROBE_EVERY = 2048
_PROBE_LENGTH = 256


class TiktokenTokenizer:
    def __init__(self, vocabulary: Vocabulary, pure: PureTokenizer) -> None:
        import tiktoken

        self._pure = pure
        self._encoding = tiktoken.Encoding(
            TOKENIZER_NAME,
            pat_str=exact_pattern(),
            mergeable_ranks={
                spelling.encode("latin-1"): rank for spelling, rank in vocabulary.ranks.items()
            },
            special_tokens={},
        )

    def encode(self, text: str) -> list[int]:
        if may_hold_a_long_piece(text):
            return self._pure.encode(text)
        return self._encoding.encode_ordinary(text)


def exact_pattern() -> str:
    """With our own classes, since those of tiktoken's regex engine follow its Unicode version."""
    ranges = dict.fromkeys("ULOMNSP", "")
    start = 0
    for name, length in class_runs():
        ranges[name] += rf"\x{{{start:x}}}-\x{{{start + length - 1:x}}}"
        start += length
    return general_pattern(ranges)


def may_hold_a_long_piece(text: str) -> bool:
    """tiktoken can take quadratic time on a very long piece, or overflow its regex stack."""
    for start in range(_PROBE_EVERY, len(text) - _PROBE_LENGTH, _PROBE_EVERY):
        probe = text[start : start + _PROBE_LENGTH]
        if not boundary().search(probe) and sum(map(len, split(probe))) <= 2:
            return True
    return False
