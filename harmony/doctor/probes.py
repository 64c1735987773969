"""The probes. Each gives a verdict, which is None if it cannot tell, and what the server did."""

from __future__ import annotations

import re
import shlex
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import NamedTuple

from harmony.doctor.server import Patient
from harmony.encoding import HarmonyEncoding
from harmony.inference.errors import EngineError
from harmony.inference.servers.discovery import find_backend
from harmony.inference.servers.server import ModelServer
from harmony.loading import load_harmony_encoding_async
from harmony.nesting import Json, load_strict_json
from harmony.schema.validator import find_fault
from harmony.wire.chat.reply import ChatReply

Verdict = tuple[bool | None, str]


class Finding(NamedTuple):
    """`ok` is None where the probe could not tell. `fix` is empty unless there is a fault."""

    name: str
    ok: bool | None
    did: str
    right: str
    fix: str

    def to_dict(self) -> Json:
        return self._asdict()


def _object(**properties: Json) -> Json:
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return schema | {"additionalProperties": False}


def _tool(parameters: Json) -> Json:
    about = {"name": "get_weather", "description": "Gets the weather in a city."}
    return {"type": "function", "function": about | {"parameters": parameters}}


def _chat(*messages: str | Json, **fields: object) -> Json:
    turns = [{"role": "user", "content": m} if isinstance(m, str) else m for m in messages]
    return {"messages": turns, **fields}


_HELLO = _chat("Hello!")
_QUESTION = "What is the weather in Paris?"
_TOOLS = [_tool(_object(city={"type": "string"}))]
_MARK = "The seventh lighthouse keeper counts forty blue herons every single morning before tea."
_THOUGHT = dict.fromkeys(("reasoning", "reasoning_content"), _MARK)
_LEAK = re.compile(
    r"<\|(?:channel|message|start|end|call|return|constrain)\|>|assistant(?:final|commentary)"
)
_NO_COUNT: Verdict = None, "It shows neither its prompt nor a token count."
# The line with the date, and the published template's blank lines, are no fault.
_LEEWAY = 16
_LONG_PROMPT_WORDS = 4500


async def _answers(patient: Patient) -> Verdict:
    answer = await patient.ask(_HELLO)
    if answer.content.strip():
        return True, f"It answered {answer.content!r:.80}."
    if answer.finish_reason == "length":
        return None, "The model was still reasoning at the token limit."
    return False, "It finished with an empty answer."


async def _keeps_reasoning_apart(patient: Patient) -> Verdict:
    answer = await patient.ask(_HELLO)
    if re.match(r"\s*(<\|channel\|>)?(analysis|<think>)", answer.content):
        return False, f"The answer holds the reasoning: {answer.content!r:.80}."
    if answer.reasoning:
        return True, "The reasoning came in a field of its own."
    return None, "No reasoning came: the model wrote none, or the server drops it."


async def _renders_as_we_do(patient: Patient) -> Verdict:
    theirs, ours = await patient.count(_HELLO), patient.our_count(_HELLO)
    if not theirs:
        return _NO_COUNT
    return -2 <= theirs - ours <= _LEEWAY, f"Its prompt has {theirs} tokens; ours has {ours}."


async def _passes_instructions(patient: Patient) -> Verdict:
    request = _chat({"role": "system", "content": _MARK}, "Hello!")
    return _reached(await patient.reaches_prompt(_MARK, request, _HELLO), "The system message")


async def _passes_effort(patient: Patient) -> Verdict:
    request = _chat("Is 1001 a prime number?")
    low, high = (request | {"reasoning_effort": effort} for effort in ("low", "high"))
    if (prompt := await patient.prompt(high)) is not None:
        said = re.search(r"Reasoning: \w+", prompt)
        return "Reasoning: high" in prompt, f"Asked for high, it wrote {said and said[0]!r}."
    one, other = await patient.ask(low), await patient.ask(high)
    if not one.reasoning:
        return None, "It shows neither its prompt nor any reasoning."
    if one.reasoning == other.reasoning:
        return False, "Low and high effort gave the very same reasoning."
    return True, "Low and high effort gave different reasoning."


async def _calls(patient: Patient) -> Verdict:
    return _judge_call(await patient.ask(_chat(_QUESTION, tools=_TOOLS)))


