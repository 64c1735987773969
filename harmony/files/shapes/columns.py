"""The rows of chat datasets: ShareGPT, Alpaca, BFCL, and TRL's prompts, completions and pairs."""

import re
from collections.abc import Mapping
from typing import Any

from harmony.files.reading import Reading, ReadOptions, read_with
from harmony.files.records import is_message, value_or_none
from harmony.wire.requests import known_fields
from harmony.wire.requests.history import History
from harmony.wire.requests.node import Node
from harmony.wire.requests.openai import (
    add_assistant,
    add_call,
    add_item,
    add_result,
    add_settings,
    is_taught,
    split_think_tags,
    text_of,
    warn_of_control_tokens,
)

MESSAGE_COLUMNS = ("messages", "conversations", "conversation")
PROMPT_COLUMNS = ("prompt", "instruction", "question", "query", "problem", "input")
ANSWER_COLUMNS = ("completion", "output", "response", "answer", "solution")

_REASONING_COLUMNS = ("reasoning", "thinking", "reasoning_content", "analysis")
_SPEAKERS = {
    **dict.fromkeys(("human", "user"), "user"),
    **dict.fromkeys(("gpt", "chatgpt", "assistant", "model", "bot", "bing", "bard"), "assistant"),
    **dict.fromkeys(("observation", "tool", "function", "function_response"), "tool"),
    **dict.fromkeys(("function_call", "tool_call"), "call"),
    **dict.fromkeys(("system", "developer"), "system"),
}
# The transcripts of Anthropic's hh-rlhf, and of the many datasets made after it.
_TURN = re.compile(r"(?:\A\s*|\n\n)(Human|Assistant): ?")
_LABELS = {"true": True, "false": False, "1": True, "0": False}


def read_sharegpt(row: Node, turns: Node, options: ReadOptions) -> Reading:
    def fill(history: History) -> None:
        add_settings(row, history)
        for turn in turns.decoded().items():
            _add_sharegpt_turn(turn, history)

    return read_with(fill, options)


def read_bfcl(row: Node, options: ReadOptions) -> Reading:
    def fill(history: History) -> None:
        add_settings(row, history)
        history.declared.add_tools(row.get("function"))
        for turn in row.get("question").decoded().items():
            _add_messages(turn, history)

    return read_with(fill, options)


def read_completion(row: Node, options: ReadOptions) -> Reading:
    """A prompt, with or without its answer. Only the answer is taught."""
    # Beside messages in `prompt`, an `answer` or `solution` is for a reward function to check.
    is_chat = _holds_messages(row.get("prompt"))
    answer = row.first(*(ANSWER_COLUMNS[:3] if is_chat else ANSWER_COLUMNS))
    lacks_answer = not answer and "completion" in row.mapping()

    def fill(history: History) -> None:
        _add_prompt(row, history)
        for column in _REASONING_COLUMNS if answer else ():
            if isinstance(row.get(column).value, str):
                history.reason(row.get(column).text())
        if answer:
            _add_answer(answer, history)

    reading = read_with(fill, options)
    if answer:
        return reading._replace(label=label_of(row))
    return reading._replace(is_prompt_only=row.get("prompt").value is not None and not lacks_answer)


def read_preference(row: Node, options: ReadOptions) -> Reading:
    def read(answer: Node) -> Reading:
        def fill(history: History) -> None:
            _add_prompt(row, history, is_repeated=_repeats_prompt(row, answer))
            _add_answer(answer, history)

        if not answer:
            raise answer.error('a preference needs both "chosen" and "rejected".')
        return read_with(fill, options)

    chosen, rejected = read(row.get("chosen")), read(row.get("rejected"))
    losses = {str(loss): loss for loss in (*chosen.losses, *rejected.losses)}
    return chosen._replace(rejected=rejected.conversation, losses=tuple(losses.values()))


def label_of(row: Node) -> bool | None:
    """Whether an unpaired answer is good. Any other kind of label is a column like the rest."""
    label = row.first("label", "kto_tag")
    is_good = _LABELS.get(str(label.value).strip().lower()) if label else None
    if is_good is not None:
        label.take()
    return is_good


