import json

from playwright.sync_api import expect

from tests.web.playground import prompt_of, user


def test_cards_are_added_edited_moved_duplicated_and_deleted(app):
    app.load([user("one"), user("two")])
    app.click("Add answer message")
    expect(app.text_of(3)).to_be_focused()
    app.page.keyboard.type("three")
    app.click("Move up", app.cards.nth(2))
    assert app.texts() == ["one", "three", "two"]
    app.click("Duplicate", app.cards.nth(0))
    app.click("Delete", app.cards.nth(3))
    app.cards.nth(2).locator(".grip").drag_to(app.cards.nth(0))
    answer = {"role": "assistant", "channel": "final", "content": "three"}
    app.expect_prompt(prompt_of([answer, user("one"), user("one")]).text)


def test_role_name_channel_recipient_and_type_reach_the_header(app):
    app.load([user("hi")])
    card = app.cards.first
    app.field("Role", card).select_option("assistant")
    app.click("Show name, channel, recipient and type", card)
    for label, value in {
        "name": "bob",
        "channel": "commentary",
        "to": "python",
        "type": "code",
    }.items():
        card.get_by_role("combobox", name=label, exact=True).fill(value)
    expect(app.prompt).to_contain_text(
        "assistant:bob to=python<|channel|>commentary code<|message|>hi"
    )


def test_system_settings_reach_the_prompt(app):
    card = app.cards.first
    card.get_by_role("combobox", name="Reasoning").select_option("high")
    app.field("Current date").fill("2031-02-03")
    app.field("python").check()
    card.get_by_text("Identity, cutoff and channels").click()
    app.field("Knowledge cutoff").fill("")
    app.field("Valid channels").fill("analysis, final")
    app.cards.last.hover()  # Redraws the card while the list is half typed.
    app.field("Channel required").uncheck()
    expect(app.prompt).to_contain_text("# Valid channels: analysis, final.")
    for text in ("OpenAI.\nCurrent date: 2031-02-03", "Reasoning: high", "## python"):
        expect(app.prompt).to_contain_text(text)
    expect(app.prompt).not_to_contain_text("Channel must be included")
    app.field("python").uncheck()
    expect(app.prompt).not_to_contain_text("## python")


def test_the_tool_editor_shows_typescript_beside_the_schema_and_errors_in_place(app):
    app.click("Add tool")
    app.field("Name").fill("count_jars")
    typescript = app.field("TypeScript that the model sees")
    schema = app.field("JSON Schema")

    # JavaScript's own JSON would write 1 for 1.0, and put the key "2" first.
    app.type_into(
        schema,
        '{"type": "object", "properties": {"b": {"type": "number", "default": 1.0}, "2": {}}}',
    )
    expect(typescript).to_contain_text(
        "type count_jars = (_: {\nb?: number, // default: 1.0\n2?: any,"
    )
    expect(app.prompt).to_contain_text("b?: number, // default: 1.0\n2?: any,")

    app.type_into(schema, '{\n"type" "object"}')
    expect(app.cards.nth(1).get_by_role("alert")).to_contain_text("line 2, column 8")
    expect(app.cards.nth(1).locator(".cm-lintRange-error")).to_have_text('"')
    expect(app.panel.get_by_role("alert")).to_contain_text('The schema of "count_jars" is not JSON')

    app.click("Remove count_jars")
    expect(app.panel.get_by_role("alert")).to_be_hidden()
    expect(app.prompt).not_to_contain_text("count_jars")


def test_a_response_format_can_be_added(app):
    app.click("Add response format")
    expect(app.field("What the model sees")).to_contain_text("## new_format")
    expect(app.prompt).to_contain_text('# Response Formats\n\n## new_format\n\n{"type":"object"')


def test_the_json_editor_and_the_cards_are_one_conversation(app):
    app.choose("JSON")
    editor = app.field("Conversation as JSON")
    expect(editor).to_contain_text('"role": "system"')

    app.type_into(editor, '{"messages": [\n{"role": "user", "content": "🦀" oops}]}')
    expect(app.page.get_by_role("alert")).to_contain_text("line 2")
    expect(app.page.locator(".cm-lintRange-error")).to_have_text("o")
    expect(app.prompt).to_contain_text("Oslo")

    app.type_into(editor, json.dumps({"messages": [user("From JSON")]}))
    app.choose("Cards")
    expect(app.text_of(1)).to_have_value("From JSON")
    app.text_of(1).fill("From a card")
    app.choose("JSON")
    expect(editor).to_contain_text('"text": "From a card"')


