"""Makes rows of records that are not one row each.

Several lines may make one row: a chat's messages, a reply's chunks, or a request and its reply.
And one record may hold many rows, as a HAR file does.
"""

import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import IO, Any, NamedTuple

from harmony.errors import InputError
from harmony.files import captures
from harmony.files.records import Record, is_message, parse_record, record_of, value_or_none
from harmony.files.replies import SavedStream, is_chunk, is_list_with, is_reply
from harmony.files.shapes import claude_code, inspect_ai, opentelemetry
from harmony.files.shapes.agents import is_codex_line
from harmony.limits import check_input_size

# The names of the column that says which conversation a message belongs to.
_CONVERSATION_ID = re.compile(
    r"(?:conversation|convo?|session|chat|thread|dialog(?:ue)?|episode|trajectory)"
    r"[_ -]?(?:id|uuid|no|num|number|idx|index)?|(?:sample|example)[_ -]?id",
    re.IGNORECASE,
)
_SPOOL_IN_MEMORY = 8 * 1024 * 1024


def is_part_of_a_row(value: object) -> bool:
    return is_chunk(value) or is_reply(value) or _is_message_line(value)


def whole_rows(records: Iterator[Record], name: str) -> Iterator[Record]:
    return _with_replies(_joined(records, name))


def is_bundle(value: object) -> bool:
    return any(rows_in(value) is not None for rows_in in _BUNDLES)


def unbundled(records: Iterator[Record]) -> Iterator[Record]:
    """The rows inside each record. They have no line of their own, so they are numbered."""
    count = 0
    for record in records:
        value = value_or_none(record.text)
        found = (rows_in(value) for rows_in in _BUNDLES)
        rows = next((rows for rows in found if rows is not None), None)
        if rows is None or (rows and rows[0] is value):
            yield record
            continue
        for row in rows:
            count += 1
            yield record_of(row, count)


# Each gives the rows in a record of its kind, and None for any other record.
_BUNDLES: Sequence[Callable[[object], list[Any] | None]] = (
    inspect_ai.samples_in,
    opentelemetry.spans_in,
)


def _is_message_line(value: object) -> bool:
    if is_reply(value):
        return False
    return is_message(value) or is_codex_line(value) or claude_code.is_line(value)


def _joined(records: Iterator[Record], name: str) -> Iterator[Record]:
    """Join the lines of each conversation, and of each streamed reply. A bad line stands alone."""
    stream: SavedStream | None = None
    with tempfile.SpooledTemporaryFile(_SPOOL_IN_MEMORY) as spool:
        chats = _Chats(spool, name)
        for record in records:
            is_done_mark = record.text == "[DONE]"
            try:
                value: Any = None if is_done_mark else parse_record(record, name)
            except InputError:
                yield record
                continue
            if stream and not _continues(stream, value):
                yield stream.record()
                stream = None
            if stream or is_chunk(value):
                stream = stream or SavedStream(record.line)
                stream.add(value)
            elif chats.takes(value):
                chats.add(record, value)
            elif not is_done_mark:
                yield from chats.take_unnamed()
                yield record
        if stream:
            yield stream.record()
        yield from chats.take_all()


def _continues(stream: SavedStream, value: Any) -> bool:
    # The last chunk may look like a whole reply, and one with only the usage may follow it.
    is_last = is_reply(value) and (stream.is_open or value.get("choices") == [])
    if is_chunk(value) or (is_last and not is_list_with(value.get("choices"), "message")):
        return stream.goes_on_with(value)
    return False


class _Line(NamedTuple):
    """A message whose text waits in the spool."""

    start: int
    size: int
    number: int
    # Its `id`, which may be its own or its conversation's.
    id: str | None
    is_users: bool
    ambiguity: str


