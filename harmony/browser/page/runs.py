"""The Run view: streams a reply, and keeps what there is of it however it ends."""

from __future__ import annotations

import asyncio
from contextlib import aclosing
from dataclasses import replace
from typing import Literal, TypedDict, cast

from harmony.browser.bridge import BridgeError
from harmony.browser.page import models, servers
from harmony.browser.page.cards import Card, ClassifiedCard, to_card, to_conversation
from harmony.browser.page.failures import describe_error
from harmony.browser.page.probabilities import ALTERNATIVES, ScoredPiece, Scores, opening_of
from harmony.browser.page.reading import FinishReason, ParsedTokens, PlacedRepair, read_tokens
from harmony.browser.page.servers import ServerAddress
from harmony.browser.page.session import Call, StreamingCall, Switches, method
from harmony.browser.page.tokens import DecodedTokens, TokenDecoder
from harmony.calls import declared_tools
from harmony.chat import Conversation
from harmony.errors import InputError
from harmony.events import Begin, End, Event, Finish, Notice, Progress, Text, Tokens, ends_turn
from harmony.inference import Sampling, StreamingModel
from harmony.inference.backend import Backend
from harmony.inference.errors import EngineError
from harmony.inference.generate import generate
from harmony.inference.request import Request
from harmony.inference.servers.remote import RemoteBackend
from harmony.result import TurnResult

RunOutcome = Literal["finished", "stopped", "failed"]


class Branch(TypedDict):
    """Another choice of token, whose bytes are `hex`, after `at` bytes of an earlier reply."""

    tokens: list[int]
    at: int
    hex: str


class CardChange(TypedDict):
    """The reply's message at `index` is now this."""

    index: int
    message: ClassifiedCard


class TextChange(TypedDict):
    """The reply's message at `index` has gained this text."""

    index: int
    text: str


class RunFigures(TypedDict):
    model: str | None
    first_token_seconds: float | None
    tokens_per_second: float | None


class RunProgress(RunFigures):
    """What a batch of tokens added."""

    tokens: DecodedTokens
    changes: list[CardChange | TextChange]


class PromptProgress(TypedDict):
    """The model has read `done` of the prompt's `total` tokens."""

    done: int
    total: int


class RunEnding(RunFigures):
    """`notes` tell what the run did that the prompt does not show."""

    outcome: RunOutcome
    failure: str | None
    notes: list[str]
    reading: ParsedTokens
    probabilities: list[ScoredPiece] | None


def chosen_model(call: Call, worker: ServerAddress | None) -> StreamingModel:
    """The server's model, or with no server the one that is loaded in the browser."""
    return servers.model_at(call, worker) if worker else models.loaded_model(call)


@method
async def run(
    call: StreamingCall[RunProgress | PromptProgress],
    messages: list[Card],
    options: Switches,
    sampling: dict[str, float],
    worker: ServerAddress | None,
    probabilities: bool = False,
    branch: Branch | None = None,
) -> RunEnding:
    """Run one turn. With a `branch`, the reply begins as an earlier one did."""
    request = Request(
        to_conversation(messages),
        call.session.encoding_for(options),
        Sampling.from_dict(sampling),
        prefill=options["mode"] == "prefill",
        logprobs=ALTERNATIVES if probabilities else None,
        add_date=False,  # The page shows the prompt, and has a field for the date.
    )
    recorder = RunRecorder(request)
    try:
        backend, _ = await chosen_model(call, worker).open()
        if branch:
            request = _branched(request, branch, backend.capabilities.takes_harmony)
        if not backend.capabilities.gives_logprobs:
            request = replace(request, logprobs=None)
        recorder.notes += _notes_on(request, backend)
        async with aclosing(generate(request, backend)) as events:
            async for event in events:
                if isinstance(event, Finish) and isinstance(backend, RemoteBackend):
                    recorder.name_model(backend)
                progress = recorder.add(event)
                if progress:
                    call.emit(progress)
    except asyncio.CancelledError:
        return recorder.ending("stopped")
    except (BridgeError, EngineError) as error:
        return recorder.ending("failed", describe_error(error))
    return recorder.ending("finished")


def _notes_on(request: Request, backend: Backend) -> list[str]:
    """How the run departs from the prompt and the tokens that the page shows."""
    notes = []
    if request.with_defaults(backend.defaults).conversation != request.conversation:
        notes.append(f"The worker added its default prompt: {backend.defaults.instructions}")
    if not backend.capabilities.takes_harmony:
        notes.append("The tokens are this reply written as Harmony, not the model's own.")
    return notes


