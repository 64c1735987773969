"""A model that speaks Harmony. We can write its headers, and the KV cache makes that cheap."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from harmony.events import Notice
from harmony.inference.formats.base import MAX_NAME_TOKENS, Batch, Constraint, Format
from harmony.inference.request import Tool
from harmony.inference.sampled import with_sampled
from harmony.inference.threads import in_thread
from harmony.parse.recipients import PREFIX
from harmony.tokens import CALL, CHANNEL, CONSTRAIN, END, FIRST_SPECIAL, MESSAGE, RETURN


class HarmonyFormat(Format):
    async def _render(self) -> list[int]:
        request = self.request
        if request.sampled and not request.prefill:
            rendered = await in_thread(request.encoding.render_prompt, request.conversation)
            messages, opening = request.conversation.messages, len(self.reply.start)
            prompt = await in_thread(with_sampled, rendered, messages, request.sampled, opening)
        else:
            prompt = await in_thread(
                self.reply.render_prompt, request.conversation, request.prefill
            )
        self.reply.tokens += request.opening
        if change := await in_thread(self.backend.changes_to, prompt):
            self.notices.append(Notice("changed-prompt", change, is_repair=False))
        return prompt

    async def sample(
        self, constraint: Constraint | None, pauses: bool
    ) -> AsyncGenerator[Batch, None]:
        reply, are_exact = self.reply, self.backend.takes == "tokens"
        is_enforced = constraint is not None and self.backend.enforces(constraint.schema)
        stop_tokens = [MESSAGE] if pauses and not constraint else []
        context = self.prompt + reply.tokens
        async with aclosing(self._run(context, constraint, stop_tokens=stop_tokens)) as steps:
            async for step in steps:
                count = len(step.tokens) if step.stop_token is not None else len(step.logprobs)
                if is_enforced and max(step.tokens, default=0) >= FIRST_SPECIAL:
                    # llama.cpp's grammar lets a control token into a JSON string, as its spelling.
                    yield Batch(reply.encode(self.request.encoding.decode(step.tokens)))
                else:
                    yield Batch(step.tokens, are_exact and step.are_exact, step.logprobs[:count])
                if step.stop_token is not None:
                    closer = self._closer(step.stop_token, constraint is not None)
                    is_own = are_exact and closer == step.stop_token
                    yield Batch(
                        [closer], is_own, step.logprobs[count:] if closer == step.stop_token else ()
                    )

    def _closer(self, stop_token: int, is_constrained: bool) -> int:
        """Grammars and servers end with a token of their own, or with none: the header tells."""
        if stop_token == MESSAGE or (stop_token in (CALL, RETURN) and not is_constrained):
            return stop_token
        return CALL if self.reply.open and self.reply.open.recipient else RETURN

    async def choose(self, tools: Sequence[Tool]) -> str:
        # The vocabulary joins a dot, or an equals sign, to the word after it.
        lead = "to"
        if all(tool.recipient.startswith(PREFIX) for tool in tools):
            lead = f"to={PREFIX[:-1]}"
        context = [*self.prompt, *self.reply.tokens, CHANNEL]
        written = await self._look_ahead(
            context + self.reply.encode(f"commentary {lead}"),
            MAX_NAME_TOKENS,
            # The space tells a name from a longer one that begins with it.
            choices=[f"to={tool.recipient} ".removeprefix(lead) for tool in tools],
            stop_tokens=(CHANNEL, CONSTRAIN, MESSAGE, END),
        )
        header = lead + self.request.encoding.decode(written.tokens)
        return header.split()[0].removeprefix("to=")
