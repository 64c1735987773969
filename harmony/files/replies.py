"""What servers send back, whole or as a stream that was saved.

The servers are those with one of OpenAI's three APIs, Anthropic's, Bedrock's Converse or Ollama's,
and the native routes of llama.cpp, vLLM and TGI.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from harmony.errors import InputWarning
from harmony.files.reading import Reading, ReadOptions, new_history, reading_of
from harmony.files.records import Record, are_ids, at_path, record_of, value_or_none
from harmony.nesting import Json
from harmony.tokens import find_special_tokens
from harmony.wire.endings import ending_of
from harmony.wire.errors import error_in, read_failure
from harmony.wire.framing import EVENT_STREAM, frames_of
from harmony.wire.merging import REASONING_FIELDS
from harmony.wire.requests import converse, known_fields, marks
from harmony.wire.requests.answers import UNPARSED_HARMONY, is_unparsed_harmony
from harmony.wire.requests.anthropic import add_blocks
from harmony.wire.requests.history import History
from harmony.wire.requests.node import Node
from harmony.wire.requests.openai import add_assistant, add_item
from harmony.wire.streams import StreamedReply

# A reply has at least one of these keys.
REPLY_MARKS = frozenset(
    ("choices", "output", "stop_reason", "done", "stop", "outputs", "generated_text", "error")
)
# Where a row of a log keeps the reply, and what else it says of the exchange.
REPLY_KEYS = ("response", "reply", "response_body", "result", "output", "completion")
ABOUT_AN_EXCHANGE = known_fields.LABELS | {
    *("method", "path", "endpoint", "headers", "status", "status_code", "msg", "event", "type"),
}

# What a server says about its reply: none of it is the model's text.
_ABOUT_A_REPLY = known_fields.REQUEST | {
    *marks.REASON_FIELDS,
    *("object", "type", "role", "status", "system_fingerprint", "error", "error_details"),
    *("native_finish_reason", "stop_sequence", "stop_type", "stopping_word"),
    *("logprobs", "prompt_logprobs", "token_ids", "prompt_token_ids", "tokens", "context"),
    *("timings", "generation_settings", "incomplete_details", "output_text", "obfuscation"),
    *("content_filter_results", "prompt_filter_results", "x_groq", "harmony", "billing"),
    *("ResponseMetadata", "metrics", "performanceConfig", "serviceTier"),
    # Responses repeats its request.
    *("instructions", "tools", "text", "reasoning", "previous_response_id", "prompt", "details"),
}
_STRIPPED_HEADER = re.compile(r"assistant(?:final|commentary|analysis| to=)")


# Whole replies


def is_list_with(value: object, *keys: str) -> bool:
    """Whether it is a list whose first item has one of these keys."""
    first = value[0] if isinstance(value, list) and value else None
    return isinstance(first, Mapping) and not first.keys().isdisjoint(keys)


_REPLY_EVIDENCE: dict[str, Callable[[Mapping[str, Any]], object]] = {
    "OpenAI's Completions": lambda reply: (
        is_list_with(reply.get("choices"), "message", "text", "delta", "index")
        or (reply.get("choices") == [] and "usage" in reply)
    ),
    "OpenAI's Responses": lambda reply: (
        reply.get("object") == "response"
        or ("input" not in reply and is_list_with(reply.get("output"), "type"))
    ),
    "Anthropic's Messages": lambda reply: reply.get("type") == "message" and "stop_reason" in reply,
    "Bedrock's Converse": lambda reply: "stopReason" in reply and _is_converse(reply),
    "Ollama": lambda reply: "done" in reply and ("response" in reply or "message" in reply),
    "llama.cpp": lambda reply: "content" in reply and isinstance(reply.get("stop"), bool),
    "vLLM's offline output": lambda reply: is_list_with(reply.get("outputs"), "token_ids"),
    "TGI": lambda reply: isinstance(reply.get("generated_text"), str),
    "an error": lambda reply: (
        reply.keys() <= {"error", "type", "request_id"}
        and is_list_with([reply.get("error")], "message")
    ),
}


def is_reply(value: object) -> bool:
    if not isinstance(value, Mapping) or REPLY_MARKS.isdisjoint(value):
        return False
    return any(is_marked(value) for is_marked in _REPLY_EVIDENCE.values())


def reply_in(row: Node) -> Node | None:
    """The server's reply in a row of a log, or in a line of a batch's output."""
    for key in REPLY_KEYS:
        value = row.mapping().get(key)
        if isinstance(value, str) and (value.startswith("{") or EVENT_STREAM.match(value)):
            value = reply_in_text(value)
        if is_reply(at_path(value, "body")):
            return row.get(key).decoded().ignore(ABOUT_AN_EXCHANGE).get("body")
        if is_reply(value):
            reply = row.get(key)
            reply.value = value
            return reply
    return None


def reply_in_text(body: str) -> Any:
    """The reply in a body of JSON, server-sent events or JSON Lines. Any other stays as it is."""
    whole = value_or_none(body)
    if whole is not None:
        return whole
    for record in stream_records(body):
        reply = value_or_none(record.text)
        if is_reply(reply):
            return reply
    return body


class Choice(NamedTuple):
    """One of a reply's alternatives."""

    node: Node
    # Its text or token ids, if the server sent nothing that it had parsed out of them.
    raw: str | list[int] | None
    # Writes it into a conversation.
    add: Callable[[History], object]
    # The server's word for why it is not whole, if it is not.
    unfinished_reason: str | None

    @property
    def unparsed(self) -> str | list[int] | None:
        """`raw`, if that is the model's own tokens, with the control ones or without."""
        return self.raw if is_raw_output(self.raw) else None

    def warnings(self) -> list[InputWarning]:
        """What its messages alone would not tell a reader."""
        warnings = []
        reason = self.unfinished_reason
        if reason and ending_of(reason) != "length":
            warnings.append(self.node.warning(f'the reply is not whole: it ended in "{reason}".'))
        # A chat route should have parsed it. Of stripped tokens, the parser tells by itself.
        message = self.node.first("message", "delta")
        if message and isinstance(self.raw, str) and find_special_tokens(self.raw):
            warnings.append(message.get("content").warning(UNPARSED_HARMONY))
        return warnings


