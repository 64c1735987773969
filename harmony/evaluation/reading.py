"""Reads a suite: from an evaluation's own file, a benchmark, or any file of conversations."""

import difflib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any

from harmony.chat import Conversation, Message, Role, SystemContent, ToolNamespaceConfig
from harmony.errors import InputError, InputWarning
from harmony.evaluation import benchmarks
from harmony.evaluation.answers import Answer
from harmony.evaluation.benchmarks import UnfairRow
from harmony.evaluation.checks import CORRECT, Check
from harmony.evaluation.suite import ANSWER_KEY, VERSION, Case, Suite, Variant
from harmony.evaluation.tools import PYTHON, Tools
from harmony.files import FileError, Reading, Row
from harmony.files.filters import value_of
from harmony.files.records import is_of_request_log, record_of
from harmony.files.shapes.choices import known_columns
from harmony.files.shapes.table import EVALUATION_KEY
from harmony.inference import Sampling
from harmony.wire.requests.history import json_text
from harmony.wire.requests.node import Node

_OWN_COLUMNS = ("checks", "tool_results")
_OPTIONS = ("dialect", "schemas")
_SETTINGS = (
    *(EVALUATION_KEY, "rows", "format", "variants", "sampling", "runs", "max_steps", "add_date"),
    *(*_OWN_COLUMNS, "tool_code", "python_tool", "tool_seconds", *_OPTIONS),
)
_VARIANT_TEXTS = ("reasoning_effort", "instructions", "model", "server", "api_key_env")
_NEARLY_THE_SAME = 0.8
_UNTRUSTED = "If you trust it, pass --allow-python."


def read_suite(
    rows: Iterable[Row],
    checks: Sequence[Check] = (),
    *,
    shape: str | None = None,
    allow_python: bool = False,
    needs_checks: bool = True,
    answers: Iterable[Row] = (),
    limit: int | None = None,
) -> Suite:
    """A suite from its own file, or from any rows. `checks` are added to those of every row.

    A benchmark's row that has no check gets `correct`. `answers` are the rows of BFCL's file of
    answers, which may also stand among `rows`. With `limit`, only that many rows are read. `shape`
    overrules the file's `format`.

    Python in a file is refused unless `allow_python` is set, since evaluating would run it.
    """
    truths: dict[str, Any] = {}
    for row in answers:
        if not _note_answer(row, truths):
            problem = 'this is no answer of BFCL, which has just "id" and "ground_truth".'
            raise FileError(problem, row.name, row.line)
    # Two are enough to tell an evaluation's own file from rows.
    questions = (row for row in rows if not _note_answer(row, truths))
    given = list(islice(questions, limit and max(limit, 2)))
    value = given[0].value() if len(given) == 1 else None
    is_own_file = isinstance(value, Mapping) and EVALUATION_KEY in value
    settings = Node(value if is_own_file else {})
    try:
        suite = _read_settings(settings)
        reader = _CaseReader(
            checks=[*_checks_in(settings, allow_python), *checks],
            tools=_tools_in(settings, allow_python),
            shape=shape or settings.get("format").optional_text() or "auto",
            allow_python=allow_python,
            needs_checks=needs_checks,
            truths=truths,
        )
        if is_own_file:
            given = list(_listed_rows(settings, given[0].name))
    except InputError as error:
        raise FileError(str(error), given[0].name, given[0].line) from None
    for row in given[:limit]:
        reader.add(row)
    if not reader.cases:
        reasons = "; ".join(reader.left_out)
        raise InputError(
            f"There is no row to run: {reasons}." if reasons else "There is no row to run."
        )
    suite = suite._replace(cases=reader.cases, warnings=reader.warnings, left_out=reader.left_out)
    if needs_checks:
        suite.validate()
    return suite


def _note_answer(row: Row, truths: dict[str, Any]) -> bool:
    """Note a line of BFCL's answers, and say whether the row is one."""
    value = value_of(row) if '"ground_truth"' in row.text else None
    if not isinstance(value, Mapping) or value.keys() != {"id", "ground_truth"}:
        return False
    truths[str(value["id"])] = value["ground_truth"]
    return True


def _listed_rows(settings: Node, name: str) -> Iterator[Row]:
    """In the place of a line, each has its number in the list."""
    for number, item in enumerate(settings.get("rows").items(), 1):
        yield Row(record_of(item.take(), number).text, number, f"{name}, rows")