async def _calls_in_a_stream(patient: Patient) -> Verdict:
    return _judge_call(await patient.stream(_chat(_QUESTION, tools=_TOOLS)))


async def _requires_a_call(patient: Patient) -> Verdict:
    answer = await patient.ask(_chat("Hello!", tools=_TOOLS, tool_choice="required"))
    if answer.calls or answer.finish_reason == "length":
        return _judge_call(answer)
    return False, f"It made no call, and answered {answer.content!r:.80}."


async def _carries_reasoning(patient: Patient) -> Verdict:
    function = {"name": "get_weather", "arguments": '{"city":"Paris"}'}
    calls = [{"id": "call_1", "type": "function", "function": function}]
    step: Json = {"role": "assistant", "content": "", "tool_calls": calls}
    result = {"role": "tool", "tool_call_id": "call_1", "content": '{"celsius":21}'}
    request, without = (_chat(_QUESTION, s, result, tools=_TOOLS) for s in (step | _THOUGHT, step))
    reached = await patient.reaches_prompt(_MARK, request, without)
    return _reached(reached, "The reasoning before a call")


async def _drops_old_reasoning(patient: Patient) -> Verdict:
    step = {"role": "assistant", "content": "Hi."}
    request, without = (_chat("Hello!", s, "Thanks.") for s in (step | _THOUGHT, step))
    reached, did = _reached(await patient.reaches_prompt(_MARK, request, without), "Old reasoning")
    return None if reached is None else not reached, did


async def _passes_nested_schemas(patient: Patient) -> Verdict:
    name = re.sub(r"\W+", "_", _MARK.lower())
    request, without = (
        _chat(
            _QUESTION, tools=[_tool(_object(stops={"type": "array", "items": _object(**fields)}))]
        )
        for fields in (
            {"city": {"type": "string"}, name: {"type": "number"}},
            {"city": {"type": "string"}},
        )
    )
    reached = await patient.reaches_prompt(name, request, without)
    return _reached(reached, "A field of an object inside an array")


async def _holds_a_format(patient: Patient) -> Verdict:
    schema = _object(colour={"enum": ["ochre", "teal"]}, urgent={"type": "boolean"})
    shape = {
        "type": "json_schema",
        "json_schema": {"name": "ticket", "strict": True, "schema": schema},
    }
    answer = await patient.ask(_chat("Name a city. Use no JSON.", response_format=shape))
    if answer.finish_reason == "length":
        return None, "The reply reached the token limit."
    try:
        fault: object = find_fault(schema, load_strict_json(answer.content))
    except ValueError:
        fault = "it is not JSON"
    return not fault, f"It answered {answer.content!r:.80}{f': {fault}' if fault else ''}."


async def _keeps_text_as_text(patient: Patient) -> Verdict:
    spelt = await patient.count(_chat("Hello!" + "<|end|>" * 10))
    plain = await patient.count(_HELLO)
    if not spelt or not plain:
        return _NO_COUNT
    return spelt - plain > 20, f"Ten spellings of <|end|> became {spelt - plain} tokens."


async def _keeps_a_long_prompt(patient: Patient) -> Verdict:
    request = _chat("word " * _LONG_PROMPT_WORDS)
    try:
        theirs, ours = await patient.count(request), patient.our_count(request)
    except EngineError as error:
        if error.status not in (400, 413):
            raise
        return True, "It refused a prompt that does not fit its context."
    if not theirs:
        return _NO_COUNT
    return theirs >= _LONG_PROMPT_WORDS, f"Of about {ours:,} tokens, it read {theirs:,}."


async def _leaks_nothing(patient: Patient) -> Verdict:
    for answer in patient.answers:
        for text in (answer.content, answer.reasoning, *(call.name for call in answer.calls)):
            if answer.finish_reason != "length" and _LEAK.search(text):
                return False, f"A reply holds {text!r:.120}."
    return bool(patient.answers) or None, f"None is in its {len(patient.answers)} replies."


def _reached(reached: bool | None, what: str) -> Verdict:
    if reached is None:
        return _NO_COUNT
    return reached, f"{what} {'reached' if reached else 'did not reach'} the prompt."


