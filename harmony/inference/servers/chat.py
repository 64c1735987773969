"""Any `/v1/chat/completions`."""

from __future__ import annotations

import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

from harmony.encoding import HarmonyEncoding
from harmony.inference.backend import ChatBackend, ChatJob
from harmony.inference.errors import BadRequestError, EngineError, RejectedOutputError
from harmony.inference.sampling import Sampling
from harmony.inference.servers.remote import RemoteBackend, openai_settings
from harmony.inference.servers.server import ModelServer
from harmony.nesting import Json
from harmony.wire.chat.reply import ChatReply, read_chat_reply, read_rejected_output
from harmony.wire.endings import ending_of
from harmony.wire.streams import StreamedReply

ROUTE = "/v1/chat/completions"

# Providers refuse a field that they do not have, each in its own words. A reply can do without
# these, so the request is sent again without the one that the error names.
_OPTIONAL_FIELDS = (
    *("top_k", "min_p", "repetition_penalty", "frequency_penalty", "presence_penalty", "seed"),
    *("stream_options", "reasoning_effort"),
)
_IS_UNSUPPORTED = re.compile(
    r"unsupported|not (?:\w+ )?(?:support|permit|allow)|unknown|unrecogni[sz]ed|unexpected",
    re.IGNORECASE,
)
# The names under which servers take a message's reasoning back.
_REASONING_FIELDS = ("reasoning", "reasoning_content")
# The server's prompt may be a little longer than ours.
_PROMPT_MARGIN = 1.05
_TEMPLATE_TOKENS = 64


class ChatCompletions(RemoteBackend, ChatBackend):
    capabilities = replace(
        RemoteBackend.capabilities, takes="messages", speaks_harmony=False, can_prefill=False
    )

    def __init__(self, server: ModelServer, model_name: str, encoding: HarmonyEncoding) -> None:
        super().__init__(server, model_name, encoding)
        # The model that the server last said had answered.
        self.answering_model: str | None = None
        self._refused_fields: set[str] = set()
        # In the order in which to try them.
        self._reasoning_fields = list(_REASONING_FIELDS)

    async def probe(self) -> AsyncGenerator[ChatReply, None]:
        """It also finds out whether the server has logprobs, so that we claim none in vain."""
        job = ChatJob([{"role": "user", "content": "Hi"}], Sampling(max_tokens=1), prompt_tokens=1)
        if self.capabilities.gives_logprobs:
            try:
                async with aclosing(self.chat(job._replace(logprobs=0))) as pieces:
                    async for piece in pieces:
                        if piece.content and not piece.logprobs:
                            self.declare(gives_logprobs=False)
                        yield piece
                return
            except EngineError as error:
                if "logprobs" not in str(error):
                    raise
                self.declare(gives_logprobs=False)
        async with aclosing(self.chat(job)) as pieces:
            async for piece in pieces:
                yield piece

    async def chat(self, job: ChatJob) -> AsyncGenerator[ChatReply, None]:
        has_replied = False
        while True:
            body = self._body(job)
            try:
                async with aclosing(self._read(body, job.prompt_tokens)) as pieces:
                    async for piece in pieces:
                        has_replied = True
                        yield piece
            except RejectedOutputError as error:
                yield read_rejected_output(error.code, error.output)
            except BadRequestError as error:
                if not has_replied and self._avoid_refused_field(str(error), body):
                    continue
                raise
            return

    async def _read(self, body: Json, prompt_tokens: int) -> AsyncGenerator[ChatReply, None]:
        # Text is passed on as it comes. Calls are put together as those of a saved stream are.
        calls = StreamedReply()
        finish_reason = None
        usage = None
        try:
            async with aclosing(self._stream(ROUTE, body, prompt_tokens)) as records:
                async for record in records:
                    with self.server.reading():
                        piece = read_chat_reply(record)
                    self._learn_from(piece)
                    finish_reason = piece.finish_reason or finish_reason
                    usage = piece.usage or usage
                    if piece.calls:
                        calls.add(record)
                    if piece.reasoning or piece.content or piece.calls:
                        yield piece._replace(calls=(), finish_reason=None, usage=None)
        except EngineError as error:
            # The usage comes after the finish reason, so the stream is read to its very end.
            if error.code != "disconnected" or finish_reason is None:
                raise
        if ending_of(finish_reason) == "error":
            raise self.server.gave_up(finish_reason)
        with self.server.reading():
            whole_calls = read_chat_reply(calls.whole()).calls
        yield ChatReply(calls=whole_calls, finish_reason=finish_reason, usage=usage)

    def _body(self, job: ChatJob) -> Json:
        body: Json = {
            "model": self.remote_name,
            "messages": list(map(self._with_reasoning_field, job.messages)),
            "stream": True,
            "stream_options": {"include_usage": True},
            **openai_settings(job.sampling),
        }
        if max_tokens := self._max_tokens(job):
            body["max_tokens"] = max_tokens
        if job.functions:
            body["tools"] = [{"type": "function", "function": tool} for tool in job.functions]
        if job.must_call:
            body["tool_choice"] = "required"
        if job.answer_format:
            body["response_format"] = {"type": "json_schema", "json_schema": job.answer_format}
        if job.reasoning_effort:
            body["reasoning_effort"] = job.reasoning_effort
        if job.continues_last_message:
            body["continue_final_message"] = True
        if job.logprobs is not None:
            body |= {"logprobs": True, "top_logprobs": job.logprobs}
        return {name: value for name, value in body.items() if name not in self._refused_fields}

    def _max_tokens(self, job: ChatJob) -> int | None:
        """vLLM refuses a limit that would overrun the context, and agents ask for 32,000."""
        wanted = job.sampling.max_tokens
        context_length = self.capabilities.context_length
        if wanted is None or context_length is None:
            return wanted
        room = context_length - int(job.prompt_tokens * _PROMPT_MARGIN) - _TEMPLATE_TOKENS
        return min(wanted, room) if room > 0 else None  # With none, it takes what room there is.

    def _with_reasoning_field(self, message: Json) -> Json:
        if "reasoning" not in message:
            return message
        renamed = dict(message)
        reasoning = renamed.pop("reasoning")
        if self._reasoning_fields:
            renamed[self._reasoning_fields[0]] = reasoning
        return renamed

    def _learn_from(self, piece: ChatReply) -> None:
        self.answering_model = piece.model or self.answering_model
        if piece.reasoning_field in self._reasoning_fields:
            self._reasoning_fields.sort(key=lambda name: name != piece.reasoning_field)

    def _avoid_refused_field(self, error_text: str, body: Json) -> bool:
        """Whether the error names a field that we sent, and can do without from now on."""
        if not _IS_UNSUPPORTED.search(error_text):
            return False
        named = set(re.findall(r"\w+", error_text))
        refused = named.intersection(_OPTIONAL_FIELDS, body)
        if refused:
            self._refused_fields |= refused
            self.declare(ignored_settings=self.capabilities.ignored_settings | refused)
            return True
        for field in named.intersection(_REASONING_FIELDS):
            if any(field in message for message in body["messages"]):
                self._reasoning_fields = [name for name in self._reasoning_fields if name != field]
                return True
        return False
