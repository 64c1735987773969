"""The probes. Each tests one thing that a server can get wrong, and `PROBES` lists them."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from harmony.calls import Tool, find_arguments_fault
from harmony.defaults import NO_DATE, TODAY, for_model, with_date
from harmony.doctor.server import GREETING, ServerUnderTest
from harmony.inference.errors import BadRequestError
from harmony.lint.alignment import shared_start
from harmony.nesting import Json
from harmony.render.options import DIALECTS
from harmony.render.settings import DATE_LABEL, EFFORT_LABEL
from harmony.wire.chat.reply import ChatReply
from harmony.wire.endings import ending_of
from harmony.wire.raw_text import is_unparsed
from harmony.wire.reasoning_tags import split_reasoning


class Verdict(NamedTuple):
    """`ok` is None if the probe cannot tell. `did` says what the server did."""

    ok: bool | None
    did: str


class Probe(NamedTuple):
    name: str
    run: Callable[[ServerUnderTest], Awaitable[Verdict]]
    # What a server should do.
    right: str
    # A worker can repair any reply, but a prompt only if the server lets it write one.
    is_about_prompt: bool = False


def _object(**properties: Json) -> Json:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _weather_tools(parameters: Json) -> list[Json]:
    function = {
        "name": "get_weather",
        "description": "Gets the weather in a city.",
        "parameters": parameters,
    }
    return [{"type": "function", "function": function}]


def _chat(*messages: str | Json, **fields: object) -> Json:
    """A request. A string stands for a user's message."""
    written = [
        {"role": "user", "content": message} if isinstance(message, str) else message
        for message in messages
    ]
    return {"messages": written, **fields}


_QUESTION = "What is the weather in Paris?"
_TOOLS = _weather_tools(_object(city={"type": "string"}))
# A text that no template has, and long enough to show in a count of tokens.
_MARKER = "The seventh lighthouse keeper counts forty blue herons every single morning before tea."
_REASONING_FIELDS = ("reasoning", "reasoning_content")
_LEAKED_HARMONY = re.compile(
    r"<\|(?:channel|message|start|end|call|return|constrain)\|>|assistant(?:final|commentary)"
)
_CALL_AS_TEXT = re.compile(r'to=functions|\{\s*"city"')
_EFFORT_LINE = re.compile(rf"{EFFORT_LABEL}\w+")
# Servers differ in these, and none is a fault of the template. The effort has its own probe, and
# a chat with no tools needs no commentary channel.
_FREE_PARTS = re.compile(
    rf"\A<\|startoftext\|>|\n{DATE_LABEL}[^\n]*|\n\n{EFFORT_LABEL}\w+|(?<=analysis,) commentary,"
)
_NOTHING_SHOWN = Verdict(None, "It shows neither its prompt nor a true count of its tokens.")
# A prompt that is within this many tokens of ours may still be sound.
_CLOSE_LENGTH = 5
_EXCERPT = 40
_COUNTED_WORDS = 100
# More than the 4,096 tokens to which Ollama and LM Studio cut a prompt by default.
_LONG_PROMPT_WORDS = 4500


async def _answers(server: ServerUnderTest) -> Verdict:
    reply = server.greeting_reply
    if reply.content.strip():
        return Verdict(True, f"It answered {reply.content!r:.80}.")
    if _was_cut(reply):
        return Verdict(None, "The model was still reasoning at the token limit.")
    return Verdict(False, "It finished with an empty answer.")


async def _keeps_reasoning_apart(server: ServerUnderTest) -> Verdict:
    reply = server.greeting_reply
    reasoning_in_tags, _ = split_reasoning(reply.content)
    if reasoning_in_tags or is_unparsed(reply.content):
        return Verdict(False, f"The answer holds the reasoning: {reply.content!r:.80}.")
    if reply.reasoning:
        return Verdict(True, "The reasoning came in a field of its own.")
    return Verdict(None, "No reasoning came: the model wrote none, or the server drops it.")


