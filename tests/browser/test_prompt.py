import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harmony import DeveloperContent, Message, ToolDescription
from tests.browser.samples import MESSAGES, OPTIONS, SETTINGS, cards_of, fuzz, rendered
from tests.support import tool_chat


def user(text):
    return Message.from_role_and_content("user", text)


@fuzz
@given(st.lists(MESSAGES, min_size=1, max_size=5), st.data())
def test_after_any_edits_the_changes_sent_add_up_to_a_fresh_render(ask, encoding, pool, data):
    cards, order = cards_of(pool), []
    ask("prompt.render", messages=[], options={**OPTIONS, "mode": "conversation"})
    segments = ask("prompt.render", messages=[], options=OPTIONS)
    for _ in range(3):
        before, options = order, data.draw(SETTINGS)
        order = data.draw(st.lists(st.integers(0, len(pool) - 1), unique=True))
        request = [before.index(n) if n in before else cards[n] for n in order]
        reply = ask("prompt.render", messages=request, options=options)
        segments = [segments[item] if isinstance(item, int) else item for item in reply]

        expected = rendered(encoding, [pool[n] for n in order], options)
        assert [token for segment in segments for token in segment["ids"]] == expected.tokens
        assert (
            "".join(piece for segment in segments for piece in segment["pieces"]) == expected.text
        )
        if options["mode"] == "training":
            assert expected.mask == [
                int(segment["learned_from"] is not None and index >= segment["learned_from"])
                for segment in segments
                for index in range(len(segment["ids"]))
            ]


def test_only_the_edited_message_comes_back(ask):
    ask("prompt.render", messages=cards_of([user("a"), user("b")]), options=OPTIONS)
    reply = ask("prompt.render", messages=[0, *cards_of([user("c")])], options=OPTIONS)
    assert (reply[0], reply[1]["pieces"][3], reply[2]) == (0, "c", 2)


@fuzz
@given(st.lists(st.text("a \n🦀🦄中鱻é", max_size=12), min_size=4, max_size=4))
def test_a_splice_brings_back_only_the_tokens_that_changed(ask, encoding, texts):
    before, old, new, after = texts
    before, after = "word " * 50 + before, after + " word" * 50
    (card,) = cards_of([user(before + old + after)])
    first, _ = ask("prompt.render", messages=[card], options=OPTIONS)
    start, end = (len(text.encode("utf-16-le")) // 2 for text in (before, before + old))
    edit = {**card, "was": 0, "content": [{"splice": [start, end, new]}]}
    change, _ = ask("prompt.render", messages=[edit], options=OPTIONS)
    whole, _ = ask(
        "prompt.render", messages=cards_of([user(before + new + after)]), options=OPTIONS
    )
    head, tail = change["kept"]
    assert head + tail > 100
    for key in ("ids", "pieces"):
        assert first[key][:head] + change[key] + first[key][len(first[key]) - tail :] == whole[key]


@pytest.mark.parametrize(
    ("schema", "problem"),
    [("{", "is not JSON at line 1"), ("[]", "must be an object"), ("[" * 200_000, "levels")],
    ids=["cut", "list", "deep"],
)
def test_a_failed_render_names_its_message_and_forgets_nothing(ask, schema, problem):
    tools = DeveloperContent().with_function_tools([ToolDescription.new("f", "")])
    (card,) = cards_of([Message.from_role_and_content("developer", tools)])
    card["content"][0]["tools"][0]["tools"][0]["schema"] = schema
    ask("prompt.render", messages=cards_of([user("a")]), options=OPTIONS)
    with pytest.raises(ask.Refused) as refusal:
        ask("prompt.render", messages=[0, card], options=OPTIONS)
    assert refusal.value.args[0]["message_index"] == 1
    assert problem in refusal.value.args[0]["message"]
    assert ask("prompt.render", messages=[0], options=OPTIONS) == [0, 1]


def test_a_comparison_gathers_what_repeats_and_names_the_switch_that_would_match(ask, encoding):
    messages = [user("same line\n" * 20_000 + "cat\n" + "same line\n" * 20_000)]
    ask("prompt.render", messages=cards_of(messages), options=OPTIONS)
    theirs = rendered(encoding, messages, OPTIONS).text.replace("cat", "cut").replace("\n", "\r\n")
    line_ends, word = ask("compare.compare", text=theirs, unwrap=False, limit=9)["groups"]
    assert (line_ends["count"], len(line_ends["places"])) == (40_001, 3)
    place = {"before": "c", "ours": "a", "theirs": "u", "after": "t"}
    assert word["places"] == [{**place, "message_index": 0, "line": 20_001}]

    training = rendered(encoding, messages, {**OPTIONS, "mode": "training"}).text
    remedy = ask("compare.compare", text=training, unwrap=False, limit=9)["remedy"]
    assert (remedy["options"], remedy["words"]) == ({"mode": "training"}, "Mode set to Training")


def test_a_comparison_names_the_dialect_of_a_prompt_that_differs_in_more(ask, encoding):
    ask("prompt.render", messages=cards_of([user("Hi")]), options=OPTIONS)
    for dialect, named in (("template", {"dialect": "template"}), ("reference", None)):
        other = rendered(encoding, tool_chat().messages[:-1], {**OPTIONS, "dialect": dialect}).text
        remedy = ask("compare.compare", text=other, unwrap=False, limit=9)["remedy"]
        assert (remedy and remedy["options"]) == named


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"role": "tool"}, "Fill in its name"),
        (
            {
                "content": cards_of(
                    [Message.from_role_and_content("developer", DeveloperContent())]
                )[0]["content"]
            },
            "Change the role back",
        ),
    ],
)
def test_an_error_is_in_the_pages_words_with_its_place_as_data(ask, change, words):
    cards = cards_of([user("a"), user("b")])
    with pytest.raises(ask.Refused) as refusal:
        ask("prompt.render", messages=[cards[0], cards[1] | change], options=OPTIONS)
    failure = refusal.value.args[0]
    assert (failure["message_index"], words in failure["message"]) == (1, True)
    assert not re.search(r"Content\b|Author|messages\[", failure["message"])
