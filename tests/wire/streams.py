"""One streamed chat reply, laid out in each way that servers and people do."""

import json


def chunk(delta, finish_reason=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return {"id": "c", "object": "chat.completion.chunk", "choices": [choice]}


def call_piece(arguments, call_id=None):
    function = {"arguments": arguments} | ({"name": "count_jars"} if call_id else {})
    return chunk({"tool_calls": [{"index": 0, "id": call_id, "function": function}]})


REASONING = "Köln\u2028🦀"
ANSWER = "Counting."
ARGUMENTS = ['{"shelf":1}', '{"shelf":2}']
# Both calls have the index 0, as Ollama sends them.
RECORDS = [
    chunk({"role": "assistant", "reasoning": REASONING}),
    chunk({"content": ANSWER}),
    call_piece('{"shelf":', "a"),
    call_piece("1}"),
    call_piece('{"shelf":2}', "b"),
    chunk({}, "tool_calls"),
]
_LINES = [json.dumps(record, ensure_ascii=False) for record in RECORDS]
_EVENTS = "".join(f"data: {line}\n\n" for line in _LINES)
LAYOUTS = {
    "events": _EVENTS + "data: [DONE]\n\n",
    "CR": _EVENTS.replace("\n", "\r"),
    "CRLF": _EVENTS.replace("\n", "\r\n"),
    "keep-alives": ": hi\n\n" + _EVENTS.replace("\n\n", "\n\ndata:\n\nevent: ping\nid: 1\n\n"),
    "events on two lines": _EVENTS.replace('"choices"', '\ndata: "choices"'),
    "no last line break": _EVENTS.rstrip(),
    "no blank lines": _EVENTS.replace("\n\n", "\n").replace("data: ", "data:"),
    "byte order mark": "\ufeff" + _EVENTS,
    "JSON Lines": "\n".join(_LINES),
}
