"""What can go wrong between a request and a model."""

from harmony.errors import HarmonyError, InputError, LimitError


class EngineError(HarmonyError):
    """A model's server could not be reached or failed, or the model wrote nothing usable.

    `code` names the cause, and `status` is the HTTP status of a server's error.
    """

    def __init__(
        self,
        message: str,
        code: str | None = None,
        status: int | None = None,
        *,
        remedy: str | None = None,
    ) -> None:
        super().__init__(message, code=code, remedy=remedy)
        self.status = status


WorkerError = EngineError


class BadRequestError(EngineError, InputError):
    """A model's server found fault with the request."""


class ContextError(BadRequestError, LimitError):
    """A prompt leaves the model no room for a reply."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "context_length_exceeded", 400)
