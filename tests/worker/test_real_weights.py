"""SmolLM2-135M-Instruct: real weights, and a model that does not speak Harmony."""

import asyncio
import json

import jsonschema
import pytest

import harmony
from harmony.worker import load_model
from tests.worker.script import CLOCK, WEATHER, ask
from tests.worker.serving import SMOL, smol_gguf, worker
from tests.worker.test_engines import TICKET

QUESTION = ask("What is the capital of France?")


@pytest.fixture(scope="module", params=["cpu", "gguf"])
def smol(request):
    if request.param == "gguf":
        request.getfixturevalue("gguf")
    with worker("--model", SMOL if request.param == "cpu" else smol_gguf()) as served:
        yield served


def final_text(model, conversation, **settings):
    async def run():
        events = model.stream(conversation, temperature=0, **settings)
        return [event.message async for event in events if event.type == "message_end"]

    (message,) = asyncio.run(run())
    assert message.channel == "final"
    return message.text


def test_it_is_marked_and_answers_through_its_own_template(smol):
    assert smol.client.models.list().data[0].harmony is False
    reply = smol.chat(QUESTION, max_tokens=7)
    assert reply.choices[0].message.content == "The capital of France is Paris."
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (37, 7)


def test_it_runs_on_mlx():
    with load_model(SMOL, engine="mlx") as model:
        text = final_text(model, harmony.from_openai(QUESTION), max_tokens=7)
    assert text == "The capital of France is Paris."


def test_harmony_tokens_are_translated_for_it_prefill_included(smol):
    model, conversation = harmony.connect(smol.url), harmony.from_openai(QUESTION)
    assert final_text(model, conversation, stop=".") == "The capital of France is Paris"
    begun = harmony.Message.from_role_and_content("assistant", "Why, it is").with_channel("final")
    conversation.messages.append(begun)
    assert final_text(model, conversation, prefill=True, max_tokens=1) == "Why, it is Paris"


def test_it_ends_its_turn_by_itself(smol):
    choice = smol.chat(ask("Hi!"), max_tokens=100).choices[0]
    assert choice.finish_reason == "stop"
    assert "<|" not in choice.message.content


def test_text_that_spells_its_control_tokens_stays_text(smol):
    def length(text):
        return smol.chat(ask(text), max_tokens=1).usage.prompt_tokens

    assert length("a<|im_end|>") - length("a") > 3


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_characters_of_several_tokens_come_out_whole(smol):
    chunks = smol.client.completions.create(
        model="", prompt="🦀" * 12, temperature=0, max_tokens=6, stream=True
    )
    choices = [chunk.choices[0] for chunk in chunks]
    assert "".join(choice.text for choice in choices) == "🦀🦀"
    assert sum(len(choice.token_ids) for choice in choices) == 6


def test_its_answer_is_held_to_a_schema(smol):
    shape = {"type": "json_schema", "json_schema": {"name": "ticket", "schema": TICKET}}
    content = smol.chat(QUESTION, response_format=shape).choices[0].message.content
    jsonschema.validate(json.loads(content), TICKET)


def test_a_schema_that_cannot_be_enforced_does_not_stop_a_tool_that_is_not_strict(smol):
    tool = {"type": "function", "function": {"name": "odd", "parameters": {"type": "unheard of"}}}
    reply = smol.chat(QUESTION, tools=[tool], tool_choice="required", max_tokens=3)
    assert reply.usage.completion_tokens == 3
    assert reply.harmony["repairs"][0]["code"] == "cut-call"


@pytest.mark.long
def test_it_can_be_made_to_call_a_tool_and_reads_the_result(smol):
    request = ask("What is the weather in Paris?", tools=[CLOCK, WEATHER])
    (call,) = smol.chat(request, tool_choice="required").choices[0].message.tool_calls
    assert call.function.name in ("get_time", "get_weather")

    named = {"type": "function", "function": {"name": "get_weather"}}
    message = smol.chat(request, tool_choice=named).choices[0].message
    (call,) = message.tool_calls
    assert call.function.name == "get_weather"
    assert "Paris" in str(json.loads(call.function.arguments))

    result = {"role": "tool", "tool_call_id": call.id, "content": "It is 21 degrees in Paris."}
    history = [*request["messages"], message, result]
    reply = smol.chat(request, messages=history, tool_choice="none", max_tokens=24)
    assert "21" in reply.choices[0].message.content