def test_undo_takes_back_typing_deleting_and_json_edits(app):
    app.load([user("one"), user("two")])
    app.text_of(1).fill("one and more")
    app.click("Delete", app.cards.nth(1))
    app.choose("JSON")
    app.type_into(app.field("Conversation as JSON"), json.dumps([user("other")]))
    expect(app.prompt).to_contain_text("other")
    app.page.keyboard.press("ControlOrMeta+z")
    app.expect_prompt(prompt_of([user("one and more")]).text)
    app.click("Undo")
    app.click("Undo")
    app.expect_prompt(prompt_of([user("one"), user("two")]).text)
    app.page.keyboard.press("ControlOrMeta+Shift+z")
    app.expect_prompt(prompt_of([user("one and more"), user("two")]).text)


def test_editing_a_message_keeps_its_carriage_returns(app):
    app.load([user("a\r\nb")])
    app.text_of(1).click()
    app.page.keyboard.press("ControlOrMeta+End")
    app.page.keyboard.type("c")
    assert app.texts() == ["a\r\nbc"]


def test_a_message_that_cannot_be_rendered_is_named_and_linked(app):
    app.cards.nth(5).get_by_role("combobox", name="name", exact=True).fill("")
    app.text_of(3).focus()
    app.field("Problems").get_by_role("button", name="Message 6").click()
    expect(app.text_of(6)).to_be_focused()
    expect(app.panel.get_by_role("alert")).to_contain_text("last prompt that could be rendered")


def test_a_double_click_acts_once(app):
    app.load([user("one"), user("two"), user("three")])
    app.button("Delete", app.cards.first).dblclick()
    app.button("Add user message").dblclick()
    app.tab("Parse")
    app.field("Model output").fill("<|channel|>final<|message|>Parsed<|return|>")
    app.button("Add to the conversation").dblclick()
    assert app.texts() == ["two", "three", "", "Parsed"]
    app.button("Export").dblclick()
    expect(app.dialog).to_be_visible()


def test_a_new_role_brings_its_own_header(app):
    thought = {"role": "assistant", "channel": "analysis", "content": "Mine now"}
    answer = {"role": "assistant", "channel": "final", "content": "Yes"}
    app.load([thought, answer])
    app.field("Role", app.cards.first).select_option("user")
    app.expect_prompt(prompt_of([user("Mine now"), answer]).text)


def test_a_new_result_answers_the_first_call_that_has_none(app):
    call = {"role": "assistant", "channel": "commentary", "content": "{}"}
    app.load([user("Go"), *({**call, "recipient": f"functions.{name}"} for name in "ab")])
    for count in (4, 5):
        app.click("Add tool result message")
        expect(app.cards).to_have_count(count)
    assert [m.author.name for m in app.messages()[3:]] == ["functions.a", "functions.b"]


def expect_everything_to_wait(app, reason):
    expect(app.problems).to_contain_text(reason)
    for name in ("Share", "Export"):
        app.click(name)
        expect(app.dialog.get_by_role("alert")).to_contain_text(reason)
        expect(app.dialog.locator("input[readonly], .editor, .primary:enabled")).to_have_count(0)
        app.click("Close", app.dialog)
    app.run()
    expect(app.panel.get_by_role("alert")).to_contain_text(reason)
    expect(app.reply).to_be_hidden()
    app.tab("Prompt")


def test_json_with_an_error_is_kept_and_nothing_falls_back_on_the_older_cards(app):
    typed = '{"messages": [precious'
    app.choose("JSON")
    app.type_into(app.field("Conversation as JSON"), typed)
    app.choose("Cards")
    expect(app.page.get_by_text("these cards are older than it")).to_be_visible()
    expect_everything_to_wait(app, "this is not JSON")
    expect(app.token_count).to_have_text("–")
    app.click("Back to the JSON")
    expect(app.field("Conversation as JSON")).to_have_text(typed)

    app.choose("Cards")
    app.text_of(3).fill("The cards after all")
    expect(app.problems).to_have_text("No problems found")
    app.click("Put back", app.aside)
    expect(app.field("Conversation as JSON")).to_have_text(typed)


def test_a_context_length_is_read_as_people_write_it_or_refused(app):
    limit = app.field("Context length")
    for typed, read in [("8k", "8,000"), ("1.5M", "1,500,000"), ("32 768", "32,768")]:
        limit.fill(typed)
        limit.blur()
        expect(limit).to_have_value(read)
    limit.fill("4,09")
    expect_everything_to_wait(app, "must be a whole number")
    expect(limit).to_have_value("4,09")
