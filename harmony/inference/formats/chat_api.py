"""A server that takes only messages, and so renders the prompt and reads the output itself."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from harmony.chat import Role, SystemContent
from harmony.errors import InputError
from harmony.events import Notice, with_text
from harmony.inference.formats.base import TranslatedFormat, header_for
from harmony.inference.formats.messages import chat_messages, functions
from harmony.inference.request import Tool
from harmony.inference.servers.chat import ChatBackend, Delta
from harmony.inference.servers.text import TextReader
from harmony.inference.threads import in_thread
from harmony.nesting import Json
from harmony.parse.recipients import PREFIX
from harmony.tokens import CALL, END, RETURN
from harmony.wire.requests.history import JSON_CONTENT


class ChatApiFormat(TranslatedFormat):
    backend: ChatBackend

    async def count(self) -> int:
        await super().count()
        render = self.request.encoding.render_conversation_for_completion
        self._our_count = len(await in_thread(render, self.request.conversation, Role.ASSISTANT))
        return self._our_count

    async def _render(self) -> list[int]:
        request, reply = self.request, self.reply
        self._body: Json = {"messages": chat_messages(request)}
        functions(request.tools.values())  # Refuses built-in tools now.
        if request.prefill:
            if not self.backend.can_prefill:
                raise InputError(
                    f"The server of {self.backend.model_name} takes only whole messages, so there "
                    "is no prefill: it cannot go on from part of a reply."
                )
            text = request.conversation.messages[-1].text
            reply.open = with_text(header_for(None), text)
            reply.tokens = reply.header(reply.open) + reply.encode(text)
            self._body["messages"].append({"role": "assistant", "content": text})
            self._body["continue_final_message"] = True
        if request.logprobs is not None:
            self._body |= {"logprobs": True, "top_logprobs": request.logprobs}
        if request.answer_schema is not None:
            shape = {"name": "response", "schema": request.answer_schema}
            self._body["response_format"] = {"type": "json_schema", "json_schema": shape}
        if self.backend.speaks_harmony:
            for part in request.conversation.messages[0].content:
                if isinstance(part, SystemContent) and part.reasoning_effort:
                    self._body["reasoning_effort"] = part.reasoning_effort.lower()
        return []

    async def _translate(self) -> AsyncGenerator[Sequence[int], None]:
        request, reply = self.request, self.reply
        # A header that the loop has written stands for a choice of tool, or of none.
        forced = reply.open
        tools, must_call = request.callable, request.must_call
        if forced:
            must_call = bool(forced.recipient)
            tools = [request.tools[forced.recipient]] if forced.recipient else []
        channel, leaked = forced and forced.channel, None
        calls: dict[int, Delta] = {}
        async with aclosing(self._ask(tools, must_call)) as deltas:
            async for delta in deltas:
                if delta.channel == "call":
                    calls[delta.call] = calls.get(delta.call, Delta("call")).joined(delta)
                elif forced and (must_call or delta.channel != channel):
                    continue
                elif leaked or (not channel and delta.text.startswith(("<|channel", "<|start"))):
                    # The server has not parsed the output, so the loop does.
                    leaked = leaked or TextReader(request.encoding)
                    yield leaked.read(delta.text)
                else:
                    if delta.channel != channel:
                        yield [END, *reply.start] if channel else []
                        yield reply.header(header_for(None).with_channel(channel := delta.channel))
                    self._logprobs = tuple(delta.logprobs)
                    yield reply.encode(delta.text)
        if leaked:
            yield leaked.flush()
        if forced and must_call:
            yield reply.encode("".join(call.text for call in list(calls.values())[:1]) or "?")
        elif not forced:
            for at, call in enumerate(calls.values()):
                if at or channel:
                    yield [CALL if at else END, *reply.start]
                header = header_for(request.find_tool(call.name) or Tool(PREFIX + call.name))
                yield reply.header(header.with_content_type(JSON_CONTENT)) + reply.encode(call.text)
        if not self.was_cut and reply.tokens[-1:] not in ([CALL], [RETURN]):
            yield [CALL if reply.open and reply.open.recipient else RETURN]

    async def choose(self, tools: Sequence[Tool]) -> str:
        async with aclosing(self._ask(tools, must_call=True)) as deltas:
            async for delta in deltas:
                if delta.name:
                    return delta.name
        return ""

    async def _ask(self, tools: Sequence[Tool], must_call: bool) -> AsyncGenerator[Delta, None]:
        body, before = dict(self._body), self.completion_tokens
        if tools:
            body["tools"] = [
                {"type": "function", "function": function}
                if tool.recipient not in self.request.strict
                else {"type": "function", "function": function | {"strict": True}}
                for tool, function in zip(tools, functions(tools), strict=True)
            ]
        if must_call:
            body["tool_choice"] = "required"
            body.pop("response_format", None)
        self.was_cut = self.is_spent
        if self.was_cut:
            return
        async with aclosing(self.backend.chat(body, self._next_sampling())) as deltas:
            async for delta in deltas:
                if delta.channel != "end":
                    self.completion_tokens += 1
                    yield delta
                    continue
                self.was_cut = delta.text == "length"
                if usage := delta.usage:
                    self.completion_tokens = before + usage.completion_tokens
                    self.prompt_tokens = self.prompt_tokens or usage.prompt_tokens
                    self.cached_tokens = self.cached_tokens or usage.cached_tokens
        if self.backend.speaks_harmony and not before:
            theirs = f"{self.prompt_tokens:,}" if self.prompt_tokens else "an unknown number of"
            text = (
                f"The server rendered the prompt itself, in {theirs} tokens; "
                f"ours has {self._our_count:,}."
            )
            self.notices.append(Notice("server-rendered", text, is_repair=False))