@dataclass
class _CaseReader:
    """Gathers the cases of rows. `checks` and `tools` are for every row."""

    checks: list[Check]
    tools: Tools
    shape: str
    allow_python: bool
    needs_checks: bool
    truths: Mapping[str, Any]
    cases: list[Case] = field(default_factory=list)
    warnings: list[InputWarning] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)

    def add(self, row: Row) -> None:
        try:
            self.cases.append(self._case_of(row))
        except UnfairRow as unfair:
            self.left_out[str(unfair)] += 1
        except FileError:
            raise
        except InputError as error:
            raise FileError(str(error), row.name, row.line) from None

    def _case_of(self, row: Row) -> Case:
        value = value_of(row)
        fields = value if isinstance(value, Mapping) else {}
        _refuse_misspelt_columns(fields)
        checks = [*self.checks, *_checks_in(Node(fields), self.allow_python)]
        is_benchmark = self.shape == "auto" and benchmarks.is_benchmark_row(fields)
        if is_benchmark and not checks:
            checks = [Check(CORRECT)]
        try:
            conversation, answer = self._read(row, fields, any(c.needs_answer for c in checks))
        except UnfairRow:
            raise
        except InputError as error:
            # Nobody can mend a published benchmark, or the record of what a client sent.
            if not is_benchmark and not is_of_request_log(row.text):
                raise
            problem = error.problem if isinstance(error, FileError) else str(error)
            self.warnings.append(row.placed(InputWarning(problem)))
            raise UnfairRow("it cannot be read") from None
        if self.needs_checks and not checks:
            raise InputError('it has no check. Give it "checks", or pass --check.')
        if self.tools.python:
            _declare_python(conversation)
        tools = replace(self.tools, results={**self.tools.results, **_results_in(Node(fields))})
        return Case(conversation, checks, tools, f"{row.name}, line {row.line}", answer)

    def _read(
        self, row: Row, fields: Mapping[str, Any], needs_answer: bool
    ) -> tuple[Conversation, Answer | None]:
        if needs_answer and self.shape == "auto":
            question = benchmarks.read_question(fields)
            if question:
                known = known_columns(fields, (*_OWN_COLUMNS, *benchmarks.COLUMNS))
                self.warnings += map(row.placed, Node(fields).ignore(known).unread())
                return question
        is_bfcl = needs_answer and benchmarks.is_bfcl_row(fields)
        if is_bfcl:
            benchmarks.check_bfcl_category(fields)
        reading = row.read(self.shape)
        conversation, reply = _split_off_reply(reading)
        used = (*_OWN_COLUMNS, ANSWER_KEY, *(benchmarks.ANSWER_COLUMNS if needs_answer else ()))
        self.warnings += [row.placed(lost) for lost in reading.losses if lost.field not in used]
        if not needs_answer:
            return conversation, None
        if fields.get(ANSWER_KEY) is not None:
            return conversation, _stored_answer(Node(fields).get(ANSWER_KEY))
        if is_bfcl:
            return conversation, benchmarks.bfcl_answer(fields, conversation, self.truths)
        answer = benchmarks.answer_in_columns(fields)
        if answer:
            return conversation, answer
        last = len(reading.conversation.messages) - 1
        is_marked = last in reading.cut_short or (reply and last in reading.untaught)
        if is_marked or reading.objections or reading.label is False:
            raise UnfairRow("its own reply failed, was cut short or is marked as bad")
        return conversation, benchmarks.answer_in_reply(reply)


def _split_off_reply(reading: Reading) -> tuple[Conversation, list[Message]]:
    """A row of a dataset or a log ends in a reply, in whose place the model is to write."""
    messages = reading.conversation.messages
    end = len(messages)
    while end and messages[end - 1].author.role == Role.ASSISTANT:
        end -= 1
    if not any(message.author.role in (Role.USER, Role.TOOL) for message in messages):
        raise InputError("it has no user message to reply to.")
    return Conversation(messages=messages[:end]), messages[end:]


def _stored_answer(stored: Node) -> Answer:
    _refuse_others(stored.decoded(), ("kind", "value", "choices", "is_shuffled"))
    return Answer(
        stored.get("kind").text(),
        stored.get("value").value,
        [choice.text() for choice in stored.get("choices").items()],
        _switch(stored.get("is_shuffled"), False),
    )


