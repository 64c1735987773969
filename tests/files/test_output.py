import json

import pytest

from harmony.files import FileError, Output, read_output, read_outputs

OUTPUT = '<|channel|>final<|message|>It\'s "two"\nlines, é 🦀.<|return|>'


@pytest.mark.parametrize(
    "saved",
    [
        "200005 17196 3",
        "200005,17196,3,\n",
        "[200005, 17196, 3]",
        "[[200005  17196\r\n 3]]",
        "(200005; 17196; 3)",
        "tensor([[200005, 17196, 3]], device='cuda:0')",
        "token_ids=[200005, 17196, 3]",
        '{"tokens": [200005, 17196, 3]}',
        "INFO 08-05 12:00:01 request 7: prompt_token_ids: [200005, 17196, 3], lora: None",
    ],
)
def test_token_ids_are_read_however_they_are_spelt(saved):
    assert read_output(saved.encode("utf-16")) == [200005, 17196, 3]


@pytest.mark.parametrize(
    "saved",
    [
        OUTPUT,
        "\ufeff" + OUTPUT.replace("\n", "\r\n") + "\r\n",
        OUTPUT.replace("\n", "\r") + "\r",
        f"```\n{OUTPUT}\n```",
        repr(OUTPUT),
        json.dumps(OUTPUT),
        json.dumps({"level": "info", "output": OUTPUT}),
        json.dumps({"time": "12:00:01", "data": {"raw": OUTPUT}}),
        json.dumps({"text": [OUTPUT]}),
        json.dumps({"choices": [{"text": OUTPUT}]}),
        f"INFO 08-05 12:00:01 [logger.py:41] request 'a1': output: {OUTPUT!r}, finish: 'stop'",
        "time=12:00:01 level=DEBUG prompt=" + json.dumps(OUTPUT).replace("<", "\\u003c") + " n=1",
        "2025-08-05 12:00:01 DEBUG raw " + OUTPUT.replace("\n", "\\n"),
    ],
)
def test_output_is_read_out_of_a_log(encoding, saved):
    assert encoding.parse(read_output(saved.encode())).text == OUTPUT


@pytest.mark.parametrize(
    "text",
    [
        '<|channel|>commentary to=functions.f<|message|>{"text":"a\\nb"}<|call|>',
        "<|channel|>final<|message|>Use \\nabla and \\partial.<|return|>",
        "<|channel|>final<|message|>Type \\n\nfor a line break.<|return|>",
        "<|channel|>final<|message|>HTTP ends lines with\r\nbut we use\n.<|return|>",
        "<|channel|>final<|message|>$a \\neq b \\times c$<|return|>",
        "<|channel|>final<|message|>It is in C:\\new\\table<|return|>",
        "It's 'three'.<|return|>",
        '{"jars": 3}',
        "3 jars",
        "```python\nprint(3)\n```",
    ],
)
def test_output_that_only_looks_escaped_or_logged_is_left_alone(text):
    assert read_output(text) == text


def test_a_guess_about_escapes_is_reported():
    guesses = []
    prompt = "<|start|>system<|message|>Hi.\n\nReasoning: low<|end|>"
    assert read_output(prompt.replace("\n", "\\n"), "out.txt", on_guess=guesses.append) == prompt
    assert len(guesses) == 1
    assert "out.txt" in guesses[0]


def test_a_number_that_is_no_token_is_named():
    with pytest.raises(FileError, match="-100, at position 1, is no token id"):
        read_output("[5, -100]")


@pytest.mark.parametrize(
    "text",
    [
        "ERROR is a log level.<|return|>",
        "12:30:45 is the time.<|end|><|start|>assistant<|channel|>final<|message|>Yes<|return|>",
        "12:30:45 ERROR means that the disk is full.<|return|>",
        "output: 3 jars<|return|>",
        '<|channel|>analysis<|message|>\\n<|end|><|start|>assistant to=f<|message|>["b\\nc"]',
        "<|channel|>analysis to=python<|message|>print('a\\nb')<|call|>",
        '{"question": "How many?", "answer": "3"}',
        "curl x -d '{\"a\": 1}' does it.<|return|>",
        "data: is how an event starts.",
    ],
)
def test_what_a_model_may_write_is_not_taken_for_a_log_or_a_wrapper(text):
    assert read_outputs(text) == [Output(text, "text")]


def test_every_change_is_told_and_an_exact_reading_makes_none():
    logged = f"INFO:root:raw {OUTPUT}"
    for saved in (OUTPUT.replace("\n", "\r\n"), f"```\n{OUTPUT}\n```", json.dumps(OUTPUT), logged):
        guesses = []
        assert read_output(saved, on_guess=guesses.append) == OUTPUT
        assert len(guesses) == 1
        assert read_output(f"\n{saved}\n", exact=True) == f"\n{saved}\n"
    assert read_output("1, 2\n", exact=True) == [1, 2]


def test_each_entry_of_a_log_is_an_output():
    entries = ["started", f"output: {OUTPUT!r}", "idle", f"raw {OUTPUT}", "stopped"]
    outputs = read_outputs("".join(f"INFO 12:00:01 {entry}\n" for entry in entries))
    assert [(o.label, o.value) for o in outputs] == [("line 2", OUTPUT), ("line 4", OUTPUT)]


def test_as_ids_a_quoted_token_stays_text(encoding):
    (output,) = read_outputs("<|channel|>final<|message|>End with `<|call|>`.<|return|>")
    parsed = encoding.parse(output.tokens(encoding))
    assert (parsed.messages[0].text, parsed.diagnostics) == ("End with `<|call|>`.", [])
