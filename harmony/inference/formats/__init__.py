"""How a request reaches a model. Whatever the model, its reply comes back as Harmony tokens."""

from harmony.inference.backend import Backend, ChatBackend, CompletionBackend
from harmony.inference.formats.base import Format
from harmony.inference.formats.chat_api import ChatApiFormat
from harmony.inference.formats.chat_template import ChatTemplateFormat
from harmony.inference.formats.harmony import HarmonyFormat
from harmony.inference.request import Request


def format_for(request: Request, backend: Backend) -> Format:
    request = request.with_defaults(backend.defaults)
    if isinstance(backend, ChatBackend):
        return ChatApiFormat(request, backend)
    assert isinstance(backend, CompletionBackend)
    if backend.template:
        return ChatTemplateFormat(request, backend)
    return HarmonyFormat(request, backend)