def _refuse_misspelt_columns(fields: Mapping[str, Any]) -> None:
    """A row's checks would be passed over, and the run would pass without them."""
    for key, value in fields.items():
        if key in _OWN_COLUMNS or not value or not isinstance(value, str | list | dict):
            continue
        close = difflib.get_close_matches(key.lower(), _OWN_COLUMNS, n=1, cutoff=_NEARLY_THE_SAME)
        if close:
            raise InputError(f'"{key}" is no column of an evaluation. Did you mean "{close[0]}"?')


def _declare_python(conversation: Conversation) -> None:
    messages = conversation.messages
    parts = chain.from_iterable(message.content for message in messages)
    system = next((part for part in parts if isinstance(part, SystemContent)), None)
    if system is None:
        system = SystemContent()
        messages.insert(0, Message.from_role_and_content(Role.SYSTEM, system))
    if PYTHON not in (system.tools or {}):
        system.with_tools(ToolNamespaceConfig.python())


def _read_settings(settings: Node) -> Suite:
    version = settings.get(EVALUATION_KEY)
    if version and version.take() != VERSION:
        raise version.error(f"this release reads version {VERSION}, not {version.value!r}.")
    _refuse_others(settings, _SETTINGS)
    shared = _sampling_in(settings)
    variants = [_read_variant(variant, shared) for variant in settings.get("variants").items()]
    if len({variant.name for variant in variants}) < len(variants):
        raise settings.get("variants").error("two have the same name.")
    counts: dict[str, Any] = {}
    for key in ("runs", "max_steps"):
        if count := settings.get(key):
            if type(count.value) is not int or count.value < 1:
                raise count.error("must be a whole number above zero.")
            counts[key] = count.value
    options = {key: settings.get(key).text() for key in _OPTIONS if settings.get(key)}
    suite = Suite((), variants or [Variant(sampling=shared)], **counts)
    return suite._replace(options=options, add_date=_switch(settings.get("add_date"), True))


def _read_variant(variant: Node, shared: Sampling) -> Variant:
    _refuse_others(variant, ("name", "sampling", "direct", *_VARIANT_TEXTS))
    texts = {key: variant.get(key).optional_text() for key in _VARIANT_TEXTS}
    return Variant(
        variant.get("name").text(),
        sampling=_sampling_in(variant).over(shared),
        direct=_switch(variant.get("direct"), False),
        **texts,
    )


def _switch(node: Node, default: bool) -> bool:
    if node and type(node.take()) is not bool:
        raise node.error("must be true or false.")
    return bool(node.value) if node else default


def _refuse_others(node: Node, known: Sequence[str]) -> None:
    if other := next((key for key in node.mapping() if key not in known), None):
        raise node.get(other).error(f"is no setting here. They are {', '.join(known)}.")


def _sampling_in(node: Node) -> Sampling:
    sampling = node.get("sampling")
    return Sampling.from_dict(sampling.mapping()) if sampling.take() else Sampling()


def _checks_in(node: Node, allow_python: bool) -> list[Check]:
    written = node.get("checks")
    is_one = isinstance(written.value, str) and not written.value.lstrip().startswith("[")
    checks = [
        Check.parse(item.text()) for item in ([written] if is_one else written.decoded().items())
    ]
    if not allow_python and any(check.runs_code for check in checks):
        raise written.error(f"would run Python from the file. {_UNTRUSTED}")
    return checks


def _tools_in(settings: Node, allow_python: bool) -> Tools:
    code = settings.get("tool_code")
    python = settings.get("python_tool")
    seconds = settings.get("tool_seconds")
    if seconds and (type(seconds.take()) not in (int, float) or not seconds.value > 0):
        raise seconds.error("must be a number above zero.")
    if _switch(python, False) and not allow_python:
        raise python.error(f"would run the code that the model writes. {_UNTRUSTED}")
    if not allow_python and code.value:
        raise code.error(f"would run Python from the file. {_UNTRUSTED}")
    bodies = {name: code.get(name).text() for name in (code.mapping() if code else ())}
    return Tools(_results_in(settings), bodies, bool(python.value), seconds.value or Tools.seconds)


def _results_in(node: Node) -> dict[str, str]:
    results = node.get("tool_results").decoded()
    return {name: json_text(results.get(name)) for name in (results.mapping() if results else ())}
