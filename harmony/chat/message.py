"""Authors, messages and conversations."""

import json
from collections.abc import Iterator, Sequence
from enum import Enum
from typing import Any

from harmony import display
from harmony.chat.content import Content, TextContent, content_from_dict
from harmony.chat.model import Model, made_by
from harmony.errors import InputError
from harmony.nesting import load_json

_HEADER_FIELDS = ("channel", "recipient", "content_type")

# Recipients that are parties to the conversation.
NOT_TOOLS = ("all", "assistant", "user", "developer", "system")


class Role(str, Enum):
    USER = "user"
    ASSISTANT = "assistant"
    SYSTEM = "system"
    DEVELOPER = "developer"
    TOOL = "tool"

    @classmethod
    def _missing_(cls, value: object) -> "Role":
        raise ValueError(f"Unknown role: {value!r}")


class Author(Model):
    role: Role
    name: str | None = None

    @classmethod
    def new(cls, role: Role, name: str) -> "Author":
        return cls(role=role, name=name)


class Message(Model):
    author: Author
    content: list[Content] = made_by(list)
    channel: str | None = None
    recipient: str | None = None
    content_type: str | None = None

    @classmethod
    def from_author_and_content(cls, author: Author, content: str | Content) -> "Message":
        return cls(author=author, content=[_as_content(content)])

    @classmethod
    def from_role_and_content(cls, role: Role, content: str | Content) -> "Message":
        return cls.from_author_and_content(Author(role=role), content)

    @classmethod
    def from_role_and_contents(cls, role: Role, contents: Sequence[Content]) -> "Message":
        return cls(author=Author(role=role), content=list(contents))

    def adding_content(self, content: str | Content) -> "Message":
        self.content.append(_as_content(content))
        return self

    def with_channel(self, channel: str) -> "Message":
        self.channel = channel
        return self

    def with_recipient(self, recipient: str) -> "Message":
        self.recipient = recipient
        return self

    def with_content_type(self, content_type: str) -> "Message":
        self.content_type = content_type
        return self

    @property
    def text(self) -> str:
        """The text parts, joined. System and developer settings are not text."""
        if len(self.content) == 1 and type(only := self.content[0]) is TextContent:
            return only.text
        return "".join(part.text for part in self.content if isinstance(part, TextContent))

    def to_dict(self, *, lossless: bool = False) -> dict[str, Any]:
        """Harmony JSON. The reference leaves out system settings that are None, so they come
        back as their defaults; `lossless` writes them."""
        data: dict[str, Any] = {
            "role": self.author.role,
            "name": self.author.name,
            "content": [
                {**part.to_dict(), **part._switched_off()} if lossless else part.to_dict()
                for part in self.content
            ],
        }
        for field in _HEADER_FIELDS:
            if (value := getattr(self, field)) is not None:
                data[field] = value
        return data

    def to_json(self) -> str:
        return json.dumps(self.to_dict())

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Message":
        author = Author(role=Role(data["role"]), name=data.get("name"))
        raw = data["content"]
        parts = [_as_content(raw)] if isinstance(raw, str) else list(map(content_from_dict, raw))
        return cls(author=author, content=parts, **{key: data.get(key) for key in _HEADER_FIELDS})

    def _repr_html_(self) -> str:
        return display.messages_html([self.to_dict()])


class Conversation(Model):
    messages: list[Message] = made_by(list)

    @classmethod
    def from_messages(cls, messages: Sequence[Message]) -> "Conversation":
        return cls(messages=list(messages))

    def __iter__(self) -> Iterator[Message]:
        return iter(self.messages)

    def to_dict(self, *, lossless: bool = False) -> dict[str, Any]:
        return {"messages": [message.to_dict(lossless=lossless) for message in self.messages]}

    def to_json(self) -> str:
        return json.dumps(self.to_dict())

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Conversation":
        messages: list[Message] = []
        try:
            for message in data["messages"]:
                messages.append(Message.from_dict(message))
        except InputError as error:
            error.message_index = len(messages)
            raise
        return cls(messages=messages)

    @classmethod
    def from_json(cls, payload: str) -> "Conversation":
        return cls.from_dict(load_json(payload))

    def _repr_html_(self) -> str:
        return display.messages_html(self.to_dict()["messages"])


def is_call(role: Role, recipient: str | None) -> bool:
    """Whether a message with this header asks a tool to run."""
    return recipient is not None and role == Role.ASSISTANT and recipient not in NOT_TOOLS


def plain_message(
    role: Role,
    content: str | list[Content],
    name: str | None = None,
    channel: str | None = None,
    recipient: str | None = None,
    content_type: str | None = None,
) -> Message:
    """A message from values that are known to be right. Skipping the checks is much quicker."""
    parts = [TextContent._with_state({"text": content})] if isinstance(content, str) else content
    return Message._with_state(
        {
            "author": Author._with_state({"role": role, "name": name}),
            "content": parts,
            "channel": channel,
            "recipient": recipient,
            "content_type": content_type,
        }
    )


def _as_content(content: str | Content) -> Content:
    return TextContent(text=content) if isinstance(content, str) else content
