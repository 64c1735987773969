"""The table of shapes that a conversation comes in.

A shape matches on positive evidence; a row that matches none is refused. Its reader takes what it
understands from a `Node`, and whatever is left there becomes a warning.
"""

import math
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from harmony.errors import InputError, check_choice
from harmony.files.reading import Reading, ReadOptions
from harmony.files.records import REQUEST_LOG_KEY, is_message, value_or_none
from harmony.files.replies import (
    ABOUT_AN_EXCHANGE,
    REPLY_KEYS,
    REPLY_MARKS,
    is_reply,
    read_reply,
    reply_in,
)
from harmony.files.shapes import (
    agents,
    apis,
    choices,
    claude_code,
    columns,
    inspect_ai,
    lm_studio,
    native,
    opentelemetry,
    request_log,
)
from harmony.files.shapes.columns import ANSWER_COLUMNS, PROMPT_COLUMNS, USER_COLUMNS
from harmony.files.shapes.view import LIST_COLUMNS, MESSAGE_COLUMNS, RowView
from harmony.wire.requests import marks
from harmony.wire.requests.node import Node, without_repeats

EVALUATION_KEY = "harmony_eval"

_REQUEST_KEYS = ("request", "body", "request_body", "kwargs")
_LABEL_KEYS = ("label", "kto_tag")
_MARK_KEYS = frozenset((*_LABEL_KEYS, *marks.ROW_MARKS, *marks.REASON_FIELDS, "status"))


class Shape(NamedTuple):
    """A row is of this shape if it has one of `keys`, and `matches`."""

    title: str
    keys: Collection[str]
    matches: Callable[[RowView], bool]
    read: Callable[[RowView, ReadOptions], Reading]


def read_value(value: Any, shape: str, options: ReadOptions) -> Reading:
    """The conversation in a row's JSON, with a warning for all that it leaves out."""
    check_choice("format", shape, FORMATS)
    root = Node(_as_object(value))
    reading = _read(root, shape if shape in _TABLE else "auto", options)
    losses = [*reading.losses, *root.unread()]
    if not losses:
        return reading
    return reading._replace(losses=tuple(without_repeats(losses)))


def shape_of(value: Mapping[str, Any]) -> str:
    """The name of the shape that a row would be read as. Empty if it has none."""
    try:
        return _shape_of(RowView(Node(value)))
    except InputError:
        return ""


def _as_object(value: Any) -> Any:
    """The row as an object. A bare prompt, list or message is put under its usual key."""
    if isinstance(value, str):
        if native.is_prompt(value):
            return {"text": value}
        value = value_or_none(value) or value
    if native.is_prompt(value):
        return {"input_ids": value}
    if isinstance(value, list):
        if value and all(map(apis.is_tool, value)):
            return {"tools": value}
        return {"messages": [_without_nan(item) for item in value]}
    if is_message(value) and not is_reply(value):
        return {"messages": [_without_nan(value)]}
    return _without_nan(value)


def _without_nan(record: Any) -> Any:
    """pandas writes an empty cell as NaN."""
    if not isinstance(record, dict) or float not in map(type, record.values()):
        return record
    return {
        key: None if type(value) is float and math.isnan(value) else value
        for key, value in record.items()
    }


def _read(node: Node, name: str, options: ReadOptions) -> Reading:
    row = RowView(node)
    shape = _shape_of(row) if name == "auto" else name
    inner = _wrapped_conversation(row) if _may_be_wrapper(row, name, shape) else None
    if inner:
        reading = _read(inner, name, options)
    elif shape:
        reading = _TABLE[shape].read(row, options)
        if not reading.shape:
            reading = reading._replace(shape=shape)
    else:
        raise _no_conversation(row)
    return _with_marks(reading, row)


def _shape_of(row: RowView) -> str:
    """Empty if none matches."""
    for name, shape in _TABLE.items():
        if not row.keys.isdisjoint(shape.keys) and shape.matches(row):
            return name
    return ""


