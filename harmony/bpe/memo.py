"""A bounded memo whose hits cost one dictionary look-up."""

from collections.abc import Callable, Sequence


class TokenMemo(dict[str, Sequence[int]]):
    """Maps text to its tokens, and starts afresh when it holds `budget` characters.

    Threads may share it: entries never change, and a lost update only delays the next emptying.
    """

    # An entry takes about as much memory as this many characters of text with their tokens.
    _ENTRY_COST = 32

    def __init__(self, encode: Callable[[str], Sequence[int]], budget: int) -> None:
        self._encode = encode
        self._budget = budget
        self._spent = 0

    def __missing__(self, text: str) -> Sequence[int]:
        tokens = self._encode(text)
        cost = len(text) + self._ENTRY_COST
        if cost <= self._budget:
            self._spent += cost
            if self._spent > self._budget:
                self.clear()
                self._spent = cost
            self[text] = tokens
        return tokens

    def replace(self, old: str, new: str, tokens: Sequence[int]) -> None:
        """Give one text's room to another, so that a text being typed pushes no others out."""
        if self.pop(old, None) is not None:
            self._spent += len(new) - len(old)
            self[new] = tokens