def is_raw_output(value: object) -> bool:
    """Whether it is token ids, or text with control tokens or with the traces of stripped ones."""
    if not isinstance(value, str):
        return isinstance(value, list)
    has_tokens = bool(_STRIPPED_HEADER.search(value) or find_special_tokens(value))
    return has_tokens or is_unparsed_harmony(value)


def choices_of(reply: Node) -> list[Choice]:
    fields = reply.ignore(_ABOUT_A_REPLY).mapping()
    error = error_in(dict(fields))
    said = read_failure(error, None).message if error else None
    if said and not any(fields.get(key) for key in ("choices", "output", "content", "response")):
        raise reply.get("error").error(f"the server sent no reply, but this error: {said}")
    alternatives = reply.first("choices", "outputs")
    if alternatives and not alternatives.value:
        raise alternatives.error("the reply holds no choice.")
    nodes = alternatives.items() if alternatives else [reply]
    choices = [_choice(node.ignore(_ABOUT_A_REPLY)) for node in nodes]
    if said:
        return [choice._replace(unfinished_reason=f"error: {said}") for choice in choices]
    return choices


def _choice(node: Node) -> Choice:
    fields = node.mapping()
    reason = _unfinished_reason(fields)
    if _is_converse(fields):
        add = partial(converse.add_message, node.get("output").get("message"))
        return Choice(node, None, add, reason)
    if isinstance(fields.get("output"), list):
        return Choice(node, None, partial(_add_items, node.get("output")), reason)
    if isinstance(fields.get("content"), list):
        add = partial(add_blocks, "assistant", node.get("content"), may_leave_out=True)
        return Choice(node, None, add, reason)
    message = (node.first("message", "delta") or node).ignore(known_fields.MESSAGE | {"role"})
    content = message.first("content", "text", "response", "generated_text")
    was_parsed = any(message.mapping().get(key) for key in ("tool_calls", *REASONING_FIELDS))
    ids = fields.get("token_ids") or fields.get("tokens")
    raw: str | list[int] | None = None
    if are_ids(ids):
        raw = ids
    elif isinstance(content.value, str) and not was_parsed:
        raw = content.value
    return Choice(node, raw, partial(add_assistant, message, content), reason)


def _is_converse(reply: Mapping[str, Any]) -> bool:
    return isinstance(at_path(reply, "output", "message"), Mapping)


def _unfinished_reason(choice: Mapping[str, Any]) -> str | None:
    if choice.get("done") is False or choice.get("stop") is False:  # A stream that broke off.
        return "incomplete"
    if choice.get("stop_type") == "limit" or choice.get("stopped_limit"):  # llama.cpp.
        return "length"
    details = choice.get("details")  # TGI.
    return marks.unfinished_reason(details if isinstance(details, Mapping) else choice)


def _add_items(items: Node, history: History) -> None:
    for item in items.items():
        add_item(item, history)


