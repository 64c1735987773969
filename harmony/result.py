"""What a turn came to. The APIs, the page, `chat` and `eval` all gather it here."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import NamedTuple

from harmony.chat import Message
from harmony.events import (
    Admitted,
    Begin,
    End,
    Event,
    Finish,
    Notice,
    Progress,
    Start,
    Text,
    Tokens,
    Usage,
    answer_text,
    join_texts,
    with_text,
)


class TurnResult:
    """`add` each of a turn's events. It is true at any point, so also of a turn that is stopped."""

    def __init__(self) -> None:
        self.model: str | None = None
        self.prompt: Sequence[int] = ()
        self.prompt_tokens = 0
        self.prompt_text: str | None = None
        # The reply in Harmony tokens, and for each whether it is the very id that the model chose.
        self.tokens: list[int] = []
        self.are_exact: list[bool] = []
        # The reply as it stood each time that a part of it had to be sampled again.
        self.failed_tries: list[list[int]] = []
        self.ends: list[End] = []
        self.notices: list[Notice] = []
        self.finish: Finish | None = None
        self.stopwatch = Stopwatch()
        self._open: Begin | None = None
        self._open_pieces: list[str] = []

    def add(self, event: Event) -> None:
        if isinstance(event, Text):
            self._open_pieces.append(event.text)
        elif isinstance(event, Tokens):
            self._add_tokens(event)
        elif isinstance(event, Begin):
            self._open = event
            self._open_pieces = []
        elif isinstance(event, End):
            self._open = None
            self.ends.append(event)
        elif isinstance(event, Notice):
            self.notices.append(event)
        elif isinstance(event, Start):
            self.model = event.model
            self.prompt = event.prompt
            self.prompt_tokens = event.prompt_tokens
            self.prompt_text = event.prompt_text
        elif isinstance(event, Admitted):
            self.stopwatch.leave_queue()
        elif isinstance(event, Progress):
            self.stopwatch.note_progress()
        elif isinstance(event, Finish):
            self.finish = event

    @property
    def messages(self) -> list[Message]:
        """All that the client has been given, with a message that is still being written."""
        messages = [end.message for end in self.ends]
        if self._open:
            messages.append(with_text(self._open.message, "".join(self._open_pieces)))
        return messages

    @property
    def answer(self) -> str:
        return answer_text(self.messages)

    @property
    def reasoning(self) -> str:
        return join_texts(end.message.text for end in self.ends if end.kind == "reasoning")

    @property
    def calls(self) -> list[Message]:
        return [end.message for end in self.ends if end.kind == "call"]

    @property
    def repairs(self) -> list[Notice]:
        return [notice for notice in self.notices if notice.is_repair]

    @property
    def warnings(self) -> list[Notice]:
        return [notice for notice in self.notices if not notice.is_repair]

    @property
    def finish_reason(self) -> str | None:
        """None unless the turn has reached its end."""
        return self.finish.reason if self.finish else None

    @property
    def usage(self) -> Usage:
        """The engine's counts, or before the turn's end our own."""
        if self.finish and self.finish.usage:
            return self.finish.usage
        return Usage(self.prompt_tokens, self.stopwatch.tokens)

    def _add_tokens(self, event: Tokens) -> None:
        if event.is_retry:
            self.failed_tries.append(list(self.tokens))
        self.tokens[event.start :] = event.tokens
        self.are_exact[event.start :] = [event.are_exact] * len(event.tokens)
        if event.are_sampled:
            self.stopwatch.count(len(event.tokens))


class Times(NamedTuple):
    """The seconds that a turn spent in each of its stages."""

    queue: float
    prompt: float
    writing: float


class Stopwatch:
    """The time to the first token, and the rate of those after it."""

    def __init__(self) -> None:
        self._started = time.perf_counter()
        self._later_tokens = 0
        self._queue_seconds: float | None = None
        self._last_token_seconds = 0.0
        self._has_progressed = False
        self.tokens = 0
        self.first_token_seconds: float | None = None
        self.tokens_per_second: float | None = None

    def leave_queue(self) -> None:
        self._queue_seconds = self._seconds()

    def note_progress(self) -> None:
        """An engine may have a queue of its own, which ends with its first report on the prompt."""
        if not self._has_progressed and self.first_token_seconds is None:
            self.leave_queue()
        self._has_progressed = True

    def times(self) -> Times:
        """Up to the last token. A turn that has none is still in an earlier stage."""
        until_first = self.first_token_seconds or self._seconds()
        queue = until_first if self._queue_seconds is None else self._queue_seconds
        return Times(queue, until_first - queue, max(self._last_token_seconds - until_first, 0))

    def count(self, tokens: int) -> None:
        seconds = self._seconds()
        self._last_token_seconds = seconds
        self.tokens += tokens
        if self.first_token_seconds is None:
            self.first_token_seconds = seconds
        elif seconds > self.first_token_seconds:
            self._later_tokens += tokens
            self.tokens_per_second = self._later_tokens / (seconds - self.first_token_seconds)

    def __str__(self) -> str:
        if self.tokens_per_second is None:
            return f"{self.tokens} tokens"
        return (
            f"{self.tokens} tokens, {self.tokens_per_second:.1f} tokens/s, "
            f"{self.first_token_seconds:.2f} s to the first"
        )

    def _seconds(self) -> float:
        return time.perf_counter() - self._started
