"""A question with several choices, in the layouts of MMLU and GPQA."""

from collections.abc import Collection, Mapping, Sequence
from itertools import count, takewhile
from string import ascii_uppercase
from typing import Any, NamedTuple

from harmony.errors import InputError
from harmony.files.reading import Reading, ReadOptions, new_history, reading_of
from harmony.files.records import value_or_none
from harmony.files.shapes.view import RowView
from harmony.wire.requests.known_fields import LABELS

QUESTION_KEYS = ("question", "Question")

_LIST_COLUMNS = ("choices", "options")
_LETTER_COLUMNS = "abcdefghij"
_KNOWN_COLUMNS = LABELS | {"question", "answer", "subject", *_LIST_COLUMNS, *_LETTER_COLUMNS}


class MultipleChoice(NamedTuple):
    """`right` is the right choice's letter. If it `needs_shuffling`, that one is always first."""

    question: str
    choices: list[str]
    right: str
    needs_shuffling: bool = False


def plain_columns(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The fields that are present, named as a table's are: `Correct Answer` is `correct_answer`."""
    return {_plain_name(key): value for key, value in fields.items() if value is not None}


def known_columns(fields: Mapping[str, Any], more: Collection[str] = ()) -> list[str]:
    """Those that are asked, or that a model does without. Any other may be a passage it needs."""
    if "incorrect_answer_1" in plain_columns(fields):  # GPQA has dozens, on how it was made.
        return list(fields)
    return [key for key in fields if _plain_name(key) in _KNOWN_COLUMNS or _plain_name(key) in more]


def has_choices(fields: Mapping[str, Any]) -> bool:
    columns = plain_columns(fields)
    if not isinstance(columns.get("question"), str):
        return False
    if "incorrect_answer_1" in columns:
        return True
    return "answer" in columns and len(_choices_in(columns)) > 1


def read_multiple_choice(fields: Mapping[str, Any]) -> MultipleChoice:
    columns = plain_columns(fields)
    question = columns["question"].strip()
    if "incorrect_answer_1" not in columns:
        choices = _choices_in(columns)
        return MultipleChoice(question, choices, _right_letter(columns["answer"], choices))
    if "correct_answer" not in columns:
        raise InputError('it has no "Correct Answer".')
    wrong = takewhile(columns.__contains__, (f"incorrect_answer_{number}" for number in count(1)))
    choices = [str(columns[key]).strip() for key in ("correct_answer", *wrong)]
    return MultipleChoice(question, choices[: len(ascii_uppercase)], "A", needs_shuffling=True)


def with_choices(question: str, choices: Sequence[str]) -> str:
    lines = [f"({letter}) {text}" for letter, text in zip(ascii_uppercase, choices, strict=False)]
    return "\n".join([question, "", *lines])


def read_row(row: RowView, options: ReadOptions) -> Reading:
    """The question with its lettered choices, and the right letter as the reply."""
    if not has_choices(row.fields):
        raise InputError('it has no "question" with choices and an answer.')
    asked = read_multiple_choice(row.fields)
    row.node.ignore(known_columns(row.fields))
    history = new_history()
    history.add_user(with_choices(asked.question, asked.choices))
    history.add_answer(asked.right)
    reading = reading_of(history, options)
    if asked.needs_shuffling:
        problem = "its right choice is always the first, so it would teach the model to say A."
        return reading.with_objections([InputError(problem)])
    return reading


def _plain_name(key: str) -> str:
    return str(key).strip().lower().replace(" ", "_")


def _choices_in(columns: Mapping[str, Any]) -> list[str]:
    listed = next((columns[key] for key in _LIST_COLUMNS if key in columns), None)
    if isinstance(listed, str):
        listed = value_or_none(listed)
    if not isinstance(listed, list):
        # An empty cell, as pandas makes of "None", must not shift the letters after it.
        letters = [letter for letter in _LETTER_COLUMNS if letter in columns]
        last = _LETTER_COLUMNS.index(letters[-1]) if "a" in letters or "b" in letters else -1
        listed = [columns.get(letter, "") for letter in _LETTER_COLUMNS[: last + 1]]
    if len(listed) > len(ascii_uppercase) or any(isinstance(item, dict) for item in listed):
        return []
    return [str(choice).strip() for choice in listed]


def _right_letter(answer: object, choices: list[str]) -> str:
    """A number counts from 0, as in MMLU on the Hub. A text is a letter, or the choice itself."""
    letters = list(ascii_uppercase[: len(choices)])
    if type(answer) is int and 0 <= answer < len(choices):
        return letters[answer]
    if isinstance(answer, str):
        text = answer.strip()
        if text.strip("()").upper() in letters:
            return text.strip("()").upper()
        is_index = text in map(str, range(len(choices)))
        if is_index and text not in choices:
            return letters[int(text)]
        if text in choices and not is_index:
            return letters[choices.index(text)]
    raise InputError(f"its answer {answer!r:.40} does not name one of its choices. Give a letter.")
