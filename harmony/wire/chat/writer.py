"""Writes OpenAI's Chat Completions."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from harmony.chat import Message
from harmony.events import DEFAULT_MODEL, Finish, Logprob, Text, Usage, join_texts, separator
from harmony.nesting import Json
from harmony.parse import ParseResult
from harmony.wire.logprobs import to_entries
from harmony.wire.writer import ParsedWriter, Part, Shown

# Clients look for reasoning under one name or the other.
_REASONING_FIELDS = ("reasoning", "reasoning_content")


def to_chat_completion(
    parsed: ParseResult | Sequence[Message],
    *,
    model: str = DEFAULT_MODEL,
    usage: Usage | None = None,
    finish_reason: str | None = None,
) -> Json:
    """A `chat.completion` for parsed output."""
    return ChatStream(model).convert(parsed, finish_reason, usage)


class ChatStream(ParsedWriter):
    """Turns the parser's events into `chat.completion.chunk`s: `start`, `feed`, then `finish`.

    The fields of `request`, if it is given, say what the reply is to hold.
    """

    def __init__(
        self,
        model: str = DEFAULT_MODEL,
        *,
        include_usage: bool = False,
        request: Mapping[str, Any] | None = None,
    ) -> None:
        given = {key: value for key, value in (request or {}).items() if value is not None}
        is_excluded = given.get("reasoning", {}).get("exclude")
        shown = Shown(
            reasoning=given.get("include_reasoning", not is_excluded),
            logprobs=bool(given.get("logprobs") or given.get("top_logprobs")),
            token_ids=bool(given.get("return_token_ids")),
        )
        super().__init__(model, shown)
        self._include_usage = include_usage or given.get("stream_options", {}).get("include_usage")
        self._choices_wanted = given.get("n", 1)
        # The shape from before `tools`, which has room for one call.
        self._uses_function_call = "functions" in given and "tools" not in given
        self._earlier_choices: list[Json] = []
        # By kind, the last text that was streamed.
        self._last_texts: dict[str, str] = {}

    def result(self) -> Json:
        """The whole `chat.completion`, after `finish`."""
        choices = [*self._earlier_choices, self._whole_choice()]
        body = self._envelope("chat.completion", choices)
        return body | self._prompt_ids() | self._usage() | self._report()

    def _begin_next_turn(self) -> None:
        """Each of the `n` choices is a turn of its own."""
        self._earlier_choices.append(self._whole_choice())
        self._last_texts = {}
        super()._begin_next_turn()

    def _started(self) -> list[Json]:
        return [self._chunk({"role": "assistant", "content": ""}) | self._prompt_ids()]

    def _kept_alive(self) -> list[Json]:
        return [self._chunk({})]

    def _began(self, part: Part) -> list[Json]:
        return [self._call_chunk(_call(part, ""))] if part.kind == "call" else []

    def _grew(self, part: Part, more: Text) -> list[Json]:
        if part.kind == "call":
            kind, field = _call_names(part)
            return [self._call_chunk({kind: {field: more.text}})]
        text = more.text
        # This shape has one field for all messages of a kind, so they must not run together.
        if len(part.pieces) == 1:
            text = separator(self._last_texts.get(part.kind, ""), text) + text
        self._last_texts[part.kind] = text
        fields = ("content",) if part.kind == "answer" else _REASONING_FIELDS
        return [self._chunk(dict.fromkeys(fields, text), more.logprobs)]

    def _ended(self, part: Part, is_whole: bool) -> list[Json]:
        return []

    def _finished(self, finish: Finish) -> list[Json]:
        if len(self.turns) < self._choices_wanted:
            return [self._chunk({})]
        chunks = [self._chunk({}) | self._prompt_ids() | self._report()]
        usage = self._usage()
        if self._include_usage and usage:
            chunks.append(self._envelope("chat.completion.chunk", []) | usage)
        return chunks

    def _whole_choice(self) -> Json:
        answer = join_texts(part.text for part in self._parts if part.kind == "answer")
        reasoning = join_texts(part.text for part in self._parts if part.kind == "reasoning")
        calls = [_call(part, part.text) for part in self._calls()]
        message: Json = {"role": "assistant", "content": answer}
        if calls and not answer:
            message["content"] = None
        if reasoning:
            message |= dict.fromkeys(_REASONING_FIELDS, reasoning)
        if calls and self._uses_function_call:
            message["function_call"] = calls[0]["function"]
        elif calls:
            message["tool_calls"] = calls
        logprobs = (logprob for part in self._parts for logprob in part.logprobs)
        return self._choice(logprobs, message=message)

    def _usage(self) -> Json:
        """Over all the choices. Their one prompt counts once."""
        usages = [turn.finish.usage for turn in self.turns if turn.finish and turn.finish.usage]
        if not usages:
            return {}
        total = usages[0]._replace(
            completion_tokens=sum(usage.completion_tokens for usage in usages),
            reasoning_tokens=sum(usage.reasoning_tokens for usage in usages),
        )
        details = {"completion_tokens_details": {"reasoning_tokens": total.reasoning_tokens}}
        return {"usage": completion_usage(total) | details}

    def _call_chunk(self, call: Json) -> Json:
        index = len(self._calls()) - 1
        if not self._uses_function_call:
            return self._chunk({"tool_calls": [{"index": index, **call}]})
        return self._chunk({"function_call": call["function"]} if index == 0 else {})

    def _chunk(self, delta: Json, logprobs: Iterable[Logprob] = ()) -> Json:
        return self._envelope("chat.completion.chunk", [self._choice(logprobs, delta=delta)])

    def _choice(self, logprobs: Iterable[Logprob], **content: Json) -> Json:
        reason = self.turn.finish_reason
        if reason == "tool_calls" and self._uses_function_call:
            reason = "function_call"
        return {
            "index": len(self._earlier_choices),
            **content,
            "logprobs": {"content": to_entries(logprobs)} if self.shown.logprobs else None,
            "finish_reason": reason,
            **self._token_ids(),
        }

    def _envelope(self, kind: str, choices: list[Json]) -> Json:
        return {
            "id": f"chatcmpl-{self._unique_id}",
            "object": kind,
            "created": self._created,
            "model": self._model,
            "choices": choices,
        }


def completion_usage(usage: Usage) -> Json:
    """The counts that Chat Completions and `/v1/completions` share."""
    return {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "total_tokens": usage.prompt_tokens + usage.completion_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
    }


def _call(part: Part, text: str) -> Json:
    kind, field = _call_names(part)
    return {"id": part.call_id, "type": kind, kind: {"name": part.tool, field: text}}


def _call_names(part: Part) -> tuple[str, str]:
    """A call's type, and the field that holds its text."""
    return ("custom", "input") if part.is_free_text else ("function", "arguments")
