"""A model with a chat template of its own.

Templates disagree on tools, and most small ones ignore them; so such a model is told of its
tools in words, and calls them as `<tool_call>{...}</tool_call>`.
"""

from __future__ import annotations

import re
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from functools import cached_property

from harmony.events import with_text
from harmony.inference.backend import Chat, merge_roles
from harmony.inference.formats.base import MAX_NAME_TOKENS, Constraint, TranslatedFormat, header_for
from harmony.inference.formats.messages import chat_messages, functions, parameters, to_json
from harmony.inference.request import Tool
from harmony.inference.stops import StopScanner
from harmony.tokens import CALL, END, RETURN
from harmony.wire.requests.history import JSON_CONTENT

_CALL_TAG = "<tool_call>"
_CALL_END = "</tool_call>"
_CALL_NAME = _CALL_TAG + '\n{"name": "'
_CALL_ARGUMENTS = '", "arguments": '
_TOOLS = (
    "You can call these functions:\n<tools>\n{tools}\n</tools>\nTo call one, reply with\n"
    '<tool_call>\n{{"name": "its name", "arguments": {{...}}}}\n</tool_call>'
)
_FORMAT = "Answer with JSON that follows this schema:\n{schema}"


class ChatTemplateFormat(TranslatedFormat):
    async def _render(self) -> list[int]:
        self._prefilled = ""
        if self.request.prefill:
            self._prefilled = self.request.conversation.messages[-1].text
            self.reply.open = with_text(header_for(None), self._prefilled)
            self.reply.tokens = self.reply.header(self.reply.open)
            self.reply.tokens += self.reply.encode(self._prefilled)
        return await self._context(self._prefilled)

    async def _translate(self) -> AsyncGenerator[Sequence[int], None]:
        request, reply = self.request, self.reply
        tool = request.tools.get(reply.open.recipient or "") if reply.open else None
        if tool is None and (reply.open or not await self._begins_with_call()):
            has_tools = request.callable and request.answer_schema is None
            scanner = StopScanner([_CALL_TAG] if has_tools else [])
            async with aclosing(self._answer(scanner)) as batches:
                async for tokens in batches:
                    yield tokens
            if not scanner.found:
                return
            if reply.open:
                yield [END, *reply.start]
        if tool is None:
            tools = request.callable
            name = await self.choose(tools) if len(tools) > 1 else tools[0].name
            tool = request.find_tool(name) or Tool(name or "unnamed")
            yield reply.header(header_for(tool).with_content_type(JSON_CONTENT))
        # A small model needs the schema even when the tool is not strict.
        strict = request.strict_schema(tool)
        constraint = Constraint(strict or parameters(tool), is_loose=strict is None)
        context = await self._context(f"{reply.said}{_CALL_NAME}{tool.name}{_CALL_ARGUMENTS}")
        scanner = StopScanner([] if self.backend.enforces(constraint.schema) else [_CALL_END])
        async with aclosing(self._text(context, constraint, scanner)) as batches:
            async for tokens in batches:
                yield tokens
        if not self.was_cut:
            yield [CALL]

    async def choose(self, tools: Sequence[Tool]) -> str:
        context = await self._context(self.reply.said + _CALL_NAME)
        choices = [f'{tool.name}",' for tool in tools]
        written = await self._look_ahead(context, MAX_NAME_TOKENS // 2, choices=choices)
        return re.split(r'["\s]', written.text)[0]

    async def _begins_with_call(self) -> bool:
        request = self.request
        if request.callable and request.answer_schema is not None and not request.must_call:
            # The answer's schema would forbid the tag, so look at what the model wants first.
            return (await self._look_ahead(self.prompt, 8)).text.lstrip().startswith(_CALL_TAG)
        return request.must_call

    async def _answer(self, scanner: StopScanner) -> AsyncGenerator[Sequence[int], None]:
        reply, schema = self.reply, self.request.answer_schema
        header = [] if reply.open else reply.header(header_for(None))
        constraint = None if schema is None or self._prefilled else Constraint(schema)
        async with aclosing(self._text(self.prompt, constraint, scanner)) as batches:
            async for tokens in batches:
                yield [*header, *tokens]
                header = []
        if not scanner.found and not self.was_cut:
            yield [*header, RETURN]

    async def _text(
        self, context: Sequence[int], constraint: Constraint | None, scanner: StopScanner
    ) -> AsyncGenerator[Sequence[int], None]:
        async with aclosing(self._run(context, constraint)) as steps:
            async for step in steps:
                self._logprobs += tuple(step.logprobs) * (step.stop_token is None)
                if text := scanner.feed(step.text):
                    yield self.reply.encode(text)
                if scanner.found:
                    return
        if rest := scanner.flush():
            yield self.reply.encode(rest)

    async def _context(self, opening: str) -> list[int]:
        assert self.backend.template
        return await self.backend.template.render(self._chat, opening)

    @cached_property
    def _chat(self) -> Chat:
        """Only the three roles that every template has, each with a string."""
        instructions, chat = [], []
        for message in chat_messages(self.request):
            role, text = message["role"], message.get("content") or ""
            if role == "system":
                instructions.append(text)
                continue
            if role == "tool":
                role, text = "user", f"<tool_response>\n{text}\n</tool_response>"
            for call in (call["function"] for call in message.get("tool_calls", ())):
                text += f"{_CALL_NAME}{call['name']}{_CALL_ARGUMENTS}{call['arguments']}}}"
                text += f"\n{_CALL_END}"
            chat.append({"role": role, "content": text})
        if tools := functions(self.request.tools.values()):
            instructions.append(_TOOLS.format(tools="\n".join(map(to_json, tools))))
        if self.request.answer_schema is not None:
            instructions.append(_FORMAT.format(schema=to_json(self.request.answer_schema)))
        return merge_roles([{"role": "system", "content": text} for text in instructions] + chat)
