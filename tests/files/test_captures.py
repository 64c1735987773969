"""Replies, streams and requests as they are captured from a server."""

import base64
import json
import random
import shlex

import pytest

from harmony import InputError, Role, StreamableParser
from harmony.files import (
    FileError,
    holds_output,
    read_conversation,
    read_output,
    read_outputs,
    read_rows,
)
from harmony.openai import ChatStream, ResponsesStream
from tests.files.samples import (
    ALPACA,
    ANSWER,
    ASK,
    BFCL,
    CHAT,
    CODEX,
    SAY,
    THOUGHT,
    TOOL_CHATS,
    chat_reply,
    events,
    lines,
)
from tests.parse.reading import summary
from tests.support import EFFORT, SEED, tool_chat

THINK = f"<|channel|>analysis<|message|>{THOUGHT}<|end|><|start|>assistant"
ANSWERING = f"{THINK}<|channel|>final<|message|>{ANSWER}<|return|>"
CALLING = f'{THINK}<|channel|>commentary to=functions.count_jars<|message|>{{"shelf":2}}<|call|>'
ANSWERED = {"reasoning": THOUGHT, "answer": ANSWER, "calls": []}
CALLED = {"reasoning": THOUGHT, "answer": "", "calls": [["functions.count_jars", '{"shelf":2}']]}
OLLAMA_CALL = {"function": {"name": "count_jars", "arguments": {"shelf": 2}}}
TOOL_USE = {"type": "tool_use", "id": "a", "name": "count_jars", "input": {}}
ANTHROPIC_EVENTS = [
    {"type": "message_start", "message": {"role": "assistant", "content": []}},
    {
        "type": "content_block_start",
        "index": 0,
        "content_block": {"type": "thinking", "thinking": ""},
    },
    {
        "type": "content_block_delta",
        "index": 0,
        "delta": {"type": "thinking_delta", "thinking": THOUGHT},
    },
    {"type": "content_block_start", "index": 1, "content_block": TOOL_USE},
    *(
        {"type": "content_block_delta", "index": 1, "delta": {"partial_json": piece}}
        for piece in ('{"she', 'lf":2}')
    ),
    {"type": "message_delta", "delta": {"stop_reason": "tool_use"}},
]


def told(encoding, saved):
    outputs = read_outputs(saved if isinstance(saved, str) else json.dumps(saved, indent=1))
    assert [output.warnings for output in outputs] == [()] * len(outputs)
    return [summary(encoding.parse(output.value).messages) for output in outputs]


def sent(encoding, stream, output):
    parser = StreamableParser(encoding, Role.ASSISTANT, strict=False)
    chunks = stream.start()
    for token in encoding.encode(output, allowed_special="all"):
        chunks += [chunk for event in parser.feed(token) for chunk in stream.feed(event)]
    return chunks + stream.finish()


@pytest.mark.parametrize("kind", [ChatStream, ResponsesStream])
@pytest.mark.parametrize(("output", "expected"), [(ANSWERING, ANSWERED), (CALLING, CALLED)])
def test_openais_replies_are_read_whole_streamed_and_cut(encoding, kind, output, expected):
    stream = kind(model="m")
    chunks = sent(encoding, stream, output)
    saved = events(*chunks) + "data: [DONE]\n\n"
    for form in (
        stream.result(),
        saved,
        saved.replace("\n\n", "\r\n"),
        lines(*chunks),
        events(*chunks[:-1]),
    ):
        assert told(encoding, form) == [expected]
    assert told(encoding, saved * 2) == [expected] * 2
    last_text = max(at for at, chunk in enumerate(chunks) if '" shelf"' in json.dumps(chunk))
    cut = encoding.parse(read_output(events(*chunks[: last_text + 1])))
    assert (cut.messages[0].text, cut.finish_reason) == ("Look on shelf", "length")


