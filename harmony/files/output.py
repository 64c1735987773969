"""Model output, or a prompt, out of whatever it was saved in."""

import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple

from harmony.chat import Conversation, Message
from harmony.encoding import HarmonyEncoding
from harmony.errors import HarmonyError, InputError, InputWarning, check_choice
from harmony.files import captures, tables
from harmony.files.errors import FileError
from harmony.files.printed import IDS, LOG_LINE, ids_in, read_printed
from harmony.files.reading import ReadOptions
from harmony.files.records import REQUEST_LOG_KEY, are_ids, value_or_none
from harmony.files.replies import (
    Choice,
    choices_of,
    is_raw_output,
    is_reply,
    read_choice,
    reply_in,
)
from harmony.files.rows import SEVERAL_VALUES, Row, read_rows, stream_rows, suffix_of
from harmony.files.shapes.native import is_prompt
from harmony.files.shapes.request_log import LoggedRequest, is_line, read_asked
from harmony.files.shapes.table import FORMATS, SHAPES, shape_of
from harmony.files.shapes.view import MESSAGE_COLUMNS
from harmony.files.text import bounded_chunks, check_decoded, decode_text, without_fence
from harmony.limits import MAX_INPUT_BYTES
from harmony.parse.recovery import QUOTED
from harmony.render.options import RenderConversationConfig
from harmony.wire.framing import EVENT_STREAM
from harmony.wire.requests.node import Node, without_repeats

OUTPUT_FORMATS = (*FORMATS, "text")

_ID_KEYS = ("tokens", "token_ids", "output_ids", "input_ids", "prompt_token_ids", "ids")
_TEXT_KEYS = ("output", "text", "completion", "response", "content", "prompt")
_LOG_KEYS = ("level", "levelname", "severity", "logger")
_REPLY_SHAPES = ("reply", "stream")
# The shapes that a model's own JSON may have by chance, as in `{"question": ..., "answer": ...}`.
_LIKE_AN_ANSWER = ("completion", "speakers", "tools")
_WITH_A_COPY_OF_THE_REPLY = ("inspect", "otel")
_LIKE_A_REPLY = re.compile(
    r'(?s)\s*(?:(?://|#)[^\n]*\s*)?{\s*".{0,500}?'
    r'(?:"object"\s*:\s*"(?:chat\.|text_)?(?:completion|response)'
    r'|choices"\s*:\s*\[\s*{\s*"(?:index|message|finish_reason)")'
)
# A crash may have cut the first lines anywhere.
_REQUEST_LOG = re.compile(rf'\ufeff?(?:{{[^\n]{{0,20}}\n)*{{"{REQUEST_LOG_KEY}"')
_KEEP_REASONING = RenderConversationConfig(auto_drop_analysis=False)


class Output(NamedTuple):
    """Text or token ids for `parse`. `label` tells apart several from one file."""

    value: str | list[int]
    shape: str
    label: str = ""
    warnings: tuple[InputWarning, ...] = ()
    error: FileError | None = None  # Of a line that could not be read; the value is then empty.
    request: Sequence[Message] = ()  # What it answers, if the file says so.

    def tokens(self, encoding: HarmonyEncoding) -> list[int]:
        """The value as ids. A control token that the text only quotes stays text."""
        if not isinstance(self.value, str):
            return self.value
        if "`" not in self.value and "~~~" not in self.value:
            return encoding.encode(self.value, allowed_special="all")
        parsed = encoding.parse(self.value)
        tokens = []
        start = 0
        for quoted in (found for found in parsed.diagnostics if found.code == QUOTED.code):
            tokens += encoding.encode(parsed.text[start : quoted.start], allowed_special="all")
            tokens += encoding.encode(parsed.text[quoted.start : quoted.end], disallowed_special=())
            start = quoted.end
        return tokens + encoding.encode(parsed.text[start:], allowed_special="all")


def read_outputs(data: bytes | str, name: str = "input", shape: str = "auto") -> list[Output]:
    """Every output in a file. With `shape="text"`, all but bare token ids stays as it is."""
    check_choice("format", shape, OUTPUT_FORMATS)
    if shape == "text":
        text = decode_text(data, name)
        ids = ids_in(text, name)
        return [Output(text, "text") if ids is None else Output(ids, "ids")]
    if isinstance(data, bytes) and data.startswith(tables.PARQUET_MAGIC):
        return _outputs_of_rows(read_rows(data, name, shape), shape)
    text = "".join(bounded_chunks(data, name))
    rows = _wrapping_rows(text, name, shape)
    if rows:
        return _outputs_of_rows(rows, shape)
    if isinstance(data, bytes):
        check_decoded(text, name, 1)
    entries = read_printed(text, name)
    outputs = []
    for entry in entries:
        label = f"line {entry.line}" if len(entries) > 1 else ""
        outputs.append(Output(entry.value, entry.shape, label, _as_warnings(entry.changes)))
    return outputs


def is_request_log(start: bytes) -> bool:
    """Whether a file that starts so is the worker's log, which may be of any size."""
    return bool(_REQUEST_LOG.match(start.decode(errors="replace")))


