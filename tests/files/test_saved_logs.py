"""The logs of agents, evaluations and apps, each laid out as its program writes it."""

import io
import json

import pytest

from harmony import InputError, from_openai
from harmony.files import FileError, RowEncoder, holds_output, read_outputs, read_rows
from tests.files.samples import ABOUT, ANSWER, CODEX, QUESTION, THOUGHT, chat_reply, events, lines
from tests.support import SHELF, tool_chat

TOOL = {**ABOUT, "parameters": SHELF}
ARGUMENTS = {"shelf": 2}


def only_reading(saved):
    (row,) = read_rows(saved if isinstance(saved, str) else json.dumps(saved, indent=1))
    return row.read(keep_reasoning=True)


def inspect_sample(**fields):
    thought = {"type": "reasoning", "reasoning": THOUGHT, "redacted": False}
    call = {"id": "a", "function": "count_jars", "arguments": ARGUMENTS, "type": "function"}
    answer = {"role": "assistant", "content": ANSWER, "source": "generate"}
    grader = {"event": "model", "tools": [{"name": "grade"}]}
    return {
        "id": 1,
        "epoch": 1,
        "input": QUESTION,
        "target": "Three",
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": QUESTION, "source": "input"},
            {"role": "assistant", "content": [thought], "tool_calls": [call]},
            {"role": "tool", "content": "3", "tool_call_id": "a", "function": "count_jars"},
            answer,
        ],
        "output": {"choices": [{"message": answer, "stop_reason": "stop"}], "completion": ANSWER},
        "scores": {"includes": {"value": "C"}},
        "events": [
            {"event": "model", "tools": [TOOL], "config": {}},
            {"event": "span_begin", "type": "scorers"},
            grader,
        ],
        **fields,
    }


def text_part(text):
    return {"type": "text", "content": text}


GEN_AI = {
    "gen_ai.system_instructions": [text_part("Be brief.")],
    "gen_ai.tool.definitions": [{"type": "function", **TOOL}],
    "gen_ai.input.messages": [
        {"role": "user", "parts": [text_part(QUESTION)]},
        {
            "role": "assistant",
            "parts": [
                {"type": "reasoning", "content": THOUGHT},
                {"type": "tool_call", "id": "a", "name": "count_jars", "arguments": ARGUMENTS},
            ],
        },
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "a", "response": "3"}]},
    ],
    "gen_ai.output.messages": [
        {"role": "assistant", "parts": [text_part(ANSWER)], "finish_reason": "stop"}
    ],
}


def otlp(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": [{"key": k, "value": otlp(v)} for k, v in value.items()]}}
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(otlp, value))}}
    return {"intValue": str(value)} if type(value) is int else {"stringValue": value}


def printed_span(attributes):
    strings = {key: json.dumps(value) for key, value in attributes.items()}
    return json.dumps({"name": "x", "context": {"span_id": "0x1"}, "attributes": strings}, indent=4)


def version(role, **fields):
    return {"versions": [{"role": role, "content": "Old."}, {"role": role, **fields}]} | {
        "currentlySelected": 1
    }


def block(*content, **fields):
    parts = [{"type": "text", "text": part} if isinstance(part, str) else part for part in content]
    return {"type": "contentBlock", "content": parts, **fields}


def lm_studio_chat(stop_reason="eosFound"):
    config = {"fields": [{"key": "llm.prediction.tools", "value": {"tools": [TOOL]}}]}
    call = {"type": "toolCallRequest", "callId": 7, "name": "count_jars", "parameters": ARGUMENTS}
    header = {"type": "text", "text": "<|channel|>analysis<|message|>", "isStructural": True}
    steps = [
        block(header, THOUGHT, style={"type": "thinking"}),
        block(call, genInfo={"predictionConfig": config, "stats": {"stopReason": "toolCalls"}}),
        {"type": "toolStatus", "callId": 7},
        block({"type": "toolCallResult", "callId": 7, "content": "3"}),
        block(ANSWER, genInfo={"stats": {"stopReason": stop_reason}}),
    ]
    instructions = {"key": "llm.prediction.systemPrompt", "value": "Be brief."}
    return {
        "name": "Pantry",
        "systemPrompt": "",
        "perChatPredictionConfig": {"fields": [instructions]},
        "messages": [
            version("user", content=[{"type": "text", "text": QUESTION}]),
            version("assistant", steps=steps),
        ],
    }


CONVERSE = {
    "modelId": "openai.gpt-oss-20b-1:0",
    "system": [{"text": "Be brief."}],
    "toolConfig": {"tools": [{"toolSpec": {**ABOUT, "inputSchema": {"json": SHELF}}}]},
    "messages": [
        {"role": "user", "content": [{"text": QUESTION}]},
        {
            "role": "assistant",
            "content": [
                {"reasoningContent": {"reasoningText": {"text": THOUGHT}}},
                {"toolUse": {"toolUseId": "a", "name": "count_jars", "input": ARGUMENTS}},
            ],
        },
        {"role": "user", "content": [{"toolResult": {"toolUseId": "a", "content": [{"json": 3}]}}]},
    ],
}
CONVERSE_REPLY = {
    "output": {"message": {"role": "assistant", "content": [{"text": ANSWER}]}},
    "stopReason": "end_turn",
}
OTLP_SPANS = [{"name": "GET"}, {"attributes": otlp(GEN_AI)["kvlistValue"]["values"]}]


