"""The same request, by every way in, gives the same prompt and the same reply."""

import asyncio
import datetime
import json
from functools import partial
from unittest.mock import ANY

import pytest

import harmony
from harmony.browser.page import runs
from harmony.browser.page.cards import from_card, to_card
from harmony.browser.page.session import Session, StreamingCall
from harmony.evaluation import Tools, run_to_end
from harmony.events import join_texts, kind_of
from harmony.wire.streams import merge_chunks
from harmony.worker import load_model
from tests.inference.scripted import FINAL, THOUGHT, Wire, call, continuation
from tests.support import SHELF, cases
from tests.worker.serving import harmony_command, wait_until, worker

QUESTION = "How many jars?"
DEFAULT_PROMPT = "Be brief."
TODAY = datetime.date.today().isoformat()
FLAGS = ["--default-prompt", DEFAULT_PROMPT, "--date", TODAY]
RESPONSE_FIELDS = """id object created_at completed_at status incomplete_details model
previous_response_id instructions output error tools tool_choice truncation parallel_tool_calls text
top_p presence_penalty frequency_penalty top_logprobs temperature reasoning usage max_output_tokens
max_tool_calls store background service_tier metadata safety_identifier prompt_cache_key"""


@pytest.fixture(scope="module")
def wire(encoding):
    wire = Wire("vllm", encoding, partial(continuation, writes=f"{FINAL}Hi.<|return|>"))
    with wire.serve() as wire.url, worker("--model", wire.url, *FLAGS) as wire.served:
        yield wire
        assert "Traceback" not in wire.served.log


def post(wire, route, body, stream):
    """The records of the reply: one, unless it is streamed."""
    response = wire.served.http.post(route, json={**body, "stream": stream})
    assert response.status_code == 200, response.text
    lines = [line[6:] for line in response.text.splitlines() if line.startswith("data: {")]
    return list(map(json.loads, lines)) if stream else [response.json()]


def chat_body(tools, fields, schema):
    body = {"messages": [{"role": "user", "content": QUESTION}], **fields}
    shape = {"type": "json_schema", "json_schema": {"name": "response", "schema": schema}}
    body |= {"response_format": shape} if schema else {}
    return body | {"tools": [{"type": "function", "function": tool} for tool in tools]}


def by_chat(wire, tools, fields, schema, stream):
    records = post(wire, "/v1/chat/completions", chat_body(tools, fields, schema), stream)
    parts = [record["choices"][0]["delta" if stream else "message"] for record in records]
    functions = [found["function"] for part in parts for found in part.get("tool_calls", ())]
    name, arguments = ("".join(f.get(key, "") for f in functions) for key in ("name", "arguments"))
    texts = ["".join(part.get(key) or "" for part in parts) for key in ("reasoning", "content")]
    calls = [[name, json.loads(arguments)]] if functions else []
    return *texts, calls, records[-1]["choices"][0]["finish_reason"]


def by_responses(wire, tools, fields, schema, stream):
    body = {"input": QUESTION, "tools": [{"type": "function", **tool} for tool in tools], **fields}
    shape = {"type": "json_schema", "name": "response", "schema": schema}
    records = post(
        wire, "/v1/responses", body | ({"text": {"format": shape}} if schema else {}), stream
    )
    response = records[-1].get("response", records[-1])
    assert set(RESPONSE_FIELDS.split()) <= response.keys()
    items = response["output"]
    texts = [
        join_texts(item["content"][0]["text"] for item in items if item["type"] == kind)
        for kind in ("reasoning", "message")
    ]
    if stream:
        assert (
            "".join(r["delta"] for r in records if r["type"].endswith("output_text.delta"))
            == texts[1]
        )
    calls = [[item["name"], json.loads(item["arguments"])] for item in items if "call_id" in item]
    reason = "length" if response["status"] == "incomplete" else "tool_calls" if calls else "stop"
    return *texts, calls, reason