def _judge_call(answer: ChatReply) -> Verdict:
    if not answer.calls:
        if re.search(r'to=functions|\{\s*"city"', answer.content):
            return False, f"The call came as text: {answer.content!r:.120}."
        if answer.content.strip() or answer.finish_reason == "length":
            return None, "The model made no call."
        return False, "It finished with neither a call nor an answer."
    call = answer.calls[0]
    did = f"It called {call.name!r:.60} with {call.arguments!r:.80} ({answer.finish_reason})."
    try:
        is_object = isinstance(load_strict_json(call.arguments), dict)
    except ValueError:
        is_object = False
    return is_object and (call.name, answer.finish_reason) == ("get_weather", "tool_calls"), did


_A_CALL = "A call has the declared name and one JSON object, and finishes with tool_calls."
# By name: the probe, and what is right.
_PROBES: dict[str, tuple[Callable[[Patient], Awaitable[Verdict]], str]] = {
    "answer": (_answers, "A greeting gets an answer."),
    "reasoning": (_keeps_reasoning_apart, "Reasoning comes apart from the answer."),
    "template": (_renders_as_we_do, "The prompt has Harmony's system message, and little else."),
    "instructions": (_passes_instructions, "A system message becomes the model's instructions."),
    "effort": (_passes_effort, "reasoning_effort sets the prompt's Reasoning line."),
    "tool-call": (_calls, _A_CALL),
    "streamed-call": (_calls_in_a_stream, _A_CALL),
    "required-call": (_requires_a_call, 'tool_choice: "required" ends in a call.'),
    "carried-reasoning": (_carries_reasoning, "The model gets its reasoning back between calls."),
    "old-reasoning": (_drops_old_reasoning, "Reasoning from an earlier turn is dropped."),
    "nested-schema": (_passes_nested_schemas, "The model sees every field of a tool's schema."),
    "strict-reply": (_holds_a_format, "A strict response format holds, whatever the user asks."),
    "spelt-tokens": (_keeps_text_as_text, "A control token that a user spells stays text."),
    "long-prompt": (_keeps_a_long_prompt, "A prompt is read whole, or refused."),
    "leaked-tokens": (_leaks_nothing, "No control token or header is in a reply."),
}
_SETTINGS = {
    ("Ollama", "long-prompt"): "Start Ollama with OLLAMA_CONTEXT_LENGTH=32768 or more.",
    ("Ollama", "template"): "Use the template of Ollama's own gpt-oss model.",
    (
        "llama-server",
        "template",
    ): "Start it with --jinja, on a GGUF file that has gpt-oss's template.",
    ("llama-server", "effort"): 'Send "chat_template_kwargs": {"reasoning_effort": "high"}.',
    ("llama-server", "reasoning"): "Start it with --jinja, and without --reasoning-format none.",
    ("vLLM", "tool-call"): "Start it with --enable-auto-tool-choice --tool-call-parser openai.",
    ("SGLang", "tool-call"): "Start it with --tool-call-parser gpt-oss.",
    ("SGLang", "reasoning"): "Start it with --reasoning-parser gpt-oss.",
    ("harmony serve", "template"): "A --default-prompt makes it longer; that is no fault.",
}


async def examine(
    url: str,
    model: str | None = None,
    api_key: str | None = None,
    encoding: HarmonyEncoding | None = None,
) -> AsyncGenerator[Finding, None]:
    """Send the probes, one after another. A server that cannot be used at all is an error."""
    encoding = encoding or await load_harmony_encoding_async()
    backend = await find_backend(ModelServer(url, api_key, "Give its API key."), model, encoding)
    if not backend.capabilities.speaks_harmony:
        raise EngineError(
            f"{backend.model_name} does not speak Harmony. These probes are for gpt-oss."
        )
    remedy = "Tell the provider: it offers no way round its own template."
    if backend.capabilities.takes != "messages":
        front = ["--model", backend.server.url, "--remote-model", backend.remote_name]
        remedy = f"Put the worker in front of it: harmony serve {shlex.join(front)}"
    patient = Patient(backend, encoding)
    for name, (probe, right) in _PROBES.items():
        try:
            ok, did = await probe(patient)
        except EngineError as error:
            if error.code in ("unreachable", "stalled") or error.status in (401, 402, 403):
                raise
            ok, did = None if error.status == 429 else False, f"{error!s:.400}"
        setting = _SETTINGS.get((backend.server_name or "", name))
        fix = f"{setting} Or: {remedy}" if setting else remedy
        yield Finding(name, ok, did, right, fix if ok is False else "")
