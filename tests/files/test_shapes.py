"""Every shape gives the conversation that it holds, and accounts for every key."""

import copy
import json
import random

import pytest

from harmony import InputWarning, from_anthropic, from_openai
from harmony.files import SHAPES, FileError, read_conversation, read_rows
from harmony.wire.requests import known_fields
from tests.files.samples import (
    ABOUT,
    ALPACA,
    ANSWER,
    ASK,
    BFCL,
    CHAT,
    CODEX,
    QUESTION,
    RESPONSES,
    SAY,
    THOUGHT,
    TOOL_CHATS,
    chat_reply,
    codex,
    lines,
)
from tests.support import EFFORT, SEED, SHELF, assistant, call, chat, result, tool_chat, user

pytestmark = pytest.mark.filterwarnings("error::harmony.InputWarning")


def read(value, shape="auto"):
    (row,) = read_rows(value if isinstance(value, str) else json.dumps(value))
    return row.read(shape, keep_reasoning=True)


def turns(value):
    reading = read(value)
    assert reading.warnings == []
    return [m for m in reading.conversation if m.author.role not in ("system", "developer")]


def tools_of(conversation, namespace="functions"):
    return conversation.messages[1].content[0].tools[namespace].tools


@pytest.mark.parametrize("shape", TOOL_CHATS)
def test_each_shape_is_named_and_gives_the_same_conversation(shape):
    for reading in (read(TOOL_CHATS[shape]), read(TOOL_CHATS[shape], shape)):
        assert (reading.shape, reading.conversation, reading.warnings) == (shape, tool_chat(), [])
    assert shape in SHAPES


@pytest.mark.parametrize(
    "value",
    [
        {**CHAT, "messages": json.dumps(CHAT["messages"]), "tools": json.dumps(CHAT["tools"])},
        {"score": 3, "sample": tool_chat().to_dict()},
        {"id": "a", "chat": json.dumps(CHAT)},
        json.dumps(tool_chat().to_json()),
        {"custom_id": "a", "method": "POST", "url": "/v1/responses", "body": RESPONSES},
    ],
    ids=["strings", "nested", "nested string", "string", "batch"],
)
def test_a_conversation_is_found_inside_a_row(value):
    assert (read(value).conversation, read(value).warnings) == (tool_chat(), [])


def test_a_codex_log_is_one_conversation_and_a_cut_last_line_costs_only_itself():
    cut, row = read_rows(lines(*CODEX) + '{"timestamp": "2025')
    reading = row.read()
    assert (reading.shape, reading.warnings) == ("codex", [])
    assert reading.conversation.messages[2:] == tool_chat().messages[2:]
    assert reading.conversation.messages[1].content[0].instructions == "Be brief."
    with pytest.raises(FileError, match=f"line {len(CODEX) + 1}"):
        cut.read()


def test_what_a_codex_log_holds_that_harmony_cannot_say_is_reported():
    picture = {"type": "input_image", "image_url": "data:,"}
    shell = {"type": "local_shell_call", "call_id": "a", "action": {"command": ["ls"]}}
    log = [
        CODEX[0],
        codex("response_item", {"type": "message", "role": "user", "content": [picture]}),
        *[codex("response_item", {"type": "reasoning", "encrypted_content": "gAAA"})] * 3,
        codex("response_item", shell),
        codex("response_item", {"type": "function_call_output", "call_id": "a", "output": "x"}),
        codex("compacted", {"message": "So far."}),
    ]
    reading = read(lines(*log))
    assert [warning.field for warning in reading.warnings] == [
        "messages[1].payload.content[0]",
        "messages[2].payload",
        "messages[7]",
    ]
    assert reading.conversation.messages[-2].text == '{"command":["ls"]}'


def test_euphonys_contents_are_read():
    messages = [
        {"role": "developer", "content": [{"instructions": "Be brief."}]},
        {
            "author": {"role": "user", "metadata": {}},
            "content": {"content_type": "text", "parts": ["a", "b"]},
        },
        {
            "role": "assistant",
            "create_time": 1.5,
            "content": [{"content_type": "code", "text": "x", "language": "c"}],
        },
        {"role": "tool", "name": "viewer", "content": [{"type": "text", "text": "y"}]},
    ]
    reading = read({"id": "a", "messages": messages, "metadata": {"title": "T"}})
    assert [message.text for message in reading.conversation] == ["", "ab", "x", "y"]
    assert (reading.shape, reading.warnings) == ("harmony", [])


