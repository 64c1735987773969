"""A stream gives the same records however it is laid out, and wherever it is cut."""

import pytest

from harmony import LimitError
from harmony.wire.framing import Framer, frames_of
from harmony.wire.reasoning_tags import ReasoningTags, split_reasoning
from tests.wire.streams import LAYOUTS, RECORDS


def read(*pieces):
    framer = Framer()
    return [frame for piece in pieces for frame in framer.feed(piece)] + framer.finish()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_records_are_the_same_whole_or_cut_at_any_byte(layout):
    stream = LAYOUTS[layout].encode()
    whole = frames_of(stream)
    assert [frame.value for frame in whole if not frame.is_done] == RECORDS
    assert read(*(stream[at : at + 1] for at in range(len(stream)))) == whole
    for at in range(len(stream)):
        assert read(stream[:at], stream[at:]) == whole


def test_a_record_does_not_wait_for_the_blank_line_after_it():
    assert Framer().feed(b'data: {"a":1}\n')[0].value == {"a": 1}


def test_a_damaged_record_is_kept_with_its_line_and_costs_only_itself():
    first, second = frames_of(': hello\r\n\r\ndata: {"a":\r\n\r\ndata: {"b":2}')
    assert (first, second.value) == ((3, '{"a":', None), {"b": 2})


def test_an_indented_document_is_one_record():
    (frame,) = frames_of('{\n  "a": [\n    {\n      "b": 1\n    },\n    {}\n  ]\n}\n')
    assert frame.value == {"a": [{"b": 1}, {}]}


def test_a_record_without_end_is_refused(monkeypatch):
    monkeypatch.setattr("harmony.limits.MAX_INPUT_BYTES", 1000)
    assert len(read(*[b'data: {"a":1}\n\n', b": alive\n"] * 1000)) == 1000
    with pytest.raises(LimitError):
        read(b"data: {", *[b"x" * 100] * 11)


@pytest.mark.parametrize(
    ("text", "reasoning", "answer"),
    [
        ("<think>a < b</think>\n\nYes <think>", "a < b", "Yes <think>"),
        ("<reasoning>One</reasoning><reasoning> two</reasoning>Three", "One two", "Three"),
        (" <thinking>Never closed</thin", "Never closed</thin", ""),
        (" <b>Bold</b>", "", " <b>Bold</b>"),
        ("Use <think>x</think>.", "", "Use <think>x</think>."),
        ("<thin", "", "<thin"),
    ],
)
def test_reasoning_in_tags_is_found_wherever_the_text_is_cut(text, reasoning, answer):
    assert split_reasoning(text) == (reasoning, answer)
    tags = ReasoningTags()
    pieces = [piece for letter in text for piece in tags.feed(letter)] + tags.finish()
    for kind, expected in (("reasoning", reasoning), ("answer", answer)):
        assert "".join(piece.text for piece in pieces if piece.kind == kind) == expected