@pytest.mark.parametrize(
    ("saved", "expected"),
    [
        ({"choices": [{"text": ANSWERING, "finish_reason": "stop"}]}, ANSWERED),
        (chat_reply({"content": f"analysis{THOUGHT}assistantfinal{ANSWER}"}), ANSWERED),
        (chat_reply({"content": f"<think>{THOUGHT}</think>{ANSWER}"}), ANSWERED),
        ({"response": ANSWER, "thinking": THOUGHT, "done": True, "context": [1]}, ANSWERED),
        (
            {
                "message": {**SAY, "content": "", "thinking": THOUGHT, "tool_calls": [OLLAMA_CALL]},
                "done": True,
            },
            CALLED,
        ),
        (
            lines(
                {"response": "", "thinking": THOUGHT, "done": False},
                *({"response": piece, "done": False} for piece in ("Three", " jars.")),
                {"response": "", "done": True, "done_reason": "stop"},
            ),
            ANSWERED,
        ),
        ({"content": CALLING, "stop": True, "prompt": "<|start|>user", "tokens": []}, CALLED),
        (
            {
                "custom_id": "a",
                "response": {"status_code": 200, "body": {"choices": [{"text": CALLING}]}},
            },
            CALLED,
        ),
        (
            events(*ANTHROPIC_EVENTS),
            CALLED,
        ),
    ],
)
def test_other_servers_replies_are_read(encoding, saved, expected):
    assert told(encoding, saved)[0] == expected


def test_headers_comments_and_a_chunk_with_no_choices_may_open_a_stream(encoding):
    said = {"id": "a", "choices": [{"delta": {"content": ANSWER}, "finish_reason": "stop"}]}
    opening = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n: waiting\n\n"
    (reply,) = told(encoding, opening + events({"id": "", "choices": []}, said))
    assert reply["answer"] == ANSWER
    assert read_output("HTTP/1\n" * 99) == "HTTP/1\n" * 98 + "HTTP/1"


def test_each_of_several_choices_is_an_output(encoding):
    deltas = [(1, "Four"), (0, "Three"), (1, " jars."), (0, " jars.")]
    streamed = events(
        *({"choices": [{"index": at, "delta": {"content": text}}]} for at, text in deltas)
    )
    for saved in (json.dumps(chat_reply(SAY, {"content": "Four jars."})), streamed):
        assert [reply["answer"] for reply in told(encoding, saved)] == [ANSWER, "Four jars."]
        assert [output.label for output in read_outputs(saved)] == ["choice 0", "choice 1"]
    assert "choices[1]" in str(read_rows(streamed)[0].read().warnings[0])


def test_a_parsed_replys_text_stays_text_and_a_damaged_name_is_shown(encoding):
    call = {"function": {"name": "count_jars<|channel|>commentary", "arguments": "{}"}}
    reply = chat_reply({"reasoning": "Say <|end|>.", "tool_calls": [call]})
    parsed = encoding.parse(read_output(json.dumps(reply)))
    assert parsed.messages[0].text == "Say <|end|>."
    assert [diagnostic.code for diagnostic in parsed.diagnostics] == ["repeated-channel"]


def test_a_bad_line_or_an_error_in_a_log_costs_only_itself():
    log = lines(chat_reply(SAY), {"error": {"message": "Busy."}}, chat_reply(SAY)) + "{\n"
    outputs = read_outputs(log, "f")
    assert [output.error and output.error.line for output in outputs] == [None, 2, None, 4]
    with pytest.raises(FileError, match="Busy"):
        read_output('{"error": {"message": "Busy."}}')


def test_a_reply_that_is_cut_is_refused_and_not_taken_for_the_models_text():
    with pytest.raises(FileError, match="not JSON"):
        read_output(json.dumps(chat_reply(SAY))[:-9])


BODY = json.dumps({**CHAT, "user": "it's"})


@pytest.mark.parametrize(
    "command",
    [
        f"# Don't\ncurl -s localhost \\\r\n -H 'A: b' \\\r\n -d {shlex.quote(BODY)} | jq .",
        f"$ curl localhost --data-raw ${BODY!r}",
        f"```sh\ncurl --json={json.dumps(BODY)} localhost\n```",
        f"curl localhost -d @- <<'EOF'\n{BODY}\nEOF\n",
    ],
    ids=["script", "browser", "fenced", "heredoc"],
)
def test_a_curl_command_gives_its_request(command):
    (row,) = read_rows(command)
    assert (row.read().shape, row.read().conversation) == ("curl", tool_chat())


