"""Runs a suite on a model, several replies at a time."""

import asyncio
import hashlib
import json
import time
from collections.abc import AsyncGenerator, Collection, Iterator, Mapping
from contextlib import aclosing
from dataclasses import asdict, replace
from itertools import islice
from typing import NamedTuple

from harmony.defaults import for_model
from harmony.errors import InputError
from harmony.evaluation.agent import UNUSABLE, Agent, Episode
from harmony.evaluation.interpreters import InterpreterFactory, local_interpreter
from harmony.evaluation.models import OpenVariant, open_variants
from harmony.evaluation.results import Result
from harmony.evaluation.suite import Case, Suite, Variant
from harmony.evaluation.tools import Toolbox
from harmony.inference import StreamingModel
from harmony.inference.errors import EngineError
from harmony.inference.sampling import RANGES, Sampling

# After this many errors in a row, each model is asked whether it can answer anything at all.
_ERRORS_BEFORE_A_PROBE = 4


async def evaluate(
    model: StreamingModel,
    suite: Suite,
    *,
    concurrency: int = 4,
    done: Mapping[str, Result] | None = None,
    identity: str = "",
    allowed_keys: Collection[tuple[str, str]] = (),
    new_interpreter: InterpreterFactory = local_interpreter,
) -> AsyncGenerator[Result, None]:
    """Yield a result for each row, variant and run, as they finish. Leaving stops the model.

    A result in `done`, by its key, is given again instead of being run, unless it was an error.
    `identity` joins the key: use it for what the model's name does not show, such as an adapter.
    `allowed_keys` has each pair of an environment variable and the address that it may be sent to.

    A server that is busy or fails is tried again. If that lasts, the run is an error. Only when
    nothing works is an `EngineError` raised. The suite's code runs with the caller's rights, unless
    `new_interpreter` takes it elsewhere.
    """
    if concurrency < 1:
        raise InputError("concurrency must be at least 1.")
    suite.validate()
    opened = await open_variants(model, suite, allowed_keys)
    toolbox = Toolbox(new_interpreter)

    async def result_of(run: _Run) -> Result:
        variant = opened[run.variant.name]
        key = run.key(variant, identity)
        earlier = done.get(key) if done else None
        if earlier and not earlier.is_error and earlier.server in (None, variant.server):
            return earlier._replace(row=run.row, label=run.case.label)
        async with aclosing(toolbox.for_one_run()) as own_toolbox:
            return await run.perform(key, variant, Agent(variant.model, own_toolbox), suite)

    waiting = _runs_of(suite)
    running: set[asyncio.Future[Result]] = set()
    errors_in_a_row = 0
    has_worked = False
    last_error = ""
    try:
        while True:
            for run in islice(waiting, concurrency - len(running)):
                running.add(asyncio.ensure_future(result_of(run)))
            if not running:
                break
            finished, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
            # What did finish is handed over before a failure is raised.
            for task in sorted(finished, key=lambda task: task.exception() is not None):
                running.remove(task)
                result = task.result()
                if result.is_error:
                    errors_in_a_row += 1
                    last_error = result.error or ""
                else:
                    errors_in_a_row = 0
                    has_worked = True
                yield result
            if errors_in_a_row >= _ERRORS_BEFORE_A_PROBE:
                if not any(await asyncio.gather(*(each.works() for each in opened.values()))):
                    raise _nothing_works(last_error)
                errors_in_a_row = 0
        if last_error and not has_worked:
            raise _nothing_works(last_error)
    finally:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)
        await toolbox.aclose()


def _nothing_works(last_error: str) -> EngineError:
    return EngineError(f"No run works, so the evaluation has stopped. {last_error}")


class _Run(NamedTuple):
    row: int
    case: Case
    variant: Variant
    number: int  # Of this row's runs.
    repeat: int  # How many equal rows came before this one.
    max_steps: int

    def key(self, opened: OpenVariant, identity: str) -> str:
        """Stored results are found by it, so a later field joins it only where that is set."""
        variant = {**vars(self.variant), "sampling": self.variant.sampling.to_dict()}
        del variant["api_key_env"]
        if not self.variant.direct:
            del variant["direct"]
        encoding = opened.encoding
        model = (opened.model.model_name, encoding.dialect, for_model(encoding).schemas, identity)
        counts = (self.number, self.repeat, self.max_steps)
        about = (model, _fingerprint(self.case), variant, counts)
        return hashlib.sha256(repr(about).encode()).hexdigest()[:24]

    async def perform(self, key: str, opened: OpenVariant, agent: Agent, suite: Suite) -> Result:
        case = self.case
        conversation = self.variant.applied_to(case.conversation)
        start = opened.request(conversation, self._sampling(), suite.add_date)
        episode = Episode()
        error = None
        is_error = False
        started = time.monotonic()
        try:
            await agent.play(episode, start, case.tools, self.max_steps)
        except (InputError, EngineError) as failure:
            error = str(failure)
            is_unusable = failure.code == UNUSABLE
            # A row that is refused would be refused again, so it fails.
            is_error = not is_unusable and not isinstance(failure, InputError)
            episode.finish_reason = "unusable" if is_unusable else "error"
        seconds = round(time.monotonic() - started, 3)

        checks: dict[str, str | None] = {}
        taken = None
        for check in case.checks:
            if error:
                fault: str | None = error
            elif check.needs_answer and case.answer:
                taken, fault = case.answer.judge(episode.messages, conversation)
            elif check.runs_code or check.is_pattern:
                fault = await agent.toolbox.fault_in(check, episode.messages, case.tools.seconds)
            else:
                fault = check.fault_in(episode.messages, conversation)
            checks[str(check)] = fault
        return Result(
            key=key,
            row=self.row,
            label=case.label,
            variant=self.variant.name,
            run=self.number,
            checks=checks,
            messages=episode.messages,
            finish_reason=episode.finish_reason,
            repairs=episode.repairs,
            tokens=episode.tokens,
            seconds=seconds,
            error=error,
            is_error=is_error,
            taken=taken,
            expected=str(case.answer) if case.answer else None,
            model=opened.model.model_name,
            server=opened.server,
        )

    def _sampling(self) -> Sampling:
        """With one seed, every run would be the same."""
        sampling = self.variant.sampling
        if sampling.seed is None:
            return sampling
        return replace(sampling, seed=min(sampling.seed + self.number, int(RANGES["seed"].high)))


def _runs_of(suite: Suite) -> Iterator[_Run]:
    """Row by row, so that a run that is cut short still compares its variants fairly."""
    seed = suite.variants[0].sampling.seed or 0
    equal_rows: dict[int, int] = {}
    for row, case in enumerate(suite.cases):
        likeness = hash(_fingerprint(case))
        equal_rows[likeness] = equal_rows.get(likeness, -1) + 1
        for number in range(suite.runs):
            posed = case.posed(f"{seed} {number}")
            for variant in suite.variants:
                yield _Run(row, posed, variant, number, equal_rows[likeness], suite.max_steps)


def _fingerprint(case: Case) -> str:
    conversation = case.conversation.to_dict(lossless=True)
    parts = [conversation, list(map(str, case.checks)), asdict(case.tools)]
    if case.answer:
        parts.append(asdict(case.answer))
    return json.dumps(parts)
