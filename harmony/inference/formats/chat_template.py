"""A model with a chat template of its own.

Templates disagree on tools, and most small ones ignore them; so such a model is told of its
tools in words, and calls them as `<tool_call>{...}</tool_call>`.
"""

from __future__ import annotations

import re
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from functools import cached_property

from harmony.calls import Tool
from harmony.events import Logprob, Progress, Text
from harmony.inference.formats.base import Batch, Constraint, Continuation, loose_constraint
from harmony.inference.formats.completion import MAX_NAME_TOKENS, CompletionFormat
from harmony.inference.formats.messages import (
    as_function,
    chat_messages,
    format_instruction,
    functions,
    hint_messages,
    to_json,
)
from harmony.inference.formats.translation import Translator, prefilled_answer
from harmony.inference.stops import StopScanner
from harmony.inference.template import Chat, TemplatePrompt, merge_roles
from harmony.tokens import CALL, END_OF_TEXT
from harmony.wire.reasoning_tags import ReasoningTags

_CALL_TAG = "<tool_call>"
_CALL_END = "</tool_call>"
_BEFORE_NAME = _CALL_TAG + '\n{"name": "'
_BEFORE_ARGUMENTS = '", "arguments": '
_TOOLS = (
    "You can call these functions:\n<tools>\n{tools}\n</tools>\nTo call one, reply with\n"
    '<tool_call>\n{{"name": "its name", "arguments": {{...}}}}\n</tool_call>'
)
_TOKENS_OF_A_TAG = 8