def _add_prompt(row: Node, history: History, *, is_repeated: bool = False) -> None:
    add_settings(row, history)
    if is_repeated:
        return
    fields = row.mapping()
    prompt = row.first(*PROMPT_COLUMNS)
    if not prompt or _holds_messages(row.first(*MESSAGE_COLUMNS)):
        prompt = row.first(*MESSAGE_COLUMNS)
    if not prompt:
        raise row.error('it has no "prompt" for its answer.')
    history.teaches = False
    if _holds_messages(prompt):
        _add_messages(prompt, history)
    elif _is_transcript(prompt):
        _add_transcript(prompt.text().removesuffix("\n\nAssistant:"), history)
    else:
        for exchange in row.get("history").decoded().items():  # LLaMA-Factory's.
            for at, said in enumerate(exchange.items()):
                (history.answer if at % 2 else history.ask)(said.text(), None)
        texts = [text_of(prompt)]
        if fields.get("instruction") is not None:
            context = row.first("input", "context")
            texts += [] if context is prompt else [text_of(context)]
        history.ask("\n\n".join(filter(None, texts)), None)
    history.teaches = True


def _add_answer(answer: Node, history: History) -> None:
    if _holds_messages(answer):
        _add_messages(answer, history)
    elif _is_transcript(answer):
        _add_transcript(answer.text(), history)
    else:
        is_number = type(answer.value) in (int, float)
        thought, said = split_think_tags(str(answer.take()) if is_number else text_of(answer))
        history.reason(thought)
        history.answer(said)
        warn_of_control_tokens(said, answer, history)


def _repeats_prompt(row: Node, answer: Node) -> bool:
    """Many datasets keep the whole chat in `chosen`, and its start in `prompt` as well."""
    if not _holds_messages(answer):
        return _is_transcript(answer)
    messages = answer.value if isinstance(answer.value, list) else [answer.value]
    if _SPEAKERS.get(str(_speaker(messages[0])).lower()) in ("assistant", "call"):
        return False
    prompt = row.first(*PROMPT_COLUMNS)
    return not _holds_messages(prompt) or messages[: len(prompt.value)] == prompt.value


def _speaker(message: Mapping[str, Any]) -> object:
    return message.get("role") or message.get("from") or "assistant"


def _holds_messages(node: Node) -> bool:
    """An answer may itself be JSON, so a string holds messages only if they have roles."""
    value = node.value
    if isinstance(value, str) and re.match(r'\s*\[\s*{\s*"', value):
        value = value_or_none(value)
        if not (isinstance(value, list) and all(map(is_message, value))):
            return False
        node.decoded()
    return is_message(value[0] if isinstance(value, list) and value else value)


def _is_transcript(node: Node) -> bool:
    value = node.value
    return (
        isinstance(value, str) and "\n\nAssistant:" in value and value.lstrip().startswith("Human:")
    )


def _add_transcript(text: str, history: History) -> None:
    _, *pieces = _TURN.split(text)
    for speaker, said in zip(pieces[::2], pieces[1::2], strict=True):
        (history.ask if speaker == "Human" else history.answer)(said, None)


def _add_messages(messages: Node, history: History) -> None:
    for message in messages.items() if isinstance(messages.value, list) else [messages]:
        is_sharegpt = isinstance(message.value, Mapping) and message.value.get("from") is not None
        (_add_sharegpt_turn if is_sharegpt else add_item)(message, history)


def _add_sharegpt_turn(turn: Node, history: History) -> None:
    speaker, said = turn.ignore(known_fields.MESSAGE | {"markdown"}).get("from"), turn.get("value")
    role = _SPEAKERS.get(speaker.text().strip().lower())
    teaches = history.teaches
    history.teaches &= is_taught(turn)
    if role is None:
        raise speaker.error(f'"{speaker.text()}" is no speaker. Use human, gpt or system.')
    if role == "system":
        history.instruct(said.text())
    elif role == "user":
        history.ask(said.text(), turn.get("name").optional_text())
    elif role == "tool":
        add_result(turn, said, history)
    elif role == "assistant":
        if not turn.get("tool_calls"):
            said.text()
        add_assistant(turn, said, history)
    else:
        history.reason(text_of(turn.first("thinking", "reasoning", "reasoning_content")))
        for call in said.items() if isinstance(said.decoded().value, list) else [said]:
            add_call(call, history)
    history.teaches = teaches