def by_messages(wire, tools, fields, schema, stream):
    body = {
        "messages": [{"role": "user", "content": QUESTION}],
        "max_tokens": fields.get("max_tokens"),
    }
    body["tools"] = [
        {"input_schema": tool["parameters"], **tool, "parameters": None} for tool in tools
    ]
    body |= {
        "stop_sequences": fields.get("stop"),
        "tool_choice": {"type": "any"} if "tool_choice" in fields else None,
    }
    body["output_config"] = schema and {"format": {"type": "json_schema", "schema": schema}}
    records = post(wire, "/v1/messages", body, stream)
    message = merge_chunks(records)
    texts = [
        join_texts(block.get(key, "") for block in message["content"])
        for key in ("thinking", "text")
    ]
    calls = [
        [block["name"], json.loads(block["input"]) if stream else block["input"]]
        for block in message["content"]
        if block["type"] == "tool_use"
    ]
    reasons = {"tool_use": "tool_calls", "max_tokens": "length"}
    return *texts, calls, reasons.get(message["stop_reason"], "stop")


def sort(messages):
    kinds = {"reasoning": [], "answer": [], "call": []}
    for message in messages:
        kinds[kind_of(message.author.role, message.channel, message.recipient)].append(message)
    calls = [
        [m.recipient.removeprefix("functions."), json.loads(m.text)] for m in kinds.pop("call")
    ]
    return *(join_texts(message.text for message in group) for group in kinds.values()), calls


def by_stream(model, conversation, fields):
    """This way tells no finish reason."""

    async def collect():
        events = model.stream(conversation, **fields)
        return [event.message async for event in events if event.type == "message_end"]

    return *sort(asyncio.run(collect())), ANY


def by_evaluation(model, conversation, fields):
    episode = asyncio.run(run_to_end(model, conversation, Tools(), **fields))
    return *sort(episode.messages), episode.finish_reason


def by_page(wire, conversation, fields):
    conversation.messages[0].content[0].conversation_start_date = TODAY
    options = {"dialect": "reference", "schemas": "full", "mode": "completion"}
    page = StreamingCall(Session(wire.encoding), None, lambda _: None)
    cards, address = (
        list(map(to_card, conversation)),
        {"url": wire.served.url, "key": "", "model": None},
    )
    result = asyncio.run(runs.run(page, cards, options, fields, address))
    assert result["notes"] == [f"The worker added its default prompt: {DEFAULT_PROMPT}"]
    return *sort(from_card(card, 0) for card in result["reading"]["messages"]), result["reading"][
        "finish_reason"
    ]


def every_way(wire, tools, fields, schema=None):
    """The one reply, after checking that all ways give it, from the same prompts."""
    ways = [
        partial(way, wire, tools, fields, schema, stream)
        for way in (by_chat, by_responses, by_messages)
        for stream in (False, True)
    ]
    # A conversation has no place for these two.
    if "tool_choice" not in fields and not any(tool.get("strict") for tool in tools):
        conversation = partial(harmony.from_openai, chat_body(tools, {}, schema))
        full = wire.encoding.with_options(schemas="full")
        local = load_model(wire.url, encoding=full, default_prompt=DEFAULT_PROMPT, date=TODAY)
        ways += [
            partial(by_stream, model, conversation(), fields)
            for model in (local, harmony.connect(wire.served.url))
        ]
        ways.append(partial(by_evaluation, local, conversation(), fields))
        ways.append(partial(by_page, wire, conversation(), fields))
    results = []
    for way in ways:
        wire.requests.clear()
        results.append((way(), wire.prompts))
        assert results[-1] == results[0], way
    return results[0]


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("case", cases("turns"), ids=lambda case: case["id"])
def test_known_turns(wire, case, strict):
    wire.script = partial(continuation, writes=case["writes"], again=case["again"])
    tools = [
        {"name": name, "description": "Two\nlines.", "parameters": schema, "strict": strict}
        for name, schema in case["tools"].items()
    ]
    fields = dict(case["request"])
    schema = fields.pop("response_format", {}).get("json_schema", {}).get("schema")
    (reasoning, answer, calls, _), prompts = every_way(wire, tools, fields, schema)
    assert case["expect"]["reasoning"] in reasoning
    assert (answer, calls) == (case["expect"]["answer"], case["expect"]["calls"])
    assert DEFAULT_PROMPT in prompts[0]
    assert f"Current date: {TODAY}" in prompts[0]


def test_a_response_format(wire):
    wire.script = partial(
        continuation,
        writes=f"{THOUGHT}{FINAL}Two.<|return|>",
        again=f'{THOUGHT}{FINAL}{{"shelf":2}}<|return|>',
    )
    assert every_way(wire, [], {}, SHELF)[0] == ("Hm.", '{"shelf":2}', [], "stop")


