"""The tiny trained model behind `harmony serve`, on every engine, through the official client."""

import asyncio
import json
from contextlib import aclosing

import jsonschema
import pydantic
import pytest

import harmony
from harmony.events import Finish, Progress
from harmony.inference import Sampling
from harmony.inference.generate import generate
from harmony.inference.request import Request
from tests.worker.script import CLOCK, FRUITS, GREETING, SCENES, UNICODE, WEATHER, ask

# The model has never seen these words, so only enforcement can make it write them.
TICKET = {
    "type": "object",
    "properties": {"colour": {"enum": ["red", "green"]}, "urgent": {"type": "boolean"}},
    "required": ["colour", "urgent"],
    "additionalProperties": False,
}
# Hot enough to leave the script at once.
WILD = {"temperature": 2, "max_tokens": 12}


def answer(served, scene, **fields):
    return served.chat(SCENES[scene].request, **fields).choices[0]


def test_a_tool_call_makes_a_round_trip_in_chat_completions(each):
    request = SCENES["call"].request
    first = each.chat(request).choices[0]
    (call,) = first.message.tool_calls
    assert (call.function.name, call.function.arguments) == ("get_weather", '{"city":"Paris"}')
    assert (first.finish_reason, first.message.reasoning) == (
        "tool_calls",
        "I need the weather tool.",
    )

    result = {"role": "tool", "tool_call_id": call.id, "content": '{"celsius":21}'}
    second = each.chat(request, messages=[*request["messages"], first.message, result]).choices[0]
    assert (second.message.content, second.finish_reason) == ("It is 21 degrees in Paris.", "stop")


def test_a_tool_call_makes_a_round_trip_in_streamed_responses(each):
    def respond(items):
        tools = [{"type": "function", **WEATHER["function"]}]
        with each.client.responses.stream(
            model="gpt-oss", input=items, tools=tools, temperature=0, max_output_tokens=200
        ) as stream:
            return stream.get_final_response()

    question = SCENES["call"].request["messages"]
    reasoning, call = respond(question).output
    assert (reasoning.type, call.name, call.arguments) == (
        "reasoning",
        "get_weather",
        '{"city":"Paris"}',
    )
    result = {"type": "function_call_output", "call_id": call.call_id, "output": '{"celsius":21}'}
    second = respond([*question, reasoning, call, result])
    assert (second.output_text, second.status) == ("It is 21 degrees in Paris.", "completed")


@pytest.mark.parametrize("scene", ["greeting", "thanks", "call", "result", "unicode", "malformed"])
def test_connect_gives_the_messages_that_the_model_was_taught(each, encoding, scene):
    async def messages():
        events = harmony.connect(each.url).stream(SCENES[scene].conversation, temperature=0)
        return [event.message async for event in events if event.type == "message_end"]

    assert asyncio.run(messages()) == encoding.parse(SCENES[scene].reply).messages


def test_no_text_is_lost_inside_a_character(each, encoding):
    request = SCENES["unicode"].request
    chunks = list(each.chat(request, stream=True, stream_options={"include_usage": True}))
    assert "".join(c.delta.content or "" for chunk in chunks for c in chunk.choices) == UNICODE
    assert chunks[-1].usage.completion_tokens == len(SCENES["unicode"].tokens(encoding)[1])


def test_a_broken_character_does_not_fail_the_request(each):
    choice = answer(each, "broken", max_tokens=12)
    assert choice.message.content.startswith("a\ufffdb")


def test_usage_counts_the_prompt_the_reply_and_the_reasoning(each, encoding):
    prompt, completion = SCENES["greeting"].tokens(encoding, "2025-08-05")
    usage = each.chat(SCENES["greeting"].request).usage
    assert (usage.prompt_tokens, usage.completion_tokens) == (len(prompt), len(completion))
    assert usage.completion_tokens_details.reasoning_tokens == completion.index(200007) + 1


def test_a_reply_cut_in_its_reasoning_has_no_answer(each):
    reply = each.chat(SCENES["greeting"].request, max_tokens=5)
    choice = reply.choices[0]
    assert (choice.finish_reason, reply.usage.completion_tokens) == ("length", 5)
    assert (choice.message.reasoning, choice.message.content or "") == ("The user", "")


def test_a_stop_string_ends_the_answer_but_not_the_reasoning(each):
    choice = answer(each, "greeting", stop=["greets", "w can"])
    assert (choice.message.content, choice.finish_reason) == ("Hello! Ho", "stop")
    assert choice.message.reasoning == "The user greets me."


def raw(served, encoding, **settings):
    prompt = SCENES["endless"].tokens(encoding)[0]
    reply = served.http.post("/v1/completions", json={"prompt": prompt, **settings})
    return reply.raise_for_status().json()["choices"][0]["token_ids"]


