"""What the two formats that render a prompt of tokens share: running one job after another."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Collection, Sequence
from contextlib import aclosing

from harmony.errors import InputError
from harmony.inference.backend import CompletionBackend, Job, Step
from harmony.inference.errors import ContextError
from harmony.inference.formats.base import Constraint, Format
from harmony.inference.request import ANY_OBJECT

MAX_NAME_TOKENS = 48


class CompletionFormat(Format):
    """A turn on a `CompletionBackend`."""

    backend: CompletionBackend

    async def _run(
        self,
        context: Sequence[int],
        constraint: Constraint | None = None,
        stop_tokens: Collection[int] = (),
    ) -> AsyncGenerator[Step, None]:
        """Continue a context. If a loose schema is refused, any JSON object is asked for."""
        schemas = [constraint.schema if constraint else None]
        if constraint and constraint.is_loose and constraint.schema != ANY_OBJECT:
            schemas.append(ANY_OBJECT)

        spent_before = self.completion_tokens
        for schema in schemas:
            job = self._job(context, stop_tokens, schema=schema, logprobs=self.request.logprobs)
            try:
                async with aclosing(self._count_steps(job)) as steps:
                    async for step in steps:
                        yield step
            except InputError as error:
                has_written = self.completion_tokens > spent_before
                if schema is schemas[-1] or has_written or isinstance(error, ContextError):
                    raise
            else:
                return

    async def _look_ahead(
        self,
        context: Sequence[int],
        limit: int,
        choices: Sequence[str] = (),
        stop_tokens: Collection[int] = (),
    ) -> Step:
        """What the model would write next, which does not become part of the reply."""
        tokens: list[int] = []
        text = ""
        end = self.completion_tokens + limit
        job = self._job(context, stop_tokens, choices=choices)
        async with aclosing(self._count_steps(job)) as steps:
            async for step in steps:
                tokens += step.tokens
                text += step.text
                if self.completion_tokens >= end:
                    break
        return Step(tokens, text)

    def _job(
        self, context: Sequence[int], stop_tokens: Collection[int], **options: object
    ) -> Job | None:
        """None if there is no room left for one."""
        capabilities = self.backend.capabilities
        if self.is_out_of_tokens or len(context) >= capabilities.context_limit:
            return None
        return self.backend.job(
            context,
            self._next_sampling(),
            reply_start=self.prompt_tokens,
            stop_tokens=capabilities.stop_tokens.union(stop_tokens),
            **options,
        )

    async def _count_steps(self, job: Job | None) -> AsyncGenerator[Step, None]:
        """Run a job, count its tokens, and set `was_cut` if it ends with no stop token."""
        has_stopped = False
        if job:
            is_first_job = self.completion_tokens == 0
            async with aclosing(self.backend.generate(job)) as steps:
                async for step in steps:
                    if is_first_job and step.cached:  # Some servers tell only at the end.
                        self.cached_tokens = min(step.cached, self.prompt_tokens)
                    self.completion_tokens += step.generated
                    has_stopped = step.stop_token is not None
                    yield step
        self.was_cut = not has_stopped
