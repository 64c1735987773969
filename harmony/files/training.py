"""One row of a dataset to what a trainer takes: the function that every dataset engine runs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from harmony.chat import Conversation, Message, Role
from harmony.defaults import for_model, with_date
from harmony.encoding import HarmonyEncoding
from harmony.errors import InputError, InputWarning
from harmony.files import teaching
from harmony.files.reading import Reading, ReadOptions, Served
from harmony.files.shapes.native import IGNORED_LABEL as IGNORED_LABEL
from harmony.files.shapes.table import read_value
from harmony.files.tables import from_table
from harmony.lint.checks import dialect_findings
from harmony.render.history import last_turn_start, without_old_reasoning
from harmony.render.prompt import RenderedPrompt, prompt_of_ids
from harmony.wire.requests.node import report

Example = dict[str, Any]

# The columns of tokens that each kind of row gives, under the names that TRL's trainers use.
KINDS = {
    "chat": ("input_ids", "labels"),
    "preference": ("prompt_ids", "chosen_ids", "rejected_ids"),
    "unpaired": ("prompt_ids", "completion_ids", "label"),
    "prompt": ("prompt_ids",),
}

_REPLY_COLUMNS = ("chosen_ids", "rejected_ids", "completion_ids")
_WITHOUT_TEXT = "Leave out --text, and train on input_ids, which keep the two apart."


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
        """The examples of a batch of rows, by column, for `datasets.map(..., batched=True)`."""
        names = list(columns)
        examples = []
        for values in zip(*(columns[name] for name in names), strict=True):
            examples += self.examples(dict(zip(names, values, strict=True)))
        kinds = sorted(set(map(kind_of, examples)))
        if len(kinds) > 1:
            raise InputError(f"the rows are of several kinds: {', '.join(kinds)}. Map each apart.")
        keys = examples[0] if examples else KINDS["chat"]
        return {key: [example[key] for example in examples] for key in keys}

    def examples(self, row: Mapping[str, Any]) -> list[Example]:
        """A row's examples, for Ray's `flat_map`. What it loses goes to Python's `warnings`."""
        encoding = for_model(self.encoding)
        options = ReadOptions(True, encoding.dialect, encoding.schemas)
        reading = read_value(from_table(dict(row)), self.shape, options)
        examples, warnings = self.encode_reading(reading, row)
        for name in self.keep:
            if name not in row:
                warnings.append(InputWarning(f'the row has no column "{name}" to keep.'))
        report(warnings, None)
        return examples

    def encode(self, conversation: Conversation) -> Iterator[Example]:
        return iter(self._chat_examples(Reading(conversation)))

    def encode_reading(
        self, reading: Reading, row: object
    ) -> tuple[list[Example], list[InputWarning]]:
        """The examples with the kept columns of `row`, and warnings about the other columns."""
        teaching.check_marks(reading, self.keep)
        if reading.served and reading.served.prompt:
            examples = [self._served(reading, reading.served)]
        elif reading.rejected is not None:
            examples = [self._preference(reading, reading.rejected.messages)]
        elif reading.label is not None:
            examples = [self._unpaired(reading, reading.label)]
        elif reading.is_prompt_only:
            examples = [self._prompt_alone(reading.conversation.messages)]
        else:
            examples = self._chat_examples(reading)
        for name in self.keep:
            if name in examples[0]:
                raise InputError(f'the column "{name}" cannot be kept: the output has its own.')
            for example in examples:
                example[name] = row.get(name) if isinstance(row, Mapping) else None
        warnings = [warning for warning in reading.warnings if warning.field not in self.keep]
        encoding = for_model(self.encoding, self.date)
        for finding in dialect_findings(encoding, reading.conversation.messages):
            warnings.append(InputWarning(finding.message, message_index=finding.message_index))
        return examples, warnings

    def _chat_examples(self, reading: Reading) -> list[Example]:
        messages = reading.conversation.messages
        taught = teaching.taught_messages(reading)
        if not self.per_turn:
            return [self._chat_example(messages, taught)]
        examples = []
        for turn in teaching.turns_of(messages):
            indexes = taught.intersection(turn.replies)
            if indexes:
                examples.append(self._chat_example(messages[: turn.replies[-1] + 1], indexes))
        return examples

    def _chat_example(self, messages: list[Message], taught: set[int]) -> Example:
        prompt = self._render(messages)
        labels = [IGNORED_LABEL] * len(prompt.tokens)
        spans = [prompt.spans[index] for index in taught if not prompt.spans[index].dropped]
        if not spans:
            raise InputError("all that is taught is old reasoning, so there is nothing to learn.")
        for span in spans:
            start = prompt.mask.index(1, span.start)
            labels[start : span.end] = prompt.tokens[start : span.end]
        example: Example = {"input_ids": prompt.tokens, "labels": labels}
        if self.text:
            example["text"] = prompt.exact_text(_WITHOUT_TEXT)
        return example

    def _served(self, reading: Reading, served: Served) -> Example:
        """A request of the worker's log teaches its own reply, after the very ids of its prompt."""
        teaching.check_reply(reading, served.history_length, is_good=reading.label is not False)
        assert served.prompt
        assert served.reply
        if reading.label is not None:
            return {
                "prompt_ids": served.prompt,
                "completion_ids": served.reply,
                "label": reading.label,
            }
        tokens = served.prompt + served.reply
        labels = [IGNORED_LABEL] * len(served.prompt) + served.reply
        example: Example = {"input_ids": tokens, "labels": labels}
        if self.text:
            example["text"] = prompt_of_ids(tokens, self.encoding.decode).exact_text(_WITHOUT_TEXT)
        return example

    def _preference(self, reading: Reading, rejected: list[Message]) -> Example:
        chosen = reading.conversation.messages
        good = self._render(chosen)
        bad = self._render(rejected)
        if good.tokens == bad.tokens:
            raise InputError("chosen and rejected are the same, so there is nothing to learn.")
        shared = _shared_length(good.tokens, bad.tokens)
        starts = [start for start in _reply_starts(good) if start <= shared]
        if not starts or _ends_with_user(chosen) or _ends_with_user(rejected):
            raise InputError("chosen and rejected must be the assistant's replies to one prompt.")
        start = starts[-1]
        first = next(index for index, span in enumerate(good.spans) if span.end > start)
        teaching.check_reply(reading, first, is_good=True)
        return {
            "prompt_ids": good.tokens[:start],
            "chosen_ids": good.tokens[start:],
            "rejected_ids": bad.tokens[start:],
        }

    def _unpaired(self, reading: Reading, label: bool) -> Example:
        messages = reading.conversation.messages
        prompt = self._render(messages)
        # The reply is what follows both the user's last message and all that is not taught.
        first = max(last_turn_start(messages), max(reading.untaught, default=-1) + 1)
        earliest = prompt.spans[first].start if first < len(messages) else len(prompt.tokens)
        start = next((start for start in _reply_starts(prompt) if start >= earliest), None)
        if start is None:
            raise InputError("the labelled row has no reply from the assistant.")
        teaching.check_reply(reading, first, is_good=label)
        return {
            "prompt_ids": prompt.tokens[:start],
            "completion_ids": prompt.tokens[start:],
            "label": label,
        }

    def _prompt_alone(self, messages: list[Message]) -> Example:
        teaching.check_prompt(messages, len(messages))
        return {"prompt_ids": self._render(without_old_reasoning(messages), "completion").tokens}

    def _render(self, messages: list[Message], mode: str = "training") -> RenderedPrompt:
        conversation = with_date(Conversation.model_construct(messages=messages), self.date)
        return for_model(self.encoding, self.date).render_prompt(conversation, mode)


def kind_of(example: Example) -> str:
    return next(kind for kind, columns in KINDS.items() if example.keys() >= set(columns))


def length_of(example: Example) -> int:
    """The length of the longest sequence that a trainer makes of an example."""
    if "input_ids" in example:
        return len(example["input_ids"])
    return len(example["prompt_ids"]) + max(len(example.get(key, ())) for key in _REPLY_COLUMNS)


def taught_in(example: Example) -> int:
    """How many of an example's tokens add to the loss."""
    if "input_ids" in example:
        labels: list[int] = example["labels"]
        return len(labels) - labels.count(IGNORED_LABEL)
    return sum(len(example.get(key, ())) for key in _REPLY_COLUMNS)


def _shared_length(first: list[int], second: list[int]) -> int:
    for position, (one, other) in enumerate(zip(first, second, strict=False)):
        if one != other:
            return position
    return min(len(first), len(second))


def _ends_with_user(messages: list[Message]) -> bool:
    return not messages or messages[-1].author.role == Role.USER


def _reply_starts(prompt: RenderedPrompt) -> list[int]:
    """Each position at which the model takes over: just after a `<|start|>assistant`."""
    mask = prompt.mask
    return [at for at in range(1, len(mask)) if mask[at] and not mask[at - 1]]