@pytest.mark.parametrize(
    ("shape", "saved"),
    [
        ("inspect", inspect_sample()),
        ("inspect", {"version": 2, "eval": {"task": "jars"}, "samples": [inspect_sample()]}),
        ("otel", printed_span({"http.method": "GET"}) + "\n" + printed_span(GEN_AI)),
        ("otel", lines({"resourceSpans": [{"scopeSpans": [{"spans": OTLP_SPANS}]}]})),
        ("otel", GEN_AI),
        ("lm-studio", lm_studio_chat()),
        ("exchange", {"request": CONVERSE, "response": CONVERSE_REPLY}),
    ],
    ids=lambda value: value if len(value) < 12 and isinstance(value, str) else "",
)
def test_each_programs_log_gives_the_same_conversation(encoding, shape, saved):
    reading = only_reading(saved)
    assert (reading.shape, reading.conversation, reading.warnings) == (shape, tool_chat(), [])
    text = saved if isinstance(saved, str) else json.dumps(saved)
    assert not holds_output(text)
    assert encoding.parse(read_outputs(text)[0].value).messages[-1].text == ANSWER


@pytest.mark.parametrize(
    "row",
    [
        inspect_sample(scores={"includes": {"value": "I"}}),
        inspect_sample(limit={"type": "token", "limit": 9}),
        inspect_sample(output={"choices": [{"stop_reason": "max_tokens"}]}),
        lm_studio_chat("userStopped"),
        json.loads(json.dumps(GEN_AI).replace('"stop"', '"length"')),
        {"request": CONVERSE, "response": {**CONVERSE_REPLY, "stopReason": "max_tokens"}},
    ],
)
def test_what_a_log_says_went_wrong_is_not_taught(encoding, row):
    with pytest.raises(InputError, match=r"not taught|cut short"):
        RowEncoder(encoding)(row)


def claude(uuid, parent, role, content, **fields):
    message = {"role": role, "content": content}
    about = {"sessionId": "s", "cwd": "/", "version": "2.1", "isSidechain": False}
    return {"type": role, "uuid": uuid, "parentUuid": parent, "message": message, **about, **fields}


def use(call_id):
    return [{"type": "tool_use", "id": call_id, "name": "Read", "input": {"path": call_id}}]


def outcome(call_id):
    return [{"type": "tool_result", "tool_use_id": call_id, "content": call_id.upper()}]


def test_a_claude_code_session_keeps_parallel_calls_and_loses_only_the_abandoned_branch():
    bookkeeping = [
        {"type": "summary", "summary": "Jars", "leafUuid": "9"},
        {"type": "queue-operation", "operation": "enqueue", "sessionId": "s"},
        {"type": "file-history-snapshot", "messageId": "1", "isSnapshotUpdate": False},
    ]
    session = [
        *bookkeeping * 2,
        claude("1", None, "user", "Read both."),
        claude("2", "1", "assistant", use("a")),
        claude("3", "2", "assistant", use("b")),
        claude("x", None, "user", "A task.", isSidechain=True, agentId="helper"),
        claude("4", "3", "user", outcome("b"), toolUseResult={"stdout": "shown"}),
        claude("5", "2", "user", outcome("a")),
        claude("6", "5", "assistant", [{"type": "text", "text": "Done."}]),
        claude("7", "6", "user", "Regretted."),
        claude("8", "7", "assistant", "Forgotten."),
        claude("9", "6", "user", "Thanks."),
        claude("10", "9", "assistant", "API Error", isApiErrorMessage=True),
    ]
    main, helper = (row.read() for row in read_rows(lines(*session)))
    assert [message.text for message in main.conversation.messages[1:]] == [
        *("Read both.", '{"path":"a"}', '{"path":"b"}', "A", "B", "Done.", "Thanks."),
    ]
    assert (main.shape, main.knows_tools, len(main.warnings)) == ("claude-code", False, 1)
    assert helper.conversation.messages[-1].text == "A task."


def test_a_zipped_log_is_refused_with_the_way_out():
    with pytest.raises(FileError, match="inspect log convert"):
        read_rows(b"PK\x03\x04" + bytes(30), "run.eval")


def test_tools_beside_a_chat_that_was_not_found_are_no_catalogue():
    for other in ({"mesages": [{"role": "user", "content": "Hi"}]}, {"query": "Hi"}):
        with pytest.raises(FileError, match="other conversation here"):
            only_reading({"name": "x", "tools": [TOOL], **other})


def texts(data, name="input"):
    return [[m.text for m in row.conversation().messages[1:]] for row in read_rows(data, name)]