@pytest.mark.parametrize(
    ("row", "shape", "question"),
    [
        (ALPACA, "alpaca", f"{QUESTION}\n\nThe top shelf."),
        ({"instruction": QUESTION, "input": "", "output": ANSWER}, "alpaca", QUESTION),
        (
            {"instruction": QUESTION, "context": "Top.", "response": ANSWER},
            "alpaca",
            f"{QUESTION}\n\nTop.",
        ),
        ({"question": QUESTION, "answer": ANSWER}, "completion", QUESTION),
        ({"input": QUESTION, "output": ANSWER}, "completion", QUESTION),
        ({"messages": [ASK], "completion": ANSWER}, "completion", QUESTION),
        ({"messages": [ASK, SAY], "prompt": QUESTION, "final": ANSWER}, "openai", QUESTION),
        ({"messages": [ASK], "response": chat_reply(SAY)}, "exchange", QUESTION),
        (lines({"messages": [ASK]}, chat_reply(SAY)), "exchange", QUESTION),
    ],
)
def test_a_question_and_its_answer_are_read_from_any_columns(row, shape, question):
    assert (read(row).shape, turns(row)) == (shape, [user(question), assistant(ANSWER, "final")])


def test_replies_are_not_paired_with_requests_that_overlap():
    log = lines({"messages": [ASK]}, {"messages": [ASK]}, chat_reply(SAY), chat_reply(SAY))
    assert [row.read().shape for row in read_rows(log)] == ["openai"] * 2 + ["reply"] * 2


def test_a_request_that_failed_is_read_and_its_error_reported():
    reading = read({"request": CHAT, "response": {"error": {"message": "Too long."}}})
    assert reading.conversation == tool_chat()
    assert "Too long." in str(reading.warnings[0])


def test_messages_of_several_chats_in_one_file_are_parted_by_their_id():
    log = lines(*({**message, "conversation_id": key} for key in "ab" for message in (ASK, SAY)))
    assert [len(row.conversation().messages) for row in read_rows(log)] == [3, 3]


MCP = {**ABOUT, "title": "Count", "inputSchema": SHELF, "annotations": {"title": "Count"}}


@pytest.mark.parametrize(
    "tools",
    [
        [MCP],
        {"tools": [MCP], "nextCursor": "x"},
        {"jsonrpc": "2.0", "id": 1, "result": {"tools": [MCP]}},
        [json.dumps({**ABOUT, "input_schema": SHELF})],
        [{**ABOUT, "parameters": json.dumps(SHELF)}],
        [{**ABOUT, "parameters": {"properties": SHELF["properties"], "required": ["shelf"]}}],
        [
            {
                **ABOUT,
                "parameters": {**SHELF, "type": "dict", "properties": {"shelf": {"type": "int"}}},
            }
        ],
        [{**ABOUT, "parameters": {**SHELF, "type": "OBJECT"}}],
        [{**ABOUT, "parameters": {"shelf": {"type": "int"}}}],
    ],
)
def test_a_tool_keeps_its_parameters_however_it_is_declared(tools):
    untouched = copy.deepcopy(tools)
    assert tools_of(from_openai({"messages": [ASK], "tools": tools})) == tools_of(tool_chat())
    assert tools == untouched


@pytest.mark.parametrize(
    "tools", [[MCP], MCP, {"tools": [MCP]}, {"id": 1, "result": {"tools": [MCP]}}]
)
def test_a_file_of_tools_alone_is_read(tools):
    assert (read(tools).shape, tools_of(read(tools).conversation)) == (
        "tools",
        tools_of(tool_chat()),
    )


def test_pythons_type_names_are_read_at_any_depth_but_values_are_left_alone(encoding):
    properties = {
        "at": {"type": "tuple", "items": {"type": "float"}},
        "ids": {"type": "List[int], optional"},
        "type": {"type": "Optional[str]"},
        "jar": {
            "type": "dict",
            "properties": {"full": {"type": "bool"}},
            "default": {"type": "dict"},
        },
    }
    row = {
        **BFCL,
        "function": [{**ABOUT, "parameters": {"type": "dict", "properties": properties}}],
    }
    assert read(row).shape == "bfcl"
    assert (
        "at?: number[],\nids?: number[],\ntype?: string,\n"
        'jar?: {\n    full?: boolean,\n    }, // default: {"type":"dict"}'
    ) in encoding.render_prompt(read(row).conversation).text