class _Chats:
    """Gathers lines of messages by conversation.

    A busy server's log has its conversations interleaved, so none is known to be whole before the
    file ends. Their text waits in `spool`, and only its places are held in memory.
    """

    def __init__(self, spool: IO[bytes], name: str) -> None:
        self._spool = spool
        self._name = name
        self._size = 0
        # Under the empty key are the lines that name no conversation.
        self._chats: dict[tuple[str, ...], list[_Line]] = {}
        self._is_in_codex_log = False

    def takes(self, value: Any) -> bool:
        # Codex gains kinds of line faster than we can list them.
        is_new_kind = self._is_in_codex_log and isinstance(value, Mapping) and "payload" in value
        return is_new_kind or _is_message_line(value)

    def add(self, record: Record, value: Mapping[str, Any]) -> None:
        self._is_in_codex_log = "payload" in value
        if not claude_code.is_line(value):
            key = _conversation_of(value)
        elif claude_code.is_in_the_tree(value):
            key = claude_code.thread_of(value)
        else:
            return
        data = record.text.encode("utf-8", "surrogatepass")
        self._spool.seek(self._size)
        self._spool.write(data)
        own_id = None if value.get("id") is None else str(value["id"])
        is_users = str(value.get("role", value.get("from"))).strip().lower() in ("user", "human")
        line = _Line(self._size, len(data), record.line, own_id, is_users, record.ambiguity)
        self._chats.setdefault(key, []).append(line)
        self._size += len(data)

    def take_unnamed(self) -> Iterator[Record]:
        """Lines that name no conversation belong together only while nothing stands between."""
        self._is_in_codex_log = False
        for lines in _split_by_id(self._chats.pop((), [])):
            yield self._record(lines)

    def take_all(self) -> Iterator[Record]:
        """Every conversation, in the order of their first lines."""
        for key, lines in self._chats.items():
            for chat in [lines] if key else _split_by_id(lines):
                yield self._record(chat)

    def _record(self, lines: list[_Line]) -> Record:
        first = lines[0].number
        size = sum(line.size for line in lines)
        check_input_size(size, f"{self._name}, line {first}: the conversation")
        texts = []
        for line in lines:
            self._spool.seek(line.start)
            texts.append(self._spool.read(line.size).decode("utf-8", "surrogatepass"))
        ambiguity = next((line.ambiguity for line in lines if line.ambiguity), "")
        return Record(f"[{','.join(texts)}]", first, ambiguity=ambiguity)


def _conversation_of(message: Mapping[str, Any]) -> tuple[str, ...]:
    """The values of the columns that name a message's conversation. Empty if there are none."""
    columns = sorted(key for key in message if _CONVERSATION_ID.fullmatch(key))
    return tuple(
        str(message[key]) for key in columns if isinstance(message[key], str | int | float)
    )


def _split_by_id(lines: list[_Line]) -> list[list[_Line]]:
    """An `id` is the conversation's if a user's message shares it with another's. Otherwise each
    message has its own, and all the lines are one conversation."""
    of_users = {line.id for line in lines if line.is_users}
    of_others = {line.id for line in lines if not line.is_users}
    if None in of_users | of_others or of_users.isdisjoint(of_others):
        return [lines] if lines else []
    chats: dict[str | None, list[_Line]] = {}
    for line in lines:
        chats.setdefault(line.id, []).append(line)
    return list(chats.values())


def _with_replies(records: Iterator[Record]) -> Iterator[Record]:
    """Join a request and the reply on the next line, unless other requests wait for theirs."""
    request: Record | None = None
    unanswered = 0
    for record in records:
        value = value_or_none(record.text)
        if is_reply(value):
            if request and unanswered == 1:
                exchange = f'{{"request": {request.text}, "response": {record.text}}}'
                record = Record(exchange, request.line)
                request = None
            unanswered = max(0, unanswered - 1)
        if request:
            yield request
            request = None
        if captures.is_request(value) and not is_reply(value):
            request = record
            unanswered += 1
        else:
            yield record
    if request:
        yield request
