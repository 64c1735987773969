"""One row of a dataset to what a trainer takes: the function that every dataset engine runs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from harmony.chat import Conversation, Message, Role
from harmony.chat.message import is_call
from harmony.defaults import for_model, with_date
from harmony.encoding import HarmonyEncoding
from harmony.errors import InputError, InputWarning
from harmony.files.reading import Reading, ReadOptions
from harmony.files.shapes.table import read_value
from harmony.files.tables import from_table
from harmony.lint.checks import dialect_findings
from harmony.render.history import last_turn_start, without_old_reasoning
from harmony.render.prompt import RenderedPrompt
from harmony.wire.requests.node import report

Example = dict[str, Any]

IGNORED_LABEL = -100

_WITHOUT_TEXT = "Leave out --text, and train on input_ids, which keep the two apart."

# The columns of tokens that each kind of row gives, under the names that TRL's trainers use.
KINDS = {
    "chat": ("input_ids", "labels"),
    "preference": ("prompt_ids", "chosen_ids", "rejected_ids"),
    "unpaired": ("prompt_ids", "completion_ids", "label"),
    "prompt": ("prompt_ids",),
}


@dataclass(frozen=True)
class RowEncoder:
    """Turns a dataset's row into the columns of its kind in `KINDS`. It pickles small.

        dataset.map(RowEncoder(encoding), remove_columns=dataset.column_names)

    With `per_turn`, a chat gives one example for each assistant turn, which alone is labelled
    and keeps its reasoning; use `batch` or `examples` then. `shape` is as for `Row.read`. The
    columns in `keep` are copied. With `text`, a chat also gives its tokens spelt out. `date`
    is for a chat that has none: "today", "none" or YYYY-MM-DD.
    """

    encoding: HarmonyEncoding
    per_turn: bool = False
    shape: str = "auto"
    keep: Sequence[str] = ()
    text: bool = False
    date: str | None = None

    def __call__(self, row: Mapping[str, Any]) -> Example:
        if self.per_turn:
            raise InputError("per_turn gives several examples a row: map `.batch`, batched=True.")
        return self.examples(row)[0]

    def batch(self, columns: Mapping[str, Any]) -> dict[str, list[Any]]:
        """For `datasets.map(..., batched=True)`."""
        names = list(columns)
        rows = zip(*(columns[name] for name in names), strict=True)
        examples = [e for row in rows for e in self.examples(dict(zip(names, row, strict=True)))]
        if len(kinds := sorted(set(map(kind_of, examples)))) > 1:
            raise InputError(f"the rows are of several kinds: {', '.join(kinds)}. Map each apart.")
        keys = examples[0] if examples else KINDS["chat"]
        return {key: [example[key] for example in examples] for key in keys}

    def examples(self, row: Mapping[str, Any]) -> list[Example]:
        """For Ray's `flat_map`. What a row loses goes to Python's `warnings`."""
        value = from_table(dict(row))
        options = ReadOptions(True, self.encoding.dialect, for_model(self.encoding).schemas)
        examples, warnings = self.encode_reading(read_value(value, self.shape, options), row)
        report(warnings, None)
        return examples

    def encode(self, conversation: Conversation) -> Iterator[Example]:
        return self._chat_examples(conversation.messages, frozenset())

    def encode_reading(
        self, reading: Reading, row: object
    ) -> tuple[list[Example], list[InputWarning]]:
        """The examples with the kept columns of `row`, and warnings about the other columns."""
        messages = reading.conversation.messages
        if reading.rejected is not None:
            examples = [self._preference(messages, reading.rejected.messages, reading.untaught)]
        elif reading.label is not None:
            examples = [self._unpaired(messages, reading.label, reading.untaught)]
        elif reading.is_prompt_only:
            served = without_old_reasoning(messages)
            prompt = self._render(served, "completion")
            examples = [{"prompt_ids": prompt.tokens}]
        else:
            examples = list(self._chat_examples(messages, reading.untaught))
        for name in self.keep:
            if name in examples[0]:
                raise InputError(f'the column "{name}" cannot be kept: the output has its own.')
            for example in examples:
                example[name] = row.get(name) if isinstance(row, Mapping) else None
        warnings = [warning for warning in reading.warnings if warning.field not in self.keep]
        for finding in dialect_findings(for_model(self.encoding, self.date), messages):
            warnings.append(InputWarning(finding.message, message_index=finding.message_index))
        return examples, warnings

    def _chat_examples(
        self, messages: list[Message], untaught: frozenset[int]
    ) -> Iterator[Example]:
        turn_ends = _turn_ends(messages)
        if not turn_ends:
            raise InputError("the chat has no assistant message, so there is nothing to learn.")
        _check_answers(messages, turn_ends, untaught)
        has_taught = False
        for end in turn_ends if self.per_turn else [len(messages)]:
            prompt = self._render(messages[:end])
            first = last_turn_start(messages[:end]) if self.per_turn else 0
            labels = [IGNORED_LABEL] * len(prompt.tokens)
            is_taught = False
            for index in range(first, end):
                span = prompt.spans[index]
                if index not in untaught and span.end > span.start and prompt.mask[span.end - 1]:
                    start = prompt.mask.index(1, span.start)
                    labels[start : span.end] = prompt.tokens[start : span.end]
                    is_taught = has_taught = True
            if is_taught:
                example = {"input_ids": prompt.tokens, "labels": labels}
                if self.text:
                    yield {**example, "text": prompt.exact_text(_WITHOUT_TEXT)}
                else:
                    yield example
        if not has_taught:
            raise InputError(
                "no assistant message is taught, so there is nothing to learn: each has weight 0 "
                "or is part of the prompt."
            )

    def _preference(
        self, chosen: list[Message], rejected: list[Message], untaught: frozenset[int]
    ) -> Example:
        _check_answers(chosen, _turn_ends(chosen), untaught)
        good, bad = self._render(chosen), self._render(rejected)
        if good.tokens == bad.tokens:
            raise InputError("chosen and rejected are the same, so there is nothing to learn.")
        pairs = enumerate(zip(good.tokens, bad.tokens, strict=False))
        shared = next((at for at, (a, b) in pairs if a != b), min(len(good.mask), len(bad.mask)))
        starts = [at for at in _reply_starts(good) if at <= shared]
        if not starts or _ends_with_user(chosen) or _ends_with_user(rejected):
            raise InputError("chosen and rejected must be the assistant's replies to one prompt.")
        at = starts[-1]
        ids = good.tokens[:at], good.tokens[at:], bad.tokens[at:]
        return dict(zip(KINDS["preference"], ids, strict=True))

    def _unpaired(self, messages: list[Message], label: bool, untaught: frozenset[int]) -> Example:
        if label:
            _check_answers(messages, _turn_ends(messages), untaught)
        prompt = self._render(messages)
        first = max(last_turn_start(messages), max(untaught, default=-1) + 1)
        turn = prompt.spans[first].start if first < len(messages) else len(prompt.tokens)
        at = next((at for at in _reply_starts(prompt) if at >= turn), None)
        if at is None:
            raise InputError("the labelled row has no reply from the assistant.")
        columns = prompt.tokens[:at], prompt.tokens[at:], label
        return dict(zip(KINDS["unpaired"], columns, strict=True))

    def _render(self, messages: list[Message], mode: str = "training") -> RenderedPrompt:
        conversation = with_date(Conversation.model_construct(messages=messages), self.date)
        return for_model(self.encoding, self.date).render_prompt(conversation, mode)


def kind_of(example: Example) -> str:
    return next(kind for kind, columns in KINDS.items() if example.keys() >= set(columns))


def length_of(example: Example) -> int:
    """Of the longest sequence that the trainer makes of it."""
    if "input_ids" in example:
        return len(example["input_ids"])
    replies = ("chosen_ids", "rejected_ids", "completion_ids")
    return len(example["prompt_ids"]) + max(len(example.get(key, ())) for key in replies)


def taught_in(example: Example) -> int:
    if "input_ids" in example:
        labels: list[int] = example["labels"]
        return len(labels) - labels.count(IGNORED_LABEL)
    return sum(
        len(example.get(key, ())) for key in ("chosen_ids", "rejected_ids", "completion_ids")
    )


def _turn_ends(messages: list[Message]) -> list[int]:
    """The index after the last assistant message between one user message and the next."""
    ends: list[int] = []
    is_same_turn = False
    for end, message in enumerate(messages, 1):
        role = message.author.role
        if role == Role.ASSISTANT and is_same_turn:
            ends[-1] = end
        elif role == Role.ASSISTANT:
            ends.append(end)
            is_same_turn = True
        elif role == Role.USER:
            is_same_turn = False
    return ends


def _check_answers(messages: list[Message], turn_ends: list[int], untaught: frozenset[int]) -> None:
    """A model that learns an empty answer, or none, learns to say nothing."""
    for turn, end in enumerate(turn_ends, 1):
        last = messages[end - 1]
        if end - 1 in untaught or is_call(Role.ASSISTANT, last.recipient):
            continue
        if last.channel == "analysis" or not last.text.strip():
            fault = "has reasoning but no answer" if last.text.strip() else "is an empty answer"
            raise InputError(
                f'the assistant\'s turn {turn} {fault}. Check its "content", or give it weight 0.',
                message_index=end - 1,
            )


def _ends_with_user(messages: list[Message]) -> bool:
    return last_turn_start(messages) == len(messages)


def _reply_starts(prompt: RenderedPrompt) -> list[int]:
    """Each position at which the model takes over: just after a `<|start|>assistant`."""
    mask = prompt.mask
    return [at for at in range(1, len(mask)) if mask[at] and not mask[at - 1]]
