"""Any `/v1/chat/completions`."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from typing import Any, NamedTuple

from harmony.errors import InputError
from harmony.events import Logprob, Usage
from harmony.inference.backend import Job, Step
from harmony.inference.errors import EngineError
from harmony.inference.sampling import Sampling
from harmony.inference.servers.completions import standard_settings
from harmony.inference.servers.server import RemoteBackend
from harmony.nesting import Json
from harmony.wire.logprobs import from_entries
from harmony.wire.merging import REASONING_FIELDS
from harmony.wire.requests.history import json_text
from harmony.wire.requests.node import Node


class Delta(NamedTuple):
    """More of the "analysis", the "final" answer or a "call"; or the "end", with its reason."""

    channel: str
    text: str = ""
    call: int = 0
    name: str = ""
    usage: Usage | None = None
    logprobs: Sequence[Logprob] = ()

    def joined(self, more: Delta) -> Delta:
        return more._replace(text=self.text + more.text, name=self.name or more.name)


class ChatBackend(RemoteBackend):
    takes = "messages"
    format = "messages"
    speaks_harmony = False
    can_prefill = False

    def generate(self, job: Job) -> AsyncGenerator[Step, None]:
        raise InputError(f"{self.model_name} takes only messages, so it cannot continue a prompt.")

    def probe(self) -> AsyncGenerator[Any, None]:
        return self.chat({"messages": [{"role": "user", "content": "Hi"}]}, Sampling(max_tokens=1))

    async def chat(self, fields: Json, sampling: Sampling) -> AsyncGenerator[Delta, None]:
        body = {"model": self.remote_name, **fields, **standard_settings(sampling.to_dict())}
        body |= {"stream": True, "stream_options": {"include_usage": True}}
        if sampling.max_tokens:
            body["max_tokens"] = sampling.max_tokens
        reason = usage = None
        events = self._stream("/v1/chat/completions", body, len(str(fields)) // 4)
        try:
            async with aclosing(events):
                async for event in events:
                    with self.server.reading():
                        usage = read_usage(event["usage"]) if event.get("usage") else usage
                        choice = (event.get("choices") or [{}])[0]
                        reason = choice.get("finish_reason") or reason
                        deltas = list(
                            read_delta(choice.get("delta") or choice.get("message") or {})
                        )
                        logprobs = from_entries((choice.get("logprobs") or {}).get("content"))
                    for delta in deltas:
                        yield delta._replace(logprobs=logprobs)
        except EngineError as error:
            # The usage comes after the finish reason, so the stream is read to its end.
            if error.code != "disconnected" or reason is None:
                raise
        yield Delta("end", reason or "", usage=usage)


def read_delta(delta: Json) -> Iterator[Delta]:
    thoughts = (delta.get(field) for field in REASONING_FIELDS)
    if thought := next((text for text in thoughts if text and isinstance(text, str)), None):
        yield Delta("analysis", thought)
    if delta.get("content"):
        yield Delta("final", delta["content"])
    for at, call in enumerate(delta.get("tool_calls") or ()):
        function = call.get("function") or {}
        arguments = json_text(Node(function.get("arguments") or ""))
        yield Delta("call", arguments, call.get("index", at), function.get("name") or "")


def read_usage(usage: Json) -> Usage:
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
    return Usage(usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0, 0, cached)
