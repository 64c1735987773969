import pytest

from harmony import Role, StreamableParser
from harmony.openai import ChatStream, ResponsesStream, Usage, to_chat_completion, to_response
from tests.support import cases, tool_chat

CASES = pytest.mark.parametrize("case", cases("model-output"), ids=lambda case: case["id"])


def stream(encoding, converter, output, tools=None):
    parser = StreamableParser(encoding, Role.ASSISTANT, strict=False, tools=tools)
    tokens = encoding.encode(output, allowed_special="all")
    events = [event for token in tokens for event in parser.feed(token)] + parser.finish()
    sent = converter.start() + [item for event in events for item in converter.feed(event)]
    return sent + converter.finish(usage=Usage(5, len(tokens)))


def expected_calls(case):
    return [(tool.removeprefix("functions."), text) for tool, text in case["expect"]["calls"]]


@CASES
def test_a_chat_completion_is_the_same_whole_and_streamed(encoding, case):
    converter = ChatStream()
    deltas = [
        c["choices"][0]["delta"] for c in stream(encoding, converter, case["output"], case["tools"])
    ]
    whole = to_chat_completion(encoding.parse(case["output"], tools=case["tools"]))["choices"][0]
    for choice in (whole, converter.result()["choices"][0]):
        message = choice["message"]
        assert (message["content"] or "") == case["expect"]["answer"]
        assert message.get("reasoning_content", "") == case["expect"]["reasoning"]
        functions = [tool_call["function"] for tool_call in message.get("tool_calls", ())]
        assert [(f["name"], f["arguments"]) for f in functions] == expected_calls(case)
        assert choice["finish_reason"] == whole["finish_reason"]
    assert "".join(delta.get("content", "") for delta in deltas) == case["expect"]["answer"]
    assert "".join(delta.get("reasoning", "") for delta in deltas) == case["expect"]["reasoning"]
    if case["id"].startswith("cut-"):
        assert whole["finish_reason"] == "length"
    elif expected_calls(case):
        assert whole["finish_reason"] == "tool_calls"


@CASES
def test_a_response_is_the_same_whole_and_streamed(encoding, case):
    events = stream(encoding, ResponsesStream(), case["output"], case["tools"])
    whole = to_response(encoding.parse(case["output"], tools=case["tools"]))
    done = [event["item"] for event in events if event["type"] == "response.output_item.done"]
    assert done == events[-1]["response"]["output"]
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    assert events[-1]["type"] == f"response.{whole['status']}"
    for items in (done, whole["output"]):
        for kind, key in (("message", "answer"), ("reasoning", "reasoning")):
            texts = [item["content"][0]["text"] for item in items if item["type"] == kind]
            assert "".join(texts) == case["expect"][key]
        calls = [(item["name"], item["arguments"]) for item in items if "call_id" in item]
        assert calls == expected_calls(case)
    assert [item["status"] for item in done] == [item["status"] for item in whole["output"]]


def test_text_with_no_channel_is_the_answer_only_if_it_ends_the_turn(encoding):
    output = "We must be brief.<|end|><|start|>assistant<|message|>Three.<|return|>"
    converter = ChatStream()
    stream(encoding, converter, output)
    for body in (converter.result(), to_chat_completion(encoding.parse(output).messages)):
        message = body["choices"][0]["message"]
        assert (message["reasoning"], message["content"]) == ("We must be brief.", "Three.")


def test_text_after_the_end_of_the_turn_is_kept_but_is_not_the_answer(encoding):
    output = "<|channel|>final<|message|>Three.<|return|>and on"
    converter = ChatStream()
    stream(encoding, converter, output)
    for body in (converter.result(), to_chat_completion(encoding.parse(output))):
        (choice,) = body["choices"]
        assert (choice["message"]["content"], choice["message"]["reasoning"]) == (
            "Three.",
            "and on",
        )
        assert choice["finish_reason"] == "stop"


def test_two_messages_of_one_kind_do_not_run_together(encoding):
    output = "<|channel|>commentary<|message|>One.<|end|>"
    output += "<|start|>assistant<|channel|>final<|message|>Two."
    assert (
        to_chat_completion(encoding.parse(output))["choices"][0]["message"]["content"]
        == "One.\nTwo."
    )


def test_a_whole_transcript_gives_only_its_last_turn():
    message = to_chat_completion(tool_chat().messages)["choices"][0]["message"]
    assert "How many" not in str(message)
    assert message["content"] == "Three jars."


def test_a_failed_response_keeps_what_was_generated(encoding):
    converter = ResponsesStream()
    for event in StreamableParser(encoding, Role.ASSISTANT).feed("<|channel|>final<|message|>Thr"):
        converter.feed(event)
    response = converter.fail("The engine died.")[0]["response"]
    assert (response["status"], response["output"][0]["content"][0]["text"]) == ("failed", "Thr")
