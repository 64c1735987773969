"""A model that speaks Harmony. We can write its headers, and the KV cache makes that cheap."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing

from harmony.calls import Tool
from harmony.chat import Role
from harmony.chat.tools import FUNCTIONS
from harmony.events import Notice, Progress
from harmony.inference.backend import Step
from harmony.inference.formats.base import Batch, Constraint, Continuation
from harmony.inference.formats.completion import MAX_NAME_TOKENS, CompletionFormat
from harmony.inference.sampled import with_sampled
from harmony.inference.threads import in_thread
from harmony.parse.recipients import PREFIX
from harmony.tokens import (
    CALL,
    CHANNEL,
    CONSTRAIN,
    END,
    END_OF_TEXT,
    FIRST_SPECIAL,
    MESSAGE,
    RETURN,
    START,
)


class HarmonyFormat(CompletionFormat):
    # How a server that takes text had to change the prompt.
    _prompt_change: str | None = None

    async def render(self) -> None:
        await in_thread(self._render)

    async def sample(self, continuation: Continuation) -> AsyncGenerator[Batch | Progress, None]:
        constraint = continuation.constraint
        stop_tokens = [MESSAGE] if continuation.pauses_after_header and not constraint else []
        context = [*self.prompt, *continuation.tokens]
        is_enforced = constraint is not None and self.backend.enforces(constraint.schema)
        async with aclosing(self._run(context, constraint, stop_tokens)) as steps:
            async for step in steps:
                if step.progress:
                    yield step.progress
                    continue
                for batch in self._batches_of(step, constraint, is_enforced):
                    yield batch

    async def choose(self, continuation: Continuation, tools: Sequence[Tool]) -> str:
        # The vocabulary joins a dot, or an equals sign, to the word after it. So we stop short of
        # that sign, and the model writes it with the name.
        are_functions = all(tool.recipient.startswith(PREFIX) for tool in tools)
        lead = f"to={FUNCTIONS}" if are_functions else "to"
        header_start = [CHANNEL, *self.encoder.text(f"commentary {lead}")]
        written = await self._look_ahead(
            [*self.prompt, *continuation.tokens, *header_start],
            MAX_NAME_TOKENS,
            # The space tells a name from a longer one that begins with it.
            choices=[f"to={tool.recipient} ".removeprefix(lead) for tool in tools],
            stop_tokens=(CHANNEL, CONSTRAIN, MESSAGE, END),
        )
        header = lead + self.request.encoding.decode(written.tokens)
        return header.split()[0].removeprefix("to=")

    def warnings(self) -> list[Notice]:
        warnings = super().warnings()
        if self._prompt_change:
            warnings.append(Notice("changed-prompt", self._prompt_change, is_repair=False))
        return warnings

    def _render(self) -> None:
        request = self.request
        encoding = request.encoding
        conversation = request.conversation
        start_length = len(self.encoder.start)
        prefilled: list[int] = []
        if request.prefill:  # The last message becomes the beginning of the reply.
            tokens = encoding.render_conversation_for_prefill(conversation)
            last_start = len(tokens) - 1 - tokens[::-1].index(START)
            self.prompt = tokens[: last_start + start_length]
            prefilled = tokens[last_start + start_length :]
        elif request.sampled:
            rendered = encoding.render_prompt(conversation)
            self.prompt = with_sampled(
                rendered, conversation.messages, request.sampled, start_length
            )
        else:
            self.prompt = encoding.render_conversation_for_completion(conversation, Role.ASSISTANT)
        self.opening = [*prefilled, *request.opening]
        self.prompt_tokens = len(self.prompt) + len(self.opening)
        self._prompt_change = self.backend.changes_to(self.prompt)

    def _batches_of(
        self, step: Step, constraint: Constraint | None, is_enforced: bool
    ) -> Iterator[Batch]:
        takes_tokens = self.backend.capabilities.takes == "tokens"
        body_count = len(step.logprobs) if step.stop_token is None else len(step.tokens)
        if is_enforced and max(step.tokens, default=0) >= FIRST_SPECIAL:
            # llama.cpp's grammar lets a control token into a JSON string, as its spelling.
            yield Batch(self.encoder.text(self.request.encoding.decode(step.tokens)))
        else:
            yield Batch(step.tokens, takes_tokens and step.are_exact, step.logprobs[:body_count])
        if step.stop_token is None:
            return

        # A grammar ends with a token of its own, which need not be the one that the header wants.
        is_meant = step.stop_token == MESSAGE or (
            step.stop_token in (CALL, RETURN) and constraint is None
        )
        if is_meant:
            yield Batch([step.stop_token], takes_tokens, step.logprobs[body_count:])
        else:
            yield Batch([END_OF_TEXT])
