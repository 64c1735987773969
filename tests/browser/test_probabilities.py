from harmony.browser.page.probabilities import Scores, opening_of
from harmony.inference.events import Logprob, Tokens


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
