import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import harmony
from harmony import tokens
from harmony.browser.page.cards import to_conversation
from tests.browser.samples import OPTIONS, cards_of, fuzz, rendered
from tests.support import assistant, tool_chat, user

CONTROLS = [tokens.START, tokens.CHANNEL, tokens.MESSAGE, tokens.END, tokens.RETURN, tokens.CALL]
# "assistant", "final", "analysis", "a", and two halves of an emoji.
WORDS = [173781, 17196, 35644, 64, 4103, 99]
STREAMS = st.lists(st.sampled_from(CONTROLS + WORDS), min_size=1, max_size=20)
READING = {"declarations": [], "as_pasted": False, "choice": 0}


def parse(ask, text, **changes):
    return ask("reading.parse", text=text, options=OPTIONS, **{**READING, **changes})


def without_kind(card):
    return {name: value for name, value in card.items() if name != "kind"}


@fuzz
@given(STREAMS)
def test_any_ids_are_spelt_as_the_parser_reads_them_with_repairs_on_real_tokens(ask, encoding, ids):
    reading = parse(ask, json.dumps(ids))
    expected = encoding.parse(ids)
    assert "".join(reading["tokens"]["pieces"]) == expected.text
    assert list(map(without_kind, reading["messages"])) == list(
        map(without_kind, cards_of(expected.messages))
    )
    assert len(reading["repairs"]) == len(expected.diagnostics)
    assert all(0 <= r["place"][0] < r["place"][1] <= len(ids) for r in reading["repairs"])


@fuzz
@given(STREAMS, st.integers(0, 20))
def test_a_replay_shows_only_text_and_channels_that_the_result_has(ask, encoding, ids, position):
    moment = ask("reading.replay", text=json.dumps(ids), position=position, **READING)
    for card, message in zip(moment["messages"], encoding.parse(ids).messages, strict=False):
        assert message.text.startswith("".join(part["text"] for part in card["content"]))
        assert (card["channel"], card["recipient"]) == (message.channel, message.recipient)


@pytest.mark.parametrize("as_ids", [False, True])
@pytest.mark.parametrize(
    ("switches", "last"),
    [
        ({"dialect": "oss"}, [user("More?")]),
        ({"mode": "prefill"}, [user("More?"), assistant("Yes, and", "final")]),
        ({"mode": "prefill"}, [user("More?"), assistant("", "analysis")]),
        ({"mode": "training"}, []),
    ],
)
def test_a_prompt_comes_back_with_the_switches_that_render_it(
    ask, encoding, switches, last, as_ids
):
    prompt = rendered(encoding, tool_chat().messages + last, {**OPTIONS, **switches})
    restored = parse(ask, str(prompt.tokens) if as_ids else prompt.text)["prompt"]
    draft = restored["draft"]
    again = rendered(encoding, to_conversation(draft["messages"]).messages, draft["options"])
    assert (again.tokens, restored["differences"]) == (prompt.tokens, [])


KEPT = (
    "<|start|>assistant<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final"
)


def test_a_prompt_as_a_model_left_it_keeps_its_tokens(ask, encoding):
    text = rendered(encoding, [user("a"), assistant("b", "final"), user("c")], OPTIONS).text
    text = text.replace("<|start|>assistant<|channel|>final", KEPT)
    text += "<|channel|>commentary to=functions.f <|constrain|>json<|message|>{}<|call|>"
    text += "<|start|>assistant"
    draft = parse(ask, text)["prompt"]["draft"]
    assert ask("exports.prompt_text", messages=draft["messages"], options=draft["options"]) == text


@pytest.mark.parametrize(
    ("change", "listed"),
    [
        (lambda text: " " + text, "has a space where the first message should start"),
        (lambda text: "<|startoftext|>" + text, 'has "<|startoftext|>" where the first'),
        (lambda text: text + "\n", "with a line feed"),
    ],
)
def test_what_a_conversation_cannot_render_again_is_listed(ask, encoding, change, listed):
    text = change(rendered(encoding, [user("a"), assistant("b", "final"), user("c")], OPTIONS).text)
    restored = parse(ask, text)["prompt"]
    (difference,) = restored["differences"]
    assert listed in difference
    assert restored["draft"]["theirs"] == text
    assert ask.open(text)["draft"]["messages"] == restored["draft"]["messages"]


@pytest.mark.parametrize(
    ("name", "arguments", "faults"),
    [
        ("get_weather", '{"city":"Oslo"}', []),
        ("get_weather", '{"city":"Os', ["arguments-not-json"]),
        ("get_weather", '{"city":5}', ["arguments-break-schema"]),
        ("get_weather", "{}", ["arguments-break-schema"]),
        ("get_tides", "{}", ["undeclared-tool"]),
    ],
)
def test_a_wrong_call_is_a_fault_against_the_pages_tools_or_a_prompts_own(
    ask, encoding, name, arguments, faults
):
    schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    tool = {"type": "function", "name": "get_weather", "parameters": schema}
    messages = harmony.from_openai({"input": "Hi", "tools": [tool]}).messages
    output = f"<|channel|>commentary to=functions.{name} <|constrain|>json<|message|>{arguments}"
    output += "<|call|>"
    alone = parse(ask, output, declarations=cards_of(messages[:2]))
    in_a_prompt = parse(ask, rendered(encoding, messages, OPTIONS).text + output)
    for parsed in (alone, in_a_prompt):
        assert [fault["code"] for fault in parsed["faults"]] == faults