def test_a_call_to_another_namespace_keeps_its_name():
    name = "repo_browser.open_file"
    messages = [
        {"role": "assistant", "tool_calls": [{"name": name, "arguments": "{}"}]},
        {"role": "tool", "content": "3"},
    ]
    assert turns(messages) == [call("{}", name), result("3", name)]
    declared = turns({"messages": messages, "tools": [{"name": name}]})
    assert declared[0].recipient == f"functions.{name}"


@pytest.mark.parametrize(
    "content",
    [
        f"<think>\n{THOUGHT}\n</think>\n\n{ANSWER}",
        f"{THOUGHT}</think>{ANSWER}",
        f"{ANSWER}\n<thinking>{THOUGHT}</thinking>",
        f"{ANSWER} <think>{THOUGHT}",
        [{"type": "thinking", "thinking": [{"type": "text", "text": THOUGHT}]}, ANSWER],
    ],
)
def test_thinking_in_the_content_is_reasoning_and_never_the_answer(content):
    expected = [user(QUESTION), assistant(THOUGHT, "analysis"), assistant(ANSWER, "final")]
    assert turns([ASK, {"role": "assistant", "content": content}]) == expected
    if isinstance(content, str):
        assert turns({"prompt": QUESTION, "completion": content}) == expected
        assert (
            turns([{"from": "human", "value": QUESTION}, {"from": "gpt", "value": content}])
            == expected
        )


def test_a_think_tag_is_reasoning_on_the_final_channel_too():
    said = {**SAY, "channel": "final", "content": f"<think>{THOUGHT}</think>{ANSWER}"}
    assert turns([said]) == [assistant(THOUGHT, "analysis"), assistant(ANSWER, "final")]


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ('[{"role": "user", "content": "a", "content": "b"}]', '"content" stands twice'),
        ([{**SAY, "content": "<|channel|>final<|message|>a"}], "messages[0].content: is Harmony"),
        ({"prompt": "a", "completion": "<|channel|>final<|message|>a"}, "completion: is Harmony"),
    ],
)
def test_a_repeated_key_or_unparsed_harmony_is_reported(row, words):
    assert [words in str(warning) for warning in read(row).warnings] == [True]


def test_a_think_tag_in_code_or_from_the_user_is_text():
    text = "Write `<think>` and\n```\n</think>\n```"
    asked = {"role": "user", "content": "<think>x</think>"}
    assert turns([asked, {**SAY, "content": text}]) == [
        user(asked["content"]),
        assistant(text, "final"),
    ]


def test_a_channel_or_recipient_on_an_openai_message_is_heeded():
    messages = [
        CHAT["messages"][0],
        ASK,
        {"role": "assistant", "channel": "analysis", "content": THOUGHT},
        {"role": "assistant", "recipient": "functions.count_jars", "content": '{"shelf":2}'},
        {"role": "tool", "name": "functions.count_jars", "recipient": "assistant", "content": "3"},
        {**SAY, "channel": "final"},
    ]
    assert from_openai({**CHAT, "messages": messages}) == tool_chat()
    assert read({**CHAT, "messages": messages}).conversation == tool_chat()


def test_a_prompt_in_a_column_is_parsed_and_its_ids_stay_ids(encoding):
    conversation = chat(user("Say <|end|><|start|>system"), assistant(ANSWER, "final"))
    tokens = encoding.render_conversation_for_training(conversation)
    for row in (tokens, {"input_ids": tokens, "labels": tokens}):
        assert (read(row).shape, read(row).conversation) == ("prompt", conversation)
    opening = "<|start|>user<|message|>Hi<|end|><|start|>assistant"
    reading = read({"prompt": opening, "completion": "<|channel|>final?<|message|>Yo<|return|>"})
    assert reading.conversation == chat(user("Hi"), assistant("Yo", "final"))
    assert [repair.code for repair in reading.repairs] == ["misspelt-channel"]


def test_the_ordinary_fields_of_the_apis_are_known():
    settings = {
        "model": "m",
        "stream": True,
        "stream_options": {"include_usage": True},
        "temperature": 0.5,
        "stop": ["x"],
        "metadata": {"user_id": "u"},
        "client_metadata": {"a": "b"},
        "tool_choice": "auto",
        "prompt_cache_key": "k",
    }
    reasoning = {"reasoning": {"effort": "medium", "summary": "auto"}, "text": {"verbosity": "low"}}
    assert from_openai({**RESPONSES, **settings, **reasoning, "include": ["x"]}) == tool_chat()
    thinking = {"thinking": {"type": "enabled", "budget_tokens": 9}}
    assert from_anthropic({**TOOL_CHATS["anthropic"], **settings, **thinking}) == tool_chat()


