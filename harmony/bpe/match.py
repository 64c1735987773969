"""Finds the tokens of a word by longest match, in a third of the steps that merging it takes.

A row of tokens is what merging gives exactly when each two neighbours, merged on their own, stay
as they are. So take the longest token that ends the word, find the tokens of what is left, and
try a shorter one if the two that then meet would not stay apart:

    " программами"  ->  " программ" "ами"

GitHub's `bpe` crate showed the method. It needs a vocabulary in which every token is what its own
bytes merge to, and has a higher rank than its two halves. Ours is one.
"""

from typing import Any

from harmony.bpe.merge import NO_TOKEN, merge
from harmony.bpe.vocabulary import Vocabulary

LONGEST_WORD = 96  # Bytes. Matching takes quadratic time at worst.
_STEMS_KEPT = 50_000

# A token's rank and spelling, and the trees of the two that it is merged from, or None for a byte.
_Tree = tuple[int, str, Any, Any]


class Matcher:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._ranks = vocabulary.ranks
        self._trees = _Trees(vocabulary)
        self._stems: dict[str, tuple[int, ...]] = {}

    def match(self, word: str, step: int) -> tuple[int, ...]:
        """The tokens of a word that is not one itself. Only endings of whole `step`s are tried."""
        ranks, trees, stems = self._ranks, self._trees, self._stems
        for at in range(len(word) % step + step, len(word), step):
            if word[at:] not in ranks:
                continue
            stem, last = word[:at], ranks[word[at:]]
            tokens = stems.get(stem)
            if tokens is None:
                if len(stems) >= _STEMS_KEPT:
                    stems.clear()
                tokens = stems[stem] = (ranks[stem],) if stem in ranks else self.match(stem, step)
            if _stay_apart(trees[tokens[-1]], trees[last], NO_TOKEN, ranks):
                return (*tokens, last)
        return tuple(merge(word, ranks))


class _Trees(dict[int, _Tree]):
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._ranks = vocabulary.ranks
        self._spellings = vocabulary.spellings

    def __missing__(self, token: int) -> _Tree:
        ranks, spelling = self._ranks, self._spellings[token]
        tree: _Tree = (token, spelling, None, None)
        for at in range(len(spelling) - 1, 0, -1):
            if (
                (tail := ranks.get(spelling[at:], NO_TOKEN)) < token
                and (head := ranks.get(spelling[:at], NO_TOKEN)) < token
                and _stay_apart(self[head], self[tail], token, ranks)
            ):
                tree = (token, spelling, self[head], self[tail])
                break
        self[token] = tree
        return tree


def _stay_apart(left: _Tree, right: _Tree, limit: int, ranks: dict[str, int]) -> bool:
    """Whether merging leaves two neighbours apart, until it reaches the rank `limit`.

    Undoes their merges, the latest first. At each stage, the two parts that touch must have no
    union that ranks before the merge that was just undone.
    """
    left_rank, left_text, _, tail = left
    right_rank, right_text, head, _ = right
    while ranks.get(left_text + right_text, NO_TOKEN) >= limit:
        if left_rank > right_rank:
            if tail is None:
                return True
            limit = left_rank
            left_rank, left_text, _, tail = tail
        else:
            if head is None:
                return True
            limit = right_rank + 1  # Of two equal ranks, the left one merges first.
            right_rank, right_text, head, _ = head
    return False
