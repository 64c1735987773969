"""Reads back the Python that `python_code` writes. It is never run: only its values are read."""

from __future__ import annotations

import ast
from typing import Any

from harmony import chat
from harmony.chat import Conversation
from harmony.chat.model import Model
from harmony.errors import InputError, check_choice
from harmony.nesting import Json
from harmony.render.options import DIALECTS

_MAKERS = ("from_messages", "from_role_and_content", "from_author_and_content", "browser", "python")
_HEADER_SETTERS = ("with_channel", "with_recipient", "with_content_type")
_MODES = ("completion", "prefill", "training")
_REMEDY = "The page reads only the Python that Export writes. Export Harmony JSON instead."


def read_script(text: str, name: str) -> tuple[Conversation, Json]:
    """The script's conversation, and the switches that it renders it with."""
    try:
        statements = ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError) as error:
        raise InputError(f"{name} is not Python: {error}.") from None

    conversation = None
    switches: Json = {}
    for statement in statements:
        try:
            match statement:
                case ast.Import() | ast.ImportFrom() | ast.Expr(ast.Call(ast.Name("print"))):
                    pass
                case ast.Assign([ast.Name("conversation")], value):
                    conversation = _value_of(value)
                case ast.Assign([ast.Name("encoding")], ast.Call(keywords=keywords)):
                    switches |= _encoding_switches(keywords)
                case ast.Assign([ast.Name("config")]):
                    switches["old_reasoning"] = "kept"
                case ast.Assign([ast.Name("prompt")], ast.Call(args=[_, mode])):
                    switches["mode"] = check_choice("mode", _value_of(mode), _MODES)
                case _:
                    raise ValueError("this statement cannot be read")
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            problem = f"{name}, line {statement.lineno}: {str(error).rstrip('.')}."
            raise InputError(problem, remedy=_REMEDY) from None
    if not isinstance(conversation, Conversation):
        raise InputError(f"{name} builds no conversation.", remedy=_REMEDY)
    return conversation, switches


def _encoding_switches(keywords: list[ast.keyword]) -> Json:
    choices = {"dialect": DIALECTS, "schemas": ("reference", "full")}
    given = _arguments_of(keywords)
    return {name: check_choice(name, value, choices[name]) for name, value in given.items()}


def _arguments_of(keywords: list[ast.keyword]) -> Json:
    return {str(keyword.arg): _value_of(keyword.value) for keyword in keywords}


def _value_of(node: ast.expr | None) -> Any:
    match node:
        case ast.List(items):
            return [_value_of(item) for item in items]
        case ast.Dict(keys, values):
            return dict(zip(map(_value_of, keys), map(_value_of, values), strict=True))
        case ast.Attribute(ast.Name("Role" | "ReasoningEffort" as enum), member):
            return getattr(chat, enum)[member]
        case ast.Call(ast.Name("float"), [ast.Constant(str(spelling))]):
            return float(spelling)
        case ast.Call(function, arguments, keywords):
            return _function_of(function)(*map(_value_of, arguments), **_arguments_of(keywords))
        case ast.expr():
            return ast.literal_eval(node)
    raise ValueError("a value is missing")


def _function_of(node: ast.expr) -> Any:
    """Only the classes of a conversation, and the methods that build one."""
    match node:
        case ast.Name(name):
            kind = getattr(chat, name, None)
            if isinstance(kind, type) and issubclass(kind, Model):
                return kind
        case ast.Attribute(ast.Name() as owner, maker) if maker in _MAKERS:
            return getattr(_function_of(owner), maker)
        case ast.Attribute(message, setter) if setter in _HEADER_SETTERS:
            return getattr(_value_of(message), setter)
    raise ValueError(f"{ast.unparse(node):.60} builds no part of a conversation")