class ChatTemplateFormat(CompletionFormat):
    async def render(self) -> None:
        self.opening = prefilled_answer(self.request, self.encoder)
        self.prompt, self.prompt_text = await self._render(self.request.prefilled_text, hints=())
        self.prompt_tokens = len(self.prompt)

    async def sample(self, continuation: Continuation) -> AsyncGenerator[Batch | Progress, None]:
        header = continuation.header
        translator = Translator(self.request, self.encoder, header)
        said = [continuation.answer]
        tool = self.request.tools.get(header.recipient or "") if header else None

        if tool is None and (header or not await self._begins_with_call(continuation)):
            may_call = self.request.callable_tools and self.request.answer_schema is None
            scanner = StopScanner([_CALL_TAG] if may_call else [])
            async with aclosing(self._answer(continuation, translator, scanner, said)) as batches:
                async for batch in batches:
                    yield batch
            if not scanner.found:
                return

        continuation = continuation._replace(answer="".join(said))
        if tool is None:
            name = await self._name_a_tool(continuation)
            if self.was_cut:
                return
            yield Batch(translator.call_header(name))
            tool = self.request.find_tool(name) or Tool(name)
        async with aclosing(self._arguments(continuation, tool)) as batches:
            async for batch in batches:
                yield batch

    async def choose(self, continuation: Continuation, tools: Sequence[Tool]) -> str:
        context = await self._context(continuation.answer + _BEFORE_NAME, continuation.hints)
        choices = [f'{tool.name}",' for tool in tools]
        written = await self._look_ahead(context, MAX_NAME_TOKENS // 2, choices)
        return re.split(r'["\s]', written.text)[0] or "unnamed"

    async def _name_a_tool(self, continuation: Continuation) -> str:
        """Only `tool_choice` holds the model to the declared names. It may mean none of them."""
        if not self.request.must_call:
            return await self.choose(continuation, ())
        tools = self.request.callable_tools
        return tools[0].name if len(tools) == 1 else await self.choose(continuation, tools)

    async def _begins_with_call(self, continuation: Continuation) -> bool:
        request = self.request
        if request.must_call:
            return True
        if not request.callable_tools or request.answer_schema is None:
            return False
        # The answer's schema would forbid the tag, so look at what the model wants first.
        written = await self._look_ahead(await self._start_of(continuation), _TOKENS_OF_A_TAG)
        return written.text.lstrip().startswith(_CALL_TAG)

    async def _answer(
        self,
        continuation: Continuation,
        translator: Translator,
        scanner: StopScanner,
        said: list[str],
    ) -> AsyncGenerator[Batch | Progress, None]:
        """The model's text, up to its end or to what `scanner` finds. `said` gains that text."""
        schema = self.request.answer_schema
        is_prefilled = self.request.prefill and not continuation.is_retry
        constraint = None if schema is None or is_prefilled else Constraint(schema)
        tags = ReasoningTags()

        def translate(texts: list[Text]) -> list[int]:
            tokens: list[int] = []
            for text in texts:
                # A model that only thinks of a call makes none.
                passed = scanner.feed(text.text) if text.kind == "answer" else text.text
                if passed:
                    tokens += translator.text(text._replace(text=passed))
                if text.kind == "answer":
                    said.append(passed)
            return tokens

        logprobs: list[Logprob] = []
        async with aclosing(self._run(await self._start_of(continuation), constraint)) as steps:
            async for step in steps:
                if step.progress:
                    yield step.progress
                if step.stop_token is None:
                    logprobs += step.logprobs
                if tokens := translate(tags.feed(step.text)):
                    yield Batch(tokens, logprobs=logprobs)
                    logprobs = []
                if scanner.found:
                    return
        tokens = translate(tags.finish())
        if rest := scanner.flush():
            tokens += translator.text(Text("answer", rest))
        yield Batch(tokens, logprobs=logprobs)
        if not self.was_cut:
            yield Batch([END_OF_TEXT])

    async def _arguments(
        self, continuation: Continuation, tool: Tool
    ) -> AsyncGenerator[Batch, None]:
        # A small model needs the schema even when the tool is not strict.
        strict_schema = self.request.strict_schema(tool)
        constraint = Constraint(strict_schema) if strict_schema else None
        constraint = constraint or loose_constraint(as_function(tool))
        assert constraint
        opening = f"{continuation.answer}{_BEFORE_NAME}{tool.name}{_BEFORE_ARGUMENTS}"
        context = await self._context(opening, continuation.hints)
        scanner = StopScanner([] if self.backend.enforces(constraint.schema) else [_CALL_END])
        async with aclosing(self._run(context, constraint)) as steps:
            async for step in steps:
                if text := scanner.feed(step.text):
                    logprobs = step.logprobs if step.stop_token is None else ()
                    yield Batch(self.encoder.text(text), logprobs=logprobs)
                if scanner.found:
                    break
        yield Batch(self.encoder.text(scanner.flush()))
        if not self.was_cut:
            yield Batch([CALL])

    async def _start_of(self, continuation: Continuation) -> list[int]:
        """The prompt for a reply that is written from its beginning."""
        if continuation.is_retry:
            return await self._context("", continuation.hints)
        return self.prompt

    async def _context(self, opening: str, hints: Sequence[str]) -> list[int]:
        return (await self._render(opening, hints)).tokens

    async def _render(self, opening: str, hints: Sequence[str]) -> TemplatePrompt:
        assert self.backend.template
        chat = merge_roles([*self._chat, *hint_messages(hints)])
        return await self.backend.template.render(chat, opening)

    @cached_property
    def _chat(self) -> Chat:
        """Only the three roles that every template has, each with a string."""
        instructions: list[str] = []
        chat: Chat = []
        for message in chat_messages(self.request):
            text = message.get("content") or ""
            if message["role"] == "system":
                instructions.append(text)
            elif message["role"] == "tool":
                chat.append(_user(f"<tool_response>\n{text}\n</tool_response>"))
            else:
                calls = (_spell_call(call["function"]) for call in message.get("tool_calls", ()))
                chat.append({"role": message["role"], "content": text + "".join(calls)})

        if tools := functions(self.request.tools.values()):
            instructions.append(_TOOLS.format(tools="\n".join(map(to_json, tools))))
        if self.request.answer_schema is not None:
            instructions.append(format_instruction(self.request.answer_schema))
        return [{"role": "system", "content": text} for text in instructions] + chat


def _user(text: str) -> dict[str, str]:
    return {"role": "user", "content": text}


def _spell_call(function: dict[str, str]) -> str:
    name_and_arguments = f"{function['name']}{_BEFORE_ARGUMENTS}{function['arguments']}"
    return f"{_BEFORE_NAME}{name_and_arguments}}}\n{_CALL_END}"
