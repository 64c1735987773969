"""A line of the worker's log: in the table, laid out side by side, and as a conversation."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any, TypedDict

from harmony.browser.page.cards import ClassifiedCard, to_card
from harmony.browser.page.compare import DifferingPlace, place_of
from harmony.browser.page.reading import PlacedRepair
from harmony.browser.page.requests import read_settings
from harmony.browser.page.restoring import OpenedDraft, list_differences, restore, shorten_list
from harmony.browser.page.session import Session, Switches
from harmony.browser.page.tokens import DecodedTokens, TokenDecoder
from harmony.encoding import HarmonyEncoding
from harmony.errors import HarmonyError, InputError
from harmony.files import Log, Row
from harmony.files.filters import value_of
from harmony.files.index import RowIndex
from harmony.files.records import at_path
from harmony.files.shapes.request_log import LoggedRequest, LoggedTurn, is_line, read_asked
from harmony.files.traffic import PrefixBreak, find_prefix_break, logged_request
from harmony.lint.alignment import shared_start

_GIST_LENGTH = 160
_DIFFERENCE_SHOWN = 120
# The first line may have been cut by a crash.
_LINES_ASKED = 2


class RequestEntry(TypedDict):
    """A request's line in the table. `gist` is what came of it, in a few words."""

    time: str
    client: str
    status: int | None
    seconds: float | None
    prompt_tokens: int | None
    gist: str


class ShownTry(TypedDict):
    tokens: DecodedTokens
    repairs: list[PlacedRepair]


class ShownTurn(TypedDict):
    """One of a request's choices. Its `messages` are as the client got them."""

    tries: list[ShownTry]
    messages: list[ClassifiedCard]
    warnings: list[str]


class ShownBreak(TypedDict):
    """As `PrefixBreak`. In `place`, ours is this prompt, and theirs that of row `previous`."""

    previous: int
    shared: int
    read_again: int
    is_old_reasoning: bool
    place: DifferingPlace


class Exchange(RequestEntry):
    """A prompt that is not in Harmony's tokens has only its `prompt_text`.

    `times` are the seconds of each stage, and `request` and `response` are indented JSON.
    """

    id: str
    route: str
    failure: str | None
    times: dict[str, float]
    cached_tokens: int | None
    prompt: DecodedTokens | None
    prompt_text: str | None
    turns: list[ShownTurn]
    request: str
    response: str | None
    prefix_break: ShownBreak | None


class OpenedRequest(TypedDict):
    """`case` is the same conversation as a row for an evaluation."""

    draft: OpenedDraft
    case: str


def is_request_log(index: RowIndex) -> bool:
    return any(index.has(row) and is_line(value_of(index[row])) for row in range(_LINES_ASKED))


def request_entry(row: Row) -> RequestEntry | None:
    """None for a line that cannot be read."""
    with suppress(HarmonyError):
        request = logged_request(row)
        if request:
            return _entry_of(request)
    return None


def _entry_of(request: LoggedRequest) -> RequestEntry:
    line = request.line
    return {
        "time": str(line.get("time") or ""),
        "client": str(line.get("client") or ""),
        "status": _number(line.get("status")),
        "seconds": _number(at_path(line, "seconds", "total")),
        "prompt_tokens": _number(at_path(line, "usage", "prompt_tokens")),
        "gist": " ".join(_gist_of(request)[: 2 * _GIST_LENGTH].split())[:_GIST_LENGTH],
    }


def _number(value: Any) -> Any:
    return value if type(value) in (int, float) else None


def _gist_of(request: LoggedRequest) -> str:
    """An agent's requests all start alike, so it is the reply that tells them apart."""
    if request.failure:
        return str(at_path(request.line, "error", "message") or request.failure)
    if not request.turns or not request.turns[0].messages:
        return request.route
    last = request.turns[0].messages[-1]
    if last.recipient:
        return f"{last.recipient.removeprefix('functions.')} {last.text}"
    return last.text


def _request_at(log: Log, row: int) -> LoggedRequest:
    request = logged_request(log[row])
    if request is None:
        raise InputError(f"Row {row + 1} is no line of the worker's log.")
    return request


