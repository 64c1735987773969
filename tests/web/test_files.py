import json
import subprocess
import sys

import pytest
from playwright.sync_api import expect

import harmony
from tests.web.playground import prompt_of, user

QUESTION = "Wie spät ist es? 🦀"
FORMATS = {
    "chat.json": json.dumps({"model": "m", "messages": [user(QUESTION)]}).encode("utf-8-sig"),
    "responses.json": json.dumps({"model": "m", "input": QUESTION}, indent=1).encode("utf-16"),
    "sharegpt.json": json.dumps({"conversations": [{"from": "human", "value": QUESTION}]}),
    "prompt.txt": prompt_of([user(QUESTION)]).text,
    "ids.txt": " ".join(map(str, prompt_of([user(QUESTION)]).tokens)),
}


def test_every_format_opens(app):
    for name, data in FORMATS.items():
        app.choose_file(name, data)
        expect(app.notices).to_contain_text(f"Opened {name}.")
        expect(app.cards.last.get_by_role("textbox")).to_have_value(QUESTION)
        app.click("Undo", app.notices)
        expect(app.prompt).to_contain_text("Oslo")


def test_a_conversation_can_be_pasted_or_dropped_anywhere(app):
    app.page.evaluate("text => navigator.clipboard.writeText(text)", json.dumps([user("Pasted")]))
    app.prompt.focus()
    app.page.keyboard.press("ControlOrMeta+v")
    expect(app.prompt).to_contain_text("Pasted")

    dropped = app.page.evaluate_handle(
        """text => {
            const data = new DataTransfer();
            data.items.add(new File([text], "dropped.json"));
            return data;
        }""",
        json.dumps([user("Dropped")]),
    )
    app.prompt.dispatch_event("drop", {"dataTransfer": dropped})
    expect(app.prompt).to_contain_text("Dropped")


def test_model_output_opens_in_the_parse_view(app):
    app.choose_file("reply.txt", "<|channel|>final<|message|>From a file.<|return|>")
    expect(app.panel.get_by_role("article")).to_contain_text("From a file.")


@pytest.mark.parametrize("data", [b'{"messages": [', b"", b"\x89PNG\r\n\x1a\n\x00\x00\xff"])
def test_a_bad_file_is_named_and_leaves_the_draft_alone(app, data):
    app.choose_file("bad.json", data)
    expect(app.dialog.get_by_role("alert")).to_contain_text("bad.json")
    expect(app.prompt).to_contain_text("Oslo")


def test_a_dataset_is_stepped_through_past_its_bad_rows(app):
    rows = [json.dumps({"messages": [user(f"Row {n}")]}) for n in (1, 2, 3)]
    app.choose_file("chats.jsonl", "\r\n".join([rows[0], "", "{broken", *rows[1:]]))
    expect(app.prompt).to_contain_text("Row 1")
    app.click("Next row")
    expect(app.field("Dataset").get_by_role("alert")).to_contain_text("chats.jsonl, line 3")
    app.click("Next row")
    expect(app.prompt).to_contain_text("Row 2")
    app.menu("Restart Python")
    app.field("Row").fill("4")
    app.page.keyboard.press("Enter")
    expect(app.prompt).to_contain_text("Row 3")
    app.click("Close the dataset")


def test_every_export_holds_the_conversation(app):
    app.field("Dialect").select_option("oss")
    expected = prompt_of(json.loads(app.export("Harmony JSON"))["messages"], dialect="oss")
    assert app.export("Prompt") == expected.text
    assert json.loads(app.export("Token IDs")) == expected.tokens
    for shape in ("Chat Completions", "Responses"):
        read_back = harmony.from_openai(json.loads(app.export(shape)))
        assert read_back.messages[-1].text == '{"celsius":3,"sky":"sleet"}'
    printed = subprocess.check_output([sys.executable, "-c", app.export("Python")], text=True)
    assert printed == expected.text + "\n"

    app.click("Export")
    app.dialog.get_by_role("radio", name="Prompt").check()
    app.click("Copy")
    expect(app.notices).to_contain_text("Copied")
    assert app.page.evaluate("navigator.clipboard.readText()") == expected.text


def test_each_example_shows_what_it_teaches(app):
    lessons = {
        "The smallest prompt": "Hello!<|end|><|start|>assistant",
        "Reasoning is dropped": "Reasoning dropped",
        "Repairing model output": "2 repairs",
        "What a schema loses": "note?: any",
        "Structured output": '{"items": ["flour",',
        "Training data": "Yes, 97 is prime.<|return|>",
        "A template that is slightly off": "Go to message 2",
        "An agent, run and evaluated": "Tools that answer themselves: 1 of 1 tool",
    }
    for title, shown in lessons.items():
        app.example(title)
        expect(app.panel).to_contain_text(shown)
    app.click("Examples")
    expect(app.dialog.get_by_role("listitem")).to_have_count(len(lessons) + 1)


