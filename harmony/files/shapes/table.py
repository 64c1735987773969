"""The table of shapes that a conversation comes in.

A shape matches on positive evidence; a row that matches none is refused. Its reader takes what it
understands from a `Node`, and whatever is left there becomes a warning.
"""

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from harmony.errors import InputError, check_choice
from harmony.files.captures import reply_in_text
from harmony.files.reading import Reading, ReadOptions, read_with
from harmony.files.records import is_message, value_or_none
from harmony.files.replies import REPLY_MARKS, Choice, choices_of, is_reply
from harmony.files.shapes import agents, columns, native
from harmony.files.shapes.columns import ANSWER_COLUMNS, MESSAGE_COLUMNS, PROMPT_COLUMNS
from harmony.tokens import find_special_tokens
from harmony.wire.framing import EVENT_STREAM
from harmony.wire.requests import known_fields
from harmony.wire.requests.anthropic import add_anthropic_request
from harmony.wire.requests.node import Node, without_repeats
from harmony.wire.requests.openai import add_openai_request

EVALUATION_KEY = "harmony_eval"

_REQUEST_KEYS = ("request", "body", "request_body", "kwargs")
_REPLY_KEYS = ("response", "reply", "response_body", "result", "output", "completion")
_ABOUT_AN_EXCHANGE = known_fields.LABELS | {
    *("method", "path", "endpoint", "headers", "status", "status_code", "msg", "event", "type"),
}
_ANTHROPIC_BLOCKS = ("tool_use", "tool_result", "redacted_thinking")
_ANTHROPIC_FIELDS = ("anthropic_version", "stop_sequences", "output_config", "output_format")
_STRIPPED = re.compile(r"assistant(?:final|commentary|analysis| to=)")


class _Row:
    """A row as the table sees it. `node` is for taking; the rest is for looking."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.fields = node.mapping()
        self.keys = {key for key, value in self.fields.items() if value is not None}
        self.list = self._find_list()
        items = self.list.value if isinstance(self.list.value, list | tuple) else ()
        self.messages = [item for item in items if type(item) is dict or isinstance(item, Mapping)]
        self.message_keys = {
            k for m in self.messages for k, value in m.items() if value is not None
        }
        self.parts = [part for message in self.messages for part in native.parts_of(message)]

    def has(self, *keys: str) -> bool:
        return not self.keys.isdisjoint(keys)

    def _find_list(self) -> Node:
        """The list of messages, which may have been JSON in a string."""
        for key in (*MESSAGE_COLUMNS, "input"):
            value = self.fields.get(key)
            may_be_text = key == "input" or (key == "conversation" and str(value)[:1] != "[")
            if isinstance(value, list | tuple) or (isinstance(value, str) and not may_be_text):
                return self.node.get(key).decoded()
        return Node(None, "messages", self.node)


class Shape(NamedTuple):
    """A row is of this shape if it has one of `keys`, and `matches`."""

    title: str
    keys: Collection[str]
    matches: Callable[[_Row], object]
    read: Callable[[_Row, ReadOptions], Reading]


def read_value(value: Any, shape: str, options: ReadOptions) -> Reading:
    """The conversation in a row's JSON, with a warning for all that it leaves out."""
    check_choice("format", shape, FORMATS)
    if isinstance(value, str):
        value = {"text": value} if native.is_prompt(value) else value_or_none(value) or value
    if native.is_prompt(value):
        value = {"input_ids": value}
    elif isinstance(value, list) and value and all(map(_is_tool, value)):
        value = {"tools": value}
    elif isinstance(value, list) or (is_message(value) and not is_reply(value)):
        value = {"messages": value if isinstance(value, list) else [value]}
    root = Node(value)
    reading = _read(root, shape if shape in _TABLE else "auto", options)
    losses = [*reading.losses, *root.unread()]
    return reading._replace(losses=tuple(without_repeats(losses))) if losses else reading


def _read(node: Node, name: str, options: ReadOptions) -> Reading:
    row = _Row(node)
    # The name of a shape is for what is inside a wrapper.
    is_wrapper = name not in ("auto", "exchange") and not (row.list or row.has(*PROMPT_COLUMNS))
    if is_wrapper and (inner := _nested(row)):
        return _read(inner, name, options)
    if name == "auto":
        name = _shape_of(row)
    if not name:
        if inner := _nested(row):
            return _read(inner, "auto", options)
        if row.has(EVALUATION_KEY):
            raise InputError("it is an evaluation's file. `harmony eval` runs it.")
        found = ", ".join(map(str, list(row.fields)[:8])) or "nothing"
        problem = f'no "messages", "input", "prompt" or other conversation here; it holds {found}.'
        raise node.error(problem) if node.path else InputError(problem)
    reading = _TABLE[name].read(row, options)
    return reading._replace(shape=reading.shape or name)


