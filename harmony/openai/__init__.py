"""OpenAI's two shapes, Chat Completions and Responses, to Harmony and back."""

import importlib
from typing import TYPE_CHECKING, Any

from harmony.events import Usage
from harmony.wire.requests.export import to_chat_request, to_responses_request
from harmony.wire.requests.openai import from_openai

if TYPE_CHECKING:
    from harmony.protocols.chat import ChatStream, to_chat_completion
    from harmony.protocols.responses import ResponsesStream, to_response

__all__ = [
    "ChatStream",
    "ResponsesStream",
    "Usage",
    "from_openai",
    "to_chat_completion",
    "to_chat_request",
    "to_response",
    "to_responses_request",
]

# Replies are written by `harmony.protocols`, which is built on this package.
_WRITERS = {
    "ChatStream": "chat",
    "to_chat_completion": "chat",
    "ResponsesStream": "responses",
    "to_response": "responses",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _WRITERS:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"harmony.protocols.{_WRITERS[name]}"), name)
