"""Runs a suite on a model, several replies at a time."""

import asyncio
import hashlib
import json
import time
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import aclosing
from dataclasses import replace
from itertools import islice, product
from typing import Any, NamedTuple

from harmony.chat import Conversation, Message, Role
from harmony.chat.message import is_call, plain_message
from harmony.encoding import HarmonyEncoding
from harmony.errors import InputError
from harmony.evaluation.suite import Case, Suite, Variant
from harmony.inference import LanguageModel
from harmony.inference.backends.base import Backend
from harmony.inference.events import End, Finish, Notice
from harmony.inference.generate import generate
from harmony.inference.request import Request
from harmony.inference.sampling import RANGES, Sampling
from harmony.parse.recipients import PREFIX

RESULT_VERSION = 1


class Result(NamedTuple):
    """One run of one row. `checks` maps each check to why it failed, or to None.

    `key` stands for all that decides the run, so a result with the same key can take its place.
    """

    key: str
    row: int
    label: str
    variant: str
    run: int
    checks: dict[str, str | None]
    messages: list[Message]
    finish_reason: str  # "stop", "tool_calls", "length", "max_steps" or "error".
    repairs: list[str]
    tokens: int
    seconds: float
    error: str | None = None

    @property
    def passed(self) -> bool:
        return self.error is None and not any(self.checks.values())

    def to_dict(self) -> dict[str, Any]:
        messages = [message.to_dict() for message in self.messages]
        return {
            "version": RESULT_VERSION,
            "passed": self.passed,
            **self._asdict(),
            "messages": messages,
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Result":
        try:
            if data["version"] == RESULT_VERSION:
                fields = {name: data[name] for name in cls._fields}
                fields["messages"] = list(map(Message.from_dict, data["messages"]))
                return cls(**fields)
        except (KeyError, TypeError, ValueError):
            pass
        raise InputError(f"this is no result of an evaluation, of version {RESULT_VERSION}.")


async def evaluate(
    model: LanguageModel,
    suite: Suite,
    *,
    concurrency: int = 4,
    done: Mapping[str, Result] | None = None,
    identity: str = "",
) -> AsyncGenerator[Result, None]:
    """Yield a result for each row, variant and run, as they finish. Leaving stops the model.

    A result in `done`, by its key, is given again instead of being run. `identity` joins the key:
    use it for what the model's name does not show, such as an adapter. A row that the model refuses
    fails; any other failure of the model or its server is raised.
    """
    if concurrency < 1:
        raise InputError("concurrency must be at least 1.")
    backend, encoding = await model._open()
    about_model = (backend.model_name, encoding.dialect, encoding.schemas, identity)

    async def result_of(run: _Run) -> Result:
        key = run.key(about_model)
        if done and key in done:
            return done[key]._replace(row=run.row, label=run.case.label)
        return await run.perform(key, backend, encoding)

    waiting = _runs_of(suite)
    running: set[asyncio.Future[Result]] = set()
    try:
        while True:
            running |= {
                asyncio.ensure_future(result_of(run))
                for run in islice(waiting, concurrency - len(running))
            }
            if not running:
                return
            finished, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
            # What did finish is handed over before a failure is raised.
            for task in sorted(finished, key=lambda task: task.exception() is not None):
                running.remove(task)
                yield task.result()
    finally:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)


class _Run(NamedTuple):
    row: int
    case: Case
    variant: Variant
    number: int  # Of this row's runs.
    repeat: int  # How many equal rows came before this one.
    max_steps: int

    def key(self, about_model: object) -> str:
        variant = {**vars(self.variant), "sampling": self.variant.sampling.to_dict()}
        counts = self.number, self.repeat, self.max_steps
        about = (about_model, _fingerprint(self.case), variant, counts)
        return hashlib.sha256(repr(about).encode()).hexdigest()[:24]

    async def perform(self, key: str, backend: Backend, encoding: HarmonyEncoding) -> Result:
        conversation = self.variant.applied_to(self.case.conversation)
        reply: list[Message] = []
        repairs: list[str] = []
        tokens, reason, error = 0, "max_steps", None
        start = time.monotonic()
        try:
            for _ in range(self.max_steps):
                so_far = Conversation(messages=[*conversation.messages, *reply])
                request = Request(so_far, encoding, self._sampling())
                finish = await _take_turn(request, backend, reply, repairs)
                tokens += finish.usage.completion_tokens if finish.usage else 0
                results = self._results_for(reply) if finish.reason == "tool_calls" else None
                if not results:
                    reason = finish.reason
                    break
                reply += results
        except InputError as refusal:
            reason, error = "error", str(refusal)
        checks = {
            str(check): error or check.fault_in(reply, conversation) for check in self.case.checks
        }
        place = key, self.row, self.case.label, self.variant.name, self.number
        seconds = round(time.monotonic() - start, 3)
        return Result(*place, checks, reply, reason, repairs, tokens, seconds, error)

    def _sampling(self) -> Sampling:
        """With one seed, every run would be the same."""
        sampling = self.variant.sampling
        if sampling.seed is None:
            return sampling
        return replace(sampling, seed=min(sampling.seed + self.number, int(RANGES["seed"].high)))

    def _results_for(self, reply: list[Message]) -> list[Message] | None:
        """The results for the calls that end the reply, if each has one."""
        given, results = self.case.tool_results, []
        for call in reversed(reply):
            if not is_call(call.author.role, call.recipient):
                break
            name = call.recipient or ""
            text = given.get(name, given.get(name.removeprefix(PREFIX)))
            if text is None:
                return None
            results.append(plain_message(Role.TOOL, text, name, call.channel, "assistant"))
        return results[::-1]


async def _take_turn(
    request: Request, backend: Backend, reply: list[Message], repairs: list[str]
) -> Finish:
    finish = Finish("length")
    codes: dict[str, None] = {}
    async with aclosing(generate(request, backend)) as events:
        async for event in events:
            if isinstance(event, End):
                reply.append(event.message)
                codes |= dict.fromkeys(diagnostic.code for diagnostic in event.diagnostics)
            elif isinstance(event, Notice) and event.is_repair:
                codes[event.code] = None
            elif isinstance(event, Finish):
                finish = event
    repairs += codes
    return finish


def _runs_of(suite: Suite) -> Iterator[_Run]:
    """Row by row, so that a run that is cut short still compares its variants fairly."""
    seen: dict[int, int] = {}
    for row, case in enumerate(suite.cases):
        likeness = hash(_fingerprint(case))
        seen[likeness] = seen.get(likeness, -1) + 1
        for number, variant in product(range(suite.runs), suite.variants):
            yield _Run(row, case, variant, number, seen[likeness], suite.max_steps)


def _fingerprint(case: Case) -> str:
    conversation = case.conversation.to_dict(lossless=True)
    return json.dumps([conversation, list(map(str, case.checks)), dict(case.tool_results)])