def _branched(request: Request, branch: Branch, takes_harmony: bool) -> Request:
    """The request for a reply that opens as the branch says."""
    chosen = bytes.fromhex(branch["hex"])
    opening = opening_of(request.encoding, branch["tokens"], branch["at"], chosen)
    if takes_harmony:
        return replace(request, opening=opening)
    # Another model's template has a place only for the start of an answer.
    written = request.encoding.parse(opening).messages
    if len(written) != 1 or not ends_turn(written[0]):
        raise InputError("This model can go on only from a token of a plain answer.")
    conversation = Conversation(messages=[*request.conversation.messages, *written])
    return replace(request, conversation=conversation, prefill=True)


class RunRecorder:
    """Turns the events of a turn into what the page draws: as they come, and at the end."""

    def __init__(self, request: Request) -> None:
        self.notes: list[str] = []
        self._request = request
        self._result = TurnResult()
        self._decoder = TokenDecoder(request.encoding)
        self._scores = Scores(request.encoding)
        self._unsent_changes: list[CardChange | TextChange] = []
        # Each of the loop's repairs, with how many tokens there were when it was made.
        self._repairs: list[tuple[Notice, int]] = []

    def add(self, event: Event) -> RunProgress | PromptProgress | None:
        """Gives what to draw, once for each batch of tokens."""
        index = len(self._result.ends)
        tokens_before = len(self._result.tokens)
        self._result.add(event)
        if isinstance(event, Tokens):
            return self._progress(event, tokens_before)
        if isinstance(event, Progress):
            return PromptProgress(done=event.done, total=event.total)
        if isinstance(event, Text):
            self._unsent_changes.append(TextChange(index=index, text=event.text))
        elif isinstance(event, Begin | End):
            self._unsent_changes.append(CardChange(index=index, message=to_card(event.message)))
        elif isinstance(event, Notice) and event.is_repair:
            self._repairs.append((event, tokens_before))
        return None

    def name_model(self, backend: RemoteBackend) -> None:
        """A router may answer with another model than it was asked for."""
        if backend.answered_as and backend.answered_as != backend.remote_name:
            self._result.model = backend.answered_as

    def ending(self, outcome: RunOutcome, failure: str | None = None) -> RunEnding:
        result = self._result
        notes = self.notes + [warning.message for warning in result.warnings]
        # No client gets a call that was cut short, but a debugger shows it, marked as cut.
        cut_calls = [r.dropped for r in result.repairs if r.code == "cut-call" and r.dropped]

        tools = list(declared_tools(self._request.conversation.messages))
        reading = read_tokens(self._request.encoding, result.tokens, tools)
        reading["messages"] = [to_card(message) for message in (*result.messages, *cut_calls)]
        reading["repairs"] = self._all_repairs(reading["repairs"])
        reading["finish_reason"] = cast(FinishReason, result.finish_reason or "length")
        if result.finish_reason == "content_filter":
            reading["closed"] = False

        probabilities = None
        if self._request.logprobs is not None and result.stopwatch.tokens:
            pieces = self._scores.pieces(result.tokens)
            if any("score" in piece for piece in pieces):
                probabilities = pieces
            else:
                notes.append("The server gave no token probabilities.")
        return {
            **self._figures(),
            "outcome": outcome,
            "failure": failure,
            "notes": notes,
            "reading": reading,
            "probabilities": probabilities,
        }

    def _progress(self, event: Tokens, tokens_before: int) -> RunProgress:
        new_tokens = event.tokens
        if not event.are_sampled:
            # The loop has rewritten the end. The page only appends, and is put right by `ending`.
            new_tokens = event.tokens[max(tokens_before - event.start, 0) :]
        self._scores.add(event)
        changes = self._unsent_changes
        self._unsent_changes = []
        decoded = self._decoder.decode(new_tokens, final=False)
        return {**self._figures(), "tokens": decoded, "changes": changes}

    def _all_repairs(self, parser_repairs: list[PlacedRepair]) -> list[PlacedRepair]:
        """The parser's repairs have their exact places. The loop's stand where they were made."""
        size = len(self._result.tokens)
        repairs = list(parser_repairs) if size else []
        placed_codes = {repair["code"] for repair in repairs}
        for notice, at in self._repairs:
            if notice.code not in placed_codes:
                place = (max(min(at, size - 1), 0), min(at + 1, size))
                repairs.append(
                    PlacedRepair(
                        code=notice.code, message=notice.message, message_index=None, place=place
                    )
                )
        return repairs

    def _figures(self) -> RunFigures:
        return {
            "model": self._result.model,
            "first_token_seconds": self._result.stopwatch.first_token_seconds,
            "tokens_per_second": self._result.stopwatch.tokens_per_second,
        }
