"""What the requests in the worker's log have to do with each other: runs, and shared prompts."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

from harmony.chat import Message, Role
from harmony.chat.message import is_call
from harmony.errors import HarmonyError
from harmony.events import is_shown
from harmony.files.reading import Reading
from harmony.files.records import value_or_none
from harmony.files.rows import Row
from harmony.files.shapes.request_log import LoggedRequest, is_line
from harmony.lint.alignment import shared_start
from harmony.tokens import END, RETURN, START

_CALL_ID_KEYS = ("call_id", "tool_call_id", "tool_use_id")
_CALL_TYPES = ("function", "custom", "tool_use")


class RunStep(NamedTuple):
    """A request's place in a run. `run` is the id of the run's first request, which is step 1.

    `previous` is the number of the row that this request goes on from, or that it tries again.
    """

    run: str
    step: int
    previous: int | None


class AgentRuns:
    """Groups requests by the history that they share. `add` each row, in the order of the log.

    A request goes on from the latest one whose reply it holds. Instructions, tools and reasoning do
    not count, since agents change them from step to step.
    """

    def __init__(self) -> None:
        # By the number of the row. A row that is no line of the log has None.
        self.steps: list[RunStep | None] = []
        self._rows_by_call_id: dict[str, int] = {}
        # By a sign of the reply, with the row's run and once more without.
        self._rows_by_sign: dict[tuple[bytes, str | None], int] = {}
        # Rows that gave no reply, by their route and history. A client may send the same again.
        self._unanswered: dict[tuple[str, bytes], int] = {}

    def add(self, row: Row) -> RunStep | None:
        step = None
        with suppress(HarmonyError):
            request = logged_request(row)
            if request:
                step = RunStep(request.id, 1, None)
                step = self._place(request, row.read())
        self.steps.append(step)
        return step

    def _place(self, request: LoggedRequest, reading: Reading) -> RunStep:
        """Find the request that this one follows, and note it for those that follow it."""
        assert reading.served
        messages = reading.conversation.messages
        history_length = reading.served.history_length
        whole_history, signs = _signs_of(messages[:history_length])
        previous = self._unanswered.pop((request.route, whole_history), None)
        if previous is None:
            previous = self._last_reply_in(request, signs)
        before = None if previous is None else self.steps[previous]
        step = RunStep(request.id, 1, None)
        if before:
            step = RunStep(before.run, before.step + 1, previous)

        number = len(self.steps)
        if request.failure:
            self._unanswered[request.route, whole_history] = number
        if any(map(_substance_of, messages[history_length:])):
            _, own_signs = _signs_of(messages)
            for sign in own_signs[:2]:
                self._rows_by_sign[sign, None] = number
                self._rows_by_sign[sign, step.run] = number
            for call_id in _ids_given(request.line.get("response")):
                self._rows_by_call_id[call_id] = number
        return step

    def _last_reply_in(self, request: LoggedRequest, signs: list[bytes]) -> int | None:
        # Two runs may be alike word for word. Only the ids of their calls then tell them apart.
        known_ids = self._rows_by_call_id.keys() & _ids_sent_back(request.body)
        rows = [self._rows_by_call_id[call_id] for call_id in known_ids]
        last_call = self.steps[max(rows)] if rows else None
        run = last_call.run if last_call else None
        for sign in signs:
            if (sign, run) in self._rows_by_sign:
                rows.append(self._rows_by_sign[sign, run])
                break
        return max(rows, default=None)


class PrefixBreak(NamedTuple):
    """Where a prompt stops sharing its start with the request before it.

    `before` is what the model had read and written then, and `prompt` what it was given now; both
    are token ids, and agree on the first `shared`. A cache holds only those, so `read_again` tokens
    had to be read although they stand before the prompt's new messages. `is_old_reasoning` says
    that the cause is the format's own rule, which drops the reasoning of a finished turn.
    """

    before: list[int]
    prompt: list[int]
    shared: int
    read_again: int
    is_old_reasoning: bool


def logged_request(row: Row) -> LoggedRequest | None:
    """None for a row that is no line of the worker's log. A damaged one raises."""
    value = row.value()
    return LoggedRequest(value) if is_line(value) else None


