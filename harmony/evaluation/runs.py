"""Runs a suite on a model, several replies at a time."""

import asyncio
import hashlib
import json
import time
from collections.abc import AsyncGenerator, Iterator, Mapping
from dataclasses import asdict, replace
from itertools import islice, product
from typing import Any, NamedTuple

from harmony.chat import Message
from harmony.defaults import for_model
from harmony.errors import InputError
from harmony.evaluation.agent import Agent, Episode
from harmony.evaluation.interpreters import InterpreterFactory, local_interpreter
from harmony.evaluation.suite import Case, Suite, Variant
from harmony.evaluation.tools import Toolbox
from harmony.inference import StreamingModel, WorkerModel, connect
from harmony.inference.sampling import RANGES, Sampling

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
    model: StreamingModel,
    suite: Suite,
    *,
    concurrency: int = 4,
    done: Mapping[str, Result] | None = None,
    identity: str = "",
    new_interpreter: InterpreterFactory = local_interpreter,
) -> AsyncGenerator[Result, None]:
    """Yield a result for each row, variant and run, as they finish. Leaving stops the model.

    A result in `done`, by its key, is given again instead of being run. `identity` joins the key:
    use it for what the model's name does not show, such as an adapter. A row that the model refuses
    fails; any other failure of the model or its server is raised. The suite's code runs with the
    caller's rights, unless `new_interpreter` takes it elsewhere.
    """
    if concurrency < 1:
        raise InputError("concurrency must be at least 1.")
    toolbox = Toolbox(new_interpreter)
    agents = {}
    for variant in suite.variants:
        backend, encoding = await _model_for(variant, model).open()
        encoding = encoding.with_options(**suite.options)
        agents[variant.name] = Agent(backend, encoding, toolbox, suite.add_date)

    async def result_of(run: _Run) -> Result:
        agent = agents[run.variant.name]
        encoding = agent.encoding
        key = run.key(
            (agent.backend.model_name, encoding.dialect, for_model(encoding).schemas, identity)
        )
        if done and key in done:
            return done[key]._replace(row=run.row, label=run.case.label)
        return await run.perform(key, agent)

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
        await toolbox.aclose()


def _model_for(variant: Variant, model: StreamingModel) -> StreamingModel:
    if variant.server is None and variant.model is None:
        return model
    if isinstance(model, WorkerModel):
        return model.beside(variant.server, variant.model)
    if variant.server is None:
        raise InputError(f'The variant "{variant.name}" names a model, so it needs a server.')
    return connect(variant.server, model=variant.model, encoding=model._encoding)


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

    async def perform(self, key: str, agent: Agent) -> Result:
        conversation, tools = self.variant.applied_to(self.case.conversation), self.case.tools
        episode, error, start = Episode(), None, time.monotonic()
        try:
            await agent.play(episode, conversation, tools, self._sampling(), self.max_steps)
        except InputError as refusal:
            episode.finish_reason, error = "error", str(refusal)
        seconds, reply = round(time.monotonic() - start, 3), episode.messages
        checks: dict[str, str | None] = {}
        for check in self.case.checks:
            if error:
                checks[str(check)] = error
            elif check.runs_code or check.is_pattern:
                checks[str(check)] = await agent.toolbox.fault_in(check, reply, tools.seconds)
            else:
                checks[str(check)] = check.fault_in(reply, conversation)
        place = key, self.row, self.case.label, self.variant.name, self.number
        figures = episode.finish_reason, episode.repairs, episode.tokens, seconds
        return Result(*place, checks, reply, *figures, error)

    def _sampling(self) -> Sampling:
        """With one seed, every run would be the same."""
        sampling = self.variant.sampling
        if sampling.seed is None:
            return sampling
        return replace(sampling, seed=min(sampling.seed + self.number, int(RANGES["seed"].high)))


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
    return json.dumps([conversation, list(map(str, case.checks)), asdict(case.tools)])