@pytest.mark.parametrize(
    ("command", "complaint"),
    [("curl x -d @a.json", "a.json"), ("curl x", "no body"), ("curl x -d '{", "closing quotation")],
)
def test_a_curl_command_without_its_body_is_refused(command, complaint):
    with pytest.raises(FileError, match=complaint):
        read_conversation(command)


def test_a_har_file_gives_each_request_to_a_model_with_its_reply(encoding):
    streamed = events({"choices": [{"delta": {"content": ANSWER}, "finish_reason": "stop"}]})
    request = {
        "method": "POST",
        "postData": {"text": json.dumps({**CHAT, "messages": CHAT["messages"][:-1]})},
    }
    contents = [
        {"text": json.dumps(chat_reply(SAY))},
        {"text": base64.b64encode(streamed.encode()).decode(), "encoding": "base64"},
    ]
    entries = [{"request": {"method": "GET", "url": "/v1/models"}}]
    entries += [{"request": request, "response": {"content": content}} for content in contents]
    har = json.dumps({"log": {"entries": entries}}, indent=1)
    readings = [(row.line, row.read().shape, row.conversation()) for row in read_rows(har)]
    assert readings == [(2, "har", tool_chat()), (3, "har", tool_chat())]
    assert [reply["answer"] for reply in told(encoding, har)] == [ANSWER] * 2


def test_requests_and_replies_are_found_in_the_lines_of_a_text_log():
    entries = [
        "started",
        f"request {json.dumps({'messages': [ASK]})}",
        f"reply {json.dumps(chat_reply(SAY))}",
    ]
    (row,) = read_rows("".join(f"2025-08-05 12:00:01 INFO {entry}\n" for entry in entries))
    assert (row.line, row.conversation().messages[-1].text) == (2, ANSWER)


def test_a_file_is_told_to_hold_output_or_a_conversation(encoding):
    prompt = encoding.render_prompt(tool_chat())
    outputs = [
        ANSWERING,
        "[200005, 17196]",
        json.dumps(chat_reply(SAY)),
        lines({"output": ANSWERING}),
    ]
    others = [
        json.dumps(CHAT),
        prompt.text,
        str(prompt.tokens),
        '{"messages": [',
        "prompt,completion\na,b",
    ]
    assert list(map(holds_output, outputs + others)) == [True] * 4 + [False] * 5


def test_a_capture_damaged_at_random_is_read_or_refused_but_never_crashes(encoding):
    chance = random.Random(SEED)
    odd_values = [None, 3, True, "", "x", [], [None], {}, {"type": []}, [[]], "{", [{}], [1]]
    streams = [sent(encoding, kind(model="m"), CALLING) for kind in (ChatStream, ResponsesStream)]
    har = {"request": {"postData": {"text": BODY}}, "response": {"content": {"text": "{}"}}}
    rows = [*TOOL_CHATS.values(), ALPACA, BFCL, chat_reply(SAY, SAY), {"log": {"entries": [har]}}]
    ollama = [{"message": {"tool_calls": [OLLAMA_CALL]}, "done": done} for done in (False, True)]
    originals = [*streams, CODEX, ollama, ANTHROPIC_EVENTS, *([row] for row in rows)]
    outcomes = set()
    for _ in range(800 * EFFORT):
        values = parent = json.loads(json.dumps(chance.choice(originals)))
        while True:
            key = chance.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
            if not (isinstance(parent[key], dict | list) and parent[key] and chance.random() < 0.8):
                break
            parent = parent[key]
        parent[key] = chance.choice(odd_values)
        saved = chance.choice([lines, lines, events])(*values)
        for read in (read_outputs, holds_output, lambda text: [r.read() for r in read_rows(text)]):
            try:
                read(saved)
                outcomes.add("read")
            except InputError:
                outcomes.add("refused")
    assert outcomes == {"read", "refused"}