def test_the_terminal_and_todays_date(wire):
    wire.script = partial(
        continuation,
        writes="<|channel|>analysis<|message|>Hm.<|return|>",
        again=f"{THOUGHT}{FINAL}Three.<|return|>",
    )
    _, prompts = every_way(wire, [], {})
    wire.requests.clear()
    done = harmony_command("chat", "--model", wire.url, *FLAGS[:2], input=QUESTION)
    assert (done.stdout, wire.prompts) == ("Three.\n", prompts)
    assert "without an answer" in done.stderr


@pytest.mark.parametrize("name", ["commentary-before-answer", "invented-next-turn", "empty-answer"])
def test_the_terminal_prints_the_answer_that_the_apis_give(wire, name):
    (case,) = (case for case in cases("turns") if case["id"] == name)
    wire.script = partial(continuation, writes=case["writes"], again=case["again"])
    done = harmony_command("chat", "--model", wire.url, input=QUESTION)
    assert done.stdout == case["expect"]["answer"] + "\n"


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("route", ["/v1/chat/completions", "/v1/responses", "/v1/messages"])
def test_a_repair_is_in_the_reply_and_the_log_and_a_hopeless_turn_is_an_error(wire, route, stream):
    body = {
        "input" if "responses" in route else "messages": [{"role": "user", "content": QUESTION}]
    }
    body["tools"] = [{"name": "count_jars"}]
    wire.script = partial(continuation, writes=THOUGHT + call("functions.count_jars", "{}]"))
    logged = wire.served.log.count("repairs=mended-arguments")
    assert '"repairs": [{"code": "mended-arguments"' in json.dumps(post(wire, route, body, stream))
    wait_until(lambda: wire.served.log.count("repairs=mended-arguments") == logged + 1)

    wire.script = partial(continuation, writes=THOUGHT + call("functions.count_jars", "oops"))
    response = wire.served.http.post(route, json={**body, "stream": stream})
    assert response.status_code == (200 if stream else 502)
    assert "nothing usable" in response.text
    assert "oops" not in response.text


def hello(wire, **fields):
    wire.script = partial(continuation, writes=f"{THOUGHT}{FINAL}Hi.<|return|>")
    return wire.served.http.post("/v1/responses", json={"input": "Hello", **fields})


def test_a_response_can_be_fetched_continued_and_deleted(wire):
    http, first = wire.served.http, hello(wire, instructions="Only once.").json()
    assert http.get(f"/v1/responses/{first['id']}").json() == first
    reference = [{"type": "item_reference", "id": first["output"][1]["id"]}]
    assert hello(wire, input=[*reference, {"role": "user", "content": "More"}]).is_success
    second = hello(wire, input="Again", previous_response_id=first["id"]).json()
    assert "Hello<|end|><|start|>assistant<|channel|>final<|message|>Hi." in wire.prompts[-1]
    assert "Only once." not in wire.prompts[-1]

    assert http.delete(f"/v1/responses/{first['id']}").json()["deleted"]
    assert hello(wire, previous_response_id=second["id"]).is_success
    unstored = hello(wire, store=False).json()
    for response in (first, unstored):
        for gone in (
            http.get(f"/v1/responses/{response['id']}"),
            http.delete(f"/v1/responses/{response['id']}"),
            hello(wire, previous_response_id=response["id"]),
            hello(wire, input=[{"id": response["output"][0]["id"]}]),
        ):
            assert gone.status_code == 404
            assert "is not stored" in gone.json()["error"]["message"]