def _may_be_wrapper(row: RowView, given_name: str, shape: str) -> bool:
    """A shape that the user names is that of what a wrapper holds, such as a batch's `body`."""
    if given_name == "auto":
        return not shape
    return (
        given_name not in ("exchange", "request-log")
        and not row.message_list
        and not row.has(*PROMPT_COLUMNS)
    )


def _wrapped_conversation(row: RowView) -> Node | None:
    """A conversation under some key of a row, as an object or as JSON in a string."""
    for key, value in row.fields.items():
        inner = value
        if isinstance(value, str) and value.startswith("{"):
            inner = value_or_none(value)
        if not isinstance(inner, Mapping):
            continue
        if key in _REQUEST_KEYS or any(inner.get(column) for column in MESSAGE_COLUMNS):
            return row.node.ignore(ABOUT_AN_EXCHANGE).get(key).decoded()
    return None


def _no_conversation(row: RowView) -> InputError:
    if row.has(EVALUATION_KEY):
        return InputError("it is an evaluation's file. `harmony eval` runs it.")
    present = [
        key for key in (*MESSAGE_COLUMNS, *PROMPT_COLUMNS, *USER_COLUMNS) if key in row.fields
    ]
    if present and not row.has(*present):
        return row.node.get(present[0]).error("is empty.")
    found = ", ".join(map(str, list(row.fields)[:8])) or "nothing"
    problem = f'no "messages", "input", "prompt" or other conversation here; it holds {found}.'
    return row.node.error(problem) if row.node.path else InputError(problem)


def _with_marks(reading: Reading, row: RowView) -> Reading:
    """Apply what stands beside a conversation of any shape, and says whether to learn from it."""
    if row.keys.isdisjoint(_MARK_KEYS):
        return reading
    objections: list[InputError] = []
    if not marks.is_row_taught(row.node, objections):
        objections.append(
            InputError("it is marked as not to be taught: there is nothing to learn.")
        )
    if row.has(*marks.REASON_FIELDS):
        row.node.ignore(marks.REASON_FIELDS)
    if marks.unfinished_reason(row.fields):
        reading = reading.with_last_message_cut()
    # Beside a pair or a bare prompt, a label is no verdict on a reply.
    if row.has(*_LABEL_KEYS) and reading.rejected is None and not reading.is_prompt_only:
        for key in _LABEL_KEYS:
            reading = _with_label(reading, row.node.get(key))
    return reading.with_objections(objections) if objections else reading


def _with_label(reading: Reading, label: Node) -> Reading:
    if not label:
        return reading
    is_good = marks.flag_of(label.value)
    if is_good is None:
        problem = (
            f"{label.value!r:.40} is no label. Use {marks.UNDERSTOOD}. If the column is no verdict "
            "on the reply, rename it or keep it with --keep."
        )
        return reading.with_objections([label.error(problem)])
    label.take()
    return reading._replace(label=is_good and reading.label is not False)


def _read_exchange(row: RowView, options: ReadOptions) -> Reading:
    """The request's conversation, and the reply as its last turn."""
    reply = reply_in(row.node.ignore(ABOUT_AN_EXCHANGE))
    if reply is None:
        raise row.node.error('it has no "response" with a server\'s reply.')
    request = row.node.first(*_REQUEST_KEYS).decoded()
    if request:
        asked = _read(request, "auto", options)
    elif row.message_list or row.has("prompt", "input"):
        asked = _read_row_as_request(row, options)
    else:
        return read_reply(reply, options)._replace(shape="reply")
    try:
        answered = read_reply(reply, options)
    except InputError as error:  # A failed request is the one that people want to see.
        reply.take()
        return asked.with_losses([reply.warning(f"is left out. {error}")])
    return _followed_by(asked, answered)


