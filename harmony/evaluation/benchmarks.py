"""A row's question and right answer, from public benchmarks as published and from any chat."""

from collections.abc import Mapping, Sequence
from typing import Any

from harmony.calls import declared_tools
from harmony.chat import Conversation, Message
from harmony.errors import InputError
from harmony.evaluation.answers import Answer
from harmony.evaluation.checks import answer_of, arguments_of, calls_to, name_of
from harmony.evaluation.extraction import comparable
from harmony.files.records import is_message
from harmony.files.shapes.choices import (
    has_choices,
    plain_columns,
    read_multiple_choice,
    with_choices,
)
from harmony.nesting import Json
from harmony.openai import from_openai
from harmony.parse.recipients import PREFIX

ANSWER_COLUMNS = ("answer", "ground_truth", "target", "ideal", "expected", "solution")
# Those of a bare question, with what AIME's files have beside it.
COLUMNS = (*ANSWER_COLUMNS, "question", "problem", "year")

_ASK_FOR_A_BOX = "Put your final answer in \\boxed{}."
_ASK_FOR_A_LETTER = 'End your reply with "Answer:" and the letter of the right choice.'
_QUESTION_COLUMNS = ("question", "problem")
# With any of these, a row is more than a bare question, and is read as a conversation.
_OF_A_CONVERSATION = ("messages", "tools", "system", "instructions", "input", "context", "history")
_BFCL_WITHOUT_ANSWERS = {
    "irrelevance": "no_call",
    "live_irrelevance": "no_call",
    "live_relevance": "any_call",
}


class UnfairRow(InputError):
    """A row that cannot be scored fairly. Its text is the same for all rows of its kind."""


def is_benchmark_row(fields: Mapping[str, Any]) -> bool:
    return is_bfcl_row(fields) or has_choices(fields) or _question_of(fields) is not None


def is_bfcl_row(fields: Mapping[str, Any]) -> bool:
    return isinstance(fields.get("question"), list) and isinstance(fields.get("id"), str)


def read_question(fields: Mapping[str, Any]) -> tuple[Conversation, Answer] | None:
    """A bare question, with a request for an answer that can be found. None for any other row."""
    question = _question_of(fields)
    if question == "":
        raise UnfairRow("its question is empty")
    if has_choices(fields):
        asked = read_multiple_choice(fields)
        texts = list(map(comparable, asked.choices))
        right = texts[ord(asked.right) - ord("A")]
        if not right or texts.count(right) > 1:
            raise UnfairRow("its right choice is empty, or the same as another")
        answer = Answer("choice", asked.right, asked.choices, asked.needs_shuffling)
        if asked.needs_shuffling:
            return _asking(asked.question), answer
        return _asking(choice_prompt(asked.question, asked.choices)), answer
    if question is None:
        return None
    return _asking(f"{question}\n\n{_ASK_FOR_A_BOX}"), answer_in_columns(fields) or _no_answer()


def choice_prompt(question: str, choices: Sequence[str]) -> str:
    return f"{with_choices(question, choices)}\n\n{_ASK_FOR_A_LETTER}"


def answer_in_columns(fields: Mapping[str, Any]) -> Answer | None:
    columns = plain_columns(fields)
    for name in ANSWER_COLUMNS:
        value = columns.get(name)
        if isinstance(value, str | int | float):
            return Answer.of_text(str(value))
    return None


def answer_in_reply(reply: Sequence[Message]) -> Answer:
    """The call or the answer with which a chat ends."""
    calls = calls_to("", reply)
    if len(calls) > 1:
        raise _several_calls()
    if calls:
        return Answer("call", {name_of(calls[0]): arguments_of(calls[0])})
    return Answer.of_text(answer_of(reply)) or _no_answer()


def check_bfcl_category(fields: Mapping[str, Any]) -> None:
    category = _category_of(fields)
    if "java" in category:
        raise UnfairRow("its arguments are Java or JavaScript, which only BFCL's own code reads")
    if len(fields["question"]) > 1 or "function" not in fields:
        raise UnfairRow("it takes several turns, with tools that only BFCL's own code runs")
    if "parallel" in category:
        raise _several_calls()


def bfcl_answer(
    fields: Mapping[str, Any], conversation: Conversation, truths: Mapping[str, Any]
) -> Answer:
    """`truths` has the `ground_truth` of each id in the answers file."""
    kind = _BFCL_WITHOUT_ANSWERS.get(_category_of(fields))
    tools = declared_tools(conversation.messages)
    if kind and not tools:
        raise UnfairRow("it has no tool to call")
    if kind:
        return Answer(kind)
    truth = fields.get("ground_truth") or truths.get(fields["id"])
    if not truth or not isinstance(truth, list):
        raise UnfairRow("it has no answer; name BFCL's file of answers with --answers")
    if len(truth) > 1:
        raise _several_calls()
    answer = Answer("bfcl_call", truth[0])
    ((name, accepted),) = truth[0].items()
    tool = tools.get(PREFIX + name)
    if tool is None or not _can_be_met(accepted, tool.parameters or {}):
        raise UnfairRow("no call to its tools could match its answer")
    return answer


def _can_be_met(accepted: object, schema: Json) -> bool:
    if not isinstance(accepted, Mapping):
        return False
    declared = schema.get("properties") or {}
    for name, values in accepted.items():
        if (
            not isinstance(values, list)
            or not values
            or (name not in declared and "" not in values)
        ):
            return False
    return all(accepted.get(name, [""]) != [""] for name in schema.get("required") or ())


def _category_of(fields: Mapping[str, Any]) -> str:
    """`live_simple` for the id `live_simple_3-2-1`."""
    return str(fields["id"]).rpartition("_")[0]


def _question_of(fields: Mapping[str, Any]) -> str | None:
    columns = plain_columns(fields)
    has_answer = not columns.keys().isdisjoint(ANSWER_COLUMNS)
    if not has_answer or not columns.keys().isdisjoint(_OF_A_CONVERSATION) or is_message(fields):
        return None
    questions = (columns.get(name) for name in _QUESTION_COLUMNS)
    return next((text.strip() for text in questions if isinstance(text, str)), None)


def _asking(text: str) -> Conversation:
    return from_openai([{"role": "user", "content": text}])


def _no_answer() -> Answer:
    raise UnfairRow("it has no clear answer of its own")


def _several_calls() -> UnfairRow:
    return UnfairRow("it needs several calls at once, and gpt-oss ends its turn at the first")