def read_reply(reply: Node, options: ReadOptions) -> Reading:
    """The assistant's messages in a reply's first choice."""
    first, *others = choices_of(reply)
    reading = read_choice(first, options)
    for other in others:
        other.node.take()
    return reading.with_losses(
        other.node.warning("only the first choice is read here.") for other in others
    )


def read_choice(choice: Choice, options: ReadOptions) -> Reading:
    """The assistant's messages in one choice of a reply."""
    was_cut = choice.unfinished_reason is not None
    if choice.unparsed is not None:
        choice.node.take()
        parsed = options.encoding.parse(choice.unparsed)
        # Servers withhold the stop token, so its lack is no fault of a reply that ended well.
        repairs = [found for found in parsed.diagnostics if was_cut or found.code != "cut-in-body"]
        reading = Reading(parsed.conversation, repairs=tuple(repairs), knows_tools=False)
    else:
        history = new_history(is_log=True)
        choice.add(history)
        reading = _without_system_message(reading_of(history, options))
    reading = reading.with_losses(choice.warnings())
    return reading.with_last_message_cut() if was_cut else reading


def _without_system_message(reading: Reading) -> Reading:
    del reading.conversation.messages[0]
    return reading._replace(
        untaught=frozenset(index - 1 for index in reading.untaught),
        cut_short=frozenset(index - 1 for index in reading.cut_short),
    )


# Saved streams


def is_chunk(value: object) -> bool:
    """Whether it is a piece of a streamed reply, and cannot be a whole one."""
    if not isinstance(value, Mapping):
        return False
    kind = str(value.get("type"))
    if kind.startswith(("response.", "content_block_", "message_")) or kind == "ping":
        return True
    if value.get("object") == "chat.completion.chunk":
        return True
    if is_list_with(value.get("choices"), "delta"):
        return not value["choices"][0].get("message")
    if is_list_with(value.get("choices"), "text"):
        # A piece of a completion looks like a whole one, but says that it has no end yet.
        return value["choices"][0].get("finish_reason", "") is None
    return (value.get("done") is False or value.get("stop") is False) and is_reply(value)


class SavedStream:
    """The chunks of one reply. Streams are often saved one after another, with nothing between."""

    def __init__(self, line: int) -> None:
        self._line = line
        self._reply = StreamedReply()
        self._last: Json = {}
        self._begun: set[str] = set()
        self._finished: set[str] = set()

    @property
    def is_open(self) -> bool:
        """Whether its last chunk is still to come."""
        if self._begun:
            return self._begun != self._finished
        return self._last.get("done") is False or self._last.get("stop") is False

    def goes_on_with(self, chunk: Json) -> bool:
        if chunk.get("type") in ("response.created", "message_start"):
            return False
        if self._last.get("done") is True or self._last.get("stop") is True:
            return False
        if self.is_open or not self._begun or not chunk.get("choices"):
            return True
        # Some servers give each chunk an id of its own, so a new id counts only after an end.
        if chunk.get("id") != self._last.get("id"):
            return False
        return not any(
            _index_of(choice) in self._finished and _says_something(choice)
            for choice in _choices_in(chunk)
        )

    def add(self, chunk: Json) -> None:
        self._reply.add(chunk)
        self._last = chunk
        for choice in _choices_in(chunk):
            self._begun.add(_index_of(choice))
            if choice.get("finish_reason"):
                self._finished.add(_index_of(choice))

    def record(self) -> Record:
        """The reply as if it had come whole."""
        return record_of(self._reply.whole(), self._line)


def stream_records(text: str) -> Iterator[Record]:
    """The replies in a saved stream. A damaged event is a record too, to be refused."""
    stream: SavedStream | None = None
    for frame in frames_of(text):
        chunk = frame.value
        if chunk is None and not frame.is_done:
            yield Record(frame.text, frame.line)
            continue
        if stream and (chunk is None or not stream.goes_on_with(chunk)):
            yield stream.record()
            stream = None
        if chunk is not None:
            stream = stream or SavedStream(frame.line)
            stream.add(chunk)
    if stream:
        yield stream.record()


def _choices_in(chunk: Json) -> list[Json]:
    choices = chunk.get("choices")
    if not isinstance(choices, list):
        return []
    return [choice for choice in choices if isinstance(choice, dict)]


def _index_of(choice: Json) -> str:
    return str(choice.get("index") or 0)


def _says_something(choice: Json) -> bool:
    """OpenRouter and Azure send one more chunk after the end, with an empty delta."""
    said = (at_path(choice, "delta", key) for key in ("content", "tool_calls", *REASONING_FIELDS))
    return bool(choice.get("text")) or any(said)
