"""Python that builds a conversation and renders it, as a script or as a notebook."""

from __future__ import annotations

import json
import math
from enum import Enum
from typing import Any, NamedTuple

from harmony import defaults
from harmony.browser.page.session import Switches
from harmony.chat import Conversation, Message, TextContent, ToolNamespaceConfig
from harmony.chat.model import Model
from harmony.nesting import Json

_WIDTH = 96
_INDENT = "    "
_KEEP_EVERY_MESSAGE = "encoding = for_model(encoding)  # Keeps what the template would drop."


class _Bracketed(NamedTuple):
    """Brackets around items: on one line if they fit, else an item a line."""

    opening: str
    items: list[_Code]
    closing: str


_Code = str | _Bracketed


def write_script(conversation: Conversation, switches: Switches) -> str:
    imports, build = _build_conversation(conversation, "load_harmony_encoding_sync")
    load = _load_encoding("load_harmony_encoding_sync", switches)
    render = _render_prompt(switches)
    return f"{imports}\n\n{load}\n\n{build}\n\n{render}\nprint(prompt.text)\n"


def write_notebook(conversation: Conversation, switches: Switches) -> Json:
    imports, build = _build_conversation(conversation, "load_harmony_encoding")
    load = _load_encoding("await load_harmony_encoding", switches)
    sources = [
        "%pip install -q harmony-kit",
        f"{imports}\n\n{load}",
        f"{build}\nconversation",
        f"{_render_prompt(switches)}\nprompt",
    ]
    cells: list[Json] = [
        {
            "cell_type": "code",
            "execution_count": None,
            "metadata": {},
            "outputs": [],
            "id": f"cell-{number}",
            "source": source,
        }
        for number, source in enumerate(sources)
    ]
    kernel = {"name": "python", "display_name": "Python (Pyodide)", "language": "python"}
    return {"nbformat": 4, "nbformat_minor": 5, "metadata": {"kernelspec": kernel}, "cells": cells}


def _load_encoding(loader: str, switches: Switches) -> str:
    """The statements that set `encoding`."""
    arguments = ['"HarmonyGptOss"']
    if switches["dialect"] != defaults.DIALECT:
        arguments.append(f'dialect="{switches["dialect"]}"')
    # Always spelt out: tools that are built by hand would otherwise get the reference's losses.
    arguments.append(f'schemas="{switches["schemas"]}"')
    loading = f"encoding = {loader}({', '.join(arguments)})"
    if switches["dialect"] == "template":
        return f"from harmony.defaults import for_model\n\n{loading}\n{_KEEP_EVERY_MESSAGE}"
    return loading


def _render_prompt(switches: Switches) -> str:
    """The statement that sets `prompt`."""
    arguments = f'conversation, "{switches["mode"]}"'
    if switches.get("old_reasoning") != "kept":
        return f"prompt = encoding.render_prompt({arguments})"
    return (
        "from harmony import RenderConversationConfig\n\n"
        "config = RenderConversationConfig(auto_drop_analysis=False)\n"
        f"prompt = encoding.render_prompt({arguments}, config=config)"
    )


def _build_conversation(conversation: Conversation, loader: str) -> tuple[str, str]:
    """The import statement, which names `loader` too, and the one that sets `conversation`."""
    writer = _ExpressionWriter()
    messages = [writer.message(message) for message in conversation.messages]
    build = _Bracketed("conversation = Conversation.from_messages([", messages, "])")
    names: list[_Code] = [*sorted(writer.names), loader]
    imports = _Bracketed("from harmony import (", names, ")")
    return _lay_out(imports), _lay_out(build)


class _ExpressionWriter:
    """Writes values as Python expressions. `names` has those that they need imported."""

    def __init__(self) -> None:
        self.names = {"Conversation"}

    def message(self, message: Message) -> _Code:
        """A message as people write one, with `from_role_and_content` where that will do."""
        if len(message.content) != 1:
            return self.value(message)
        self.names.add("Message")
        if message.author.name is None:
            maker = "from_role_and_content"
            author = self.value(message.author.role)
        else:
            maker = "from_author_and_content"
            author = self.value(message.author)

        (content,) = message.content
        body = self.value(content.text if isinstance(content, TextContent) else content)
        closing = ")"
        for field in ("channel", "recipient", "content_type"):
            setting = getattr(message, field)
            if setting is not None:
                closing += f".with_{field}({_string_literal(setting)})"
        return _Bracketed(f"Message.{maker}(", [author, body], closing)

    def value(self, value: Any) -> _Code:
        if isinstance(value, Enum):
            self.names.add(type(value).__name__)
            return f"{type(value).__name__}.{value.name}"
        if isinstance(value, Model):
            return self._model(value)
        if isinstance(value, dict):
            entries = [
                _prefixed(f"{_string_literal(key)}: ", self.value(item))
                for key, item in value.items()
            ]
            return _Bracketed("{", entries, "}")
        if isinstance(value, list):
            return _Bracketed("[", [self.value(item) for item in value], "]")
        if isinstance(value, float) and not math.isfinite(value):
            return f'float("{value}")'
        if isinstance(value, str):
            return _string_literal(value)
        return repr(value)

    def _model(self, model: Model) -> _Code:
        """A call of the model's class, with each field that is not at its default."""
        kind = type(model)
        self.names.add(kind.__name__)
        if kind is ToolNamespaceConfig:
            for make_built_in in (ToolNamespaceConfig.browser, ToolNamespaceConfig.python):
                # As JSON, since the order of keys shows in the prompt and `==` passes over it.
                if make_built_in().model_dump_json() == model.model_dump_json():
                    return f"{make_built_in.__qualname__}()"

        default_values = vars(kind.model_construct())
        arguments = []
        for name in kind.model_fields:
            value = getattr(model, name)
            if name not in default_values or default_values[name] != value:
                arguments.append(_prefixed(f"{name}=", self.value(value)))
        return _Bracketed(f"{kind.__name__}(", arguments, ")")


def _string_literal(text: str) -> str:
    """A literal in double quotes, unless the text has those or needs Python's own escapes."""
    is_plain = '"' not in text and text.replace("\n", "").isprintable()
    return json.dumps(text, ensure_ascii=False) if is_plain else repr(text)


def _prefixed(prefix: str, code: _Code) -> _Code:
    if isinstance(code, str):
        return prefix + code
    return code._replace(opening=prefix + code.opening)


def _lay_out(code: _Code, indent: str = "") -> str:
    if isinstance(code, str):
        return code
    items = [_lay_out(item, indent + _INDENT) for item in code.items]
    line = f"{code.opening}{', '.join(items)}{code.closing}"
    fits = len(indent + line) <= _WIDTH and "\n" not in line
    if fits or not items:
        return line
    body = "".join(f"{indent}{_INDENT}{item},\n" for item in items)
    return f"{code.opening}\n{body}{indent}{code.closing}"
