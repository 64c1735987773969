import pytest

from harmony import DeveloperContent, Message, SystemContent
from tests.browser.samples import OPTIONS, cards_of, rendered
from tests.inference.scripted import FINAL, Wire, continuation
from tests.support import assistant, tool_chat, user

THREE_TURNS = [
    *(
        message
        for n in "12"
        for message in (user(n), assistant("Hm.", "analysis"), assistant("Yes.", "final"))
    ),
    user("3"),
]
WITH_A_FORMAT = [
    Message.from_role_and_content("system", SystemContent()),
    Message.from_role_and_content(
        "developer", DeveloperContent().with_response_format("any", {"type": "object"})
    ),
    user("Go"),
]


@pytest.mark.parametrize("dialect", ["reference", "oss", "template"])
@pytest.mark.parametrize(
    ("messages", "mode"),
    [
        (THREE_TURNS, "completion"),
        (tool_chat().messages[:-1], "completion"),
        (WITH_A_FORMAT, "completion"),
        ([*THREE_TURNS, assistant("Well", "final")], "prefill"),
    ],
)
def test_a_run_sends_the_very_prompt_that_the_page_shows(ask, encoding, messages, mode, dialect):
    options = {**OPTIONS, "mode": mode, "dialect": dialect}
    wire = Wire("vllm", encoding, lambda *asked: continuation(*asked, FINAL + "{}<|return|>"))
    with wire.serve() as url:
        worker = {"url": url, "key": "", "model": None}
        ending = ask(
            "runs.run", messages=cards_of(messages), options=options, sampling={}, worker=worker
        )
    assert (ending["outcome"], ending["model"]) == ("finished", "openai/gpt-oss-20b")
    assert wire.requests[0]["prompt"] == rendered(encoding, messages, options).tokens
