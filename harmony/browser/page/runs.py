"""The Run view: streams a reply, and keeps what there is of it however it ends."""

from __future__ import annotations

import asyncio
from contextlib import aclosing
from dataclasses import replace

from harmony.browser.bridge import BridgeError
from harmony.browser.page import models
from harmony.browser.page.cards import to_card, to_conversation
from harmony.browser.page.pieces import Speller
from harmony.browser.page.probabilities import ALTERNATIVES, Scores, opening_of
from harmony.browser.page.reading import read_tokens
from harmony.browser.page.session import Call, Json
from harmony.browser.page.wording import in_page_words
from harmony.browser.page.worker import connect_to
from harmony.chat import Conversation, Message
from harmony.errors import InputError
from harmony.events import (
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
from harmony.inference import LanguageModel, Sampling
from harmony.inference.errors import EngineError
from harmony.inference.generate import generate
from harmony.inference.request import Request, function_recipients
from harmony.inference.stopwatch import Stopwatch


def model_at(call: Call, worker: Json | None) -> LanguageModel:
    return connect_to(call, worker) if worker else models.loaded(call)


async def run(
    call: Call,
    messages: list[Json],
    options: Json,
    sampling: Json,
    worker: Json | None,
    probabilities: bool = False,
    branch: Json | None = None,
) -> Json:
    """With a `branch`, the reply begins as an earlier one did, up to another choice of token."""
    request = Request(
        to_conversation(messages),
        call.session.encoding_for(options),
        Sampling.from_dict(sampling),
        prefill=options["mode"] == "prefill",
        logprobs=ALTERNATIVES if probabilities else None,
        add_date=False,  # The page shows the prompt, and has a field for the date.
    )
    record = _Record(request)
    ending: Json = {"outcome": "finished", "failure": None}
    try:
        backend, _ = await model_at(call, worker)._open()
        if branch:
            request = _branched(request, branch, backend.format == "harmony")
        if not backend.gives_logprobs:
            request = replace(request, logprobs=None)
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


def _branched(request: Request, branch: Json, takes_harmony: bool) -> Request:
    chosen = bytes.fromhex(branch["hex"])
    opening = opening_of(request.encoding, branch["tokens"], branch["at"], chosen)
    if takes_harmony:
        return replace(request, opening=opening)
    said = request.encoding.parse(opening).messages
    if len(said) != 1 or said[0].channel != "final" or said[0].recipient:
        raise InputError("This model can go on only from a token of a plain answer.")
    conversation = Conversation(messages=[*request.conversation.messages, *said])
    return replace(request, conversation=conversation, prefill=True)


class _Record:
    """A run so far. See `Progress` and `Ending` in web/src/page/run/runner.ts."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._speller, self._stopwatch = Speller(request.encoding), Stopwatch()
        self._scores = Scores(request.encoding)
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
            self._scores.add(event)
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
        ending: Json = {"finish_reason": self._reason, "notes": self.notes, "reading": reading}
        if request.logprobs is not None and self._stopwatch.tokens:
            pieces = self._scores.pieces(self._tokens)
            if any("score" in piece for piece in pieces):
                ending["probabilities"] = pieces
            else:
                self.notes.append("The server gave no token probabilities.")
        return ending | self._figures()

    def _figures(self) -> Json:
        return {
            "model": self._model,
            "first_token_seconds": self._stopwatch.first_token_seconds,
            "tokens_per_second": self._stopwatch.tokens_per_second,
        }