def test_a_seed_repeats_a_sample_and_another_seed_does_not(each, encoding):
    first, other, again = (raw(each, encoding, seed=seed, **WILD) for seed in (1, 2, 1))
    assert first == again != other


@pytest.mark.parametrize("cut", [{"top_k": 1}, {"min_p": 1}, {"top_p": 0.001}, {"top_p": 0}])
def test_a_narrow_cut_leaves_only_the_likeliest_token(each, encoding, cut):
    taught = SCENES["endless"].tokens(encoding)[1][: WILD["max_tokens"]]
    assert (
        raw(each, encoding, seed=1, **WILD, **cut) == taught != raw(each, encoding, seed=1, **WILD)
    )


def test_the_repetition_penalty_breaks_a_loop(each, encoding):
    taught = SCENES["endless"].tokens(encoding)[1][:30]
    assert raw(each, encoding, temperature=0, max_tokens=30) == taught
    assert raw(each, encoding, temperature=0, max_tokens=30, repetition_penalty=10) != taught


@pytest.mark.parametrize("name", ["frequency_penalty", "presence_penalty"])
def test_the_other_penalties_change_a_sample(each, encoding, name):
    hot = {"seed": 1, "temperature": 2, "top_k": 20, "max_tokens": 100}
    assert raw(each, encoding, **hot, **{name: 2}) != raw(each, encoding, **hot, **{name: -2})


def test_a_tool_loop_goes_on_from_the_very_tokens_that_were_sampled(each, encoding):
    request, ids = SCENES["call"].request, {"extra_body": {"return_token_ids": True}}
    first = each.chat(request, **ids)
    (choice,) = first.choices
    assert (encoding.decode(choice.token_ids), all(choice.sampled)) == (SCENES["call"].reply, True)
    call = choice.message.tool_calls[0].to_dict()
    call["function"]["arguments"] = '{"city": "Paris"}'
    history = [
        *request["messages"],
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": '{"celsius":21}'},
    ]
    second, so_far = (
        each.chat(request, messages=history, **ids),
        first.prompt_token_ids + choice.token_ids,
    )
    assert second.prompt_token_ids[: len(so_far)] == so_far
    assert second.usage.prompt_tokens_details.cached_tokens >= len(so_far) - 1

    call["function"]["arguments"] = '{"city":"Oslo"}'
    edited = each.chat(request, messages=history, max_tokens=1, **ids)
    assert 'Paris"}' not in encoding.decode(edited.prompt_token_ids)


def test_tokens_that_the_worker_forced_are_marked(each, encoding):
    body = {"input": "Call a tool.", "temperature": 0, "return_token_ids": True}
    reply = each.http.post("/v1/responses", json=body).json()
    pairs = list(zip(reply["token_ids"], reply["sampled"], strict=True))
    assert encoding.decode(t for t, own in pairs if not own) == "<|channel|>final<|message|>"
    assert len(reply["prompt_token_ids"]) == reply["usage"]["input_tokens"]


def test_logprobs_cover_the_answer_in_every_shape(each):
    request, asked = SCENES["greeting"].request, {"logprobs": True, "top_logprobs": 3}
    whole = each.chat(request, **asked).choices[0].logprobs.content
    assert "".join(entry.token for entry in whole) == GREETING
    for entry in whole:
        best, second, _ = entry.top_logprobs
        assert (best.token, best.logprob) == (entry.token, entry.logprob)
        assert second.logprob < -2 < -0.2 < entry.logprob <= 0
    chunks = [chunk.choices[0] for chunk in each.chat(request, stream=True, **asked)]
    assert all(
        "".join(e.token for e in c.logprobs.content) == (c.delta.content or "") for c in chunks
    )
    response = each.client.responses.create(
        input="Hello!", temperature=0, include=["message.output_text.logprobs"]
    )
    assert [e.token for e in response.output[-1].content[0].logprobs] == [e.token for e in whole]


def test_the_next_turn_reuses_the_cache_of_the_last(each):
    first = each.chat(SCENES["greeting"].request).usage
    second = each.chat(SCENES["thanks"].request)
    assert second.choices[0].message.content == "You are welcome."
    assert second.usage.prompt_tokens_details.cached_tokens >= first.prompt_tokens - 4


