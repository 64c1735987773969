"""Tells control tokens that a text quotes from those that frame it. Token ids have no such doubt.

    End a call with `<|call|>`.<|return|>     the first is text; the second ends the message

Backticks or a code fence may also be left open, so a token inside them is held back until they
close, which makes it text, or prove never to, which makes it a token.
"""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from harmony.limits import MAX_QUOTED_CHARACTERS
from harmony.tokens import MESSAGE, RETURN, SPELLINGS, START, STOP_TOKENS

_MARK = re.compile(r"`+|~{3,}|\n")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_PADDING = re.compile(r"[ \t]*")


class Quoted(NamedTuple):
    token: int


Item = str | int | Quoted


class QuoteFilter:
    """`in_answer` says whether the open message is the model's answer, which nothing follows."""

    def __init__(self, in_answer: Callable[[], bool]) -> None:
        self._in_answer = in_answer
        self._reset()

    def _reset(self) -> None:
        self._unscanned: list[str] = []
        self._after_token = False  # Whether the unscanned text follows a token in doubt.
        self._open = ""  # The mark that opened the quote that the scanned text ends in.
        self._stop_holding()

    def _stop_holding(self) -> None:
        self._held: list[str | int] = []
        self._held_length = 0
        self._quote_at_hold = ""  # The mark that was open at the first held token.
        self._has_closed = False
        self._holds_token_in_open_quote = False

    def read(self, items: Iterable[str | int], *, final: bool = False) -> Iterator[Item]:
        queue = deque(items)
        while queue or (final and self._held):
            if not self._held:
                item = queue.popleft()
                if isinstance(item, str):
                    self._unscanned.append(item)
                    yield item
                elif self._passes(item):
                    yield item
                continue
            is_quoted = self._hold(queue) if queue else self._judge_at_the_end(queue)
            if is_quoted is None:
                continue
            held = self._held
            if is_quoted:
                self._stop_holding()
                yield from (item if isinstance(item, str) else Quoted(item) for item in held)
            else:
                self._reset()
                queue.extendleft(reversed(held[1:]))
                yield held[0]
        if final:
            self._reset()

    def _passes(self, token: int) -> bool:
        """A token outside any quote is real; one inside is the first to be held."""
        self._scan(before_token=True)
        if self._open:
            self._quote_at_hold = self._open
            self._hold_token(token)
        else:
            self._after_token = False
        return not self._open

    def _hold(self, queue: deque[str | int]) -> bool | None:
        """Take the next line or token. Whether the held tokens are text, once that is known.

        Only whole lines are judged, so that the verdict never depends on how the text is cut.
        """
        item = queue.popleft()
        if isinstance(item, int):
            verdict = self._scan(before_token=True)
            if verdict is None and self._open == self._quote_at_hold:
                self._hold_token(item)
                return None
            queue.appendleft(item)
            return True if verdict is None else verdict
        line, *rest = _LINE.findall(item)
        queue.extendleft(reversed(rest))
        self._held.append(line)
        self._unscanned.append(line)
        self._held_length += len(line)
        return self._scan(before_token=False) if line.endswith("\n") else None

    def _hold_token(self, token: int) -> None:
        self._held.append(token)
        self._held_length += len(SPELLINGS[token])
        self._after_token = self._holds_token_in_open_quote = True

    def _judge_at_the_end(self, queue: deque[str | int]) -> bool:
        verdict = self._scan(before_token=False)
        if verdict is not None:
            return verdict
        if not self._holds_token_in_open_quote:
            return True
        if len(self._quote_at_hold) < 3 or self._held[0] == RETURN or not self._in_answer():
            return False
        # An answer that ends inside its fence: only a stop token at its very end is real.
        while len(self._held) > 1 and _may_trail(self._held[-1]):
            queue.appendleft(self._held.pop())
        if _may_trail(self._held[-1]):
            self._held += queue
            queue.clear()
            return False
        self._open = ""
        self._unscanned = []
        return True

    def _scan(self, *, before_token: bool) -> bool | None:
        """Follow the quotes in the text since the last scan, up to a line's end or a token."""
        text = "".join(self._unscanned)
        self._unscanned = []
        verdict = None
        if self._open or "`" in text or "~~~" in text:
            for mark in _MARK.finditer(text):
                outcome = self._follow(mark, before_token)
                verdict = outcome if verdict is None else verdict
        self._after_token &= "\n" not in text
        if verdict is None and self._held_length > MAX_QUOTED_CHARACTERS:
            return self._has_closed
        return verdict

    def _follow(self, mark: re.Match[str], before_token: bool) -> bool | None:
        text = mark.string
        run = mark[0]
        if run == "\n":
            if 0 < len(self._open) < 3:
                return self._abandon("")
            return True if 0 < len(self._quote_at_hold) < 3 else None
        start, end = mark.span()
        while start and text[start - 1] in " \t":
            start -= 1
        padding = _PADDING.match(text, end)
        after = padding.end() if padding else end
        rest = text[after : after + 1]
        starts_line = text[start - 1] == "\n" if start else not self._after_token
        touches_left = not start or start == mark.start() or starts_line
        touches_right = (before_token and not rest) or text[end : end + 1].strip() != ""
        is_fence = len(run) >= 3
        if not self._open:
            if touches_right or (is_fence and (starts_line or rest in "\r\n")):
                self._open = run
            elif touches_left and run == self._quote_at_hold and not self._in_answer():
                return False  # It closes a quote, so the mark before it opened one.
        elif run.startswith(self._open) if len(self._open) >= 3 else run == self._open:
            if is_fence:
                if text[end : end + 1].isalpha() and (starts_line or not touches_left):
                    return self._abandon(run)  # A fence that names a language is a new one.
                if touches_left or rest in "\r\n":
                    return self._close()
            elif touches_left:
                return self._close()
            elif touches_right:
                return self._abandon(run)
        return None

    def _close(self) -> bool | None:
        self._open = ""
        self._holds_token_in_open_quote = False
        if not self._held or self._has_closed:
            return None
        self._has_closed = True
        # If the tokens would make a whole new message, this mark may be that message's own
        # opening. The marks after it tell: they pair up only if it closed the quote.
        tokens = [item for item in self._held if isinstance(item, int)]
        could_be_real = MESSAGE in tokens and tokens[0] in (*STOP_TOKENS, START)
        return None if could_be_real and not self._in_answer() else True

    def _abandon(self, reopened: str) -> bool | None:
        """The open quote was never closed."""
        abandoned = self._open
        self._open = reopened
        if not self._held or abandoned != self._quote_at_hold:
            return None
        return None if len(abandoned) >= 3 and self._may_nest_fences() else False

    def _may_nest_fences(self) -> bool:
        return self._held[0] != RETURN and self._in_answer()


def _may_trail(item: str | int) -> bool:
    return item in STOP_TOKENS if isinstance(item, int) else item.isspace()
