import pytest

from harmony import InputError, from_anthropic
from tests.support import SHELF, tool_chat

ASK = {"role": "user", "content": "How many jars?"}
CACHED = {"cache_control": {"type": "ephemeral"}}


def use(call_id, shelf=2):
    return {"type": "tool_use", "id": call_id, "name": "count_jars", "input": {"shelf": shelf}}


def test_a_messages_request_gives_the_same_conversation_as_openais():
    thinking = {"type": "thinking", "thinking": "Look on shelf two.", "signature": "x"}
    result = {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": "3"}]}
    request = {
        "system": [
            {"type": "text", "text": "x-anthropic-billing-header: cch=1;"},
            {"type": "text", "text": "Be brief.", **CACHED},
        ],
        "tools": [
            {
                "type": "custom",
                "name": "count_jars",
                "description": "Counts jars.",
                "input_schema": SHELF,
            }
        ],
        "messages": [
            ASK,
            {"role": "assistant", "content": [thinking, use("a")]},
            {"role": "user", "content": [result | CACHED]},
            {"role": "assistant", "content": "Three jars."},
        ],
    }
    assert from_anthropic(request) == tool_chat()


def test_results_follow_their_calls_in_order_and_a_failure_says_so():
    content = [
        {"type": "text", "text": "Hurry."},
        {"type": "tool_result", "tool_use_id": "b", "content": "No shelf.", "is_error": True},
        {"type": "tool_result", "tool_use_id": "a"},
    ]
    calls = {"role": "assistant", "content": [use("a", 1), use("b")]}
    conversation = from_anthropic([calls, {"role": "user", "content": content}])
    assert [m.text for m in conversation.messages[3:]] == ["", "Error: No shelf.", "Hurry."]


@pytest.mark.parametrize(
    ("message", "field"),
    [
        ({"role": "user", "content": [{"type": "image", "source": {}}]}, "messages[0].content[0]"),
        ({"role": "user", "content": [use("a")]}, "messages[0].content[0]"),
        ({"role": "user"}, "messages[0].content"),
        ({"role": "tool", "content": "3"}, "messages[0].role"),
    ],
)
def test_what_harmony_cannot_say_is_refused_with_its_place(message, field):
    with pytest.raises(InputError) as raised:
        from_anthropic([message])
    assert raised.value.field == field
