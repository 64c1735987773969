import pytest

from harmony import (
    InputError,
    Role,
    StreamableParser,
    TextDelta,
    ToolDescription,
    ToolNamespaceConfig,
)
from tests.parse.reading import TOOLS, processed, streamed, summary
from tests.support import cases

THINK = "<|channel|>analysis<|message|>Count the jars.<|end|>"
ARGUMENTS = '{"shelf":2}'
ANSWERED = {"reasoning": "Count the jars.", "answer": "Three jars.", "calls": []}
CALLED = {
    "reasoning": "Count the jars.",
    "answer": "",
    "calls": [["functions.count_jars", ARGUMENTS]],
}


def parse_every_way(encoding, output, tools=TOOLS):
    whole = encoding.parse(output, tools=tools)
    tokens = encoding.encode(output, allowed_special="all")
    expected = whole.messages, whole.diagnostics
    assert streamed(encoding, output, tools) == expected
    assert streamed(encoding, tokens, tools) == expected
    assert processed(encoding, tokens, tools) == expected
    return whole


@pytest.mark.parametrize("case", cases("model-output"), ids=lambda case: case["id"])
def test_known_faults_give_the_right_messages(encoding, case):
    parsed = parse_every_way(encoding, case["output"], case["tools"])
    assert summary(parsed.messages) == case["expect"]
    assert case["repaired"] in (None, bool(parsed.diagnostics))


@pytest.mark.parametrize(
    ("header", "code"),
    [
        ("<|start|>assistant<|channel|>Final", "misspelt-channel"),
        ("<|start|>assistant<|channel|>finall", "misspelt-channel"),
        ("<|start|>assistant<|channel|>fianl", "misspelt-channel"),
        ("<|start|>assistant<|channel|>**final**:", "misspelt-channel"),
        ("<|start|>assistant<|channel|>final_answer", "misspelt-channel"),
        ("<|start|>assistant<|channel|>answer", "unknown-channel"),
        ("<|start|>assistant<|channel|>??", "unknown-channel"),
        ("<|start|>assistant<|channel|> final", "unmarked-channel"),
        ("<|start|>assistant<|channel|><|channel|>final", "empty-channel"),
        ("<|start|>assistant<|channel|>final<|channel|>", "empty-channel"),
        ("<|start|>assistant<|channel|>analysis<|channel|>final", "repeated-channel"),
        ("<|start|>assistant<|channel|>final please", "junk-in-header"),
        ("<|start|>assistant<|channel|>final to=user", "malformed-recipient"),
        ("<|start|>assistant<|channel|>final to=functions.count_jars", "malformed-recipient"),
        ("<|start|>assistant to=final", "unmarked-channel"),
        ("<|start|>assistant<|channel|>final<|message|>", "stray-token"),
        ("<|start|>assistant<|reserved_200015|><|channel|>final", "stray-token"),
        ("<|start|>assistantfinal", "malformed-role"),
        ("<|start|>assistant assistant<|channel|>final", "malformed-role"),
        ("<|start|>assistantassistant<|channel|>final", "malformed-role"),
        ("<|start|>Assistant:<|channel|>final", "malformed-role"),
        ("<|start|>asistant<|channel|>final", "malformed-role"),
        ("<|start|>bot<|channel|>final", "malformed-role"),
        ("<|start|>assistant please reply<|channel|>final", "junk-in-header"),
        ("<|start|><|channel|>final", "missing-role"),
        ("<|start|>assistant<|start|>assistant<|channel|>final", "unfinished-header"),
        ("<|start|>assistant<|end|><|channel|>final", "unfinished-header"),
        ("<|return|><|start|>assistant<|channel|>final", "stray-token"),
        ("assistant<|channel|>final", "missing-start"),
        ("final", "missing-start"),
    ],
)
def test_a_damaged_header_still_gives_the_answer(encoding, header, code):
    parsed = parse_every_way(encoding, f"{THINK}{header}<|message|>Three jars.<|return|>")
    assert summary(parsed.messages) == ANSWERED
    assert parsed.messages[-1].channel == "final"
    assert parsed.messages[-1].author.role == Role.ASSISTANT
    assert code in [diagnostic.code for diagnostic in parsed.diagnostics]