def stream_outputs(rows: Iterable[Row], shape: str = "auto") -> Iterator[Output]:
    """The outputs in some rows, as they are read. Each is labelled with its line."""
    for row in rows:
        yield from _labelled_outputs(row, shape, f"line {row.line}")


def read_output(
    data: bytes | str,
    name: str = "input",
    *,
    on_guess: Callable[[str], object] | None = None,
    exact: bool = False,
) -> str | list[int]:
    """Text or token ids, ready for `parse`. `on_guess` hears of each change made to the text.

    With `exact`, nothing is changed: all but bare token ids comes back as it is.
    """
    first, *others = read_outputs(data, name, "text" if exact else "auto")
    if first.error:
        raise first.error
    if on_guess:
        if first.shape not in ("text", "ids") and not first.warnings:
            on_guess(f"{name} was read as {SHAPES[first.shape]}.")
        for warning in first.warnings:
            on_guess(str(warning))
        if others:
            on_guess(f"{name} holds {1 + len(others):,} outputs, of which this is the first.")
    return first.value


def holds_output(data: bytes | str | BinaryIO, name: str = "input") -> bool:
    """Whether a file holds what a model wrote, as against conversations or prompts.

    It is false of a file that is neither. Of a seekable binary file whose first row is a
    conversation, only that row is read.
    """
    if not isinstance(data, bytes | str):
        data.seek(0)
    with suppress(HarmonyError):
        row = _first_row(data, name)
        return not row.is_prompt and row.read().shape in _REPLY_SHAPES
    if not isinstance(data, bytes | str):
        data.seek(0)
        data = data.read(MAX_INPUT_BYTES + 1)
    try:
        first = read_outputs(data, name)[0]
    except HarmonyError:
        return False
    if first.shape in _REPLY_SHAPES:
        return True
    if first.shape in ("ids", "log"):
        return not is_prompt(first.value)
    is_json = str(first.value).lstrip().startswith(("{", "["))
    return first.shape == "text" and not is_json and is_raw_output(first.value)


def _first_row(data: bytes | str | BinaryIO, name: str) -> Row:
    if isinstance(data, str):
        return read_rows(data, name)[0]
    return next(stream_rows(io.BytesIO(data) if isinstance(data, bytes) else data, name))


def _wrapping_rows(text: str, name: str, shape: str) -> list[Row]:
    """The rows that the outputs are in. There are none if the text is the output itself."""
    # A reply that is cut or damaged must be refused, not read as if the model had written it.
    is_wrapped = _LIKE_A_REPLY.match(text) or _REQUEST_LOG.match(text)
    if shape != "auto" or suffix_of(name) in tables.CSV_SUFFIXES or is_wrapped:
        return read_rows(text, name, shape)
    inside = without_fence(text).lstrip()
    if not _may_hold_rows(inside):
        return []
    try:
        rows = read_rows(text, name, shape)
    except FileError:
        if inside.startswith(("{", "[", '"')):  # A model's own JSON may be damaged.
            return []
        raise
    # A model may write JSON too, so most rows must show that they hold output or a chat.
    are_wrappers = bool(rows[0].container) or 2 * sum(map(_is_wrapper, rows)) >= len(rows)
    return rows if are_wrappers else []


def _may_hold_rows(text: str) -> bool:
    if IDS.fullmatch(text.rstrip()):
        return bool(SEVERAL_VALUES.match(text))
    if captures.CURL.match(text):  # If a stop token ends it, the model wrote the command.
        return "{" in text and not is_raw_output(text[-40:])
    if text.startswith(("{", "[", '"')):
        return True
    if EVENT_STREAM.match(text):
        return '{"' in text or '{ "' in text
    return bool(LOG_LINE.match(text)) and any(captures.logged_records(text))


def _is_wrapper(row: Row) -> bool:
    value = value_or_none(row.text)
    if isinstance(value, str) or are_ids(value):
        return is_raw_output(value)
    if isinstance(value, Mapping) and (is_reply(value) or any(_logged(value, row.name))):
        return True
    try:
        return row.read().shape not in _LIKE_AN_ANSWER
    except InputError:
        return isinstance(value, Mapping) and isinstance(value.get("messages"), list)


def _outputs_of_rows(rows: list[Row], shape: str) -> list[Output]:
    outputs: list[Output] = []
    for row in rows:
        outputs += _labelled_outputs(row, shape, f"line {row.line}" if len(rows) > 1 else "")
    if outputs[0].error and all(output.error for output in outputs):
        raise outputs[0].error
    return outputs


def _labelled_outputs(row: Row, shape: str, place: str) -> Iterator[Output]:
    try:
        found = _outputs_of_row(row, shape)
    except FileError as error:
        found = [Output("", row.container or "text", error=error)]
    except InputError as error:
        placed = FileError(str(error), row.name, row.line)
        found = [Output("", row.container or "text", error=placed)]
    for output in found:
        yield output._replace(label=", ".join(filter(None, (place, output.label))))