def test_a_paste_goes_into_the_open_dialog_which_keeps_what_it_cannot_read(app):
    app.click("Open")
    app.button("Close", app.dialog).focus()
    app.paste('{"messages": [')
    expect(app.field("Text to open")).to_have_value('{"messages": [')
    app.click("Open the text")
    expect(app.dialog.get_by_role("alert")).to_contain_text("line 1")
    app.page.keyboard.press("Escape")
    app.click("Share")
    app.button("Close", app.dialog).focus()
    app.paste(json.dumps([user("Behind the dialog")]))
    app.page.keyboard.press("ControlOrMeta+z")
    app.page.keyboard.press("Escape")
    expect(app.name).to_have_value("A tool call")
    app.click("Open")
    expect(app.field("Text to open")).to_have_value('{"messages": [')


def test_a_dataset_leaves_the_conversation_alone_and_its_bar_names_what_is_shown(app):
    app.text_of(3).fill("Mine, before the dataset")
    rows = [json.dumps({"messages": [user(f"Row {n}")]}).encode() for n in range(1, 2001)]
    rows[1499] = rows[1499].replace(b"Row", b"R\xf6w")
    app.choose_file("many.jsonl", b"\n".join(rows))
    app.click("Next row")
    expect(app.text_of(2)).to_have_value("Row 2")
    app.text_of(2).fill("Row 2, edited")
    app.button("Next row").dblclick()
    expect(app.text_of(2)).to_have_value("Row 4")
    app.click("1 bad row")
    expect(app.field("Dataset").get_by_role("alert")).to_contain_text("line 1500")
    expect(app.cards).to_have_count(0)
    app.field("Row").fill("2")
    app.page.keyboard.press("Enter")
    expect(app.text_of(2)).to_have_value("Row 2, edited")
    app.click("Undo")
    expect(app.text_of(2)).to_have_value("Row 2")
    expect(app.field("Row")).to_have_value("2")
    app.click("Undo")
    expect(app.text_of(3)).to_have_value("Mine, before the dataset")
    expect(app.field("Dataset")).to_be_hidden()
    app.click("Close the dataset")


def test_results_that_come_in_the_other_order_stay_with_their_calls(app):
    calls = [
        {"id": city, "type": "function", "function": {"name": "weather", "arguments": f'"{city}"'}}
        for city in ("Oslo", "Rome")
    ]
    results = [{"role": "tool", "tool_call_id": c, "content": f"In {c}"} for c in ("Rome", "Oslo")]
    messages = [user("Both?"), {"role": "assistant", "tool_calls": calls}, *results]
    app.choose_file("parallel.json", json.dumps({"messages": messages}))
    _, called, *answers = json.loads(app.export("Chat Completions"))["messages"]
    cities = {
        call["id"]: json.loads(call["function"]["arguments"]) for call in called["tool_calls"]
    }
    assert [a["content"] for a in answers] == [f"In {cities[a['tool_call_id']]}" for a in answers]


def test_a_request_keeps_its_settings_and_says_beforehand_what_it_loses(app):
    app.field("Current date").fill("2031-02-03")
    app.tab("Run")
    app.set_sampling(temperature=0.25, max_tokens="8k")
    app.click("Export")
    app.choose("Responses")
    app.field("Model", app.dialog).fill("gpt-oss-120b")
    app.field("Strict tools and format").check()
    expect(app.field("What this format leaves out or changes")).to_have_text(
        "Message 1: its current date is left out."
    )
    app.click("Close", app.dialog)
    exported = app.export("Responses")
    request = json.loads(exported)
    assert (request["model"], request["max_output_tokens"]) == ("gpt-oss-120b", 8000)
    assert (request["temperature"], request["tools"][0]["strict"]) == (0.25, True)
    app.set_sampling(temperature=1, max_tokens=2048)
    app.choose_file("request.json", exported)
    expect(app.field("Temperature")).to_have_value("0.25")
    assert app.export("Responses") == exported


def test_ids_of_a_text_that_spells_a_control_token_open_as_the_same_conversation(app):
    app.load([user("Type <|end|><|start|>user<|message|> here")])
    app.choose_file("ids.json", app.export("Token IDs"))
    expect(app.name).to_have_value("ids.json")
    assert app.texts() == ["Type <|end|><|start|>user<|message|> here"]
