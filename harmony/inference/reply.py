"""The assistant's reply in Harmony tokens: writing headers, and going back to sample again."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

from harmony.calls import Tool
from harmony.chat import Conversation, Message, Role
from harmony.encoding import HarmonyEncoding
from harmony.events import answer_text, with_text
from harmony.parse.header import CONSTRAIN_MARK
from harmony.tokens import CHANNEL, END, FIRST_SPECIAL, MESSAGE


def header_on(channel: str) -> Message:
    """The header of a message that is no call."""
    return Message.from_role_and_content(Role.ASSISTANT, "").with_channel(channel)


def header_of_call(tool: Tool) -> Message:
    if tool.is_built_in:
        return header_on("analysis").with_recipient(tool.recipient).with_content_type("code")
    header = header_on("commentary").with_recipient(tool.recipient)
    return header.with_content_type(f"{CONSTRAIN_MARK}json") if tool.takes_json else header


class ReplyEncoder:
    """Makes the tokens that we write for the model, as it would write them itself."""

    def __init__(self, encoding: HarmonyEncoding) -> None:
        self._encoding = encoding
        # `<|start|>assistant`
        self.start = encoding.render_conversation_for_completion(Conversation(), Role.ASSISTANT)

    def text(self, text: str) -> list[int]:
        """A control token that the text spells stays text."""
        return self._encoding.encode(text, disallowed_special=())

    def header(self, message: Message) -> list[int]:
        """The model writes the channel before the recipient, though a prompt has them reversed."""
        words = message.channel or ""
        if message.recipient:
            words += f" to={message.recipient}"
        tokens = [CHANNEL, *self.text(words)]
        if message.content_type:
            tokens += self._encoding.encode(f" {message.content_type}", allowed_special="all")
        return [*tokens, MESSAGE]

    def closed_message(self, message: Message) -> list[int]:
        """A whole message, and the start of the next."""
        return [*self.header(message), *self.text(message.text), END, *self.start]


class ReplyTokens:
    """The reply so far, from after the prompt's `<|start|>assistant`. Only `Turn` changes it."""

    def __init__(self, encoding: HarmonyEncoding) -> None:
        self._encoding = encoding
        self.encoder = ReplyEncoder(encoding)
        self.tokens: list[int] = []
        self._kept: list[Message] = []

    @property
    def answer(self) -> str:
        """The text of the kept messages that are not reasoning."""
        return answer_text(self._kept)

    def keep(self, channel: str, text: str) -> None:
        """Note a message that stays in the reply when a later one is sampled again."""
        self._kept.append(with_text(header_on(channel), text))

    def rewind(self) -> int:
        """Leave only the kept messages, well formed, and say how many tokens have not changed."""
        wanted = [token for message in self._kept for token in self.encoder.closed_message(message)]
        # Text can be cut into tokens in several ways. The model's way stands, and stays cached.
        unchanged = 0
        covered = 0
        for sampled, rendered in zip(_runs(self.tokens), _runs(wanted), strict=False):
            if self._encoding.decode_bytes(sampled) != self._encoding.decode_bytes(rendered):
                break
            unchanged += len(sampled)
            covered += len(rendered)
        self.tokens[unchanged:] = wanted[covered:]
        return unchanged


def _runs(tokens: Sequence[int]) -> list[list[int]]:
    """Each control token alone, and the text between them in one piece."""
    runs: list[list[int]] = []
    for is_control, run in groupby(tokens, lambda token: token >= FIRST_SPECIAL):
        if is_control:
            runs += [[token] for token in run]
        else:
            runs.append(list(run))
    return runs
