import json

import pytest
from playwright.sync_api import expect

from harmony import from_openai
from tests.web.playground import prompt_of, user

GOOD = (
    "<|channel|>analysis<|message|>Count them.<|end|>"
    "<|start|>assistant<|channel|>final<|message|>Three jars.<|return|>"
)


def parse(app, text):
    app.tab("Parse")
    app.field("Model output").fill(text)
    return app.panel.get_by_role("article")


@pytest.mark.parametrize("as_ids", [False, True])
def test_output_is_shown_as_messages(app, encoding, as_ids):
    messages = parse(app, str(encoding.encode(GOOD, allowed_special="all")) if as_ids else GOOD)
    expect(messages).to_contain_text(["analysisCount them.", "finalThree jars."])
    expect(app.panel).to_contain_text("well formed")


def test_each_repair_is_marked_at_its_place_and_explained(app, encoding):
    output = (
        "<|channel|>analysis<|message|>🦀🦀<|end|>"
        "<|start|>assistant<|channel|>commentary to=get_weather<|message|>{}<|call|>"
    )
    (repair,) = encoding.parse(output, tools=["get_weather"]).diagnostics
    messages = parse(app, output)
    expect(messages.nth(1)).to_contain_text("functions.get_weather")
    expect(messages.nth(1).get_by_label("Repairs")).to_contain_text(repair.message)
    marked = app.panel.locator(".repaired")
    assert output[repair.start : repair.end] in "".join(marked.all_text_contents())
    assert "🦀" not in "".join(marked.all_text_contents())
    marked.first.hover()
    expect(app.page.get_by_role("tooltip")).to_have_text(repair.message)


def test_the_slider_replays_the_stream_with_the_parsers_state(app):
    messages = parse(app, GOOD)
    expect(messages.last).to_contain_text("Three jars.")
    slider, state = app.field("Replay position"), app.field("Parser state")
    slider.fill("1")
    expect(state).to_contain_text("stateHeader")
    expect(messages).to_have_count(0)
    slider.fill("4")
    expect(state).to_contain_text("stateContentroleassistantchannelanalysis")
    expect(messages.locator(".reply-text")).to_have_text(["Count"])
    app.click("Play the replay")
    expect(messages).to_have_count(2)


def test_parsed_messages_join_the_conversation_with_one_click(app):
    app.load([user("How many?")])
    expect(parse(app, GOOD).last).to_contain_text("Three jars.")
    app.click("Add to the conversation")
    assert [message.text for message in app.messages()] == [
        "How many?",
        "Count them.",
        "Three jars.",
    ]


def test_a_logged_prompt_becomes_a_conversation_that_renders_the_same(app):
    logged = app.export("Prompt")
    app.load([user("Something else")])
    parse(app, f"INFO 12:00:01 Received request: prompt: {logged!r}, params: None")
    app.click("Use as the conversation")
    expect(app.cards.nth(1)).to_contain_text("functions.get_weather")
    app.tab("Prompt")
    app.expect_prompt(logged)


def test_a_lint_finding_links_to_its_message_however_far_away(app):
    call = {
        "role": "assistant",
        "channel": "commentary",
        "recipient": "functions.nope",
        "content": "{",
    }
    app.load([*[user("filler")] * 300, call])
    app.field("Problems").get_by_role("button", name="Message 301").first.click()
    expect(app.text_of(301)).to_be_focused()
    expect(app.text_of(301)).to_be_in_viewport()


def test_compare_shows_where_another_prompt_departs(app):
    messages = [user("First"), user("Second one")]
    app.load(messages)
    app.tab("Compare")
    ours = prompt_of(messages).text
    app.field("The other prompt").fill(ours.replace("Second one", "Second  one"))
    expect(app.field("Differences").locator(".theirs mark")).to_have_text("·")
    app.click("Go to message 2")
    expect(app.text_of(2)).to_be_focused()
    app.text_of(2).fill("Second  one")
    expect(app.panel).to_contain_text("The two prompts are the same.")


def test_compare_tidies_nothing_away(app):
    messages = [user("First\nline")]
    app.load(messages)
    app.tab("Compare")
    ours = prompt_of(messages).text
    for theirs, explanation in [
        ("\n" + ours, "has a line feed where the first message should start"),
        (ours + "\n", "goes on after the end of ours, with a line feed"),
        (ours.replace("\n", "\\n"), "has the two characters \\n where ours has a line feed"),
        (ours.replace("\n", "\r\n"), "has CRLF where ours has a line feed"),
    ]:
        app.field("The other prompt").select_text()
        app.paste(theirs)
        expect(app.field("Differences").get_by_role("listitem")).to_contain_text([explanation])
    app.type_into(app.field("The other prompt"), f"INFO 12:00:01 prompt: {ours!r}, params: None")
    app.field("Unwrap the text").check()
    expect(app.panel).to_contain_text("Once unwrapped, the two prompts are the same.")


def test_compare_explains_each_difference_in_128k_tokens(app):
    messages = [user(f"Line {n} of a long document.\n" * 100) for n in range(170)]
    app.load(messages)
    prompt = prompt_of(messages)
    assert len(prompt.tokens) > 128_000
    theirs = prompt.text.replace("Line 3 of", "Line 3 in", 1).replace("Line 169 ", "Line  169 ", 1)
    app.tab("Compare")
    with app.page.expect_file_chooser() as chooser:
        app.click("Compare with a file")
    data = theirs.removesuffix("<|start|>assistant").encode()
    chooser.value.set_files({"name": "theirs.txt", "mimeType": "text/plain", "buffer": data})
    expect(app.field("Differences").get_by_role("listitem")).to_contain_text(
        ["Go to message 4", "Go to message 170", "lacks the closing"]
    )
    expect(app.panel).to_contain_text("3 differences.")


