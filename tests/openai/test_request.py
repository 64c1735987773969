import copy
import json
import random

import pytest

from harmony import InputError, from_openai
from harmony.openai import to_chat_request, to_responses_request
from harmony.wire.requests.encrypted import seal
from tests.support import EFFORT, SEED, SHELF, assistant, call, cases, chat, result, tool_chat, user

ASK = {"role": "user", "content": "How many jars?"}
FUNCTION = {"name": "count_jars", "description": "Counts jars.", "parameters": SHELF}


def tool_call(call_id, name="count_jars", arguments='{"shelf":2}'):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def turns(*messages, **fields):
    """What follows the system and developer messages."""
    conversation = from_openai({"messages": list(messages), **fields})
    return [m for m in conversation if m.author.role not in ("system", "developer")]


@pytest.mark.parametrize("case", cases("openai-requests"), ids=lambda case: case["id"])
def test_known_requests_give_the_right_prompt(encoding, case):
    if "error" in case:
        with pytest.raises(InputError, match=case["error"]):
            from_openai(case["request"])
        return
    prompt = encoding.render_prompt(from_openai(case["request"])).text
    assert all(text in prompt for text in case["contains"])
    assert not any(text in prompt for text in case.get("lacks", ()))


def test_both_shapes_give_the_same_conversation():
    chat_request = {
        "tools": [{"type": "function", "function": FUNCTION}],
        "messages": [
            {"role": "developer", "content": [{"type": "text", "text": "Be brief."}]},
            ASK,
            {
                "role": "assistant",
                "reasoning": "Look on shelf two.",
                "tool_calls": [tool_call("a")],
            },
            {"role": "tool", "tool_call_id": "a", "content": "3"},
            {"role": "assistant", "content": "Three jars."},
        ],
    }
    responses_request = {
        "instructions": "Be brief.",
        "tools": [{"type": "function", **FUNCTION}],
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": "How many jars?"}]},
            {
                "type": "reasoning",
                "content": [{"type": "reasoning_text", "text": "Look on shelf two."}],
            },
            {"type": "function_call", "call_id": "a", **tool_call("a")["function"]},
            {"type": "function_call_output", "call_id": "a", "output": "3"},
            {
                "type": "message",
                "role": "assistant",
                "content": [{"type": "output_text", "text": "Three jars."}],
            },
        ],
    }
    untouched = copy.deepcopy(chat_request)
    assert from_openai(chat_request) == from_openai(responses_request) == tool_chat()
    assert chat_request == untouched


@pytest.mark.parametrize(
    "fields",
    [
        {"reasoning": "Hm."},
        {"reasoning_content": "Hm."},
        {"thinking": "Hm."},
        {"reasoning": "Hm.", "reasoning_content": "Hm."},
        {"reasoning_details": [{"type": "reasoning.text", "text": "Hm."}]},
        {"content": [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "3"}]},
    ],
)
def test_reasoning_is_read_under_each_of_its_names(fields):
    reply = {"role": "assistant", "content": "3", **fields}
    assert turns(ASK, reply)[1:] == [assistant("Hm.", "analysis"), assistant("3", "final")]
    assert turns(ASK, reply, ASK)[1:-1] == [assistant("3", "final")]
    assert assistant("Hm.", "analysis") in from_openai([ASK, reply, ASK], keep_reasoning=True)


def test_results_find_their_calls_by_id_and_text_before_a_call_is_a_preamble():
    calls = [tool_call("a"), tool_call("b", "count_lids", {"shelf": 2})]
    assert turns(
        {"role": "assistant", "content": "Checking.", "tool_calls": calls},
        {"role": "tool", "tool_call_id": "b", "content": [{"type": "text", "text": "4"}]},
        {"role": "tool", "tool_call_id": "a", "content": {"jars": 3}},
    ) == [
        assistant("Checking.", "commentary"),
        call(),
        call(tool="functions.count_lids"),
        result('{"jars":3}'),
        result("4", "functions.count_lids"),
    ]


def test_results_without_ids_go_by_name_and_then_by_order():
    calls = [tool_call(None, name) for name in "abc"]
    results = [
        {"role": "function", "name": "b", "content": "1"},
        *[{"role": "TOOL", "content": text} for text in "23"],
    ]
    messages = turns({"role": "assistant", "tool_calls": calls}, *results)
    assert [m.author.name[-1] + m.text for m in messages[3:]] == ["a2", "b1", "c3"]


