"""Finds the tokens of an edited text from those that it had, by encoding only around the edit."""

from collections.abc import Callable, Sequence

from harmony.bpe.split import boundary
from harmony.bpe.vocabulary import Vocabulary

_REACH = 256
_STRIDE = 1024


def retokenise(
    old: str,
    tokens: list[int],
    new: str,
    kept: tuple[int, int],
    encode: Callable[[str], Sequence[int]],
    vocabulary: Vocabulary,
) -> list[int]:
    """The texts share `kept` characters at their start and end. `old` holds no surrogate."""
    head, tail = kept
    find = boundary().search
    before = find(old, max(0, head - _REACH), head)
    after = find(old, len(old) - tail)
    start = before.end() if before else 0
    rest = len(old) - after.end() if after else 0
    first = _count_tokens(tokens, len(old[:start].encode()), vocabulary)
    replaced = len(encode(old[start : len(old) - rest]))
    revised = tokens.copy()
    revised[first : first + replaced] = encode(new[start : len(new) - rest])
    return revised


def _count_tokens(tokens: list[int], size: int, vocabulary: Vocabulary) -> int:
    """How many of the first tokens spell `size` bytes."""
    count = 0
    for stride in (_STRIDE, 32, 1):
        while count < len(tokens):
            end = min(count + stride, len(tokens))
            spelt = len(vocabulary.spell(tokens, count, end))
            if spelt > size:
                break
            count, size = end, size - spelt
    return count