def find_prefix_break(earlier: LoggedRequest, later: LoggedRequest) -> PrefixBreak | None:
    """None if the later prompt only adds to the earlier one and its reply, or if one is missing."""
    if not earlier.prompt or not later.prompt:
        return None
    before = list(earlier.prompt)
    is_harmony = earlier.has_harmony_prompt and later.has_harmony_prompt
    if is_harmony and not earlier.failure and earlier.turns and earlier.turns[0].tries:
        before += earlier.turns[0].tries[-1]
    if before[-1] == RETURN:  # In the history, an answer always ends so.
        before[-1] = END
    shared = shared_start(before, later.prompt)
    if shared in (len(before), len(later.prompt)):
        return None
    if not is_harmony:
        read_again = min(len(before), len(later.prompt)) - shared
        return PrefixBreak(before, later.prompt, shared, read_again, False)

    encoding = later.options.encoding
    read_again = max(0, _start_of_new_messages(later) - shared)
    around = encoding.decode(before[max(0, shared - 1) : shared + 2])
    is_at_reasoning = "<|channel|>analysis" in around
    is_new_turn = "<|start|>user" in encoding.decode(later.prompt[shared:])
    return PrefixBreak(before, later.prompt, shared, read_again, is_at_reasoning and is_new_turn)


def _start_of_new_messages(request: LoggedRequest) -> int:
    """The position after the assistant's last message, or the prompt's end if it has none."""
    prompt = request.prompt
    opening = prompt[-2:]
    starts = [at for at, token in enumerate(prompt) if token == START]
    for start, following in reversed(list(pairwise(starts))):
        if prompt[start : start + 2] == opening:
            return following
    return len(prompt)


def _signs_of(messages: Sequence[Message]) -> tuple[bytes, list[bytes]]:
    """A digest of all the messages; and two for each of the assistant's replies, the last first.

    One of the two covers all up to the reply's end. The other covers only the reply and the message
    before it, and so survives a history whose start has been changed or cut.
    """
    whole = hashlib.sha256()
    nearby = hashlib.sha256()
    signs: list[bytes] = []
    is_in_reply = False
    for message in messages:
        substance = _substance_of(message).encode(errors="replace")
        if not substance:
            continue
        is_reply = message.author.role == Role.ASSISTANT
        if not is_reply:
            nearby = hashlib.sha256(b"nearby")
        whole.update(substance)
        nearby.update(substance)
        if is_reply:
            if is_in_reply:
                del signs[-2:]
            signs += [nearby.digest(), whole.digest()]
        is_in_reply = is_reply
    return whole.digest(), signs[::-1]


def _substance_of(message: Message) -> str:
    """What stays of a message when a client trims it and writes its JSON anew. It may be empty."""
    role = message.author.role
    text: Any = "".join(message.text.split())
    if is_call(role, message.recipient):
        text = value_or_none(message.text) or text
    elif role not in (Role.USER, Role.TOOL) and not is_shown(message):
        return ""
    return json.dumps([role, message.recipient, text], sort_keys=True)


def _ids_sent_back(request: object) -> Iterator[str]:
    for fields in _objects_in(request):
        yield from (fields[key] for key in _CALL_ID_KEYS if isinstance(fields.get(key), str))


def _ids_given(reply: Any) -> Iterator[str]:
    for fields in _objects_in(reply):
        key = "id" if fields.get("type") in _CALL_TYPES else "call_id"
        if isinstance(fields.get(key), str):
            yield fields[key]


def _objects_in(value: object) -> Iterator[Mapping[str, Any]]:
    waiting = [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, Mapping):
            yield item
            waiting += item.values()
        elif isinstance(item, list):
            waiting += item