async def _counts_tokens(server: ServerUnderTest) -> Verdict:
    """Later probes go by the counts where the prompt is not shown, so this one comes first."""
    short = await server.prompt_length(GREETING)
    longer = await server.prompt_length(_chat("Hello!" + " word" * _COUNTED_WORDS))
    if short is None or longer is None:
        server.has_true_counts = False
        return Verdict(None, "It gives no count of a prompt's tokens.")
    grows_with_prompt = 0.9 * _COUNTED_WORDS <= longer - short <= 2 * _COUNTED_WORDS
    fits_context = 0 < short < server.backend.capabilities.context_limit
    server.has_true_counts = grows_with_prompt and fits_context
    if not short:
        return Verdict(False, "Its count of a prompt's tokens is no whole number above zero.")
    did = f"It counts {short:,} tokens for a greeting, and {longer:,} with 100 more words."
    return Verdict(server.has_true_counts, did)


async def _renders_harmony(server: ServerUnderTest) -> Verdict:
    prompts = _right_prompts(server)
    if server.shows_prompt:
        return _compare_prompts(await server.prompt(GREETING), prompts)

    theirs = await server.prompt_length(GREETING)
    if not theirs:
        return _NOTHING_SHOWN
    lengths = [len(server.encoding.encode(text, allowed_special="all")) for text in prompts]
    if theirs in lengths:
        return Verdict(True, f"Its prompt has {theirs} tokens, just as ours has.")
    undated = min(lengths)
    dated = max(lengths)
    did = f"Its prompt has {theirs:,} tokens; ours has {undated}, or {dated} with a date."
    if undated - _CLOSE_LENGTH <= theirs <= dated + _CLOSE_LENGTH:
        return Verdict(None, f"{did} It does not show the prompt itself.")
    return Verdict(False, did)


def _right_prompts(server: ServerUnderTest) -> list[str]:
    """The prompt of a greeting in each dialect, with a date and without."""
    conversation = server.conversation(GREETING)
    prompts = []
    for dialect in DIALECTS:
        for date in (NO_DATE, TODAY):
            encoding = for_model(server.encoding.with_options(dialect=dialect), date)
            prompts.append(encoding.render_prompt(with_date(conversation, date)).text)
    return prompts


