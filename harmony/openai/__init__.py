"""OpenAI's two shapes, Chat Completions and Responses, to Harmony and back."""

from harmony.events import Usage
from harmony.wire.chat.writer import ChatStream, to_chat_completion
from harmony.wire.requests.export import to_chat_request, to_responses_request
from harmony.wire.requests.openai import from_openai
from harmony.wire.responses.writer import ResponsesStream, to_response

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