def _shape_of(row: _Row) -> str:
    for name, shape in _TABLE.items():
        if not row.keys.isdisjoint(shape.keys) and shape.matches(row):
            return name
    return ""


def _nested(row: _Row) -> Node | None:
    """A conversation under some key of a row, as an object or as JSON in a string."""
    for key, value in row.fields.items():
        inner = value_or_none(value) if isinstance(value, str) and value[:1] == "{" else value
        is_request = key in _REQUEST_KEYS and isinstance(inner, Mapping)
        if is_request or (isinstance(inner, Mapping) and any(map(inner.get, MESSAGE_COLUMNS))):
            return row.node.ignore(_ABOUT_AN_EXCHANGE).get(key).decoded()
    return None


# Evidence


def _is_anthropic(row: _Row) -> bool:
    is_marked = (
        any(block.get("type") in _ANTHROPIC_BLOCKS or "signature" in block for block in row.parts)
        or row.has(*_ANTHROPIC_FIELDS)
        or (row.has("thinking") and isinstance(row.fields["thinking"], Mapping))
        or row.keys >= {"system", "max_tokens"}
    )
    return (
        is_marked
        and row.message_keys.isdisjoint(native.OPENAI_FIELDS)
        and all(message.get("role") in ("user", "assistant") for message in row.messages)
    )


def _is_tool(value: object) -> bool:
    schemas = ("function", "parameters", "inputSchema", "input_schema")
    return (
        isinstance(value, Mapping)
        and any(map(value.get, schemas))
        and value.keys().isdisjoint(("question", "role"))
    )


def _is_tool_list(row: _Row) -> bool:
    result = row.fields.get("result")
    fields = result if isinstance(result, Mapping) else row.fields
    is_list = "tools" in fields and fields.keys() - known_fields.TOOL_LIST == {"tools"}
    return is_list or ("name" in fields and _is_tool(fields))


def _is_bfcl(row: _Row) -> bool:
    question = row.fields.get("question")
    is_turns = isinstance(question, list) and bool(question) and isinstance(question[0], list)
    return is_turns or (isinstance(question, list) and row.has("function"))


def _is_completion(row: _Row) -> bool:
    if row.list:  # Beside a whole chat, a column of answers is a copy or a reference.
        last = row.messages[-1] if row.messages else {}
        speaker = last.get("role", last.get("from"))
        return row.has("completion", "response") and speaker in ("user", "human", "tool")
    return row.has("prompt") or (row.has(*PROMPT_COLUMNS) and row.has(*ANSWER_COLUMNS))


def reply_in(row: Node) -> Node | None:
    """The server's reply in a row of a log, or in a line of a batch's output."""
    for key in _REPLY_KEYS:
        value = row.mapping().get(key)
        if isinstance(value, str) and (value[:1] == "{" or EVENT_STREAM.match(value)):
            value = reply_in_text(value)
        if isinstance(value, Mapping) and is_reply(value.get("body")):
            return row.get(key).decoded().ignore(_ABOUT_AN_EXCHANGE).get("body")
        if is_reply(value):
            reply = row.get(key)
            reply.value = value
            return reply
    return None


# Readers


def _read_openai(row: _Row, options: ReadOptions) -> Reading:
    items = row.list or row.node.first("messages", "input")
    reading = read_with(lambda history: add_openai_request(row.node, history, items), options)
    is_unpaired = type(row.fields.get("label", row.fields.get("kto_tag"))) is bool
    return reading._replace(label=columns.label_of(row.node)) if is_unpaired else reading


def _read_anthropic(row: _Row, options: ReadOptions) -> Reading:
    return read_with(lambda history: add_anthropic_request(row.node, history), options)


def _read_tools(row: _Row, options: ReadOptions) -> Reading:
    return read_with(lambda history: history.declared.add_tools(row.node), options)


def _read_exchange(row: _Row, options: ReadOptions) -> Reading:
    """The request's conversation, and the reply as its last turn."""
    reply = reply_in(row.node.ignore(_ABOUT_AN_EXCHANGE))
    if reply is None:
        raise row.node.error('it has no "response" with a server\'s reply.')
    request = row.node.first(*_REQUEST_KEYS).decoded()
    if not request and not (row.list or row.has("prompt", "input")):
        return _read_reply(reply, options)._replace(shape="reply")
    if not request:  # The row is the request itself.
        request = Node({k: v for k, v in row.fields.items() if k not in _REPLY_KEYS})
        row.node.ignore(tuple(request.value))
    asked = _read(request, "auto", options)
    losses = (*asked.losses, *(() if request.path else request.unread()))
    try:
        answered = _read_reply(reply, options)
    except InputError as error:  # A failed request is the one that people want to see.
        reply.take()
        return asked._replace(losses=(*losses, reply.warning(f"is left out. {error}")))
    asked.conversation.messages += answered.conversation.messages
    return asked._replace(
        shape="",
        is_prompt_only=False,
        losses=(*losses, *answered.losses),
        repairs=(*asked.repairs, *answered.repairs),
    )


