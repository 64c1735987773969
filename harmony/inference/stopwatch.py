"""Times a reply."""

import time


class Stopwatch:
    """The time to the first token, and the rate of those after it."""

    def __init__(self) -> None:
        self._started = time.perf_counter()
        self._later_tokens = 0
        self.tokens = 0
        self.first_token_seconds: float | None = None
        self.tokens_per_second: float | None = None

    def count(self, tokens: int) -> None:
        seconds = time.perf_counter() - self._started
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
