"""One conversation, as each kind of program saves it."""

import json

from harmony.openai import to_chat_request, to_responses_request
from tests.support import SHELF, tool_chat

QUESTION, THOUGHT, ANSWER = "How many jars?", "Look on shelf two.", "Three jars."
ASK = {"role": "user", "content": QUESTION}
SAY = {"role": "assistant", "content": ANSWER}
ABOUT = {"name": "count_jars", "description": "Counts jars."}
FUNCTION = {**ABOUT, "parameters": SHELF}
CHAT = to_chat_request(tool_chat())
RESPONSES = to_responses_request(tool_chat())


def lines(*values):
    return "".join(json.dumps(value) + "\n" for value in values)


def events(*chunks):
    return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)


def chat_reply(*messages, finish_reason="stop"):
    choices = [
        {"index": at, "message": {"role": "assistant", **message}, "finish_reason": finish_reason}
        for at, message in enumerate(messages)
    ]
    return {"id": "c-1", "object": "chat.completion", "choices": choices, "usage": {"n": 1}}


def codex(kind, payload):
    return {"timestamp": "2025-12-08T00:37:46Z", "type": kind, "payload": payload}


# Each is `tool_chat()`.
TOOL_CHATS = {
    "harmony": tool_chat().to_dict(),
    "openai": CHAT,
    "anthropic": {
        "model": "gpt-oss",
        "max_tokens": 99,
        "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
        "tools": [{**ABOUT, "input_schema": SHELF}],
        "messages": [
            ASK,
            {
                "role": "assistant",
                "content": [
                    {"type": "thinking", "thinking": THOUGHT, "signature": "c2ln"},
                    {"type": "tool_use", "id": "a", "name": "count_jars", "input": {"shelf": 2}},
                ],
            },
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": "a", "content": "3"}],
            },
            SAY,
        ],
    },
    "sharegpt": {
        "system": "Be brief.",
        "tools": json.dumps([FUNCTION]),
        "conversations": [
            {"from": "Human", "value": QUESTION},
            {
                "from": "function_call",
                "thinking": THOUGHT,
                "value": '{"name": "count_jars", "arguments": {"shelf": 2}}',
            },
            {"from": "observation", "value": "3"},
            {"from": "GPT", "value": ANSWER},
        ],
    },
    "atif": {
        "schema_version": "ATIF-v1.6",
        "session_id": "s",
        "agent": {"name": "a", "version": "1", "tool_definitions": CHAT["tools"]},
        "steps": [
            {"step_id": 1, "source": "system", "message": "Be brief."},
            {"step_id": 2, "source": "user", "message": QUESTION},
            {
                "step_id": 3,
                "source": "agent",
                "message": "",
                "reasoning_content": THOUGHT,
                "tool_calls": [
                    {"tool_call_id": "a", "function_name": "count_jars", "arguments": {"shelf": 2}}
                ],
                "observation": {"results": [{"source_call_id": "a", "content": "3"}]},
            },
            {"step_id": 4, "source": "agent", "message": ANSWER},
        ],
    },
    "exchange": {
        "time": "12:00:01",
        "request": {**CHAT, "messages": CHAT["messages"][:-1], "stream": False},
        "response": chat_reply({"content": ANSWER}),
    },
    "completion": {
        "tools": CHAT["tools"],
        "prompt": CHAT["messages"][:2],
        "completion": CHAT["messages"][2:],
    },
    "preference": {
        "tools": CHAT["tools"],
        "prompt": CHAT["messages"][:-1],
        "chosen": [SAY],
        "rejected": [{"role": "assistant", "content": "Ask someone else."}],
    },
}

CODEX = [
    codex("session_meta", {"id": "s", "cwd": "/", "base_instructions": {"text": "Be brief."}}),
    codex("turn_context", {"model": "gpt-oss", "effort": "medium", "approval_policy": "never"}),
    codex("event_msg", {"type": "user_message", "message": QUESTION}),
    *(codex("response_item", item) for item in RESPONSES["input"][1:]),
    codex("response_item", {"type": "ghost_snapshot", "ghost_commit": {"id": "abc"}}),
    codex("event_msg", {"type": "token_count", "info": {"total": 9}}),
]
ALPACA = {
    "system": "Be brief.",
    "instruction": QUESTION,
    "input": "The top shelf.",
    "output": ANSWER,
}
BFCL = {"id": "simple_1", "question": [[ASK]], "function": [FUNCTION]}


def agent_log(count):
    """The lines of a log with every sort of row. Line 10 of each 50 is cut short."""
    rows = []
    for n in range(count):
        city = ("Oslo", "Köln", "Rome", "Lima")[n % 4]
        ask = {"role": "user", "content": f"How many jars are in {city}?" + " Look again." * n}
        row = {"id": f"chat-{n}", "metadata": {"n": n}, "messages": [ask, SAY]}
        if n % 3 == 0:
            row |= {"messages": [ask, *CHAT["messages"][2:]], "tools": CHAT["tools"] * (n % 2)}
        elif n % 20 == 2:
            reply = "<|start|>assistant<|channel|>final?<|message|>Three.<|return|>"
            row = {"id": row["id"], "text": f"<|start|>user<|message|>{city}?<|end|>{reply}"}
        rows.append(json.dumps(row)[: 25 if n % 50 == 9 else None])
    return rows
