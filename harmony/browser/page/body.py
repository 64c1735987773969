"""The model's output in the body of a server's reply, as that arrives. For harmony.js."""

from __future__ import annotations

from collections.abc import Iterator

from harmony.errors import InputError
from harmony.files.replies import choices_of, is_chunk, is_reply
from harmony.nesting import Json
from harmony.wire.errors import error_in, read_failure
from harmony.wire.framing import EVENT_STREAM, Frame, Framer
from harmony.wire.merging import REASONING_FIELDS
from harmony.wire.requests.node import Node

TextOrIds = str | list[int]

# How a line of server-sent events can start. A colon alone opens a comment.
_EVENT_FIELDS = ("data:", "event:", "id:", "retry:", ":")


class BodyReader:
    """Reads a body that is either records, as `wire.framing` splits them, or the output itself."""

    def __init__(self) -> None:
        self._framer = Framer()
        # None until the body's start has told which it is. Until then, all of it is held.
        self._has_records: bool | None = None
        self._held_text = ""
        self._held_frames: list[Frame] = []

    def feed(self, text: str, *, is_last: bool) -> Iterator[TextOrIds]:
        """The pieces of output that this much more of the body completes."""
        if self._has_records is False:
            yield text
            return

        frames = self._framer.feed(text)
        if is_last:
            frames += self._framer.finish()
        if self._has_records is None:
            self._held_text += text
            self._held_frames += frames
            self._has_records = self._starts_with_records(is_last)
            if self._has_records is None:
                return
            if not self._has_records:
                yield self._held_text
                return
            frames = self._held_frames

        for frame in frames:
            if frame.value is not None:
                yield from _output_in(frame.value)
            elif not frame.is_done:
                raise InputError(
                    f"stream: line {frame.line} of the body is not a JSON object.", line=frame.line
                )

    def _starts_with_records(self, is_last: bool) -> bool | None:
        """None if it is too early to say."""
        start = self._held_text.lstrip()
        if EVENT_STREAM.match(start):
            return True
        if start.startswith("{") and self._held_frames:
            # A model can write JSON too, so only a server's kind of object counts.
            return _is_from_a_server(self._held_frames[0].value)
        if is_last:
            return False
        may_open_a_field = any(field.startswith(start) for field in _EVENT_FIELDS)
        if may_open_a_field or start.startswith(("{", *_EVENT_FIELDS)):
            return None
        return False


def _is_from_a_server(value: Json | None) -> bool:
    if value is None:
        return False
    is_from_our_worker = "tokens" in value or "finish_reason" in value
    return is_from_our_worker or is_reply(value) or is_chunk(value)


def _output_in(record: Json) -> Iterator[TextOrIds]:
    error = error_in(record)
    if error:
        raise InputError(f"stream: the server failed: {read_failure(error, None).message}")
    if is_reply(record):
        yield from _output_in_reply(record)
    elif is_chunk(record):
        raise _already_parsed()
    elif record.get("tokens"):
        yield record["tokens"]


def _output_in_reply(reply: Json) -> Iterator[TextOrIds]:
    if reply.get("choices") == []:  # The last chunk, which has only the usage.
        return
    choice = choices_of(Node(reply))[0]
    fields = choice.node.mapping()
    if fields.get("index"):  # Only the first of several choices is followed.
        return
    message = fields.get("delta") or fields.get("message") or {}
    has_items = choice.raw is None and ("output" in fields or "content" in fields)
    if has_items or any(message.get(name) for name in ("tool_calls", *REASONING_FIELDS)):
        raise _already_parsed()
    if choice.raw:
        yield choice.raw


def _already_parsed() -> InputError:
    return InputError(
        "stream: the server has already parsed this reply, so it holds no Harmony.",
        remedy="Ask a route that gives raw text or token ids, such as /v1/completions.",
    )
