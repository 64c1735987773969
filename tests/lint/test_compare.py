import random

import pytest

from harmony.lint import compare_prompt, prompt_differences
from harmony.lint.alignment import align
from tests.support import EFFORT, SEED, assistant, chat, tool_chat, user

THOUGHT = "<|start|>assistant<|channel|>analysis<|message|>Look on shelf two.<|end|>"


def test_the_same_prompt_has_no_difference(encoding):
    prompt = encoding.render_prompt(tool_chat())
    assert compare_prompt(encoding, tool_chat(), prompt.text) is None
    assert compare_prompt(encoding, tool_chat(), prompt.tokens) is None


@pytest.mark.parametrize(
    ("ours", "theirs", "code", "index"),
    [
        ("2024-06\n", "2024-06\nCurrent date: 2025-08-05\n", "date", 0),
        ("Be brief.", "Be brief. ", "white-space", 1),
        ("shelf: number", "shelf: integer", "tools", 1),
        ("How many", "How few", "text", 2),
        ("<|start|>user", "<|start|>system", "author", 2),
        ("<|start|>system", "<|startoftext|><|start|>system", "extra-text", 0),
        ("jars?<|end|>", "jars?<|end|>" + THOUGHT, "reasoning", 4),
        (" <|constrain|>json", " json", "header", 4),
        ("<|call|>", "<|end|>", "stop-token", 4),
        ("<|message|>3", '<|message|>"3"', "quoted-twice", 5),
        ("Three jars.<|end|><|start|>assistant", "Three jars.<|end|>", "no-reply-header", None),
        ("Three jars.<|end|><|start|>assistant", "Three", "ends-early", 6),
    ],
)
def test_the_first_difference_is_explained_and_placed(encoding, ours, theirs, code, index):
    text = encoding.render_prompt(tool_chat()).text
    other = text.replace(ours, theirs, 1)
    difference = compare_prompt(encoding, tool_chat(), other)
    assert (difference.code, difference.message_index) == (code, index)
    offset = difference.offset
    assert text[:offset] == other[:offset]
    assert text[offset : offset + 1] != other[offset : offset + 1]


def test_options_that_would_match_are_named(encoding):
    other = encoding.with_options(dialect="oss").render_prompt(tool_chat()).text
    difference = compare_prompt(encoding, tool_chat(), other)
    assert difference.code == "header-order"
    assert 'dialect="oss"' in difference.message


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"disallowed_special": ()}, "control-token-as-text"),
        ({"allowed_special": "all"}, "text-as-control-token"),
    ],
)
def test_the_same_text_with_other_tokens_is_a_difference(encoding, options, code):
    conversation = chat(user("<|end|>"))
    other = encoding.encode(encoding.render_prompt(conversation).text, **options)
    assert compare_prompt(encoding, conversation, other).code == code


def differences(encoding, conversation, theirs):
    """Each difference's code and its text on either side. They must add up to the change."""
    ours, found = encoding.render_prompt(conversation).text, []
    rebuilt, end = "", 0
    for difference in prompt_differences(encoding, conversation, theirs):
        a, b = difference.ours, difference.theirs
        rebuilt += ours[end : a.start] + theirs[b.start : b.stop]
        assert (a.start >= end, len(rebuilt)) == (True, b.stop)
        found.append((difference.code, ours[a.start : a.stop], theirs[b.start : b.stop]))
        end = a.stop
    assert rebuilt + ours[end:] == theirs
    return found


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda text: "\n" + text, [("white-space", "", "\n")]),
        (lambda text: "\ufeff" + text, [("extra-text", "", "\ufeff")]),
        (lambda text: text + "\n", [("extra-text", "", "\n")]),
        (lambda text: text.replace("\n", "\r\n"), [("white-space", "\n", "\r\n")] * 2),
        (lambda text: text.replace("\n", "\\n"), [("escaped-line-break", "\n", "\\n")] * 2),
        (lambda text: text.replace("<|end|>", "<|end|>\n"), [("white-space", "", "\n")] * 2),
        (lambda text: text.replace("é", "e\u0301"), [("unicode", "é", "e\u0301")]),
        (lambda text: text.replace("two", "t\u200bwo"), [("unicode", "", "\u200b")]),
        (lambda text: text.replace("a c", "a\u00a0c"), [("white-space", " ", "\u00a0")]),
    ],
)
def test_nothing_is_tidied_away(encoding, change, expected):
    conversation = chat(user("one\ntwo\nthree"), assistant("a café", "final"))
    theirs = change(encoding.render_prompt(conversation).text)
    assert differences(encoding, conversation, theirs) == expected


