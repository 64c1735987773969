"""How our own commands, page and models make a prompt, unless they are told otherwise.

A bare encoding copies other programs token for token, with all that they lose. What we send to a
model or a trainer loses nothing, and is the same whichever way the conversation came in.
"""

import time
from functools import lru_cache

from harmony.chat import Content, Conversation, Message, Role, SystemContent
from harmony.encoding import HarmonyEncoding

DIALECT = "reference"
SCHEMAS = "full"
MODE = "completion"

# A date is YYYY-MM-DD, one of these two, or None, which leaves it to the dialect: only the chat
# template's adds one.
TODAY = "today"
NO_DATE = "none"

# A live model is told the date. A file gets none, so that it is the same on any day.
LIVE_DATE = TODAY


@lru_cache(maxsize=32)
def for_model(encoding: HarmonyEncoding, date: str | None = None) -> HarmonyEncoding:
    """The encoding that renders what a model is run or trained on.

    Tools keep their types, unless `encoding` was given `schemas="reference"`. An instruction or a
    call that the chat template would drop is written as the reference writes it. If `date` is
    `NO_DATE`, the template's dialect adds no date; any other date is for `with_date` to set.
    """
    style = encoding._style._replace(keeps_every_message=True, may_add_date=date != NO_DATE)
    if style.schemas == "auto":
        style = style._replace(schemas=SCHEMAS)
    return encoding._with_style(style)


def resolve_date(date: str | None) -> str | None:
    return time.strftime("%Y-%m-%d") if date == TODAY else date


def with_date(conversation: Conversation, date: str | None) -> Conversation:
    """A conversation whose system message has `date`, if it had none. The original is unchanged."""
    date = resolve_date(date)
    if date is None or date == NO_DATE:
        return conversation
    messages = [_dated_message(message, date) for message in conversation.messages]
    return Conversation.model_construct(messages=messages)


def _dated_message(message: Message, date: str) -> Message:
    if message.author.role != Role.SYSTEM:
        return message
    content = [_dated_content(part, date) for part in message.content]
    return message.model_copy(update={"content": content})


def _dated_content(part: Content, date: str) -> Content:
    if isinstance(part, SystemContent) and not part.conversation_start_date:
        return part.model_copy(update={"conversation_start_date": date})
    return part