def _read_row_as_request(row: RowView, options: ReadOptions) -> Reading:
    fields = {key: value for key, value in row.fields.items() if key not in REPLY_KEYS}
    row.node.ignore(tuple(fields))
    # What is said of the whole row is said of its reply, and is applied once that has been added.
    for key in (*_LABEL_KEYS, *marks.REASON_FIELDS, "status"):
        fields.pop(key, None)
    request = Node(fields)
    return _read(request, "auto", options).with_losses(request.unread())


def _followed_by(asked: Reading, answered: Reading) -> Reading:
    offset = len(asked.conversation.messages)
    asked.conversation.messages += answered.conversation.messages
    return asked._replace(
        shape="",
        is_prompt_only=False,
        losses=(*asked.losses, *answered.losses),
        repairs=(*asked.repairs, *answered.repairs),
        untaught=asked.untaught | {offset + index for index in answered.untaught},
        cut_short=asked.cut_short | {offset + index for index in answered.cut_short},
        objections=(*asked.objections, *answered.objections),
    )


# The first shape that matches counts, so one that says more stands before one that says less.
_TABLE = {
    "request-log": Shape(
        "the worker's log", (REQUEST_LOG_KEY,), lambda _: True, request_log.read_line
    ),
    "atif": Shape("an agent's trajectory in ATIF", ("steps",), agents.is_atif, agents.read_atif),
    "inspect": Shape(
        "a sample of inspect-ai", ("epoch",), inspect_ai.is_sample, inspect_ai.read_sample
    ),
    "otel": Shape(
        "a GenAI span of OpenTelemetry",
        opentelemetry.KEYS,
        opentelemetry.is_model_span,
        opentelemetry.read_span,
    ),
    "reply": Shape(
        "a server's reply",
        REPLY_MARKS,
        lambda row: is_reply(row.fields),
        lambda row, options: read_reply(row.node, options),
    ),
    "exchange": Shape(
        "a request with its reply",
        REPLY_KEYS,
        lambda row: reply_in(row.node) is not None,
        _read_exchange,
    ),
    "preference": Shape(
        "a preference pair", ("chosen", "rejected"), columns.is_preference, columns.read_preference
    ),
    "prompt": Shape(
        "a rendered prompt", native.PROMPT_FIELDS, native.is_prompt_row, native.read_prompt_row
    ),
    "bfcl": Shape("a row of BFCL", ("question",), columns.is_bfcl, columns.read_bfcl),
    "choices": Shape(
        "a question with choices",
        choices.QUESTION_KEYS,
        lambda row: choices.has_choices(row.fields),
        choices.read_row,
    ),
    "alpaca": Shape("an Alpaca row", ("instruction",), columns.is_alpaca, columns.read_completion),
    "completion": Shape(
        "a prompt and its completion",
        ("prompt", *ANSWER_COLUMNS),
        columns.is_completion,
        columns.read_completion,
    ),
    "speakers": Shape(
        "a column for each speaker",
        USER_COLUMNS,
        columns.is_speakers,
        columns.read_speakers,
    ),
    "codex": Shape("a Codex rollout log", LIST_COLUMNS, agents.is_codex, agents.read_codex),
    "claude-code": Shape(
        "a Claude Code session", LIST_COLUMNS, claude_code.is_session, claude_code.read_session
    ),
    "lm-studio": Shape(
        "a chat of LM Studio", ("messages",), lm_studio.is_chat, lm_studio.read_chat
    ),
    "sharegpt": Shape("ShareGPT", LIST_COLUMNS, columns.is_sharegpt, columns.read_sharegpt),
    "converse": Shape(
        "a Bedrock Converse request", ("messages",), apis.is_converse, apis.read_converse
    ),
    "harmony": Shape("Harmony JSON", LIST_COLUMNS, native.is_harmony, native.read_harmony),
    "anthropic": Shape(
        "an Anthropic Messages request", ("messages",), apis.is_anthropic, apis.read_anthropic
    ),
    "openai": Shape("OpenAI messages", LIST_COLUMNS, apis.is_openai, apis.read_openai),
    "tools": Shape("a list of tools", ("tools", "result", "name"), apis.is_tools, apis.read_tools),
}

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
