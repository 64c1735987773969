"""A turn as a client of a server's own chat API gets it, with nothing rendered or repaired."""

from __future__ import annotations

import re
from contextlib import aclosing

from harmony.calls import find_call_fault
from harmony.chat import Message, ReasoningEffort, Role, SystemContent
from harmony.chat.message import plain_message
from harmony.errors import InputError
from harmony.evaluation.agent import UNUSABLE, Episode
from harmony.inference import WorkerModel
from harmony.inference.errors import EngineError, RejectedOutputError
from harmony.inference.formats.messages import as_function, chat_messages, functions
from harmony.inference.request import Request
from harmony.inference.servers import listing
from harmony.inference.servers.chat import ROUTE
from harmony.inference.servers.remote import openai_settings
from harmony.inference.servers.server import ModelServer
from harmony.nesting import Json, load_json
from harmony.parse.recipients import PREFIX
from harmony.schema.validator import find_fault_in_json
from harmony.wire.chat.reply import ChatCall, ChatReply, read_chat_reply
from harmony.wire.endings import ending_of
from harmony.wire.requests.answers import is_unparsed_harmony
from harmony.wire.requests.history import JSON_CONTENT
from harmony.wire.streams import merge_chunks

# Ollama, llama-server and vLLM answer with an HTTP error when they cannot read their own model's
# output. That is the very cost to be measured, so it must not be tried again as an outage is.
_FAILED_TO_PARSE = re.compile(
    r"error parsing tool call|failed to parse (?:tool call|input)|does not match the expected"
    r"|unexpected tokens? (?:remaining|[0-9]+ while)",
    re.IGNORECASE,
)


class DirectChat:
    """Takes turns through `/v1/chat/completions`. `always_sends_effort` includes the usual one."""

    def __init__(self, server: ModelServer, model_name: str, always_sends_effort: bool) -> None:
        self.model_name = model_name
        self._server = server
        self._always_sends_effort = always_sends_effort
        # A server takes reasoning back under the name that it gave it.
        self._reasoning_field = "reasoning"

    @classmethod
    async def open(cls, model: WorkerModel, always_sends_effort: bool) -> DirectChat:
        server = model.server
        name = model.model_name or server.named_model
        try:
            models = await listing.list_models(server)
        except EngineError as error:
            if not name or error.status not in (404, 405):
                raise
            models = []
        matches = listing.matching_models(models, name)
        if len(matches) == 1:
            name = matches[0]["id"]
        if not name:
            raise listing.no_such_model(server, models, name)
        return cls(server, name, always_sends_effort)

    async def take_turn(self, request: Request, episode: Episode) -> str:
        reply = await self._ask(self._body(request))
        self._reasoning_field = reply.reasoning_field or self._reasoning_field
        episode.tokens += reply.usage.completion_tokens if reply.usage else 0
        calls = [_call_message(call, request) for call in reply.calls]
        if reply.reasoning:
            episode.messages.append(_said(reply.reasoning, "analysis"))
        if reply.content:
            episode.messages.append(_said(reply.content, "commentary" if calls else "final"))
        episode.messages += calls

        ending = ending_of(reply.finish_reason)
        if ending != "stop":
            return ending
        fault = _fault_of(reply, calls, request)
        if fault:
            raise EngineError(fault, UNUSABLE)
        return "tool_calls" if calls else "stop"

    async def _ask(self, body: Json) -> ChatReply:
        try:
            async with aclosing(self._server.stream(ROUTE, body)) as chunks:
                records = [chunk async for chunk in chunks]
        except EngineError as error:
            if isinstance(error, RejectedOutputError) or _FAILED_TO_PARSE.search(str(error)):
                raise EngineError(str(error), UNUSABLE) from error
            raise
        with self._server.reading():
            reply = read_chat_reply(merge_chunks(records))
        if reply.finish_reason is None:
            raise self._server.cut_off()
        if ending_of(reply.finish_reason) == "error":
            raise self._server.gave_up(reply.finish_reason)
        return reply

    def _body(self, request: Request) -> Json:
        sampling = request.sampling
        if sampling.reasoning_budget is not None:
            raise InputError("A server's own chat API has no reasoning_budget.")
        messages = chat_messages(request)
        for message in messages:
            if "reasoning" in message:
                message[self._reasoning_field] = message.pop("reasoning")
        body: Json = {
            "model": self.model_name,
            "messages": messages,
            "stream": True,
            "stream_options": {"include_usage": True},
            **openai_settings(sampling),
        }
        if sampling.max_tokens:
            body["max_tokens"] = sampling.max_tokens
        if sampling.stop:
            body["stop"] = list(sampling.stop)
        if request.tools:
            declared = functions(request.tools.values())
            body["tools"] = [{"type": "function", "function": tool} for tool in declared]
        if request.response_format:
            described = {"name": request.response_format.name, "schema": request.answer_schema}
            body["response_format"] = {"type": "json_schema", "json_schema": described}
        effort = _effort_of(request)
        # A model that does not reason may refuse the field, and "medium" is the default anyway.
        if effort and (effort != ReasoningEffort.MEDIUM or self._always_sends_effort):
            body["reasoning_effort"] = effort.lower()
        return body


def _effort_of(request: Request) -> ReasoningEffort | None:
    parts = (part for message in request.conversation.messages for part in message.content)
    return next((part.reasoning_effort for part in parts if isinstance(part, SystemContent)), None)


def _said(text: str, channel: str) -> Message:
    return plain_message(Role.ASSISTANT, text, None, channel)


def _call_message(call: ChatCall, request: Request) -> Message:
    """A name counts only as it was declared, since a client looks it up so."""
    tool = next((tool for tool in request.tools.values() if tool.name == call.name), None)
    message = _said(call.arguments, "commentary")
    message = message.with_recipient(tool.recipient if tool else PREFIX + call.name)
    # A tool that takes free text was declared as a function of that one text.
    if not tool or tool.takes_json or find_call_fault(message, {tool.recipient: as_function(tool)}):
        return message.with_content_type(JSON_CONTENT)
    return _said(load_json(call.arguments)["input"], "commentary").with_recipient(tool.recipient)


def _fault_of(reply: ChatReply, calls: list[Message], request: Request) -> str | None:
    """Why no client could use a whole reply. The worker passes on none of these slips."""
    as_declared = {recipient: as_function(tool) for recipient, tool in request.tools.items()}
    for call in calls:
        fault = find_call_fault(call, as_declared) if call.content_type else None
        if fault and fault.code in ("undeclared-tool", "arguments-not-json"):
            return fault.message
    if is_unparsed_harmony(reply.content):
        return "The answer holds Harmony that the server did not parse."
    if calls:
        return None
    if not reply.content.strip():
        return "The reply has neither an answer nor a call."
    if request.answer_schema is not None:
        misfit = find_fault_in_json(request.answer_schema, reply.content)
        if misfit and misfit.is_certain:
            return f"The answer breaks the response format: {misfit}."
    return None
