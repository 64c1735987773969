"""The rows of chat datasets: ShareGPT, Alpaca, BFCL, and TRL's prompts, completions and pairs."""

import re
from collections.abc import Mapping
from typing import Any

from harmony.files.reading import Reading, ReadOptions, new_history, reading_of
from harmony.files.records import is_message, value_or_none
from harmony.files.shapes.view import MESSAGE_COLUMNS, RowView
from harmony.wire.requests import known_fields
from harmony.wire.requests.answers import add_reply_text
from harmony.wire.requests.content import text_of
from harmony.wire.requests.history import History
from harmony.wire.requests.node import Node
from harmony.wire.requests.openai import (
    add_assistant,
    add_calls_in_content,
    add_item,
    add_result,
    add_settings,
)

PROMPT_COLUMNS = ("prompt", "instruction", "question", "query", "problem", "input")
_REPLY_COLUMNS = ("completion", "output", "response")
# Beside a prompt of messages, these two are for a reward function to check a reply against.
ANSWER_COLUMNS = (*_REPLY_COLUMNS, "answer", "solution")
USER_COLUMNS = ("user", "human")
ASSISTANT_COLUMNS = ("assistant", "gpt", "bot", "ai")

_REASONING_COLUMNS = ("reasoning", "thinking", "reasoning_content", "analysis")
_SPEAKERS = {
    **dict.fromkeys(USER_COLUMNS, "user"),
    **dict.fromkeys((*ASSISTANT_COLUMNS, "chatgpt", "model", "bing", "bard"), "assistant"),
    **dict.fromkeys(("observation", "tool", "function"), "tool"),
    **dict.fromkeys(("function_response", "tool_response"), "tool"),
    **dict.fromkeys(("function_call", "tool_call"), "call"),
    **dict.fromkeys(("system", "developer"), "system"),
}
# The transcripts of Anthropic's hh-rlhf, and of the many datasets made after it.
_TRANSCRIPT_TURN = re.compile(r"(?:\A\s*|\n\n)(Human|Assistant): ?")
_LIST_OF_OBJECTS = re.compile(r'\s*\[\s*{\s*"')


def is_sharegpt(row: RowView) -> bool:
    return "from" in row.message_keys


def read_sharegpt(row: RowView, options: ReadOptions) -> Reading:
    history = new_history()
    turns = row.required_messages()
    add_settings(row.node, history)
    for turn in turns.items():
        _add_sharegpt_turn(turn, history)
    return reading_of(history, options)


def is_bfcl(row: RowView) -> bool:
    """Its question is a list of turns, each of which is a list of messages."""
    question = row.fields.get("question")
    if not isinstance(question, list):
        return False
    return row.has("function") or (bool(question) and isinstance(question[0], list))


def read_bfcl(row: RowView, options: ReadOptions) -> Reading:
    history = new_history()
    add_settings(row.node, history)
    history.declared.add_tools(row.node.get("function"))
    for turn in row.node.get("question").decoded().items():
        _add_messages(turn, history)
    return reading_of(history, options)


def is_alpaca(row: RowView) -> bool:
    return not row.message_list


def is_completion(row: RowView) -> bool:
    if row.message_list:  # Beside a whole chat, a column of answers is a copy or a reference.
        last = row.messages[-1] if row.messages else {}
        awaits_reply = last.get("role", last.get("from")) in ("user", "human", "tool")
        return awaits_reply and row.has("completion", "response")
    return row.has("prompt") or (row.has(*PROMPT_COLUMNS) and row.has(*ANSWER_COLUMNS))


def read_completion(row: RowView, options: ReadOptions) -> Reading:
    """A prompt, with or without its answer. Only the answer is taught."""
    history = new_history()
    prompt_is_chat = _holds_messages(row.node.get("prompt"))
    answer = row.node.first(*(_REPLY_COLUMNS if prompt_is_chat else ANSWER_COLUMNS))
    add_settings(row.node, history)
    _add_prompt(row.node, history)
    if answer:
        _add_reasoning_columns(row.node, history)
        _add_answer(answer, history)
    # A row with an empty `completion` lacks its answer. One with no such column never had one.
    is_prompt_only = not answer and row.has("prompt") and "completion" not in row.fields
    return reading_of(history, options)._replace(is_prompt_only=is_prompt_only)


def is_speakers(row: RowView) -> bool:
    """A request has a `user` too, which is an id. So the assistant must have a column as well."""
    return not row.message_list and any(column in row.fields for column in ASSISTANT_COLUMNS)


def read_speakers(row: RowView, options: ReadOptions) -> Reading:
    history = new_history()
    add_settings(row.node, history)
    history.add_user(_cell_text(row.node.first(*USER_COLUMNS)))
    answer = row.node.first(*ASSISTANT_COLUMNS)
    if answer:
        _add_reasoning_columns(row.node, history)
        _add_answer(answer, history)
    return reading_of(history, options)


def is_preference(row: RowView) -> bool:
    """`"rejected": true` is a mark on the row, not an answer."""
    return isinstance(row.node.first("chosen", "rejected").value, str | list | Mapping)


def read_preference(row: RowView, options: ReadOptions) -> Reading:
    chosen = _read_side(row.node, row.node.get("chosen"), options)
    rejected = _read_side(row.node, row.node.get("rejected"), options)
    # The prompt was read for both sides, and so has given each of its warnings twice.
    losses = {str(loss): loss for loss in (*chosen.losses, *rejected.losses)}
    return chosen._replace(rejected=rejected.conversation, losses=tuple(losses.values()))


