"""The tokenizer in pure Python."""

from collections.abc import Sequence
from typing import Protocol

from harmony.bpe.match import LONGEST_WORD, Matcher
from harmony.bpe.memo import TokenMemo
from harmony.bpe.merge import merge
from harmony.bpe.seams import FIRST_WIDE, JoinableCharacters
from harmony.bpe.split import split
from harmony.bpe.vocabulary import Vocabulary

_PIECE_BUDGET = 5_000_000


class Tokenizer(Protocol):
    def encode(self, text: str) -> list[int]:
        """The tokens of ordinary text, which holds no surrogate. Nothing becomes special."""


class PureTokenizer:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._ranks = vocabulary.ranks
        self._match = Matcher(vocabulary).match
        self._words = TokenMemo(self._encode_word, _PIECE_BUDGET)
        self._joinable_after = JoinableCharacters()

    def encode(self, text: str) -> list[int]:
        tokens: list[int] = []
        memo, known = self._words, self._words.get  # `get` is quicker than `[]` on a subclass.
        for pieces in split(text):
            for piece in pieces:
                if found := known(piece):
                    tokens += found
                elif piece[len(piece) // 2] < FIRST_WIDE:
                    tokens += memo[piece]
                else:
                    self._cut_at_seams(piece, tokens)
        return tokens

    def _cut_at_seams(self, piece: str, tokens: list[int]) -> None:
        memo, known = self._words, self._words.get
        joinable_after, known_joinable = self._joinable_after, self._joinable_after.get
        word, joinable = "", None
        for character in piece:
            if joinable is None or character in joinable:
                word += character
            else:
                tokens += known(word) or memo[word]
                word = character
            if (joinable := known_joinable(character)) is None:
                joinable = joinable_after[character]
        tokens += known(word) or memo[word]

    def _encode_word(self, word: str) -> Sequence[int]:
        spelling = word if word.isascii() else word.encode().decode("latin-1")
        if (token := self._ranks.get(spelling)) is not None:
            return (token,)
        # Tokens mostly end where characters do, so those of two or three bytes are taken whole.
        if "\x80" <= word[-1] <= "\uffff" and len(spelling) <= LONGEST_WORD:
            return self._match(spelling, 2 if word[-1] < "\u0800" else 3)
        return tuple(merge(spelling, self._ranks))
