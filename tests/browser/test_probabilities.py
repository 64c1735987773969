import pytest

from harmony import from_openai
from harmony.browser.page.probabilities import Scores, opening_of
from harmony.browser.page.runs import RunRecorder
from harmony.events import Logprob, Tokens
from harmony.inference.request import Request


def encoded(encoding, text):
    return encoding.encode(text, allowed_special="all")


def test_another_vocabularys_tokens_are_found_in_the_text_and_never_in_a_header(encoding):
    tokens = encoded(encoding, "<|channel|>final<|message|>final answer<|return|>")
    own = [Logprob(piece, -1) for piece in (b"fin", b"al", b"\xff", b"ans", b"wer")]
    scores = Scores(encoding)
    scores.add(Tokens(0, tokens, True, unaligned_logprobs=own))
    pieces = scores.pieces(tokens)
    assert [piece["text"] for piece in pieces if "score" not in piece] == [
        "<|channel|>final<|message|>",
        " ",
        "<|return|>",
    ]
    opening = opening_of(encoding, tokens, pieces[2]["score"]["at"], b"ish")
    assert encoding.decode(opening) == "<|channel|>final<|message|>finish"


def test_tokens_are_found_again_after_many_that_the_server_garbled(encoding):
    scores, tokens = Scores(encoding), []
    for text, own in [("🍴", "\ufffd")] * 10 + [(" Orange", " Orange")]:
        batch = encoded(encoding, text)
        scores.add(Tokens(len(tokens), batch, True, unaligned_logprobs=[Logprob(own.encode(), -1)]))
        tokens += batch
    assert [piece["text"] for piece in scores.pieces(tokens) if "score" in piece] == [" Orange"]


def test_tokens_that_were_taken_back_lose_their_scores(encoding):
    scores, tokens = Scores(encoding), encoded(encoding, "one two three")
    scores.add(Tokens(0, tokens, True, logprobs=[Logprob(b"?", 0)] * 3))
    scores.add(Tokens(1, tokens[1:]))
    assert [(piece["text"], "score" in piece) for piece in scores.pieces(tokens)] == [
        ("one", True),
        (" two three", False),
    ]


def test_a_reply_can_go_on_from_part_of_a_character(encoding):
    first, *rest = tokens = encoded(encoding, "🦊")
    assert rest
    assert opening_of(encoding, tokens, 0, encoding.decode_bytes([first])) == [first]


@pytest.mark.parametrize("are_sampled", [True, False])
def test_the_server_is_blamed_only_for_tokens_that_it_sampled(encoding, are_sampled):
    record = RunRecorder(Request(from_openai({"input": "Hi"}), encoding, logprobs=5))
    record.add(Tokens(0, encoded(encoding, "<|channel|>final<|message|><|return|>"), are_sampled))
    assert (
        record.ending("finished")["notes"]
        == ["The server gave no token probabilities."] * are_sampled
    )