@pytest.mark.parametrize("engine", ["cpu", "mlx"])
def test_a_prompt_that_was_given_up_on_goes_on_from_the_progress_that_it_showed(workers, engine):
    served = workers(engine)
    chat = harmony.from_openai(ask("Read this:" + " apple pie" * 1500))

    async def read_until(is_enough):
        backend, encoding = await harmony.connect(served.url).open()
        request = Request(chat, encoding, Sampling(max_tokens=1))
        async with aclosing(generate(request, backend)) as events:
            async for event in events:
                if is_enough(event):
                    return event
        return None

    progress = asyncio.run(read_until(lambda e: isinstance(e, Progress) and e.done > 500))
    served.wait_for_requests(0)
    finish = asyncio.run(read_until(lambda event: isinstance(event, Finish)))
    assert progress.done < progress.total == finish.usage.prompt_tokens
    assert finish.usage.cached_tokens >= progress.done


def test_four_interleaved_conversations_each_reuse_their_earlier_tokens(each):
    chats = [ask(f"Say {fruit}." * 60)["messages"] for fruit in FRUITS]
    sizes = [each.chat({"messages": chat}, max_tokens=2).usage.prompt_tokens for chat in chats]
    for chat, size in zip(chats, sizes, strict=True):
        chat += [{"role": "assistant", "content": "Yes."}, *ask("Thanks.")["messages"]]
        usage = each.chat({"messages": chat}, max_tokens=2).usage
        assert usage.prompt_tokens_details.cached_tokens >= 0.9 * size


def test_a_short_request_does_not_wait_for_a_long_one(each):
    with each.chat(SCENES["endless"].request, stream=True, max_tokens=10_000):
        assert answer(each, "greeting").message.content == GREETING
        assert each.http.get("/health").json()["requests"] >= 1
    each.wait_for_requests(0)


def test_a_client_that_leaves_stops_its_generation_and_harms_nobody(each):
    with each.chat(SCENES["endless"].request, stream=True, max_tokens=10_000) as stream:
        for _ in range(20):
            next(stream)
    each.wait_for_requests(0)
    assert answer(each, "greeting").message.content == GREETING


def test_a_response_format_binds_the_answer_and_leaves_the_reasoning_free(each):
    choice = answer(each, "json")
    assert (choice.message.reasoning, choice.message.content) == (
        "Any city will do.",
        '{"city":"Oslo"}',
    )


def test_a_response_format_is_enforced_against_the_models_will(each):
    shape = {"type": "json_schema", "json_schema": {"name": "city", "schema": TICKET}}
    choice = answer(each, "json", response_format=shape, max_tokens=400)
    jsonschema.validate(json.loads(choice.message.content), TICKET)
    assert choice.finish_reason == "stop"


def test_the_clients_parse_helper_gets_its_model(each):
    class Verdict(pydantic.BaseModel):
        guilty: bool

    reply = each.client.chat.completions.parse(
        model="", **ask("Name a city."), response_format=Verdict, temperature=0, max_tokens=400
    )
    assert isinstance(reply.choices[0].message.parsed, Verdict)


def test_strict_arguments_are_enforced(each):
    tool = {
        "type": "function",
        "function": {**WEATHER["function"], "parameters": TICKET, "strict": True},
    }
    choice = answer(each, "call", tools=[tool], tool_choice="required")
    jsonschema.validate(json.loads(choice.message.tool_calls[0].function.arguments), TICKET)
    assert choice.finish_reason == "tool_calls"


def test_a_strict_tool_leaves_the_model_free_to_reason_and_to_answer(each):
    tools = [{"type": "function", "function": {**WEATHER["function"], "strict": True}}]
    called = answer(each, "call", tools=tools).message
    assert called.reasoning == "I need the weather tool."
    assert called.tool_calls[0].function.arguments == '{"city":"Paris"}'
    assert answer(each, "result", tools=tools).message.content == "It is 21 degrees in Paris."


def test_a_required_call_is_the_models_choice_among_the_tools(each):
    choice = answer(each, "forced", tool_choice="required")
    function = choice.message.tool_calls[0].function
    assert (function.name, function.arguments, choice.finish_reason) == (
        "get_time",
        "{}",
        "tool_calls",
    )


def test_a_named_tool_is_called_though_the_model_wants_another(each):
    named = {"type": "function", "function": {"name": "get_time"}}
    choice = answer(each, "call", tools=[WEATHER, CLOCK], tool_choice=named)
    assert choice.message.tool_calls[0].function.name == "get_time"


@pytest.mark.parametrize("fields", [{}, {"tools": [CLOCK], "tool_choice": "none"}])
def test_a_call_that_may_not_be_made_becomes_an_answer(each, fields):
    reply = each.chat(SCENES["unasked call"].request, **fields)
    message = reply.choices[0].message
    assert (message.tool_calls, message.reasoning) == (None, "I will try a tool.")
    assert (message.content, reply.harmony["repairs"][0]["code"]) == (
        "I have none.",
        "undeclared-tool",
    )