def _read_reply(reply: Node, options: ReadOptions) -> Reading:
    first, *others = choices_of(reply)
    reading = read_choice(first, options)
    for other in others:
        other.node.take()
    left_out = (other.node.warning("only the first choice is read here.") for other in others)
    return reading._replace(losses=(*reading.losses, *left_out))


def is_raw_output(text: object) -> bool:
    """Whether a server passed on the model's own tokens, or those with the control ones cut out."""
    if isinstance(text, str):
        return bool(_STRIPPED.search(text) or find_special_tokens(text))
    return isinstance(text, list)


def read_choice(choice: Choice, options: ReadOptions) -> Reading:
    """The assistant's messages in one choice of a reply."""
    if choice.raw is not None and is_raw_output(choice.raw):
        choice.node.take()
        parsed = options.encoding.parse(choice.raw)
        # Servers withhold the stop token.
        repairs = tuple(r for r in parsed.diagnostics if choice.was_cut or r.code != "cut-in-body")
        return Reading(parsed.conversation, repairs=repairs)
    reading = read_with(choice.add, options, is_log=True)
    del reading.conversation.messages[0]  # No system message.
    return reading


_LISTS = (*MESSAGE_COLUMNS, "input")

# The first shape that matches counts, so one that says more stands before one that says less.
_TABLE = {
    "atif": Shape(
        "an agent's trajectory in ATIF",
        ("steps",),
        lambda row: agents.is_atif(row.fields),
        lambda row, options: agents.read_atif(row.node, options),
    ),
    "reply": Shape(
        "a server's reply",
        REPLY_MARKS,
        lambda row: is_reply(row.fields),
        lambda row, options: _read_reply(row.node, options),
    ),
    "exchange": Shape(
        "a request with its reply",
        _REPLY_KEYS,
        lambda row: reply_in(row.node) is not None,
        _read_exchange,
    ),
    "preference": Shape(
        "a preference pair",
        ("chosen", "rejected"),
        lambda row: isinstance(row.node.first("chosen", "rejected").value, str | list | Mapping),
        lambda row, options: columns.read_preference(row.node, options),
    ),
    "prompt": Shape(
        "a rendered prompt",
        native.PROMPT_FIELDS,
        lambda row: (
            not row.list and any(map(native.is_prompt, map(row.fields.get, native.PROMPT_FIELDS)))
        ),
        lambda row, options: native.read_prompt_row(row.node, options),
    ),
    "bfcl": Shape(
        "a row of BFCL",
        ("question",),
        _is_bfcl,
        lambda row, options: columns.read_bfcl(row.node, options),
    ),
    "alpaca": Shape(
        "an Alpaca row",
        ("instruction",),
        lambda row: not row.list,
        lambda row, options: columns.read_completion(row.node, options),
    ),
    "completion": Shape(
        "a prompt and its completion",
        ("prompt", *ANSWER_COLUMNS),
        _is_completion,
        lambda row, options: columns.read_completion(row.node, options),
    ),
    "codex": Shape(
        "a Codex rollout log",
        _LISTS,
        lambda row: row.messages and agents.is_codex_line(row.messages[0]),
        lambda row, options: agents.read_codex(row.list, options),
    ),
    "sharegpt": Shape(
        "ShareGPT",
        _LISTS,
        lambda row: "from" in row.message_keys,
        lambda row, options: columns.read_sharegpt(row.node, _list_of(row), options),
    ),
    "harmony": Shape(
        "Harmony JSON",
        _LISTS,
        lambda row: native.is_harmony(row.fields, row.messages, row.message_keys, row.parts),
        lambda row, _: native.read_harmony(row.node, _list_of(row)),
    ),
    "anthropic": Shape(
        "an Anthropic Messages request", ("messages",), _is_anthropic, _read_anthropic
    ),
    "openai": Shape(
        "OpenAI messages",
        _LISTS,
        lambda row: row.list or row.has("messages") or isinstance(row.fields.get("input"), str),
        _read_openai,
    ),
    "tools": Shape("a list of tools", ("tools", "result", "name"), _is_tool_list, _read_tools),
}


def _list_of(row: _Row) -> Node:
    if not row.list:
        raise row.node.error('no "messages" or "conversations" here.')
    return row.list


# Shapes of a whole file or of model output, as against those of a row.
_OF_FILES = {
    "csv": "CSV",
    "curl": "a curl command",
    "har": "a HAR file",
    "stream": "a server's streamed reply",
    "log": "a log",
    "ids": "token ids",
    "text": "text",
}
SHAPES = {name: shape.title for name, shape in _TABLE.items()} | _OF_FILES
FORMATS = ("auto", *_TABLE, "csv", "curl")