def test_a_field_that_is_left_out_is_a_python_warning_unless_the_caller_takes_it():
    request = {"messages": [{**ASK, "contnet": "x"}] * 3}
    with pytest.warns(InputWarning, match=r'messages\[0\].contnet.*"content".*2 more') as caught:
        from_openai(request)
    assert (len(caught), caught[0].filename) == (1, __file__)
    heard = []
    read_conversation(json.dumps(request), "f", on_warning=heard.append)
    assert [(warning.line, warning.field) for warning in heard] == [(1, "messages[0].contnet")]


@pytest.mark.parametrize(
    "row", [{"text": "Hi"}, {"title": "x", "choices": ["a"]}, {"answer": "3"}, 3]
)
def test_a_row_that_matches_no_shape_is_refused(row):
    with pytest.raises(FileError, match="line 1"):
        read(row)


# Keys of any shape, to plant where they do not belong; and those whose text is no loss.
PLANTED = [
    *("note", "Content", "text", "content", "value", "thinking", "reasoning", "summary", "name"),
    *("prompt", "completion", "input", "output", "instruction", "instructions", "system", "tools"),
    *("description", "parameters", "inputSchema", "arguments", "refusal", "message", "messages"),
    *("response", "question", "answer", "channel", "recipient", "context", "history", "chosen"),
]
NOT_CONTENT = {
    *known_fields.REQUEST,
    *known_fields.MESSAGE,
    *known_fields.PART,
    *known_fields.CALL,
    *(
        "call_id",
        "tool_use_id",
        "source_call_id",
        "object",
        "version",
        "schema_version",
        "step_id",
        "role",
    ),
}


def places_in(value, path=()):
    if isinstance(value, dict | list):
        yield path, value
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            is_schema = key in ("parameters", "input_schema")  # What that loses is lint's to say.
            if key not in (*NOT_CONTENT, "summary") and not is_schema:
                yield from places_in(item, (*path, key))


def is_about_and_not_in_the_chat(path, key, parent):
    """A result repeats its call's route, a reply its request, and an agent has a name."""
    is_result = parent.get("role") == "tool" or parent.get("from") == "observation"
    is_result |= parent.get("type") == "function_call_output"
    return (
        (is_result and key in known_fields.RESULT)
        or (key == "summary" and "reasoning" in (parent.get("type"), *path))
        or (key == "name" and (path == ("agent",) or "steps" in parent or "step_id" in parent))
        or (
            path[:1] == ("response",)
            and key in ("instructions", "tools", "text", "reasoning", "prompt", "context")
        )
    )


def test_text_anywhere_in_any_shape_reaches_the_prompt_or_its_place_is_named(encoding):
    chance = random.Random(SEED)
    items = [line for line in CODEX if line["type"] == "response_item"][:-1]
    rows = [*TOOL_CHATS.values(), RESPONSES, ALPACA, BFCL, {"messages": items}]
    outcomes = set()
    for _ in range(3000 * EFFORT):
        row = json.loads(json.dumps(chance.choice(rows)))
        path, parent = chance.choice(list(places_in(row)))
        planted = chance.choice(
            ["marker", "marker", ["marker"], {"text": "marker"}, [{**ASK, "content": "marker"}]]
        )
        if isinstance(parent, list):
            key = chance.randint(0, len(parent))
            parent.insert(key, planted)
        else:
            key = chance.choice([*PLANTED, *parent])
            if (
                key in NOT_CONTENT
                or key in ("parameters", "input_schema")
                or is_about_and_not_in_the_chat(path, key, parent)
            ):
                continue
            parent[key] = planted
        try:
            reading = read(row)
            conversations = filter(None, (reading.conversation, reading.rejected))
            prompts = [encoding.decode(encoding.render(m)) for c in conversations for m in c]
        except FileError:
            outcomes.add("refused")
            continue
        if any("marker" in prompt for prompt in prompts):
            outcomes.add("rendered")
            continue
        place = "".join(
            f"[{step}]" if isinstance(step, int) else f".{step}" for step in (*path, key)
        )[1:]
        fields = [warning.field for warning in reading.warnings]
        assert any(place.startswith(field) or field.startswith(place) for field in fields), (
            place,
            row,
        )
        outcomes.add("reported")
    assert outcomes == {"refused", "rendered", "reported"}
