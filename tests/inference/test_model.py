import asyncio

import pytest

from harmony import Conversation, DeveloperContent, InputError, Message, Role, ToolDescription
from harmony.inference import LanguageModel

QUESTION = Message.from_role_and_content(Role.USER, "Hi")


class Replay(LanguageModel):
    """Writes one text, whatever the prompt."""

    def __init__(self, encoding, text):
        super().__init__(encoding)
        self.left = encoding.encode(text, allowed_special="all")
        self.closed = False

    async def generate_tokens(self, prompt, sampling):
        self.prompt = prompt
        try:
            while self.left:
                yield [self.left.pop(0)]
        finally:
            self.closed = True


def run(model, *messages, **options):
    async def collect():
        conversation = Conversation.from_messages(messages or [QUESTION])
        return [event async for event in model.stream(conversation, **options)]

    events = asyncio.run(collect())
    ends = [event for event in events if event.type == "message_end"]
    for end in ends:
        deltas = [e.text for e in events if e.type == "text_delta" and e.index == end.index]
        assert "".join(deltas) == end.message.text
    return [end.message for end in ends]


def test_a_stop_string_ends_the_answer_and_the_model(encoding):
    model = Replay(
        encoding,
        "<|channel|>analysis<|message|>No full stop.<|end|>"
        "<|start|>assistant<|channel|>final<|message|>One, full stop. Two three<|return|>",
    )
    assert [message.text for message in run(model, stop="l st")] == ["No full stop.", "One, ful"]
    assert model.closed
    assert model.left


def test_a_stop_string_leaves_a_calls_arguments_whole(encoding):
    model = Replay(encoding, '<|channel|>commentary to=functions.f<|message|>{"a":1}<|call|>')
    tools = DeveloperContent().with_function_tools([ToolDescription.new("f", "Does.")])
    declaration = Message.from_role_and_content(Role.DEVELOPER, tools)
    assert run(model, declaration, QUESTION, stop=[":"])[0].text == '{"a":1}'


@pytest.mark.parametrize("ending", ["<|return|>", ""])
def test_the_beginning_of_a_stop_string_at_the_end_is_kept(encoding, ending):
    model = Replay(encoding, f"<|channel|>final<|message|>The EN{ending}")
    assert run(model, stop="END")[0].text == "The EN"


def test_a_prefilled_message_comes_back_whole_and_only_new_text_can_stop_it(encoding):
    begun = Message.from_role_and_content(Role.ASSISTANT, "1. Red").with_channel("final")
    model = Replay(encoding, " wine. More<|return|>")
    (message,) = run(model, QUESTION, begun, prefill=True, stop=".")
    assert (message.channel, message.text) == ("final", "1. Red wine")
    assert encoding.decode(model.prompt).endswith("<|message|>1. Red")


def test_prefill_needs_an_assistant_message(encoding):
    with pytest.raises(InputError, match="assistant message"):
        run(Replay(encoding, ""), prefill=True)


def test_a_bare_tool_name_is_resolved_against_the_conversations_tools(encoding):
    tools = DeveloperContent().with_function_tools([ToolDescription.new("look", "Looks.")])
    model = Replay(encoding, "<|channel|>commentary to=look<|message|>{}<|call|>")
    (call,) = run(model, Message.from_role_and_content(Role.DEVELOPER, tools), QUESTION)
    assert call.recipient == "functions.look"


def test_leaving_the_loop_stops_the_model(encoding):
    model = Replay(encoding, "<|channel|>final<|message|>one two three four<|return|>")

    async def leave():
        async for _ in model.stream(Conversation.from_messages([QUESTION])):
            break
        for _ in range(10):
            await asyncio.sleep(0)
        return model.closed

    assert asyncio.run(leave())
    assert model.left
