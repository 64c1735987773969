"""Damages good requests at random. One made from the schema seldom gets this deep."""

import copy
import json
import random

from harmony.openai import to_responses_request
from tests.worker.script import SCENES, WEATHER

JUNK = (
    *(None, True, False, 0, -1, 1, 0.5, 1e-300, 2**63, 10**400),
    *(
        "",
        " ",
        "x",
        "\x00",
        "\ud800",
        "<|end|>",
        "<|im_end|>",
        "a b",
        "#",
        "auto",
        "required",
        "none",
    ),
    *("tool", "assistant", "system", "function", "object", "array", "json_schema", "web_search"),
    *([], [[]], [None], ["x"], [{}], [1, 2], {}, {"type": []}, {"type": "function"}),
    *({"$ref": "#"}, {"$ref": "#/absent"}, {"enum": []}, {"not": {}}, {"allOf": [{"$ref": "#"}]}),
    *({"type": "string", "pattern": "^(a$"}, {"type": "integer", "minimum": 5, "maximum": 1}),
)

ANTHROPIC = {
    "system": [{"type": "text", "text": "Be brief."}],
    "thinking": {"type": "enabled", "budget_tokens": 9},
    "tools": [{"name": "f", "input_schema": {"type": "object"}}],
    "tool_choice": {"type": "tool", "name": "f"},
    "stop_sequences": ["x"],
    "messages": [
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "a", "name": "f", "input": {}}],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "3"}]},
    ],
}
CODEX = {
    "tools": [
        {"type": "namespace", "name": "n", "tools": [{"type": "function", "name": "f"}]},
        {"type": "custom", "name": "c", "format": {"type": "grammar", "definition": "x"}},
    ],
    "input": [{"type": "custom_tool_call", "call_id": "a", "name": "c", "input": "x"}],
    "include": ["reasoning.encrypted_content"],
    "reasoning": {"effort": "low"},
    "text": {"verbosity": "low", "format": {"type": "text"}},
}


def good_requests():
    sampling = {"temperature": 1, "top_p": 0.9, "top_k": 5, "repetition_penalty": 1.1, "seed": 1}
    options = {
        "stop": ["x"],
        "stream": False,
        "stream_options": {"include_usage": True},
        **sampling,
    }
    strict = {"type": "function", "function": {**WEATHER["function"], "strict": True}}
    named = {"type": "function", "function": {"name": "get_weather"}}
    allowed = {"type": "allowed_tools", "mode": "auto", "tools": [named]}
    chat, responses = "/v1/chat/completions", "/v1/responses"
    return [
        (chat, {**SCENES["result"].request, **options}),
        (chat, {**SCENES["json"].request, "reasoning_effort": "low", "stream": True}),
        (chat, {**SCENES["call"].request, "tools": [strict], "tool_choice": named}),
        (responses, {**to_responses_request(SCENES["result"].conversation, model=""), **options}),
        (responses, to_responses_request(SCENES["json"].conversation, model="")),
        (responses, {"input": "Hi", "tools": [strict], "tool_choice": allowed, "stream": True}),
        ("/v1/messages", {**ANTHROPIC, **sampling}),
        ("/v1/messages/count_tokens", ANTHROPIC),
        (responses, CODEX),
        ("/v1/completions", {"prompt": [1, 2], "stop_token_ids": [3], **options}),
        ("/v1/harmony/generate", {"prompt": [200006, 1428, 200008, 1, 200007], **sampling}),
    ]


def damaged(body, chance):
    body = json.loads(json.dumps(body))
    for _ in range(chance.randint(1, 2)):
        if places := list(_places(body)):
            parent, key = chance.choice(places)
            if chance.random() < 0.15:
                del parent[key]
            else:
                parent[key] = copy.deepcopy(chance.choice(JUNK))
    return body


def _places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])


def faults(served, requests, count, seed=0, limit=None):
    """The damaged requests that got a server's error. `limit` is added to every one."""
    chance, found = random.Random(seed), []
    for _ in range(count):
        route, body = chance.choice(requests)
        sent = json.dumps(damaged(body, chance) | (limit or {}))
        response = served.http.post(route, content=sent)
        if response.status_code >= 500 or b'"server_error"' in response.content:
            found.append((route, sent, response.text[-300:]))
    return found
