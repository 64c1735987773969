"""Model output, or a prompt, out of whatever it was saved in."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from harmony.chat import Conversation
from harmony.encoding import HarmonyEncoding
from harmony.errors import InputError, InputWarning, check_choice
from harmony.files import captures, tables
from harmony.files.errors import FileError
from harmony.files.printed import IDS, LOG_LINE, ids_in, read_printed
from harmony.files.reading import ReadOptions
from harmony.files.records import value_or_none
from harmony.files.replies import Choice, choices_of, is_reply
from harmony.files.rows import SEVERAL_VALUES, Row, read_rows, suffix_of
from harmony.files.shapes.columns import MESSAGE_COLUMNS
from harmony.files.shapes.native import is_prompt
from harmony.files.shapes.table import FORMATS, SHAPES, is_raw_output, read_choice, reply_in
from harmony.files.text import bounded_chunks, check_decoded, decode_text, without_fence
from harmony.parse.recovery import QUOTED
from harmony.render.options import RenderConversationConfig
from harmony.wire.framing import EVENT_STREAM
from harmony.wire.requests.node import Node, without_repeats

OUTPUT_FORMATS = (*FORMATS, "text")

_ID_KEYS = ("tokens", "token_ids", "output_ids", "input_ids", "prompt_token_ids", "ids")
_TEXT_KEYS = ("output", "text", "completion", "response", "content", "prompt")
_LOG_KEYS = ("level", "levelname", "severity", "logger")
_REPLY_SHAPES = ("reply", "stream")
_LIKE_AN_ANSWER = ("completion", "tools")  # `{"question": ..., "answer": ...}`
_LIKE_A_REPLY = re.compile(
    r'(?s)\s*(?:(?://|#)[^\n]*\s*)?{\s*".{0,500}?'
    r'(?:"object"\s*:\s*"(?:chat\.|text_)?(?:completion|response)'
    r'|choices"\s*:\s*\[\s*{\s*"(?:index|message|finish_reason)")'
)
_KEEP_REASONING = RenderConversationConfig(auto_drop_analysis=False)


class Output(NamedTuple):
    """Text or token ids for `parse`. `label` tells apart several from one file."""

    value: str | list[int]
    shape: str
    label: str = ""
    warnings: tuple[InputWarning, ...] = ()
    error: FileError | None = None  # Of a line that could not be read; the value is then empty.

    def tokens(self, encoding: HarmonyEncoding) -> list[int]:
        """The value as ids. A control token that the text only quotes stays text."""
        if not isinstance(self.value, str):
            return self.value
        if "`" not in self.value and "~~~" not in self.value:
            return encoding.encode(self.value, allowed_special="all")
        parsed = encoding.parse(self.value)
        quoted = (d for d in parsed.diagnostics if d.code == QUOTED.code)
        tokens, start = [], 0
        for diagnostic in quoted:
            tokens += encoding.encode(parsed.text[start : diagnostic.start], allowed_special="all")
            tokens += encoding.encode(
                parsed.text[diagnostic.start : diagnostic.end], disallowed_special=()
            )
            start = diagnostic.end
        return tokens + encoding.encode(parsed.text[start:], allowed_special="all")


def read_outputs(data: bytes | str, name: str = "input", shape: str = "auto") -> list[Output]:
    """Every output in a file. With `shape="text"`, all but bare token ids stays as it is."""
    check_choice("format", shape, OUTPUT_FORMATS)
    if shape == "text":
        text = decode_text(data, name)
        ids = ids_in(text, name)
        return [Output(text, "text") if ids is None else Output(ids, "ids")]
    is_parquet = isinstance(data, bytes) and data.startswith(tables.PARQUET_MAGIC)
    text = "" if is_parquet else "".join(bounded_chunks(data, name))
    is_table = is_parquet or suffix_of(name) in tables.CSV_SUFFIXES
    # A reply that is cut or damaged must be refused, not read as if the model had written it.
    must_be_rows = is_table or shape != "auto" or bool(_LIKE_A_REPLY.match(text))
    if must_be_rows or _may_hold_rows(text):
        try:
            rows = read_rows(data if is_parquet else text, name, shape)
        except FileError:
            if must_be_rows or not without_fence(text).lstrip().startswith(("{", "[", '"')):
                raise
            rows = []
        if rows and (must_be_rows or _are_wrappers(rows)):
            return _outputs_of_rows(rows, shape)
    if isinstance(data, bytes):
        check_decoded(text, name, 1)
    printed = read_printed(text, name)
    return [
        Output(
            p.value,
            p.shape,
            f"line {p.line}" if len(printed) > 1 else "",
            tuple(map(InputWarning, p.changes)),
        )
        for p in printed
    ]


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


def holds_output(data: bytes | str, name: str = "input") -> bool:
    """Whether a file holds what a model wrote, as against conversations or prompts."""
    try:
        row = read_rows(data, name)[0]
        if row.is_prompt or row.read().shape not in _REPLY_SHAPES:
            return False
    except InputError:
        pass
    try:
        first = read_outputs(data, name)[0]
    except InputError:
        return False
    if first.shape in (*_REPLY_SHAPES, "ids", "log"):
        return first.shape in _REPLY_SHAPES or not is_prompt(first.value)
    is_json = str(first.value).lstrip().startswith(("{", "["))
    return first.shape == "text" and not is_json and is_raw_output(first.value)


def _may_hold_rows(text: str) -> bool:
    text = without_fence(text).lstrip()
    if IDS.fullmatch(text.rstrip()):
        return bool(SEVERAL_VALUES.match(text))
    if captures.CURL.match(text):
        return "{" in text and not is_raw_output(text[-40:])
    return bool(
        text.startswith(("{", "[", '"'))
        or (EVENT_STREAM.match(text) and '{"' in text.replace('{ "', '{"'))
        or (captures.CURL.match(text) and "{" in text and not is_raw_output(text[-40:]))
        or (LOG_LINE.match(text) and any(captures.logged_records(text)))
    )


def _outputs_of_rows(rows: list[Row], shape: str) -> list[Output]:
    outputs: list[Output] = []
    for row in rows:
        try:
            found = list(_outputs_of_row(row, shape))
        except InputError as error:
            placed = (
                error if isinstance(error, FileError) else FileError(str(error), row.name, row.line)
            )
            found = [Output("", row.container or "text", error=placed)]
        place = f"line {row.line}" if len(rows) > 1 else ""
        outputs += [o._replace(label=", ".join(filter(None, (place, o.label)))) for o in found]
    if outputs[0].error and all(output.error for output in outputs):
        raise outputs[0].error
    return outputs


def _are_wrappers(rows: list[Row]) -> bool:
    """A model may write JSON too, so most rows must show that they hold output or a chat."""
    return bool(rows[0].container) or 2 * sum(map(_is_wrapper, rows)) >= len(rows)


def _are_ids(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(type(item) is int for item in value)


def _is_wrapper(row: Row) -> bool:
    value = value_or_none(row.text)
    if isinstance(value, str) or _are_ids(value):
        return is_raw_output(value)
    if isinstance(value, Mapping) and (is_reply(value) or any(_logged(value, row.name))):
        return True
    try:
        return row.read().shape not in _LIKE_AN_ANSWER
    except InputError:
        return isinstance(value, Mapping) and isinstance(value.get("messages"), list)


def _outputs_of_row(row: Row, shape: str) -> Iterator[Output]:
    value = row.value()
    if _are_ids(value):
        yield Output(ids_in(row.text, row.name) or [], "ids")
        return
    if isinstance(value, str) and shape == "auto" and not value.startswith("{"):
        change = InputWarning("The text was taken from between quotes, and unescaped.")
        yield Output(value, "text", warnings=() if row.is_prompt else (change,))
        return
    if isinstance(value, Mapping) and shape in ("auto", "reply", "exchange", row.container):
        root = Node(value)
        if (reply := root if is_reply(value) else reply_in(root)) is not None:
            yield from _outputs_of_reply(reply, row.container or "reply")
            return
        if logged := list(_logged(value, row.name)):
            for key, held, changes in logged:
                warnings = tuple(map(InputWarning, (f'The text was taken from "{key}".', *changes)))
                yield Output(held, "log", key if len(logged) > 1 else "", warnings)
            return
    reading = row.read(shape, keep_reasoning=True)
    yield Output(_tokens_of(reading.conversation), reading.shape, warnings=tuple(reading.warnings))


def _outputs_of_reply(reply: Node, shape: str) -> list[Output]:
    choices = choices_of(reply)
    outputs = [
        _output_of_choice(choice, shape)._replace(label=f"choice {at}" if len(choices) > 1 else "")
        for at, choice in enumerate(choices)
    ]
    first = outputs[0]
    outputs[0] = first._replace(warnings=(*first.warnings, *without_repeats(reply.unread())))
    return outputs


def _output_of_choice(choice: Choice, shape: str) -> Output:
    if choice.raw is not None and is_raw_output(choice.raw):
        choice.node.take()
        return Output(choice.raw, shape)
    # The server has parsed it already, so it is written out again.
    reading = read_choice(choice, ReadOptions(keep_reasoning=True))
    tokens = _tokens_of(reading.conversation)
    return Output(tokens[:-1] if choice.was_cut else tokens, shape, warnings=reading.losses)


def _tokens_of(conversation: Conversation) -> list[int]:
    return ReadOptions().encoding.render_conversation_for_training(conversation, _KEEP_REASONING)


def _logged(
    entry: Mapping[str, Any], name: str, above: str = ""
) -> Iterator[tuple[str, str | list[int], tuple[str, ...]]]:
    """The ids, or the texts with tokens, at any depth of a log's JSON entry. Output comes first."""
    if any(map(entry.get, MESSAGE_COLUMNS)):
        return
    for key in _ID_KEYS:
        if isinstance(entry.get(key), list) and (ids := ids_in(json.dumps(entry[key]), name)):
            yield above + key, ids, ()
            return
    is_log = any(key in entry for key in _LOG_KEYS)
    for key in dict.fromkeys((*_TEXT_KEYS, *entry)):
        value = entry.get(key)
        if isinstance(value, list):
            texts = (item for item in value if isinstance(item, str) and is_raw_output(item))
            yield from ((f"{above}{key}[{at}]", text, ()) for at, text in enumerate(texts))
        elif isinstance(value, Mapping):
            yield from _logged(value, name, f"{above}{key}.")
        elif isinstance(value, str) and key in _TEXT_KEYS and (is_log or is_raw_output(value)):
            yield above + key, value, ()
        elif isinstance(value, str) and is_raw_output(value):
            printed = read_printed(value, name)[0]
            yield above + key, printed.value, printed.changes