def _outputs_of_row(row: Row, shape: str) -> list[Output]:
    value = row.value()
    if is_line(value):
        return _outputs_of_request(LoggedRequest(value))
    if are_ids(value):
        return [Output(ids_in(row.text, row.name) or [], "ids")]
    if isinstance(value, str) and shape == "auto" and not value.startswith("{"):
        changes = (
            [] if row.is_prompt else ["The text was taken from between quotes, and unescaped."]
        )
        return [Output(value, "text", warnings=_as_warnings(changes))]
    if isinstance(value, Mapping) and shape in ("auto", "reply", "exchange", row.container):
        outputs = _outputs_in_object(value, row)
        if outputs:
            return outputs
    reading = row.read(shape, keep_reasoning=True)
    tokens = _tokens_of(reading.conversation)
    return [Output(tokens, reading.shape, warnings=tuple(reading.warnings))]


def _outputs_of_request(request: LoggedRequest) -> list[Output]:
    """Each try at each choice of a request in the worker's log."""
    asked: list[Message] = []
    with suppress(InputError):  # A raw prompt need be no conversation.
        asked = read_asked(request).conversation.messages
    outputs = []
    for choice, turn in enumerate(request.turns):
        for number, tokens in enumerate(turn.tries, 1):
            label = request.id
            if len(request.turns) > 1:
                label += f", choice {choice}"
            if len(turn.tries) > 1:
                label += f", try {number}"
            outputs.append(Output(tokens, "request-log", label, request=asked))
    outputs = outputs or [Output([], "request-log", request.id)]
    if request.failure:
        outputs[-1] = outputs[-1]._replace(warnings=_as_warnings([request.failure]))
    return outputs


def _outputs_in_object(value: Mapping[str, Any], row: Row) -> list[Output]:
    """The choices of a server's reply, or the texts in a log's entry. Empty for a conversation."""
    if shape_of(value) in _WITH_A_COPY_OF_THE_REPLY:
        return []
    root = Node(value)
    reply = root if is_reply(value) else reply_in(root)
    if reply is not None:
        return _outputs_of_reply(reply, row.container or "reply")
    logged = list(_logged(value, row.name))
    outputs = []
    for found in logged:
        warnings = _as_warnings([f'The text was taken from "{found.key}".', *found.changes])
        outputs.append(Output(found.value, "log", found.key if len(logged) > 1 else "", warnings))
    return outputs


def _outputs_of_reply(reply: Node, shape: str) -> list[Output]:
    choices = choices_of(reply)
    outputs = []
    for number, choice in enumerate(choices):
        label = f"choice {number}" if len(choices) > 1 else ""
        outputs.append(_output_of_choice(choice, shape)._replace(label=label))
    first = outputs[0]
    outputs[0] = first._replace(warnings=(*first.warnings, *without_repeats(reply.unread())))
    return outputs


def _output_of_choice(choice: Choice, shape: str) -> Output:
    if choice.unparsed is not None:
        choice.node.take()
        return Output(choice.unparsed, shape, warnings=tuple(choice.warnings()))
    # The server has parsed it already, so it is written out again.
    reading = read_choice(choice, ReadOptions(keep_reasoning=True))
    tokens = _tokens_of(reading.conversation)
    if choice.unfinished_reason:
        tokens = tokens[:-1]  # Without its stop token, the parser sees that it was cut.
    return Output(tokens, shape, warnings=reading.losses)


def _tokens_of(conversation: Conversation) -> list[int]:
    return ReadOptions().encoding.render_conversation_for_training(conversation, _KEEP_REASONING)


def _as_warnings(sentences: Iterable[str]) -> tuple[InputWarning, ...]:
    return tuple(InputWarning(sentence) for sentence in sentences)


class _Logged(NamedTuple):
    """Output in a log's entry: where it stands, and what was done to its text."""

    key: str
    value: str | list[int]
    changes: tuple[str, ...] = ()


def _logged(entry: Mapping[str, Any], name: str, above: str = "") -> Iterator[_Logged]:
    """The ids, or the texts with tokens, at any depth of a log's JSON entry. Output comes first."""
    if any(entry.get(column) for column in MESSAGE_COLUMNS):
        return
    for key in _ID_KEYS:
        ids = ids_in(json.dumps(entry[key]), name) if isinstance(entry.get(key), list) else None
        if ids:
            yield _Logged(above + key, ids)
            return
    is_log = any(key in entry for key in _LOG_KEYS)
    for key in dict.fromkeys((*_TEXT_KEYS, *entry)):
        value = entry.get(key)
        if isinstance(value, list):
            texts = (item for item in value if isinstance(item, str) and is_raw_output(item))
            for position, text in enumerate(texts):
                yield _Logged(f"{above}{key}[{position}]", text)
        elif isinstance(value, Mapping):
            yield from _logged(value, name, f"{above}{key}.")
        elif isinstance(value, str) and key in _TEXT_KEYS and (is_log or is_raw_output(value)):
            yield _Logged(above + key, value)
        elif isinstance(value, str) and is_raw_output(value):
            printed = read_printed(value, name)[0]
            yield _Logged(above + key, printed.value, printed.changes)
