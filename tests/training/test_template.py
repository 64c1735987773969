"""`dialect="template"` beside `apply_chat_template`, on random conversations."""

import random

import pytest
from jinja2 import TemplateError

from harmony import from_openai
from harmony.files import RowEncoder
from harmony.lint import lint
from tests.render.schemas import random_parameters
from tests.support import EFFORT, SEED
from tests.training.tokenizer import trl_template

TEXTS = ["Three jars.", " a\n\nb \n", 'Say "é" 🦀\\', "{}", "3", "中文", "x\r\n", "<b>&'</b>"]
VALUES = [1, 2.5, 1e-7, 1e22, True, None, "tin é", ["a", {"b": 1}]]
NAMES = ["count_jars", "label-jar", "open2"]


def random_row(chance):
    """With everything that the template loses, and at times something at which it raises."""

    def text():
        return chance.choice(TEXTS)

    def sometimes(share, **fields):
        return fields if chance.random() < share else {}

    def call():
        arguments = dict(zip("ab", chance.sample(VALUES, chance.randint(0, 2)), strict=False))
        function = {"name": chance.choice(NAMES), "arguments": arguments}
        return {"type": "function", "function": function}

    messages = [{"role": chance.choice(["system", "developer"]), "content": text()}]
    messages = messages[: chance.randint(0, 1)]
    for _ in range(chance.randint(1, 3)):
        messages.append({"role": "user", "content": text(), **sometimes(0.1, name="ann")})
        messages += [{"role": "developer", "content": text()}] * (chance.random() < 0.1)
        for _ in range(chance.choice([0, 0, 1, 2])):
            calls = [call() for _ in range(chance.choice([1, 1, 1, 2]))]
            said = sometimes(0.5, thinking=text()) | sometimes(0.15, content=text())
            messages.append({"role": "assistant", "tool_calls": calls, **said})
            messages += [{"role": "tool", "content": text()} for _ in calls]
        if chance.random() < 0.85:
            messages.append(
                {"role": "assistant", "content": text(), **sometimes(0.6, thinking=text())}
            )
    first_user = [message["role"] for message in messages].index("user")
    tools = [
        {"name": name, "description": chance.choice([*TEXTS, ""])}
        | sometimes(0.8, parameters=random_parameters(chance, plain=chance.random() < 0.5))
        for name in NAMES[: chance.randint(0, 3)]
    ]
    return {
        "messages": messages[
            : chance.choice([len(messages), chance.randint(first_user + 1, len(messages))])
        ],
        "tools": [{"type": "function", "function": tool} for tool in tools],
        "chat_template_kwargs": sometimes(0.3, reasoning_effort=chance.choice(["low", "high"]))
        | sometimes(0.2, model_identity="You count.")
        | sometimes(0.2, builtin_tools=chance.sample(["browser", "python"], chance.randint(1, 2))),
    }


def apply(tokenizer, row, **options):
    return tokenizer.apply_chat_template(
        row["messages"],
        tools=row["tools"],
        return_dict=True,
        **row["chat_template_kwargs"],
        **options,
    )


@pytest.fixture(scope="module")
def template(encoding):
    return encoding.with_options(dialect="template")


def test_the_tokens_are_the_templates_and_lint_knows_where_it_raises(template, tokenizer):
    chance, raised = random.Random(SEED), 0
    for _ in range(400 * EFFORT):
        row, awaits_reply = random_row(chance), chance.random() < 0.5
        conversation = from_openai(row, keep_reasoning=True)
        is_warned = "template-raises" in [finding.code for finding in lint(template, conversation)]
        try:
            theirs = apply(tokenizer, row, add_generation_prompt=awaits_reply)["input_ids"]
        except (TemplateError, TypeError):
            assert is_warned, row
            raised += 1
            continue
        ours = template.render_prompt(conversation, "completion" if awaits_reply else "training")
        assert ours.text == tokenizer.decode(theirs), row
        assert (ours.tokens, is_warned) == (theirs, False), row
        if awaits_reply:
            assert template.render_conversation_for_completion(conversation, "assistant") == theirs
        else:
            assert template.render_conversation(conversation) == theirs
    assert 0 < raised < 200 * EFFORT


def test_the_labels_are_the_mask_of_trls_training_template(template, tokenizer):
    row = {
        "messages": [
            {"role": "user", "content": "One?"},
            {"role": "assistant", "thinking": "First.", "content": "1"},
            {"role": "user", "content": "Two?"},
            {"role": "assistant", "tool_calls": [{"name": "f", "arguments": {"a": 1}}]},
            {"role": "tool", "content": "2"},
            {"role": "assistant", "thinking": "Second.", "content": "2"},
        ],
        "tools": [],
        "chat_template_kwargs": {},
    }
    options = {
        "chat_template": trl_template("gptoss_training"),
        "return_assistant_tokens_mask": True,
    }
    theirs, ours = apply(tokenizer, row, **options), RowEncoder(template)(row)
    assert ours["input_ids"] == theirs["input_ids"]
    assert [int(label != -100) for label in ours["labels"]] == theirs["assistant_masks"]