@pytest.mark.parametrize(
    "output",
    [
        '<|channel|>commentary to=functions.f<|message|>{"code":"a\\nb"}<|call|>',
        "ERROR is what it says.<|end|><|start|>assistant<|channel|>final<|message|>Yes<|return|>",
        "12:30:45 is the time.<|end|><|start|>assistant<|channel|>final<|message|>Yes<|return|>",
        f"\n{GOOD}\n",
    ],
)
def test_output_is_parsed_as_it_was_pasted(app, encoding, output):
    messages = parse(app, output)
    expect(messages.locator(".reply-text")).to_have_text(
        [message.text for message in encoding.parse(output).messages]
    )
    assert app.field("Raw tokens").text_content() == output
    expect(app.field("Unwrap the text")).to_be_hidden()


@pytest.mark.parametrize(
    "wrapped",
    [
        json.dumps({"object": "text_completion", "choices": [{"index": 0, "text": GOOD}]}),
        json.dumps({"time": "12:00:01", "level": "info", "output": GOOD}),
        f"INFO 12:00:01 output: {GOOD!r}",
    ],
)
def test_unwrapping_is_said_and_can_be_switched_off(app, wrapped):
    messages = parse(app, wrapped)
    expect(messages).to_contain_text(["analysisCount them.", "finalThree jars."])
    expect(app.field("Unwrapping")).to_be_visible()
    app.field("Unwrap the text").uncheck()
    expect(app.field("Raw tokens")).to_have_text(wrapped)


def test_a_replay_shows_the_channel_that_a_repaired_message_ends_up_on(app):
    messages = parse(
        app, "<|channel|>commentary?<|channel|>final<|message|>One two three<|return|>"
    )
    expect(messages).to_contain_text(["One two three"])
    header = messages.locator(".card-fields").text_content()
    app.field("Replay position").fill("9")
    expect(messages.locator(".reply-text")).to_have_text("One two")
    expect(messages.locator(".card-fields")).to_have_text(header)


def test_a_prompt_opens_with_its_own_switches_or_a_list_of_what_differs(app):
    app.field("Dialect").select_option("oss")
    logged = app.export("Prompt")
    app.example("The smallest prompt")
    parse(app, logged)
    app.click("Use as the conversation")
    app.tab("Prompt")
    expect(app.field("Dialect")).to_have_value("oss")
    app.expect_prompt(logged)

    parse(app, "<|startoftext|>" + logged)
    expect(app.field("What would differ")).to_contain_text('has "<|startoftext|>" where')
    app.click("Use as the conversation")
    expect(app.field("Notes on what was opened")).to_contain_text("<|startoftext|>")
    app.tab("Compare")
    expect(app.panel).to_contain_text("1 difference.")


def test_a_prompt_from_the_chat_template_comes_back_with_its_tools(app, encoding):
    guest = {"type": "object", "properties": {"name": {"type": "string"}}}
    schema = {"type": "object", "properties": {"guest": guest}}
    tool = {"name": "book_table", "description": "Books.", "parameters": schema}
    request = {"messages": [user("Hi")], "tools": [{"type": "function", "function": tool}]}
    logged = encoding.with_options(dialect="template").render_prompt(from_openai(request)).text
    app.example("The smallest prompt")
    parse(app, logged)
    app.click("Use as the conversation")
    expect(app.cards.nth(1)).to_contain_text("functions.book_table")
    assert app.export("Prompt") == logged
    app.click("Add tool")
    with_another = app.export("Prompt")
    assert with_another.startswith(logged.partition("} // namespace functions")[0] + "// ")


# No JSON Schema renders to this, in any dialect.
ODD_TOOL = "/** Books. */\nfunction book(guest: Guest): void;\n\n"


def test_tools_that_stay_text_are_shown_and_survive_another(app):
    declared = f"namespace functions {{\n\n{ODD_TOOL}}} // namespace functions"
    tools = f"# Tools\n\n## functions\n\n{declared}"
    parse(app, prompt_of([{"role": "developer", "content": tools}, user("Hi")]).text)
    app.click("Use as the conversation")
    assert ODD_TOOL in app.field("The tools in functions, as text").input_value()
    app.click("Add tool")
    app.tab("Prompt")
    expect(app.prompt).to_contain_text("type new_tool")
    assert f"namespace functions {{\n\n{ODD_TOOL}type new_tool = " in app.export("Prompt")


def test_a_call_that_breaks_its_tools_schema_is_a_fault(app):
    app.tab("Parse")
    call = "<|channel|>commentary to=functions.get_weather <|constrain|>json<|message|>{}<|call|>"
    app.field("Model output").fill(call.format('{"city":5}'))
    expect(app.field("Faults")).to_contain_text("arguments-break-schema")
    expect(app.panel).not_to_contain_text("well formed")
    app.field("Model output").fill(call.format('{"city":"Oslo"}'))
    expect(app.panel).to_contain_text("well formed")
