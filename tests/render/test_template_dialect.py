"""The template's dialect without Jinja. tests/training holds it to the template itself."""

import random
import time

import pytest

from harmony import DeveloperContent, Message, RenderConversationConfig, Role, SystemContent
from harmony.lint import encoding_of, lint
from tests.render.schemas import random_parameters
from tests.support import (
    EFFORT,
    SEED,
    assistant,
    call,
    chat,
    developer,
    result,
    system,
    tool_chat,
    user,
)

KEEP_ALL = RenderConversationConfig(auto_drop_analysis=False)
JAR = {
    "type": "object",
    "properties": {
        "litres": {"type": "number"},
        "lid": {"type": "string", "enum": ["tin", "cork"]},
    },
    "required": ["litres"],
}
NESTED = {
    "type": "object",
    "properties": {
        "jar": {**JAR, "description": "Which one.\nNote: any."},
        "tags": {"type": "array", "items": {"type": "string"}, "default": []},
        "size": {"oneOf": [{"type": "number", "description": "Litres."}, {"type": "string"}]},
    },
}


@pytest.fixture(scope="module")
def template(encoding):
    return encoding.with_options(dialect="template")


def test_it_departs_from_the_reference_in_the_known_ways(template):
    text = template.render_prompt(chat(*tool_chat().messages[:-1])).text
    assert f"Current date: {time.strftime('%Y-%m-%d')}\n" in text
    assert 'commentary json<|message|>{"shelf": 2}<|call|>' in text
    assert 'commentary<|message|>"3"<|end|>' in text
    assert "Look on shelf two." in text
    assert "Look on shelf two." not in template.render_prompt(tool_chat(), "training").text
    brief = Message.from_role_and_content(Role.DEVELOPER, DeveloperContent(instructions="Hi"))
    assert template.decode(template.render(brief)).endswith("Hi\n\n<|end|>")


def test_a_prefilled_call_is_left_as_it_is(template):
    assert template.render_prompt(chat(user("Hi"), call('{"she')), "prefill").text.endswith(
        '>{"she'
    )


def test_a_prompt_parses_back_to_its_tools_and_results(template):
    dated = system(SystemContent(conversation_start_date="2025-01-02").with_browser_tool())
    messages = [
        dated,
        developer(NESTED),
        user("Hi"),
        call('{"a": 1}').with_content_type("json"),
        result('"é"\n'),
    ]
    parsed = template.parse(template.render_prompt(chat(*messages)).text)
    assert (parsed.messages[1:], parsed.diagnostics) == (messages[1:], [])
    assert parsed.messages[0].content[0].tools["browser"].tools


def test_any_schema_comes_back_to_the_same_text_and_most_as_tools(template):
    chance, rounds, read = random.Random(SEED), 200 * EFFORT, 0
    for _ in range(rounds):
        text = template.render_prompt(chat(system(), developer(random_parameters(chance)))).text
        conversation = template.parse(text).conversation
        assert template.render_prompt(conversation, config=KEEP_ALL).text == text
        read += bool(conversation.messages[1].content[0].tools["functions"].tools)
    assert read > 0.85 * rounds


@pytest.mark.parametrize(
    ("dialect", "schemas"),
    [
        ("reference", "reference"),
        ("reference", "full"),
        ("oss", "reference"),
        ("template", "reference"),
    ],
)
def test_the_dialect_of_a_prompt_is_found(encoding, dialect, schemas):
    conversation = tool_chat()
    conversation.messages[1] = developer(
        {**NESTED, "properties": {"jar": JAR, "a": {"enum": [1, 2]}}}
    )
    prompt = encoding.with_options(dialect=dialect, schemas=schemas).render_prompt(
        conversation, "training"
    )
    for given in (prompt.text, prompt.tokens):
        found = encoding_of(encoding, given)
        assert (found.dialect, found.schemas) == (dialect, schemas)


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ([call(), result()], []),
        ([call(), call(), result(), result()], [("template-loss", 4)]),
        (tool_chat().messages[3:], [("template-loss", 3)]),
        ([developer(None)], [("template-loss", 3)]),
        ([assistant("Wait.", "commentary"), call()], [("template-loss", 3)]),
        (
            [assistant("Hm.", "analysis"), assistant("Wait.", "commentary"), call()],
            [("template-raises", 4)],
        ),
    ],
)
def test_lint_says_what_the_template_loses(template, encoding, messages, expected):
    conversation = chat(system(), developer(), user("Hi"), *messages)
    assert [(f.code, f.message_index) for f in lint(template, conversation)] == expected
    assert lint(encoding, conversation) == []


def test_lint_names_what_the_template_loses_of_a_schema(template):
    jars = {"type": "array", "items": JAR}
    noted = {"type": "object", "properties": {"a": {"type": "number", "description": "A."}}}
    schema = {"type": "object", "properties": {"jars": jars, "box": noted}}
    (finding,) = lint(template, chat(system(), developer(schema)))
    assert "its items at jars; a nested description at box.a" in finding.message
