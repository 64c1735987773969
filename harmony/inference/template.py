"""The chat template of a model that does not speak Harmony."""

from __future__ import annotations

import secrets
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from harmony.errors import InputError

# Messages, each with a `role` and its `content`.
Chat = list[dict[str, str]]


class TemplatePrompt(NamedTuple):
    tokens: list[int]
    text: str


class ChatTemplate(ABC):
    """A model's own tokenizer and template, wherever they run."""

    # What goes before the text that `apply` gives.
    first_tokens: Sequence[int] = ()

    async def render(self, chat: Chat, opening: str) -> TemplatePrompt:
        """The prompt for the assistant's next turn, and then the `opening` of that turn."""
        # Text that spells a control token is cut by a mark, and the halves are encoded apart.
        mark = secrets.token_hex()
        texts = [opening, *(message["content"] for message in chat)]
        spellings = await self.control_spellings("\n".join(texts))

        def guard(text: str) -> str:
            for spelling in spellings:
                text = text.replace(spelling, spelling[0] + mark + spelling[1:])
            return text

        chat = [{**message, "content": guard(message["content"])} for message in chat]
        try:
            text = await self.apply(chat)
        except InputError:
            if not chat or chat[0]["role"] != "system":
                raise
            # Gemma's template, for one, has no system role.
            text = await self.apply(merge_roles([{**chat[0], "role": "user"}, *chat[1:]]))
        pieces = (text + guard(opening)).split(mark)
        encoded = {piece: await self.encode(piece) for piece in set(pieces)}
        tokens = list(self.first_tokens)
        for piece in pieces:
            tokens += encoded[piece]
        return TemplatePrompt(tokens, "".join(pieces))

    @abstractmethod
    async def apply(self, chat: Chat) -> str:
        """The text of the prompt. A template that objects is an `InputError`."""

    @abstractmethod
    async def encode(self, text: str) -> list[int]:
        """The ids of the text, where the spelling of a control token is that token."""

    @abstractmethod
    async def control_spellings(self, text: str) -> set[str]:
        """The pieces of the text that `encode` would read as control tokens."""


def merge_roles(chat: Chat) -> Chat:
    """Many templates insist that the roles take turns."""
    groups: list[tuple[str, list[str]]] = []
    for message in chat:
        if not groups or groups[-1][0] != message["role"]:
            groups.append((message["role"], []))
        groups[-1][1].append(message["content"])
    return [{"role": role, "content": "\n\n".join(texts)} for role, texts in groups]
