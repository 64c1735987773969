"""Saved streams, of server-sent events or of JSON Lines, put together as whole replies."""

from collections.abc import Iterator, Mapping

from harmony.files.records import Record, record_of
from harmony.files.replies import is_reply
from harmony.nesting import Json
from harmony.wire.framing import frames_of
from harmony.wire.streams import merge_chunks


def is_chunk(value: object) -> bool:
    """A line of a stream that was saved as JSON Lines, as Ollama sends it."""
    if not isinstance(value, Mapping):
        return False
    kind = str(value.get("type"))
    is_event = kind.startswith(("response.", "content_block_", "message_")) or kind == "ping"
    is_chat = value.get("object") == "chat.completion.chunk"
    return is_event or is_chat or (value.get("done") is False and is_reply(value))


def stream_records(text: str) -> Iterator[Record]:
    """The replies in a saved stream of server-sent events, each as if it had come whole."""
    chunks: list[Json] = []
    first_line = 1
    for frame in frames_of(text):
        chunk = frame.value
        if chunk is not None:
            if chunks and starts_another(chunks[-1], chunk):
                yield record_of(merge_chunks(chunks), first_line)
                chunks = []
            first_line = first_line if chunks else frame.line
            chunks.append(chunk)
        elif not frame.is_done:
            yield Record(frame.text, frame.line)  # To be refused, with its place.
        elif chunks:
            yield record_of(merge_chunks(chunks), first_line)
            chunks = []
    if chunks:
        yield record_of(merge_chunks(chunks), first_line)


def starts_another(last: Json, chunk: Json) -> bool:
    opens = chunk.get("type") in ("response.created", "message_start")
    has_ended = last.get("done") is True or last.get("stop") is True
    # Some servers give each chunk an id of its own, so a new id alone says nothing.
    has_new_id = last.get("id") != chunk.get("id") and bool(chunk.get("choices"))
    return opens or has_ended or (has_new_id and _ends_its_choices(last))


def _ends_its_choices(chunk: Json) -> bool:
    choices = chunk.get("choices")
    if not (isinstance(choices, list) and choices):
        return bool(chunk.get("usage"))  # Azure's first chunk has no choices either.
    return all(isinstance(choice, dict) and choice.get("finish_reason") for choice in choices)