def exchange_of(log: Log, row: int) -> Exchange:
    request = _request_at(log, row)
    line = request.line
    prompt = None
    if request.has_harmony_prompt:
        prompt = TokenDecoder(log.encoding).decode(request.prompt)
    times = {
        name: _number(at_path(line, "seconds", name)) for name in ("queue", "prompt", "writing")
    }
    return {
        **_entry_of(request),
        "id": request.id,
        "route": request.route,
        "failure": request.failure,
        "times": {name: seconds for name, seconds in times.items() if seconds},
        "cached_tokens": _number(at_path(line, "usage", "cached_tokens")),
        "prompt": prompt,
        "prompt_text": str(line["prompt"]) if line.get("prompt") and not prompt else None,
        "turns": [_shown_turn(log.encoding, turn) for turn in request.turns],
        "request": _indented(line.get("request")),
        "response": _indented(line["response"]) if line.get("response") else None,
        "prefix_break": _shown_break(log, row, request),
    }


def _indented(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)


def _shown_turn(encoding: HarmonyEncoding, turn: LoggedTurn) -> ShownTurn:
    tries = [
        ShownTry(tokens=TokenDecoder(encoding).decode(tokens), repairs=[])
        for tokens in turn.tries or [[]]
    ]
    for repair in turn.repairs:
        # One that has no place of its own is listed with the last try, and marks nothing.
        number = repair.get("try", -1)
        shown = tries[number] if number in range(len(tries)) else tries[-1]
        size = len(shown["tokens"]["ids"])
        start = min(_number(repair.get("start")) or 0, size)
        end = min(_number(repair.get("end")) or 0, size)
        shown["repairs"].append(
            PlacedRepair(
                code=repair["code"],
                message=repair["message"],
                message_index=None,
                place=(start, end),
            )
        )
    return {
        "tries": tries,
        "messages": [to_card(message) for message in turn.messages],
        "warnings": [warning["message"] for warning in turn.warnings],
    }


def _find_break(log: Log, row: int, request: LoggedRequest) -> tuple[int, PrefixBreak] | None:
    """With the row of the request that this one goes on from."""
    step = log.run_step(row)
    if step is None or step.previous is None:
        return None
    found = find_prefix_break(_request_at(log, step.previous), request)
    return (step.previous, found) if found else None


def _shown_break(log: Log, row: int, request: LoggedRequest) -> ShownBreak | None:
    previous_and_break = _find_break(log, row, request)
    if previous_and_break is None:
        return None
    previous, found = previous_and_break
    if request.has_harmony_prompt:
        ours = log.encoding.decode(found.prompt)
        theirs = log.encoding.decode(found.before)
    else:
        ours = str(request.line.get("prompt"))
        theirs = str(_request_at(log, previous).line.get("prompt"))
    start = shared_start(ours, theirs)
    span = range(start, start + _DIFFERENCE_SHOWN)
    return {
        "previous": previous,
        "shared": found.shared,
        "read_again": found.read_again,
        "is_old_reasoning": found.is_old_reasoning,
        "place": place_of(ours, theirs, span, span),
    }


def open_request(session: Session, log: Log, row: int, switches: Switches) -> OpenedRequest:
    """The draft has the settings that give the same prompt. Compare has the prompt before it."""
    request = _request_at(log, row)
    conversation = read_asked(request).conversation
    settings, notes = read_settings(dict(request.body))
    draft: OpenedDraft = {"messages": [to_card(message) for message in conversation.messages]}
    draft.update(settings)  # type: ignore[typeddict-item]
    draft["options"] = switches
    if request.has_harmony_prompt:
        logged = {name: request.settings.get(name) for name in ("dialect", "schemas")}
        served_with: Any = {**switches, **{name: v for name, v in logged.items() if v}}
        restored = restore(session, request.prompt, served_with)
        draft["options"] = restored.switches
        if restored.differences:
            notes.append("This does not render to quite the tokens that the model was sent.")
            notes += list_differences(restored.differences)
        previous_and_break = _find_break(log, row, request)
        if previous_and_break:
            _, found = previous_and_break
            draft["theirs"] = log.encoding.decode(found.before)
            notes.append(
                "Compare has the prompt and the reply of the request before this one. From their "
                f"first difference on, {found.read_again:,} tokens had to be read again."
            )
    if "messages" in request.body or "input" in request.body:
        draft["original"] = json.dumps(request.body)
    draft["notes"] = shorten_list(notes)
    return {"draft": draft, "case": json.dumps(conversation.to_dict(lossless=True))}
