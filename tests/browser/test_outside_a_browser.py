import asyncio
from types import SimpleNamespace

import pytest

import harmony.browser
from harmony import InputError, Message
from harmony.browser.page.servers import speak
from tests.browser.samples import cards_of


def test_natively_the_bridge_names_what_to_use_instead():
    with pytest.raises(harmony.browser.BridgeError, match=r"harmony\.worker\.load_model"):
        asyncio.run(harmony.browser.load_model("someone/model"))


@pytest.mark.parametrize(
    ("role", "channel", "recipient"),
    [
        ("assistant", "analysis", None),
        ("assistant", "final", "functions.f"),
        ("user", "final", None),
    ],
)
def test_only_an_answer_is_ever_sent_to_be_spoken(role, channel, recipient):
    message = (
        Message.from_role_and_content(role, "Hi").with_channel(channel).with_recipient(recipient)
    )
    with pytest.raises(InputError, match="Only a final answer"):
        asyncio.run(speak(SimpleNamespace(files=None), {}, cards_of([message])[0], "default", ""))