@pytest.mark.parametrize(
    "header",
    [
        "<|channel|>commentary to=functions.<|channel|>count_jars <|constrain|>json",
        "<|channel|>commentary to=functions.count<|constrain|>_jars json",
        "<|channel|>commentary to=functions.count<|reserved_200009|>_jars json",
        "<|channel|>commentary to=functions.count<|start|>_jars json",
        "<|channel|>commentary to=<|constrain|>functions.count_jars json",
        "<|channel|>commentary to= functions.count_jars json",
        "<|channel|>commentary to = functions.count_jars",
        "<|channel|>commentary to:functions.count_jars",
        "<|channel|>commentary to=to=functions.count_jars",
        "<|channel|>commentaryto=functions.count_jars json",
        '<|channel|>commentary to="functions.count_jars" json',
        "<|channel|>commentary to=functions.count_jars() json",
        "<|channel|>commentary to=functions.count_jars? json",
        "<|channel|>commentary to=functions/count_jars json",
        "<|channel|>commentary to=function.count_jars json",
        "<|channel|>commentary to=functions.functions.count_jars json",
        "<|channel|>commentary to=functions.countJars json",
        "<|channel|>commentary to=functions.count_jarscommentaryjson",
        "<|channel|>commentary to=functions.count_jars to=assistant json",
        "<|channel|>commentary to=assistant<|channel|>commentary to=functions.count_jars json",
        "<|channel|>commentary to=functions.count_jars <|constrain|> json",
        "<|channel|>commentary to=functions.count_jars <|constrain|><|constrain|>json",
        "<|channel|>commentary to=functions.count_jars json<|constrain|>json",
        "<|channel|>commentary to=functions.count_jars <|constrain|>json<|channel|>commentary",
        "<|channel|>commentary to=functions.count_jars<|channel|>json",
        "<|channel|>commentary <|constrain|>functions.count_jars",
        "<|channel|>commentary count_jars json",
        "<|channel|>to=functions.count_jars json",
        "<|channel|>count_jars",
        "<|channel|>tool to=functions.count_jars json",
        "to=functions.count_jars<|channel|>commentary json",
    ],
)
def test_a_damaged_header_still_gives_the_call(encoding, header):
    parsed = parse_every_way(
        encoding, f"{THINK}<|start|>assistant{header}<|message|>{ARGUMENTS}<|call|>"
    )
    assert summary(parsed.messages) == CALLED
    assert parsed.messages[-1].channel == "commentary"
    assert parsed.messages[-1].content_type in (None, "json", "<|constrain|>json")
    assert parsed.diagnostics
    assert parsed.finish_reason == "tool_calls"


@pytest.mark.parametrize(
    "output",
    [
        "<|channel|>analisys<|message|>Secret.<|return|>",
        "<|channel|>thinking<|message|>Secret.<|return|>",
        "<|channel|>final<|channel|>analysis<|message|>Secret.<|return|>",
        "<|channel|>analysis<|channel|>final<|message|>Secret.<|end|>",
        "<|channel|><|message|>Secret.<|end|>",
        "<|channel|>before the final answer<|message|>Secret.<|end|>",
        "<|channel|><|message|>Secret.",
        "<|channel|>analysis<|message|>Secret.<|call|>",
        "<|channel|>analysis<|message|>The <|channel|>final Secret.<|end|>",
        "<|channel|>analysis<|message|>The <|start|>final Secret.<|return|>",
        "<|channel|>analysis<|message|>The <|end|>Secret.<|end|>",
        "<|channel|>analysis Secret.<|channel|>final<|message|><|return|>",
        "<|channel|>analysis<|end|><|message|>Secret.<|end|>",
        "<|message|>analysis<|message|>Secret.<|end|>",
        "analysisSecret.",
        "Secret.assistantfinal",
    ],
)
def test_reasoning_never_becomes_the_answer(encoding, output):
    told = summary(parse_every_way(encoding, output).messages)
    assert "Secret." in told["reasoning"]
    assert "Secret." not in told["answer"]


@pytest.mark.parametrize(
    "text",
    ["finally, three.", "final answer: 3", "analysis shows three", "assistants count", " a <"],
)
def test_prose_that_starts_like_a_header_stays_whole(encoding, text):
    for stop in ("<|return|>", ""):
        (message,) = parse_every_way(encoding, text + stop).messages
        assert (message.channel, message.text) == (None, text)


@pytest.mark.parametrize("answer", ["Three jars.", "Three jars. " * 30])
def test_an_answer_that_breaks_into_reasoning_with_only_its_channel_is_found(encoding, answer):
    output = f"<|channel|>analysis<|message|>Count.<|channel|>final{answer}<|return|>"
    told = summary(parse_every_way(encoding, output).messages)
    assert (told["reasoning"], told["answer"]) == ("Count.", answer)


@pytest.mark.parametrize("opening", ["<|start|>assistant", "assistant", ""])
@pytest.mark.parametrize("stray", ["Hm ", "Let me see."])
def test_stray_text_after_reasoning_is_kept_as_reasoning(encoding, stray, opening):
    output = f"{THINK}{stray}{opening}<|channel|>final<|message|>Three jars.<|return|>"
    told = summary(parse_every_way(encoding, output).messages)
    assert (told["reasoning"], told["answer"]) == ("Count the jars." + stray, "Three jars.")


