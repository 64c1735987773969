import gzip
import io
import json
import random

import pytest

from harmony import InputError, LimitError, from_openai, limits
from harmony.files import FileError, read_conversation, read_outputs, read_rows
from harmony.files.rows import stream_rows
from harmony.openai import to_chat_request, to_responses_request
from tests.files.samples import TOOL_CHATS
from tests.support import EFFORT, SEED, chat, tool_chat, user

CHATS = [
    {"messages": [{"role": "user", "content": f"Café\u2028{number} 🦀"}]} for number in range(3)
]
LINES = "\n".join(json.dumps(row, ensure_ascii=False) for row in CHATS)
SHAREGPT = TOOL_CHATS["sharegpt"]


@pytest.mark.parametrize(
    "value",
    [
        tool_chat().to_dict(),
        tool_chat().to_dict()["messages"],
        tool_chat().model_dump(mode="json"),
        to_chat_request(tool_chat()),
        to_responses_request(tool_chat()),
        {"custom_id": "1", "body": to_chat_request(tool_chat())},
        SHAREGPT,
    ],
    ids=["harmony", "harmony list", "model_dump", "chat", "responses", "batch", "sharegpt"],
)
@pytest.mark.parametrize("indent", [None, 0, 2])
def test_every_shape_gives_the_same_conversation(value, indent):
    text = json.dumps(value, indent=indent)
    assert read_conversation(text) == read_conversation(f"```json\n{text}\n```\n") == tool_chat()
    assert read_conversation(text.replace('"user"', '"USER"').encode()) == tool_chat()


def test_plain_harmony_json_gains_no_system_message_but_a_plain_request_does():
    assert read_conversation(chat(user("Hi")).to_json()) == chat(user("Hi"))
    assert len(read_conversation('[{"role": "user", "content": "Hi"}]').messages) == 2
    (row,) = read_rows('[{"role": "user", "content": "Hi"}]')
    assert row.conversation("harmony") == chat(user("Hi"))


def test_a_rendered_prompt_is_read_as_text_or_ids(encoding):
    prompt = encoding.render_prompt(tool_chat())
    for saved in (
        prompt.text + "\n",
        str(prompt.tokens),
        repr(prompt.text),
        json.dumps(prompt.text),
    ):
        assert encoding.render_prompt(read_conversation(saved)).tokens == prompt.tokens


def test_lines_of_ids_are_a_prompt_each(encoding):
    tokens = encoding.render_prompt(tool_chat()).tokens
    assert [len(row.conversation().messages) for row in read_rows(f"{tokens}\n{tokens}\n")] == [
        6,
        6,
    ]
    assert [output.value for output in read_outputs("[1, 2]\n[3]")] == [[1, 2], [3]]


def test_one_message_a_line_is_one_conversation():
    lines = "\n".join(message.to_json() for message in tool_chat())
    assert read_conversation(lines) == tool_chat()


@pytest.mark.parametrize(
    "saved",
    [
        LINES.encode(),
        LINES.encode("utf-8-sig"),
        *(LINES.encode(name) for name in ("utf-16", "utf-16-le", "utf-16-be", "utf-32")),
        ("\r\n" + LINES.replace("\n", "\r\n \r\n") + "\r\n\r\n").encode(),
        b"".join(line.encode("utf-8-sig") + b"\n" for line in LINES.split("\n")),
        gzip.compress(LINES[:50].encode()) + gzip.compress(LINES[50:].encode()),
        json.dumps(CHATS).encode(),
        json.dumps(CHATS, indent=2).encode(),
        json.dumps([row["messages"] for row in CHATS]).encode(),
        "\n".join(json.dumps(row["messages"]) for row in CHATS).encode(),
        "\n".join(json.dumps(row, indent=1) for row in CHATS).encode(),
    ],
    ids=lambda saved: "",
)
def test_a_dataset_as_people_save_it_gives_the_same_rows(saved):
    for rows in (read_rows(saved), stream_rows(io.BytesIO(saved), "chats")):
        assert [row.conversation() for row in rows] == list(map(from_openai, CHATS))


