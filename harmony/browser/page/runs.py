"""The Run view: streams a reply, and keeps what there is of it however it ends."""

from __future__ import annotations

import asyncio
from contextlib import aclosing

from harmony.browser.bridge import BridgeError
from harmony.browser.page import models
from harmony.browser.page.cards import to_card, to_conversation
from harmony.browser.page.pieces import Speller
from harmony.browser.page.reading import read_tokens
from harmony.browser.page.session import Call, Json
from harmony.browser.page.wording import in_page_words
from harmony.browser.page.worker import connect_to
from harmony.chat import Message
from harmony.inference import Sampling
from harmony.inference.errors import EngineError
from harmony.inference.events import (
    Begin,
    End,
    Event,
    Finish,
    Notice,
    Start,
    Text,
    Tokens,
    with_text,
)
from harmony.inference.generate import generate
from harmony.inference.request import Request, function_recipients
from harmony.inference.stopwatch import Stopwatch


async def run(
    call: Call, messages: list[Json], options: Json, sampling: Json, worker: Json | None
) -> Json:
    encoding = call.session.encoding_for(options)
    prefill = options["mode"] == "prefill"
    request = Request(to_conversation(messages), encoding, Sampling.from_dict(sampling), prefill)
    record = _Record(request)
    ending: Json = {"outcome": "finished", "failure": None}
    try:
        model = connect_to(call, worker) if worker else models.loaded(call)
        backend, _ = await model._open()
        # The page shows the prompt, and has a field for the date: that stays as it is shown.
        backend.defaults = backend.defaults._replace(date=None)
        if request.with_defaults(backend.defaults).conversation != request.conversation:
            record.notes.append(
                f"The worker added its default prompt: {backend.defaults.instructions}"
            )
        if backend.takes == "messages" or not backend.speaks_harmony:
            record.notes.append(
                "The tokens are this reply written as Harmony, not the model's own."
            )
        async with aclosing(generate(request, backend)) as events:
            async for event in events:
                if progress := record.add(event):
                    call.emit(progress)
    except asyncio.CancelledError:
        ending["outcome"] = "stopped"
    except (BridgeError, EngineError) as error:
        ending = {"outcome": "failed", "failure": in_page_words(error)}
    return ending | record.result()


class _Record:
    """A run so far. See `Progress` and `Ending` in web/src/page/run/runner.ts."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._speller, self._stopwatch = Speller(request.encoding), Stopwatch()
        self._model: str | None = None
        self._reason = "length"
        self._tokens: list[int] = []
        self._messages: list[Message] = []
        self._pieces: list[str] = []
        self._changes: list[Json] = []
        self._repairs: list[tuple[Notice, int]] = []
        self.notes: list[str] = []

    def add(self, event: Event) -> Json | None:
        """Gives what to draw, once for each batch of tokens."""
        index = len(self._messages) - 1
        if isinstance(event, Tokens):
            new = event.tokens[max(len(self._tokens) - event.start, 0) * (not event.are_sampled) :]
            self._tokens[event.start :] = event.tokens
            if event.are_sampled:
                self._stopwatch.count(len(event.tokens))
            changes, self._changes = self._changes, []
            tokens = self._speller.spell(list(new), final=False)
            return {"tokens": tokens, "changes": changes, **self._figures()}
        if isinstance(event, Text):
            self._pieces.append(event.text)
            self._changes.append({"index": index, "text": event.text})
        elif isinstance(event, Begin | End):
            index += isinstance(event, Begin)
            self._messages[index:], self._pieces = [event.message], []
            self._changes.append({"index": index, "message": to_card(event.message)})
        elif isinstance(event, Notice) and not event.is_repair:
            self.notes.append(event.message)
        elif isinstance(event, Notice):
            self._repairs.append((event, len(self._tokens)))
            if event.code == "cut-call" and event.dropped:  # A debugger shows it, marked as cut.
                self._messages.append(event.dropped)
        elif isinstance(event, Start):
            self._model = event.model
        elif isinstance(event, Finish):
            self._reason = event.reason
        return None

    def result(self) -> Json:
        request, messages, size = self._request, self._messages, len(self._tokens)
        if self._pieces:
            messages[-1] = with_text(messages[-1], "".join(self._pieces))
        tools = function_recipients(request.conversation)
        reading = read_tokens(request.encoding, self._tokens, tools)
        # The parser's repairs have their exact places; the loop's stand where they were made.
        repairs = reading["repairs"] if size else []
        placed = {repair["code"] for repair in repairs}
        repairs += [
            {
                "code": notice.code,
                "message": notice.message,
                "message_index": None,
                "place": (max(min(at, size - 1), 0), min(at + 1, size)),
            }
            for notice, at in self._repairs
            if notice.code not in placed
        ]
        cards = list(map(to_card, messages))
        reading |= {"messages": cards, "repairs": repairs, "finish_reason": self._reason}
        ending = {"finish_reason": self._reason, "notes": self.notes, "reading": reading}
        return ending | self._figures()

    def _figures(self) -> Json:
        return {
            "model": self._model,
            "first_token_seconds": self._stopwatch.first_token_seconds,
            "tokens_per_second": self._stopwatch.tokens_per_second,
        }