def test_a_body_without_its_message_token_keeps_its_line_breaks(encoding):
    body = "def f():\n    return  1\n" * 9
    (message,) = parse_every_way(encoding, f"<|channel|>final {body}<|return|>").messages
    assert (message.channel, message.text) == ("final", body)


@pytest.mark.parametrize("opening", ["<|channel|>final", "analysisHm.assistantfinal"])
def test_a_long_body_streams_even_without_its_message_token(encoding, opening):
    parser = StreamableParser(encoding, Role.ASSISTANT, strict=False)
    events = parser.feed(opening + "Three jars stand here. " * 5)
    assert "".join(e.text for e in events if isinstance(e, TextDelta)).count("Three jars") == 5
    assert parser.current_channel == "final"


def test_text_held_to_its_end_comes_as_a_last_delta_with_its_channel(encoding):
    parser = StreamableParser(encoding, Role.ASSISTANT, strict=False)
    deltas = [
        (parser.current_channel, parser.last_content_delta)
        for token in encoding.encode(
            "<|channel|><|message|>Three jars.<|return|>", allowed_special="all"
        )
        if parser.process(token).last_content_delta
    ]
    assert deltas == [("final", "Three jars.")]


def test_stripped_output_gives_calls_in_either_header_order(encoding):
    output = (
        "analysisHm.assistant to=functions.count_jarscommentary json{}"
        "assistantanalysis to=python codeprint(3)"
    )
    calls = summary(parse_every_way(encoding, output).messages)["calls"]
    assert calls == [["functions.count_jars", "{}"], ["python", "print(3)"]]


def test_a_call_with_no_recipient_goes_to_the_only_tool_and_never_to_one_of_two(encoding):
    output = f"<|channel|>commentary <|constrain|>json<|message|>{ARGUMENTS}<|call|>"
    assert (
        summary(parse_every_way(encoding, output, ["count_jars"]).messages)["calls"]
        == CALLED["calls"]
    )
    unsure = parse_every_way(encoding, output)
    assert unsure.messages[0].recipient is None
    assert [diagnostic.code for diagnostic in unsure.diagnostics] == ["wrong-stop-token"]


@pytest.mark.parametrize(
    ("written", "tools", "recipient"),
    [
        ("functions.to_json", ["to"], "functions.to_json"),
        ("functions.tojson", ["to", "tojson"], "functions.tojson"),
        ("functions.count_jar", ["count_jars"], "functions.count_jar"),
        ("GetIt", ["get_it", "getit"], "GetIt"),
        ("browser.search", ["search"], "browser.search"),
        ("a.b-c", ["a.b-c"], "functions.a.b-c"),
        ("f", [ToolDescription.new("f", "")], "functions.f"),
        ("f", [{"type": "function", "function": {"name": "f"}}], "functions.f"),
    ],
)
def test_a_tool_name_is_changed_only_when_one_declared_tool_is_meant(
    encoding, written, tools, recipient
):
    parsed = encoding.parse(
        f"<|channel|>commentary to={written}<|message|>{{}}<|call|>", tools=tools
    )
    assert parsed.messages[0].recipient == recipient


def test_broken_utf8_is_replaced_and_placed(encoding):
    opening = encoding.encode("<|channel|>final<|message|>", allowed_special="all")
    parsed = encoding.parse([*opening, 55, 9552, 56, 200002])
    (diagnostic,) = parsed.diagnostics
    assert parsed.messages[0].text == "X \ufffdY"
    assert (diagnostic.code, parsed.text[diagnostic.start : diagnostic.end]) == (
        "broken-utf8",
        "\ufffd",
    )


def test_a_diagnostic_points_at_its_culprit_and_its_message(encoding):
    parsed = encoding.parse(f"{THINK}<|start|>assistant<|channel|>final?<|message|>🦀<|return|>")
    (diagnostic,) = parsed.diagnostics
    assert parsed.text[diagnostic.start : diagnostic.end] == "final?"
    assert diagnostic.message_index == 1
    assert '"final?"' in diagnostic.message
    assert parsed.text[slice(*parsed.spans[0])] == THINK


def test_a_surrogate_pair_may_be_cut_between_pieces(encoding):
    messages, _ = streamed(encoding, ["<|channel|>final<|message|>\ud83e", "\udd80<|ret", "urn|>"])
    assert messages[0].text == "🦀"