@pytest.mark.parametrize("indent", [None, 1])
def test_a_large_list_is_read_a_little_at_a_time(indent):
    stream = io.BytesIO(json.dumps(CHATS * 4000, indent=indent).encode())
    rows = stream_rows(stream, "chats")
    next(rows)
    assert stream.tell() < len(stream.getvalue()) / 3
    assert [row.conversation() for row in rows][-3:] == list(map(from_openai, CHATS))


@pytest.mark.parametrize(
    "bad", ['{"messages": [', '{"messages": [{"role": "us', "not json", "[1,", "{"]
)
@pytest.mark.parametrize("position", [0, 1])
def test_a_bad_line_harms_no_other(bad, position):
    lines = LINES.split("\n")
    lines.insert(position, bad)
    rows = read_rows("\n".join(lines), "chats.jsonl")
    with pytest.raises(FileError, match=f"chats.jsonl, line {position + 1}"):
        rows.pop(position).conversation()
    assert [row.conversation() for row in rows] == list(map(from_openai, CHATS))


@pytest.mark.parametrize(
    ("saved", "complaint"),
    [
        (b" \n", "f: it is empty"),
        (
            b'{\n  "messages": [\n    {"role" "user"}\n  ]\n}',
            "f, line 3, column 13: this is not JSON",
        ),
        (
            b'\n{"messages": [{"role": "user", "content": "caf\xe9"}]}',
            "f, line 2.*0xE9 is not UTF-8",
        ),
        (b'```json\n{"messages": [],}\n```', "line 2.*No comma may follow"),
        (b'// Mine\n{"messages": []}', "no comments"),
        (b"{'messages': []}", "looks like Python"),
        (b'{"text": "Hi"}', 'no "messages".*holds text'),
        (
            b'[{"role": "user", "channel": 3, "content": ""}]',
            r"messages\[0\].channel: should be a string",
        ),
        (
            b'[{"role": "user", "channel": "a", "content": [{"type": "image"}]}]',
            r"content\[0\]: type",
        ),
        (
            b'[{"role": "user", "content": [{"instructions": ""}], "thinking": "a"}]',
            "OpenAI's field",
        ),
        (b'{"conversations": [{"from": "cat", "value": "Hi"}]}', '"cat" is no speaker'),
        (b"[" * 100_000, "nests too deeply|not JSON"),
        (LINES.encode(), "line 2: a second conversation"),
        (LINES.encode("utf-16")[:-1], "UTF-16 but is damaged"),
        (gzip.compress(LINES.encode())[:-9], "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_an_error_with_its_place(saved, complaint):
    with pytest.raises(FileError, match=complaint):
        read_conversation(saved, "f")


def test_a_file_that_inflates_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_INPUT_BYTES", 100_000)
    with pytest.raises(LimitError, match="100,000 bytes"):
        read_rows(gzip.compress(bytes(5_000_000), 1))


def test_a_file_damaged_at_random_is_read_or_refused_but_never_crashes(encoding):
    chance = random.Random(SEED)
    texts = [LINES, json.dumps(SHAREGPT, indent=1), json.dumps(CHATS), tool_chat().to_json()]
    texts += [repr(encoding.render_prompt(tool_chat()).text), "[200006, 1428, 200008]"]
    junk = [
        b"",
        b"null",
        b"[",
        b"]",
        b"{}",
        b'"',
        b"\\",
        b"\n",
        b"\xff",
        b"\0",
        b"7",
        b'"x":',
        b"\\ud800",
    ]
    outcomes = set()
    for _ in range(1500 * EFFORT):
        data = bytearray(chance.choice(texts).encode(chance.choice(["utf-8"] * 5 + ["utf-16"])))
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(data))
            data[at : at + chance.choice([0, 1, 6])] = chance.choice(junk)
        for read in (read_rows, lambda data: stream_rows(io.BytesIO(data), "f")):
            try:
                outcomes.add(bool([row.read() for row in read(bytes(data))]))
            except InputError:
                outcomes.add("refused")
    assert outcomes >= {True, "refused"}
