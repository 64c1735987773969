"""How a request reaches a model. Whatever the model, its reply comes back as Harmony tokens."""

from harmony.inference.backend import Backend
from harmony.inference.formats.base import Format
from harmony.inference.formats.chat_api import ChatApiFormat
from harmony.inference.formats.chat_template import ChatTemplateFormat
from harmony.inference.formats.harmony import HarmonyFormat
from harmony.inference.request import Request

_FORMATS: dict[str, type[Format]] = {
    "harmony": HarmonyFormat,
    "template": ChatTemplateFormat,
    "messages": ChatApiFormat,
}


def format_for(request: Request, backend: Backend) -> Format:
    return _FORMATS[backend.format](request.with_defaults(backend.defaults), backend)