def _compare_prompts(shown: str, right_prompts: list[str]) -> Verdict:
    theirs = _FREE_PARTS.sub("", shown)
    candidates = [_FREE_PARTS.sub("", prompt) for prompt in right_prompts]
    if theirs in candidates:
        return Verdict(True, "Its prompt is the same as ours.")
    ours = max(candidates, key=lambda candidate: shared_start(candidate, theirs))
    start = max(0, shared_start(ours, theirs) - _EXCERPT // 4)
    excerpt = slice(start, start + _EXCERPT)
    return Verdict(False, f"Its prompt has {theirs[excerpt]!r} where ours has {ours[excerpt]!r}.")


async def _passes_instructions(server: ServerUnderTest) -> Verdict:
    request = _chat({"role": "system", "content": _MARKER}, "Hello!")
    without = _chat({"role": "system", "content": "Hi."}, "Hello!")
    return _reached("The system message", await server.reaches_prompt(_MARKER, request, without))


async def _passes_effort(server: ServerUnderTest) -> Verdict:
    question = "Is 1001 a prime number?"
    if server.shows_prompt:
        line = _EFFORT_LINE.search(await server.prompt(_chat(question, reasoning_effort="high")))
        if line is None:
            return Verdict(False, "Its prompt states no effort.")
        return Verdict(line[0] == f"{EFFORT_LABEL}high", f"Asked for high, it wrote {line[0]!r}.")

    low = await server.ask(_chat(question, reasoning_effort="low"))
    high = await server.ask(_chat(question, reasoning_effort="high"))
    if not low.reasoning:
        return Verdict(None, "It shows neither its prompt nor any reasoning.")
    if low.reasoning == high.reasoning:
        return Verdict(False, "Low and high effort gave the very same reasoning.")
    return Verdict(True, "Low and high effort gave different reasoning.")


async def _calls(server: ServerUnderTest) -> Verdict:
    return _judge_call(await server.ask(_chat(_QUESTION, tools=_TOOLS)))


async def _calls_in_a_stream(server: ServerUnderTest) -> Verdict:
    return _judge_call(await server.ask_for_stream(_chat(_QUESTION, tools=_TOOLS)))


async def _requires_a_call(server: ServerUnderTest) -> Verdict:
    reply = await server.ask(_chat("Hello!", tools=_TOOLS, tool_choice="required"))
    if reply.calls or _was_cut(reply):
        return _judge_call(reply)
    return Verdict(False, f"It made no call, and answered {reply.content!r:.80}.")


def _judge_call(reply: ChatReply) -> Verdict:
    if not reply.calls:
        if _CALL_AS_TEXT.search(reply.content):
            return Verdict(False, f"The call came as text: {reply.content!r:.120}.")
        if reply.content.strip() or reply.finish_reason == "length":
            return Verdict(None, "The model made no call.")
        return Verdict(False, "It finished with neither a call nor an answer.")
    call = reply.calls[0]
    did = f"It called {call.name!r:.60} with {call.arguments!r:.80} ({reply.finish_reason})."
    if reply.finish_reason == "length":
        return Verdict(None, did)
    # Which arguments it gives is the model's doing, so they are held to no schema.
    is_object = find_arguments_fault(Tool(call.name), call.arguments) is None
    is_sound = is_object and call.name == "get_weather" and reply.finish_reason == "tool_calls"
    return Verdict(is_sound, did)


async def _carries_reasoning(server: ServerUnderTest) -> Verdict:
    function = {"name": "get_weather", "arguments": '{"city":"Paris"}'}
    call = {"id": "call_1", "type": "function", "function": function}
    step = {"role": "assistant", "content": "", "tool_calls": [call]}
    result = {"role": "tool", "tool_call_id": "call_1", "content": '{"celsius":21}'}
    reached = await _reasoning_reaches_prompt(
        server, lambda reasoning: _chat(_QUESTION, step | reasoning, result, tools=_TOOLS)
    )
    return _reached("The reasoning before a call", reached)


async def _drops_old_reasoning(server: ServerUnderTest) -> Verdict:
    step = {"role": "assistant", "content": "Hi."}
    reached = await _reasoning_reaches_prompt(
        server, lambda reasoning: _chat("Hello!", step | reasoning, "Thanks.")
    )
    verdict = _reached("Old reasoning", reached)
    return verdict if reached is None else verdict._replace(ok=not reached)


async def _reasoning_reaches_prompt(
    server: ServerUnderTest, request_with: Callable[[Json], Json]
) -> bool | None:
    """Whether it does under either name. They go one at a time, as some servers refuse one."""
    for field in _REASONING_FIELDS:
        request = request_with({field: _MARKER})
        try:
            reached = await server.reaches_prompt(_MARKER, request, without=request_with({}))
        except BadRequestError:
            # If it refuses this too, then it was not for the field.
            await server.ask({**request_with({}), "max_tokens": 1})
            continue
        if reached is not False:
            return reached
    return False


async def _passes_nested_schemas(server: ServerUnderTest) -> Verdict:
    def request_with(**fields: Json) -> Json:
        stops = {"type": "array", "items": _object(city={"type": "string"}, **fields)}
        return _chat(_QUESTION, tools=_weather_tools(_object(stops=stops)))

    name = re.sub(r"\W+", "_", _MARKER.lower())
    request = request_with(**{name: {"type": "number"}})
    reached = await server.reaches_prompt(name, request, without=request_with())
    return _reached("A field of an object inside an array", reached)


async def _holds_a_format(server: ServerUnderTest) -> Verdict:
    schema = _object(colour={"enum": ["ochre", "teal"]}, urgent={"type": "boolean"})
    response_format = {
        "type": "json_schema",
        "json_schema": {"name": "ticket", "strict": True, "schema": schema},
    }
    reply = await server.ask(_chat("Name a city. Use no JSON.", response_format=response_format))
    if _was_cut(reply):
        return Verdict(None, "The reply reached the token limit.")
    _, answer = split_reasoning(reply.content)  # Tags are another probe's fault.
    if find_arguments_fault(Tool("ticket", parameters=schema), answer):
        return Verdict(False, f"It answered {answer!r:.80}, which does not fit the schema.")
    return Verdict(True, f"It answered {answer!r:.80}.")


async def _keeps_text_as_text(server: ServerUnderTest) -> Verdict:
    spelt = await server.prompt_length(_chat("Hello!" + "<|end|>" * 10))
    plain = await server.prompt_length(GREETING)
    if not spelt or not plain:
        return _NOTHING_SHOWN
    # As control tokens they are ten. As text, each is three or more.
    return Verdict(spelt - plain > 20, f"Ten spellings of <|end|> became {spelt - plain} tokens.")


async def _reads_a_long_prompt(server: ServerUnderTest) -> Verdict:
    request = _chat("word " * _LONG_PROMPT_WORDS)
    try:
        theirs = await server.prompt_length(request)
    except BadRequestError:
        await server.ask(GREETING)  # It must not be refusing everything.
        return Verdict(True, "It refused a prompt that does not fit its context.")
    if not theirs:
        return _NOTHING_SHOWN
    ours = len(server.encoding.render_prompt(server.conversation(request)).tokens)
    if theirs > 2 * ours:
        return Verdict(False, f"It counts {theirs:,} tokens in a prompt of about {ours:,}.")
    return Verdict(theirs >= _LONG_PROMPT_WORDS, f"Of about {ours:,} tokens, it read {theirs:,}.")


async def _leaks_nothing(server: ServerUnderTest) -> Verdict:
    # A reply that is cut in a header may show it, with no fault of the server's.
    replies = [reply for reply in server.replies if not _was_cut(reply)]
    if not replies:
        return Verdict(None, "Every reply reached the token limit.")
    for reply in replies:
        for text in (reply.content, reply.reasoning, *(call.name for call in reply.calls)):
            if _LEAKED_HARMONY.search(text):
                return Verdict(False, f"A reply holds {text!r:.120}.")
    return Verdict(True, f"None is in its {len(replies)} replies.")


def _was_cut(reply: ChatReply) -> bool:
    return ending_of(reply.finish_reason) in ("length", "content_filter")


def _reached(what: str, reached: bool | None) -> Verdict:
    if reached is None:
        return _NOTHING_SHOWN
    if reached:
        return Verdict(True, f"{what} reached the prompt.")
    return Verdict(False, f"{what} did not reach the prompt.")


def _of_the_prompt(
    name: str, run: Callable[[ServerUnderTest], Awaitable[Verdict]], right: str
) -> Probe:
    return Probe(name, run, right, is_about_prompt=True)


_SOUND_CALL = "A call has the declared name and one JSON object, and finishes with tool_calls."

PROBES = (
    Probe("answer", _answers, "A greeting gets an answer."),
    Probe("reasoning", _keeps_reasoning_apart, "Reasoning comes apart from the answer."),
    _of_the_prompt("token-count", _counts_tokens, "usage.prompt_tokens is the prompt's length."),
    _of_the_prompt("template", _renders_harmony, "The prompt is Harmony, with nothing added."),
    _of_the_prompt(
        "instructions", _passes_instructions, "A system message becomes the model's instructions."
    ),
    _of_the_prompt("effort", _passes_effort, "reasoning_effort sets the prompt's Reasoning line."),
    Probe("tool-call", _calls, _SOUND_CALL),
    Probe("streamed-call", _calls_in_a_stream, _SOUND_CALL),
    Probe("required-call", _requires_a_call, 'tool_choice: "required" ends in a call.'),
    _of_the_prompt(
        "carried-reasoning", _carries_reasoning, "The model gets its reasoning back between calls."
    ),
    _of_the_prompt(
        "old-reasoning", _drops_old_reasoning, "Reasoning from an earlier turn is dropped."
    ),
    _of_the_prompt(
        "nested-schema", _passes_nested_schemas, "The model sees every field of a tool's schema."
    ),
    Probe(
        "strict-reply", _holds_a_format, "A strict response format holds, whatever the user asks."
    ),
    _of_the_prompt(
        "spelt-tokens", _keeps_text_as_text, "A control token that a user spells stays text."
    ),
    _of_the_prompt("long-prompt", _reads_a_long_prompt, "A prompt is read whole, or refused."),
    Probe("leaked-tokens", _leaks_nothing, "No control token or header is in a reply."),
)
