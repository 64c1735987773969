"""A server that takes only messages, and so renders the prompt and reads the output itself."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace

from harmony.calls import Tool
from harmony.chat import Message, Role, SystemContent
from harmony.chat.message import is_call
from harmony.errors import InputError
from harmony.events import Notice, Text, Usage, answer_text
from harmony.inference.backend import ChatBackend, ChatJob
from harmony.inference.errors import ContentFilterError
from harmony.inference.formats.base import Batch, Continuation, Format
from harmony.inference.formats.messages import (
    chat_messages,
    format_instruction,
    functions,
    hint_messages,
)
from harmony.inference.formats.translation import Translator, prefilled_answer
from harmony.inference.request import Request, with_instructions
from harmony.inference.threads import in_thread
from harmony.nesting import Json
from harmony.parse.recipients import DeclaredTools
from harmony.tokens import CALL, END_OF_TEXT
from harmony.wire.chat.reply import ChatCall, ChatReply
from harmony.wire.endings import ending_of
from harmony.wire.raw_text import SpeltTokenReader, is_unparsed
from harmony.wire.reasoning_tags import ReasoningTags


class ChatApiFormat(Format):
    backend: ChatBackend

    _our_prompt_tokens = 0
    # What the server counted in its first run, if it told.
    _their_prompt_tokens = 0
    _has_asked = False

    async def render(self) -> None:
        request = self.request
        functions(request.tools.values())  # Refuses built-in tools now.
        if request.prefill and not self.backend.capabilities.can_prefill:
            raise InputError(
                f"The server of {self.backend.model_name} takes only whole messages, so there "
                "is no prefill: it cannot go on from part of a reply."
            )
        self.opening = prefilled_answer(request, self.encoder)
        render = request.encoding.render_conversation_for_completion
        self._our_prompt_tokens = len(await in_thread(render, request.conversation, Role.ASSISTANT))
        self.prompt_tokens = self._our_prompt_tokens

    async def sample(self, continuation: Continuation) -> AsyncGenerator[Batch, None]:
        # A header that the loop has written stands for a choice of one tool, or of none.
        header = continuation.header
        if header is None:
            job = self._job(continuation, self.request.callable_tools, self.request.must_call)
        elif header.recipient:
            job = self._job(continuation, [self.request.tools[header.recipient]], must_call=True)
        else:
            job = self._job(continuation, [], must_call=False)

        speaks_harmony = self.backend.capabilities.speaks_harmony
        reader = _ReplyReader(self.request, Translator(self.request, self.encoder, header), header)
        async with aclosing(self._ask(job)) as pieces:
            async for piece in pieces:
                if tokens := reader.read(piece, speaks_harmony):
                    yield Batch(tokens, logprobs=piece.logprobs)
                if piece.finish_reason:
                    yield Batch(reader.finish(piece.calls, self.was_cut))
                    if ending_of(piece.finish_reason) == "content_filter":
                        raise ContentFilterError

    async def choose(self, continuation: Continuation, tools: Sequence[Tool]) -> str:
        async with aclosing(self._ask(self._job(continuation, tools, must_call=True))) as pieces:
            calls = [call async for piece in pieces for call in piece.calls]
        return calls[0].name if calls else ""

    def warnings(self) -> list[Notice]:
        warnings = super().warnings()
        if self.backend.capabilities.speaks_harmony and self._has_asked:
            theirs = "an unknown number of"
            if self._their_prompt_tokens:
                theirs = f"{self._their_prompt_tokens:,}"
            text = (
                f"The server rendered the prompt itself, in {theirs} tokens; "
                f"ours has {self._our_prompt_tokens:,}."
            )
            warnings.append(Notice("server-rendered", text, is_repair=False))
        return warnings

    def _job(
        self, continuation: Continuation, tools: Sequence[Tool], must_call: bool
    ) -> ChatJob | None:
        """None if no tokens are left for one."""
        if self.is_out_of_tokens:
            return None
        request = self.request
        answer_format: Json | None = None
        if request.answer_schema is not None and tools:
            # Some servers refuse a format beside tools, and others then make no call. So the model
            # is told of it in words. An answer that breaks it is asked for again, with no tools.
            instruction = format_instruction(request.answer_schema)
            conversation = with_instructions(request.conversation, instruction)
            request = replace(request, conversation=conversation)
        elif request.answer_schema is not None:
            answer_format = {"name": "response", "schema": request.answer_schema}
            if request.is_format_strict:
                answer_format["strict"] = True

        messages = chat_messages(request) + hint_messages(continuation.hints)
        is_prefilled = request.prefill and not continuation.is_retry
        if is_prefilled:
            messages.append({"role": "assistant", "content": request.prefilled_text})
        return ChatJob(
            messages,
            self._next_sampling(),
            self._our_prompt_tokens,
            functions=self._functions(tools),
            must_call=must_call,
            answer_format=answer_format,
            reasoning_effort=self._reasoning_effort(),
            continues_last_message=is_prefilled,
            logprobs=request.logprobs,
        )

    def _functions(self, tools: Sequence[Tool]) -> list[Json]:
        declared = functions(tools)
        for tool, function in zip(tools, declared, strict=True):
            if tool.recipient in self.request.strict:
                function["strict"] = True
        return declared

    def _reasoning_effort(self) -> str | None:
        if self.backend.capabilities.speaks_harmony:
            for part in self.request.conversation.messages[0].content:
                if isinstance(part, SystemContent) and part.reasoning_effort:
                    return part.reasoning_effort.lower()
        return None

    async def _ask(self, job: ChatJob | None) -> AsyncGenerator[ChatReply, None]:
        """Run a job, count its tokens, and set `was_cut` before its last piece is yielded."""
        if job is None:
            self.was_cut = True
            return
        spent_before = self.completion_tokens
        async with aclosing(self.backend.chat(job)) as pieces:
            async for piece in pieces:
                self._has_asked = True
                if piece.finish_reason is None:
                    self.completion_tokens += 1  # A guess, until the server tells.
                else:
                    self.was_cut = ending_of(piece.finish_reason) != "stop"
                    self._take_usage(piece.usage or Usage(0, 0), spent_before)
                yield piece

    def _take_usage(self, usage: Usage, spent_before: int) -> None:
        if usage.completion_tokens:
            self.completion_tokens = spent_before + usage.completion_tokens
        if usage.prompt_tokens and not self._their_prompt_tokens:
            self._their_prompt_tokens = usage.prompt_tokens
            self.prompt_tokens = usage.prompt_tokens
            self.cached_tokens = min(usage.cached_tokens, usage.prompt_tokens)


class _ReplyReader:
    """One reply of the server as Harmony tokens.

    Its `content` is the answer, unless it begins with reasoning in tags, or is the model's whole
    output, which the server has failed to parse. `forced` is a header that the loop has written.
    """

    def __init__(self, request: Request, translator: Translator, forced: Message | None) -> None:
        self._encoding = request.encoding
        self._translator = translator
        self._forced = forced
        self._tags = ReasoningTags()
        self._raw = SpeltTokenReader(request.encoding)
        # Content whose nature is not known yet, or raw output of which only a part is wanted.
        self._held = ""
        self._is_raw: bool | None = None

    def read(self, piece: ChatReply, may_be_raw: bool) -> list[int]:
        tokens: list[int] = []
        if piece.reasoning and not self._is_raw:
            tokens += self._translate([Text("reasoning", piece.reasoning)])
        self._held += piece.content
        if self._is_raw is None and piece.content:
            self._is_raw = is_unparsed(self._held) if may_be_raw else False
            if self._is_raw and not self._forced:
                tokens += self._translator.close()
        return tokens + self._pass_on()

    def finish(self, calls: Sequence[ChatCall], was_cut: bool) -> list[int]:
        if self._is_raw is None:
            # Text that begins like stripped reasoning, and is cut before any answer, is reasoning.
            self._is_raw = was_cut and self._held.lstrip().startswith("analysis")
        if self._is_raw and self._forced:
            messages = self._encoding.parse(self._held).messages
            calls = [*calls, *_calls_in(messages)]
            self._held = answer_text(messages)
            self._is_raw = False

        tokens = self._pass_on() + self._raw.flush() + self._translate(self._tags.finish())
        if self._forced is None:
            for call in calls:
                tokens += self._translator.call_header(call.name)
                tokens += self._translator.arguments(call.arguments)
        elif self._forced.recipient:
            tokens += self._forced_arguments(self._forced.recipient, calls)
        if not was_cut:
            ends_in_call = calls if self._forced is None else self._forced.recipient
            tokens.append(CALL if ends_in_call else END_OF_TEXT)
        return tokens

    def _forced_arguments(self, recipient: str, calls: Sequence[ChatCall]) -> list[int]:
        """Those of the call that was asked for. Another tool's must never go to this one."""
        declared = DeclaredTools([recipient])
        for call in calls:
            if declared.declared_as(call.name):
                return self._translator.arguments(call.arguments)
        # Blank arguments would read as `{}`. These are no JSON, so the loop asks again.
        return self._translator.arguments("(no call)")

    def _pass_on(self) -> list[int]:
        if self._is_raw is None or (self._is_raw and self._forced):
            return []
        content = self._held
        self._held = ""
        if self._is_raw:
            return self._raw.read(content)
        return self._translate(self._tags.feed(content))

    def _translate(self, texts: Sequence[Text]) -> list[int]:
        return [token for text in texts for token in self._translator.text(text)]


def _calls_in(messages: Sequence[Message]) -> list[ChatCall]:
    return [
        ChatCall(message.recipient or "", message.text)
        for message in messages
        if is_call(message.author.role, message.recipient)
    ]