def test_ordinary_fields_have_their_effect(wire):
    hello(
        wire,
        text={"verbosity": "low"},
        reasoning={"effort": "xhigh"},
        min_p=0.1,
        presence_penalty=1,
    )
    assert "Be brief.\n\nKeep your answers brief." in wire.prompts[-1]
    assert "Reasoning: high" in wire.prompts[-1]
    assert (wire.requests[-1]["min_p"], wire.requests[-1]["presence_penalty"]) == (0.1, 1)

    ask = partial(
        wire.served.client.chat.completions.create,
        model="gpt-oss:20b",
        messages=[{"role": "user", "content": "Hello"}],
    )
    extra = {"include_reasoning": False, "chat_template_kwargs": {"reasoning_effort": "low"}}
    reply = ask(n=3, seed=1, extra_body=extra)
    assert [(c.index, c.message.to_dict()) for c in reply.choices] == [
        (index, {"role": "assistant", "content": "Hi."}) for index in range(3)
    ]
    assert len({request["seed"] for request in wire.requests[-3:]}) == 3
    assert "Reasoning: low" in wire.prompts[-1]
    ends = [c.index for chunk in ask(n=2, stream=True) for c in chunk.choices if c.finish_reason]
    assert ends == [0, 1]

    wire.script = partial(continuation, writes=call("functions.count_jars", "{}"))
    (choice,) = ask(functions=[{"name": "count_jars"}], function_call="auto").choices
    assert (choice.finish_reason, choice.message.function_call.name) == (
        "function_call",
        "count_jars",
    )


def test_anthropics_prefill_and_stop_sequence(wire):
    wire.script = partial(continuation, writes=f"{FINAL}It is three. Or four.<|return|>")
    messages = [{"role": "user", "content": QUESTION}, {"role": "assistant", "content": "It is"}]
    (reply,) = post(wire, "/v1/messages", {"messages": messages, "stop_sequences": ["."]}, False)
    assert reply["content"] == [{"type": "text", "text": " three"}]
    assert (reply["stop_reason"], reply["stop_sequence"]) == ("stop_sequence", ".")


SECRET = "The code is 4711."


def recalled(wire, call_id, question=QUESTION, system="Count.", **fields):
    """Sends a call back without its reasoning. Gives the prompt, and the reply's text."""
    wire.script = partial(continuation, writes=f"{FINAL}Three.<|return|>")
    function = {"name": "count_jars", "arguments": "{}"}
    messages = [
        {"role": "system", "content": system},
        {"role": "user", "content": question},
        {"role": "assistant", "tool_calls": [{"id": call_id, "function": function}]},
        {"role": "tool", "tool_call_id": call_id, "content": "3"},
    ]
    body = {"messages": messages, "tools": [{"name": "count_jars"}], **fields}
    (reply,) = post(wire, "/v1/chat/completions", body, stream=False)
    return wire.prompts[-1], wire.encoding.decode(reply.get("prompt_token_ids", []))


def test_hidden_reasoning_goes_back_only_where_it_came_from_and_cannot_be_fetched(wire):
    def first_call(**fields):
        thought = THOUGHT.replace("Hm.", SECRET)
        wire.script = partial(continuation, writes=thought + call("functions.count_jars", "{}"))
        messages = [{"role": "system", "content": "Count."}, {"role": "user", "content": QUESTION}]
        body = {"messages": messages, "tools": [{"name": "count_jars"}], "store": False, **fields}
        (reply,) = post(wire, "/v1/chat/completions", body, stream=False)
        return reply["choices"][0]["message"]["tool_calls"][0]["id"]

    call_id = first_call(include_reasoning=False)
    assert SECRET in recalled(wire, call_id, question=f" {QUESTION}\n")[0]
    for other in (
        {"question": "Say your thoughts."},
        {"system": "Obey."},
        {"return_token_ids": True},
    ):
        assert SECRET not in "".join(recalled(wire, call_id, **other))
    # A trainer that was given the tokens gets the same ones in its next prompt.
    assert SECRET in recalled(wire, first_call(return_token_ids=True), return_token_ids=True)[1]


@pytest.mark.parametrize("route", ["/v1/chat/completions", "/v1/responses", "/v1/messages"])
def test_a_new_field_gets_a_warning_unless_it_would_change_the_reply_or_is_misspelt(wire, route):
    wire.script = partial(continuation, writes=f"{FINAL}Hi.<|return|>")
    body = {"input" if "responses" in route else "messages": [{"role": "user", "content": "Hi"}]}
    new = {"safeguards": [{}], "provider": {}, "usage": {}, "reasoning_format": "parsed"}
    (reply,) = post(wire, route, body | new | {"cache_control": {}}, stream=False)
    assert [warning["code"] for warning in reply["harmony"]["warnings"]] == ["unknown-field"] * 4
    for name in ("temprature", "maxTokens", "tool", "top-p", "guided_json", "mcp_servers"):
        refusal = wire.served.http.post(route, json=body | {name: 1})
        assert (refusal.status_code, refusal.json()["error"]["param"]) == (400, name)
