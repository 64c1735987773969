"""In text, a control token between backticks is a quotation; backticks left open are not."""

import random
from itertools import pairwise

import pytest

from harmony import Role, StreamableParser
from tests.parse.reading import TOOLS, streamed, summary
from tests.support import EFFORT, SEED

CALL = '<|channel|>commentary to=functions.count_jars<|message|>{"shelf":2}<|call|>'
NEXT = "<|end|><|start|>assistant"
QUOTATIONS = [
    "End a message with `<|end|>`, always.",
    "Use `` <|return|> `` or `<|call|>`.",
    f"Write `{NEXT}<|channel|>final<|message|>` next, and then `x`.",
    f"Like this:\n```\n{NEXT}{CALL}\n```\nThree jars.",
    f"Like this: ```text\n{NEXT}{CALL}```",
    f"1. A call:\n   ~~~\n   {NEXT}{CALL}\n   ~~~\n2. Code:\n```python\nprint(3)\n```",
    f"````\n```\n{NEXT}<|channel|>final<|message|>Hi<|return|>\n```\n````",
    f"```{NEXT}{CALL}``` is a call.\nA lone `tick",
]
LEFT_OPEN = [
    "The ` key.",
    "Type `ls",
    "Type `",
    "So:\n```python\nprint(3)",
    "```\nx\n",
    "Use ``` here",
]
ANSWERS = [
    "Three jars.",
    "The ` key.",
    "Type `ls`.\nThen wait.",
    "Type (`ls`).",
    "`ls` lists.",
    "```python\nprint(3)\n```",
    "So:\n```\nprint(3)\n```\nDone.",
]


def turn(reasoning, answer):
    thought = f"<|channel|>analysis<|message|>{reasoning}"
    return f"{thought}{NEXT}<|channel|>final<|message|>{answer}<|return|>"


def read(encoding, text):
    parsed = encoding.parse(text, tools=TOOLS)
    assert streamed(encoding, text) == (parsed.messages, parsed.diagnostics)
    return summary(parsed.messages), {diagnostic.code for diagnostic in parsed.diagnostics}


@pytest.mark.parametrize("text", QUOTATIONS)
def test_a_quoted_token_starts_no_call_and_leaks_no_reasoning(encoding, text):
    for reasoning, answer in ((text, "Three jars."), ("Count.", text)):
        expected = {"reasoning": reasoning, "answer": answer, "calls": []}
        assert read(encoding, turn(reasoning, answer)) == (expected, {"quoted-token"})
    assert read(encoding, text + "<|return|>")[0] == {"reasoning": "", "answer": text, "calls": []}
    (question,) = encoding.parse(f"<|start|>user<|message|>{text}<|end|>").messages
    assert question.text == text


@pytest.mark.parametrize("reasoning", LEFT_OPEN)
def test_backticks_left_open_swallow_nothing(encoding, reasoning):
    for answer in ANSWERS:
        expected = {"reasoning": reasoning, "answer": answer, "calls": []}
        assert read(encoding, turn(reasoning, answer)) == (expected, set())
    told, codes = read(encoding, f"<|channel|>analysis<|message|>{reasoning}{NEXT}{CALL}")
    assert (len(told["calls"]), codes) == (1, set())
    assert read(encoding, turn("Hm.", reasoning) + "\n")[0]["answer"] == reasoning


def test_an_answer_that_is_cut_inside_its_fence_starts_no_call(encoding):
    told, _ = read(encoding, f"<|channel|>final<|message|>So:\n```\n{NEXT}{CALL}")
    assert told["calls"] == []
    assert told["answer"].endswith('{"shelf":2}')


def test_token_ids_are_never_quoted(encoding):
    tokens = encoding.encode(turn("Hm.", QUOTATIONS[3]), allowed_special="all")
    assert len(summary(encoding.parse(tokens).messages)["calls"]) == 1


def test_a_stream_holds_back_only_from_the_token_in_doubt(encoding):
    parser = StreamableParser(encoding, Role.ASSISTANT, strict=False)
    parser.feed("<|channel|>final<|message|>Use `<|end|>")
    assert parser.current_content == "Use `"
    parser.feed("` there.\nAnd")
    assert parser.current_content == "Use `<|end|>` there.\nAnd"


def test_any_mix_of_marks_and_tokens_gives_one_result_whole_or_in_pieces(encoding):
    chance = random.Random(SEED)
    parts = ["`", "`", "```", "~~~", "\n", " ", "py", "x", NEXT, CALL, "<|end|>", "<|return|>"]
    parts += ["<|channel|>final<|message|>", "<|channel|>analysis<|message|>", "assistantfinal"]
    for _ in range(1000 * EFFORT):
        text = "".join(chance.choices(parts, k=chance.randint(1, 20)))
        cuts = sorted(chance.choices(range(len(text) + 1), k=12))
        pieces = [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]
        messages, diagnostics = streamed(encoding, [text])
        assert streamed(encoding, pieces) == (messages, diagnostics), text
        assert all(diagnostic.end <= len(text) for diagnostic in diagnostics), text
