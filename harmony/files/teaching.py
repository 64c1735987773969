"""Which messages of a row a model may learn. Each check raises an `InputError` with the reason."""

import re
from collections.abc import Collection, Sequence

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
    r"|\[TOOL_CALLS\]"
)
_CODE = re.compile(CODE, re.DOTALL)
_ASSISTANT = Role.ASSISTANT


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
    ends = turn_ends(messages)
    if not ends:
        raise InputError("the chat has no assistant message, so there is nothing to learn.")
    taught: set[int] = set()
    start = 0
    for turn, end in enumerate(ends, 1):
        indexes = [
            index for index in range(start, end) if messages[index].author.role == _ASSISTANT
        ]
        is_last = end == ends[-1]
        if _is_turn_taught(reading, indexes, is_last):
            wanted = [index for index in indexes if index not in reading.untaught]
            _check_text(messages, wanted, turn)
            taught.update(wanted)
        start = end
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
        _check_text(messages, indexes, len(turn_ends(messages)))


def check_prompt(messages: Sequence[Message], reply_index: int) -> None:
    """Refuse a reply that answers nothing."""
    turn_start = last_turn_start(messages[:reply_index])
    if turn_start == 0:
        raise InputError("it has no prompt: no user's message comes before the reply.")
    if not messages[turn_start - 1].text.strip():
        raise InputError("its prompt is empty.", message_index=turn_start - 1)


def turn_ends(messages: Sequence[Message]) -> list[int]:
    """The index after the last assistant message between one user message and the next."""
    ends: list[int] = []
    is_same_turn = False
    for end, message in enumerate(messages, 1):
        role = message.author.role
        if role == _ASSISTANT and is_same_turn:
            ends[-1] = end
        elif role == _ASSISTANT:
            ends.append(end)
            is_same_turn = True
        elif role == Role.USER:
            is_same_turn = False
    return ends


def _is_turn_taught(reading: Reading, indexes: list[int], is_last: bool) -> bool:
    """An earlier turn that is no example stays as history. The last one is what the row is for."""
    messages = reading.conversation.messages
    wanted = [index for index in indexes if index not in reading.untaught]
    if not wanted:
        return False
    if not reading.cut_short.isdisjoint(wanted):
        if is_last:
            raise _cut_short(wanted)
        return False
    before = messages[: indexes[0]]
    if not is_last and last_turn_start(before) == 0:
        # A greeting, which only instructions can have asked for.
        return any(text_of_part(part) for message in before for part in message.content)
    check_prompt(messages, indexes[0])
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
        if is_call(_ASSISTANT, message.recipient):
            continue  # Its arguments may be a file, with anything in it.
        markup = _markup_in(message.text)
        if markup:
            raise InputError(
                f"the assistant's turn {turn} holds {markup}, which would be taught as text. "
                "Remove it, or quote it in backticks if it is meant.",
                message_index=index,
            )
    last = messages[indexes[-1]]
    following = messages[indexes[-1] + 1 : indexes[-1] + 2]
    goes_on = any(message.author.role == _ASSISTANT for message in following)
    if goes_on or is_call(_ASSISTANT, last.recipient):
        return
    # A model that learns an empty answer, or none, learns to say nothing.
    if last.channel == "analysis" or not last.text.strip():
        fault = "has reasoning but no answer" if last.text.strip() else "is an empty answer"
        raise InputError(
            f'the assistant\'s turn {turn} {fault}. Check its "content", or give it weight 0.',
            message_index=indexes[-1],
        )


def _markup_in(text: str) -> str | None:
    """A control token or a tag that stands outside code, or the words for stripped Harmony."""
    if ("<" in text or "[TOOL_CALLS]" in text) and _MARKUP.search(text):
        found = _MARKUP.search(_CODE.sub("", text))
        return found[0] if found else None
    return "Harmony without its control tokens" if is_unparsed_harmony(text) else None
