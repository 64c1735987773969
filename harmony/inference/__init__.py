"""One way to run a conversation, whether the model is in this process, a page or a worker."""

from harmony.inference.client import WorkerModel, connect
from harmony.inference.errors import BadRequestError, WorkerError
from harmony.inference.model import LanguageModel, StreamingModel
from harmony.inference.sampling import Sampling

__all__ = [
    "BadRequestError",
    "LanguageModel",
    "Sampling",
    "StreamingModel",
    "WorkerError",
    "WorkerModel",
    "connect",
]
