"""Puts the chunks of any API's stream together, as the reply that would have come whole."""

from collections.abc import Iterable

from harmony.nesting import Json
from harmony.wire.anthropic import stream as anthropic
from harmony.wire.chat import stream as chat
from harmony.wire.merging import joined, merge
from harmony.wire.responses import stream as responses


class StreamedReply:
    """`add` each chunk as it comes. `whole` gives the reply so far."""

    def __init__(self) -> None:
        self._merged: Json = {}

    def add(self, chunk: Json) -> None:
        if responses.is_event(chunk):
            responses.add_event(self._merged, chunk)
        elif anthropic.is_event(chunk):
            anthropic.add_event(self._merged, chunk)
        else:
            merge(self._merged, chunk)

    def whole(self) -> Json:
        reply: Json = joined(self._merged)
        anthropic.complete(reply)
        chat.complete(reply)
        return reply


def merge_chunks(chunks: Iterable[Json]) -> Json:
    reply = StreamedReply()
    for chunk in chunks:
        reply.add(chunk)
    return reply.whole()