def test_every_difference_is_explained_even_when_each_line_ends_wrongly(encoding):
    text = encoding.render_prompt(tool_chat()).text
    for ours, theirs in [
        ("2024-06\n", "2024-06\nCurrent date: 2025-08-05\n"),
        ("shelf: number", "shelf: integer"),
        ("jars?<|end|>", "jars?<|end|>" + THOUGHT),
        ("<|call|>", "<|end|>"),
        ("<|message|>3", '<|message|>"3"'),
        ("Three jars.<|end|><|start|>assistant", "Three jars.<|end|>"),
    ]:
        text = text.replace(ours, theirs)
    codes = ["date", "tools", "reasoning", "stop-token", "quoted-twice", "no-reply-header"]
    assert [code for code, *_ in differences(encoding, tool_chat(), text)] == codes
    with_crlf = differences(encoding, tool_chat(), text.replace("\n", "\r\n"))
    assert [code for code, *_ in with_crlf if code != "white-space"] == codes


@pytest.mark.parametrize("filler", ["same line\n", "same words ", "同样的字"])
def test_in_128k_tokens_that_repeat_only_the_true_differences_are_found(encoding, filler):
    text = filler * 15_000
    conversation = chat(user(f"{text}cat{text}dog{text}"), *[user("again")] * 500)
    ours = encoding.render_prompt(conversation).text
    theirs = ours.replace("cat", "cut").replace("dog", "dig").replace("again", "once", 1)
    found = [sides for _, *sides in differences(encoding, conversation, theirs)]
    assert found == [["a", "u"], ["o", "i"], ["again", "once"]]


def test_each_token_difference_is_found_beside_those_of_the_text(encoding):
    conversation = chat(user("a <|end|> b"), user("two"), user("c <|call|>"))
    text = encoding.render_prompt(conversation).text.replace("two", "too")
    found = prompt_differences(encoding, conversation, encoding.encode(text, allowed_special="all"))
    assert [(difference.code, difference.message_index) for difference in found] == [
        ("text-as-control-token", 0),
        ("text", 1),
        ("text-as-control-token", 2),
    ]


def test_after_any_damage_the_differences_are_the_whole_change(encoding):
    chance = random.Random(SEED)
    ours = encoding.render_prompt(tool_chat()).text
    scraps = ["", "\n", "\r\n", "\\n", " ", "x", "<|start|>", "<|end|>", "<|message|>", THOUGHT]
    for _ in range(400 * EFFORT):
        theirs = ours
        for _ in range(chance.randint(1, 4)):
            start = chance.choice([0, len(theirs), *chance.choices(range(len(theirs) + 1), k=6)])
            end = start + chance.choice([0, 0, 1, 9, 150, 9999])
            theirs = theirs[:start] + chance.choice(scraps) + theirs[end:]
        assert bool(differences(encoding, tool_chat(), theirs)) == (theirs != ours)
        ids = encoding.encode(
            theirs, allowed_special=chance.choice(["all", set()]), disallowed_special=()
        )
        is_same = ids == encoding.render_prompt(tool_chat()).tokens
        assert (compare_prompt(encoding, tool_chat(), ids) is None) == is_same


def test_an_alignment_covers_both_sides_and_matches_only_what_is_equal():
    chance = random.Random(SEED)
    for _ in range(200 * EFFORT):
        letters = chance.randint(1, 300)
        ours, theirs = (chance.choices(range(letters), k=chance.randint(0, 250)) for _ in "ab")
        stretches = list(align(ours, theirs))
        assert [ours[at] for _, left, _ in stretches for at in left] == ours
        assert [theirs[at] for _, _, right in stretches for at in right] == theirs
        for is_same, left, right in stretches:
            assert not is_same or ours[left.start : left.stop] == theirs[right.start : right.stop]
