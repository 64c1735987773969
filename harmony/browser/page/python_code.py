"""Python that builds a conversation and renders it, as a script or as a notebook."""

from __future__ import annotations

import json
import math
from enum import Enum
from typing import Any, NamedTuple

from harmony import defaults
from harmony.browser.page.session import Json
from harmony.chat import Conversation, Message, TextContent, ToolNamespaceConfig
from harmony.chat.model import Model

_WIDTH = 96
_INDENT = "    "
_KEEP_EVERY_MESSAGE = "encoding = for_model(encoding)  # Keeps what the template would drop."


class _Group(NamedTuple):
    """Brackets around items: on one line if they fit, else an item a line."""

    opening: str
    items: list[_Code]
    closing: str


_Code = str | _Group


def script(conversation: Conversation, options: Json) -> str:
    imports, build = _building(conversation, "load_harmony_encoding_sync")
    load = _loading("load_harmony_encoding_sync", options)
    return f"{imports}\n\n{load}\n\n{build}\n\n{_rendering(options)}\nprint(prompt.text)\n"


def notebook(conversation: Conversation, options: Json) -> Json:
    imports, build = _building(conversation, "load_harmony_encoding")
    sources = [
        "%pip install -q harmony-kit",
        f"{imports}\n\n{_loading('await load_harmony_encoding', options)}",
        f"{build}\nconversation",
        f"{_rendering(options)}\nprompt",
    ]
    code: Json = {"cell_type": "code", "execution_count": None, "metadata": {}, "outputs": []}
    kernel = {"name": "python", "display_name": "Python (Pyodide)", "language": "python"}
    return {
        "nbformat": 4,
        "nbformat_minor": 5,
        "metadata": {"kernelspec": kernel},
        "cells": [{**code, "id": f"cell-{n}", "source": text} for n, text in enumerate(sources)],
    }


def _loading(loader: str, options: Json) -> str:
    arguments = ['"HarmonyGptOss"']
    if options["dialect"] != defaults.DIALECT:
        arguments.append(f'dialect="{options["dialect"]}"')
    # Always spelt out: tools that are built by hand would otherwise get the reference's losses.
    arguments.append(f'schemas="{options["schemas"]}"')
    loading = f"encoding = {loader}({', '.join(arguments)})"
    if options["dialect"] == "template":
        return f"from harmony.defaults import for_model\n\n{loading}\n{_KEEP_EVERY_MESSAGE}"
    return loading


def _rendering(options: Json) -> str:
    return f'prompt = encoding.render_prompt(conversation, "{options["mode"]}")'


def _building(conversation: Conversation, loader: str) -> tuple[str, str]:
    """The import statement, and the assignment to `conversation`."""
    writer = _Writer()
    messages = [writer.message(message) for message in conversation.messages]
    build = _Group("conversation = Conversation.from_messages([", messages, "])")
    names: list[_Code] = [*sorted(writer.names), loader]
    return _lay_out(_Group("from harmony import (", names, ")")), _lay_out(build)


class _Writer:
    """Values as expressions, noting the names that they need."""

    def __init__(self) -> None:
        self.names = {"Conversation"}

    def message(self, message: Message) -> _Code:
        if len(message.content) != 1:
            return self.value(message)
        self.names.add("Message")
        (content,) = message.content
        body = self.value(content.text if isinstance(content, TextContent) else content)
        fields = {name: getattr(message, name) for name in ("channel", "recipient", "content_type")}
        chain = "".join(f".with_{k}({_string(v)})" for k, v in fields.items() if v is not None)
        if message.author.name is None:
            maker, author = "from_role_and_content", self.value(message.author.role)
        else:
            maker, author = "from_author_and_content", self.value(message.author)
        return _Group(f"Message.{maker}(", [author, body], f"){chain}")

    def value(self, value: Any) -> _Code:
        if isinstance(value, Enum):
            self.names.add(type(value).__name__)
            return f"{type(value).__name__}.{value.name}"
        if isinstance(value, Model):
            return self._model(value)
        if isinstance(value, dict):
            items = [_prefixed(f"{_string(key)}: ", self.value(v)) for key, v in value.items()]
            return _Group("{", items, "}")
        if isinstance(value, list):
            return _Group("[", [self.value(item) for item in value], "]")
        if isinstance(value, float) and not math.isfinite(value):
            return f'float("{value}")'
        return _string(value) if isinstance(value, str) else repr(value)

    def _model(self, model: Model) -> _Code:
        kind = type(model)
        self.names.add(kind.__name__)
        for built_in in (ToolNamespaceConfig.browser, ToolNamespaceConfig.python):
            # As JSON, since the order of keys shows in the prompt and `==` passes over it.
            if (
                kind is ToolNamespaceConfig
                and built_in().model_dump_json() == model.model_dump_json()
            ):
                return f"{built_in.__qualname__}()"
        defaults = vars(kind.model_construct())
        given = [(name, getattr(model, name)) for name in kind.model_fields]
        arguments = [
            _prefixed(f"{name}=", self.value(value))
            for name, value in given
            if name not in defaults or defaults[name] != value
        ]
        return _Group(f"{kind.__name__}(", arguments, ")")


def _string(text: str) -> str:
    """A literal in double quotes, unless the text has those or needs Python's own escapes."""
    plain = '"' not in text and text.replace("\n", "").isprintable()
    return json.dumps(text, ensure_ascii=False) if plain else repr(text)


def _prefixed(prefix: str, code: _Code) -> _Code:
    return prefix + code if isinstance(code, str) else code._replace(opening=prefix + code.opening)


def _lay_out(code: _Code, indent: str = "") -> str:
    if isinstance(code, str):
        return code
    items = [_lay_out(item, indent + _INDENT) for item in code.items]
    line = f"{code.opening}{', '.join(items)}{code.closing}"
    if not items or (len(indent + line) <= _WIDTH and "\n" not in line):
        return line
    body = "".join(f"{indent}{_INDENT}{item},\n" for item in items)
    return f"{code.opening}\n{body}{indent}{code.closing}"
