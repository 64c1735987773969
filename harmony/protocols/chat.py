"""OpenAI's Chat Completions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from harmony.chat import Message
from harmony.encoding import HarmonyEncoding
from harmony.events import DEFAULT_MODEL, Finish, Logprob, Text, Usage
from harmony.inference.request import Request
from harmony.nesting import Json
from harmony.parse import ParseResult
from harmony.protocols import fields as f
from harmony.protocols.writer import ParsedWriter, Part, logprob_entries
from harmony.wire.requests.node import Node
from harmony.wire.requests.openai import read_openai

# Clients look for reasoning under one name or the other.
_REASONING_FIELDS = ("reasoning", "reasoning_content")
_FUNCTION = f.shaped("name", **f.FUNCTION)

FIELDS = f.Fields(
    {
        "model": f.MODEL,
        "messages": f.MESSAGES,
        "tools": f.list_of(
            f.shaped("type", "function", type={"const": "function"}, function=_FUNCTION)
        ),
        "tool_choice": f.TOOL_CHOICE,
        "functions": f.list_of(_FUNCTION),
        "function_call": f.TOOL_CHOICE,
        "response_format": f.FORMAT,
        "reasoning_effort": f.TEXT | {"examples": ["low", "medium", "high"]},
        "reasoning": f.OBJECT,
        "chat_template_kwargs": f.OBJECT,
        "include_reasoning": f.FLAG,
        "verbosity": f.VERBOSITY,
        "continue_final_message": f.FLAG,
        **f.SAMPLING,
        "max_completion_tokens": f.SAMPLING["max_tokens"],
        "thinking_token_budget": f.SAMPLING["reasoning_budget"],
        "stop": f.STOP,
        "n": f.CHOICES,
        "logprobs": f.FLAG,
        "top_logprobs": f.TOP_LOGPROBS,
        "return_token_ids": f.FLAG,
        "stream": f.FLAG,
        "stream_options": f.OBJECT,
    },
    required=["messages"],
    harmless=f.HARMLESS | {"add_generation_prompt"},
    neutral={"logit_bias": {}, "modalities": ["text"]},
)


def read(body: Json, encoding: HarmonyEncoding, recall: f.Recall | None = None) -> Request:
    FIELDS.check(body)
    request = Node(body)
    budget = request.get("thinking_token_budget") or request.get("reasoning").get("max_tokens")
    return f.make_request(
        read_openai(request, serving=True, recall=f.reasoning_from(recall)),
        encoding,
        f.read_sampling(
            body, max_tokens=body.get("max_completion_tokens"), reasoning_budget=budget.value
        ),
        f.read_tool_choice(request.get("tool_choice") or request.get("function_call")),
        recall,
        verbosity=body.get("verbosity"),
        logprobs=f.read_logprobs(body, body.get("logprobs", False)),
        prefill=body.get("continue_final_message", False),
    )


def write(body: Json, model: str) -> ChatStream:
    include_usage = bool(body.get("stream_options", {}).get("include_usage"))
    writer = ChatStream(model, include_usage=include_usage)
    is_excluded = body.get("reasoning", {}).get("exclude")
    writer._shows_reasoning = body.get("include_reasoning", not is_excluded)
    writer._shows_logprobs = bool(body.get("logprobs") or body.get("top_logprobs"))
    writer._shows_token_ids = body.get("return_token_ids", False)
    writer._choices_wanted = body.get("n", 1)
    writer._has_one_function_call = "functions" in body and "tools" not in body
    return writer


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
    """Turns the parser's events into `chat.completion.chunk`s: `start`, `feed`, then `finish`."""

    def __init__(self, model: str = DEFAULT_MODEL, *, include_usage: bool = False) -> None:
        super().__init__(model)
        self._include_usage = include_usage
        self._choices_wanted = 1
        # The shape from before `tools`.
        self._has_one_function_call = False
        self._earlier_choices: list[Json] = []
        self._usage: Usage | None = None
        self._texts: dict[str, list[str]] = {"reasoning": [], "answer": []}

    def _next_turn(self) -> None:
        if self._finish:  # Each of the `n` choices is a turn of its own.
            self._earlier_choices.append(self._whole_choice())
            self._parts, self._finish, self._texts = [], None, {"reasoning": [], "answer": []}

    def start(self) -> list[Json]:
        return [self._chunk({"role": "assistant", "content": ""}) | self._prompt_ids()]

    def keep_alive(self) -> list[Json]:
        return [self._chunk({})]

    def result(self) -> Json:
        """The whole `chat.completion`, after `finish`."""
        body = self._envelope("chat.completion", [*self._earlier_choices, self._whole_choice()])
        body |= self._prompt_ids()
        return body | ({"usage": chat_usage(self._usage)} if self._usage else {}) | self._report()

    def _whole_choice(self) -> Json:
        answer, calls = "".join(self._texts["answer"]), self._calls()
        message: Json = {"role": "assistant", "content": answer or (None if calls else "")}
        if reasoning := "".join(self._texts["reasoning"]):
            message |= dict.fromkeys(_REASONING_FIELDS, reasoning)
        if calls and self._has_one_function_call:
            message["function_call"] = _call(calls[0], calls[0].text)["function"]
        elif calls:
            message["tool_calls"] = [_call(part, part.text) for part in calls]
        scores = (found for part in self._parts for found in part.logprobs)
        return self._choice(scores, message=message)

    def _began(self, part: Part) -> list[Json]:
        return [self._call_chunk(_call(part, ""))] if part.kind == "call" else []

    def _grew(self, part: Part, more: Text) -> list[Json]:
        text = more.text
        if part.kind == "call":
            call = (
                {"custom": {"input": text}}
                if part.is_free_text
                else {"function": {"arguments": text}}
            )
            return [self._call_chunk(call)]
        so_far = self._texts[part.kind]
        # This shape has one field for all messages of a kind, so they must not run together.
        if len(part.pieces) == 1 and so_far and not (so_far[-1][-1:] + text[:1]).count("\n"):
            text = "\n" + text
        so_far.append(text)
        fields = ("content",) if part.kind == "answer" else _REASONING_FIELDS
        return [self._chunk(dict.fromkeys(fields, text), more.logprobs)]

    def _ended(self, part: Part, is_whole: bool) -> list[Json]:
        return []

    def _finished(self, finish: Finish) -> list[Json]:
        self._usage = add_usage(self._usage, finish.usage)
        if len(self._earlier_choices) + 1 < self._choices_wanted:
            return [self._chunk({})]
        chunks = [self._chunk({}) | self._report()]
        if self._include_usage and self._usage:
            usage = {"usage": chat_usage(self._usage)}
            chunks.append(self._envelope("chat.completion.chunk", []) | usage)
        return chunks

    def _calls(self) -> list[Part]:
        return [part for part in self._parts if part.kind == "call"]

    def _call_chunk(self, call: Json) -> Json:
        index = len(self._calls()) - 1
        if self._has_one_function_call:
            return self._chunk({} if index else {"function_call": call["function"]})
        return self._chunk({"tool_calls": [{"index": index, **call}]})

    def _chunk(self, delta: Json, logprobs: Iterable[Logprob] = ()) -> Json:
        return self._envelope("chat.completion.chunk", [self._choice(logprobs, delta=delta)])

    def _choice(self, logprobs: Iterable[Logprob], **content: Json) -> Json:
        reason = self._finish and self._finish.reason
        if reason == "tool_calls" and self._has_one_function_call:
            reason = "function_call"
        index = len(self._earlier_choices)
        scores = {"content": logprob_entries(logprobs)} if self._shows_logprobs else None
        ending = {"finish_reason": reason, **self._token_ids()}
        return {"index": index, **content, "logprobs": scores, **ending}

    def _envelope(self, kind: str, choices: list[Json]) -> Json:
        return {
            "id": f"chatcmpl-{self._token}",
            "object": kind,
            "created": self._created,
            "model": self._model,
            "choices": choices,
        }


def _call(part: Part, text: str) -> Json:
    kind, field = ("custom", "input") if part.is_free_text else ("function", "arguments")
    return {"id": part.call_id, "type": kind, kind: {"name": part.tool, field: text}}


def add_usage(so_far: Usage | None, more: Usage | None) -> Usage | None:
    """Over the choices for one prompt, which counts once."""
    if so_far is None or more is None:
        return so_far or more
    return so_far._replace(
        completion_tokens=so_far.completion_tokens + more.completion_tokens,
        reasoning_tokens=so_far.reasoning_tokens + more.reasoning_tokens,
    )


def chat_usage(usage: Usage) -> Json:
    return {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "total_tokens": usage.prompt_tokens + usage.completion_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    }
