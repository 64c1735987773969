"""Write, read, debug and run Harmony, the chat format of the gpt-oss models."""

import importlib
from typing import TYPE_CHECKING, Any

from harmony.alias import alias_openai_harmony
from harmony.bpe.codec import raise_disallowed_special_token
from harmony.chat import (
    Author,
    ChannelConfig,
    Content,
    Conversation,
    DeveloperContent,
    Message,
    ReasoningEffort,
    ResponseFormat,
    Role,
    SystemContent,
    TextContent,
    ToolDescription,
    ToolNamespaceConfig,
)
from harmony.encoding import HarmonyEncoding, HarmonyEncodingName
from harmony.errors import (
    HarmonyError,
    InputError,
    InputWarning,
    LimitError,
    MissingExtraError,
    VocabularyError,
)
from harmony.loading import (
    load_harmony_encoding,
    load_harmony_encoding_async,
    load_harmony_encoding_sync,
)
from harmony.parse import (
    Diagnostic,
    MessageEnd,
    MessageStart,
    ParseResult,
    StreamableParser,
    StreamEvent,
    StreamState,
    TextDelta,
)
from harmony.render.options import RenderConversationConfig, RenderOptions
from harmony.render.prompt import MessageSpan, RenderedPrompt
from harmony.render.tools import schema_to_typescript, tool_to_typescript
from harmony.rollout import Rollout
from harmony.tokens import FormattingToken
from harmony.version import __version__

if TYPE_CHECKING:
    from harmony.inference import connect
    from harmony.wire.requests.anthropic import from_anthropic
    from harmony.wire.requests.openai import from_openai

__all__ = [
    "Author",
    "ChannelConfig",
    "Content",
    "Conversation",
    "DeveloperContent",
    "Diagnostic",
    "FormattingToken",
    "HarmonyEncoding",
    "HarmonyEncodingName",
    "HarmonyError",
    "InputError",
    "InputWarning",
    "LimitError",
    "Message",
    "MessageEnd",
    "MessageSpan",
    "MessageStart",
    "MissingExtraError",
    "ParseResult",
    "ReasoningEffort",
    "RenderConversationConfig",
    "RenderOptions",
    "RenderedPrompt",
    "ResponseFormat",
    "Role",
    "Rollout",
    "StreamEvent",
    "StreamState",
    "StreamableParser",
    "SystemContent",
    "TextContent",
    "TextDelta",
    "ToolDescription",
    "ToolNamespaceConfig",
    "VocabularyError",
    "__version__",
    "alias_openai_harmony",
    "connect",
    "from_anthropic",
    "from_openai",
    "load_harmony_encoding",
    "load_harmony_encoding_async",
    "load_harmony_encoding_sync",
    "raise_disallowed_special_token",
    "schema_to_typescript",
    "tool_to_typescript",
]

# These load on first use, so that `import harmony` stays quick and needs no other package.
_LAZY_NAMES = {
    "connect": "inference",
    "from_anthropic": "wire.requests.anthropic",
    "from_openai": "wire.requests.openai",
}
_LAZY_MODULES = (
    "browser",
    "doctor",
    "evaluation",
    "files",
    "inference",
    "lint",
    "openai",
    "worker",
)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _LAZY_MODULES:
            return importlib.import_module(f"{__name__}.{name}")
        if name in _LAZY_NAMES:
            return getattr(importlib.import_module(f"{__name__}.{_LAZY_NAMES[name]}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
