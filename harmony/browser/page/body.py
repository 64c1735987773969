"""The output in the body of a server's reply, as that arrives."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from harmony.errors import InputError
from harmony.files.records import value_or_none
from harmony.files.replies import choices_of, is_reply
from harmony.files.streams import is_chunk
from harmony.wire.merging import REASONING_FIELDS
from harmony.wire.requests.node import Node

Piece = str | list[int]

_EVENT_FIELDS = ("data:", "event:", "id:", "retry:", ":")
_LINE_END = re.compile(r"\r\n?|\n")


class Body:
    """Plain output, server-sent events, JSON Lines or one JSON reply: its start tells which."""

    def __init__(self) -> None:
        self._held = ""
        self._is_plain: bool | None = None

    def feed(self, text: str, *, is_last: bool) -> Iterator[Piece]:
        self._held += text
        if self._is_plain is None:
            self._is_plain = self._tell(is_last)
        if self._is_plain is None:
            return
        if self._is_plain:
            text, self._held = self._held, ""
            whole = value_or_none(text) if is_last else None
            yield from _pieces_of(whole) if _is_record(whole) else [text]
            return
        *lines, self._held = _LINE_END.split(self._held + "\n" * is_last)
        for line in lines:
            data = line.removeprefix("data:").strip()
            if data and data != "[DONE]" and not (line == data and line.startswith(_EVENT_FIELDS)):
                yield from _pieces_of(value_or_none(data))

    def _tell(self, is_last: bool) -> bool | None:
        start = self._held.lstrip()
        if start.startswith(_EVENT_FIELDS):
            return False
        line, ended, _ = start.partition("\n")
        if ended and _is_record(value_or_none(line)):
            return False
        may_be_wrapped = start.startswith("{") or any(f.startswith(start) for f in _EVENT_FIELDS)
        return None if may_be_wrapped and not is_last else True


def _is_record(value: Any) -> bool:
    is_ours = isinstance(value, dict) and ("tokens" in value or "finish_reason" in value)
    return is_ours or is_reply(value) or is_chunk(value)


def _pieces_of(record: Any) -> Iterator[Piece]:
    if not isinstance(record, dict):
        raise InputError("stream: a line of the body is not a JSON object.")
    if is_reply(record) and record.get("choices") != []:
        choice = choices_of(Node(record))[0]
        fields = choice.node.mapping()
        if fields.get("index"):  # Only the first of several choices is followed.
            return
        message = fields.get("delta") or fields.get("message") or {}
        is_parsed = choice.raw is None and ("output" in fields or "content" in fields)
        if not is_parsed and not any(map(message.get, ("tool_calls", *REASONING_FIELDS))):
            yield from [choice.raw] if choice.raw else []
            return
    elif not is_chunk(record):
        yield from [record["tokens"]] if record.get("tokens") else []
        return
    raise InputError(
        "stream: the server has already parsed this reply, so it holds no Harmony. "
        "Ask a route that gives raw text or token ids, such as /v1/completions."
    )
