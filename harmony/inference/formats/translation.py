"""Writes another kind of model's reasoning, answer and calls as Harmony, for the loop to read."""

from __future__ import annotations

from harmony.calls import Tool
from harmony.chat import Message
from harmony.events import Text
from harmony.inference.reply import ReplyEncoder, header_of_call, header_on
from harmony.inference.request import Request
from harmony.parse.header import CONSTRAIN_MARK
from harmony.parse.recipients import PREFIX
from harmony.tokens import CALL, END


def prefilled_answer(request: Request, encoder: ReplyEncoder) -> list[int]:
    """The opening of the reply. Such a model has no channels, so it can go on only an answer."""
    if not request.prefill:
        return []
    return encoder.header(header_on("final")) + encoder.text(request.prefilled_text)


class Translator:
    """Each method gives the tokens that carry a reply on. `header` is the open message's."""

    def __init__(self, request: Request, encoder: ReplyEncoder, header: Message | None) -> None:
        self._request = request
        self._encoder = encoder
        self._header = header
        # A message that the loop has opened must not be closed before it has its text.
        self._awaits_text = header is not None

    def text(self, text: Text) -> list[int]:
        channel = "final" if text.kind == "answer" else "analysis"
        if self._header and self._header.channel == channel:
            self._awaits_text = False
            return self._encoder.text(text.text)
        if self._awaits_text:
            return []
        return self._open(header_on(channel)) + self._encoder.text(text.text)

    def call_header(self, name: str) -> list[int]:
        """The name may be damaged or undeclared. That is for the loop to judge."""
        tool = self._request.find_tool(name) or Tool(PREFIX + name)
        return self._open(header_of_call(tool).with_content_type(f"{CONSTRAIN_MARK}json"))

    def arguments(self, text: str) -> list[int]:
        return self._encoder.text(text)

    def close(self) -> list[int]:
        """End the open message, if there is one, and start the next."""
        header = self._header
        self._header = None
        if header is None:
            return []
        return [CALL if header.recipient else END, *self._encoder.start]

    def _open(self, header: Message) -> list[int]:
        tokens = self.close()
        self._header = header
        self._awaits_text = False
        return tokens + self._encoder.header(header)