def _read_side(row: Node, answer: Node, options: ReadOptions) -> Reading:
    if not answer:
        raise answer.error('a preference needs both "chosen" and "rejected".')
    history = new_history()
    add_settings(row, history)
    if not _repeats_prompt(row, answer):
        _add_prompt(row, history)
    _add_answer(answer, history)
    return reading_of(history, options)


def _repeats_prompt(row: Node, answer: Node) -> bool:
    """Many datasets keep the whole chat in `chosen`, and its start in `prompt` as well."""
    if not _holds_messages(answer):
        return _is_transcript(answer)
    messages = answer.value if isinstance(answer.value, list) else [answer.value]
    if _role_of(messages[0]) in ("assistant", "call"):
        return False
    prompt = row.first(*PROMPT_COLUMNS)
    return not _holds_messages(prompt) or messages[: len(prompt.value)] == prompt.value


def _role_of(message: Mapping[str, Any]) -> str | None:
    speaker = message.get("role") or message.get("from") or "assistant"
    return _SPEAKERS.get(str(speaker).lower())


def _add_prompt(row: Node, history: History) -> None:
    prompt = row.first(*PROMPT_COLUMNS)
    if not prompt or _holds_messages(row.first(*MESSAGE_COLUMNS)):
        prompt = row.first(*MESSAGE_COLUMNS)
    if not prompt:
        raise row.error('it has no "prompt" for its answer.')
    with history.marked(is_taught=False):
        if _holds_messages(prompt):
            _add_messages(prompt, history)
        elif _is_transcript(prompt):
            _add_transcript(prompt, history)
        else:
            _add_earlier_exchanges(row, history)
            history.add_user(_question_with_context(row, prompt))


def _add_earlier_exchanges(row: Node, history: History) -> None:
    """LLaMA-Factory's `history`: pairs of a question and its answer."""
    for exchange in row.get("history").decoded().items():
        for position, said in enumerate(exchange.items()):
            if position % 2 == 0:
                history.add_user(said.text())
            else:
                add_reply_text(said.text(), said, history)


def _question_with_context(row: Node, prompt: Node) -> str:
    """Alpaca and Dolly keep the text that an instruction is about in a column of its own."""
    texts = [_cell_text(prompt)]
    context = row.first("input", "context")
    if row.mapping().get("instruction") is not None and context is not prompt:
        texts.append(_cell_text(context))
    return "\n\n".join(text for text in texts if text)


def _add_reasoning_columns(row: Node, history: History) -> None:
    for column in _REASONING_COLUMNS:
        if isinstance(row.get(column).value, str):
            history.add_reasoning(row.get(column).text())


def _add_answer(answer: Node, history: History) -> None:
    if _holds_messages(answer):
        _add_messages(answer, history)
    elif _is_transcript(answer):
        _add_transcript(answer, history)
    else:
        add_reply_text(_cell_text(answer), answer, history)


def _cell_text(cell: Node) -> str:
    """A table gives a cell that holds only digits as a number."""
    return str(cell.take()) if type(cell.value) in (int, float) else text_of(cell)


def _holds_messages(node: Node) -> bool:
    """Whether it is a message or a list of them. If it is such a list in a string, it is decoded.

    An answer may itself be JSON, so a string holds messages only if all its items have roles.
    """
    value = node.value
    if isinstance(value, str) and _LIST_OF_OBJECTS.match(value):
        value = value_or_none(value)
        if not (isinstance(value, list) and all(map(is_message, value))):
            return False
        node.decoded()
    first = value[0] if isinstance(value, list) and value else value
    return is_message(first)


def _is_transcript(node: Node) -> bool:
    if not isinstance(node.value, str):
        return False
    return "\n\nAssistant:" in node.value and node.value.lstrip().startswith("Human:")


def _add_transcript(transcript: Node, history: History) -> None:
    # As a prompt, it ends with the assistant's name, for the model to go on from.
    _, *pieces = _TRANSCRIPT_TURN.split(transcript.text().removesuffix("\n\nAssistant:"))
    for speaker, said in zip(pieces[::2], pieces[1::2], strict=True):
        if speaker == "Human":
            history.add_user(said)
        else:
            add_reply_text(said, transcript, history)


def _add_messages(messages: Node, history: History) -> None:
    for message in messages.items() if isinstance(messages.value, list) else [messages]:
        if isinstance(message.value, Mapping) and message.value.get("from") is not None:
            _add_sharegpt_turn(message, history)
        else:
            add_item(message, history)


def _add_sharegpt_turn(turn: Node, history: History) -> None:
    speaker = turn.ignore(known_fields.MESSAGE | {"markdown"}).get("from")
    said = turn.get("value")
    role = _SPEAKERS.get(speaker.text().strip().lower())
    if role is None:
        raise speaker.error(f'"{speaker.text()}" is no speaker. Use human, gpt or system.')
    with history.marked_as(turn):
        if role == "system":
            history.add_instructions(said.text())
        elif role == "user":
            history.add_user(said.text(), turn.get("name").optional_text())
        elif role == "tool":
            add_result(turn, said, history)
        elif role == "call":
            add_calls_in_content(turn, said, history)
        else:
            if not turn.get("tool_calls"):
                said.text()  # Only a turn with calls may lack its text.
            add_assistant(turn, said, history)