def test_built_in_tools_go_in_the_system_message_and_keep_their_names():
    conversation = from_openai(
        {
            "tools": [{"type": "web_search_preview"}, {"type": "code_interpreter"}],
            "messages": [
                {"role": "assistant", "tool_calls": [tool_call("a", "python", "print(3)")]}
            ],
        }
    )
    assert sorted(conversation.messages[0].content[0].tools) == ["browser", "python"]
    assert conversation.messages[1].recipient == "python"


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        (
            {"tools": [{"type": "function", "function": {"name": "count jars"}}]},
            r'tools\[0\].function.name.*"count jars"',
        ),
        ({"tools": [{"type": "file_search"}]}, r"tools\[0\].*file_search"),
        ({"tools": [FUNCTION, {"name": "count_jars"}]}, r"tools\[1\].*second tool"),
        ({"reasoning_effort": "some"}, "reasoning_effort.*some"),
        ({"response_format": {"type": "grammar"}}, "response_format.*grammar"),
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
        ({"messages": [{"role": "narrator", "content": ""}]}, r"messages\[0\].role.*narrator"),
        ({"messages": [{"role": "user"}]}, r"messages\[0\].content.*missing"),
        ({"messages": [{"role": "user", "content": 3}]}, "should be a string, not a number"),
        ({"messages": [{"role": "user", "content": [{"type": "input_audio"}]}]}, "input_audio"),
        ({"messages": [{"role": "assistant", "audio": {"id": "a"}}]}, "audio"),
        ({"messages": [{"type": "item_reference", "id": "a"}]}, "item_reference"),
        ({"messages": None}, 'neither "messages" nor "input"'),
    ],
)
def test_what_harmony_cannot_say_is_refused_by_name(fields, complaint):
    with pytest.raises(InputError, match=complaint):
        from_openai({"messages": [ASK], **fields})


@pytest.mark.parametrize(
    ("name", "effort"), [("none", "Low"), ("minimal", "Low"), ("xhigh", "High")]
)
def test_other_efforts_go_to_the_nearest(name, effort):
    system = from_openai({"messages": [ASK], "reasoning_effort": name}).messages[0]
    assert system.content[0].reasoning_effort == effort


@pytest.mark.filterwarnings("ignore:.*tool_search")
def test_namespaces_and_free_text_tools_are_declared_and_called(encoding):
    grammar = {"type": "grammar", "syntax": "lark", "definition": 'start: "x"'}
    request = {
        "tools": [
            {"type": "namespace", "name": "pantry", "description": "Food.", "tools": [FUNCTION]},
            {"type": "custom", "name": "apply_patch", "description": "Edits.", "format": grammar},
            {"type": "tool_search"},
        ],
        "input": [
            {"type": "function_call", "call_id": "a", "namespace": "pantry", "name": "count_jars"},
            {"type": "function_call_output", "call_id": "a", "output": "3"},
            {"type": "custom_tool_call", "call_id": "b", "name": "apply_patch", "input": "x\ny"},
            {"type": "custom_tool_call_output", "call_id": "b", "output": "Done."},
        ],
    }
    prompt = encoding.render_prompt(from_openai(request)).text
    assert "// Food.\nnamespace pantry {\n\n// Counts jars.\ntype count_jars" in prompt
    assert '// start: "x"\ntype apply_patch = (_: string) => any;' in prompt
    assert "<|start|>pantry.count_jars to=assistant<|channel|>commentary<|message|>3" in prompt
    assert "to=functions.apply_patch<|channel|>commentary<|message|>x\ny<|call|>" in prompt


@pytest.mark.parametrize(
    ("content", "read"), [(seal("Hm 🦀"), ["Hm 🦀"]), ("gAAAAB", []), ("harmony-1:?", [])]
)
@pytest.mark.filterwarnings("ignore:.*encrypted reasoning")
def test_our_encrypted_reasoning_is_read_and_anothers_is_passed_over(content, read):
    item = {"type": "reasoning", "summary": [], "encrypted_content": content}
    assert [message.text for message in turns(ASK, item)[1:]] == read


@pytest.mark.parametrize("export", [to_chat_request, to_responses_request])
def test_an_exported_request_reads_back_as_the_conversation(export):
    conversation = tool_chat()
    conversation.messages[1].content[0].with_response_format("stock", SHELF, "The jars.")
    conversation.messages[4:4] = [assistant("Checking.", "commentary"), call("{}"), result("0")]
    assert from_openai(json.loads(json.dumps(export(conversation)))) == conversation
    with pytest.raises(InputError, match=r"messages\[1\].*answers no earlier call"):
        export(chat(user("Hi"), result()))


def test_a_request_damaged_at_random_is_read_or_refused_but_never_crashes(encoding):
    chance = random.Random(SEED)
    odd_values = [None, 3, True, "", "x y", [], [None], {}, {"type": []}, [[]], "{"]
    originals = [case["request"] for case in cases("openai-requests")] + [
        to_responses_request(tool_chat())
    ]
    refused = 0
    for _ in range(1500 * EFFORT):
        request = parent = copy.deepcopy(chance.choice(originals))
        while True:
            key = chance.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
            if not (isinstance(parent[key], dict | list) and parent[key] and chance.random() < 0.8):
                break
            parent = parent[key]
        parent[key] = copy.deepcopy(chance.choice(odd_values))
        try:
            encoding.with_options(schemas="full").render_conversation(from_openai(request))
        except InputError:
            refused += 1
    assert refused
