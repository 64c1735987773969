"""Which messages of a row a model may learn. Each check raises an `InputError` with the reason."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from harmony.calls import text_of_part
from harmony.chat import Message, Role
from harmony.chat.message import is_call
from harmony.errors import InputError
from harmony.files.reading import Reading
from harmony.render.history import last_turn_start
from harmony.wire.requests.answers import CODE, is_unparsed_harmony
from harmony.wire.requests.marks import MESSAGE_MARKS

# The markup of any chat format. A model that learnt it as text would write it to its users.
_MARKUP = re.compile(
    r"<\|[a-z_0-9]+\|>"
    r"|</?(?:think|thinking|reasoning|tool_call|tool_response|function_?call)>|<function="
)
_MISTRAL_CALLS = "[TOOL_CALLS]"
_CODE = re.compile(CODE, re.DOTALL)
_ASSISTANT = Role.ASSISTANT
_USER = Role.USER


class AssistantTurn(NamedTuple):
    """The indexes of a user's message, if there is one, and of the assistant's up to the next."""

    question: int | None
    replies: list[int]


def check_marks(reading: Reading, kept_columns: Collection[str]) -> None:
    """Refuse a row that is marked as bad, or that has a mark which could not be read.

    A column that is kept goes to the user's own trainer, which is left to make sense of it.
    """
    for objection in reading.objections:
        if objection.field not in kept_columns:
            raise objection
    for loss in reading.losses:
        place, _, key = (loss.field or "").rpartition(".")
        is_misspelt_weight = str(loss).endswith('Did you mean "weight"?')
        # Such as a weight on one call, or on one part of a text.
        if place.endswith("]") and (key in MESSAGE_MARKS or is_misspelt_weight):
            raise InputError(f"{loss.field}: this mark cannot be obeyed.", field=loss.field)


def taught_messages(reading: Reading) -> set[int]:
    """The indexes of the assistant's messages that a chat teaches. There is at least one."""
    messages = reading.conversation.messages
    turns = turns_of(messages)
    if not turns:
        raise InputError("the chat has no assistant message, so there is nothing to learn.")
    taught: set[int] = set()
    for number, turn in enumerate(turns, 1):
        wanted = [index for index in turn.replies if index not in reading.untaught]
        if wanted and _is_an_example(reading, turn, is_last=number == len(turns)):
            _check_text(messages, wanted, number)
            taught.update(wanted)
    if not taught:
        raise InputError(
            "no assistant message is taught, so there is nothing to learn: each has weight 0 "
            "or is part of the prompt."
        )
    return taught


def check_reply(reading: Reading, first: int, *, is_good: bool) -> None:
    """Check a reply that is learnt or unlearnt as a whole: the messages from index `first` on."""
    messages = reading.conversation.messages
    indexes = [at for at in range(first, len(messages)) if messages[at].author.role == _ASSISTANT]
    check_prompt(messages, first)
    if not reading.cut_short.isdisjoint(indexes):
        raise _cut_short(indexes)
    if not reading.untaught.isdisjoint(indexes):
        raise InputError("the reply is marked as not to be taught, so there is nothing to learn.")
    if is_good:
        _check_text(messages, indexes, len(turns_of(messages)))


def check_prompt(messages: Sequence[Message], reply_index: int) -> None:
    """Refuse a reply, at this index, that answers nothing."""
    turn_start = last_turn_start(messages[:reply_index])
    _check_question(messages, turn_start - 1 if turn_start else None)


def turns_of(messages: Sequence[Message]) -> list[AssistantTurn]:
    turns: list[AssistantTurn] = []
    question = None
    for index, message in enumerate(messages):
        role = message.author.role
        if role == _USER:
            question = index
        elif role == _ASSISTANT:
            if not turns or turns[-1].question != question:
                turns.append(AssistantTurn(question, []))
            turns[-1].replies.append(index)
    return turns


def _check_question(messages: Sequence[Message], index: int | None) -> None:
    if index is None:
        raise InputError("it has no prompt: no user's message comes before the reply.")
    if not messages[index].text.strip():
        raise InputError("its prompt is empty.", message_index=index)


def _is_an_example(reading: Reading, turn: AssistantTurn, is_last: bool) -> bool:
    """An earlier turn that is no example stays as history. The last one is what the row is for."""
    messages = reading.conversation.messages
    if not reading.cut_short.isdisjoint(turn.replies):
        if is_last:
            raise _cut_short(turn.replies)
        return False
    if turn.question is None and not is_last:
        # A greeting, which only instructions can have asked for.
        before = messages[: turn.replies[0]]
        return any(text_of_part(part) for message in before for part in message.content)
    _check_question(messages, turn.question)
    return True


def _cut_short(indexes: list[int]) -> InputError:
    return InputError(
        "the reply was cut short, and would teach the model to stop there.",
        message_index=indexes[-1],
    )


def _check_text(messages: Sequence[Message], indexes: list[int], turn: int) -> None:
    """Check what one turn teaches."""
    for index in indexes:
        message = messages[index]
        # A call's arguments may be a file, with anything in it.
        is_prose = message.recipient is None or not is_call(_ASSISTANT, message.recipient)
        markup = _markup_in(message) if is_prose else None
        if markup:
            raise InputError(
                f"the assistant's turn {turn} holds {markup}, which would be taught as text. "
                "Remove it, or quote it in backticks if it is meant.",
                message_index=index,
            )
    _check_ending(messages, indexes[-1], turn)


def _check_ending(messages: Sequence[Message], index: int, turn: int) -> None:
    """A model that learns an empty answer, or none, learns to say nothing."""
    last = messages[index]
    has_text = bool(last.text.strip())
    if has_text and last.channel != "analysis":
        return
    goes_on = index + 1 < len(messages) and messages[index + 1].author.role == _ASSISTANT
    if not goes_on and not is_call(_ASSISTANT, last.recipient):
        fault = "has reasoning but no answer" if has_text else "is an empty answer"
        raise InputError(
            f'the assistant\'s turn {turn} {fault}. Check its "content", or give it weight 0.',
            message_index=index,
        )


def may_hold_markup(text: str) -> bool:
    return ("<" in text and _MARKUP.search(text) is not None) or _MISTRAL_CALLS in text


def _markup_in(message: Message) -> str | None:
    """A control token or a tag that stands outside code, or the words for stripped Harmony."""
    text = message.text
    if may_hold_markup(text):
        outside_code = _CODE.sub("", text)
        found = _MARKUP.search(outside_code)
        if found:
            return found[0]
        return _MISTRAL_CALLS if _MISTRAL_CALLS in outside_code else None
    if message.channel != "analysis" and is_unparsed_harmony(text):
        return "Harmony without its control tokens"
    return None
