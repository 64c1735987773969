"""What was opened comes back as it was, but for the edits."""

import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harmony.browser.page.cards import to_conversation
from harmony.files import Row
from tests.browser.samples import OPTIONS, cards_of, fuzz
from tests.support import assistant, call, result, user

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
CALL = {
    "id": "c-9",
    "type": "function",
    "function": {"name": "sky", "arguments": '{"city": "Oslo"}'},
}
CHAT = {
    "model": "big",
    "messages": [
        {"role": "system", "content": "Be terse"},
        {"role": "user", "content": [{"type": "text", "text": "Helo"}], "id": "m1"},
        {"role": "assistant", "content": "Hi", "reasoning_content": "Greet.", "weight": 0},
        {"role": "user", "content": "Sky?"},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "c-9", "content": "Grey"},
    ],
    "tools": [
        {"type": "function", "function": {"name": "sky", "parameters": SCHEMA, "strict": False}}
    ],
    "max_tokens": 50,
    "temperature": 1.0,
    "store": False,
    "verbosity": "low",
    "logprobs": True,
    "metadata": {"title": "Helo", "id": 2**60},
    "tool_choice": "required",
}
RESPONSES = {
    "model": "big",
    "instructions": "Be terse",
    "input": [
        {"role": "user", "content": "Helo"},
        {"type": "function_call", "call_id": "c-9", "name": "sky", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c-9", "output": "Grey"},
    ],
    "tools": [{"type": "function", "name": "sky", "parameters": SCHEMA, "strict": True}],
    "reasoning": {"effort": "low", "summary": "auto"},
    "text": {"verbosity": "low"},
    "include": ["reasoning.encrypted_content"],
}
REQUESTS = [("chat", CHAT), ("responses", RESPONSES), ("responses", {"input": "Helo"})]
PROMPT = [{"role": "user", "content": "Helo"}]
ROWS = [
    CHAT,
    RESPONSES,
    {"custom_id": "1", "body": CHAT},
    PROMPT,
    {"prompt": "Helo", "chosen": "Hi", "rejected": "Go away"},
    {
        "prompt": "Helo",
        "chosen": [*PROMPT, {"role": "assistant", "content": "Hi"}],
        "rejected": [*PROMPT, {"role": "assistant", "content": "No"}],
    },
    {"chosen": "\n\nHuman: Helo\n\nAssistant: Hi", "rejected": "\n\nHuman: Helo\n\nAssistant: No"},
    {"conversations": [{"from": "human", "value": "Helo"}, {"from": "gpt", "value": "Hi"}]},
    {"instruction": "Say", "input": "Helo", "output": "<think>Hm.</think>Hi"},
    {"messages": json.dumps([{"role": "user", "content": "Helo\nKöln"}]), "label": True},
    {"system": [{"type": "text", "text": "Be"}], "messages": PROMPT, "max_tokens": 5},
]


def export(ask, api, draft, **changes):
    sampling = {name: float(text) for name, text in (draft.get("sampling") or {}).items()}
    settings = {
        "model": draft.get("model"),
        "sampling": sampling,
        "strict": draft.get("strict", []),
    }
    params = {"messages": draft["messages"], "options": OPTIONS, "original": draft["original"]}
    exported = ask("exports.write", format=api, request=settings | changes, **params)
    return json.loads(exported["text"]), exported["losses"]


def opened(ask, value):
    return ask("files.read", text=json.dumps(value), is_source=True)


def mend_typo(cards):
    return json.loads(json.dumps(cards).replace("Helo", "Hello"))


@pytest.mark.parametrize(("api", "body"), REQUESTS)
def test_a_request_that_is_exported_unedited_is_the_same_json(ask, api, body):
    exported, losses = export(ask, api, ask.open(json.dumps(body))["draft"])
    assert (json.dumps(exported), losses) == (json.dumps(body), [])


def test_settings_change_where_the_request_has_them(ask):
    exported, _ = export(ask, "chat", opened(ask, CHAT), sampling={"max_tokens": 9}, strict=["sky"])
    expected = copy.deepcopy(CHAT) | {"max_tokens": 9}
    expected["tools"][0]["function"]["strict"] = True
    del expected["temperature"]
    assert exported == expected


def test_the_other_api_lists_the_fields_that_it_does_not_get(ask):
    _, losses = export(ask, "chat", opened(ask, RESPONSES))
    assert losses[-1].endswith('"reasoning.summary", "text.verbosity", "include".')


@pytest.mark.parametrize("row", ROWS)
@pytest.mark.parametrize("separators", [None, (",", ":")])
def test_only_the_typo_differs_in_a_mended_row(ask, row, separators):
    text = json.dumps(row, separators=separators)
    written = ask("logs.write_row", original=text, messages=mend_typo(opened(ask, row)["messages"]))
    title = json.dumps({"title": "Hello"}, separators=separators)[1:-1]
    expected = text.replace("Helo", "Hello").replace(title, title.replace("Hello", "Helo"))
    assert written == {"text": expected, "notes": []}


def test_a_tool_is_changed_added_and_removed_in_place(ask):
    draft = opened(ask, CHAT)
    tools = draft["messages"][1]["content"][0]["tools"][0]["tools"]
    tools[0].update(description="Looks up.", schema='{"type": "object"}')
    tools.append({"name": "sea", "description": "Waves.", "schema": ""})
    draft["messages"][0]["content"][0]["reasoning_effort"] = "High"
    exported, losses = export(ask, "chat", draft)
    sky = {"name": "sky", "parameters": {"type": "object"}, "strict": False}
    sea = {"name": "sea", "description": "Waves."}
    functions = [sky | {"description": "Looks up."}, sea]
    declared = [{"type": "function", "function": function} for function in functions]
    assert (exported, losses) == (CHAT | {"tools": declared, "reasoning_effort": "high"}, [])
    del tools[1]
    assert export(ask, "chat", draft)[0]["tools"] == declared[:1]


def test_an_edit_that_a_row_cannot_hold_is_told_and_costs_no_weight(ask):
    for row, note in ((CHAT, "without these edits"), (RESPONSES, "written as Harmony JSON")):
        cards = mend_typo(opened(ask, row)["messages"])
        cards[0]["content"][0]["conversation_start_date"] = "2031-02-03"
        written = ask("logs.write_row", original=json.dumps(row), messages=cards)
        assert note in written["notes"][0]
        assert "Hello" in written["text"]
        assert ('"weight": 0' in written["text"]) == (row is CHAT)


def has_repeats(cards):
    texts = [message.text for message in to_conversation(cards) if message.text]
    return len(set(texts)) < len(texts)


TURNS = [
    [user("More")],
    [user("Hi"), assistant("Think.", "analysis"), assistant("Hi", "final")],
    [user("Count"), assistant("Look.", "analysis"), call(), result()],
]


@pytest.mark.parametrize(("api", "body"), REQUESTS)
@fuzz
@given(data=st.data())
def test_turns_can_be_added_removed_and_reworded(ask, api, body, data):
    draft = opened(ask, body)
    cards = draft["messages"]
    for _ in range(data.draw(st.integers(1, 3))):
        starts = [at for at, card in enumerate(cards) if card["role"] == "user"] + [len(cards)]
        turn = data.draw(st.integers(0, len(starts) - 1))
        action = data.draw(st.sampled_from(["add", "remove", "reword"]))
        if action == "add":
            cards[starts[turn] : starts[turn]] = cards_of(data.draw(st.sampled_from(TURNS)))
        elif action == "remove" and len(starts) > 2 and turn < len(starts) - 1:
            del cards[starts[turn] : starts[turn + 1]]
        else:
            card = data.draw(st.sampled_from(cards[starts[0] :]))
            card["content"][0]["text"] += " again"
    exported, losses = export(ask, api, draft)
    # Among messages with the same words, an edit may have no one place.
    assert losses == [] or (losses[-1].startswith("The edits had no place") and has_repeats(cards))
    read_back = Row(json.dumps(exported), 1, "file").read(keep_reasoning=True).conversation
    texts = [message.text for message in read_back if message.text != "Greet."]
    assert texts == [message.text for message in to_conversation(cards)]
    rewritten = ("messages", "input", "tools") if losses else ("messages", "input")
    others = {key: field for key, field in body.items() if key not in rewritten}
    assert others.items() <= exported.items()
