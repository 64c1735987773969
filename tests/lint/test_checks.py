import pytest

from harmony import Message, Role, SystemContent
from harmony.lint import lint
from tests.support import assistant, call, cases, chat, developer, result, system, tool_chat, user


def found(encoding, *messages, **options):
    return [(f.code, f.message_index) for f in lint(encoding, chat(*messages), **options)]


def test_a_sound_conversation_has_no_findings(encoding):
    built_in = system(SystemContent.new().with_python_tool().with_browser_tool())
    code = assistant("print(3)", "analysis").with_recipient("python")
    assert found(encoding, built_in, *tool_chat().messages[1:], code, result("3", "python")) == []


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ([call(), user("Well?")], [("call-without-result", 1)]),
        ([call(), call(), result()], [("call-without-result", 2)]),
        ([user("How many?"), call(), call()], []),
        ([result()], [("result-without-call", 1)]),
        ([call(tool="count_jars"), result(tool="count_jars")], [("undeclared-tool", 1)]),
        ([call("{shelf: 2}"), result()], [("arguments-not-json", 1)]),
        ([call('{"shelf": NaN}'), result()], [("arguments-not-json", 1)]),
        ([assistant("Hi", None)], [("missing-channel", 1)]),
        ([assistant("Hi", "finale")], [("unknown-channel", 1)]),
        ([system(SystemContent(channel_config=None)), assistant("Hi", None)], []),
        ([user("Say <|end|>")], [("spells-control-token", 1)]),
        ([developer(None, "Say <|return|>")], [("spells-control-token", 1)]),
        ([user(SystemContent.new())], [("cannot-render", 1)]),
        (
            [Message.from_role_and_content(Role.TOOL, "3")],
            [("cannot-render", 1), ("result-without-call", 1)],
        ),
    ],
)
def test_each_fault_is_found_at_its_message(encoding, messages, expected):
    assert found(encoding, developer(), *messages) == expected


def test_the_context_length_is_held_to_the_token(encoding):
    length = len(encoding.render_prompt(chat(user("Hi"))).tokens)
    assert found(encoding, user("Hi"), context_length=length) == []
    assert found(encoding, user("Hi"), context_length=length - 1) == [("over-context-length", None)]


@pytest.mark.parametrize("case", cases("schemas"), ids=lambda case: case["id"])
def test_a_schemas_loss_is_named_unless_the_full_mode_keeps_it(encoding, case):
    conversation = chat(developer(case["parameters"]))
    (finding,) = lint(encoding, conversation)
    assert f"at {case['parameters']['required'][0]}" in finding.message
    assert 'schemas to "full"' in finding.message
    assert lint(encoding.with_options(schemas="full"), conversation) == []


def test_constraints_are_lost_in_both_modes(encoding):
    parameters = {"type": "object", "properties": {"shelf": {"type": "integer", "minimum": 1}}}
    (finding,) = lint(encoding.with_options(schemas="full"), chat(developer(parameters)))
    assert "minimum at shelf" in finding.message
