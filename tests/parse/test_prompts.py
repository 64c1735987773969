import random

import pytest

from harmony import (
    Author,
    ChannelConfig,
    Conversation,
    DeveloperContent,
    Message,
    ReasoningEffort,
    RenderConversationConfig,
    Role,
    SystemContent,
    TextContent,
)
from tests.render.schemas import random_parameters
from tests.support import (
    EFFORT,
    SEED,
    assistant,
    call,
    cases,
    chat,
    developer,
    result,
    system,
    tool_chat,
    user,
)

KEEP_ALL = RenderConversationConfig(auto_drop_analysis=False)


def round_trip(encoding, conversation):
    prompt = encoding.render_prompt(conversation, config=KEEP_ALL)
    parsed = encoding.parse(prompt.tokens)
    assert parsed.diagnostics == []
    assert parsed.messages == encoding.parse(prompt.text, None).messages
    reloaded = Conversation.from_dict(parsed.to_dict())
    assert encoding.render_prompt(reloaded, config=KEEP_ALL).text == prompt.text
    return parsed.messages


def functions_of(message):
    return message.content[0].tools["functions"].tools


def has_tools(message):
    namespaces = getattr(message.content[0], "tools", None) or {}
    return any(namespace.tools for namespace in namespaces.values())


@pytest.mark.parametrize("dialect", ["reference", "oss"])
def test_a_prompt_parses_back_to_the_messages_that_made_it(encoding, dialect):
    conversation = tool_chat()
    conversation.messages[1] = developer(
        {"type": "object", "properties": {"a": {"type": "number"}}}
    )
    assert round_trip(encoding.with_options(dialect=dialect), conversation) == conversation.messages


def test_named_authors_and_unusual_headers_come_back(encoding):
    messages = [
        Message.from_author_and_content(Author.new(Role.USER, "Ann Lee"), "Hi"),
        Message.from_author_and_content(Author.new(Role.ASSISTANT, "bob"), "Hm").with_channel(
            "final"
        ),
        Message.from_author_and_content(Author.new(Role.USER, "ann"), "a: 1").with_recipient("bob"),
        user("a: 1").with_content_type("yaml"),
        assistant("So far.", "summary"),
        assistant("No channel.", None),
        call("print(1)", "python"),
        result("1", "python").with_recipient(None),
        result("1", "lookup").with_recipient(None).with_channel(None),
    ]
    assert round_trip(encoding, chat(*messages)) == messages


@pytest.mark.parametrize(
    "content",
    [
        SystemContent.new().with_browser_tool().with_python_tool(),
        SystemContent(model_identity="Two\n\nparagraphs", conversation_start_date="2025-01-02"),
        SystemContent(model_identity=None, knowledge_cutoff=None, channel_config=None),
        SystemContent(reasoning_effort=ReasoningEffort.HIGH, model_identity=None),
        SystemContent(
            reasoning_effort=None,
            channel_config=ChannelConfig(valid_channels=["a", "b"], channel_required=False),
        ),
    ],
)
def test_system_settings_come_back(encoding, content):
    assert round_trip(encoding, chat(system(content), user("Hi")))[0].content == [content]


def test_response_formats_and_headings_inside_instructions_come_back(encoding):
    message = developer(None, "Read this:\n\n# Tools\n\n## hammer\n\nHits.")
    message.content[0].with_response_format("stock", {"type": "object"}, "Two\nlines")
    assert round_trip(encoding, chat(message)) == [message]


def test_an_edit_to_a_parsed_prompt_shows_in_the_next_rendering(encoding):
    conversation = encoding.parse(encoding.render_prompt(tool_chat()).text).conversation
    functions_of(conversation.messages[1])[0].parameters["properties"]["row"] = {"type": "string"}
    assert "shelf: number,\nrow?: string,\n" in encoding.render_prompt(conversation).text


def test_what_is_not_structure_stays_raw_text(encoding):
    tools = "# Tools\n\n## functions\n\nnamespace functions {\n\ntype f = ???;\n\n"
    tools += "} // namespace functions"
    plain = [system("Be kind."), Message.from_role_and_content(Role.DEVELOPER, "Just text")]
    assert [type(m.content[0]) for m in round_trip(encoding, chat(*plain))] == [TextContent] * 2
    (message,) = round_trip(encoding, chat(Message.from_role_and_content(Role.DEVELOPER, tools)))
    assert isinstance(message.content[0], DeveloperContent)
    assert "type f = ???;" in message.content[0].tools["functions"].description


@pytest.mark.parametrize("schemas", ["reference", "full"])
@pytest.mark.parametrize("case", cases("schemas"), ids=lambda case: case["id"])
def test_lossy_schemas_come_back_as_tools(encoding, schemas, case):
    conversation = chat(system(), developer(case["parameters"]))
    messages = round_trip(encoding.with_options(schemas=schemas), conversation)
    assert [tool.name for tool in functions_of(messages[1])] == ["count_jars"]


def test_random_plain_schemas_come_back_as_tools(encoding):
    chance = random.Random(SEED)
    for _ in range(150 * EFFORT):
        conversation = chat(system(), developer(random_parameters(chance, plain=True)))
        assert functions_of(round_trip(encoding, conversation)[1]), encoding.render_prompt(
            conversation
        ).text


@pytest.mark.parametrize("schemas", ["reference", "full"])
def test_any_schema_comes_back_to_the_same_text_and_most_as_tools(encoding, schemas):
    chance, rounds, read = random.Random(SEED), 150 * EFFORT, 0
    for _ in range(rounds):
        conversation = chat(system(), developer(random_parameters(chance)))
        read += has_tools(round_trip(encoding.with_options(schemas=schemas), conversation)[1])
    assert read > 0.7 * rounds


def test_damage_to_a_prompts_text_never_changes_what_it_renders_to(encoding):
    chance, rounds, read = random.Random(SEED), 150 * EFFORT, 0
    for _ in range(rounds):
        source = chat(
            system(SystemContent.new().with_browser_tool()), developer(random_parameters(chance))
        )
        damaged = []
        for message in encoding.parse_messages_from_completion_tokens(
            encoding.render_conversation(source)
        ):
            at = chance.randrange(len(message.text))
            junk = chance.choice(
                ["", "\n", "\n\n## x\n", "{\n", "(" * 300, "[]" * 300, '"', " // default: NaN"]
            )
            text = message.text[:at] + junk + message.text[at + chance.randint(0, 9) :]
            damaged.append(Message.from_role_and_content(message.author.role, text))
        read += has_tools(round_trip(encoding, chat(*damaged))[1])
    # Damage to a name or a comment leaves TypeScript that is read; the rest stays raw text.
    assert 0.1 * rounds < read < 0.9 * rounds