@pytest.mark.parametrize("column", ["id", "thread", "dialogue_id", "Conversation", "sessionId"])
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1)], ids=["in turn", "interleaved"])
def test_messages_are_parted_by_whichever_column_names_their_conversation(column, order):
    rows = ["1,user,a", "1,assistant,b", "2,user,c", "2,assistant,d"]
    table = "\n".join([f"{column},role,content", *(rows[at] for at in order)])
    chats = [row.read().conversation.messages[1:] for row in read_rows(table, "a.csv")]
    assert [[message.text for message in chat] for chat in chats] == [["a", "b"], ["c", "d"]]


@pytest.mark.parametrize("ids", ["1234", "1212"])
def test_an_id_that_is_each_messages_own_parts_nothing(ids):
    rows = (f"{n},{role},x" for n, role in zip(ids, ["user", "assistant"] * 2, strict=True))
    assert texts("\n".join(["id,role,content", *rows])) == [["x"] * 4]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        (
            "a.tsv",
            'prompt\tcompletion\n"Hi," he said\t"Yo\nb\tc\n',
            [['"Hi," he said', '"Yo'], "bc"],
        ),
        ("a.tsv", 'prompt\tcompletion\na\t"b\nc\td"\n', [["a", '"b'], ["c", 'd"']]),
        ("a.tsv", 'prompt\tcompletion\na\t"if x:\n\treturn"\n', [["a", "if x:\n\treturn"]]),
        ("a.csv", 'prompt,completion\na,"Yes.\nWell, 1,000."\n', [["a", "Yes.\nWell, 1,000."]]),
        ("input", "User,Assistant\na,b\n", ["ab"]),
        ("input", '{"instruction": "a", "input": NaN, "output": "b"}', ["ab"]),
        ("input", '```json\n{"prompt": "a", "completion": "b"}\n', ["ab"]),
    ],
)
@pytest.mark.filterwarnings("error::harmony.InputWarning")
def test_ordinary_files_are_read(name, text, expected):
    assert texts(text, name) == list(map(list, expected))


def test_a_stray_quote_in_csv_swallows_no_row_in_silence(encoding):
    bad, *good = read_rows('prompt,completion\na,"b\nc,d\ne,"f"\n', "a.csv")
    with pytest.raises(FileError, match=r"line 2.*quotes"):
        bad.read()
    assert [(row.line, row.value()["completion"]) for row in good] == [(3, "d"), (4, "f")]
    (row,) = read_rows('prompt,completion\na,"b\nc,d\ne,6"\n', "a.csv")
    assert "closes on line 4" in str(row.read().warnings[0])
    with pytest.raises(InputError, match="closes on line 4"):
        RowEncoder(encoding).encode_reading(row.read(), None)


def delta(text, reason=None):
    return {"choices": [{"index": 0, "delta": {"content": text}, "finish_reason": reason}]}


def completion(text, reason=None):
    return {"object": "text_completion", "choices": [{"text": text, "finish_reason": reason}]}


def llama(text, reason=None):
    return {"content": text, "stop": bool(reason)}


@pytest.mark.parametrize("chunk", [delta, completion, llama])
@pytest.mark.parametrize("save", [lines, events])
def test_streams_that_were_saved_one_after_another_stay_apart(encoding, chunk, save):
    pieces = ["<reaso", "ning>H</reasoning><reasoning>m.</reasoning>", "Three"]
    stream = [*map(chunk, pieces), chunk(".", "stop")]
    results = [encoding.parse(o.value) for o in read_outputs(save(*stream, *stream, *stream[:-1]))]
    assert [([m.text for m in r.messages], r.finish_reason) for r in results] == [
        *[(["Hm.", "Three."], "stop")] * 2,
        (["Hm.", "Three"], "length"),
    ]


def test_a_reply_that_failed_part_way_is_never_shown_as_finished(encoding):
    failure = {"error": {"message": "Overloaded."}}
    for saved, words in ((delta("", "abort"), "abort"), (failure, "Overloaded.")):
        (output,) = read_outputs(events(delta("Thr"), saved))
        assert encoding.parse(output.value).finish_reason == "length"
        assert words in str(output.warnings[0])


def test_harmony_that_a_chat_route_left_in_its_content_is_told_of():
    reply = chat_reply({"content": "<|channel|>final<|message|>Three."})
    assert "failed to parse" in str(read_outputs(json.dumps(reply))[0].warnings[0])
    assert (
        only_reading(reply).conversation.messages
        == from_openai([{"role": "assistant", "content": "Three."}]).messages[1:]
    )


def test_only_the_start_of_a_log_is_read_to_tell_what_it_holds():
    log = io.BytesIO(lines(*[inspect_sample()] * 500).encode())
    assert not holds_output(log)
    assert log.tell() < len(log.getvalue()) / 2
    assert holds_output(io.BytesIO(b"<|channel|>final<|message|>Hi"))
    assert not holds_output(io.BytesIO(lines(*CODEX).encode()))