@pytest.mark.parametrize(
    ("output", "reason"),
    [
        ("<|channel|>final<|message|>Hi<|return|>", "stop"),
        ("<|channel|>final<|message|>Hi", "length"),
        ("<|channel|>final<|message|>Hi<|return|>and on", "stop"),
        (THINK, "length"),
        ("", "length"),
        ('<|channel|>commentary to=functions.f<|message|>{"a":1}', "tool_calls"),
        ('<|channel|>commentary to=functions.f<|message|>{"a', "length"),
    ],
)
def test_the_finish_reason_follows_the_end_of_the_output(encoding, output, reason):
    assert encoding.parse(output).finish_reason == reason


@pytest.mark.parametrize("token", [-1, 201_089])
def test_an_id_outside_the_vocabulary_is_refused_with_its_position(encoding, token):
    with pytest.raises(InputError, match=f"{token} .at position 2"):
        encoding.parse([200008, 55, token])
    with pytest.raises(InputError, match=f"{token} .at position 2"):
        processed(encoding, [200008, 55, token])


@pytest.mark.parametrize(
    "header",
    [
        "commentary to=function count_jars json",
        "commentary to=tool name=count_jars",
        "commentary to=functions name=count_jars <|constrain|>json",
        "commentary tool=count_jars",
        "commentary <|constrain|>function:functions.count_jars",
        "final to=functions.count_jars <|constrain|>json",
        "final count_jars json",
    ],
)
def test_a_call_is_found_however_its_name_is_announced(encoding, header):
    output = f"{THINK}<|start|>assistant<|channel|>{header}<|message|>{ARGUMENTS}<|call|>"
    parsed = parse_every_way(encoding, output)
    assert summary(parsed.messages) == CALLED
    assert (parsed.messages[-1].channel, bool(parsed.diagnostics)) == ("commentary", True)


@pytest.mark.parametrize("channel", ["final", "commentary"])
@pytest.mark.parametrize("party", ["user", "developer", "system"])
def test_a_message_to_a_party_is_no_call(encoding, channel, party):
    output = (
        f"{THINK}<|start|>assistant<|channel|>{channel} to={party}<|message|>Three jars.<|end|>"
    )
    assert summary(parse_every_way(encoding, output).messages) == ANSWERED


@pytest.mark.parametrize(
    ("call", "result", "tool"),
    [
        ("commentary to=functions.count_jars json", "functions.count_jars to=assistant", None),
        ("commentary to=functions.count_jars", "functions.count_jarscommentary to=assistant", None),
        (
            " to=functions.count_jarscommentary json",
            "count_jars to=assistantcommentary",
            "count_jars",
        ),
        (
            "commentary to=functions.count_jars JSON",
            "functions.x to=assistantcommentary",
            "functions.x",
        ),
        (
            "commentary to=functions.count_jars arguments=",
            "browser.open to=assistantanalysis",
            "browser.open",
        ),
    ],
)
@pytest.mark.parametrize("text", ["3", '{"jars": 3}', "code 0: there are many jars. " * 4])
def test_a_result_in_stripped_output_is_neither_arguments_nor_answer(
    encoding, call, result, tool, text
):
    output = f"analysisCount the jars.assistant{call}{ARGUMENTS}{result}{text}"
    for ending, answer in (("", ""), ("assistantfinalThree jars.", "Three jars.")):
        messages = parse_every_way(encoding, output + ending).messages
        assert summary(messages) == {**CALLED, "answer": answer}
        told = messages[2].author.role, messages[2].author.name, messages[2].text
        assert told == (Role.TOOL, tool or "functions.count_jars", text)


@pytest.mark.parametrize(
    "tools",
    [
        ["repo_browser.open_file"],
        [ToolNamespaceConfig(name="repo_browser", tools=[ToolDescription.new("open_file", "")])],
        None,
    ],
)
def test_a_tool_of_another_namespace_keeps_its_name(encoding, tools):
    output = "<|channel|>commentary to=repo_browser.open_file<|message|>{}<|call|>"
    parsed = encoding.parse(output, tools=tools)
    assert (parsed.messages[0].recipient, parsed.diagnostics) == ("repo_browser.open_file", [])


def test_ids_that_only_spell_a_token_are_never_that_token(encoding):
    tokens = encoding.encode(THINK, allowed_special="all")
    parser = StreamableParser(encoding, Role.ASSISTANT, strict=False)
    parser.feed(tokens)
    parser.feed(encoding.encode("<|start|>", disallowed_special=()))
    assert parser.state_data["state"] == "Header"
    parser.feed(encoding.encode("<|channel|>final<|message|>Hi<|return|>", allowed_special="all"))
    assert "missing-start" in [diagnostic.code for diagnostic in parser.diagnostics]
