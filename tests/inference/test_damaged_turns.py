"""Whatever the model writes, and however often, a turn is well formed or a clear error."""

import json
import random
import re

import pytest

from harmony.events import Begin, End, Text
from harmony.inference import WorkerError
from harmony.openai import ChatStream, ResponsesStream
from harmony.schema.validator import find_fault
from harmony.wire.anthropic.writer import MessagesStream
from tests.inference.scripted import FINAL, START, Scripted, call, run_turn
from tests.inference.test_generate import NUMBER, function
from tests.support import EFFORT, SEED, SHELF

MESSAGES = [
    f"<|channel|>analysis<|message|>SECRET<|end|>{START}",
    f"<|channel|>commentary<|message|>Checking.<|end|>{START}",
    f"{FINAL}Three 🦀.<|return|>",
    f"{FINAL}7<|return|>",
    call("functions.count_jars", '{"shelf":2}'),
    call("functions.tally", '{"shelf":2}'),
    call("functions.count_jars", '{"shelf":"'),
    *('{"shelf":2}<|call|>', "7<|return|>", ".count_jars <|return|>"),
]
PIECE = re.compile(r"<\|\w+\|>|\w+|.", re.DOTALL)
JUNK = ["", "", "<|end|>", "<|call|>", "<|return|>", "<|message|>", "<|channel|>", START, " to=x"]


@pytest.mark.slow
def test_any_output_gives_a_usable_turn(encoding):
    chance, seen, written = random.Random(SEED), set(), []

    def script(*_):
        pieces = PIECE.findall("".join(chance.choices(MESSAGES, k=chance.randint(1, 3))))
        for _ in range(chance.randint(0, 2)):
            pieces[chance.randrange(len(pieces))] = chance.choice(JUNK)
        written.append("".join(pieces) + "<|return|>")
        return written[-1]

    for _ in range(600 * EFFORT):
        names = ["count_jars", "open_pantry"][: chance.randint(0, 2)]
        is_strict, limit = chance.random() < 0.3, chance.choice([300, chance.randint(1, 40)])
        fields = {
            "tools": [function(name, strict=is_strict) for name in names],
            "max_tokens": limit,
        }
        extras = [{"response_format": NUMBER}, {"stop": "ree"}, {"reasoning_budget": 1}]
        for extra in [*extras, *[{"tool_choice": "required"}] * bool(names)]:
            fields |= extra if chance.random() < 0.2 else {}
        written.clear()
        backend = Scripted(encoding, script)
        try:
            turn = run_turn(encoding, backend, **fields)
        except WorkerError as error:
            seen.add(error.code)
            continue
        story = f"{fields | {'tools': names}}: {written}"
        seen.add(turn.reason)
        shape = "".join({Begin: "(", Text: "t", End: ")"}.get(type(e), "") for e in turn.events)
        assert re.fullmatch(r"(\(t*\))*", shape), story
        assert turn.usage.completion_tokens <= limit, story
        assert "ree" not in turn.answer or "stop" not in fields, story
        for recipient, text in turn.calls:
            assert recipient.removeprefix("functions.") in names, story
            assert not find_fault(SHELF if is_strict else {"type": "object"}, json.loads(text))
        if turn.reason == "stop" and "stop" not in fields:
            assert "tool_choice" not in fields, story
            assert "response_format" not in fields or type(json.loads(turn.answer)) is int, story
        for make_writer in (ChatStream, ResponsesStream, MessagesStream):
            writer = make_writer("model", request={})
            json.dumps([[writer.write(event) for event in turn.events], writer.result()])
    assert seen == {"stop", "tool_calls", "length", "unusable_reply"}
