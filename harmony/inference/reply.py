"""`ReplyReader`: reads a reply for a program that runs the model itself."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Iterable, Sequence
from contextlib import aclosing

from harmony.chat import Conversation, Message, Role
from harmony.classifier import MessageClassifier
from harmony.encoding import HarmonyEncoding
from harmony.events import MessageEvent
from harmony.inference.formats.base import Reply
from harmony.inference.parser_events import ParserEvents
from harmony.inference.request import function_recipients
from harmony.inference.stops import StopStrings
from harmony.parse import MessageEnd, StreamableParser, StreamEvent


class ReplyReader:
    """The recovering parser, told of the conversation's tools, with stop strings on the answer.

    Send `prompt` to the model and `feed` what comes back until it ends or `stopped` is set; then
    `finish`. `tokens` and `messages` hold the whole reply, a prefilled beginning included.
    """

    def __init__(
        self,
        encoding: HarmonyEncoding,
        conversation: Conversation,
        *,
        stop: Sequence[str] = (),
        prefill: bool = False,
    ) -> None:
        tools = function_recipients(conversation) or None
        self._parser = StreamableParser(encoding, Role.ASSISTANT, strict=False, tools=tools)
        self._classifier, self._adapter, reply = (
            MessageClassifier(),
            ParserEvents(),
            Reply(encoding),
        )
        self.prompt = reply.render_prompt(conversation, prefill) + reply.tokens
        self._stops = StopStrings(stop, len(reply.open.text) if reply.open else 0)
        self._unread = reply.tokens
        self.tokens: list[int] = []
        self.messages: list[Message] = []
        self.stopped = False

    def feed(self, tokens: Sequence[int]) -> list[StreamEvent]:
        if self.stopped:
            return []
        tokens, self._unread = [*self._unread, *tokens], []
        self.tokens += tokens
        return self._pass_on(self._sorted(self._parser.feed(tokens)))

    def finish(self) -> list[StreamEvent]:
        events, rest = self.feed(()), self._sorted(self._parser.finish())
        last = self._classifier.last_end
        return events + self._pass_on(rest + self._classifier.finish(not last or last.stop is None))

    async def read(
        self, batches: AsyncGenerator[Sequence[int], None]
    ) -> AsyncGenerator[StreamEvent, None]:
        """The events of a whole reply. `batches` is closed, which stops the model."""
        async with aclosing(batches):
            async for tokens in batches:
                for event in self.feed(tokens):
                    yield event
                if self.stopped:
                    break
        for event in self.finish():
            yield event

    def _sorted(self, parsed: Iterable[StreamEvent]) -> list[MessageEvent]:
        return [event for found in parsed for event in self._classifier.feed(found)]

    def _pass_on(self, events: Iterable[MessageEvent]) -> list[StreamEvent]:
        passed = list(self._adapter.convert(self._stops.apply(events)))
        self.messages += [event.message for event in passed if isinstance(event, MessageEnd)]
        self.stopped = self._stops.found is not None
        return passed
