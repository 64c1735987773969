"""What can go wrong between a request and a model."""

from harmony.errors import HarmonyError, InputError, LimitError
from harmony.wire.errors import CONTEXT_EXCEEDED


class EngineError(HarmonyError):
    """A model's server could not be reached or failed, or the model wrote nothing usable.

    `code` names the cause, and `status` is the HTTP status of a server's error. `retry_after` is
    the seconds that a busy server asks us to wait.
    """

    def __init__(
        self,
        message: str,
        code: str | None = None,
        status: int | None = None,
        retry_after: float | None = None,
        *,
        remedy: str | None = None,
    ) -> None:
        super().__init__(message, code=code, remedy=remedy)
        self.status = status
        self.retry_after = retry_after


WorkerError = EngineError


class BadRequestError(EngineError, InputError):
    """A model's server found fault with the request."""


class ContextError(BadRequestError, LimitError):
    """A prompt leaves the model no room for a reply. `context_length` is the limit, if known."""

    def __init__(self, message: str, context_length: int | None = None) -> None:
        super().__init__(message, CONTEXT_EXCEEDED, 400)
        self.context_length = context_length


class ContentFilterError(EngineError):
    """A server's filter stopped the reply. The loop makes that the turn's finish reason."""

    def __init__(self) -> None:
        super().__init__("The server's content filter stopped the reply.", "content_filter")


class RejectedOutputError(EngineError):
    """A server checks what its model writes, and has refused it. `output` is that text."""

    def __init__(self, message: str, code: str | None, status: int | None, output: str) -> None:
        super().__init__(message, code, status)
        self.output = output


def prompt_too_long(prompt_tokens: int, context_length: int | None, more: str) -> ContextError:
    """The error on which agents compact their history. `more` is a sentence to end it with.

    Most agents go by the wording: Claude Code and Cline by the first sentence, with its numbers in
    plain digits, and LiteLLM by the second.
    """
    if context_length is None:
        limit = "This model's maximum context length is less than that."
        return ContextError(f"prompt is too long: about {prompt_tokens} tokens. {limit} {more}")
    # A prompt that fills the context to its last token leaves none for the reply.
    needed = max(prompt_tokens, context_length + 1)
    return ContextError(
        f"prompt is too long: {needed} tokens > {context_length} maximum. "
        f"This model's maximum context length is {context_length} tokens. {more}",
        context_length,
    )
